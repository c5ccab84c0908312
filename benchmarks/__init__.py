"""Timings beside other libraries. Run `python -m benchmarks --help`; docs/speed.md gives the method."""
