"""Any script of mpi4py's. It fails on another MPI."""

from mpi4py import MPI

assert MPI.Get_library_version().startswith("Canele")
assert MPI.COMM_WORLD.allreduce(1) == MPI.COMM_WORLD.size
