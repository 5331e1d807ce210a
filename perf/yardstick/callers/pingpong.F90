! Like pingpong.c. MODULE names the module to use; without it, mpif.h is included.
program pingpong
#ifdef MODULE
  use MODULE
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  integer, parameter :: trips = 2000
  integer :: rank, round, trip, code
  double precision :: value(1) = 1, least = 1, start
  call MPI_Init(code)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, code)
  do round = 1, 10
    start = MPI_Wtime()
    do trip = 1, trips
      if (rank == 0) call MPI_Send(value, 1, MPI_DOUBLE_PRECISION, 1, 0, MPI_COMM_WORLD, code)
      call MPI_Recv(value, 1, MPI_DOUBLE_PRECISION, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, code)
      if (rank == 1) call MPI_Send(value, 1, MPI_DOUBLE_PRECISION, 0, 0, MPI_COMM_WORLD, code)
    end do
    least = min(least, (MPI_Wtime() - start) / trips)
  end do
  if (rank == 0) print '(a, f12.6)', 'pingpong:8', least * 1d6
  call MPI_Finalize(code)
end program
