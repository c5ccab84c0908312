"""What `cmsim train` prints and writes."""
