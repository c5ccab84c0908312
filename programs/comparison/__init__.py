"""What `cmsim compare` runs, prints and draws."""
