/* The native interface, within MPI. The first cases use it as StarPU does. */
#include <nm_mcast_interface.h>
#include <nm_mpi_nmad.h>
#include <nm_rpc_interface.h>
#include <pthread.h>
#include <semaphore.h>

#include "mpi_check.h"

#define OK(call) CHECK((call) == NM_ESUCCESS)

enum { LONG = 100000, DONE = 1 };
static const int COUNTS[] = {0, 1, 900, 6000, LONG};

static nm_session_t session;

static nm_gate_t gate_of(int peer) {
    nm_gate_t gate;
    OK(nm_mpi_nmad_dest(&session, &gate, WORLD, peer));
    return gate;
}

/* ---- A task runtime's transfers, which their last callbacks free. ---- */

static int unfinished;
static sem_t all_finished;
static piom_cond_t finished;

static void expect(int count) {
    unfinished = count;
    piom_cond_init(&finished, 0);
    sem_init(&all_finished, 0, 0);
}

static void finish_one(void) {
    if (__atomic_sub_fetch(&unfinished, 1, __ATOMIC_ACQ_REL) > 0) return;
    piom_cond_signal(&finished, DONE);
    sem_post(&all_finished);
}

/* With a progress thread, it makes no call. */
static void await_all(void) {
    if (!getenv("PIOM_DEDICATED")) piom_cond_wait(&finished, DONE);
    while (sem_wait(&all_finished)) continue;
    CHECK(piom_cond_test_locked(&finished, 0xffff) == DONE);
    piom_cond_destroy(&finished);
}

struct transfer {
    nm_sr_request_t request;
    nm_mcast_t multicast;
    nm_sr_event_t events;
    MPI_Datatype type;
    int64_t bytes;
    int *buffer;
    struct iovec parts[2];
};

static struct transfer *new_transfer(int *buffer) {
    struct transfer *transfer = calloc(1, sizeof *transfer);
    transfer->request = NM_SR_REQUEST_NULL;
    transfer->type = MPI_DATATYPE_NULL;
    transfer->buffer = buffer;
    return transfer;
}

static void free_transfer(void *ref) {
    struct transfer *transfer = ref;
    if (transfer->type != MPI_DATATYPE_NULL) {
        OK(nm_mpi_nmad_data_release(transfer->type));
        MPI_Type_free(&transfer->type);
    }
    memset(transfer, 0xee, sizeof *transfer);
    __asm__ volatile("" : : "r"(transfer) : "memory");
    free(transfer);
    finish_one();
}

/* Its length on the host, and then its buffer. */
static void describe_with_length(struct transfer *transfer, struct nm_data_s *data) {
    transfer->parts[0] = (struct iovec){&transfer->bytes, sizeof transfer->bytes};
    transfer->parts[1] = (struct iovec){transfer->buffer, transfer->bytes};
    nm_data_iov_build(data, transfer->parts, 2);
}

static void on_event(nm_sr_event_t events, const nm_sr_event_info_t *info, void *ref) {
    struct transfer *transfer = ref;
    CHECK(info->req.p_request == &transfer->request && !(events & transfer->events));
    transfer->events |= events;
    if (events & NM_SR_EVENT_RECV_DATA) {
        struct nm_data_s data;
        nm_len_t len;
        CHECK(transfer->events == NM_SR_EVENT_RECV_DATA);
        nm_data_contiguous_build(&data, &transfer->bytes, sizeof transfer->bytes);
        OK(nm_sr_recv_peek(session, &transfer->request, &data));
        OK(nm_sr_request_get_size(&transfer->request, &len));
        CHECK(len == sizeof transfer->bytes + transfer->bytes);
        describe_with_length(transfer, &data);
        transfer->bytes = -1;
        OK(nm_sr_recv_offset(session, &transfer->request, sizeof transfer->bytes));
        OK(nm_sr_recv_unpack_data(session, &transfer->request, &data));
    } else if (events & NM_SR_EVENT_FINALIZED) {
        if (transfer->events & NM_SR_EVENT_RECV_DATA)
            CHECK(transfer->bytes == -1 && transfer->events & NM_SR_EVENT_RECV_COMPLETED);
        free_transfer(transfer);
    }
}

