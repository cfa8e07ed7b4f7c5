! Every kind of call does to an array section what it does to a contiguous copy, and leaves the gaps alone.
! With EMULATED_GPU the sections are in device memory, which the host cannot touch.
#include "checks.F90"

module calls
  use, intrinsic :: iso_c_binding
  use mpi_f08
  use checks
  implicit none
  type(MPI_Comm), parameter :: world = MPI_COMM_WORLD
  type(MPI_Datatype), parameter :: int = MPI_INTEGER
  integer, parameter :: kinds = 31
  integer :: me, ranks, left, right
  type(MPI_Op) :: keep_odd
  type(MPI_Comm) :: ring
  character(len=1000) :: path

#ifdef EMULATED_GPU
  interface
    integer(c_int) function cudaMalloc(address, bytes) bind(C, name='cudaMalloc')
      import
      type(c_ptr) :: address
      integer(c_size_t), value :: bytes
    end function
    integer(c_int) function cudaMemcpy(to, from, bytes, kind) bind(C, name='cudaMemcpy')
      import
      type(c_ptr), value :: to, from
      integer(c_size_t), value :: bytes
      integer(c_int), value :: kind
    end function
    integer(c_int) function cudaDeviceSynchronize() bind(C, name='cudaDeviceSynchronize')
      import
    end function
  end interface
#endif

contains

  ! An array that MPI is to use.
  function new_array(extents) result(array)
    integer, intent(in) :: extents(4)
    integer, pointer :: array(:, :, :, :)
#ifdef EMULATED_GPU
    type(c_ptr) :: address
    call check(cudaMalloc(address, 4_c_size_t*product(extents)) == 0, 'cudaMalloc')
    call c_f_pointer(address, array, extents)
#else
    allocate (array(extents(1), extents(2), extents(3), extents(4)))
#endif
  end function

  subroutine copy(to, from)
    integer, target :: to(:, :, :, :), from(:, :, :, :)
#ifdef EMULATED_GPU
    call check(cudaMemcpy(c_loc(to(1, 1, 1, 1)), c_loc(from(1, 1, 1, 1)), 4_c_size_t*size(to), 4) == 0, 'cudaMemcpy')
    call check(cudaDeviceSynchronize() == 0, 'cudaDeviceSynchronize')
#else
    to = from
