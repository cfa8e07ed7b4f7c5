/* Lawful uses of `cxi`, and the hardships that they must meet. */
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "cxi.h"

enum { PROTOCOL_RNR = 29 };

static int count_offers(const struct fi_info *hints, const char *provider, uint32_t protocol) {
    struct fi_info *list = NULL;
    int count = 0;
    fi_getinfo(API, NULL, NULL, 0, hints, &list);
    for (const struct fi_info *info = list; info; info = info->next)
        count += !strncmp(info->fabric_attr->prov_name, provider, strlen(provider)) && (!protocol || info->ep_attr->protocol == protocol);
    fi_freeinfo(list);
    return count;
}

CASE(attributes_are_slingshots) {
    struct fi_info *hints = usual_hints(), *info = fi_dupinfo(offered(hints));
    EQUAL(info->mode, 0);
    EQUAL(info->ep_attr->type, FI_EP_RDM);
    EQUAL(info->ep_attr->mem_tag_format, 0xaaaaaaaaaaaa);
    EQUAL(info->domain_attr->mr_mode, FI_MR_ENDPOINT | FI_MR_ALLOCATED | FI_MR_PROV_KEY);
    EQUAL(info->domain_attr->data_progress, FI_PROGRESS_MANUAL);
    EQUAL(info->domain_attr->cq_data_size, 8);
    EQUAL(info->tx_attr->inject_size, 192);
    EQUAL(info->tx_attr->size, 1024);
    DO(strcmp(info->nic->device_attr->name, "cxi0"));
    EQUAL(count_offers(hints, "cxi", FI_PROTO_CXI), 2);
    EQUAL(count_offers(hints, "cxi", PROTOCOL_RNR), 0);
    hints->tx_attr->msg_order = 0;
    EQUAL(count_offers(hints, "cxi", PROTOCOL_RNR), 2);
    hints->domain_attr->mr_mode &= ~FI_MR_ENDPOINT;
    EQUAL(count_offers(hints, "cxi", 0), 0);
}

CASE(other_providers_pass_through) {
    struct fi_info *hints = fi_allocinfo();
    hints->ep_attr->type = FI_EP_RDM;
    hints->fabric_attr->prov_name = strdup("tcp");
    EQUAL(count_offers(hints, "cxi", 0), 0);
    struct fi_info *info = offered(hints);
    DO(fi_fabric(info->fabric_attr, &a.fabric, NULL));
    DO(fi_domain(a.fabric, info, &a.domain, NULL));
}

CASE(fi_provider_may_name_cxi_alone) {
    setenv("FI_PROVIDER", "cxi", true);
    join();
    EQUAL(count_offers(NULL, "tcp", 0), 0);
    DO(strcmp(getenv("FI_PROVIDER"), "cxi"));
}

CASE(fi_provider_may_rule_cxi_out) {
    setenv("FI_PROVIDER", "tcp", true);
    EQUAL(count_offers(NULL, "cxi", 0), 0);
    CHECK(count_offers(NULL, "tcp", 0));
}

CASE(hmem_can_be_off) {
    setenv("CANELE_EMULATOR_HMEM", "off", true);
    struct fi_info *hints = usual_hints();
    EQUAL(count_offers(hints, "cxi", 0), 0);
    hints->caps &= ~FI_HMEM;
    EQUAL(count_offers(hints, "cxi", 0), 2);
}

CASE(hmem_can_be_offered_and_then_refused) {
    setenv("CANELE_EMULATOR_HMEM", "refused", true);
    join();
    struct iovec device = {(void *)device_memory(8), 8};
    struct fi_mr_attr attributes = {.mr_iov = &device, .iov_count = 1, .access = FI_SEND, .iface = FI_HMEM_CUDA};
    EQUAL(fi_mr_regattr(a.domain, &attributes, 0, &(struct fid_mr *){0}), -FI_EFAULT);
    EQUAL(fi_tsend(a.ep, device.iov_base, 8, NULL, B, 1, NULL), -FI_EFAULT);
}

