/* More steps and checks for cases.c: what its twelve groups leave out. */
#include "../../tests/jobs/c/deny.h"

enum { MOST_RANKS = 256, MANY = 10000, PARTITIONS = 8 };
static int counts[MOST_RANKS], starts[MOST_RANKS], byte_starts[MOST_RANKS];
static MPI_Datatype types[MOST_RANKS];
static MPI_Request many[MANY], lasting[2];
static int lasting_count;
static MPI_Comm ring;
static MPI_Op own_sum;

/* ---- collectives ---- */

static void equal_blocks(void) {
    for (int r = 0; r < size; r++)
        counts[r] = count, starts[r] = r * count, byte_starts[r] = 8 * r * count, types[r] = MPI_DOUBLE;
}
#define EACH_ROOT for (int root = 0; root < size; root++)
static void gather(void) { EACH_ROOT MPI_Gather(out, count, MPI_DOUBLE, in, count, MPI_DOUBLE, root, WORLD); }
static void gatherv(void) { EACH_ROOT MPI_Gatherv(out, count, MPI_DOUBLE, in, counts, starts, MPI_DOUBLE, root, WORLD); }
static void scatter(void) {
    EACH_ROOT MPI_Scatter(out, count, MPI_DOUBLE, in + starts[root], count, MPI_DOUBLE, root, WORLD);
}
static void scatterv(void) {
    EACH_ROOT MPI_Scatterv(out, counts, starts, MPI_DOUBLE, in + starts[root], count, MPI_DOUBLE, root, WORLD);
}
static void allgatherv(void) { MPI_Allgatherv(out, count, MPI_DOUBLE, in, counts, starts, MPI_DOUBLE, WORLD); }
static void alltoallv(void) { MPI_Alltoallv(out, counts, starts, MPI_DOUBLE, in, counts, starts, MPI_DOUBLE, WORLD); }
static void alltoallw(void) { MPI_Alltoallw(out, counts, byte_starts, types, in, counts, byte_starts, types, WORLD); }
static void scan(void) { MPI_Scan(out, in, count, MPI_DOUBLE, MPI_SUM, WORLD); }
static void exscan(void) { MPI_Exscan(out, in, count, MPI_DOUBLE, MPI_SUM, WORLD); }
static void reduce_scatter(void) { MPI_Reduce_scatter(out, in, counts, MPI_DOUBLE, MPI_SUM, WORLD); }
static void reduce_blocks(void) { MPI_Reduce_scatter_block(out, in, count, MPI_DOUBLE, MPI_SUM, WORLD); }

static void make_ring(void) {
    static int made;
    if (!made++) MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring);
}
static void neighbours(void) { MPI_Neighbor_allgather(out, count, MPI_DOUBLE, in, count, MPI_DOUBLE, ring); }

static void keep(int requests) {
    while (lasting_count) MPI_Request_free(&lasting[--lasting_count]);
    lasting_count = requests;
}
static void lasting_allreduce(void) {
    keep(1);
    MPI_Allreduce_init(out, in, count, MPI_DOUBLE, MPI_SUM, WORLD, MPI_INFO_NULL, lasting);
}
static void lasting_alltoall(void) {
    keep(1);
    MPI_Alltoall_init(out, count, MPI_DOUBLE, in, count, MPI_DOUBLE, WORLD, MPI_INFO_NULL, lasting);
}
static void restart(void) {
    MPI_Startall(lasting_count, lasting);
    MPI_Waitall(lasting_count, lasting, MPI_STATUSES_IGNORE);
}

static int sums(int ranks, long first) {
    for (long i = 0; i < count; i++)
        if (in[i] != ranks * value(0, first + i) + 500.0 * ranks * (ranks - 1)) return 0;
    return 1;
}
static int scanned(void) { return sums(rank + 1, 0); }
static int exscanned(void) { return rank == 0 || sums(rank, 0); }
static int own_block_summed(void) { return sums(size, (long)rank * count); }

/* ---- other ways to send and receive ---- */

