"""The same training jobs in other libraries. Each module imports its library, so load it only when needed."""
