! mpif.h in fixed form: sentinels, strings, indices, callbacks, MPI-1's
! attributes. It runs on two ranks, against any vendor's header too.
      program header
      implicit none
      include 'mpif.h'
      integer ierr, rank, n, key, copy, op, which, handler, info, i
      integer data(2), requests(2), indices(2), types(2)
      integer status(MPI_STATUS_SIZE), counts(2), places(2), got(2)
      integer(MPI_ADDRESS_KIND) wide
      logical flag
      character(len=12) name
      external add_state, subtract, remember
      integer raised, raised_on
      common /errors/ raised, raised_on

      call MPI_INIT(ierr)
      call MPI_COMM_RANK(MPI_COMM_WORLD, rank, ierr)
      call check(ierr .eq. MPI_SUCCESS .and. MPI_WTICK() .gt. 0, 1)

      data = rank + 1
      call MPI_ALLREDUCE(MPI_IN_PLACE, data, 2, MPI_INTEGER, MPI_SUM,
     &     MPI_COMM_WORLD, ierr)
      call check(all(data .eq. 3), 2)

      requests(1) = MPI_REQUEST_NULL
      call MPI_IRECV(got, 2, MPI_INTEGER, MPI_ANY_SOURCE, 7,
     &     MPI_COMM_WORLD, requests(2), ierr)
      call MPI_SEND(data, 1, MPI_INTEGER, 1 - rank, 7, MPI_COMM_WORLD,
     &     ierr)
      call MPI_WAITANY(2, requests, which, status, ierr)
      call MPI_GET_COUNT(status, MPI_INTEGER, n, ierr)
      call check(which .eq. 2 .and. n .eq. 1 .and. got(1) .eq. 3, 3)
      call check(status(MPI_SOURCE) .eq. 1 - rank, 4)
      call check(all(requests .eq. MPI_REQUEST_NULL), 5)
      call MPI_IBARRIER(MPI_COMM_WORLD, requests(2), ierr)
      call MPI_WAITSOME(2, requests, n, indices, MPI_STATUSES_IGNORE,
     &     ierr)
      call check(n .eq. 1 .and. indices(1) .eq. 2, 6)
      call check(all(MPI_STATUSES_IGNORE .eq. 0), 7)

      counts = 1
      places = [0, 4]
      types = MPI_INTEGER
      data = [10 * rank, 10 * rank + 1]
      call MPI_ALLTOALLW(data, counts, places, types, got, counts,
     &     places, types, MPI_COMM_WORLD, ierr)
      call check(all(got .eq. [rank, 10 + rank]), 8)

      call MPI_KEYVAL_CREATE(add_state, MPI_NULL_DELETE_FN, key, -5,
     &     ierr)
      call MPI_ATTR_PUT(MPI_COMM_WORLD, key, -2, ierr)
      call MPI_COMM_DUP(MPI_COMM_WORLD, copy, ierr)
      data = 99
      call MPI_ATTR_GET(copy, key, data(1), flag, ierr)
      call check(flag .and. all(data .eq. [-7, 99]), 9)
      call MPI_COMM_GET_ATTR(copy, key, wide, flag, ierr)
      call check(flag .and. wide .eq. -7, 10)
      call MPI_COMM_GET_ATTR(MPI_COMM_WORLD, MPI_TAG_UB, wide, flag,
     &     ierr)
      call check(flag .and. wide .ge. 32767 .and. wide .le. huge(n), 11)

      call MPI_COMM_SET_NAME(copy, ' a name  ', ierr)
      call MPI_COMM_GET_NAME(copy, name, n, ierr)
      call check(name .eq. ' a name' .and. n .eq. 7, 12)
      call MPI_INFO_CREATE(info, ierr)
      call MPI_INFO_SET(info, ' key ', ' value ', ierr)
      call MPI_INFO_GET(info, 'absent', 12, name, flag, ierr)
      call check(.not. flag .and. name .eq. ' a name', 13)
      call MPI_INFO_GET(info, 'key', 3, name, flag, ierr)
      call check(flag .and. name .eq. 'val', 14)

      call MPI_OP_CREATE(subtract, .false., op, ierr)
      data = [(10 * i - rank, i = 1, 2)]
      call PMPI_ALLREDUCE(data, got, 2, MPI_INTEGER, op, copy, ierr)
      call check(all(got .eq. 1), 15)

      call MPI_COMM_CREATE_ERRHANDLER(remember, handler, ierr)
      call MPI_COMM_SET_ERRHANDLER(copy, handler, ierr)
      call MPI_SEND(data, 1, MPI_INTEGER, 5, 0, copy, n)
      call check(raised .eq. n .and. raised_on .eq. copy, 16)
      call MPI_ERROR_CLASS(raised, n, ierr)
      call check(n .eq. MPI_ERR_RANK, 17)

      call MPI_ADDRESS(got(1), data(1), ierr)
      call MPI_ADDRESS(got(2), data(2), ierr)
      places = [-8, data(2) - data(1)]
      call MPI_TYPE_STRUCT(2, counts, places, types, which, ierr)
      call MPI_TYPE_EXTENT(which, n, ierr)
      call MPI_TYPE_UB(which, i, ierr)
      call check(n .eq. 16 .and. i .eq. 8, 19)

      call MPI_COMM_FREE(copy, ierr)
      call check(copy .eq. MPI_COMM_NULL, 18)
      call MPI_FINALIZE(ierr)
      end

      subroutine check(holds, number)
      logical holds
      integer number
      if (.not. holds) error stop number
      end

      subroutine add_state(comm, key, state, old, new, flag, ierr)
      implicit none
      include 'mpif.h'
      integer comm, key, state, old, new, ierr
      logical flag
      new = old + state
      flag = comm .eq. MPI_COMM_WORLD .and. key .ne. MPI_KEYVAL_INVALID
      ierr = MPI_SUCCESS
      end

      subroutine subtract(left, right, count, datatype)
      implicit none
      include 'mpif.h'
      integer count, datatype, left(count), right(count)
      if (datatype .eq. MPI_INTEGER) right = left - right
      end

      subroutine remember(comm, code)
      integer comm, code, raised, raised_on
      common /errors/ raised, raised_on
      raised = code
      raised_on = comm
      end
