! What the modules mpi and mpi_f08 share. A generated file.
#if defined(__GFC_REAL_16__) || defined(__INTEL_COMPILER) || defined(_CRAYFTN)
#define HAS_REAL_16
#endif
module mpi_f08_types
use, intrinsic :: iso_c_binding, only: c_int
implicit none
private :: c_int

type, bind(C) :: MPI_Status
  integer(c_int), private :: internal(2)
  integer(c_int) :: MPI_SOURCE
  integer(c_int) :: MPI_TAG
  integer(c_int) :: MPI_ERROR
end type

@TYPES@

@SIZEOF@

contains

@COMPARISONS@

end module
