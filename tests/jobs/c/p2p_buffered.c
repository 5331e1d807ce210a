/* Buffered sends from rank 0 to rank 1. */
#include "p2p.h"

/* No transport sends a long message ahead of its receive. */
enum { LONG = 600 * KIB, LEAST_OVERHEAD = 96 };

static int bsend(int length, int to, int tag, MPI_Comm comm) {
    char *data = filled(length, tag);
    int code = MPI_Bsend(data, length, MPI_BYTE, to, tag, comm);
    free(memset(data, 0, length));
    return code;
}

static void limits(void) {
    int room = 3 * (LONG + LEAST_OVERHEAD), got;
    char *space = malloc(room + 1) + 1, *back;
    return_errors();
    if (rank == 0) {
        CHECK(says(bsend(8, 1, 0, WORLD), "no buffer is attached"));
        FAILS(MPI_ERR_ARG, MPI_Buffer_attach(space, -1));
        FAILS(MPI_ERR_BUFFER, MPI_Buffer_attach(NULL, 1));
        MPI_Buffer_attach(space, room);
        FAILS(MPI_ERR_BUFFER, MPI_Buffer_attach(space, room));
        FAILS(MPI_ERR_BUFFER, bsend(room + 1, 1, 0, WORLD));
        for (int tag = 0; tag < 3; tag++) CHECK(bsend(LONG, 1, tag, WORLD) == MPI_SUCCESS);
        FAILS(MPI_ERR_BUFFER, bsend(LONG, 1, 3, WORLD));
    }
    meet();
    for (int tag = 2; rank && tag >= 0; tag--) expect(LONG, 0, tag, WORLD);
    MPI_Buffer_detach(&back, &got);
    CHECK(rank ? back == NULL && got == 0 : back == space && got == room);
    memset(space, 0, room);
}

/* Messages of random lengths are received in random order, and the buffer is refilled to the brim each time. */
static void fragments(void) {
    enum { SLOTS = 8, ROOM = 20000 };
    int lengths[SLOTS] = {0}, tags[SLOTS], used = 0;
    unsigned seed = 1;
    MPI_Buffer_attach_c(malloc(ROOM), ROOM);
    for (int step = 0; step < 900 + SLOTS; step++) {
        int slot = step < 900 ? rand_r(&seed) % SLOTS : step - 900, wish = 1 + rand_r(&seed) % (ROOM / 3);
        if (lengths[slot] && rank) expect(lengths[slot], 0, tags[slot], WORLD);
        used -= lengths[slot];
        meet();
        lengths[slot] = step >= 900 ? 0 : wish < ROOM - used ? wish : ROOM - used;
        used += lengths[slot];
        tags[slot] = step;
        if (lengths[slot] && rank == 0) bsend(lengths[slot], 1, step, WORLD);
    }
}

static void flush(void) {
    MPI_Request request;
    MPI_Count room;
    void *back;
    int done;
    MPI_Buffer_flush();
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, -1);
    for (int tag = 0; tag < 20; tag++) bsend(LONG, !rank, tag, WORLD);
    MPI_Buffer_iflush(&request);
    bsend(LONG, !rank, 20, WORLD);
    MPI_Test(&request, &done, IGNORE);
    CHECK(!done);
    meet();
    for (int tag = 0; tag < 20; tag++) expect(LONG, !rank, tag, WORLD);
    MPI_Wait(&request, IGNORE);
    meet();
    expect(LONG, !rank, 20, WORLD);
    MPI_Buffer_flush();
    MPI_Buffer_detach_c(&back, &room);
    CHECK(back == MPI_BUFFER_AUTOMATIC);
}

static MPI_Comm comm_of(MPI_Session *session) {
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session);
    MPI_Group_from_session_pset(*session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "buffered", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Group_free(&group);
    return comm;
}

/* Each buffer has room for one message, so a second shows which buffer serves. */
static void precedence(void) {
    char *spaces = malloc(3 * LONG), *back;
    MPI_Session session;
    MPI_Comm comm = comm_of(&session);
    MPI_Request requests[2];
    MPI_Count large;
    int room, done;
    for (int level = 0; level < 3; level++) {
        if (level == 0) MPI_Buffer_attach(spaces, LONG);
        if (level == 1) MPI_Session_attach_buffer(session, spaces + LONG, LONG);
        if (level == 2) MPI_Comm_attach_buffer(comm, spaces + 2 * LONG, LONG);
        CHECK(bsend(LONG, !rank, level, comm) == MPI_SUCCESS);
        FAILS(MPI_ERR_BUFFER, bsend(LONG, !rank, 9, comm));
    }
    MPI_Session_iflush_buffer(session, &requests[0]);
    MPI_Comm_iflush_buffer(comm, &requests[1]);
    MPI_Testany(2, requests, &room, &done, IGNORE);
    CHECK(!done);
    meet();
    for (int level = 0; level < 3; level++) expect(LONG, !rank, level, comm);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Comm_flush_buffer(comm);
    MPI_Session_flush_buffer(session);
    MPI_Comm_detach_buffer(comm, &back, &room);
    CHECK(back == spaces + 2 * LONG && room == LONG);
    MPI_Session_detach_buffer(session, &back, &room);
    CHECK(back == spaces + LONG && room == LONG);
    MPI_Comm_attach_buffer_c(comm, back, 5);
    MPI_Comm_detach_buffer_c(comm, &back, &large);
    MPI_Session_attach_buffer_c(session, back, large + 1);
    MPI_Session_detach_buffer_c(session, &back, &large);
    CHECK(back == spaces + LONG && large == 6);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
}

/* The end of a communicator, a session and the process each wait for the messages in their buffer. */
static void ends(void) {
    char *space = malloc(LONG);
    MPI_Session session;
    MPI_Comm comms[3] = {MPI_COMM_NULL, comm_of(&session), WORLD};
    MPI_Comm_dup(WORLD, &comms[0]);
    for (int level = 0; level < 3; level++) {
        if (level == 0) MPI_Comm_attach_buffer(comms[0], space, LONG);
        if (level == 1) MPI_Session_attach_buffer(session, space, LONG);
        if (level == 2) MPI_Buffer_attach(space, LONG);
        if (rank) usleep(30000);
        if (rank) expect(LONG, 0, level, comms[level]);
        else CHECK(bsend(LONG, 1, level, comms[level]) == MPI_SUCCESS);
        if (level < 2) MPI_Comm_free(&comms[level]);
        if (level == 1) MPI_Session_finalize(&session);
        if (level < 2) memset(space, 0, LONG);
    }
}

CASES(CASE(limits), CASE(fragments), CASE(flush), CASE(precedence), CASE(ends))