CASE(messages_of_each_size_arrive_expected_or_not) {
    const size_t sizes[] = {0, 1, 16 << 10, (16 << 10) + 1, 128 << 10, (128 << 10) + 1, MIB};
    join();
    for (uint64_t i = 0; i < 2 * sizeof sizes / sizeof *sizes; i++) {
        size_t size = sizes[i / 2];
        memset(room, 0, MIB);
        if (i % 2) POST(b, fi_trecv(b.ep, room, MIB, NULL, FI_ADDR_UNSPEC, 0x100, 0xff, room));
        POST(a, fi_tsenddata(a.ep, bytes, size, NULL, ~i, B, 0x100 + i, bytes));
        /* Only a short send completes before it is matched. */
        if (i % 2 || size <= 16 << 10) EQUAL(next(&a).op_context, bytes);
        else EQUAL(fi_cq_sread(a.cq, room, 1, NULL, 10), -FI_EAGAIN);
        if (i % 2 == 0) POST(b, fi_trecv(b.ep, room, MIB, NULL, FI_ADDR_UNSPEC, 0x100 + i, 0, room));
        struct fi_cq_err_entry got = next(&b);
        CHECK(got.op_context == room && got.len == size && got.tag == 0x100 + i && got.data == ~i);
        EQUAL(got.flags, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
        CHECK(!memcmp(room, bytes, size) && (size == MIB || !room[size]));
        if (i % 2 == 0 && size > 16 << 10) next(&a);
    }
}

CASE(a_short_receive_or_a_cancelled_one_is_an_error) {
    join();
    for (size_t size = 100; size <= 100000; size *= 1000) {
        POST(b, fi_recv(b.ep, room, 60, NULL, FI_ADDR_UNSPEC, NULL));
        POST(a, fi_send(a.ep, bytes, size, NULL, B, NULL));
        EQUAL(next_with(&b, FI_ETRUNC).olen, size - 60);
        CHECK(room[59] && !room[60]);
        next(&a);
    }
    POST(b, fi_recv(b.ep, room, 60, NULL, FI_ADDR_UNSPEC, room));
    DO(fi_cancel(&b.ep->fid, room));
    EQUAL(next_with(&b, FI_ECANCELED).op_context, room);
}

enum { MANY = 250 };

/* Sends MANY bytes one by one, and counts those that met another's receive, and completions out of turn. */
static void count_disorder(const struct fi_info *hints, int *misplaced, int *out_of_turn) {
    join_with(hints);
    for (int i = 0; i < MANY; i++) POST(b, fi_trecv(b.ep, room + i, 1, NULL, FI_ADDR_UNSPEC, 1, 0, room + i));
    for (int i = 0; i < MANY; i++) POST(a, fi_tsend(a.ep, bytes + i, 1, NULL, B, 1, NULL));
    for (int i = 0; i < MANY; i++) *out_of_turn += next(&b).op_context != room + i;
    for (int i = 0; i < MANY; i++) *misplaced += room[i] != bytes[i];
}

CASE(messages_keep_their_order_only_if_asked_and_completions_never) {
    struct fi_info *hints = usual_hints();
    int misplaced = 0, out_of_turn = 0;
    count_disorder(hints, &misplaced, &out_of_turn);
    CHECK(!misplaced && out_of_turn);
    hints->tx_attr->msg_order = 0;
    count_disorder(hints, &misplaced, &out_of_turn);
    CHECK(misplaced && refusals);
}

CASE(a_kind_layer_refuses_only_when_its_queue_is_full) {
    setenv("CANELE_EMULATOR_MANNER", "kind", true);
    int misplaced = 0, out_of_turn = 0;
    count_disorder(usual_hints(), &misplaced, &out_of_turn);
    CHECK(!misplaced && !out_of_turn && !refusals);
    for (int i = 0; i < MANY; i++) next(&a);
    for (int i = 0; i < 1024; i++) DO(fi_tsend(a.ep, bytes, MIB, NULL, B, 1, NULL));
    EQUAL(fi_tsend(a.ep, bytes, MIB, NULL, B, 1, NULL), -FI_EAGAIN);
}

CASE(only_delivery_complete_shows_that_a_write_is_visible) {
    join();
    struct fid_mr *mr = enabled(&b, room, MIB, REMOTE, -1);
    uint64_t key = fi_mr_key(mr);
    bool was_unseen = false;
    for (size_t i = 0; i < 100 && !was_unseen; i++) {
        start_write(bytes, 1, i, key, 0);
        next(&a);
        was_unseen = !room[i];
    }
    CHECK(was_unseen);
    start_write(bytes, MIB - 3, 3, key, FI_DELIVERY_COMPLETE);
    EQUAL(next(&a).flags, FI_RMA | FI_WRITE);
    DO(memcmp(room + 3, bytes, MIB - 3));
    DO(fi_close(&mr->fid));
    start_write(bytes, 1, 0, key, 0);
    next_with(&a, FI_EIO);
}

CASE(device_memory_moves_with_no_staging) {
    join();
    char *first = (char *)device_memory(MIB), *second = (char *)device_memory(MIB);
    struct fid_mr *at_b = enabled(&b, first, MIB, REMOTE | FI_SEND, 0), *at_a = enabled(&a, second, MIB, REMOTE | FI_RECV, 0);
    start_write(bytes, MIB, 0, fi_mr_key(at_b), FI_DELIVERY_COMPLETE);
    next(&a);
    POST(a, fi_trecv(a.ep, second, MIB, fi_mr_desc(at_a), FI_ADDR_UNSPEC, 1, 0, NULL));
    POST(b, fi_tsend(b.ep, first, MIB, fi_mr_desc(at_b), A, 1, NULL));
    next(&b);
    POST(b, fi_read(b.ep, room, MIB - 5, NULL, A, 5, fi_mr_key(at_a), NULL));
    next(&b);
    DO(memcmp(room, bytes + 5, MIB - 5));
    EQUAL(COUNTER("nic.to_device"), 2 * MIB);
    EQUAL(COUNTER("nic.from_device"), 2 * MIB - 5);
    EQUAL(COUNTER("staged.to_host") + COUNTER("staged.to_device"), 0);
}

CASE(a_sleeper_is_woken_with_no_further_call) {
    join();
    struct pollfd wake = {.events = POLLIN};
    DO(fi_control(&b.cq->fid, FI_GETWAIT, &wake.fd));
    POST(b, fi_trecv(b.ep, room, 1, NULL, FI_ADDR_UNSPEC, 1, 0, NULL));
    DO(fi_trywait(b.fabric, (struct fid *[]){&b.cq->fid}, 1));
    EQUAL(poll(&wake, 1, 0), 0);
    POST(a, fi_tinject(a.ep, bytes, 1, B, 1));
    EQUAL(poll(&wake, 1, -1), 1);
    EQUAL(fi_trywait(b.fabric, (struct fid *[]){&b.cq->fid}, 1), -FI_EAGAIN);
}

CASE(last_words_arrive_and_a_closed_peer_is_an_error) {
    join();
    POST(a, fi_tinject(a.ep, bytes, 1, B, 1));
    DO(fi_close(&a.ep->fid));
    POST(b, fi_trecv(b.ep, room, 1, NULL, FI_ADDR_UNSPEC, 1, 0, NULL));
    EQUAL(next(&b).len, 1);
    POST(b, fi_tsend(b.ep, bytes, 1, NULL, A, 1, NULL));
    next_with(&b, FI_EHOSTUNREACH);
}

COLD_CASE(a_killed_peer_is_an_error) {
    int names[2];
    DO(pipe(names));
    pid_t child = fork();
    join();
    if (!child) {
        DO(fi_getname(&b.ep->fid, room, &(size_t){8}));
        EQUAL(write(names[1], room, 8), 8);
        sleep(60);
        return;
    }
    fi_addr_t peer;
    EQUAL(read(names[0], room, 8), 8);
    EQUAL(fi_av_insert(a.av, room, 1, &peer, 0, NULL), 1);
    POST(a, fi_tsend(a.ep, bytes, 1, NULL, peer, 1, NULL));
    next(&a);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    POST(a, fi_tsend(a.ep, bytes, 1, NULL, peer, 1, NULL));
    next_with(&a, FI_EHOSTUNREACH);
}
