program sum
  use mpi_f08
  implicit none
  character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: version
  integer :: rank, total, length
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Reduce(rank, total, 1, MPI_INTEGER, MPI_SUM, 0, MPI_COMM_WORLD)
  call MPI_Get_library_version(version, length)
  if (rank == 0) print '(2a, i0)', version(:scan(version(:length)//achar(10), achar(10)) - 1), ': the ranks add up to ', total
  call MPI_Finalize()
end program
