"""The interpreter, and the compiler. docs/architecture.md follows a program through the stages."""
