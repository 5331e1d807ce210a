/* rmpi-perf's latency, bw and allreduce at one size, through the C API: twin NAME BYTES ITERATIONS. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WINDOW = 64 };
static int rank, bytes;
static char *out, *in;

static void latency(void) {
    if (rank == 0) MPI_Send(out, bytes, MPI_BYTE, 1, 1, MPI_COMM_WORLD);
    MPI_Recv(in, bytes, MPI_BYTE, 1 - rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(out, bytes, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
}

static void bw(void) {
    MPI_Request requests[WINDOW];
    int answer = 0;
    for (int i = 0; i < WINDOW; i++) {
        if (rank == 0) MPI_Isend(out, bytes, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &requests[i]);
        else MPI_Irecv(in, bytes, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
    if (rank == 0) MPI_Recv(&answer, 1, MPI_INT, 1, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else MPI_Send(&answer, 1, MPI_INT, 0, 2, MPI_COMM_WORLD);
}

/* The mean seconds of one round. A tenth as many warm up. */
static double in_a_row(void (*round)(void), int rounds) {
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < rounds / 10; i++) round();
    double start = MPI_Wtime();
    for (int i = 0; i < rounds; i++) round();
    return (MPI_Wtime() - start) / rounds;
}

static double allreduce(int rounds) {
    double total = 0;
    for (int i = -rounds / 10; i < rounds; i++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        MPI_Allreduce(out, in, bytes / 4, MPI_INT32_T, MPI_SUM, MPI_COMM_WORLD);
        if (i >= 0) total += MPI_Wtime() - start;
    }
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return total / 2 / rounds;
}

int main(int argc, char **argv) {
    int level;
    if (argc != 4) return 2;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    bytes = atoi(argv[2]);
    int rounds = atoi(argv[3]);
    out = memset(aligned_alloc(4096, (bytes | 4095) + 1), 'a', bytes);
    in = memset(aligned_alloc(4096, (bytes | 4095) + 1), 'b', bytes);
    double figure = !strcmp(argv[1], "latency") ? in_a_row(latency, rounds) / 2 * 1e6
                    : !strcmp(argv[1], "bw")    ? 1e-6 * WINDOW * bytes / in_a_row(bw, rounds)
                                                : allreduce(rounds) * 1e6;
    if (rank == 0) printf("%g\n", figure);
    return MPI_Finalize();
}