#endif
  end subroutine

  ! Its elements are every other integer, and it is not commutative.
  subroutine combine(from, into, count, datatype)
    type(c_ptr), value :: from, into
    integer :: count
    type(MPI_Datatype) :: datatype
    integer, pointer :: one(:), other(:)
    call check(datatype /= int, 'an operator is told its own type')
    call c_f_pointer(from, one, [2*count - 1])
    call c_f_pointer(into, other, [2*count - 1])
    where (mod(one(::2), 2) == 1) other(::2) = one(::2)
  end subroutine

  ! One kind of call, from `a` to `b`. Parts end in the middle of rows.
  subroutine perform(kind, a, b)
    integer, intent(in) :: kind
    integer, asynchronous, target :: a(:, :, :), b(:, :, :)
    integer :: n, part, i, position, counts(ranks), places(ranks)
    integer(MPI_ADDRESS_KIND) :: at
    integer, allocatable, asynchronous :: exposed(:)
    type(MPI_Request) :: requests(2)
    type(MPI_Datatype) :: sparse, types(ranks)
    type(MPI_Message) :: message
    type(MPI_Win) :: win
    type(MPI_File) :: file

    n = size(a)
    part = (n - 1)/ranks
    counts = [(part - i, i=1, ranks)]
    places = [((ranks - i)*part + 1, i=1, ranks)]
    requests = MPI_REQUEST_NULL
    call MPI_Type_create_resized(int, 0_MPI_ADDRESS_KIND, 8_MPI_ADDRESS_KIND, sparse)
    call MPI_Type_commit(sparse)
    select case (kind)
    case (1)
      call MPI_Irecv(b, n, int, left, 0, world, requests(1))
      call MPI_Isend(a, n - 1, int, right, 0, world, requests(2))
    case (2)
      call MPI_Sendrecv(a, n/2, sparse, right, 0, b, 2*n + 1, MPI_BYTE, left, 0, world, MPI_STATUS_IGNORE)
    case (3)
      call MPI_Isendrecv_replace(b, n, int, right, 0, left, 0, world, requests(1))
    case (4)
      call MPI_Recv_init(b, large(n), int, left, 0, world, requests(1))
      call MPI_Ssend_init(a, n, int, right, 0, world, requests(2))
      call MPI_Startall(2, requests)
    case (5)
      call MPI_Bsend(a, n, int, right, 0, world)
      call MPI_Mprobe(left, 0, world, message, MPI_STATUS_IGNORE)
      call MPI_Imrecv(b, n, int, message, requests(1))
    case (6)
      call MPI_Precv_init(b, 2, large(n/14*7), int, left, 0, world, MPI_INFO_NULL, requests(1))
      call MPI_Psend_init(a, 7, large(n/14*2), int, right, 0, world, MPI_INFO_NULL, requests(2))
      call MPI_Startall(2, requests)
      call MPI_Pready_range(0, 6, requests(2))
    case (7)
      call MPI_Ibcast(b, n - 2, int, 1, world, requests(1))
    case (8)
      call MPI_Igather(a, part, int, b, part, int, 1, world, requests(1))
    case (9)
      call MPI_Scatter(a, part, int, b, part, int, 0, world)
    case (10)
      call MPI_Igatherv(a, counts(me + 1), int, b, counts, places, int, 0, world, requests(1))
    case (11)
      call MPI_Allgather(a, part, int, b, part, int, world)
    case (12)
      call MPI_Allgather_init(MPI_IN_PLACE, 0, int, b, part, int, world, MPI_INFO_NULL, requests(1))
      call MPI_Start(requests(1))
    case (13)
      call MPI_Alltoall(a, part, int, b, part, int, world)
    case (14)
      call MPI_Ialltoall(a, 1, int, b, 1, sparse, world, requests(1))
    case (15)
      call MPI_Ialltoall(MPI_IN_PLACE, 0, int, b, part, int, world, requests(1))
    case (16)
      types = int
      call MPI_Ialltoallw(a, counts, 4*places, types, b, spread(counts(me + 1), 1, ranks), 4*places, types, world, &
                          requests(1))
    case (17)
      call MPI_Ineighbor_alltoall(a, n/2, int, b, n/2, int, ring, requests(1))
    case (18)
      call MPI_Allreduce(a, b, n, int, MPI_SUM, world)
    case (19)
      call MPI_Iallreduce(MPI_IN_PLACE, b, n/2, sparse, keep_odd, world, requests(1))
    case (20)
      call MPI_Ireduce(a, b, n, int, MPI_MAX, 1, world, requests(1))
    case (21)
      call MPI_Ireduce_scatter(a, b, counts, int, MPI_SUM, world, requests(1))
    case (22)
      call MPI_Reduce_scatter_block(MPI_IN_PLACE, b, part/2, sparse, keep_odd, world)
    case (23)
      call MPI_Iscan(a, b, n, int, MPI_SUM, world, requests(1))
    case (24)
      call MPI_Reduce_local(a, b, n/2, sparse, keep_odd)
    case (25)
      position = 3
      call MPI_Pack(a, n/2, sparse, b, 4*n, position, world)
    case (26)
      position = 6
      call MPI_Unpack(a, 4*n, position, b, n - 2, int, world)
    case (27)
      at = 1
      call MPI_Pack_external('external32', a, n - 1, int, b, 4_MPI_ADDRESS_KIND*n, at)
    case (28, 29)
      allocate (exposed, source=[(i, i=1, n)])
      call MPI_Win_create(exposed, 4_MPI_ADDRESS_KIND*n, 4, MPI_INFO_NULL, world, win)
      call MPI_Win_fence(0, win)
      if (kind == 28) call MPI_Put(a, n, int, right, 0_MPI_ADDRESS_KIND, n, int, win)
      if (kind == 29) call MPI_Accumulate(a, n, int, right, 0_MPI_ADDRESS_KIND, n, int, MPI_SUM, win)
      call MPI_Win_fence(0, win)
      call MPI_Get(b, n, int, me, 0_MPI_ADDRESS_KIND, n, int, win)
      call MPI_Win_fence(0, win)
      call MPI_Win_free(win)
    case (30, 31)
      call MPI_File_open(world, path, MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file)
      call MPI_File_set_view(file, 0_MPI_OFFSET_KIND, int, int, merge('native    ', 'external32', kind == 30), MPI_INFO_NULL)
      call MPI_File_iwrite_at_all(file, large(me*n), a, n, int, requests(1))
      call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
      call MPI_File_sync(file)
      call MPI_Barrier(world)
      call MPI_File_iread_at(file, large(left*n), b, n, int, requests(1))
      call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
      call MPI_File_close(file)
    end select
    call MPI_Type_free(sparse)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    do i = 1, 2
      if (requests(i) /= MPI_REQUEST_NULL) call MPI_Request_free(requests(i))
    end do
  end subroutine

  ! `x` is the first bound, the last and the stride in the first dimension.
  subroutine compare(rows, x)
    integer, intent(in) :: rows, x(3)
    integer, allocatable, target :: first(:, :, :, :), expected(:, :, :, :), found(:, :, :, :)
    integer, allocatable :: a(:, :, :), b(:, :, :)
    integer, pointer :: both(:, :, :, :)
    integer :: kind, i
    character(len=60) :: what
    allocate (first(9, rows, 5, 2), found(9, rows, 5, 2), expected(9, rows, 5, 2))
    first = reshape([(7*i + 1000003*me, i=1, 9*rows*5*2)], [9, rows, 5, 2])
    both => new_array(shape(first))
    allocate (a((x(2) - x(1))/x(3) + 1, rows - 1, 3))
    allocate (b, mold=a)
    do kind = 1, kinds
      a = first(x(1):x(2):x(3), 2:, 5:1:-2, 1)
      b = first(x(1):x(2):x(3), :rows - 1, 2:4, 2)
      call perform(kind, a, b)
      expected = first
      expected(x(1):x(2):x(3), :rows - 1, 2:4, 2) = b
      call copy(both, first)
      if (me == 1) then
        ! The ranks of one call need not agree on what has gaps.
        b = first(x(1):x(2):x(3), :rows - 1, 2:4, 2)
        call perform(kind, both(x(1):x(2):x(3), 2:, 5:1:-2, 1), b)
        call copy(found, both)
        found(x(1):x(2):x(3), :rows - 1, 2:4, 2) = b
      else
        call perform(kind, both(x(1):x(2):x(3), 2:, 5:1:-2, 1), both(x(1):x(2):x(3), :rows - 1, 2:4, 2))
        call copy(found, both)
      end if
      write (what, '(a, i0, a, 4(1x, i0))') 'call ', kind, ' on', rows, x
      call check(all(found == expected), what)
    end do
  end subroutine

  ! gfortran passes a copy of the components of an array, which will do only for a blocking call.
  subroutine components()
    type particle
      integer :: id
      real(8) :: mass
    end type
    type(particle), allocatable, asynchronous :: mine(:), theirs(:)
    type(MPI_Request) :: request
    integer :: i, code
    allocate (mine, source=[(particle(i, 100*me + i), i=1, 50)])
    allocate (theirs(50), source=particle(-1, -1))
