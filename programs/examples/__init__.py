"""Short scripts made of public parts. Run one as `mpiexec -n 2 python -m programs.examples.NAME`."""
