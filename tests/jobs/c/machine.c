/* Programs on machines that are small, crowded or watched. */
#include "p2p.h"
#include <poll.h>
#include <stdint.h>

/* Some of each kind of communication, with all freed again. */
static void tidy(void) {
    int right = (rank + 1) % size, left = (rank + size - 1) % size, sum;
    char *base;
    MPI_Comm comm;
    MPI_Win win;
    MPI_Comm_split(WORLD, 0, rank, &comm);
    for (int at = 0; at < 2 * COUNT(SHORT_AND_LONG); at++) {
        int length = SHORT_AND_LONG[at % 2];
        char *out = filled(length, rank), *in = malloc(length);
        MPI_Request requests[2];
        MPI_Irecv(in, length, MPI_BYTE, MPI_ANY_SOURCE, at, comm, requests);
        MPI_Isend(out, length, MPI_BYTE, right, at, comm, requests + 1);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(holds(in, length, left));
        MPI_Ibcast(rank ? in : out, length, MPI_BYTE, 0, comm, requests);
        MPI_Wait(requests, IGNORE);
        MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK(sum == size && holds(rank ? in : out, length, 0));
        free(in), free(out);
    }
    MPI_Win_allocate(sizeof rank, 1, MPI_INFO_NULL, comm, &base, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&rank, 1, MPI_INT, right, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    CHECK(*(int *)base == left);
    MPI_Win_free(&win), MPI_Comm_free(&comm);
}

/* One message into fresh memory, often enough for the transport to choose a single copy. */
static void fresh_buffers(void) {
    char *data = memset(malloc(4 * MIB), 1, 4 * MIB);
    for (int round = 0; round < 8; round++) {
        char *fresh = malloc(4 * MIB);
        if (rank == 0) MPI_Send(data, 4 * MIB, MPI_BYTE, 1, 0, WORLD);
        if (rank == 1) MPI_Recv(fresh, 4 * MIB, MPI_BYTE, 0, 0, WORLD, IGNORE);
        for (int at = 0; rank == 1 && at < 4 * MIB; at += 4 * KIB) CHECK(fresh[at] == 1);
        free(fresh);
    }
    free(data);
    tidy();
}

static void much_shared_memory(void) {
    enum { BLOCK = 32 * KIB };
    char *out = malloc(size * BLOCK), *in = malloc(size * BLOCK), *base;
    MPI_Win win;
    for (int to = 0; to < size; to++) memset(out + to * BLOCK, rank + 2 * to, BLOCK);
    MPI_Alltoall(out, BLOCK, MPI_BYTE, in, BLOCK, MPI_BYTE, WORLD);
    for (int from = 0; from < size; from++) CHECK(in[(from + 1) * BLOCK - 1] == from + 2 * rank);
    MPI_Win_allocate_shared(128 * MIB / size, 1, MPI_INFO_NULL, WORLD, &base, &win);
    memset(base, rank, 128 * MIB / size);
    MPI_Win_fence(0, win);
    CHECK(rank == 0 || base[-1] == rank - 1);
    MPI_Win_free(&win);
}

static void many_reductions(void) {
    for (int round = 0, sum; round < 10000; round++) {
        MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK(sum == round * size);
    }
}

/* Says when it holds memory of every shared kind, and then communicates until it is ended. */
static void endless(void) {
    void *heap, *base;
    MPI_Win win;
    tidy();
    MPI_Alloc_mem(MIB, MPI_INFO_NULL, &heap);
    MPI_Win_allocate(MIB, 1, MPI_INFO_NULL, WORLD, &base, &win);
    printf("%d\n", getpid()), fflush(stdout);
    for (;;) MPI_Barrier(WORLD), usleep(10000);
}

static void huge_allocation(void) {
    void *base;
    MPI_Alloc_mem((MPI_Aint)1 << 32, MPI_INFO_NULL, &base);
}

/* Rank 1 touches memory until the kernel ends it. */
static void hog(void) {
    for (void *volatile block; rank == 1;) block = memset(malloc(MIB), 1, MIB), (void)block;
    MPI_Barrier(WORLD);
}

/* Rank 0 sends until rank 1 has no memory left for the envelopes. */
static void endless_sends(void) {
    for (MPI_Request request; rank == 0;) MPI_Issend("", 0, MPI_BYTE, 1, 0, WORLD, &request);
    expect(0, 0, 1, WORLD);
}

static void no_descriptor_left(void) {
    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    while (dup(0) >= 0) {}
    MPI_File_open(MPI_COMM_SELF, "/dev/null", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
}

/* Rank 1 has no descriptor for the connection that rank 0 then opens. */
static void no_descriptor_for_a_caller(void) {
    while (rank == 1 && dup(0) >= 0) {}
    if (rank == 0) usleep(500000), send_filled(8, 1, 0, WORLD);
    else expect(8, 0, 0, WORLD);
}

/* Rank 1 calls MPI only when the descriptor is readable, and counts how often that is so while nothing comes. */
static void event_loop(void) {
    char value[16];
    int length = sizeof value, flag, turns = 0;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "rmpi_event_fd", "true");
    MPI_Comm_set_info(WORLD, info), MPI_Info_free(&info), MPI_Comm_get_info(WORLD, &info);
    MPI_Info_get_string(info, "rmpi_event_fd", &length, value, &flag);
    CHECK(flag);
    struct pollfd entry = {atoi(value), POLLIN, 0};
    for (int round = 0; round < 300; round++) {
        int bytes = SHORT_AND_LONG[round / 3 % 2], kind = round % 3;
        char *data = filled(bytes, rank == (kind == 1) ? round : -1);
        MPI_Request request;
        if (rank == 0) usleep(round == 3 ? 1000000 : round % 7 * 300);
        if (kind == 2) MPI_Ibcast(data, bytes, MPI_BYTE, 0, WORLD, &request);
        else if (rank == kind) MPI_Issend(data, bytes, MPI_BYTE, !rank, 0, WORLD, &request);
        else MPI_Irecv(data, bytes, MPI_BYTE, !rank, 0, WORLD, &request);
        if (rank == 0) MPI_Wait(&request, IGNORE);
        for (turns = 0; MPI_Test(&request, &flag, IGNORE), !flag; turns++) {
            uint64_t count;
            CHECK(poll(&entry, 1, -1) == 1 && read(entry.fd, &count, sizeof count) == sizeof count);
        }
        CHECK(holds(data, bytes, round) && (round != 3 || turns < 100));
        free(data);
    }
}

/* Prints a digest of sums whose bits depend on the order of their terms. Each element's terms are the same. */
static void sums(void) {
    enum { MOST = 40000 };
    double *in = malloc(MOST * size * sizeof *in), *out = malloc(MOST * sizeof *out), first[4];
    for (int at = 0; at < MOST * size; at++) in[at] = (rank % 3 ? 1e16 : -1.3) / (3 + rank * 7 % 5) * (rank % 2 ? -1 : 1.1);
    for (int count = 1; count <= MOST; count *= 200)
        for (int turn = 0; turn < 40; turn++) {
            MPI_Request request = MPI_REQUEST_NULL;
            int kind = turn % 4;
            if (turn == 4) MPI_Iallreduce(in, out, count, MPI_DOUBLE, MPI_SUM, WORLD, &request);
            else if (kind == 0) MPI_Allreduce(in, out, count, MPI_DOUBLE, MPI_SUM, WORLD);
            if (kind == 1) MPI_Reduce(in, out, count, MPI_DOUBLE, MPI_SUM, size - 1, WORLD);
            if (kind == 2) MPI_Reduce_scatter_block(in, out, count, MPI_DOUBLE, MPI_SUM, WORLD);
            if (kind == 3) MPI_Scan(in, out, count, MPI_DOUBLE, MPI_SUM, WORLD);
            MPI_Wait(&request, IGNORE);
            if (count == 1 && turn < 4) first[kind] = out[0];
            for (int at = 0; rank == size - 1 && at < count; at++) CHECK(out[at] == first[kind]);
        }
    if (rank == size - 1) printf("%a %a %a %a\n", first[0], first[1], first[2], first[3]);
}

/* The root describes as one item what the others take as many, up to the bytes in MOST. */
static void unlike_types(void) {
    for (int count = 1000; count <= atoi(getenv("MOST")) / 4; count *= 10) {
        int *data = (int *)filled(4 * count, rank == 1 ? count : -1);
        MPI_Datatype whole;
        MPI_Type_contiguous(count, MPI_INT, &whole);
        MPI_Type_commit(&whole);
        MPI_Bcast(data, rank == 1 ? 1 : count, rank == 1 ? whole : MPI_INT, 1, WORLD);
        CHECK(holds(data, 4 * count, count));
        free(data);
    }
}

enum { ITEMS = 2100 };

static int all_are(const char *data, int items, char value) {
    return data[0] == value && !memcmp(data, data + 1, (size_t)items * MIB - 1);
}

/* On two ranks. Each block has more than 2^31 bytes; `same` sends one item over and over. */
static void huge_collectives(void) {
    const size_t block = (size_t)ITEMS * MIB;
    char *one = memset(malloc(MIB), rank + 1, MIB), *all = malloc(2 * block);
    int counts[] = {ITEMS, ITEMS}, places[] = {0, ITEMS};
    MPI_Datatype item, same;
    MPI_Type_contiguous(MIB, MPI_UINT8_T, &item), MPI_Type_create_resized(item, 0, 0, &same);
    MPI_Type_commit(&item), MPI_Type_commit(&same);
    MPI_Datatype items[] = {item, item}, sames[] = {same, same};
    MPI_Count wide[] = {ITEMS, ITEMS};
    MPI_Aint starts[] = {0, 0}, offsets[] = {0, block};
    for (int kind = 0; kind < 7; kind++) {
        all[block - 1] = all[2 * block - 1] = 0;
        if (kind == 0) MPI_Gather(one, ITEMS, same, all, ITEMS, item, 0, WORLD);
        if (kind == 1) MPI_Gatherv(one, ITEMS, same, all, counts, places, item, 0, WORLD);
        if (kind == 2) MPI_Allgather(one, ITEMS, same, all, ITEMS, item, WORLD);
        if (kind == 3) MPI_Allgatherv(one, ITEMS, same, all, counts, places, item, WORLD);
        if (kind == 4) MPI_Alltoall(one, ITEMS, same, all, ITEMS, item, WORLD);
        if (kind == 5) MPI_Alltoallv(one, counts, places, same, all, counts, places, item, WORLD);
        if (kind == 6) MPI_Alltoallw_c(one, wide, starts, sames, all, wide, offsets, items, WORLD);
        CHECK((rank && kind < 2) || (all_are(all, ITEMS, 1) && all_are(all + block, ITEMS, 2)));
    }
    MPI_Scatter(one, ITEMS, same, all, ITEMS, item, 1, WORLD);
    CHECK(all_are(all, ITEMS, 2));
    MPI_Scatterv(one, counts, places, same, all, ITEMS, item, 0, WORLD);
    CHECK(all_are(all, ITEMS, 1));
    MPI_Bcast_c(all + rank * block, block, MPI_BYTE, 1, WORLD);
    CHECK(all_are(all, ITEMS, rank ? 1 : 2));
    MPI_Allreduce_c(all, all + block, block, MPI_UINT8_T, MPI_SUM, WORLD);
    CHECK(all_are(all + block, ITEMS, 3));
    MPI_Reduce(all, all + block, ITEMS, item, MPI_MIN, 1, WORLD);
    CHECK(all_are(all + block, ITEMS, rank ? 1 : 3));
    MPI_Scan(all, all + block, ITEMS, item, MPI_SUM, WORLD);
    CHECK(all_are(all + block, ITEMS, 2 + rank));
    MPI_Exscan(all, all + block, ITEMS, item, MPI_SUM, WORLD);
    CHECK(!rank || all_are(all + block, ITEMS, 2));
    MPI_Reduce_scatter_block(all, all + block, ITEMS / 2, item, MPI_SUM, WORLD);
    CHECK(all_are(all + block, ITEMS / 2, 3));
    MPI_Reduce_scatter(all, all + block, (int[]){ITEMS - 1, 1}, item, MPI_PROD, WORLD);
    CHECK(all_are(all + block, rank ? 1 : ITEMS - 1, 2));
    MPI_Allreduce(all, all + block, ITEMS, item, MPI_SUM, WORLD);
    CHECK(all_are(all + block, ITEMS, 3));
    MPI_Bcast(all, ITEMS, item, 0, WORLD);
    CHECK(all_are(all, ITEMS, 2));
    /* Each rank's only neighbour is the other. */
    MPI_Comm pair;
    MPI_Graph_create(WORLD, 2, (int[]){1, 2}, (int[]){1, 0}, 0, &pair);
    for (int kind = 0; kind < 5; kind++) {
        all[0] = all[block - 1] = 0;
        if (kind == 0) MPI_Neighbor_allgather(one, ITEMS, same, all, ITEMS, item, pair);
        if (kind == 1) MPI_Neighbor_allgatherv(one, ITEMS, same, all, counts, places, item, pair);
        if (kind == 2) MPI_Neighbor_alltoall(one, ITEMS, same, all, ITEMS, item, pair);
        if (kind == 3) MPI_Neighbor_alltoallv(one, counts, places, same, all, counts, places, item, pair);
        if (kind == 4) MPI_Neighbor_alltoallw(one, counts, starts, sames, all, counts, starts, items, pair);
        CHECK(all_are(all, ITEMS, 2 - rank));
    }
}

CASES(CASE(tidy), CASE(fresh_buffers), CASE(much_shared_memory), CASE(many_reductions), CASE(huge_allocation),
      CASE(endless_sends), CASE(no_descriptor_left), CASE(no_descriptor_for_a_caller), CASE(event_loop), CASE(sums),
      CASE(hog), CASE(endless), CASE(unlike_types), CASE(huge_collectives))
