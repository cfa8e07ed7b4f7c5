! The module mpi_f08: what is converted on the way to C, and what -O3 must not move.
#include "checks.F90"

module callbacks
  use, intrinsic :: iso_c_binding
  use mpi_f08
  use checks
  implicit none
  integer(MPI_ADDRESS_KIND) :: deleted = 0
  integer :: handled = 0
  type(MPI_File) :: blamed
contains
  subroutine add_state(comm, keyval, state, from, to, flag, ierror)
    type(MPI_Comm) :: comm
    integer :: keyval, ierror
    integer(MPI_ADDRESS_KIND) :: state, from, to
    logical :: flag
    to = from + state
    flag = comm == MPI_COMM_WORLD .and. keyval /= MPI_KEYVAL_INVALID
    ierror = MPI_SUCCESS
  end subroutine

  subroutine on_delete(comm, keyval, value, state, ierror)
    type(MPI_Comm) :: comm
    integer :: keyval, ierror
    integer(MPI_ADDRESS_KIND) :: value, state
    if (comm /= MPI_COMM_NULL .and. keyval /= MPI_KEYVAL_INVALID) deleted = value - state
    ierror = MPI_SUCCESS
  end subroutine

  subroutine on_error(file, code)
    type(MPI_File) :: file
    integer :: code
    blamed = file
    handled = code
  end subroutine

  subroutine query(state, status, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    type(MPI_Status) :: status
    integer :: ierror
    status%MPI_TAG = int(state)
    call MPI_Status_set_cancelled(status, handled == -1, ierror)
  end subroutine

  subroutine release(state, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: ierror
    deleted = state
    ierror = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    logical :: complete
    integer :: ierror
    if (state == 77 .and. .not. complete) handled = -1
    ierror = MPI_SUCCESS
  end subroutine

  subroutine extent(datatype, bytes, state, ierror)
    type(MPI_Datatype) :: datatype
    integer(MPI_ADDRESS_KIND) :: bytes, state
    integer :: ierror
    bytes = 4
    ierror = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER .and. state == 1000)
  end subroutine

  subroutine encode(user, datatype, count, stored, position, state, ierror)
    type(c_ptr), value :: user, stored
    type(MPI_Datatype) :: datatype
    integer :: count, ierror
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: state
    integer, pointer :: from(:), to(:)
    call c_f_pointer(user, from, [position + count])
    call c_f_pointer(stored, to, [count])
    to = from(position + 1:) + int(state)
    ierror = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER)
  end subroutine
end module

! A profiler, as the standard says to write one. flang 19 cannot compile it.
#ifdef __GFORTRAN__
subroutine MPI_Issend_f08ts(buf, count, datatype, dest, tag, comm, request, ierror)
  use callbacks, only: handled
  use mpi_f08, only: MPI_Comm, MPI_Datatype, MPI_Request, PMPI_Issend
  implicit none
  type(*), dimension(..), intent(in), asynchronous, target :: buf
  integer, intent(in) :: count, dest, tag
  type(MPI_Datatype), intent(in) :: datatype
  type(MPI_Comm), intent(in) :: comm
  type(MPI_Request), intent(out) :: request
  integer, optional, intent(out) :: ierror
  handled = size(buf)
  call PMPI_Issend(buf, count, datatype, dest, tag, comm, request, ierror)
end subroutine
#endif

program modern
  use callbacks
  implicit none
  type(MPI_Comm), parameter :: world = MPI_COMM_WORLD
  character(len=1000) :: self, path
  type(MPI_Comm) :: parent
  integer :: me, level

  call get_command_argument(0, self)
  call get_command_argument(1, path)
  call MPI_Init_thread(provided=level, required=MPI_THREAD_FUNNELED)
  call check(level == MPI_THREAD_FUNNELED, 'keywords')
  call MPI_Comm_rank(rank=me, comm=world)
  call MPI_Comm_get_parent(parent)
  if (parent == MPI_COMM_NULL) then
    call attributes()
    call strings()
    call requests()
    call files()
    call addresses()
#ifdef __GFORTRAN__
    call profiling()
#endif
    call spawning()
    print '(a)', 'passed'
  else
    call MPI_Send(path, 20, MPI_CHARACTER, 0, command_argument_count(), parent)
    call MPI_Comm_disconnect(parent)
  end if
  call MPI_Finalize()

