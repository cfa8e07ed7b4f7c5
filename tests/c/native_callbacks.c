/* Native callbacks that wait, nest, free things, or run as the job ends. The argument says which. */
#include <nm_mcast_interface.h>
#include <nm_mpi_nmad.h>
#include <nm_rpc_interface.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mpi_check.h"

#define OK(call) CHECK((call) == NM_ESUCCESS)
#define UNUSED __attribute__((unused))
#define CALLBACK(name) static void name(UNUSED nm_sr_event_t event, UNUSED const nm_sr_event_info_t *info, UNUSED void *ref)

enum { LONG = 1 << 20, PAUSE = 50000 };

static nm_session_t session;
static char out[LONG] = {42}, in[LONG];
static atomic_int begun, ended;

static nm_gate_t gate_of(int peer) {
    nm_gate_t gate;
    OK(nm_launcher_get_gate(peer, &gate));
    return gate;
}

static struct nm_data_s *long_message(void) {
    static struct nm_data_s data;
    nm_data_contiguous_build(&data, out, LONG);
    return &data;
}

static void progress_until(atomic_int *count, int goal) {
    while (*count < goal) OK(nm_sr_progress(session));
}

static void send_to_self_then(nm_sr_request_t *request, nm_sr_event_notifier_t then) {
    OK(nm_sr_send_init(session, request));
    OK(nm_sr_request_monitor(session, request, NM_SR_EVENT_FINALIZED, then));
    OK(nm_sr_send_isend(session, request, gate_of(rank), 9));
}

CALLBACK(count) { ended++; }

CALLBACK(give_buffer) { OK(nm_sr_recv_unpack_contiguous(session, info->req.p_request, in, LONG)); }

static void read_header(nm_rpc_token_t token) {
    char first;
    OK(nm_rpc_recv_header(token, &first, 1));
    ended += first == 42;
}

static void leaving(void) {
    static nm_sr_request_t request;
    if (rank == 0) {
        usleep(PAUSE);
        OK(nm_rpc_send(session, gate_of(1), 2, out, 1, NULL));
        OK(nm_sr_send(session, gate_of(1), 1, out, LONG));
        return;
    }
    CHECK(nm_rpc_register(session, 2, NM_TAG_MASK_FULL, read_header, NULL, NULL) != NULL);
    OK(nm_sr_recv_init(session, &request));
    OK(nm_sr_request_monitor(session, &request, NM_SR_EVENT_RECV_DATA, give_buffer));
    OK(nm_sr_recv_irecv(session, &request, gate_of(0), 1, NM_TAG_MASK_FULL));
    OK(nm_launcher_exit());
    exit(in[0] != 42 || ended != 1);
}

CALLBACK(poll_and_wait) {
    static int depth;
    CHECK(++depth <= 64);
    nm_sr_request_t tested, awaited;
    OK(nm_sr_progress(session));
    send_to_self_then(&tested, count);
    while (nm_sr_stest(session, &tested) == -NM_EAGAIN) continue;
    send_to_self_then(&awaited, count);
    OK(nm_sr_swait(session, &awaited));
    depth--;
}

static void nesting(void) {
    static nm_sr_request_t requests[2000];
    for (int i = 0; i < LENGTH(requests); i++) send_to_self_then(&requests[i], poll_and_wait);
    progress_until(&ended, 2 * LENGTH(requests));
}

CALLBACK(unmap) { munmap(info->req.p_request, sizeof(nm_sr_request_t)); }