static void watch(struct transfer *transfer, nm_sr_event_t more) {
    nm_sr_event_t mask = NM_SR_EVENT_FINALIZED | NM_SR_EVENT_RECV_COMPLETED | more;
    OK(nm_sr_request_set_ref(&transfer->request, transfer));
    OK(nm_sr_request_monitor(session, &transfer->request, mask, on_event));
}

static void receive_late(int *buffer, nm_gate_t from, nm_tag_t tag) {
    struct transfer *transfer = new_transfer(buffer);
    OK(nm_sr_recv_init(session, &transfer->request));
    watch(transfer, NM_SR_EVENT_RECV_DATA);
    OK(nm_sr_recv_irecv(session, &transfer->request, from, tag, NM_TAG_MASK_FULL));
}

/* Every other int. */
static struct transfer *describe_sparse(int *buffer, int count, struct nm_data_s *data) {
    struct transfer *transfer = new_transfer(buffer);
    MPI_Type_vector(count, 1, 2, MPI_INT, &transfer->type);
    MPI_Type_commit(&transfer->type);
    OK(nm_mpi_nmad_data_get(data, buffer, transfer->type, 1));
    return transfer;
}

enum { THREADS = 3, EACH = 2 * LENGTH(COUNTS) };
static int *outs[THREADS][EACH], *ins[THREADS][EACH];
static nm_gate_t to_next, from_previous;

/* Odd messages have a datatype, and even ones a header. */
static void *work(void *argument) {
    intptr_t thread = (intptr_t)argument;
    for (int n = 0; n < EACH; n++) {
        struct nm_data_s data;
        struct transfer *transfer;
        nm_tag_t tag = NM_TAG_MAX - thread * 2 - n % 2;
        int count = COUNTS[n / 2];
        if (n % 2) {
            transfer = describe_sparse(ins[thread][n], count, &data);
            OK(nm_sr_irecv_data(session, from_previous, tag, &data, &transfer->request));
            watch(transfer, 0);
            transfer = describe_sparse(outs[thread][n], count, &data);
        } else {
            receive_late(ins[thread][n], from_previous, tag);
            transfer = new_transfer(outs[thread][n]);
            transfer->bytes = 2 * count * sizeof(int);
            describe_with_length(transfer, &data);
        }
        OK(nm_sr_send_init(session, &transfer->request));
        OK(nm_sr_send_pack_data(session, &transfer->request, &data));
        OK(nm_sr_send_set_priority(session, &transfer->request, n % 3));
        if (n % 2 == 0) OK(nm_sr_send_header(session, &transfer->request, sizeof transfer->bytes));
        OK((thread == 0 ? nm_sr_send_issend : nm_sr_send_isend)(session, &transfer->request, to_next, tag));
        watch(transfer, 0);
    }
    return NULL;
}

static void workers_post_and_callbacks_free(void) {
    pthread_t threads[THREADS];
    to_next = gate_of(next), from_previous = gate_of(previous);
    for (int thread = 0; thread < THREADS; thread++)
        for (int n = 0; n < EACH; n++) {
            outs[thread][n] = INTS(2 * COUNTS[n / 2] + 1, i + n + 50 * thread + 1000 * rank);
            ins[thread][n] = INTS(2 * COUNTS[n / 2] + 1, -1);
        }
    expect(2 * THREADS * EACH);
    for (intptr_t thread = 0; thread < THREADS; thread++) pthread_create(&threads[thread], NULL, work, (void *)thread);
    /* MPI has been promised one thread, and this is it. */
    for (int round = 0; round < 20; round++) MPI_Barrier(WORLD);
    for (int thread = 0; thread < THREADS; thread++) pthread_join(threads[thread], NULL);
    await_all();
    for (int thread = 0; thread < THREADS; thread++)
        for (int n = 0; n < EACH; n++) {
            int end = 2 * COUNTS[n / 2];
            HOLDS(ins[thread][n], end + 1, i == end || (n % 2 && i % 2) ? -1 : i + n + 50 * thread + 1000 * previous);
        }
}

static void end_multicast(void *ref) {
    OK(nm_mcast_send_destroy(&((struct transfer *)ref)->multicast));
    free_transfer(ref);
}

