/* How a native program starts and ends, its priorities on a real link, and its mistakes. The first argument says which. */
#include <nm_mcast_interface.h>
#include <nm_mpi_nmad.h>
#include <unistd.h>

#include "mpi_check.h"

#define OK(call) CHECK((call) == NM_ESUCCESS)
#define REFUSED(call) CHECK((call) == -NM_EINVAL)

static nm_session_t session;

static nm_gate_t gate_of(int peer) {
    nm_gate_t gate;
    OK(nm_launcher_get_gate(peer, &gate));
    return gate;
}

static void swap_numbers(nm_gate_t to, nm_gate_t from, int ours, int expected) {
    int theirs = -1;
    OK(nm_sr_send(session, to, 1, &ours, sizeof ours));
    OK(nm_sr_recv(session, from, 1, &theirs, sizeof theirs));
    CHECK(theirs == expected);
}

/* N and M start the native interface and MPI, n and m end them. After each step, whichever is open must work. */
static void in_order(const char *steps) {
    int has_native = 0, has_mpi = 0, sum;
    for (const char *step = steps; *step; step++) {
        if (*step == 'N') has_native = !nm_launcher_init(NULL, NULL);
        if (*step == 'M') has_mpi = !MPI_Init(NULL, NULL);
        if (*step == 'n') has_native = nm_launcher_exit();
        if (*step == 'm') has_mpi = MPI_Finalize();
        if (has_native) {
            CHECK(!nm_launcher_get_rank(&rank) && !nm_launcher_get_size(&ranks));
            next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
            OK(nm_launcher_session_open(&session, "order"));
            swap_numbers(gate_of(next), gate_of(previous), rank, previous);
            OK(nm_launcher_session_close(session));
        }
        if (has_mpi) {
            MPI_Comm_size(WORLD, &ranks);
            MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, WORLD);
            CHECK(sum == ranks);
        }
    }
    CHECK(!has_native && !has_mpi);
}

/* Two jobs of one, which pass their URLs through pipes. */
static void wired(void) {
    int pipes[2][2];
    char theirs[256] = "";
    const char *ours;
    nm_gate_t gate;
    CHECK(!pipe(pipes[0]) && !pipe(pipes[1]));
    rank = fork() == 0;
    OK(nm_session_create(&session, "wired"));
    OK(nm_session_init(session, NULL, NULL, &ours));
    CHECK(write(pipes[rank][1], ours, strlen(ours)) > 0 && read(pipes[!rank][0], theirs, sizeof theirs - 1) > 0);
    CHECK(!nm_session_connect(session, &gate, ours) && gate == nm_launcher_self_gate());
    OK(nm_session_connect(session, &gate, theirs));
    swap_numbers(gate, gate, rank, !rank);
    OK(nm_session_destroy(session));
    printf("%s is done\n", rank ? "the child" : "the parent");
    fflush(stdout);
    /* The child's end of its pipe closes as it exits. */
    if (rank == 0) CHECK(!close(pipes[1][1]) && read(pipes[1][0], theirs, 1) == 0);
}

