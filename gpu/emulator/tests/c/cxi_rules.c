/* One case for each way to break a rule of `cxi`. Its name is the rule's, two underscores, and the way. */
#include <sys/mman.h>

#include "cxi.h"

static void *on_device(size_t size) { return (void *)device_memory(size); }

static void send_bytes(void *from, size_t size, struct fid_mr *mr) {
    POST(a, fi_tsend(a.ep, from, size, mr ? fi_mr_desc(mr) : NULL, B, 1, NULL));
}

CASE(endpoint__of_another_type) {
    struct fi_info *info = offered(usual_hints());
    if (wrong) info->ep_attr->type = FI_EP_MSG;
    open_end(&a, info);
}

CASE(auth_key__of_an_endpoint) {
    struct fi_info *info = offered(usual_hints());
    if (wrong) info->ep_attr->auth_key = (uint8_t *)bytes;
    open_end(&a, info);
}

CASE(state__name_before_enabling) {
    open_end(&a, offered(usual_hints()));
    if (!wrong) DO(fi_enable(a.ep));
    DO(fi_getname(&a.ep->fid, room, &(size_t){sizeof room}));
}

CASE(capability__not_asked_for) {
    struct fi_info *hints = usual_hints();
    hints->caps = wrong ? FI_MSG : FI_TAGGED;
    join_with(hints);
    send_bytes(bytes, 1, NULL);
}

CASE(address__not_inserted) {
    join();
    POST(a, fi_tinject(a.ep, bytes, 1, B + wrong, 1));
}

CASE(iov__two_pieces) {
    join();
    POST(a, fi_tsendv(a.ep, (struct iovec[]){{bytes, 1}, {bytes, 1}}, NULL, 1 + wrong, B, 1, NULL));
}

CASE(size__of_4_gib) {
    join();
    POST(b, fi_trecv(b.ep, room, (size_t)UINT32_MAX + wrong, NULL, FI_ADDR_UNSPEC, 1, 0, NULL));
}

CASE(inject__too_long) {
    join();
    POST(a, fi_tinject(a.ep, bytes, 192 + wrong, B, 1));
}

CASE(inject__of_device_memory) {
    join();
    POST(a, fi_tinject(a.ep, wrong ? on_device(8) : pinned_memory(8), 8, B, 1));
}

CASE(inject__without_ordering) {
    struct fi_info *hints = usual_hints();
    hints->tx_attr->msg_order = 0;
    hints->ep_attr->protocol = wrong ? 29 /* FI_PROTO_CXI_RNR */ : FI_PROTO_CXI;
    join_with(hints);
    POST(a, fi_tinject(a.ep, bytes, 1, B, 1));
}

CASE(tag__of_49_bits) {
    join();
    POST(a, fi_tinject(a.ep, bytes, 1, B, 1ULL << (47 + wrong)));
}

CASE(cq_data__with_a_write) {
    join();
    uint64_t key = fi_mr_key(enabled(&b, room, 8, REMOTE, -1));
    POST(a, wrong ? fi_writedata(a.ep, bytes, 8, NULL, 7, B, 0, key, NULL) : fi_tsenddata(a.ep, bytes, 8, NULL, 7, B, 1, NULL));
}

CASE(mr_order__enabled_unbound) {
    join();
    struct fid_mr *mr = registered(&b, room, 8, REMOTE, -1);
    if (!wrong) DO(fi_mr_bind(mr, &b.ep->fid, 0));
    DO(fi_mr_enable(mr));
}

CASE(mr_order__key_taken_early) {
    join();
    struct fid_mr *mr = registered(&b, room, 8, REMOTE, -1);
    DO(fi_mr_bind(mr, &b.ep->fid, 0));
    uint64_t early = fi_mr_key(mr);
    DO(fi_mr_enable(mr));
    start_write(bytes, 8, 0, wrong ? early : fi_mr_key(mr), 0);
    next(&a);
}

CASE(mr_order__descriptor_not_enabled) {
    join();
    send_bytes(bytes, 8, (wrong ? registered : enabled)(&a, bytes, 8, FI_SEND, -1));
}

CASE(key__of_33_bits) {
    struct fi_info *hints = usual_hints();
    struct fid_mr *mr;
    hints->domain_attr->mr_mode &= ~FI_MR_PROV_KEY;
    join_with(hints);
    DO(fi_mr_reg(b.domain, room, 8, REMOTE, 0, 1ULL << (31 + wrong), 0, &mr, NULL));
    EQUAL(fi_mr_reg(b.domain, room, 8, REMOTE, 0, fi_mr_key(mr), 0, &mr, NULL), -FI_ENOKEY);
}

CASE(offset__given_as_an_address) {
    join();
    start_write(bytes, 8, wrong ? (uintptr_t)room : 0, fi_mr_key(enabled(&b, room, 8, REMOTE, -1)), 0);
    next(&a);
}

CASE(access__of_a_peer) {
    join();
    start_write(bytes, 8, 0, fi_mr_key(enabled(&b, room, 8, wrong ? FI_REMOTE_READ : FI_REMOTE_WRITE, -1)), 0);
    next(&a);
}

CASE(access__of_a_descriptor) {
    join();
    send_bytes(bytes, 8, enabled(&a, bytes, 8, wrong ? FI_RECV : FI_SEND, -1));
}

CASE(allocated__pages_missing) {
    join();
    char *pages = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (wrong) munmap(pages + MIB / 2, MIB / 4);
    registered(&a, pages, MIB, FI_SEND, -1);
}

