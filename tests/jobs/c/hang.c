/* Jobs that deadlock, and jobs that only look as if they did. */
#include "check.h"
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>

/* Seconds; longer than it takes to find a deadlock. */
#define LONG 4
#define BIG (8 << 20)
static char big[BIG];

static void take(int from, int tag) { MPI_Recv(big, BIG, MPI_CHAR, from, tag, WORLD, MPI_STATUS_IGNORE); }
static void give(int to, int tag) { MPI_Send(big, 4, MPI_CHAR, to, tag, WORLD); }

static pthread_t spawn(void *(*body)(void *), void *argument) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, body, argument));
    return thread;
}

static void *sleeps(void *unused) {
    sleep(1000);
    return unused;
}

static void ring(void) {
    MPI_Barrier(WORLD);
    take((rank + 1) % size, 3);
}

static void wrong_tag(void) {
    if (rank == 0) give(1, 7);
    take(1 - rank, 8);
}

static void wrong_communicator(void) {
    MPI_Comm other;
    MPI_Comm_split(WORLD, 0, -rank, &other);
    MPI_Comm_set_name(other, "two\n\033[2Jlines");
    give(1 - rank, 1);
    MPI_Probe(rank, 1, other, MPI_STATUS_IGNORE);
}

static void barrier_and_broadcast(void) {
    MPI_Barrier(WORLD);
    if (rank == 0) MPI_Barrier(WORLD);
    else MPI_Bcast(big, 4, MPI_CHAR, 0, WORLD);
}

static void two_roots(void) { MPI_Bcast(big, 4, MPI_CHAR, 1 - rank, WORLD); }

static void barrier_and_receive(void) {
    if (rank == 2) take(MPI_ANY_SOURCE, MPI_ANY_TAG);
    else MPI_Barrier(WORLD);
}

static void receive_from_finalized(void) {
    if (rank == 1) give(0, 1);
    if (rank == 0) take(1, 1), take(1, 2);
    if (rank == 2) sleeps(NULL);
}

static void barrier_with_finalized(void) {
    if (rank != 1) MPI_Barrier(WORLD);
}

static void doubling_sends(void) {
    for (int bytes = 1; bytes <= BIG; bytes *= 2) {
        MPI_Send(big, bytes, MPI_CHAR, 1 - rank, 0, WORLD);
        take(1 - rank, 0);
    }
}

static void requests(void) {
    MPI_Request both[2];
    int which;
    MPI_Recv_init(big, 1, MPI_CHAR, 1 - rank, 1, WORLD, both);
    MPI_Start(both);
    MPI_Issend(big + 1, 1, MPI_CHAR, 1 - rank, 2, WORLD, both + 1);
    if (rank) MPI_Waitany(2, both, &which, MPI_STATUS_IGNORE);
    else MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
}

static void locks(void) {
    MPI_Win win;
    char *base;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - rank, 0, win);
    MPI_Put(big, 1, MPI_CHAR, 1 - rank, 0, 1, MPI_CHAR, win);
    MPI_Win_unlock(1 - rank, win);
}

/* Ranks 1 and 2 wait for each other, rank 3 for them, and rank 0 for rank 4, which computes. */
static void knot(void) {
    MPI_Comm pair;
    MPI_Request request;
    MPI_Comm_split(WORLD, rank == 1 || rank == 2, 0, &pair);
    if (rank == 0) take(4, 0);
    if (rank == 1) MPI_Ibarrier(pair, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 2) MPI_Recv(big, 1, MPI_CHAR, MPI_ANY_SOURCE, 0, pair, MPI_STATUS_IGNORE);
    if (rank == 3) take(2, 0);
    sleeps(NULL);
}

