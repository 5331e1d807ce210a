/* For tests/soak: random, checked traffic. The arguments are a seed, a time, and a rest after each epoch, in seconds.
 * All ranks draw the same numbers, so each knows what the others do. After each epoch every rank prints what it holds. */
#include "check.h"
#include <dirent.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#define THREADS 3
#define ROUNDS 10
#define MESSAGES 24
#define LONGEST (1 << 18)
#define NONE MPI_INFO_NULL

typedef struct {
    uint64_t *state;
    MPI_Comm comm;
    int me, size;
} Team;

static Team team_of(uint64_t *state, MPI_Comm comm) {
    Team team = {state, comm, 0, 0};
    MPI_Comm_rank(comm, &team.me);
    MPI_Comm_size(comm, &team.size);
    return team;
}

static int draw(Team team, int bound) {
    *team.state = *team.state * 6364136223846793005u + 1442695040888963407u;
    return (int)((*team.state >> 33) % (unsigned)bound);
}

/* Each power of two is as likely as another, but that the long ones are rarer. */
static int length(Team team) { return draw(team, 1 + (LONGEST >> (draw(team, 4) ? 6 + draw(team, 13) : draw(team, 6)))); }
static int value(int seed, int at) { return (seed * 7919 + at * 31) % 100003; }

/* `count` values, `step` apart, with -1 between them. A negative seed gives only -1. */
static int *values(int count, int step, int seed) {
    int *data = memset(malloc((count * step + 1) * sizeof *data), -1, (count * step + 1) * sizeof *data);
    for (int at = 0; seed >= 0 && at < count; at++) data[at * step] = value(seed, at);
    return data;
}

static void verify(const int *data, int count, int step, int seed) {
    for (int at = 0; at < count * step; at++) CHECK(data[at] == (at % step ? -1 : value(seed, at / step)));
}

/* The values must be the sums over `ranks` seeds from `seed` up, from their element `skip` on. */
static void verify_sum(const int *data, int count, int seed, int ranks, int skip) {
    for (int at = 0; at < count; at++) {
        int sum = 0;
        for (int other = 0; other < ranks; other++) sum += value(seed + other, skip + at);
        CHECK(data[at] == sum);
    }
}