CASE(hmem__not_asked_for) {
    struct fi_info *hints = usual_hints();
    if (wrong) hints->caps &= ~FI_HMEM;
    join_with(hints);
    send_bytes(on_device(8), 8, NULL);
}

CASE(hmem__registered_as_host_memory) {
    join();
    registered(&a, on_device(8), 8, FI_SEND, wrong ? -1 : 0);
}

#ifdef ON_HIP /* whose registrations name no device */
CASE(hmem__registered_for_another_vendor) {
    struct fi_mr_attr attributes = {.mr_iov = &(struct iovec){on_device(8), 8}, .iov_count = 1, .access = FI_SEND};
    attributes.iface = wrong ? FI_HMEM_CUDA : FI_HMEM_ROCR;
    join();
    DO(fi_mr_regattr(a.domain, &attributes, 0, &(struct fid_mr *){0}));
}
#else
CASE(hmem__registered_for_another_device) {
    join();
    use_device(1);
    registered(&a, on_device(8), 8, FI_SEND, wrong ? 0 : 1);
}
#endif

CASE(hmem__managed) {
    CUdeviceptr managed;
    join();
    DO(cuMemAllocManaged(&managed, 8, CU_MEM_ATTACH_GLOBAL));
    send_bytes(wrong ? (void *)managed : on_device(8), 8, NULL);
}

CASE(descriptor__missing) {
    setenv("CANELE_EMULATOR_HMEM", "described", true);
    join();
    void *start = on_device(8);
    send_bytes(start, 8, wrong ? NULL : enabled(&a, start, 8, FI_SEND, 0));
}

CASE(descriptor__of_other_bytes) {
    join();
    char *start = on_device(16);
    send_bytes(start + wrong, 8, enabled(&a, start, 8, FI_SEND, 0));
}

CASE(descriptor__of_another_domain) {
    join();
    send_bytes(bytes, 8, enabled(wrong ? &b : &a, bytes, 8, FI_SEND, -1));
}

CASE(stale__after_a_free) {
    join();
    void *start = on_device(8);
    struct fid_mr *first = enabled(&a, start, 8, FI_SEND, 0);
    DO(cuMemFree((CUdeviceptr)start));
    EQUAL(on_device(8), start);
    send_bytes(start, 8, wrong ? first : enabled(&a, start, 8, FI_SEND, 0));
}

CASE(gpu__freed_under_a_send) {
    join();
    void *start = on_device(MIB);
    send_bytes(start, MIB, NULL);
    if (wrong) DO(cuMemFree((CUdeviceptr)start));
    POST(b, fi_trecv(b.ep, room, MIB, NULL, FI_ADDR_UNSPEC, 1, 0, NULL));
    next(&a);
}

CASE(gpu__sent_under_a_memset) {
    join();
    void *start = on_device(8);
    DO(cuMemsetD8((CUdeviceptr)start, 1, 8));
    if (!wrong) DO(cuCtxSynchronize());
    send_bytes(start, 8, NULL);
}

CASE(progress__retried_without_reading) {
    join();
    for (int i = 0; i < 1000; i++) {
        while (fi_trecv(b.ep, room, 1, NULL, FI_ADDR_UNSPEC, 1, 0, NULL) == -FI_EAGAIN)
            if (!wrong) fi_cq_read(b.cq, NULL, 0);
    }
}

CASE(cq_overflow__unread) {
    cq_size = 4;
    join();
    for (int i = 0; i < 4 + wrong; i++) {
        POST(b, fi_trecv(b.ep, room, 1, NULL, FI_ADDR_UNSPEC, 1, 0, NULL));
        send_bytes(bytes, 1, NULL);
        next(&a);
    }
}

CASE(rendezvous__untagged) {
    join();
    for (int i = 0; i < 256 + wrong; i++) POST(a, fi_send(a.ep, bytes, (16 << 10) + 1, NULL, B, NULL));
}

CASE(receives__too_many) {
    join();
    for (int i = 0; i < 1024 + wrong; i++) POST(b, fi_trecv(b.ep, room, 1, NULL, FI_ADDR_UNSPEC, 1, 0, NULL));
}

CASE(unexpected__too_many) {
    join();
    for (int i = 1; i < 15360 + wrong; i++) POST(a, fi_tinject(a.ep, bytes, 1, B, 1));
    send_bytes(bytes, 1, NULL);
    next(&a);
}

CASE(close__an_endpoint_with_a_registration) {
    join();
    struct fid_mr *mr = enabled(&a, bytes, 8, FI_SEND, -1);
    if (!wrong) DO(fi_close(&mr->fid));
    DO(fi_close(&a.ep->fid));
}

CASE(close__a_queue_that_is_bound) {
    join();
    if (!wrong) DO(fi_close(&a.ep->fid));
    DO(fi_close(&a.cq->fid));
    DO(fi_close(&a.av->fid));
    DO(fi_close(&a.domain->fid));
    DO(fi_close(&a.fabric->fid));
}

CASE(close__a_registration_under_a_send) {
    join();
    struct fid_mr *mr = enabled(&a, bytes, 8, FI_SEND, -1);
    send_bytes(bytes, 8, mr);
    if (wrong) DO(fi_close(&mr->fid));
    next(&a);
}

CASE(close__then_used) {
    join();
    if (wrong) DO(fi_close(&a.ep->fid));
    send_bytes(bytes, 8, NULL);
}
