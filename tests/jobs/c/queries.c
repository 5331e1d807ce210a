/* The small functions that need no peer: each is called once, and its answer checked. */
#include "check.h"

static void environment(void) {
    int major, minor, flag, length, yes = 1, no = 0;
    char name[MPI_MAX_PROCESSOR_NAME], host[MPI_MAX_PROCESSOR_NAME];
    MPI_Info info;
    CHECK(!MPI_Initialized(&flag) && flag && !MPI_Finalized(&flag) && !flag && !MPI_Is_thread_main(&flag) && flag);
    CHECK(!MPI_Query_thread(&flag) && flag == MPI_THREAD_MULTIPLE && !MPI_Pcontrol(1));
    CHECK(!MPI_Get_version(&major, &minor) && major == MPI_VERSION && minor == MPI_SUBVERSION);
    CHECK(!MPI_Abi_get_version(&major, &minor) && major == MPI_ABI_VERSION && minor == MPI_ABI_SUBVERSION);
    CHECK(!MPI_Get_processor_name(name, &length) && !gethostname(host, sizeof host) && !strcmp(name, host));
    CHECK(!MPI_Abi_get_info(&info) && info_says(info, "mpi_count_size", "8"));
    CHECK(!MPI_Abi_get_fortran_info(&info) && !MPI_Abi_set_fortran_info(info));
    CHECK(info_says(info, "mpi_integer_size", "4") && !MPI_Abi_set_fortran_booleans(sizeof yes, &yes, &no));
    double start = MPI_Wtime();
    usleep(1000);
    CHECK(MPI_Wtime() > start && MPI_Wtick() > 0);
    CHECK(MPI_Aint_add(40, 2) == 42 && MPI_Aint_diff(40, 42) == -2);

    MPI_Info_create_env(2, (char *[]){"program", "word", NULL}, &info);
    CHECK(!MPI_Info_get_nthkey(info, 0, name) && !strcmp(name, "command"));
    CHECK(!MPI_Info_get_valuelen(info, name, &length, &flag) && flag && length == 7);
    CHECK(!MPI_Info_get(info, "argv", 3, name, &flag) && flag && !strcmp(name, "wor"));
}

#define SURVIVES(Kind, handle) CHECK(MPI_##Kind##_fromint(MPI_##Kind##_toint(handle)) == (handle))

static void handles(void) {
    MPI_Group group;
    MPI_Request request;
    MPI_Session session;
    MPI_Comm_group(WORLD, &group);
    MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, WORLD, &request);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    SURVIVES(Comm, WORLD);
    SURVIVES(Errhandler, MPI_ERRORS_RETURN);
    SURVIVES(Group, group);
    SURVIVES(Info, MPI_INFO_ENV);
    SURVIVES(Message, MPI_MESSAGE_NO_PROC);
    SURVIVES(Op, MPI_SUM);
    SURVIVES(Request, request);
    SURVIVES(Session, session);
    MPI_Request_free(&request);
    MPI_Session_finalize(&session);

    MPI_Status status;
    int source, tag, error;
    MPI_Status_set_source(&status, 3), MPI_Status_set_tag(&status, 4), MPI_Status_set_error(&status, MPI_ERR_IO);
    MPI_Status_get_source(&status, &source), MPI_Status_get_tag(&status, &tag), MPI_Status_get_error(&status, &error);
    CHECK(source == 3 && status.MPI_SOURCE == 3 && tag == 4 && status.MPI_TAG == 4 && error == MPI_ERR_IO);
}

/* Whether the group has these ranks of the world, a digit each. */
static int has(MPI_Group group, const char *expected) {
    MPI_Group world;
    int count, ranks[4];
    char digits[5] = "";
    MPI_Comm_group(WORLD, &world);
    MPI_Group_size(group, &count);
    MPI_Group_translate_ranks(group, count, (int[]){0, 1, 2, 3}, world, ranks);
    for (int i = 0; i < count; i++) digits[i] = '0' + ranks[i];
    return !strcmp(digits, expected);
}