static void bounce_with(void (*send)(void), void (*receive)(void)) {
    if (rank == 0) send();
    receive();
    if (rank == 1) send();
}
static void send_plain(void) { MPI_Send(out, count, MPI_DOUBLE, peer, 1, WORLD); }
static void send_synchronous(void) { MPI_Ssend(out, count, MPI_DOUBLE, peer, 1, WORLD); }
static void send_buffered(void) { MPI_Bsend(out, count, MPI_DOUBLE, peer, 1, WORLD); }
static void receive_plain(void) { MPI_Recv(in, count, MPI_DOUBLE, peer, 1, WORLD, MPI_STATUS_IGNORE); }
static void receive_any(void) { MPI_Recv(in, count, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &(MPI_Status){0}); }
static void receive_probed(void) {
    MPI_Status status;
    int length;
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    MPI_Get_count(&status, MPI_DOUBLE, &length);
    MPI_Recv(in, length, MPI_DOUBLE, status.MPI_SOURCE, status.MPI_TAG, WORLD, MPI_STATUS_IGNORE);
}
static void receive_claimed(void) {
    MPI_Message message;
    for (int found = 0; !found;) MPI_Improbe(MPI_ANY_SOURCE, 1, WORLD, &found, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(in, count, MPI_DOUBLE, &message, MPI_STATUS_IGNORE);
}
static void receive_testing(void) {
    MPI_Irecv(in, count, MPI_DOUBLE, peer, 1, WORLD, requests);
    for (int done = 0; !done;) MPI_Test(requests, &done, MPI_STATUS_IGNORE);
}
static void wildcard(void) { bounce_with(send_plain, receive_any); }
static void probe(void) { bounce_with(send_plain, receive_probed); }
static void improbe(void) { bounce_with(send_plain, receive_claimed); }
static void test_loop(void) { bounce_with(send_plain, receive_testing); }
static void ssend(void) { bounce_with(send_synchronous, receive_plain); }
static void bsend(void) { bounce_with(send_buffered, receive_plain); }
static void attach(void) {
    static int attached;
    if (!attached++) MPI_Buffer_attach(malloc(8 * MiB), 8 * MiB);
}
static void sendrecv(void) {
    MPI_Sendrecv(out, count, MPI_DOUBLE, peer, 1, in, count, MPI_DOUBLE, peer, 1, WORLD, MPI_STATUS_IGNORE);
}
static void lasting_exchange(void) {
    keep(2);
    MPI_Recv_init(in, count, MPI_DOUBLE, peer, 1, WORLD, &lasting[0]);
    MPI_Send_init(out, count, MPI_DOUBLE, peer, 1, WORLD, &lasting[1]);
}
static void lasting_partitions(void) {
    keep(2);
    count -= count % PARTITIONS;
    MPI_Precv_init(in, PARTITIONS, count / PARTITIONS, MPI_DOUBLE, peer, 5, WORLD, MPI_INFO_NULL, &lasting[0]);
    MPI_Psend_init(out, PARTITIONS, count / PARTITIONS, MPI_DOUBLE, peer, 5, WORLD, MPI_INFO_NULL, &lasting[1]);
}
static void partitioned(void) {
    MPI_Startall(2, lasting);
    for (int part = 0; part < PARTITIONS; part++) MPI_Pready(part, lasting[1]);
    MPI_Waitall(2, lasting, MPI_STATUSES_IGNORE);
}

/* ---- long lists of requests ---- */

static void start_many(void) {
    count = count < MANY ? count : MANY;
    for (int i = 0; i < count; i++) MPI_Irecv(in + i, 1, MPI_DOUBLE, peer, 6, WORLD, &many[i]);
    MPI_Barrier(WORLD);
    for (int i = 0; i < count; i++) MPI_Send(out + i, 1, MPI_DOUBLE, peer, 6, WORLD);
}
static void waitany(void) {
    start_many();
    for (int i = 0, index; i < count; i++) MPI_Waitany(count, many, &index, MPI_STATUS_IGNORE);
}
static void testsome(void) {
    static int indices[MANY];
    start_many();
    for (int left = count, ended; left; left -= ended) MPI_Testsome(count, many, &ended, indices, MPI_STATUSES_IGNORE);
}

/* ---- computing meanwhile, for about as long as one core copies the payload ---- */

static void compute(void) {
    for (double end = now() + 8e-10 * count; now() < end;) {}
}
static void busy_exchange(void) {
    MPI_Irecv(in, count, MPI_DOUBLE, peer, 7, WORLD, &requests[0]);
    MPI_Isend(out, count, MPI_DOUBLE, peer, 7, WORLD, &requests[1]);
    compute();
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}
static void send_computing(void) {
    MPI_Isend(out, count, MPI_DOUBLE, peer, 1, WORLD, requests);
    compute();
    MPI_Wait(requests, MPI_STATUS_IGNORE);
}
static void receive_computing(void) {
    MPI_Irecv(in, count, MPI_DOUBLE, peer, 1, WORLD, requests);
    compute();
    MPI_Wait(requests, MPI_STATUS_IGNORE);
}
static void busy_sender(void) { bounce_with(send_computing, receive_plain); }
static void busy_receiver(void) { bounce_with(send_plain, receive_computing); }

/* ---- unusual buffers and operations ---- */

static void unaligned(void) {
    if (rank == 0) MPI_Send((char *)out + 3, 8 * count + 1, MPI_BYTE, peer, 1, WORLD);
    MPI_Recv((char *)in + 5, 8 * count + 1, MPI_BYTE, peer, 1, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send((char *)out + 3, 8 * count + 1, MPI_BYTE, peer, 1, WORLD);
}
static int shifted(void) {
    for (long i = 0; i < count; i++) out[i] = value(peer, i);
    return !memcmp((char *)in + 5, (char *)out + 3, 8L * count - 3);
}
static void allreduce_in_place(void) { MPI_Allreduce(MPI_IN_PLACE, out, count, MPI_DOUBLE, MPI_MAX, WORLD); }
static void allgather_in_place(void) { MPI_Allgather(MPI_IN_PLACE, 0, MPI_DOUBLE, out, count, MPI_DOUBLE, WORLD); }
static void alltoall_in_place(void) { MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DOUBLE, out, count, MPI_DOUBLE, WORLD); }
static void replace(void) { MPI_Sendrecv_replace(out, count, MPI_DOUBLE, peer, 1, peer, 1, WORLD, MPI_STATUS_IGNORE); }
static int greatest(void) { return holds(out, count, size - 1, 0); }
static int gathered_in_place(void) { return holds(out + (long)peer * count, count, peer, (long)peer * count); }
static int transposed_in_place(void) { return holds(out + (long)peer * count, count, peer, (long)rank * count); }
static int replaced(void) { return holds(out, count, peer, 0); }

static void add(void *from, void *to, int *length, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *length; i++) ((double *)to)[i] += ((double *)from)[i];
}
static void make_sum(void) {
    static int made;
    if (!made++) MPI_Op_create(add, 1, &own_sum);
}
static void own_allreduce(void) { MPI_Allreduce(out, in, count, MPI_DOUBLE, own_sum, WORLD); }

