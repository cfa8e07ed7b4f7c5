/* Where programs written for Open MPI look for its extensions. mpi.h declares the MPIX_Query_
 * functions, which answer for the present run; these macros say what the library can ever do.
 * Under the standard ABI, mpi.h declares what begins with MPIX_ only if this file includes it. */
#ifndef MPI_EXT_INCLUDED
#define MPI_EXT_INCLUDED

#include "mpi.h"

#define OMPI_HAVE_MPI_EXT_CUDA 1
#define OMPI_HAVE_MPI_EXT_ROCM 1
#define MPIX_CUDA_AWARE_SUPPORT 1
#define MPIX_ROCM_AWARE_SUPPORT 1

#endif
