! The module mpi_f08, on two ranks: typed handles, large counts and array sections.
module operations
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
contains
  subroutine add(invec, inoutvec, len, datatype)
    type(c_ptr), value :: invec, inoutvec
    integer(MPI_COUNT_KIND) :: len
    type(MPI_Datatype) :: datatype
    integer, pointer :: left(:), right(:)
    call c_f_pointer(invec, left, [len])
    call c_f_pointer(inoutvec, right, [len])
    if (datatype == MPI_INTEGER) right = left + right
  end subroutine
end module

program modern
  use operations
  implicit none
  integer, asynchronous :: cube(6, 5, 4), mine(6, 5, 4), row(60)
  integer :: expected(6, 5, 4), flat(60), rank, i, count, code, class
  integer(MPI_COUNT_KIND) :: large
  type(MPI_Request) :: requests(2)
  type(MPI_Status) :: status, statuses(2)
  type(MPI_Datatype) :: big, triple
  type(MPI_Op) :: op
  type(c_ptr) :: detached

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  mine = reshape([(i, i = 1, size(mine))], shape(mine))

  call MPI_Type_contiguous(5000000000_MPI_COUNT_KIND, MPI_INTEGER, big)
  call MPI_Type_size(big, large)
  call MPI_Type_free(big)
  if (large /= 20000000000_MPI_COUNT_KIND .or. big /= MPI_DATATYPE_NULL) error stop 1

  cube = mine
  expected = mine
  expected(2:6:2, :, 3) = 2 * mine(2:6:2, :, 3)
  call MPI_Op_create_c(add, .true., op)
  call MPI_Allreduce(MPI_IN_PLACE, cube(2:6:2, :, 3), 15_MPI_COUNT_KIND, MPI_INTEGER, op, MPI_COMM_WORLD)
  if (any(cube /= expected)) error stop 2

  ! Every count ends at another place in the section, whose runs are two long and which goes backwards.
  do count = 0, 24
    cube = 0
    flat = 0
    flat(:24) = reshape(mine(1:6:2, 2:5, 4:1:-2), [24])
    flat(count + 1:) = 0
    expected = 0
    expected(3:4, 5:1:-2, :) = reshape(flat(:24), [2, 3, 4])
    call MPI_Irecv(cube(3:4, 5:1:-2, :), count, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Isend(mine(1:6:2, 2:5, 4:1:-2), count, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(2))
    call MPI_Waitall(2, requests, statuses)
    call MPI_Get_count(statuses(1), MPI_INTEGER, i)
    if (any(cube /= expected) .or. i /= count .or. any(requests /= MPI_REQUEST_NULL)) error stop 3
  end do

  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
  call MPI_Type_contiguous(3, MPI_INTEGER, triple)
  call MPI_Type_commit(triple)
  call MPI_Irecv(row(::2), 1, triple, 0, 0, MPI_COMM_WORLD, requests(1), code)
  call MPI_Error_class(code, class)
  if (class /= MPI_ERR_BUFFER) error stop 4
  call MPI_Iallreduce(MPI_IN_PLACE, row(::2), 30, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1), code)
  call MPI_Error_class(code, class)
  if (class /= MPI_ERR_BUFFER) error stop 5

  row = 0
  call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0)
  call MPI_Bsend(mine(1, :, 1), 1, triple, 1 - rank, 9, MPI_COMM_WORLD)
  call MPI_Recv(row(::2), 1, triple, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, status)
  call MPI_Buffer_detach(detached, i)
  if (any(row(:7) /= [1, 0, 7, 0, 13, 0, 0]) .or. status%MPI_TAG /= 9 .or. status%MPI_SOURCE /= 1 - rank) error stop 6
  call MPI_Finalize()
end program