static void multicasts_meet_plain_receives(void) {
    nm_mcast_service_t service = nm_mcast_init(nm_mpi_comm(WORLD));
    int recipients[64], priorities[64];
    for (int n = 0; n < ranks - 1; n++) recipients[n] = (rank + 1 + n) % ranks, priorities[n] = n % 2;
    nm_trace_add_synchro_point();
    OK(nm_mcast_set_default_tree_kind(service, NM_COLL_TREE_CHAIN));
    for (int round = 0; round < 4 * LENGTH(COUNTS); round++) {
        int root = round % ranks, count = COUNTS[round / 4], has_header = round % 2, is_early = round / 2 % 2;
        int *buffer = INTS(2 * count + 1, rank == root ? i + round : -1);
        nm_gate_t from = gate_of(root);
        struct nm_data_s data;
        expect(1);
        if (rank == root) {
            struct transfer *transfer = has_header ? new_transfer(buffer) : describe_sparse(buffer, count, &data);
            transfer->bytes = 2 * count * sizeof(int);
            if (has_header) describe_with_length(transfer, &data);
            if (is_early) MPI_Barrier(WORLD);
            OK(nm_mcast_send_init(service, &transfer->multicast));
            OK(nm_mcast_send_set_notifier(&transfer->multicast, end_multicast, transfer));
            OK(nm_mcast_isend(&transfer->multicast, nm_comm_get_by_session(session), recipients,
                              is_early ? priorities : NULL, ranks - 1, 7, &data, has_header * sizeof transfer->bytes,
                              NM_COLL_TREE_DEFAULT));
        } else {
            while (!is_early && nm_sr_probe(session, from, NULL, 7, NM_TAG_MASK_FULL, NULL, NULL)) continue;
            if (has_header) {
                receive_late(buffer, from, 7);
            } else {
                struct transfer *transfer = describe_sparse(buffer, count, &data);
                OK(nm_sr_irecv_data(session, from, 7, &data, &transfer->request));
                watch(transfer, 0);
            }
            if (is_early) MPI_Barrier(WORLD);
        }
        await_all();
        if (rank != root) HOLDS(buffer, 2 * count + 1, i == 2 * count || (!has_header && i % 2) ? -1 : i + round);
    }
    OK(nm_mcast_finalize(service));
}

/* ---- The rest of the interface ---- */

static void tags_masks_probes_and_cancellations(void) {
    nm_gate_t to = gate_of(next), from = gate_of(previous), sender;
    nm_sr_request_t sends[2], receive;
    nm_tag_t tag;
    nm_len_t len;
    int *out = INTS(4, i + 1), *in = INTS(4, -1), flag;
    OK(nm_sr_irecv(session, from, 0x99, in, 16, &receive));
    CHECK(nm_sr_rtest(session, &receive) == -NM_EAGAIN && nm_sr_request_get_tag(&receive, &tag) == -NM_EAGAIN);
    OK(nm_sr_rcancel(session, &receive));
    CHECK(nm_sr_rwait(session, &receive) == -NM_ECANCELED && nm_sr_rcancel(session, &receive) == -NM_EALREADY);

    OK(nm_sr_issend(session, to, 0x1f, out, 4, &sends[0]));
    OK(nm_sr_send_init(session, &sends[1]));
    OK(nm_sr_send_pack_contiguous(session, &sends[1], out, 12));
    OK(nm_sr_send_dest(session, &sends[1], to, 0x2e));
    OK(nm_sr_send_submit(session, &sends[1]));
    while (nm_sr_probe(session, NM_ANY_GATE, &sender, 0x20, 0xf0, &tag, &len) == -NM_EAGAIN) continue;
    CHECK(sender == from && tag == 0x2e && len == 12);
    MPI_Iprobe(previous, 0x2e, WORLD, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag && nm_sr_stest(session, &sends[0]) == -NM_EAGAIN && nm_sr_scancel(session, &sends[0]) == -NM_ENOTIMPL);
    MPI_Barrier(WORLD);

    OK(nm_sr_recv_init(session, &receive));
    OK(nm_sr_recv_unpack_iov(session, &receive, (struct iovec[]){{in + 3, 4}, {NULL, 0}, {in, 12}}, 3));
    OK(nm_sr_recv_match(session, &receive, NM_ANY_GATE, 0xee, 0x0f));
    OK(nm_sr_recv_post(session, &receive));
    OK(nm_sr_rwait(session, &receive));
    CHECK(!nm_sr_request_get_gate(&receive, &sender) && !nm_sr_request_get_size(&receive, &len) && sender == from && len == 12);
    OK(nm_sr_recv(session, from, 0x1f, in + 2, 8));
    HOLDS(in, 4, ((int[]){2, 3, 1, 1})[i]);
    for (int n = 0; n < 2; n++) OK(nm_sr_swait(session, &sends[n]));
}

