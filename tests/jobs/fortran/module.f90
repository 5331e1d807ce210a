! The module mpi, on two ranks, with module.c as its C half and its profiler.
module callbacks
  use mpi
  implicit none
contains
  subroutine query(state, status, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: status(MPI_STATUS_SIZE), ierror
    status(MPI_TAG) = int(state)
    call MPI_Status_set_cancelled(status, .true., ierror)
  end subroutine

  subroutine release(state, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: ierror
    state = 0
    ierror = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    logical :: complete
    integer :: ierror
    if (.not. complete) state = state + 1
    ierror = MPI_SUCCESS
  end subroutine
end module

program module
  use, intrinsic :: iso_c_binding
  use callbacks
  implicit none
  interface
    integer(c_int) function barriers_seen() bind(c)
      import
    end function
    integer(c_intptr_t) function read_attribute(comm, key) bind(c)
      import
      integer(c_int), value :: comm, key
    end function
  end interface
  integer :: ierr, rank, key, copy, n, info, request, win, placed, graph, none(1), status(MPI_STATUS_SIZE)
  integer :: requests(200), got(100), sent(100), i
  integer, volatile :: lone
  integer(MPI_ADDRESS_KIND) :: wide, address(1)
  integer(MPI_ADDRESS_KIND), volatile :: state
  integer, pointer :: memory(:)
  type(c_ptr) :: base
  type(MPI_Status) :: typed
  character(len=8) :: text
  complex(8) :: numbers(2, 2) = 0
  logical :: flag

  call MPI_Init(ierr)
  call MPI_Comm_rank(comm=MPI_COMM_WORLD, rank=rank, ierror=ierr)

  call MPI_Barrier(MPI_COMM_WORLD, ierr)
  call PMPI_Barrier(MPI_COMM_WORLD, ierr)
  if (barriers_seen() /= 1) error stop 1

  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, 0_MPI_ADDRESS_KIND, ierr)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, key, 2_MPI_ADDRESS_KIND**40, ierr)
  call MPI_Comm_dup(MPI_COMM_WORLD, copy, ierr)
  call MPI_Comm_get_attr(copy, key, wide, flag, ierr)
  if (.not. flag .or. wide /= 2_MPI_ADDRESS_KIND**40) error stop 2
  if (read_attribute(copy, key) /= wide) error stop 3

  lone = 5 - rank
  call MPI_Get_address(lone, address(1), ierr)
  call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, placed, ierr)
  call MPI_Type_commit(placed, ierr)
  call MPI_Bcast(MPI_BOTTOM, 1, placed, 0, copy, ierr)
  if (lone /= 5) error stop 4

  sent = [(i + rank, i = 1, 100)]
  do i = 1, 100
    call MPI_Irecv(got(i), 1, MPI_INTEGER, 1 - rank, i, copy, requests(i), ierr)
    call MPI_Isend(sent(i), 1, MPI_INTEGER, 1 - rank, i, copy, requests(100 + i), ierr)
  end do
  call MPI_Waitall(200, requests, MPI_STATUSES_IGNORE, ierr)
  call MPI_F_sync_reg(got)
  if (any(got /= sent + 1 - 2 * rank) .or. any(requests /= MPI_REQUEST_NULL)) error stop 5

  state = 41
  call MPI_Grequest_start(query, release, cancel, state, request, ierr)
  call MPI_Cancel(request, ierr)
  call MPI_Grequest_complete(request, ierr)
  call MPI_Wait(request, status, ierr)
  call MPI_Test_cancelled(status, flag, ierr)
  call MPI_Status_f2f08(status, typed, ierr)
  if (.not. flag .or. typed%MPI_TAG /= 42 .or. state /= 0) error stop 6

  call MPI_Info_create(info, ierr)
  call MPI_Info_set(info, "key", "value", ierr)
  n = 2
  call MPI_Info_get_string(info, "key", n, text, flag, ierr)
  if (text /= "va" .or. n /= 5) error stop 7

  call MPI_Win_allocate(16_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, copy, base, win, ierr)
  call c_f_pointer(base, memory, [4])
  call MPI_Win_fence(0, win, ierr)
  call MPI_Put(rank, 1, MPI_INTEGER, 1 - rank, 2_MPI_ADDRESS_KIND, 1, MPI_INTEGER, win, ierr)
  call MPI_Win_fence(0, win, ierr)
  call MPI_Win_get_attr(win, MPI_WIN_SIZE, wide, flag, ierr)
  if (memory(3) /= 1 - rank .or. wide /= 16) error stop 8
  call MPI_Win_free(win, ierr)

  none = 0
  call MPI_Dist_graph_create_adjacent(copy, 0, none, MPI_UNWEIGHTED, 0, none, MPI_UNWEIGHTED, info, .false., graph, ierr)
  call MPI_Dist_graph_neighbors_count(graph, n, i, flag, ierr)
  call MPI_Sizeof(numbers, n, ierr)
  if (flag .or. n /= 16) error stop 9
  call MPI_Finalize(ierr)
end program
