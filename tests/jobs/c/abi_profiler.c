/* A profiling library that counts the calls that a library could be tempted to make itself. */
#include <mpi.h>
#include <stdio.h>

static int ranks, sends, receives, waits, barriers;

int MPI_Comm_rank(MPI_Comm comm, int *rank) { return ranks++, PMPI_Comm_rank(comm, rank); }

int MPI_Barrier(MPI_Comm comm) { return barriers++, PMPI_Barrier(comm); }

int MPI_Wait(MPI_Request *request, MPI_Status *status) { return waits++, PMPI_Wait(request, status); }

int MPI_Send(const void *from, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
    return sends++, PMPI_Send(from, count, type, to, tag, comm);
}

int MPI_Irecv(void *to, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm, MPI_Request *request) {
    return receives++, PMPI_Irecv(to, count, type, from, tag, comm, request);
}

int MPI_Finalize(void) {
    int code = PMPI_Finalize();
    printf("rank %d, send %d, irecv %d, wait %d, barrier %d\n", ranks, sends, receives, waits, barriers);
    return code;
}
