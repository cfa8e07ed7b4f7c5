! One table for all the ranks of a machine, in a shared window. Each rank fills its share, and then reads all of it
! with ordinary loads.
!
!     mpifort shared_window.f90 -o shared_window
!     mpiexec -n 3 ./shared_window
program shared_window
  use, intrinsic :: iso_c_binding, only: c_f_pointer, c_ptr
  use mpi_f08
  implicit none
  integer, parameter :: entries = 100000
  integer(8), pointer, asynchronous :: squares(:)
  integer(8) :: i
  integer(MPI_ADDRESS_KIND) :: bytes
  type(MPI_Comm) :: machine
  type(MPI_Win) :: window
  type(c_ptr) :: base
  integer :: ranks, rank, unit, wrong

  call MPI_Init()
  call MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, machine)
  call MPI_Comm_size(machine, ranks)
  call MPI_Comm_rank(machine, rank)

  ! The first rank allocates it all, and the others ask where it is.
  bytes = merge(8*entries, 0, rank == 0)
  call MPI_Win_allocate_shared(bytes, 8, MPI_INFO_NULL, machine, base, window)
  call MPI_Win_shared_query(window, 0, bytes, unit, base)
  call c_f_pointer(base, squares, [bytes/unit])

  call MPI_Win_lock_all(MPI_MODE_NOCHECK, window)
  do i = rank*entries/ranks + 1, (rank + 1)*entries/ranks
    squares(i) = i**2
  end do
  ! A barrier orders the ranks, and a fence on either side of it orders their memory.
  call MPI_Win_sync(window)
  call MPI_Barrier(machine)
  call MPI_Win_sync(window)
  wrong = count(squares /= [(i**2, i=1, entries)])
  call MPI_Win_unlock_all(window)

  call MPI_Allreduce(MPI_IN_PLACE, wrong, 1, MPI_INTEGER, MPI_SUM, machine)
  if (rank == 0) print '(i0, a, i0, a)', ranks, ' ranks shared one table: ', wrong, ' values are wrong'
  call MPI_Win_free(window)
  call MPI_Finalize()
  if (wrong > 0) error stop
end program
