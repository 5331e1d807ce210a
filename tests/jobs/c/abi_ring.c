/* Passes a value around a ring, in any ABI. */
#include "check.h"

static void ring(void) {
    MPI_Request request;
    int value, sum;
    MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
    MPI_Send(&rank, 1, MPI_INT, (rank + 1) % size, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, rank, 0, rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Barrier(WORLD);
    CHECK(size == 2 && sum == 1);
}

CASES(CASE(ring))