static void groups(void) {
    MPI_Group world, most, odd, made;
    MPI_Comm_group(WORLD, &world);
    CHECK(!MPI_Group_excl(world, 1, (int[]){1}, &most) && has(most, "023"));
    CHECK(!MPI_Group_range_excl(world, 1, (int[][3]){{0, 3, 2}}, &odd) && has(odd, "13"));
    CHECK(!MPI_Group_union(odd, most, &made) && has(made, "1302"));
    CHECK(!MPI_Group_intersection(odd, most, &made) && has(made, "3"));
    CHECK(!MPI_Group_difference(most, odd, &made) && has(made, "02"));
}

static void attributes(void) {
    int key, flag, length;
    void *value;
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    CHECK(!MPI_Comm_set_attr(WORLD, key, name) && !MPI_Comm_delete_attr(WORLD, key));
    CHECK(!MPI_Comm_get_attr(WORLD, key, &value, &flag) && !flag);
    CHECK(!MPI_Comm_set_attr(WORLD, key, name) && !MPI_Attr_delete(WORLD, key));
    CHECK(!MPI_Comm_get_attr(WORLD, key, &value, &flag) && !flag);
    CHECK(!MPI_Keyval_free(&key) && key == MPI_KEYVAL_INVALID);

    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &key, NULL);
    MPI_Type_set_attr(MPI_INT, key, name);
    CHECK(!MPI_Type_get_attr(MPI_INT, key, &value, &flag) && flag && value == name);
    CHECK(!MPI_Type_delete_attr(MPI_INT, key) && !MPI_Type_get_attr(MPI_INT, key, &value, &flag) && !flag);
    CHECK(!MPI_Type_free_keyval(&key) && key == MPI_KEYVAL_INVALID);
    CHECK(!MPI_Type_set_name(MPI_INT, "whole") && !MPI_Type_get_name(MPI_INT, name, &length) && !strcmp(name, "whole"));
}

static MPI_Datatype type;
static const int numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};

/* Whether `type` picks these of the numbers, a digit each. */
static int picks(const char *expected) {
    int packed[10];
    char digits[11] = "";
    MPI_Count position = 0;
    MPI_Type_commit(&type);
    MPI_Pack_c(numbers, 1, type, packed, sizeof packed, &position, WORLD);
    for (int i = 0; i < position / 4; i++) digits[i] = '0' + packed[i];
    return !strcmp(digits, expected);
}

#define COUNTS(...) (MPI_Count[]){__VA_ARGS__}

static void constructors(void) {
    int cyclic[] = {MPI_DISTRIBUTE_CYCLIC}, two[] = {2}, integers[3];
    MPI_Datatype ints[] = {MPI_INT, MPI_INT}, part;
    CHECK(!MPI_Type_contiguous_c(3, MPI_INT, &type) && picks("012"));
    CHECK(!MPI_Type_vector_c(2, 2, 5, MPI_INT, &type) && picks("0156"));
    CHECK(!MPI_Type_indexed_c(2, COUNTS(1, 2), COUNTS(7, 3), MPI_INT, &type) && picks("734"));
    CHECK(!MPI_Type_create_hindexed_c(2, COUNTS(1, 2), COUNTS(8, 20), MPI_INT, &type) && picks("256"));
    CHECK(!MPI_Type_create_indexed_block_c(2, 2, COUNTS(8, 1), MPI_INT, &type) && picks("8912"));
    CHECK(!MPI_Type_create_hindexed_block_c(2, 2, COUNTS(16, 0), MPI_INT, &type) && picks("4501"));
    CHECK(!MPI_Type_create_struct_c(2, COUNTS(2, 1), COUNTS(4, 36), ints, &type) && picks("129"));
    CHECK(!MPI_Type_create_struct(2, (int[]){1, 2}, (MPI_Aint[]){32, 0}, ints, &type) && picks("801"));
    CHECK(!MPI_Type_create_subarray_c(2, COUNTS(2, 5), COUNTS(2, 1), COUNTS(0, 3), MPI_ORDER_C, MPI_INT, &type));
    CHECK(picks("38"));
    CHECK(!MPI_Type_create_darray(2, 1, 1, (int[]){9}, cyclic, two, two, MPI_ORDER_C, MPI_INT, &type) && picks("2367"));
    CHECK(!MPI_Type_create_darray_c(2, 0, 1, COUNTS(9), cyclic, two, two, MPI_ORDER_C, MPI_INT, &type));
    CHECK(picks("01458"));
    MPI_Type_vector(2, 1, 3, MPI_INT, &type);
    MPI_Type_get_contents(type, 3, 0, 1, integers, NULL, &part);
    CHECK(integers[0] == 2 && integers[1] == 1 && integers[2] == 3 && part == MPI_INT);

    MPI_Aint low, extent;
    MPI_Count from, bytes;
    MPI_Type_create_resized_c(type, -4, 32, &type);
    CHECK(!MPI_Type_get_extent(type, &low, &extent) && low == -4 && extent == 32);
    CHECK(!MPI_Type_get_true_extent(type, &low, &extent) && low == 0 && extent == 16);
    CHECK(!MPI_Type_get_extent_c(type, &from, &bytes) && from == -4 && bytes == 32);
    CHECK(!MPI_Type_get_true_extent_c(type, &from, &bytes) && from == 0 && bytes == 16);
    CHECK(!MPI_Type_get_extent_x(type, &from, &bytes) && from == -4 && bytes == 32);
    CHECK(!MPI_Type_get_true_extent_x(type, &from, &bytes) && from == 0 && bytes == 16);
    CHECK(!MPI_Type_create_f90_complex(15, MPI_UNDEFINED, &type) && !MPI_Type_size_x(type, &bytes) && bytes == 16);
}