/* Prints how much of a backlog comes before an urgent message, whose receiver is away until all have been posted. */
static void overtaking(int len, int backlog) {
    nm_sr_request_t *requests = calloc(backlog + 1, sizeof *requests), *ended;
    char *bytes = calloc(backlog + 1, len);
    int *is_posted;
    MPI_Win window;
    MPI_Aint size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Win_allocate_shared(rank ? 0 : sizeof(int), 1, MPI_INFO_NULL, WORLD, &is_posted, &window);
    MPI_Win_shared_query(window, 0, &size, &(int){0}, &is_posted);
    OK(nm_session_open(&session, "overtaking"));
    if (rank == 0) *is_posted = 0;
    for (int tag = 0; tag <= backlog && rank == 1; tag++) {
        OK(nm_sr_irecv(session, gate_of(0), tag, bytes + (size_t)tag * len, len, &requests[tag]));
        OK(nm_sr_request_set_completion_queue(session, &requests[tag]));
    }
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
        for (int tag = 0; tag <= backlog; tag++) {
            OK(nm_sr_send_init(session, &requests[tag]));
            OK(nm_sr_send_pack_contiguous(session, &requests[tag], bytes, len));
            OK(nm_sr_send_set_priority(session, &requests[tag], tag == backlog));
            OK(nm_sr_send_isend(session, &requests[tag], gate_of(1), tag));
        }
        __atomic_store_n(is_posted, 1, __ATOMIC_RELEASE);
        for (int tag = 0; tag <= backlog; tag++) OK(nm_sr_swait(session, &requests[tag]));
    } else {
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, WORLD);
        while (!__atomic_load_n(is_posted, __ATOMIC_ACQUIRE)) usleep(1000);
        for (int place = 0; place <= backlog; place++) {
            while (nm_sr_recv_success(session, &ended)) continue;
            if (ended == &requests[backlog]) printf("%d\n", place);
        }
    }
    MPI_Win_free(&window);
    MPI_Finalize();
}

static void mistakes(void) {
    nm_sr_request_t send = NM_SR_REQUEST_NULL, receive;
    nm_session_t twin;
    nm_gate_t gate;
    struct nm_data_s data = {0};
    int out[2] = {1, 2}, in[2] = {0, 0};
    CHECK(nm_launcher_get_rank(&rank) < 0 && nm_launcher_exit() < 0);
    OK(nm_launcher_init(NULL, NULL));
    OK(nm_session_open(&session, "mistakes"));
    nm_gate_t self = nm_launcher_self_gate();
    REFUSED(nm_session_open(&twin, "mistakes"));
    REFUSED(nm_launcher_get_gate(1, &gate));
    CHECK(nm_session_connect(session, &gate, "a") < 0);
    REFUSED(nm_sr_swait(session, &send));
    REFUSED(nm_sr_isend(session, NM_ANY_GATE, 1, out, 8, &send));
    REFUSED(nm_sr_isend(NULL, self, 1, out, 8, &send));
    REFUSED(nm_sr_isend(session, self, 1, NULL, 8, &send));
    REFUSED(nm_sr_isend_data(session, self, 1, &data, &send));
    REFUSED(nm_sr_swait(session, &send));
    CHECK(!nm_sr_send_pack_contiguous(session, &send, out, 8) && !nm_sr_send_header(session, &send, 9));
    REFUSED(nm_sr_send_isend(session, &send, self, 1));

    /* None of those has sent anything, or disturbed the order. */
    OK(nm_sr_isend(session, self, 1, out, 8, &send));
    REFUSED(nm_sr_send_isend(session, &send, self, 1));
    REFUSED(nm_sr_rwait(session, &send));
    OK(nm_sr_irecv(session, self, 1, in, 4, &receive));
    CHECK(nm_sr_rwait(session, &receive) == -NM_ETRUNCATED && in[0] == 1 && in[1] == 0);
    REFUSED(nm_sr_recv_unpack_contiguous(session, &receive, in, 8));

    nm_comm_t world = nm_comm_world("world");
    nm_mcast_service_t service = nm_mcast_init(world);
    nm_data_null_build(&data);
    REFUSED(nm_mcast_send(service, world, (int[]){0, 1}, NULL, 2, 1, &data, 0, NM_COLL_TREE_DEFAULT));
    REFUSED(nm_mcast_send(service, world, (int[]){0}, NULL, 1, 1, &data, 0, 99));
    REFUSED(nm_coll_bcast(world, 1, in, 4, 1));
    CHECK(!nm_comm_destroy(world) && nm_comm_rank(world) == -1);
    OK(nm_launcher_exit());
}

int main(int argc, char **argv) {
    CHECK(argc > 1);
    if (!strcmp(argv[1], "wired")) wired();
    else if (!strcmp(argv[1], "mistakes")) mistakes();
    else if (!strcmp(argv[1], "overtaking")) overtaking(atoi(argv[2]), atoi(argv[3]));
    else in_order(argv[1]);
    return 0;
}