#ifdef __GFORTRAN__
    if (__GNUC__ >= 12) then
      call MPI_Irecv(theirs%mass, 50, MPI_REAL8, left, 1, world, request, code)
      call refused(code, MPI_ERR_BUFFER, 'buf is a temporary')
    end if
    call MPI_Sendrecv(mine(50:1:-1)%mass, 50, MPI_REAL8, right, 1, theirs%mass, 50, MPI_REAL8, left, 1, world, &
                      MPI_STATUS_IGNORE)
#else
    call MPI_Irecv(theirs%mass, 50, MPI_REAL8, left, 1, world, request, code)
    call MPI_Send(mine(50:1:-1)%mass, 50, MPI_REAL8, right, 1, world)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
#endif
    call check(all(nint(theirs%mass) == [(100*left + i, i=50, 1, -1)]) .and. all(theirs%id == -1), 'components')
  end subroutine

  ! Neither is mistaken for what is refused: an array that counts from 0, and one that an intrinsic allocates.
  subroutine whole_arrays(two)
    integer, intent(in) :: two
    integer, allocatable, asynchronous :: made(:, :)
    integer, asynchronous :: from_zero(0:3)
    type(MPI_Request) :: requests(2)
    from_zero = [1, 2, 3, 4]
    made = reshape(from_zero, [2, two])
    from_zero = 0
    call MPI_Irecv(from_zero, 4, int, me, 0, world, requests(1))
    call MPI_Isend(made, 4, int, me, 0, world, requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call check(all(from_zero == [1, 2, 3, 4]), 'whole arrays')
  end subroutine

  subroutine refusals()
    integer :: array(10), code
    type(MPI_Win) :: win
    call MPI_Send(array(::2), 6, int, right, 0, world, code)
    call refused(code, MPI_ERR_COUNT, 'buf is an array section of 20 bytes')
    call MPI_Allgather(MPI_IN_PLACE, 0, int, array(::2), 3, int, world, code)
    call refused(code, MPI_ERR_COUNT, 'recvbuf is an array section of 20 bytes')
    call MPI_Win_create(array(::2), 20_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, world, win, code)
    call refused(code, MPI_ERR_BASE, 'pass a contiguous array')
    call MPI_Comm_attach_buffer(world, array(::2), 20, code)
    call refused(code, MPI_ERR_BUFFER, 'pass a contiguous array')
  end subroutine

  subroutine refused(code, class, words)
    integer, intent(in) :: code, class
    character(len=*), intent(in) :: words
    character(len=MPI_MAX_ERROR_STRING) :: text
    integer :: found, length
    call MPI_Error_class(code, found)
    call MPI_Error_string(code, text, length)
    call check(found == class .and. index(text(:length), words) > 0, text(:length))
  end subroutine

  elemental integer(MPI_COUNT_KIND) function large(number)
    integer, intent(in) :: number
    large = number
  end function
end module

program sections
  use calls
  implicit none
  type(c_ptr) :: pool
  integer :: pool_size
  call check(MPI_SUBARRAYS_SUPPORTED .and. MPI_ASYNC_PROTECTS_NONBLOCKING, 'the two promises')
  call get_command_argument(1, path)
  call MPI_Init()
  call MPI_Comm_rank(world, me)
  call MPI_Comm_size(world, ranks)
  call MPI_Cart_create(world, 1, [ranks], [.true.], .false., ring)
  call MPI_Cart_shift(ring, 0, 1, left, right)
  call MPI_Op_create(combine, .false., keep_odd)
  call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0)
  call compare(5, [2, 8, 1])
  call compare(8, [9, 1, -2])
  call compare(41, [4, 4, 1])
  call compare(3002, [2, 8, 1])
  call whole_arrays(min(ranks, 2))
  call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN)
  call components()
  call refusals()
  call MPI_Buffer_detach(pool, pool_size)
  call check(c_associated(pool, c_loc(MPI_BUFFER_AUTOMATIC)), 'the automatic buffer is detached')
  call MPI_Finalize()
  print '(a)', 'passed'
end program