static void packing(void) {
    const char *external = "external32";
    unsigned char bytes[8];
    int got[2] = {0, 0}, small = 0;
    MPI_Aint medium = 0;
    MPI_Count large = 0;
    CHECK(!MPI_Unpack(numbers + 3, 8, &small, got, 2, MPI_INT, WORLD) && small == 8 && got[1] == 4);
    CHECK(!MPI_Unpack_c(numbers + 5, 8, &large, got, 2, MPI_INT, WORLD) && large == 8 && got[1] == 6);
    CHECK(!MPI_Reduce_local_c(numbers + 1, got, 2, MPI_INT, MPI_SUM) && got[0] == 6 && got[1] == 8);
    CHECK(!MPI_Pack_size(3, MPI_INT, WORLD, &small) && small == 12);
    CHECK(!MPI_Pack_size_c(1ll << 32, MPI_INT, WORLD, &large) && large == 1ll << 34);

    CHECK(!MPI_Pack_external(external, numbers + 7, 1, MPI_INT, bytes, 8, &medium) && medium == 4 && bytes[3] == 7);
    large = 4;
    CHECK(!MPI_Pack_external_c(external, numbers + 9, 1, MPI_INT, bytes, 8, &large) && large == 8 && bytes[7] == 9);
    CHECK(!MPI_Unpack_external(external, bytes, 8, &medium, got, 1, MPI_INT) && medium == 8 && got[0] == 9);
    large = 0;
    CHECK(!MPI_Unpack_external_c(external, bytes, 8, &large, got, 2, MPI_INT) && got[0] == 7 && got[1] == 9);
    CHECK(!MPI_Pack_external_size(external, 3, MPI_LONG_DOUBLE, &medium) && medium == 48);
    CHECK(!MPI_Pack_external_size_c(external, 3, MPI_SHORT, &large) && large == 6);
}

static void subtract(void *in, void *inout, int *count, MPI_Datatype *of) {
    CHECK(*of == MPI_INT);
    for (int i = 0; i < *count; i++) ((int *)inout)[i] = ((int *)in)[i] - ((int *)inout)[i];
}

static void older_forms(void) {
    int key, flag, *value, in = 10, inout = 3;
    CHECK(!MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, &key, NULL) && !MPI_Attr_put(WORLD, key, &in));
    CHECK(!MPI_Attr_get(WORLD, key, &value, &flag) && flag && value == &in);

    MPI_Status status;
    MPI_Count count;
    CHECK(!MPI_Status_set_elements_x(&status, MPI_INT, 5000000000));
    CHECK(!MPI_Get_elements_x(&status, MPI_INT, &count) && count == 5000000000);

    MPI_Op op;
    CHECK(!MPI_Op_create(subtract, 0, &op) && !MPI_Reduce_local(&in, &inout, 1, MPI_INT, op) && inout == 7);
}

CASES(CASE(environment), CASE(handles), CASE(groups), CASE(attributes), CASE(constructors), CASE(packing),
      CASE(older_forms))