static void freeing(void) {
    for (int round = 0; round < 4; round++) {
        int waits = round % 2, is_cut = round / 2, code;
        nm_sr_request_t *request = mmap(NULL, sizeof *request, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        nm_sr_request_t send;
        OK(nm_sr_irecv(session, gate_of(0), 1, in, LONG - is_cut, request));
        OK(nm_sr_request_monitor(session, request, NM_SR_EVENT_FINALIZED, unmap));
        OK(nm_sr_isend(session, gate_of(0), 1, out, LONG, &send));
        do code = waits ? nm_sr_rwait(session, request) : nm_sr_rtest(session, request);
        while (code == -NM_EAGAIN);
        CHECK(code == (is_cut ? -NM_ETRUNCATED : NM_ESUCCESS));
        OK(nm_sr_swait(session, &send));
    }
}

static void take_last_call(nm_rpc_token_t token) {
    OK(nm_rpc_irecv_body(token, in, LONG));
    OK(nm_rpc_unregister(nm_rpc_get_service(token)));
}

static void ask_service(nm_rpc_token_t token) {
    CHECK(nm_rpc_service_get_ref(nm_rpc_get_service(token)) == in && in[0] == 42);
    ended++;
}

static void unregistering(void) {
    nm_rpc_register(session, 1, NM_TAG_MASK_FULL, take_last_call, ask_service, in);
    OK(nm_rpc_send(session, gate_of(0), 1, out, 1, long_message()));
    progress_until(&ended, 1);
}

static void dawdle(UNUSED nm_rpc_token_t token) {
    begun++;
    usleep(PAUSE);
    ended++;
}

CALLBACK(dawdle_at_event) { dawdle(NULL); }

static struct nm_sr_monitor_s monitor = {
    .p_notifier = dawdle_at_event, .event_mask = NM_SR_EVENT_RECV_UNEXPECTED, .tag = 1, .tag_mask = NM_TAG_MASK_FULL};

/* The progress thread runs the callbacks. */
static void removing(void) {
    nm_sr_request_t send;
    OK(nm_sr_session_monitor_set(session, &monitor));
    OK(nm_sr_isend(session, gate_of(0), 1, out, 1, &send));
    while (begun < 1) usleep(100);
    OK(nm_sr_session_monitor_remove(session, &monitor));
    CHECK(ended == 1);
    nm_rpc_service_t service = nm_rpc_register(session, 1, NM_TAG_MASK_FULL, dawdle, NULL, NULL);
    while (begun < 2) usleep(100);
    OK(nm_rpc_unregister(service));
    CHECK(ended == 2);
    OK(nm_sr_swait(session, &send));
}

static void reopening(void) {
    nm_sr_request_t send, *completed;
    OK(nm_sr_isend(session, gate_of(0), 2, out, 1, &send));
    OK(nm_sr_request_set_completion_queue(session, &send));
    OK(nm_sr_swait(session, &send));
    OK(nm_sr_session_monitor_set(session, &monitor));
    nm_rpc_service_t service = nm_rpc_register(session, 1, NM_TAG_MASK_FULL, dawdle, NULL, NULL);
    OK(nm_session_destroy(session));
    OK(nm_session_open(&session, "callbacks"));
    OK(nm_sr_send(session, gate_of(0), 1, out, 1));
    for (int i = 0; i < 10; i++) CHECK(nm_sr_send_success(session, &completed) == -NM_EAGAIN);
    CHECK(begun == 0);
    OK(nm_rpc_unregister(service));
}

CALLBACK(ask_and_wait) {
    OK(nm_sr_send(session, gate_of(1), 1, out, 1));
    OK(nm_sr_recv(session, gate_of(1), 2, in, 1));
}

/* Rank 0's callback runs within MPI_Wait, and waits for what rank 1 sends after the collective. */
static void beside_a_collective(void) {
    MPI_Request sum;
    nm_sr_request_t send;
    MPI_Init(NULL, NULL);
    if (rank == 1) OK(nm_sr_recv(session, gate_of(0), 1, in, 1));
    MPI_Iallreduce(MPI_IN_PLACE, out, LONG / sizeof(int), MPI_INT, MPI_SUM, WORLD, &sum);
    if (rank == 0) send_to_self_then(&send, ask_and_wait);
    MPI_Wait(&sum, MPI_STATUS_IGNORE);
    OK(rank == 0 ? nm_sr_swait(session, &send) : nm_sr_send(session, gate_of(0), 2, out, 1));
    CHECK(out[0] == 84);
    MPI_Finalize();
}

/* Rank 1 relays to rank 2 before its first native call. */
static int relaying(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    if (rank == 1) MPI_Barrier(WORLD);
    nm_comm_t comm = nm_mpi_comm(WORLD);
    if (rank == 0) OK(nm_mcast_send(nm_mcast_init(comm), comm, (int[]){1, 2}, NULL, 2, 1, long_message(), 0, NM_COLL_TREE_CHAIN));
    else CHECK(!nm_sr_recv(nm_comm_get_session(comm), gate_of(0), 1, in, LONG) && in[0] == 42);
    if (rank != 1) MPI_Barrier(WORLD);
    return MPI_Finalize();
}

int main(int argc, char **argv) {
    CHECK(argc > 1);
    if (!strcmp(argv[1], "relaying")) return relaying();
    OK(nm_launcher_init(NULL, NULL));
    OK(nm_launcher_get_rank(&rank));
    OK(nm_session_open(&session, "callbacks"));
    if (!strcmp(argv[1], "leaving")) leaving();
    else if (!strcmp(argv[1], "nesting")) nesting();
    else if (!strcmp(argv[1], "freeing")) freeing();
    else if (!strcmp(argv[1], "unregistering")) unregistering();
    else if (!strcmp(argv[1], "removing")) removing();
    else if (!strcmp(argv[1], "reopening")) reopening();
    else if (!strcmp(argv[1], "beside_a_collective")) beside_a_collective();
    else return 2;
    return nm_launcher_exit();
}
