! A halo exchange that passes array sections. The ranks form a ring, and each holds some rows of a matrix, with a
! ghost row on either side. Fortran stores by columns, so a row is strided; it needs no datatype and no copy.
!
!     mpifort halo.f90 -o halo
!     mpiexec -n 3 ./halo
program halo
  use mpi_f08
  implicit none
  integer, parameter :: rows = 62, columns = 1024
  real(8), asynchronous :: matrix(0:rows + 1, columns)
  type(MPI_Comm) :: ring
  type(MPI_Request) :: requests(4)
  integer :: ranks, rank, above, below, row, wrong

  call MPI_Init()
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], periods=[.true.], reorder=.false., comm_cart=ring)
  call MPI_Comm_rank(ring, rank)
  call MPI_Cart_shift(ring, 0, 1, above, below)

  matrix = -1
  do row = 1, rows
    matrix(row, :) = values(row)
  end do

  call MPI_Irecv(matrix(0, :), columns, MPI_REAL8, above, 0, ring, requests(1))
  call MPI_Irecv(matrix(rows + 1, :), columns, MPI_REAL8, below, 1, ring, requests(2))
  call MPI_Isend(matrix(rows, :), columns, MPI_REAL8, below, 0, ring, requests(3))
  call MPI_Isend(matrix(1, :), columns, MPI_REAL8, above, 1, ring, requests(4))
  call MPI_Waitall(4, requests, MPI_STATUSES_IGNORE)

  wrong = sum([(count(nint(matrix(row, :)) /= values(row)), row=0, rows + 1)])
  call MPI_Allreduce(MPI_IN_PLACE, wrong, 1, MPI_INTEGER, MPI_SUM, ring)
  if (rank == 0) print '(i0, a, i0, a)', ranks, ' ranks exchanged rows: ', wrong, ' values are wrong'
  call MPI_Finalize()
  if (wrong > 0) error stop

contains

  ! What one of this rank's rows holds in the whole matrix, which wraps round.
  function values(row)
    integer, intent(in) :: row
    integer :: values(columns), column
    values = [(modulo(rank*rows + row - 1, ranks*rows)*columns + column, column=1, columns)]
  end function
end program