/* ---- the floor: no MPI. Each core copies half of the bytes from its own memory, and one line passes a signal ---- */

static void pass_line(int from) {
    static long passes;
    _Atomic long *line = probe_line + 32;
    passes++;
    if (rank == from) atomic_store_explicit(line, passes, memory_order_release);
    else while (atomic_load_explicit(line, memory_order_acquire) < passes) {}
}
static void floor_pingpong(void) {
    for (int from = 0; from < 2; from++) memcpy(in, out, 4L * count), pass_line(from);
}
static void floor_stream(void) {
    for (int i = 0; i < WINDOW; i++) {
        long at = (long)i * count % (ARENA / 8 - count);
        memcpy(in + at, out + at, 4L * count);
    }
    pass_line(0), pass_line(1);
}

#define SIZES {8, 16 * KiB, MiB}
#define CURVE(name, step, check) \
    {"node", name, step, check, {8, 32, 128, 512, 2 * KiB}, 0, 0}, \
    {"node", name, step, check, {8 * KiB, 32 * KiB, 128 * KiB, 512 * KiB, 2 * MiB}, 0, 0}
#define WIDER_CASES \
    CURVE("curve/pingpong", pingpong, from_left), \
    CURVE("curve/stream", stream, streamed), \
    CURVE("floor/pingpong", floor_pingpong, 0), \
    CURVE("floor/stream", floor_stream, 0), \
    {"node", "vector/gather", gather, gathered, SIZES, 0, 0}, \
    {"node", "vector/gatherv", gatherv, gathered, SIZES, 0, equal_blocks}, \
    {"node", "vector/scatter", scatter, transposed, SIZES, 0, equal_blocks}, \
    {"node", "vector/scatterv", scatterv, transposed, SIZES, 0, equal_blocks}, \
    {"node", "vector/allgatherv", allgatherv, gathered, SIZES, 0, equal_blocks}, \
    {"node", "vector/alltoallv", alltoallv, transposed, SIZES, 0, equal_blocks}, \
    {"node", "vector/alltoallw", alltoallw, transposed, SIZES, 0, equal_blocks}, \
    {"node", "vector/neighbours", neighbours, from_left, SIZES, 0, make_ring}, \
    {"node", "sums/scan", scan, scanned, SIZES, 0, 0}, \
    {"node", "sums/exscan", exscan, exscanned, SIZES, 0, 0}, \
    {"node", "sums/reduce-scatter", reduce_scatter, own_block_summed, SIZES, 0, equal_blocks}, \
    {"node", "sums/reduce-blocks", reduce_blocks, own_block_summed, SIZES, 0, 0}, \
    {"node", "sums/own-function", own_allreduce, summed, SIZES, 0, make_sum}, \
    {"node", "again/allreduce", restart, summed, SIZES, 0, lasting_allreduce}, \
    {"node", "again/alltoall", restart, transposed, SIZES, 0, lasting_alltoall}, \
    {"node", "again/exchange", restart, from_left, SIZES, 0, lasting_exchange}, \
    {"node", "again/partitioned", partitioned, from_left, {64, 16 * KiB, MiB}, 0, lasting_partitions}, \
    {"node", "modes/wildcard", wildcard, from_left, SIZES, 0, 0}, \
    {"node", "modes/probe", probe, from_left, SIZES, 0, 0}, \
    {"node", "modes/improbe", improbe, from_left, SIZES, 0, 0}, \
    {"node", "modes/test", test_loop, from_left, SIZES, 0, 0}, \
    {"node", "modes/ssend", ssend, from_left, SIZES, 0, 0}, \
    {"node", "modes/bsend", bsend, from_left, SIZES, 0, attach}, \
    {"node", "modes/sendrecv", sendrecv, from_left, SIZES, 0, 0}, \
    {"node", "many/waitany", waitany, from_left, {8 * 100, 8 * MANY}, 0, 0}, \
    {"node", "many/testsome", testsome, from_left, {8 * 100, 8 * MANY}, 0, 0}, \
    {"node", "overlap/both", busy_exchange, from_left, {256 * KiB, 4 * MiB}, 1, 0}, \
    {"node", "overlap/sender", busy_sender, from_left, {256 * KiB, 4 * MiB}, 1, 0}, \
    {"node", "overlap/receiver", busy_receiver, from_left, {256 * KiB, 4 * MiB}, 1, 0}, \
    {"node", "odd/unaligned", unaligned, shifted, SIZES, 0, 0}, \
    {"node", "odd/allreduce", allreduce_in_place, greatest, SIZES, 0, 0}, \
    {"node", "odd/allgather", allgather_in_place, gathered_in_place, SIZES, 0, 0}, \
    {"node", "odd/alltoall", alltoall_in_place, transposed_in_place, SIZES, 0, 0}, \
    {"node", "odd/replace", replace, replaced, SIZES, 0, 0}, \
    {"denied", "denied/pingpong", pingpong, from_left, {256 * KiB, 4 * MiB}, 0, 0}, \
    {"denied", "denied/exchange", exchange, from_left, {256 * KiB, 16 * MiB}, 1, 0}, \
    {"denied", "denied/allreduce", allreduce, summed, {MiB}, 0, 0}, \
    {"denied", "denied/bcast", bcast, from_last_root, {MiB}, 0, 0}
