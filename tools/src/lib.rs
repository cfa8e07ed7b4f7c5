//! The canele command, which is also mpiexec and mpicc.
