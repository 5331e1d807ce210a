/* The tool information interface, from before MPI_Init until after MPI_Finalize. It needs two ranks. */
#include "check.h"

#define GIVES(code, call) CHECK((call) == (code))
#define OK(call) GIVES(MPI_SUCCESS, call)

static MPI_T_cvar_handle control(const char *name, MPI_Datatype expected, MPI_T_enum *choices) {
    MPI_T_cvar_handle handle;
    MPI_Datatype datatype;
    char found[64];
    int index, count, length = sizeof found;
    OK(MPI_T_cvar_get_index(name, &index));
    OK(MPI_T_cvar_get_info(index, found, &length, NULL, &datatype, choices, NULL, NULL, NULL, NULL));
    CHECK(!strcmp(name, found) && length == (int)strlen(name) + 1 && datatype == expected);
    OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    CHECK(count == (datatype == MPI_CHAR ? 2048 : 1));
    return handle;
}

static void set_controls(const char *transport) {
    MPI_T_enum choices;
    MPI_T_cvar_handle handle = control("pml_ob1_buffering", MPI_INT, &choices);
    unsigned long long credit;
    char text[2048];
    int number, length = 3;
    OK(MPI_T_enum_get_info(choices, &number, NULL, NULL));
    CHECK(number == 2);
    OK(MPI_T_enum_get_item(choices, 1, &number, text, &length));
    CHECK(number == 1 && !strcmp(text, "tr"));
    GIVES(MPI_T_ERR_INVALID_INDEX, MPI_T_enum_get_item(choices, 2, &number, text, &length));
    OK(MPI_T_cvar_handle_free(&handle));
    GIVES(MPI_T_ERR_INVALID_HANDLE, MPI_T_cvar_read(handle, &number));

    OK(MPI_T_cvar_read(control("pml_ob1_credit", MPI_UNSIGNED_LONG_LONG, NULL), &credit));
    CHECK(credit == 300 << 10);
    GIVES(MPI_T_ERR_INVALID, MPI_T_cvar_write(control("mpi_lanes", MPI_INT, NULL), &(int){-1}));
    handle = control("btl", MPI_CHAR, NULL);
    OK(MPI_T_cvar_write(handle, transport));
    GIVES(MPI_T_ERR_INVALID, MPI_T_cvar_write(handle, "pigeon"));
    OK(MPI_T_cvar_read(handle, text));
    CHECK(!strcmp(text, transport));
}

