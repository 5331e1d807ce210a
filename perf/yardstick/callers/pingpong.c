/* Prints the microseconds of an 8-byte round trip: the least of ten rounds. */
#include <mpi.h>
#include <stdio.h>

int main(void) {
    enum { TRIPS = 2000 };
    int rank;
    double value = 1, least = 1;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < 10; round++) {
        double start = MPI_Wtime();
        for (int trip = 0; trip < TRIPS; trip++) {
            if (rank == 0) MPI_Send(&value, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
            MPI_Recv(&value, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            if (rank == 1) MPI_Send(&value, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
        }
        double seconds = (MPI_Wtime() - start) / TRIPS;
        if (seconds < least) least = seconds;
    }
    if (rank == 0) printf("pingpong:8 %f\n", least * 1e6);
    return MPI_Finalize();
}