static void a_peek_may_go_beyond_the_header(void) {
    nm_gate_t to = gate_of(next), from = gate_of(previous);
    nm_sr_request_t send, receive, *ended;
    struct nm_data_s data;
    int *out = INTS(LONG, i), *in = INTS(LONG, -1), *first = INTS(3, -1);
    OK(nm_sr_isend(session, to, 1, out, LONG * sizeof(int), &send));
    OK(nm_sr_request_set_completion_queue(session, &send));
    OK(nm_sr_recv_init(session, &receive));
    OK(nm_sr_request_set_completion_queue(session, &receive));
    OK(nm_sr_recv_irecv(session, &receive, from, 0, NM_TAG_MASK_NONE));
    nm_data_contiguous_build(&data, first, 12);
    while (nm_sr_recv_peek(session, &receive, &data) == -NM_EAGAIN) continue;
    HOLDS(first, 3, i);
    CHECK(nm_sr_recv_success(session, &ended) == -NM_EAGAIN && !ended && nm_sr_rcancel(session, &receive) == -NM_EINPROGRESS);
    OK(nm_sr_recv_unpack_contiguous(session, &receive, in, LONG * sizeof(int)));
    while (nm_sr_recv_success(session, &ended)) continue;
    CHECK(ended == &receive);
    while (nm_sr_send_success(session, &ended)) continue;
    CHECK(ended == &send);
    HOLDS(in, LONG, i);
}

/* It leaves a message of one int, and waits for any other. */
static void on_unexpected(nm_sr_event_t event, const nm_sr_event_info_t *info, void *buffer) {
    nm_sr_request_t receive;
    CHECK(event == NM_SR_EVENT_RECV_UNEXPECTED && info->recv_unexpected.p_session == session);
    CHECK(info->recv_unexpected.tag == 4 && info->recv_unexpected.p_gate == from_previous);
    if (info->recv_unexpected.len > sizeof(int)) {
        OK(nm_sr_recv_init(session, &receive));
        OK(nm_sr_recv_unpack_contiguous(session, &receive, buffer, info->recv_unexpected.len));
        OK(nm_sr_recv_match_event(session, &receive, info));
        OK(nm_sr_recv_post(session, &receive));
        OK(nm_sr_rwait(session, &receive));
    }
    finish_one();
}

static void a_session_s_monitor_picks_its_messages(void) {
    nm_gate_t to = gate_of(next);
    int *out = INTS(LONG, i + 5), *in = INTS(LONG, -1);
    struct nm_sr_monitor_s monitor = {on_unexpected, NM_SR_EVENT_RECV_UNEXPECTED, NM_ANY_GATE, 4, NM_TAG_MASK_FULL, in};
    nm_sr_request_t left;
    from_previous = gate_of(previous);
    expect(2);
    OK(nm_sr_isend(session, to, 4, out + 1, sizeof(int), &left));
    while (nm_sr_probe(session, from_previous, NULL, 4, NM_TAG_MASK_FULL, NULL, NULL)) continue;
    OK(nm_sr_session_monitor_set(session, &monitor));
    OK(nm_sr_send(session, to, 4, out, LONG * sizeof(int)));
    await_all();
    OK(nm_sr_session_monitor_remove(session, &monitor));
    OK(nm_sr_recv(session, from_previous, 4, in, sizeof(int)));
    OK(nm_sr_swait(session, &left));
    HOLDS(in, LONG, i ? i + 5 : 6);
}