static void categories(void) {
    int count, controls, meters, index, members[256], sizes[4];
    OK(MPI_T_category_get_num(&count));
    OK(MPI_T_cvar_get_num(&controls));
    OK(MPI_T_pvar_get_num(&meters));
    for (index = 0; index < count; index++) {
        OK(MPI_T_category_get_info(index, NULL, NULL, NULL, NULL, &sizes[0], &sizes[1], &sizes[2]));
        OK(MPI_T_category_get_num_events(index, &sizes[3]));
        OK(MPI_T_category_get_events(index, 256, members));
        controls -= sizes[0], meters -= sizes[1];
    }
    CHECK(!controls && !meters && !sizes[3]);
    char name[64];
    OK(MPI_T_category_get_index("pml", &index));
    OK(MPI_T_category_get_categories(index, 1, &index));
    OK(MPI_T_category_get_cvars(index, 256, members));
    OK(MPI_T_cvar_get_index("pml_ob1_priority", &count));
    CHECK(members[0] == count);
    OK(MPI_T_category_get_pvars(index, 256, members));
    OK(MPI_T_pvar_get_info(members[0], name, &(int){64}, NULL, &count, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
    CHECK(!strcmp(name, "pml_ob1_posted_recvq_length") && count == MPI_T_PVAR_CLASS_LEVEL);
    OK(MPI_T_category_changed(&count));
    CHECK(count == 0);
}

static void events(void) {
    MPI_T_event_registration none = NULL;
    MPI_T_source_order order;
    MPI_Count first, second;
    MPI_Info info;
    int number;
    OK(MPI_T_source_get_num(&number));
    OK(MPI_T_source_get_info(number - 1, NULL, NULL, NULL, NULL, &order, &first, &second, &info));
    CHECK(order == MPI_T_SOURCE_ORDERED && first == 1000000000 && MPI_Info_free(&info) == MPI_SUCCESS);
    OK(MPI_T_source_get_timestamp(0, &first));
    usleep(10);
    OK(MPI_T_source_get_timestamp(0, &second));
    OK(MPI_T_event_get_num(&number));
    CHECK(second > first && number == 0);
    GIVES(MPI_T_ERR_INVALID_NAME, MPI_T_event_get_index("any", &number));
    GIVES(MPI_T_ERR_INVALID_INDEX, MPI_T_event_get_info(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0));
    GIVES(MPI_T_ERR_INVALID_INDEX, MPI_T_event_handle_alloc(0, NULL, info, &none));
    int codes[] = {
        MPI_T_event_handle_set_info(none, info),
        MPI_T_event_handle_get_info(none, &info),
        MPI_T_event_register_callback(none, MPI_T_CB_REQUIRE_NONE, info, NULL, NULL),
        MPI_T_event_callback_set_info(none, MPI_T_CB_REQUIRE_NONE, info),
        MPI_T_event_callback_get_info(none, MPI_T_CB_REQUIRE_NONE, &info),
        MPI_T_event_set_dropped_handler(none, NULL),
        MPI_T_event_handle_free(none, NULL, NULL),
        MPI_T_event_read(NULL, 0, &number),
        MPI_T_event_copy(NULL, &number),
        MPI_T_event_get_timestamp(NULL, &first),
        MPI_T_event_get_source(NULL, &number),
    };
    for (size_t i = 0; i < sizeof codes / sizeof *codes; i++) CHECK(codes[i] == MPI_T_ERR_INVALID_HANDLE);
}

static MPI_T_pvar_session session;

static MPI_T_pvar_handle meter(const char *name, int class) {
    MPI_T_pvar_handle handle;
    int index, count;
    OK(MPI_T_pvar_get_index(name, class, &index));
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    return handle;
}

static unsigned long long shown(MPI_T_pvar_handle handle) {
    unsigned long long value;
    OK(MPI_T_pvar_read(session, handle, &value));
    return value;
}

static void swap(int bytes) {
    static char out[1 << 20], in[1 << 20];
    MPI_Sendrecv(out, bytes, MPI_BYTE, 1 - rank, 9, in, bytes, MPI_BYTE, 1 - rank, 9, WORLD, MPI_STATUS_IGNORE);
}

static void queues(void) {
    MPI_T_pvar_handle posted = meter("pml_ob1_posted_recvq_length", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle unexpected = meter("pml_ob1_unexpected_msgq_length", MPI_T_PVAR_CLASS_LEVEL);
    MPI_Request requests[5];
    for (int i = 0; i < 2; i++) MPI_Irecv(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_SELF, &requests[i]);
    for (int i = 2; i < 5; i++) MPI_Issend(NULL, 0, MPI_BYTE, 0, i, MPI_COMM_SELF, &requests[i]);
    MPI_Probe(0, 4, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK(shown(posted) == 2 && shown(unexpected) >= 3);
    CHECK(shown(meter("pml_ob1_pending_sends", MPI_T_PVAR_CLASS_LEVEL)) >= 3);
    for (int i = 0; i < 2; i++) MPI_Send(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_SELF);
    for (int i = 2; i < 5; i++) MPI_Recv(NULL, 0, MPI_BYTE, 0, i, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Waitall(5, requests, MPI_STATUSES_IGNORE);
    CHECK(shown(posted) == 0);
    GIVES(MPI_T_ERR_PVAR_NO_STARTSTOP, MPI_T_pvar_stop(session, posted));
    GIVES(MPI_T_ERR_PVAR_NO_WRITE, MPI_T_pvar_reset(session, posted));
    OK(MPI_T_pvar_handle_free(session, &posted));
    CHECK(posted == MPI_T_PVAR_HANDLE_NULL);
}

/* The argument is the transport to choose. */
int main(int argc, char **argv) {
    unsigned long long bytes = 40;
    int provided, uses_sm = !strcmp(argv[argc - 1], "sm");
    GIVES(MPI_T_ERR_NOT_INITIALIZED, MPI_T_cvar_get_num(&provided));
    OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided));
    CHECK(provided == MPI_THREAD_MULTIPLE);
    set_controls(argv[argc - 1]);
    categories();
    events();
    OK(MPI_T_pvar_session_create(&session));
    MPI_T_pvar_handle used = meter(uses_sm ? "btl_sm_bytes_sent" : "btl_ofi_bytes_sent", MPI_T_PVAR_CLASS_AGGREGATE);
    MPI_T_pvar_handle idle = meter(uses_sm ? "btl_ofi_bytes_sent" : "btl_sm_bytes_sent", MPI_T_PVAR_CLASS_AGGREGATE);

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    GIVES(MPI_T_ERR_CVAR_SET_NEVER, MPI_T_cvar_write(control("mpi_lanes", MPI_INT, NULL), &(int){1}));
    swap(5);
    OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    swap(100), swap(1 << 20);
    OK(MPI_T_pvar_readreset(session, used, &bytes));
    CHECK(bytes == 100 + (1 << 20) && shown(used) == 0 && shown(idle) == 0);
    OK(MPI_T_pvar_write(session, used, &bytes));
    swap(7);
    OK(MPI_T_pvar_stop(session, used));
    swap(9);
    queues();
    MPI_Finalize();

    CHECK(shown(used) == bytes + 7);
    OK(MPI_T_pvar_reset(session, MPI_T_PVAR_ALL_HANDLES));
    CHECK(shown(used) == 0);
    OK(MPI_T_pvar_session_free(&session));
    GIVES(MPI_T_ERR_INVALID_SESSION, MPI_T_pvar_start(session, used));
    OK(MPI_T_finalize());
    GIVES(MPI_T_ERR_NOT_INITIALIZED, MPI_T_finalize());
    return 0;
}
