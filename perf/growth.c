/* Shows how time and memory grow with any MPI: mpicc -O2 growth.c && mpiexec -n 2 ./a.out
 * Each job runs at a usual size and at ten times that, and prints rank 0's costs for one item. */
#include <malloc.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD
static int rank, size;
static size_t held; /* the heap at the job's peak */

static size_t heap(void) { return mallinfo2().uordblks + mallinfo2().hblkhd; }

static void communicators(int n) {
    MPI_Comm *comms = malloc(n * sizeof *comms);
    for (int i = 0; i < n; i++) MPI_Comm_dup(WORLD, &comms[i]), MPI_Barrier(comms[i]);
    held = heap();
    for (int i = 0; i < n; i++) MPI_Comm_free(&comms[i]);
    free(comms);
}

/* Each message meets its receive at the far end of the queue. */
static void queue(int n, int receives_first) {
    MPI_Request *requests = malloc(2L * n * sizeof *requests);
    int *data = calloc(2L * n, sizeof *data), left = (rank + size - 1) % size, right = (rank + 1) % size;
    for (int phase = 0; phase < 2; phase++) {
        for (int i = 0; i < n; i++)
            if (phase != receives_first) MPI_Irecv(data + i, 1, MPI_INT, left, n - i, WORLD, &requests[i]);
            else MPI_Isend(data + n + i, 1, MPI_INT, right, 1 + i, WORLD, &requests[n + i]);
        MPI_Barrier(WORLD);
    }
    held = heap();
    MPI_Waitall(2 * n, requests, MPI_STATUSES_IGNORE);
    free(requests), free(data);
}
static void posted(int n) { queue(n, 1); }
static void unexpected(int n) { queue(n, 0); }

static void blocks(int n) {
    int *lengths = malloc(n * sizeof(int)), *places = malloc(n * sizeof(int)), *data = calloc(8L * n, sizeof(int));
    for (int i = 0; i < n; i++) lengths[i] = 1 + rand() % 3, places[i] = 8 * i + rand() % 4;
    MPI_Datatype type;
    MPI_Type_indexed(n, lengths, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Bcast(data, 1, type, 0, WORLD);
    held = heap();
    MPI_Type_free(&type);
    free(lengths), free(places), free(data);
}

int main(void) {
    static const struct {
        const char *name;
        void (*run)(int);
        int usual;
    } jobs[] = {
        {"communicators", communicators, 10000},
        {"posted", posted, 100000},
        {"unexpected", unexpected, 100000},
        {"blocks", blocks, 1000000},
    };
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (rank == 0) printf("%-14s %10s %8s %8s\n", "job", "items", "ns", "bytes");
    for (size_t at = 0; at < sizeof jobs / sizeof *jobs; at++) {
        size_t before = heap();
        for (int n = jobs[at].usual; n <= 10 * jobs[at].usual; n *= 10) {
            MPI_Barrier(WORLD);
            double start = MPI_Wtime();
            jobs[at].run(n);
            double nanoseconds = (MPI_Wtime() - start) * 1e9 / n, bytes = ((double)held - before) / n;
            if (rank == 0) printf("%-14s %10d %8.0f %8.0f\n", jobs[at].name, n, nanoseconds, bytes);
        }
    }
    return MPI_Finalize();
}
