/* Times strided collective writes and reads with any MPI: mpicc -O2 strided.c && mpiexec -n 2 ./a.out FILE
 * Each rank owns every n-th piece of the file. A figure is the median, over five rounds, of the slowest rank's mean
 * time for a call. The file stays in the page cache: nothing is synced. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 5 };
static const double ROUND_SECONDS = 0.01;

static int by_value(const void *one, const void *other) {
    return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}

static double mean_time(MPI_File file, int writes, char *data, int bytes, int calls) {
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime(), slowest;
    for (int call = 0; call < calls; call++) {
        if (writes) MPI_File_write_at_all(file, 0, data, bytes, MPI_BYTE, MPI_STATUS_IGNORE);
        else MPI_File_read_at_all(file, 0, data, bytes, MPI_BYTE, MPI_STATUS_IGNORE);
    }
    double mean = (MPI_Wtime() - start) / calls;
    MPI_Allreduce(&mean, &slowest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return slowest;
}

static double median_microseconds(MPI_File file, int writes, char *data, int bytes) {
    double times[ROUNDS];
    mean_time(file, writes, data, bytes, 1);
    int calls = 1 + (int)(ROUND_SECONDS / mean_time(file, writes, data, bytes, 1));
    for (int round = 0; round < ROUNDS; round++) times[round] = mean_time(file, writes, data, bytes, calls);
    qsort(times, ROUNDS, sizeof *times, by_value);
    return times[ROUNDS / 2] * 1e6;
}

int main(int argc, char **argv) {
    /* The bytes of a piece, and of a rank's share. */
    static const int cases[][2] = {{8, 512},       {256, 16 << 10}, {8, 256 << 10},
                                   {512, 8 << 20}, {8192, 8 << 20}, {256 << 10, 8 << 20}};
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    if (rank == 0) printf("%8s %10s %12s %12s\n", "piece", "share", "write (us)", "read (us)");
    for (size_t at = 0; at < sizeof cases / sizeof *cases; at++) {
        int piece = cases[at][0], bytes = cases[at][1];
        int shape[] = {bytes / piece, size * piece}, block[] = {bytes / piece, piece}, start[] = {0, rank * piece};
        int mode = MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE;
        char *written = malloc(bytes), *read = calloc(bytes, 1);
        MPI_Datatype columns;
        MPI_File file;
        for (int i = 0; i < bytes; i++) written[i] = (char)((i + 7 * rank) % 251);
        MPI_Type_create_subarray(2, shape, block, start, MPI_ORDER_C, MPI_BYTE, &columns);
        MPI_Type_commit(&columns);
        MPI_File_open(MPI_COMM_WORLD, argc > 1 ? argv[1] : "strided.tmp", mode, MPI_INFO_NULL, &file);
        MPI_File_set_view(file, 0, MPI_BYTE, columns, "native", MPI_INFO_NULL);
        double writing = median_microseconds(file, 1, written, bytes);
        double reading = median_microseconds(file, 0, read, bytes);
        MPI_File_close(&file);
        if (memcmp(written, read, bytes)) {
            fprintf(stderr, "rank %d read other data than it wrote\n", rank);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
        if (rank == 0) printf("%8d %10d %12.1f %12.1f\n", piece, bytes, writing, reading);
        MPI_Type_free(&columns);
        free(written);
        free(read);
    }
    return MPI_Finalize();
}