static MPI_Datatype spaced(int count, int step) {
    MPI_Datatype type;
    MPI_Type_vector(count, 1, step, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

typedef struct {
    int from, to, count, seed, mode, send_step, receive_step;
    int *sent, *received;
} Message;

enum { NAMED, ANY_SOURCE, ANY, PERSISTENT, PROBED, STYLES };
enum { BLOCKING = 4, RESTARTED = 8, MODES = 12, READY = 3 };

/* A blocking send is safe only if its receive is posted. */
static void start_send(Team team, Message *it, int tag, int posted, MPI_Request *request) {
    int (*const at_once[])(const void *, int, MPI_Datatype, int, int, MPI_Comm) = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    int (*const later[])(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *) = {
        MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend, MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend,
        MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init};
    int mode = it->mode - (!posted && it->mode % 4 == READY);
    MPI_Datatype type = spaced(it->count, it->send_step);
    it->sent = values(it->count, it->send_step, it->seed);
    if (posted && mode >= BLOCKING && mode < RESTARTED) at_once[mode % 4](it->sent, 1, type, it->to, tag, team.comm);
    else later[mode](it->sent, 1, type, it->to, tag, team.comm, request);
    if (mode >= RESTARTED) MPI_Start(request);
    MPI_Type_free(&type);
}

/* With named sources all tags are 0, so that order alone tells the messages apart. */
static void start_receive(Team team, Message *it, int number, int style, MPI_Request *request) {
    int room = style == ANY ? LONGEST : it->count;
    MPI_Datatype type = spaced(room, it->receive_step);
    it->received = style == ANY ? malloc(LONGEST * sizeof(int)) : values(room, it->receive_step, -1);
    if (style == PROBED) {
        MPI_Message matched;
        MPI_Mprobe(it->from, MPI_ANY_TAG, team.comm, &matched, MPI_STATUS_IGNORE);
        MPI_Imrecv(it->received, 1, type, &matched, request);
    } else if (style == PERSISTENT) {
        MPI_Recv_init(it->received, 1, type, it->from, number, team.comm, request);
        MPI_Start(request);
    } else {
        int tag = style == ANY ? MPI_ANY_TAG : style == NAMED ? 0 : number;
        MPI_Irecv(it->received, 1, type, style == NAMED ? it->from : MPI_ANY_SOURCE, tag, team.comm, request);
    }
    MPI_Type_free(&type);
}

static void messages(Team team) {
    Message plan[MESSAGES] = {0};
    MPI_Request requests[2 * MESSAGES];
    MPI_Status statuses[2 * MESSAGES];
    int style = draw(team, STYLES), posted = draw(team, 2) && style != PROBED, singly = draw(team, 2);
    for (int n = 0; n < MESSAGES; n++) {
        Message *it = plan + n;
        it->from = draw(team, team.size), it->to = draw(team, team.size), it->count = length(team);
        it->seed = draw(team, 1000), it->mode = draw(team, MODES), it->send_step = 1 + draw(team, 2) * draw(team, 3);
        it->receive_step = style == ANY ? 1 : 1 + draw(team, 2) * draw(team, 3);
        requests[n] = requests[MESSAGES + n] = MPI_REQUEST_NULL;
    }
    for (int phase = 0; phase < 2; phase++) {
        for (int n = 0; n < MESSAGES; n++)
            if (phase == posted && plan[n].from == team.me)
                start_send(team, plan + n, style == NAMED ? 0 : n, posted, requests + MESSAGES + n);
            else if (phase != posted && plan[n].to == team.me) start_receive(team, plan + n, n, style, requests + n);
        if (phase == 0) MPI_Barrier(team.comm);
    }
    if (!singly) MPI_Waitall(2 * MESSAGES, requests, statuses);
    for (int which = 0; singly && which != MPI_UNDEFINED;) {
        MPI_Status status;
        MPI_Waitany(2 * MESSAGES, requests, &which, &status);
        if (which != MPI_UNDEFINED) statuses[which] = status;
    }
    for (int n = 0; n < MESSAGES; n++) {
        if (plan[n].received) {
            int number = style == NAMED ? n : statuses[n].MPI_TAG, count;
            CHECK(number >= 0 && number < MESSAGES && (style == ANY || number == n));
            MPI_Get_elements(statuses + n, MPI_INT, &count);
            CHECK(count == plan[number].count && statuses[n].MPI_SOURCE == plan[number].from);
            verify(plan[n].received, count, plan[n].receive_step, plan[number].seed);
            for (int before = 0; style == ANY && before < n; before++)
                if (plan[before].to == team.me && statuses[before].MPI_SOURCE == plan[number].from)
                    CHECK(statuses[before].MPI_TAG < number);
        }
        free(plan[n].sent), free(plan[n].received);
    }
    for (int n = 0; n < 2 * MESSAGES; n++)
        if (requests[n] != MPI_REQUEST_NULL) MPI_Request_free(requests + n);
    MPI_Barrier(team.comm);
}

static void partitions_and_cancellation(Team team) {
    int count = length(team) / 4, seed = draw(team, 1000), left = (team.me + team.size - 1) % team.size, cancelled;
    int *sent = values(4 * count, 1, seed + team.me), *received = values(4 * count, 1, -1);
    MPI_Request requests[3];
    MPI_Status statuses[3];
    MPI_Psend_init(sent, 4, count, MPI_INT, (team.me + 1) % team.size, 0, team.comm, NONE, requests);
    MPI_Precv_init(received, 2, 2 * count, MPI_INT, left, 0, team.comm, NONE, requests + 1);
    MPI_Irecv(&cancelled, 1, MPI_INT, MPI_ANY_SOURCE, MESSAGES, team.comm, requests + 2);
    MPI_Startall(2, requests);
    for (int part = 4; part--;) MPI_Pready(part, requests[0]);
    MPI_Cancel(requests + 2);
    MPI_Waitall(3, requests, statuses);
    MPI_Test_cancelled(statuses + 2, &cancelled);
    CHECK(cancelled);
    verify(received, 4 * count, 1, seed + left);
    MPI_Request_free(requests), MPI_Request_free(requests + 1);
    free(sent), free(received);
}

/* Makes a collective call in its blocking, nonblocking or persistent form. */
#define ANY_FORM(Name, name, ...)                                                          \
    do {                                                                                   \
        MPI_Request request = MPI_REQUEST_NULL;                                            \
        int form = draw(team, 4);                                                          \
        if (form == 0) MPI_I##name(__VA_ARGS__, team.comm, &request);                      \
        if (form == 1) MPI_##Name##_init(__VA_ARGS__, team.comm, NONE, &request), MPI_Start(&request); \
        if (form >= 2) MPI_##Name(__VA_ARGS__, team.comm);                                 \
        MPI_Wait(&request, MPI_STATUS_IGNORE);                                             \
        if (form == 1) MPI_Request_free(&request);                                         \
    } while (0)

static void collective(Team team) {
    int count = length(team) / team.size, all = count * team.size, seed = draw(team, 1000), root = draw(team, team.size);
    int *in = values(all, 1, seed + team.me), *out = values(all, 2, team.me == root ? seed : -1), gathered = 0;
    MPI_Datatype type = spaced(all, 2);
    switch (draw(team, 9)) {
    case 0:
        ANY_FORM(Bcast, bcast, out, 1, type, root);
        verify(out, all, 2, seed);
        break;
    case 1:
        ANY_FORM(Allreduce, allreduce, MPI_IN_PLACE, in, all, MPI_INT, MPI_SUM);
        verify_sum(in, all, seed, team.size, 0);
        break;
    case 2:
        ANY_FORM(Reduce, reduce, in, out, all, MPI_INT, MPI_SUM, root);
        verify_sum(out, team.me == root ? all : 0, seed, team.size, 0);
        break;
    case 3:
        ANY_FORM(Scan, scan, in, out, all, MPI_INT, MPI_SUM);
        verify_sum(out, all, seed, team.me + 1, 0);
        break;
    case 4:
        ANY_FORM(Reduce_scatter_block, reduce_scatter_block, in, out, count, MPI_INT, MPI_SUM);
        verify_sum(out, count, seed, team.size, team.me * count);
        break;
    case 5:
        ANY_FORM(Scatter, scatter, in, count, MPI_INT, out, count, MPI_INT, root);
        verify_sum(out, count, seed + root, 1, team.me * count);
        break;
    case 6:
        ANY_FORM(Alltoall, alltoall, in, count, MPI_INT, out, count, MPI_INT);
        for (int from = 0; from < team.size; from++) verify_sum(out + from * count, count, seed + from, 1, team.me * count);
        break;
    case 7:
        ANY_FORM(Allgather, allgather, in, count, MPI_INT, out, count, MPI_INT);
        gathered = 1;
        break;
    default:
        ANY_FORM(Gather, gather, in, count, MPI_INT, out, count, MPI_INT, root);
        gathered = team.me == root;
    }
    for (int from = 0; gathered && from < team.size; from++) verify(out + from * count, count, 1, seed + from);
    MPI_Type_free(&type);
    free(in), free(out);
}

static void one_sided(Team team) {
    int count = 1 + length(team) / 2, seed = draw(team, 1000), allocated = draw(team, 2), root = draw(team, team.size);
    int right = (team.me + 1) % team.size, left = (team.me + team.size - 1) % team.size, one = 1, ticket, tickets;
    int *sent = values(count, 1, seed + team.me), *fetched = values(count, 1, -1), *own = values(count, 2, -1), *base = own;
    MPI_Aint bytes = (2 * count + 1) * sizeof(int);
    MPI_Datatype type = spaced(count, 2);
    MPI_Win win;
    if (allocated) MPI_Win_allocate(bytes, sizeof(int), NONE, team.comm, &base, &win), memcpy(base, own, bytes);
    else MPI_Win_create(own, bytes, sizeof(int), NONE, team.comm, &win);
    MPI_Win_fence(0, win);
    MPI_Put(sent, count, MPI_INT, right, 0, 1, type, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    verify(base, count, 2, seed + left);
    memset(base, 0, bytes);
    MPI_Barrier(team.comm);
    MPI_Win_lock(draw(team, 2) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, root, 0, win);
    MPI_Accumulate(sent, count, MPI_INT, root, 0, count, MPI_INT, MPI_SUM, win);
    MPI_Fetch_and_op(&one, &ticket, MPI_INT, root, count, MPI_SUM, win);
    MPI_Win_unlock(root, win);
    MPI_Allreduce(&ticket, &tickets, 1, MPI_INT, MPI_SUM, team.comm);
    CHECK(2 * tickets == team.size * (team.size - 1));
    MPI_Group all;
    MPI_Win_get_group(win, &all);
    int passive = draw(team, 2);
    if (passive) MPI_Win_lock_all(0, win);
    else MPI_Win_post(all, 0, win), MPI_Win_start(all, 0, win);
    MPI_Get(fetched, count, MPI_INT, root, 0, count, MPI_INT, win);
    if (passive) MPI_Win_unlock_all(win);
    else MPI_Win_complete(win), MPI_Win_wait(win);
    verify_sum(fetched, count, seed, team.size, 0);
    MPI_Win_free(&win), MPI_Group_free(&all), MPI_Type_free(&type);
    free(sent), free(fetched), free(own);
}

static void any_round(Team team);

/* Its parts draw apart, and so have a state of their own. */
static void new_communicator(Team team) {
    MPI_Comm comm;
    MPI_Request request;
    uint64_t state = draw(team, 1 << 30);
    int kind = draw(team, 5);
    if (kind == 0) MPI_Comm_dup(team.comm, &comm);
    if (kind == 1) MPI_Comm_idup(team.comm, &comm, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (kind == 2) MPI_Comm_split(team.comm, team.me <= draw(team, team.size), -team.me, &comm);
    if (kind == 3) MPI_Comm_split_type(team.comm, MPI_COMM_TYPE_SHARED, 0, NONE, &comm);
    if (kind == 4) MPI_Cart_create(team.comm, 1, &team.size, &(int){1}, 0, &comm);
    for (int round = 0; round < 2; round++) any_round(team_of(&state, comm));
    MPI_Comm_free(&comm);
}

static void any_round(Team team) {
    void (*const kinds[])(Team) = {messages, messages, collective, collective, collective, one_sided,
                                   partitions_and_cancellation, new_communicator};
    kinds[draw(team, sizeof kinds / sizeof *kinds)](team);
}

static void *rounds(void *team) {
    for (int round = 0; round < ROUNDS; round++) any_round(*(Team *)team);
    return NULL;
}

/* Counts the blocks in use. A few large buffers that the library keeps would hide a slow leak among the bytes. */
static _Atomic long blocks;
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t), *__libc_memalign(size_t, size_t);
void __libc_free(void *);

static void *counted(void *block) { return atomic_fetch_add(&blocks, block != NULL), block; }
void *malloc(size_t bytes) { return counted(__libc_malloc(bytes)); }
void *calloc(size_t count, size_t bytes) { return counted(__libc_calloc(count, bytes)); }
void *realloc(void *block, size_t bytes) { return atomic_fetch_sub(&blocks, block != NULL), counted(__libc_realloc(block, bytes)); }
void *memalign(size_t alignment, size_t bytes) { return counted(__libc_memalign(alignment, bytes)); }
void *aligned_alloc(size_t alignment, size_t bytes) { return memalign(alignment, bytes); }
int posix_memalign(void **block, size_t alignment, size_t bytes) { return (*block = memalign(alignment, bytes)) ? 0 : ENOMEM; }
void free(void *block) { atomic_fetch_sub(&blocks, block != NULL), __libc_free(block); }

static long entries(const char *folder) {
    long count = 0;
    DIR *list = opendir(folder);
    while (readdir(list)) count++;
    closedir(list);
    return count;
}

static void report(double seconds) {
    long resident, mappings = 0;
    malloc_trim(0);
    struct mallinfo2 heap = mallinfo2();
    FILE *pages = fopen("/proc/self/statm", "r"), *maps = fopen("/proc/self/maps", "r");
    CHECK(fscanf(pages, "%*d %ld", &resident) == 1);
    for (int c; (c = getc(maps)) != EOF;) mappings += c == '\n';
    fclose(pages), fclose(maps);
    printf("%d %.1f %ld %zu %ld %ld %ld %ld\n", rank, seconds, resident * getpagesize() / 1024, (heap.uordblks + heap.hblkhd) / 1024,
           (long)blocks, mappings, entries("/proc/self/fd"), entries("/proc/self/task"));
    fflush(stdout);
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(argc == 4);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    uint64_t states[THREADS];
    Team teams[THREADS];
    for (int n = 0; n < THREADS; n++) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        states[n] = strtoull(argv[1], NULL, 10) * THREADS + n;
        teams[n] = team_of(states + n, comm);
    }
    for (double start = MPI_Wtime(), seconds = 0; seconds < atof(argv[2]);) {
        pthread_t threads[THREADS];
        int count = 1 + draw(teams[0], THREADS);
        for (int n = 1; n < count; n++) CHECK(!pthread_create(threads + n, NULL, rounds, teams + n));
        rounds(teams);
        for (int n = 1; n < count; n++) pthread_join(threads[n], NULL);
        seconds = MPI_Wtime() - start;
        MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, WORLD);
        report(seconds);
        usleep(atof(argv[3]) * 1e6);
    }
    for (int n = 0; n < THREADS; n++) MPI_Comm_free(&teams[n].comm);
    return MPI_Finalize();
}
