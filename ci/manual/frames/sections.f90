! Each rank must get its neighbour's face, and each one's part of the table.
program sections
  use mpi_f08
  implicit none
  integer, parameter :: ny = 4, nz = 5, n = 6, share = 8
  real(8), asynchronous :: grid(3, ny, nz), face(ny, nz), table(10, n)
  type(MPI_Comm) :: comm
  type(MPI_Request) :: requests(2)
  integer :: rank, west

  call MPI_Init()
  comm = MPI_COMM_WORLD
  call MPI_Comm_rank(comm, rank)
  west = modulo(rank - 1, 3)
  grid = -1
  grid(1, :, :) = rank
  table = rank
  ! The manual's lines.
  call MPI_Recv(face, ny*nz, MPI_REAL8, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
  if (any(nint(face) /= modulo(rank + 1, 3))) error stop 'the face is wrong'
  if (any(nint(table(2, n:1:-2)) /= [0, 1, 2]) .or. any(nint(table(1, :)) /= rank)) error stop 'the table is wrong'
  call MPI_Finalize()
end program