/* The header has a count, and a number that is the tag's. The body goes in two halves, unless the tag is odd. */
static void on_call(nm_rpc_token_t token) {
    int count, number, *in = nm_rpc_service_get_ref(nm_rpc_get_service(token));
    OK(nm_rpc_recv_header(token, &count, sizeof count));
    OK(nm_rpc_recv_header(token, &number, sizeof number));
    CHECK(nm_rpc_get_source(token) == from_previous && nm_rpc_get_tag(token) == 0x100u + number);
    CHECK(nm_rpc_get_size(token) == count * sizeof(int) && ((int *)nm_rpc_get_header(token))[1] == number);
    OK(nm_rpc_token_set_ref(token, (void *)(intptr_t)number));
    if (number % 2) return;
    OK(nm_rpc_irecv_body(token, in + count / 2, count / 2 * sizeof(int)));
    OK(nm_rpc_irecv_body(token, in, count / 2 * sizeof(int)));
}

static void on_body(nm_rpc_token_t token) {
    CHECK(nm_rpc_get_tag(token) == 0x100u + (uintptr_t)nm_rpc_token_get_ref(token));
    finish_one();
}

static void on_sent(nm_rpc_req_t call, void *ref) {
    CHECK(call == ref);
    finish_one();
}

static void remote_calls_bring_a_header_and_a_body(void) {
    nm_gate_t to = gate_of(next);
    int *out = INTS(LONG, i), *in = INTS(LONG, -1), header[2] = {LONG, 1};
    struct nm_data_s body;
    from_previous = gate_of(previous);
    expect(3);
    nm_rpc_service_t service = nm_rpc_register(session, 0x100, 0xf00, on_call, on_body, in);
    OK(nm_rpc_unregister(nm_rpc_register(session, 0x200, 0xf00, sizeof header, on_call, NULL, NULL)));
    nm_data_contiguous_build(&body, out, LONG * sizeof(int));
    OK(nm_rpc_send(session, to, 0x101, header, sizeof header, &body));

    nm_rpc_req_t call = nm_rpc_req_init(service, to, 0x102);
    OK(nm_rpc_req_set_priority(call, 3));
    OK(nm_rpc_req_pack_header(call, header, sizeof(int)));
    OK(nm_rpc_req_pack_header(call, &(int){2}, sizeof(int)));
    OK(nm_rpc_req_pack_body(call, out + 10, (LONG - 10) * sizeof(int)));
    OK(nm_rpc_req_pack_body(call, out, 10 * sizeof(int)));
    OK(nm_rpc_req_isend(call));
    OK(nm_rpc_req_set_notifier(call, on_sent, call));
    await_all();
    HOLDS(in, LONG, (i + LONG / 2 + 10) % LONG);
    OK(nm_rpc_unregister(service));
}

struct backwards {
    int *start, count;
};

static void walk_backwards(const void *content, nm_data_apply_t apply, void *context) {
    const struct backwards *ints = content;
    for (int i = ints->count; i-- > 0;) apply(ints->start + i, sizeof(int), context);
}

static const struct nm_data_ops_s backwards_ops = {.p_traversal = walk_backwards};
NM_DATA_TYPE(backwards, struct backwards, &backwards_ops);

static void count_block(void *start, nm_len_t len, void *blocks) { *(int *)blocks += start && len == sizeof(int); }

static void a_program_has_layouts_of_its_own(void) {
    struct nm_data_s reversed, plain;
    nm_sr_request_t send;
    nm_gate_t to = gate_of(next);
    int *out = INTS(50, i), *in = INTS(50, -1), some[2], blocks = 0;
    nm_data_backwards_set(&reversed, (struct backwards){out, 50});
    nm_data_traversal_apply(&reversed, count_block, &blocks);
    CHECK(blocks == 50 && nm_data_size(&reversed) == 200 && nm_data_backwards_content(&reversed)->start == out);
    OK(nm_data_copy_from(&reversed, 4, sizeof some, some));
    CHECK(some[0] == 48 && some[1] == 47);
    OK(nm_sr_isend_data(session, to, 2, &reversed, &send));
    OK(nm_sr_recv(session, NM_ANY_GATE, 2, in, 200));
    OK(nm_sr_swait(session, &send));
    HOLDS(in, 50, 49 - i);
    nm_data_contiguous_build(&plain, in, 200);
    OK(nm_data_copy_to(&plain, 0, sizeof some, some));
    OK(nm_data_copy(&reversed, &plain));
    HOLDS(out, 50, i < 48 ? i : i - 1);
}

