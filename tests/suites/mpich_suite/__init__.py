"""Downloads, builds and runs the C tests of MPICH."""
