/* Sessions. The argument is a script: `s` uses two sessions, `i` is MPI_Init, `f` is MPI_Finalize, and a session is
 * open between `(` and `)`. */
#include "check.h"

static int handled;

static void on_error(MPI_Session *session, int *code, ...) {
    (void)session;
    handled = class_of(*code);
}

static MPI_Comm comm_of(MPI_Session session, const char *pset) {
    MPI_Group group;
    MPI_Comm comm;
    CHECK(!MPI_Group_from_session_pset(session, pset, &group));
    MPI_Comm_create_from_group(group, "tag", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    return comm;
}

/* Uses a session and closes it. The first rank only sends, so it may be gone long before the others have received. */
static void finish(MPI_Session session) {
    MPI_Comm comm = comm_of(session, "mpi://WORLD"), self;
    MPI_Info info;
    int value;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_pset_name", "mpi://SELF");
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_RESOURCE_GUIDED, 0, info, &self);
    CHECK(!MPI_Comm_size(self, &value) && value == 1);
    if (rank) usleep(20000);
    for (int i = 0; i < 200; i++) {
        value = rank ? -1 : i;
        MPI_Bcast(&value, 1, MPI_INT, 0, comm);
        CHECK(value == i);
    }
    MPI_Info_free(&info);
    MPI_Comm_free(&self);
    MPI_Comm_free(&comm);
    CHECK(!MPI_Session_finalize(&session) && session == MPI_SESSION_NULL);
}

static void two_sessions(void) {
    MPI_Session one, two;
    MPI_Errhandler handler, found;
    MPI_Info info;
    MPI_Group group;
    MPI_Session_create_errhandler(on_error, &handler);
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "many");
    CHECK(MPI_Session_init(info, handler, &one) && handled == MPI_ERR_INFO_VALUE && one == MPI_SESSION_NULL);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_FUNNELED");
    CHECK(!MPI_Session_init(info, handler, &one) && !MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &two));
    CHECK(!MPI_Session_get_info(one, &info) && info_says(info, "thread_level", "MPI_THREAD_FUNNELED"));
    CHECK(!MPI_Session_get_pset_info(one, "mpi://SELF", &info) && info_says(info, "mpi_size", "1"));

    int count, length = 0;
    char name[8];
    CHECK(!MPI_Session_get_num_psets(one, MPI_INFO_NULL, &count) && count == 2);
    CHECK(!MPI_Session_get_nth_pset(one, MPI_INFO_NULL, 0, &length, NULL) && length == sizeof "mpi://WORLD");
    length = sizeof name;
    CHECK(!MPI_Session_get_nth_pset(one, MPI_INFO_NULL, 1, &length, name) && !strcmp(name, "mpi://S"));
    CHECK(MPI_Group_from_session_pset(one, "mpi://NONE", &group) && handled == MPI_ERR_ARG);
    MPI_Session_set_errhandler(two, handler);
    CHECK(!MPI_Session_get_errhandler(two, &found) && found == handler);
    CHECK(!MPI_Session_call_errhandler(two, MPI_ERR_OTHER) && handled == MPI_ERR_OTHER);
    finish(one);
    finish(two);
}

int main(int argc, char **argv) {
    MPI_Session open = MPI_SESSION_NULL;
    for (const char *step = argv[argc - 1]; *step; step++) {
        if (*step == 's') two_sessions();
        if (*step == 'i') MPI_Init(NULL, NULL);
        if (*step == 'f') MPI_Finalize();
        if (*step == '(') MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &open);
        if (*step == ')') finish(open);
    }
    return 0;
}
