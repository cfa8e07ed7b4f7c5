! The constants of mpi_f08 that are known by their addresses. A generated file.
! They live in libmpifort, so the object of this module is not kept.
module mpi_f08_link_constants
use, intrinsic :: iso_c_binding, only: c_char, c_int
use mpi_f08_types, only: MPI_Status
implicit none
private :: c_char, c_int

integer(c_int), bind(C, name="MPIR_F08_MPI_BOTTOM") :: MPI_BOTTOM
integer(c_int), bind(C, name="MPIR_F08_MPI_IN_PLACE") :: MPI_IN_PLACE
type(MPI_Status), bind(C, name="MPIR_F08_MPI_STATUS_IGNORE_OBJ") :: MPI_STATUS_IGNORE
type(MPI_Status), bind(C, name="MPIR_F08_MPI_STATUSES_IGNORE_OBJ") :: MPI_STATUSES_IGNORE(1)
character(kind=c_char), bind(C, name="__mpi_f08_link_constants_MOD_mpi_argv_null") :: MPI_ARGV_NULL(1)
character(kind=c_char), bind(C, name="__mpi_f08_link_constants_MOD_mpi_argvs_null") :: MPI_ARGVS_NULL(1, 1)
integer(c_int), target, bind(C, name="__mpi_f08_link_constants_MOD_mpi_buffer_automatic") :: MPI_BUFFER_AUTOMATIC
integer(c_int), bind(C, name="__mpi_f08_link_constants_MOD_mpi_errcodes_ignore") :: MPI_ERRCODES_IGNORE(1)
integer(c_int), bind(C, name="__mpi_f08_link_constants_MOD_mpi_unweighted") :: MPI_UNWEIGHTED(1)
integer(c_int), bind(C, name="__mpi_f08_link_constants_MOD_mpi_weights_empty") :: MPI_WEIGHTS_EMPTY(1)

! gfortran puts this block in every program that uses the module, which tells libmpifort what to make of descriptors.
#ifdef __GFORTRAN__
integer, private :: mark
#if __GNUC__ < 12
common /mpi_f08_gfortran_11/ mark
#elif __GNUC__ == 12
common /mpi_f08_gfortran_12/ mark
#else
common /mpi_f08_gfortran_13/ mark
#endif
#endif
end module