static void partitions(void) {
    MPI_Request request;
    if (rank) MPI_Precv_init(big, 2, 1, MPI_CHAR, 0, 6, WORLD, MPI_INFO_NULL, &request);
    else MPI_Psend_init(big, 2, 1, MPI_CHAR, 1, 6, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    if (!rank) MPI_Pready(0, request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void no_post(void) {
    MPI_Win win;
    MPI_Group all, other;
    MPI_Win_create(big, 8, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_get_group(win, &all);
    MPI_Group_incl(all, 1, &(int){1 - rank}, &other);
    MPI_Win_start(other, 0, win);
    MPI_Win_complete(win);
}

static void lone_write(void) {
    MPI_File file;
    MPI_File_open(WORLD, "/dev/null", MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    if (rank) MPI_File_write_all(file, big, 1, MPI_CHAR, MPI_STATUS_IGNORE);
    else take(1, 0);
}

static void lone_leader(void) {
    MPI_Comm inter;
    if (rank) MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, 0, 5, &inter);
    else take(1, 0);
}

static char *program;

/* The intercommunicator between this job and two children that run `name`. */
static MPI_Comm family(char *name, int *is_child) {
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    if (!(*is_child = other != MPI_COMM_NULL))
        MPI_Comm_spawn(program, (char *[]){name, NULL}, 2, MPI_INFO_NULL, 0, WORLD, &other, MPI_ERRCODES_IGNORE);
    return other;
}

static void children_have_gone(void) {
    int is_child;
    MPI_Comm other = family("children_have_gone", &is_child);
    if (is_child) MPI_Send(big, 1, MPI_CHAR, 0, 0, other);
    else while (rank == 0) MPI_Recv(big, 1, MPI_CHAR, MPI_ANY_SOURCE, 0, other, MPI_STATUS_IGNORE);
}

/* Without its communicator, nothing tells whom the receive waits for. */
static void freed_and_gone(void) {
    int is_child;
    MPI_Request request;
    MPI_Comm other = family("freed_and_gone", &is_child);
    if (is_child) return;
    MPI_Irecv(big, 1, MPI_CHAR, 0, 0, other, &request);
    MPI_Comm_free(&other);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void freed_send(void) {
    int is_child;
    MPI_Request request;
    MPI_Comm other = family("freed_send", &is_child);
    if (is_child || rank != 0) return;
    MPI_Issend(big, 1, MPI_CHAR, 0, 0, other, &request);
    MPI_Request_free(&request);
}

static void parents_have_gone(void) {
    int is_child;
    MPI_Comm other = family("parents_have_gone", &is_child);
    if (is_child && rank == 1) MPI_Ssend(big, 1, MPI_CHAR, 0, 4, other);
}

static void ring_after_spawn(void) {
    int is_child;
    family("ring_after_spawn", &is_child);
    if (is_child) sleeps(NULL);
    ring();
}

static void *receives(void *tag) {
    char byte;
    MPI_Recv(&byte, 1, MPI_CHAR, 1 - rank, (int)(size_t)tag, WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

static void *idles(void *semaphore) {
    sem_wait(semaphore);
    return NULL;
}

static void threads(void) {
    sem_t never;
    sem_init(&never, 0, 0);
    spawn(idles, &never);
    spawn(receives, (void *)1);
    pthread_join(spawn(receives, (void *)2), NULL);
}

static int funneled(void) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(WORLD, &rank);
    spawn(sleeps, NULL);
    take(1 - rank, 0);
    return 0;
}

static int session_ends(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "hang", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    if (rank == 0) MPI_Recv(big, 1, MPI_CHAR, 1, 0, comm, MPI_STATUS_IGNORE);
    return MPI_Session_finalize(&session);
}

/* The rest are correct programs. */

static void slow_rank(void) {
    if (rank == 2) sleep(LONG), give(0, 0);
    if (rank == 0) take(MPI_ANY_SOURCE, 0);
}

static void slow_reduction(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)in, (void)inout, (void)count, (void)type;
    sleep(LONG);
}

static void slow_callback(void) {
    MPI_Op op;
    MPI_Op_create(slow_reduction, 1, &op);
    MPI_Reduce(big, big + 8, 1, MPI_INT, op, 0, WORLD);
    MPI_Barrier(WORLD);
}

static void leaf_has_left(void) {
    if (rank == 2) sleep(LONG);
    MPI_Gather(big, 1, MPI_CHAR, big + 8, 1, MPI_CHAR, 0, WORLD);
}

/* Rank 1 waits for a second thread of rank 0, whose first waits for rank 1. */
static void beside(void *(*second)(void *), void *argument) {
    if (rank == 1) {
        take(0, 0), give(0, 0);
        return;
    }
    pthread_t thread = spawn(second, argument);
    take(1, 0);
    pthread_join(thread, NULL);
}

static void *sends(void *unused) {
    MPI_Send("", 1, MPI_CHAR, 1, 0, WORLD);
    return unused;
}

static void *sends_late(void *unused) { return sleep(LONG), sends(unused); }
static void *sends_when_posted(void *semaphore) { return sends(idles(semaphore)); }

static void *sends_after_timed_wait(void *unused) {
    sem_t never;
    sem_init(&never, 0, 0);
    sem_timedwait(&never, &(struct timespec){time(NULL) + LONG + 1, 0});
    return sends(unused);
}

static void late_thread(void) { beside(sends_late, NULL); }
static void timed_wait(void) { beside(sends_after_timed_wait, NULL); }

static void shared_semaphore(void) {
    sem_t *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(shared, 1, 0);
    if (rank == 0 && !fork()) sleep(LONG), sem_post(shared), _exit(0);
    beside(sends_when_posted, shared);
}

/* Rank 1 has long been stuck when it is stopped, and then its message comes. */
static void stopped_rank(void) {
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 1, WORLD);
    if (rank == 1) {
        take(0, 0), give(0, 0);
        return;
    }
    sleep(2);
    kill(pid, SIGSTOP);
    if (!fork()) sleep(LONG), kill(pid, SIGCONT), _exit(0);
    give(1, 0), take(1, 0);
}

static MPI_Request generalized_request;
static int query(void *state, MPI_Status *status) { return (void)state, (void)status, MPI_SUCCESS; }
static int release(void *state) { return (void)state, MPI_SUCCESS; }
static int cancel(void *state, int complete) { return (void)state, (void)complete, MPI_SUCCESS; }

static void *completes_late(void *unused) {
    sleep(LONG);
    MPI_Grequest_complete(generalized_request);
    return unused;
}

static void generalized(void) {
    MPI_Grequest_start(query, release, cancel, NULL, &generalized_request);
    MPI_Request request = generalized_request;
    pthread_t thread = spawn(completes_late, NULL);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    pthread_join(thread, NULL);
}

/* The parents wait for a job whose ranks wait for nobody, and then for each other. */
static void slow_child(void) {
    int is_child;
    MPI_Comm other = family("slow_child", &is_child);
    if (is_child) sleep(LONG);
    if (rank == 0) MPI_Sendrecv_replace(big, 1, MPI_CHAR, 0, 0, 0, 0, other, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_Comm_disconnect(&other);
}

/* Ranks 0 and 1 would wait for each other, but for a wildcard that the computing rank 2 can satisfy. */
static void open_wildcard(void) {
    if (rank == 0) take(MPI_ANY_SOURCE, 0), give(1, 0);
    if (rank == 1) take(0, 0);
    if (rank == 2) sleep(LONG), give(0, 0);
}

/* The same, but for a second request. */
static void open_request(void) {
    MPI_Request both[2] = {MPI_REQUEST_NULL};
    if (rank == 2) sleep(LONG);
    MPI_Ibarrier(WORLD, both + 1);
    if (rank == 1) take(0, 0), give(0, 0);
    if (rank == 0) {
        MPI_Irecv(big + 8, 4, MPI_CHAR, 1, 0, WORLD, both);
        MPI_Waitany(2, both, &(int){0}, MPI_STATUS_IGNORE);
        give(1, 0);
    }
    for (int at = 0; at < 2; at++) MPI_Wait(both + at, MPI_STATUS_IGNORE);
}

static void *cancels_late(void *request) { return sleep(LONG), MPI_Cancel(request), NULL; }

static void late_cancellation(void) {
    MPI_Request request, copy;
    MPI_Irecv(big, 1, MPI_CHAR, 1 - rank, 0, WORLD, &request);
    copy = request;
    pthread_t thread = spawn(cancels_late, &copy);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    pthread_join(thread, NULL);
}

/* The command in HOLD_UP keeps BYTES in the network while both ranks wait; with FINALIZE, one of them does so there. */
static void slow_network(void) {
    MPI_Barrier(WORLD);
    if (rank == 0) {
        take(1, 1);
        CHECK(!system(getenv("HOLD_UP")));
        MPI_Send(big, atoi(getenv("BYTES")), MPI_CHAR, 1, 0, WORLD);
    } else {
        give(0, 1), take(0, 0);
    }
    if (!getenv("FINALIZE")) MPI_Barrier(WORLD);
}

/* For reports on demand: rank 0 computes, rank 1 is stopped, and the others wait. */
static void mixed(void) {
    MPI_Barrier(WORLD);
    if (rank == 0) puts("ready"), fflush(stdout), sleeps(NULL);
    if (rank == 1) raise(SIGSTOP);
    take(0, 9);
}

/* For tests/faults: checked traffic of several kinds. */
static void churn(void) {
    for (int round = 0; round < 60; round++) {
        int sum, bytes = 1 << round % 20, left = (rank + size - 1) % size;
        memset(big, rank + round, bytes);
        MPI_Sendrecv_replace(big, bytes, MPI_CHAR, (rank + 1) % size, 0, left, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK(big[bytes - 1] == (char)(left + round) && sum == round * size);
    }
}

int main(int argc, char **argv) {
    if (argc > 1 && !strcmp(argv[1], "funneled")) return funneled();
    if (argc > 1 && !strcmp(argv[1], "session_ends")) return session_ends();
    program = argv[0];
    const Case cases[] = {
        CASE(ring), CASE(wrong_tag), CASE(wrong_communicator), CASE(barrier_and_broadcast), CASE(barrier_and_receive),
        CASE(receive_from_finalized), CASE(barrier_with_finalized), CASE(doubling_sends), CASE(requests), CASE(locks),
        CASE(threads), CASE(slow_rank), CASE(slow_callback), CASE(leaf_has_left), CASE(late_thread), CASE(timed_wait),
        CASE(shared_semaphore), CASE(stopped_rank), CASE(generalized), CASE(slow_network), CASE(mixed), CASE(churn),
        CASE(two_roots), CASE(slow_child), CASE(knot), CASE(partitions), CASE(no_post), CASE(lone_write),
        CASE(children_have_gone), CASE(parents_have_gone), CASE(ring_after_spawn), CASE(open_wildcard),
        CASE(open_request), CASE(late_cancellation), CASE(freed_and_gone), CASE(freed_send), CASE(lone_leader),
        {0, 0}};
    return run_case(argc, argv, cases);
}