static void groups_communicators_and_collectives(void) {
    nm_comm_t world = nm_comm_world("all"), twin = nm_comm_dup(world), alone = nm_comm_self("one");
    nm_group_t all = nm_comm_group(world), first = nm_group_incl(all, 1, (int[]){0}), rest = nm_group_difference(all, first);
    nm_group_t turned = nm_group_union(rest, first), common = nm_group_intersection(all, rest), own = nm_group_new();
    int translated;
    CHECK(nm_comm_size(twin) == ranks && nm_comm_rank(twin) == rank && nm_comm_size(alone) == 1);
    CHECK(nm_comm_get_session(twin) != nm_comm_get_session(world) && nm_comm_get_dest(twin, gate_of(next)) == next);
    CHECK(nm_group_compare(turned, all) == (ranks > 1 ? NM_GROUP_SIMILAR : NM_GROUP_IDENT) && nm_group_rank(turned) == previous);
    CHECK(nm_group_compare(common, rest) == NM_GROUP_IDENT && nm_group_compare(first, rest) == NM_GROUP_UNEQUAL);
    CHECK(!nm_group_add_node(own, nm_launcher_self_gate()) && nm_group_compare(own, nm_comm_group(alone)) == NM_GROUP_IDENT);
    CHECK(!nm_group_translate_ranks(all, 1, &rank, rest, &translated) && translated == rank - 1);

    nm_comm_t others = nm_comm_create(twin, rest);
    CHECK((others == NM_COMM_NULL) == (rank == 0));
    if (others) {
        int *data = INTS(LONG, rank == ranks - 1 ? i : -1);
        OK(nm_coll_bcast(others, ranks - 2, data, LONG * sizeof(int), 1));
        HOLDS(data, LONG, i);
        OK(nm_comm_destroy(others));
    }
    int *whole = INTS(2 * ranks, i), *part = INTS(2, -1), *gathered = INTS(2 * ranks, -1);
    OK(nm_coll_scatter(twin, 0, rank ? NULL : whole, 8, part, 8, 1));
    HOLDS(part, 2, 2 * rank + i);
    OK(nm_coll_gather(twin, ranks - 1, part, 8, gathered, 8, 1));
    HOLDS(gathered, 2 * ranks, rank == ranks - 1 ? i : -1);

    /* What rank 0 does before the barrier comes before what the others do after it. */
    nm_sr_request_t mark;
    if (rank == 1) OK(nm_sr_irecv(nm_comm_get_session(world), NM_ANY_GATE, 3, NULL, 0, &mark));
    if (rank == 0 && ranks > 1) {
        OK(nm_sr_issend(nm_comm_get_session(world), gate_of(1), 3, NULL, 0, &mark));
        OK(nm_sr_swait(session, &mark));
    }
    OK(nm_coll_barrier(world, 2));
    if (rank == 1) CHECK(nm_sr_request_get_size(&mark, &(nm_len_t){0}) == NM_ESUCCESS && !nm_sr_rwait(session, &mark));

    nm_group_t groups[] = {first, rest, turned, common, own};
    for (int n = 0; n < LENGTH(groups); n++) nm_group_free(groups[n]);
    CHECK(!nm_comm_destroy(alone) && !nm_comm_destroy(twin) && !nm_comm_destroy(world));
}

MAIN(CASE(workers_post_and_callbacks_free), CASE(multicasts_meet_plain_receives), CASE(tags_masks_probes_and_cancellations),
     CASE(a_peek_may_go_beyond_the_header), CASE(a_session_s_monitor_picks_its_messages),
     CASE(remote_calls_bring_a_header_and_a_body), CASE(a_program_has_layouts_of_its_own),
     CASE(groups_communicators_and_collectives))
