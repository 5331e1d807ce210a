"""Downloads, builds and runs the C and Fortran tests of MPICH."""
