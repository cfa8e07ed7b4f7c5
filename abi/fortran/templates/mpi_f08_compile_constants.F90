! The other constants of mpi_f08. A generated file.
module mpi_f08_compile_constants
use mpi_f08_types
implicit none

@INTEGERS@

@TYPED_HANDLES@

integer, parameter :: MPI_INTEGER_KIND = 4, MPI_ADDRESS_KIND = 8, MPI_COUNT_KIND = 8, MPI_OFFSET_KIND = 8
integer(MPI_OFFSET_KIND), parameter :: MPI_DISPLACEMENT_CURRENT = -54278278
end module
