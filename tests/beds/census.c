/* Checks that all ranks form one job, and prints its shape and the private memory of its largest rank.
 * With `abort`, the last rank then aborts. All go on communicating `forever`, or stay `asleep`, until they are ended.
 * With `alone`, it prints only its own memory after MPI_Init, and talks to nobody. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static long private_kib(void) {
    char line[256];
    long kib = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status) && sscanf(line, "RssAnon: %ld", &kib) != 1) {}
    if (status) fclose(status);
    return kib;
}

int main(int argc, char **argv) {
    int rank, size, place;
    MPI_Comm node;
    MPI_Init(&argc, &argv);
    const char *then = argc > 1 ? argv[1] : "";
    if (!strcmp(then, "alone")) return printf("%ld KiB\n", private_kib()) < 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &place);
    long sums[2] = {rank, place == 0};
    MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (sums[0] != (long)size * (size - 1) / 2) MPI_Abort(MPI_COMM_WORLD, 3);
    long kib = private_kib();
    MPI_Allreduce(MPI_IN_PLACE, &kib, 1, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0) printf("%d ranks on %ld nodes, %ld KiB\n", size, sums[1], kib);
    fflush(stdout);
    if (!strcmp(then, "abort") && rank == size - 1) MPI_Abort(MPI_COMM_WORLD, 42);
    if (!strcmp(then, "asleep")) pause();
    do MPI_Barrier(MPI_COMM_WORLD);
    while (!strcmp(then, "forever"));
    MPI_Comm_free(&node);
    return MPI_Finalize();
}