contains

  subroutine attributes()
    integer(MPI_ADDRESS_KIND), parameter :: big = 2_MPI_ADDRESS_KIND**40
    integer(MPI_ADDRESS_KIND) :: value
    integer :: added, kept, dropped, as_int
    logical :: flag
    type(MPI_Comm) :: copy
    type(MPI_Win) :: win
    type(c_ptr) :: base
    integer(MPI_ADDRESS_KIND), pointer :: seen_by_c
    interface
      integer(c_int) function c_get_attr(comm, keyval, value, flag) bind(C, name='MPI_Comm_get_attr')
        import
        integer(c_int), value :: comm, keyval
        type(c_ptr) :: value
        integer(c_int) :: flag
      end function
    end interface
    call MPI_Comm_get_attr(world, MPI_TAG_UB, value, flag)
    call check(flag .and. value == huge(0), 'a predefined attribute is a value')
    call MPI_Comm_create_keyval(add_state, on_delete, added, 5_MPI_ADDRESS_KIND)
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, kept, big)
    call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, dropped, big)
    call MPI_Comm_set_attr(world, added, big)
    call MPI_Comm_set_attr(world, kept, -big)
    call MPI_Comm_set_attr(world, dropped, big)
    call MPI_Comm_dup(world, copy)
    call MPI_Comm_get_attr(copy, added, value, flag)
    call check(flag .and. value == big + 5, 'a copy callback')
    call MPI_Comm_get_attr(copy, dropped, value, flag)
    call check(.not. flag, 'MPI_COMM_NULL_COPY_FN')
    call check(c_get_attr(copy%MPI_VAL, kept, base, as_int) == 0 .and. as_int == 1, 'C finds it')
    call c_f_pointer(base, seen_by_c)
    call check(seen_by_c == -big, 'C gets a pointer to the integer')
    call MPI_Comm_free(copy)
    call check(deleted == big .and. copy == MPI_COMM_NULL, 'a delete callback')

    call MPI_Win_allocate(24_MPI_ADDRESS_KIND, 8, MPI_INFO_NULL, world, base, win)
    call MPI_Win_get_attr(win, MPI_WIN_BASE, value, flag)
    call check(value == transfer(base, value), 'MPI_WIN_BASE')
    call MPI_Win_get_attr(win, MPI_WIN_SIZE, value, flag)
    call check(value == 24, 'MPI_WIN_SIZE')
    call MPI_Win_free(win)
  end subroutine

  subroutine strings()
    type(MPI_Info) :: info
    character(len=MPI_MAX_OBJECT_NAME) :: name
    character(len=8) :: value
    integer :: length
    logical :: flag
    call MPI_Comm_set_name(world, '  all of us  ')
    call MPI_Comm_get_name(world, name, length)
    call check(name == '  all of us' .and. length == 11, 'a name keeps its leading blanks')
    call MPI_Info_create(info)
    call MPI_Info_set(info, ' colour ', '  deep red ')
    value = 'xxxxxxxx'
    length = 4
    call MPI_Info_get_string(info, 'none', length, value, flag)
    call check(.not. flag .and. length == 4 .and. value == 'xxxxxxxx', 'an absent key')
    call MPI_Info_get_string(info, 'colour', length, value, flag)
    call check(flag .and. length == 8 .and. value == 'deep', 'a value that is cut')
    call MPI_Info_get_string(info, 'colour', length, value, flag)
    call check(value == 'deep red', 'a value that just fits')
    call MPI_Info_free(info)
  end subroutine

  subroutine requests()
    integer(MPI_ADDRESS_KIND), save :: state = 77
    type(MPI_Request) :: all(3)
    type(MPI_Status) :: status, statuses(3)
    integer :: index, count, indices(3), classic(MPI_STATUS_SIZE)
    logical :: flag
    all = MPI_REQUEST_NULL
    call MPI_Waitany(3, all, index, status)
    call check(index == MPI_UNDEFINED, 'no index')
    call MPI_Grequest_start(query, release, cancel, state, all(2))
    call MPI_Cancel(all(2))
    call MPI_Grequest_complete(all(2))
    call MPI_Waitany(3, all, index, status)
    call MPI_Test_cancelled(status, flag)
    call check(index == 2 .and. flag .and. deleted == 77, 'a generalized request')
    call MPI_Status_f082f(status, classic)
    call MPI_Status_f2f08(classic, statuses(1))
    call check(classic(MPI_TAG) == 77 .and. statuses(1)%MPI_TAG == 77, 'the two statuses')
    call MPI_Irecv(index, 1, MPI_INTEGER, MPI_PROC_NULL, 0, world, all(3))
    call MPI_Waitsome(3, all, count, indices, statuses)
    call check(count == 1 .and. indices(1) == 3 .and. statuses(1)%MPI_SOURCE == MPI_PROC_NULL, 'indices from 1')
  end subroutine

  subroutine files()
    type(MPI_File) :: file
    type(MPI_Errhandler) :: handler
    integer :: numbers(6)
    call MPI_Register_datarep('shifted', MPI_CONVERSION_FN_NULL, encode, extent, 1000_MPI_ADDRESS_KIND)
    call MPI_File_open(world, path, MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file)
    call MPI_File_set_view(file, 12_MPI_OFFSET_KIND*me, MPI_INTEGER, MPI_INTEGER, 'shifted', MPI_INFO_NULL)
    numbers = [1, 2, 3, 4, 5, 6]
    call MPI_File_write(file, numbers(::2), 3, MPI_INTEGER, MPI_STATUS_IGNORE)
    call MPI_File_read_at(file, 0_MPI_OFFSET_KIND, numbers, 3, MPI_INTEGER, MPI_STATUS_IGNORE)
    call check(all(numbers == [1001, 1003, 1005, 4, 5, 6]), 'a representation')
    call MPI_File_create_errhandler(on_error, handler)
    call MPI_File_set_errhandler(file, handler)
    call MPI_File_call_errhandler(file, MPI_ERR_IO)
    call check(blamed == file .and. handled == MPI_ERR_IO, 'an error handler')
    call MPI_File_close(file)
    call check(file == MPI_FILE_NULL, 'a closed file')
  end subroutine

  ! No variable here is passed to the call that changes it.
  subroutine addresses()
    integer :: sent, received, late, bytes
    integer(MPI_ADDRESS_KIND) :: at(3)
    type(MPI_Datatype) :: from, to
    type(MPI_Request) :: request
    call MPI_Get_address(sent, at(1))
    call MPI_Get_address(received, at(2))
    call MPI_Get_address(MPI_BOTTOM, at(3))
    call MPI_Type_create_hindexed(1, [1], at(1:1), MPI_INTEGER, from)
    call MPI_Type_create_hindexed(1, [1], [MPI_Aint_diff(at(2), at(3))], MPI_INTEGER, to)
    call MPI_Type_commit(from)
    call MPI_Type_commit(to)
    sent = 41
    received = 0
    call MPI_F_sync_reg(sent)
    call MPI_F_sync_reg(received)
    call MPI_Sendrecv(MPI_BOTTOM, 1, from, me, 0, MPI_BOTTOM, 1, to, me, 0, world, MPI_STATUS_IGNORE)
    call MPI_F_sync_reg(received)
    call check(received == 41, 'MPI_BOTTOM')

    late = 0
    call MPI_Irecv(late, 1, MPI_INTEGER, me, 0, world, request)
    bytes = late
    sent = 42
    call MPI_Send(MPI_BOTTOM, 1, from, me, 0, world)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check(late == 42 .and. bytes /= 42, 'a buffer is read again after its wait')
    call MPI_Sizeof(at, bytes)
    call MPI_Sizeof(path, late)
    call check(bytes == 8 .and. late == len(path), 'MPI_Sizeof')
  end subroutine

  subroutine profiling()
    integer, asynchronous :: table(3, 4)
    integer :: found(8), i
    type(MPI_Request) :: request
    if (.not. MPI_SUBARRAYS_SUPPORTED) return
    table = reshape([(i, i=1, 12)], [3, 4])
    call MPI_Issend(table(3:1:-2, :), 8, MPI_INTEGER, me, 0, world, request)
    call MPI_Recv(found, 8, MPI_INTEGER, me, 0, world, MPI_STATUS_IGNORE)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check(handled == 8 .and. all(found == [3, 1, 6, 4, 9, 7, 12, 10]), 'a profiler sees a section')
  end subroutine

  subroutine spawning()
    type(MPI_Comm) :: children
    type(MPI_Status) :: status
    character(len=20) :: arguments(2, 3), said
    arguments = ' '
    arguments(:, 1) = [' one word ', 'another   ']
    arguments(2, 2) = 'more'
    call MPI_Comm_spawn_multiple(2, [self, self], arguments, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, world, &
                                 children, MPI_ERRCODES_IGNORE)
    if (me == 0) then
      call MPI_Recv(said, 20, MPI_CHARACTER, 0, MPI_ANY_TAG, children, status)
      call check(said == 'one word' .and. status%MPI_TAG == 1, 'the first row of arguments')
      call MPI_Recv(said, 20, MPI_CHARACTER, 1, MPI_ANY_TAG, children, status)
      call check(said == 'another' .and. status%MPI_TAG == 2, 'the second row')
    end if
    call MPI_Comm_disconnect(children)
    call MPI_Comm_spawn(self, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, world, children, MPI_ERRCODES_IGNORE)
    if (me == 0) call MPI_Recv(said, 20, MPI_CHARACTER, 0, 0, children, status)
    call MPI_Comm_disconnect(children)
  end subroutine
end program
