/* Sends, receives and probes, between two ranks unless a case says otherwise. */
#include "p2p.h"

typedef int Send(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int Isend(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
typedef int SendLarge(const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm);
typedef int IsendLarge(const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

enum { MODES = 4, READY = 3, FORMS = 6 };

/* Starts a send with the tag `mode`. The blocking forms give a null request. */
static MPI_Request send_by(int form, int mode, const void *data, int length) {
    Send *blocking[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    SendLarge *blocking_c[] = {MPI_Send_c, MPI_Ssend_c, MPI_Bsend_c, MPI_Rsend_c};
    Isend *started[][MODES] = {{MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend},
                               {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init}};
    IsendLarge *started_c[][MODES] = {{MPI_Isend_c, MPI_Issend_c, MPI_Ibsend_c, MPI_Irsend_c},
                                      {MPI_Send_init_c, MPI_Ssend_init_c, MPI_Bsend_init_c, MPI_Rsend_init_c}};
    MPI_Request request = MPI_REQUEST_NULL;
    if (form == 0) blocking[mode](data, length, MPI_BYTE, 1, mode, WORLD);
    else if (form == 1) blocking_c[mode](data, length, MPI_BYTE, 1, mode, WORLD);
    else if (form % 2) started_c[form / 4][mode](data, length, MPI_BYTE, 1, mode, WORLD, &request);
    else started[form / 4][mode](data, length, MPI_BYTE, 1, mode, WORLD, &request);
    if (form >= 4) MPI_Start(&request);
    return request;
}

static void transfer(int form, int mode, char *data, int length, int posted) {
    MPI_Request request;
    MPI_Status status;
    fill(data, length, rank ? -1 : form);
    data[length] = 'z';
    if (rank == 0) {
        if (posted) meet();
        request = send_by(form, mode, data, length);
    } else {
        if (!posted) MPI_Probe(0, mode, WORLD, IGNORE);
        if (form < 2) MPI_Irecv(data, length + 1, MPI_BYTE, 0, mode, WORLD, &request);
        else if (form < 4) MPI_Irecv_c(data, length, MPI_BYTE, MPI_ANY_SOURCE, mode, WORLD, &request);
        else if (form < 5) MPI_Recv_init(data, length, MPI_BYTE, 0, mode, WORLD, &request);
        else MPI_Recv_init_c(data, length, MPI_BYTE, 0, mode, WORLD, &request);
        if (form >= 4) MPI_Start(&request);
        if (posted) meet();
    }
    MPI_Wait(&request, &status);
    CHECK((request != MPI_REQUEST_NULL) == (form >= 4));
    if (form >= 4) MPI_Request_free(&request);
    CHECK(rank == 0 || describes(&status, 0, mode, length));
    CHECK(holds(data, length, form) && data[length] == 'z');
}

/* Each mode, with and without a waiting receive, between each pair of kinds of memory. The forms take turns. */
static void modes(void) {
    const int edges[] = {1, 8, 40, 64, 4 * KIB, 8 * KIB, 16 * KIB, 32 * KIB, 64 * KIB, 128 * KIB, 256 * KIB};
    char *memory[2] = {malloc(MIB + 2)};
    int turn = 0;
    MPI_Alloc_mem(MIB + 2, MPI_INFO_NULL, &memory[1]);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int edge = 0; edge < COUNT(edges); edge++)
        for (int length = edges[edge] - 1; length <= edges[edge] + 1; length++)
            for (int mode = 0; mode < MODES; mode++, turn++)
                for (int kinds = 0; kinds < 4; kinds++) {
                    int posted = mode == READY || (length + kinds / 2 + edge) % 2;
                    transfer((turn / MODES + kinds) % FORMS, mode, memory[kinds >> rank & 1], length, posted);
                }
    for (int kinds = 0; kinds < 8; kinds++) transfer(kinds / 4 * 2, 0, memory[kinds >> rank & 1], MIB + 1, 1);
    MPI_Free_mem(memory[1]);
}

static void synchronous(void) {
    for (int length = 0; length < 200 * KIB; length = 40 * length + 3) {
        MPI_Request request = rank ? MPI_REQUEST_NULL : send_by(2, 1, filled(length, 1), length);
        int done;
        meet();
        MPI_Test(&request, &done, IGNORE);
        CHECK(done == rank);
        meet();
        if (rank) expect(length, 0, 1, WORLD);
        MPI_Wait(&request, IGNORE);
    }
}

/* Round a ring of any size. */
static void exchanges(void) {
    int next = (rank + 1) % size, last = (rank + size - 1) % size;
    for (int turn = 0; turn < 16; turn++) {
        int form = turn / 2, length = SHORT_AND_LONG[turn % 2];
        char *out = filled(length, rank), *in = filled(length, rank);
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Status status;
#define BOTH out, length, MPI_BYTE, next, form, in, length, MPI_BYTE, last, MPI_ANY_TAG, WORLD
#define REPLACE in, length, MPI_BYTE, next, form, last, form, WORLD
        if (form == 0) MPI_Sendrecv(BOTH, &status);
        if (form == 1) MPI_Sendrecv_c(BOTH, &status);
        if (form == 2) MPI_Sendrecv_replace(REPLACE, &status);
        if (form == 3) MPI_Sendrecv_replace_c(REPLACE, &status);
        if (form == 4) MPI_Isendrecv(BOTH, &request);
        if (form == 5) MPI_Isendrecv_c(BOTH, &request);
        if (form == 6) MPI_Isendrecv_replace(REPLACE, &request);
        if (form == 7) MPI_Isendrecv_replace_c(REPLACE, &request);
        if (form >= 4) MPI_Wait(&request, &status);
        CHECK(describes(&status, last, form, length) && holds(in, length, last));
        memset(out, 0, length);
    }
}

static void probes(void) {
    for (int turn = 0; turn < 8; turn++) {
        int form = turn / 2, length = SHORT_AND_LONG[turn % 2], found = 0;
        char *data = filled(length, rank ? -1 : turn);
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Message message;
        MPI_Status status;
        if (rank == 0) {
            MPI_Isend(data, length, MPI_BYTE, 1, turn, WORLD, &request);
            send_filled(3, 1, turn, WORLD);
            MPI_Wait(&request, IGNORE);
            continue;
        }
        while (!found) MPI_Iprobe(0, MPI_ANY_TAG, WORLD, &found, &status);
        CHECK(describes(&status, 0, turn, length));
        if (form % 2) MPI_Mprobe(MPI_ANY_SOURCE, turn, WORLD, &message, &status);
        else MPI_Improbe(0, turn, WORLD, &found, &message, &status);
        CHECK(found && describes(&status, 0, turn, length));
        expect(3, 0, turn, WORLD);
        if (form == 0) MPI_Mrecv(data, length, MPI_BYTE, &message, &status);
        if (form == 1) MPI_Mrecv_c(data, length, MPI_BYTE, &message, &status);
        if (form == 2) MPI_Imrecv(data, length, MPI_BYTE, &message, &request);
        if (form == 3) MPI_Imrecv_c(data, length, MPI_BYTE, &message, &request);
        if (form >= 2) MPI_Wait(&request, &status);
        CHECK(message == MPI_MESSAGE_NULL && describes(&status, 0, turn, length) && holds(data, length, turn));
        MPI_Improbe(0, turn, WORLD, &found, &message, &status);
        CHECK(!found);
    }
}

static void null_process(void) {
    int value = 7, found;
    MPI_Request requests[3];
    MPI_Message message;
    MPI_Status statuses[7];
    MPI_Bsend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Recv_init(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
    MPI_Precv_init(&value, 1, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Isendrecv_replace(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_PROC_NULL, 0, WORLD, &requests[2]);
    MPI_Waitall(3, requests, statuses);
    MPI_Recv_c(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &statuses[3]);
    MPI_Iprobe(MPI_PROC_NULL, 0, WORLD, &found, &statuses[4]);
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, &statuses[5]);
    CHECK(found && message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(&value, 1, MPI_INT, &message, &statuses[6]);
    for (int at = 0; at < COUNT(statuses); at++) CHECK(describes(&statuses[at], MPI_PROC_NULL, MPI_ANY_TAG, 0));
    CHECK(value == 7 && message == MPI_MESSAGE_NULL);
}

static void truncation(void) {
    return_errors();
    for (int length = 2; length < 2 * MIB; length *= 8)
        for (int room = 0; room < length; room += length / 2) {
            char *data = calloc(length, 1);
            MPI_Status status;
            if (rank == 0) send_filled(length, 1, 5, WORLD);
            else FAILS(MPI_ERR_TRUNCATE, MPI_Recv(data, room, MPI_BYTE, 0, 5, WORLD, &status));
            CHECK(rank == 0 || (describes(&status, 0, 5, room) && holds(data, room, 5) && data[room] == 0));
        }
}

static void bad_arguments(void) {
    int value = 0, code;
    MPI_Request request;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Datatype spaced;
    return_errors();
    code = MPI_Send_init(&value, -3, MPI_INT, 0, 0, WORLD, &request);
    CHECK(class_of(code) == MPI_ERR_COUNT && says(code, "MPI_Send_init: argument count: -3"));
    code = MPI_Isendrecv_replace_c(&value, 1, MPI_INT, 0, -7, 0, 0, WORLD, &request);
    CHECK(class_of(code) == MPI_ERR_TAG && says(code, "MPI_Isendrecv_replace_c: argument sendtag: -7"));
    code = MPI_Bsend(&value, 1, MPI_INT, 77, 0, WORLD);
    CHECK(class_of(code) == MPI_ERR_RANK && says(code, "MPI_Bsend: argument dest: there is no rank 77"));
    code = MPI_Recv_init(&value, 1, MPI_INT, 78, 0, WORLD, &request);
    CHECK(class_of(code) == MPI_ERR_RANK && says(code, "MPI_Recv_init: argument source: there is no rank 78"));
    FAILS(MPI_ERR_RANK, MPI_Sendrecv_replace(&value, 1, MPI_INT, rank, 0, size, 0, WORLD, IGNORE));
    FAILS(MPI_ERR_RANK, MPI_Isendrecv(&value, 1, MPI_INT, rank, 0, &code, 1, MPI_INT, size, 0, WORLD, &request));
    FAILS(MPI_ERR_RANK, MPI_Mprobe(size, 0, WORLD, &message, IGNORE));
    FAILS(MPI_ERR_BUFFER, MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD));
    FAILS(MPI_ERR_TYPE, MPI_Recv(&value, 1, MPI_DATATYPE_NULL, 0, 0, WORLD, IGNORE));
    CHECK(says(MPI_Mrecv(&value, 1, MPI_INT, &message, IGNORE), "MPI_Mrecv: argument message"));
    CHECK(MPI_Sendrecv(NULL, 0, MPI_DATATYPE_NULL, rank, 0, NULL, 0, MPI_DATATYPE_NULL, rank, 0, WORLD, IGNORE) == 0);
    MPI_Type_vector(2, 1, 2, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    send_filled(3, rank, 0, WORLD);
    FAILS(MPI_ERR_TYPE, MPI_Recv((int[3]){0}, 1, spaced, rank, 0, WORLD, IGNORE));
    MPI_Iprobe(rank, MPI_ANY_TAG, WORLD, &value, IGNORE);
    CHECK(!value);
}

/* Rank 0 sends `count` items of `type`, which it frees at once; rank 1 gets plain ints. */
static void send_as_ints(const void *base, int count, MPI_Datatype type, int *ints, int length) {
    MPI_Request request;
    MPI_Type_commit(&type);
    if (rank == 0) MPI_Send_init(base, count, type, 1, 0, WORLD, &request);
    else MPI_Recv_init(ints, length, MPI_INT, 0, 0, WORLD, &request);
    MPI_Type_free(&type);
    MPI_Start(&request);
    MPI_Wait(&request, IGNORE);
    MPI_Request_free(&request);
}

static void layouts(void) {
    for (int length = 8; length < MIB; length *= 128) {
        int *source = malloc(length * sizeof(int)), *got = malloc(length * sizeof(int));
        MPI_Datatype type, four, absolute[2];
        MPI_Request request;
        for (int at = 0; at < length; at++) source[at] = at;

        MPI_Type_contiguous(4, MPI_INT, &four);
        MPI_Type_create_resized(four, 0, sizeof(int), &type);
        send_as_ints(source, length / 4, type, got, length);
        for (int at = 0; rank && at < length; at++) CHECK(got[at] == at / 4 + at % 4);

        MPI_Type_vector(length, 1, -1, MPI_INT, &type);
        send_as_ints(source + length - 1, 1, type, got, length);
        for (int at = 0; rank && at < length; at++) CHECK(got[at] == length - 1 - at);

        for (int side = 0; side < 2; side++) {
            MPI_Aint address;
            MPI_Get_address(side ? got : source, &address);
            MPI_Type_create_hindexed(1, &length, &address, MPI_INT, &absolute[side]);
            MPI_Type_commit(&absolute[side]);
        }
        for (int blocking = 0; blocking < 2; blocking++) {
            memset(got, 0, length * sizeof(int));
#define AT_BOTTOM MPI_BOTTOM, 1, absolute[0], !rank, 1, MPI_BOTTOM, 1, absolute[1], !rank, 1, WORLD
            if (blocking) MPI_Sendrecv(AT_BOTTOM, IGNORE);
            else MPI_Isendrecv(AT_BOTTOM, &request);
            MPI_Wait(&request, IGNORE);
            CHECK(!memcmp(got, source, length * sizeof(int)));
        }
    }
}

/* Every item reads the same mebibyte, so only the receiver needs the memory. */
static void beyond_32_bits(void) {
    enum { ITEMS = 2100 };
    char *one = filled(MIB, 3), *all = rank ? malloc((size_t)ITEMS * MIB) : NULL;
    MPI_Datatype item, in_place;
    MPI_Status status;
    int count;
    MPI_Type_contiguous(MIB, MPI_BYTE, &item);
    MPI_Type_create_resized(item, 0, 0, &in_place);
    MPI_Type_commit(&item);
    MPI_Type_commit(&in_place);
    if (rank == 0) return (void)MPI_Send(one, ITEMS, in_place, 1, 0, WORLD);
    MPI_Recv(all, ITEMS, item, 0, 0, WORLD, &status);
    MPI_Get_count(&status, item, &count);
    CHECK(count == ITEMS && describes(&status, 0, 0, (MPI_Count)ITEMS * MIB));
    MPI_Get_count(&status, MPI_BYTE, &count);
    CHECK(count == MPI_UNDEFINED);
    for (size_t at = 0; at < ITEMS; at++) CHECK(!memcmp(all + at * MIB, one, MIB));
}

static void five_gibibytes(void) {
    const size_t length = (size_t)5 << 30, words = length / sizeof(size_t);
    size_t *data = malloc(length);
    MPI_Status status;
    CHECK(data);
    for (size_t at = 0; rank == 0 && at < words; at++) data[at] = at;
    if (rank == 0) return (void)MPI_Send_c(data, length, MPI_BYTE, 1, 0, WORLD);
    MPI_Recv_c(data, length, MPI_BYTE, 0, 0, WORLD, &status);
    CHECK(describes(&status, 0, 0, length));
    for (size_t at = 0; at < words; at++) CHECK(data[at] == at);
}

CASES(CASE(modes), CASE(synchronous), CASE(exchanges), CASE(probes), CASE(null_process), CASE(truncation),
      CASE(bad_arguments), CASE(layouts), CASE(beyond_32_bits), CASE(five_gibibytes))
