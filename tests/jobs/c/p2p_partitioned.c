/* Partitioned communication from rank 0 to rank 1. */
#include "p2p.h"
#include <pthread.h>

static MPI_Request pair(void *data, int partitions, int count, MPI_Datatype type, int tag) {
    MPI_Request request;
    if (rank == 0) MPI_Psend_init(data, partitions, count, type, 1, tag, WORLD, MPI_INFO_NULL, &request);
    else MPI_Precv_init(data, partitions, count, type, 0, tag, WORLD, MPI_INFO_NULL, &request);
    return request;
}

static int has_arrived(MPI_Request request, int partition) {
    int flag;
    MPI_Parrived(request, partition, &flag);
    return flag;
}

/* The sender's partitions go from last to first. Each of the receiver's arrives exactly when it is covered. */
static void cuts(void) {
    const int counts[][2] = {{1, 1}, {4, 4}, {6, 4}, {2, 12}, {12, 1}};
    for (int turn = 0; turn < 2 * COUNT(counts); turn++) {
        int length = turn % 2 ? 1200 * KIB : 24, sent = counts[turn / 2][0], own = counts[turn / 2][rank];
        char *data = malloc(length);
        MPI_Request request = pair(data, own, length / own, MPI_BYTE, 3);
        MPI_Status status;
        for (int round = 0; round < 3; round++) {
            fill(data, length, rank ? -1 : round);
            MPI_Start(&request);
            for (int piece = sent - 1; piece >= 0; piece--) {
                if (rank == 0) MPI_Pready(piece, request);
                meet();
                for (int part = 0; rank && part < own; part++) {
                    int start = length / own * part, covered = start >= length / sent * piece;
                    while (covered && !has_arrived(request, part)) continue;
                    CHECK(has_arrived(request, part) == covered);
                    CHECK(!covered || (unsigned char)data[start] == byte_at(start, round));
                }
                meet();
            }
            MPI_Wait(&request, &status);
            CHECK(holds(data, length, round) && (rank == 0 || describes(&status, 0, 3, length)));
        }
        MPI_Request_free(&request);
    }
}

/* Partitions without data arrive one by one too. */
static void empty(void) {
    MPI_Request request = pair(NULL, 2, 0, MPI_BYTE, 3);
    for (int round = 0; round < 2; round++) {
        MPI_Start(&request);
        for (int part = 0; part < 2; part++) {
            CHECK(rank == 0 || !has_arrived(request, part));
            meet();
            if (rank == 0) MPI_Pready(part, request);
            while (rank && !has_arrived(request, part)) continue;
            CHECK(rank == 0 || part == 1 || !has_arrived(request, 1));
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);
}

/* Requests with one tag match as they were initialised, however they start, and plain messages pass them by. */
static void order(void) {
    int values[3][4] = {0}, found;
    MPI_Request requests[3];
    for (int at = 0; at < 3; at++) {
        if (rank == 0) MPI_Psend_init_c(values[at], 4, 1, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, &requests[at]);
        else MPI_Precv_init_c(values[at], 2, 2, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &requests[at]);
    }
    MPI_Request_free(&requests[0]);
    if (rank == 0) {
        for (int at = 2; at > 0; at--) {
            MPI_Start(&requests[at]);
            fill(values[at], sizeof values[at], at);
            MPI_Pready_list(2, (int[]){3, 0}, requests[at]);
            MPI_Pready_range(1, 2, requests[at]);
        }
    }
    meet();
    if (rank) MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, IGNORE);
    if (rank) MPI_Startall(2, requests + 1);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    CHECK((rank == 0 || !found) && holds(values[1], sizeof values[1], 1) && holds(values[2], sizeof values[2], 2));
}

/* The sender finishes while the receiver waits for something else. It sends every other int. */
static void while_blocked(void) {
    enum { INTS = 400 * KIB };
    int *data = calloc(2 * INTS, sizeof(int));
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Request request = pair(data, 2, INTS / 2, rank ? MPI_INT : spaced, 0);
    MPI_Type_free(&spaced);
    if (rank) MPI_Start(&request);
    meet();
    if (rank == 0) {
        for (int at = 0; at < 2 * INTS; at++) data[at] = at;
        MPI_Start(&request);
        MPI_Pready_range(0, 1, request);
        MPI_Wait(&request, IGNORE);
    }
    meet();
    MPI_Wait(&request, IGNORE);
    for (int at = 0; rank && at < INTS; at++) CHECK(data[at] == 2 * at);
}

enum { THREADS = 8, PARTS = 4096 };
static MPI_Request shared;
static int numbers[PARTS], base;

static void *work(void *first) {
    for (int part = (int)(size_t)first; part < PARTS; part += THREADS) {
        if (rank == 0) numbers[part] = base + part;
        if (rank == 0) MPI_Pready(part, shared);
        while (rank && !has_arrived(shared, part)) sched_yield();
        CHECK(numbers[part] == base + part);
    }
    return NULL;
}

static void threads(void) {
    pthread_t workers[THREADS];
    shared = pair(numbers, PARTS, 1, MPI_INT, 0);
    for (base = 1; base < 5; base++) {
        MPI_Start(&shared);
        for (size_t at = 0; at < THREADS; at++) pthread_create(&workers[at], NULL, work, (void *)at);
        MPI_Wait(&shared, IGNORE);
        for (size_t at = 0; at < THREADS; at++) pthread_join(workers[at], NULL);
    }
}

static void misuse(void) {
    int data[5] = {0}, flag;
    MPI_Request request = pair(data, 4 - rank, 1, MPI_INT, 0), other;
    return_errors();
    FAILS(MPI_ERR_RANK, MPI_Precv_init(data, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_INFO_NULL, &other));
    FAILS(MPI_ERR_TAG, MPI_Precv_init(data, 1, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD, MPI_INFO_NULL, &other));
    FAILS(MPI_ERR_COUNT, MPI_Psend_init_c(data, 4, (MPI_Count)1 << 62, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &other));
    FAILS(MPI_ERR_REQUEST, MPI_Pready(0, request));
    CHECK(has_arrived(MPI_REQUEST_NULL, 0) && (rank == 0 || has_arrived(request, 0)));
    MPI_Start(&request);
    FAILS(MPI_ERR_REQUEST, MPI_Request_free(&request));
    FAILS(MPI_ERR_REQUEST, MPI_Cancel(&request));
    FAILS(rank ? MPI_ERR_ARG : MPI_ERR_REQUEST, MPI_Parrived(request, 3, &flag));
    if (rank == 0) {
        data[3] = 1;
        CHECK(says(MPI_Pready_range(0, 4, request), "no partition 4"));
        CHECK(says(MPI_Pready_list(3, (int[]){1, 2, 1}, request), "partition 1 is already"));
        CHECK(MPI_Pready_range(0, 3, request) == MPI_SUCCESS);
    }
    FAILS(rank ? MPI_ERR_TRUNCATE : MPI_SUCCESS, MPI_Wait(&request, IGNORE));
    CHECK(data[3] == !rank && MPI_Request_free(&request) == MPI_SUCCESS);
}

CASES(CASE(cuts), CASE(empty), CASE(order), CASE(while_blocked), CASE(threads), CASE(misuse))
