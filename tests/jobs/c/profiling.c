/* Known traffic, for the profiler to count. */
#include "check.h"

static char out[4096], in[4096];

static void traffic(void) {
    int next = (rank + 1) % size, last = (rank + size - 1) % size;
    MPI_Request requests[2];
    MPI_Win window;
    char *base;
    for (int round = 0; round < 5; round++) {
        MPI_Sendrecv(out, 25, MPI_INT, next, 0, in, 25, MPI_INT, last, 0, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Recv_init(in, 1000, MPI_CHAR, last, 0, WORLD, requests);
    MPI_Send_init(out, 1000, MPI_CHAR, next, 0, WORLD, requests + 1);
    for (int round = 0; round < 2; round++) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    for (int at = 0; at < 2; at++) MPI_Request_free(requests + at);
    MPI_Gather(out, 7, MPI_CHAR, in, 7, MPI_CHAR, 1, WORLD);

    MPI_Win_allocate(64, 1, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Win_fence(0, window);
    if (rank == 2) MPI_Put(out, 8, MPI_DOUBLE, 0, 0, 8, MPI_DOUBLE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);

    MPI_Pcontrol(0);
    MPI_Alltoall(out, 9, MPI_CHAR, in, 9, MPI_CHAR, WORLD);
    MPI_Pcontrol(1);
}

CASES(CASE(traffic))
