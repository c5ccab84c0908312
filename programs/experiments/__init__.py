"""Published experiments, rerun. Each is a function of a `Study`, and `cmsim reproduce` runs it."""
