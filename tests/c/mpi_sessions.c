/* Sessions. The argument is a script: `(` and `)` open and close a session, `[` and `]` the world, `s` uses the
 * latest open session, `e` makes mistakes with it, `f` leaves a freed send to it,
 * and `w` uses the world. MISTAKE in the environment has `s` make one under MPI_ERRORS_ABORT. */
#include <unistd.h>

#include "mpi_check.h"

static int heard;
static MPI_Session heard_of;

static void hear(MPI_Session *session, int *code, ...) { heard = class_of(*code), heard_of = *session; }

/* Whether a key's value begins so. It frees the info. */
static int begins(MPI_Info info, const char *key, const char *start) {
    char value[100];
    int length = sizeof value, found;
    MPI_Info_get_string(info, key, &length, value, &found);
    MPI_Info_free(&info);
    return found && !strncmp(value, start, strlen(start));
}

static MPI_Session opened(void) {
    MPI_Session session;
    MPI_Errhandler handler;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_memory_alloc_kinds", "tape,mpi:alloc_mem,system:odd");
    MPI_Session_create_errhandler(hear, &handler);
    MPI_Info_set(info, "thread_level", "many");
    FAILS(MPI_ERR_INFO_VALUE, MPI_Session_init(info, handler, &session));
    CHECK(heard == MPI_ERR_INFO_VALUE && heard_of == MPI_SESSION_NULL);
    MPI_Info_delete(info, "thread_level");
    if (MPI_Session_init(info, handler, &session)) exit(3);
    MPI_Errhandler_free(&handler);
    MPI_Info_free(&info);
    return session;
}

static void add_up(MPI_Comm comm) {
    int sum;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(sum == ranks * (ranks - 1) / 2);
}

static void use(MPI_Session session, const char *level) {
    int count;
    MPI_Info info;
    MPI_Session_get_info(session, &info);
    CHECK(begins(info, "thread_level", level));
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
    CHECK(count == 2);
    for (int i = 0; i < count; i++) {
        char name[MPI_MAX_PSET_NAME_LEN], size[12];
        int length = 0;
        MPI_Group group;
        MPI_Comm comm, copy;
        MPI_Session_get_nth_pset(session, MPI_INFO_NULL, i, &length, NULL);
        MPI_Session_get_nth_pset(session, MPI_INFO_NULL, i, &length, name);
        CHECK(!strcmp(name, i ? "mpi://SELF" : "mpi://WORLD") && length == (int)strlen(name) + 1);
        MPI_Group_from_session_pset(session, name, &group);
        MPI_Comm_create_from_group(group, "org.example.test", MPI_INFO_NULL, MPI_ERRORS_ABORT, &comm);
        MPI_Comm_dup(comm, &copy);
        add_up(copy);
        if (getenv("MISTAKE")) MPI_Barrier(copy), MPI_Send(NULL, 0, MPI_INT, 7, 0, copy);
        CHECK(ranks == (i ? 1 : 3));
        sprintf(size, "%d", ranks);
        MPI_Session_get_pset_info(session, name, &info);
        CHECK(begins(info, "mpi_size", size));
        MPI_Comm_get_info(copy, &info);
        CHECK(begins(info, "mpi_memory_alloc_kinds", "mpi:alloc_mem,mpi,system"));
        MPI_Comm_free(&copy);
        MPI_Comm_free(&comm);
        MPI_Group_free(&group);
    }
}

static void err(MPI_Session session) {
    MPI_Group group;
    MPI_Errhandler handler;
    FAILS(MPI_ERR_ARG, MPI_Group_from_session_pset(session, "mpi://MOON", &group));
    CHECK(heard == MPI_ERR_ARG && heard_of == session && group == MPI_GROUP_NULL);
    MPI_Session_get_errhandler(session, &handler);
    MPI_Session_set_errhandler(session, MPI_ERRORS_RETURN);
    MPI_Session_call_errhandler(session, MPI_ERR_TAG);
    CHECK(heard == MPI_ERR_ARG);
    MPI_Session_set_errhandler(session, handler);
    MPI_Errhandler_free(&handler);
    MPI_Session_call_errhandler(session, MPI_ERR_TAG);
    CHECK(heard == MPI_ERR_TAG);
}

enum { N = 1 << 18 };
static int message[N];

static void leave_a_send_behind(MPI_Session session) {
    MPI_Group group;
    MPI_Comm comm;
    MPI_Request request;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    if (rank == 0) {
        message[N - 1] = 42;
        MPI_Isend(message, N, MPI_INT, 1, 0, comm, &request);
        MPI_Request_free(&request);
    } else if (rank == 1) {
        usleep(50000);
        MPI_Recv(message, N, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
        CHECK(message[N - 1] == 42);
    }
}

int main(int argc, char **argv) {
    MPI_Session sessions[4];
    int open = 0, flags[2], started = 0, ended = 0;
    CHECK(argc == 2);
    /* MPI_Init, if it comes first, decides that no locks are taken. */
    const char *level = argv[1][0] == '[' ? "MPI_THREAD_SERIALIZED" : "MPI_THREAD_MULTIPLE";
    for (const char *step = argv[1]; *step; step++) {
        if (*step == '(') sessions[open++] = opened();
        if (*step == ')') CHECK(!MPI_Session_finalize(&sessions[--open]) && sessions[open] == MPI_SESSION_NULL);
        if (*step == '[') started = !MPI_Init(NULL, NULL);
        if (*step == ']') ended = !MPI_Finalize();
        if (*step == 's') use(sessions[open - 1], level);
        if (*step == 'e') err(sessions[open - 1]);
        if (*step == 'f') leave_a_send_behind(sessions[open - 1]);
        if (*step == 'w') add_up(WORLD);
        MPI_Initialized(&flags[0]);
        MPI_Finalized(&flags[1]);
        CHECK(flags[0] == started && flags[1] == ended);
    }
    message[N - 1] = 0;
    return 0;
}
