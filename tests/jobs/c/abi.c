/* What is particular to an ABI. Compiled with `rmpicc --abi`. */
#include "check.h"
#include <stddef.h>

#ifdef MPI_LB
static void old_datatypes(void) {
    struct item { char skipped[8]; double value; char padding[24]; } items[3] = {{.value = 1}, {.value = 2}, {.value = 3}};
    MPI_Aint places[3] = {0, 0, sizeof *items}, start, bound;
    MPI_Datatype types[] = {MPI_LB, MPI_DOUBLE, MPI_UB}, item, every_other;
    double values[3] = {0};
    MPI_Address(items, &start);
    MPI_Address(&items->value, &places[1]);
    places[1] -= start;
    MPI_Type_struct(3, (int[]){1, 1, 1}, places, types, &item);
    MPI_Type_commit(&item);
    CHECK(!MPI_Type_lb(item, &bound) && bound == 0);
    CHECK(!MPI_Type_ub(item, &bound) && bound == sizeof *items);
    MPI_Sendrecv(items, 3, item, rank, 0, values, 3, MPI_DOUBLE, rank, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(values[0] == 1 && values[1] == 2 && values[2] == 3);

    MPI_Type_create_struct(2, (int[]){1, 1}, places + 1, types + 1, &item);
    CHECK(!MPI_Type_extent(item, &bound) && bound == sizeof *items - offsetof(struct item, value));
    MPI_Type_hvector(2, 1, 16, MPI_DOUBLE, &every_other);
    CHECK(!MPI_Type_extent(every_other, &bound) && bound == 24);
}

static void short_floats(void) {
    /* The sum of ones on two ranks, in each format. */
    uint16_t half = rank < 2 ? 0x3c00 : 0, brain = rank < 2 ? 0x3f80 : 0;
    MPI_Allreduce(MPI_IN_PLACE, &half, 1, MPIX_C_FLOAT16, MPI_SUM, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &brain, 1, MPIX_BFLOAT16, MPI_SUM, WORLD);
    CHECK(half == 0x4000 && brain == 0x4000);
}
#endif

static void conversions(void) {
    MPI_Comm copy;
    MPI_Request request;
    MPI_Status status, back;
    MPI_Fint fortran[MPI_F_STATUS_SIZE];
    MPI_Count count;
    int value = 0, cancelled;
    MPI_Comm_dup(WORLD, &copy);
    CHECK(MPI_Comm_f2c(MPI_Comm_c2f(copy)) == copy && MPI_Comm_f2c(MPI_Comm_c2f(WORLD)) == WORLD);
    CHECK(MPI_Type_f2c(MPI_Type_c2f(MPI_DOUBLE_INT)) == MPI_DOUBLE_INT);
    CHECK(MPI_File_f2c(MPI_File_c2f(MPI_FILE_NULL)) == MPI_FILE_NULL);

    MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, copy, &request);
    request = MPI_Request_f2c(MPI_Request_c2f(request));
    MPI_Send(&rank, 1, MPI_INT, (rank + 1) % size, 7, copy);
    MPI_Wait(&request, &status);
    CHECK(request == MPI_REQUEST_NULL && status.MPI_SOURCE == value && status.MPI_TAG == 7);
    MPI_Status_set_elements_x(&status, MPI_BYTE, 5000000000);
    MPI_Status_set_cancelled(&status, 1);
    MPI_Status_c2f(&status, fortran);
    MPI_Status_f2c(fortran, &back);
    MPI_Get_elements_x(&back, MPI_BYTE, &count);
    MPI_Test_cancelled(&back, &cancelled);
    CHECK(fortran[MPI_F_TAG] == 7 && count == 5000000000 && cancelled);
    MPI_Comm_free(&copy);
    CHECK(copy == MPI_COMM_NULL);
}

static void arrays(void) {
    struct { double value; int rank; } best = {-rank, rank};
    MPI_Request requests[3] = {[1] = MPI_REQUEST_NULL};
    MPI_Status statuses[3];
    int got;
    MPI_Irecv(&got, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
    MPI_Irecv(&got, 1, MPI_INT, rank, 5, WORLD, &requests[2]);
    MPI_Send(&size, 1, MPI_INT, rank, 5, WORLD);
    MPI_Waitall(3, requests, statuses);
    CHECK(statuses[0].MPI_SOURCE == MPI_PROC_NULL && statuses[1].MPI_SOURCE == MPI_ANY_SOURCE);
    CHECK(statuses[2].MPI_TAG == 5 && got == size && requests[2] == MPI_REQUEST_NULL);
    MPI_Allreduce(MPI_IN_PLACE, &best, 1, MPI_DOUBLE_INT, MPI_MINLOC, WORLD);
    CHECK(best.rank == size - 1);
}

#ifdef MPI_LB
static MPI_Comm failed;

static void remember(MPI_Comm *comm, int *code, ...) {
    if (class_of(*code) == MPI_ERR_TYPE) failed = *comm;
}

static void callbacks(void) {
    MPI_Errhandler handler;
    MPI_Comm copy;
    int kept, dropped, flag, *value;
    MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, &kept, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &dropped, NULL);
    MPI_Attr_put(WORLD, kept, &rank);
    MPI_Attr_put(WORLD, dropped, &rank);
    MPI_Comm_dup(WORLD, &copy);
    CHECK(!MPI_Attr_get(copy, kept, &value, &flag) && flag && value == &rank);
    CHECK(!MPI_Attr_get(copy, dropped, &value, &flag) && !flag);
    CHECK(!MPI_Attr_get(WORLD, MPI_TAG_UB, &value, &flag) && flag && *value >= 32767);

    MPI_Errhandler_create(remember, &handler);
    MPI_Errhandler_set(WORLD, handler);
    FAILS(MPI_ERR_TYPE, MPI_Send(&rank, 1, (MPI_Datatype)MPI_SUM, 0, 0, WORLD));
    CHECK(failed == WORLD);
    FAILS(MPI_T_ERR_INVALID_NAME, MPI_T_ERR_INVALID_NAME);
    /* Each vendor's MPIX_ERR_REVOKED. */
    int revoked = MPI_VERSION == 4 ? 77 : 103;
    FAILS(revoked, revoked);
}
#endif

static void all(void) {
    conversions();
    arrays();
#ifdef MPI_LB
    old_datatypes();
    short_floats();
    callbacks();
#endif
    if (rank == 0) printf("%d ranks\n", size);
}

CASES(CASE(all))
