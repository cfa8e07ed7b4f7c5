! The module mpi of Canele's MPI library. A generated file.
module mpi
use mpi_f08_types
implicit none

@CLASSIC@

@MPI@
end module
