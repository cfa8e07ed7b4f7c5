/* Checks a request against the provider's limits, and starts it or refuses it for now. */
#include "cxi.h"

#define EMULATED_FLAGS \
    (FI_REMOTE_CQ_DATA | FI_MORE | FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | \
     FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

enum { REFUSAL_ODDS = 64, MOST_REFUSALS = 100000 };

static bool is_untagged_rendezvous(uint64_t kind, size_t size) { return kind == (FI_MSG | FI_SEND) && size > EAGER_SIZE; }

static void check(const struct endpoint *endpoint, const struct request *request, struct iovec bytes) {
    const char *call = request->call;
    if (!endpoint->enabled) breach("state", call, "the endpoint is not enabled");
    if (request->kind & ~endpoint->capabilities)
        breach("capability", call, "the endpoint lacks the capabilities %#" PRIx64, (uint64_t)(request->kind & ~endpoint->capabilities));
    if (request->count > 1) breach("iov", call, "it has %zu pieces, and the limit is 1", request->count);
    if (bytes.iov_len > LONGEST_MESSAGE) breach("size", call, "%zu bytes are more than 4 GiB less one", bytes.iov_len);
    if (request->tag & ~endpoint->tag_mask)
        breach("tag", call, "the tag %#" PRIx64 " has more than %d bits", request->tag, __builtin_popcountll(endpoint->tag_mask));
    if (request->kind & FI_RMA && request->flags & FI_REMOTE_CQ_DATA)
        breach("cq-data", call, "only sends carry CQ data; send a message after the write's FI_DELIVERY_COMPLETE");
    if (request->kind & FI_RMA && request->key == FI_KEY_NOTAVAIL)
        breach("mr-order", call, "the key is FI_KEY_NOTAVAIL; take it after fi_mr_bind and fi_mr_enable");
    if (request->flags & FI_INJECT) {
        if (bytes.iov_len > endpoint->inject_size)
            breach("inject", call, "%zu bytes are more than the inject size, %zu", bytes.iov_len, endpoint->inject_size);
        if (gpu_find(bytes.iov_base, bytes.iov_len).allocation) breach("inject", call, "%p is device memory", bytes.iov_base);
    }
    if (request->kind & FI_RECV && endpoint->receive.count == endpoint->receive.size)
        breach("receives", call, "%zu receives are posted already, which is all that rx_attr allows", endpoint->receive.size);
    if (is_untagged_rendezvous(request->kind, bytes.iov_len) && endpoint->untagged_rendezvous == UNTAGGED_RENDEZVOUS)
        breach("rendezvous", call, "%d untagged messages above 16 KiB are pending already; use tags", UNTAGGED_RENDEZVOUS);
}

/* Progress is manual: once it has refused, it refuses until a completion queue is read. */
static bool must_wait(struct endpoint *endpoint, const struct side *side, const char *call) {
    if (!endpoint->refusals && side->count < side->size && !unkind(REFUSAL_ODDS)) return false;
    if (++endpoint->refusals > MOST_REFUSALS)
        breach("progress", call, "it is retried again and again; after -FI_EAGAIN, read the completion queue");
    return true;
}

ssize_t post(struct fid_ep *public, struct request request) {
    LOCKED;
    struct endpoint *endpoint = (struct endpoint *)public;
    life_check(&endpoint->life, request.call);
    bool receives = request.kind & FI_RECV;
    struct side *side = receives ? &endpoint->receive : &endpoint->transmit;
    if (request.manner != OWN_FLAGS) request.flags |= request.manner == SILENT ? FI_INJECT : side->flags;
    if (request.kind & (FI_RECV | FI_READ)) request.flags &= ~FI_INJECT;
    if (request.flags & ~EMULATED_FLAGS) return -ENOSYS;
    struct iovec bytes = request.count ? request.pieces[0] : (struct iovec){0};
    const void *descriptor = request.count && request.descriptors ? request.descriptors[0] : NULL;
    check(endpoint, &request, bytes);
    bool from_any = receives && (request.peer == FI_ADDR_UNSPEC || !(endpoint->capabilities & FI_DIRECTED_RECV));
    name peer = from_any ? 0 : addresses_name(endpoint->addresses, request.peer, request.call);
    struct buffer buffer;
    int error = buffer_find(endpoint, bytes, descriptor, request.kind & ~(FI_MSG | FI_TAGGED | FI_RMA), request.call, &buffer);
    if (error) return error;
    if (must_wait(endpoint, side, request.call)) return -EAGAIN;

    struct operation *operation = make(sizeof *operation + (request.flags & FI_INJECT ? buffer.size : 0));
    *operation = (struct operation){
        .id = ++endpoint->last_id,
        .kind = request.kind,
        .flags = request.flags,
        .tag = request.tag,
        .ignore = request.ignore,
        .data = request.data,
        .context = request.context,
        .buffer = buffer,
        .described = descriptor,
        .peer = peer ? peer_named(endpoint, peer) : NULL,
        .reports = request.manner != SILENT && (!side->selective || request.flags & FI_COMPLETION),
    };
    if (request.flags & FI_INJECT) {
        buffer_read(buffer, 0, operation->injected, buffer.size);
        operation->buffer.at = operation->injected;
    }
    side->count++;
    endpoint->untagged_rendezvous += is_untagged_rendezvous(request.kind, buffer.size);
    if (receives) start_receive(endpoint, operation);
    else start_transmit(endpoint, operation, request.key, request.offset);
    return 0;
}

void finish(struct endpoint *endpoint, struct operation *operation, int error) {
    bool received = operation->kind & FI_RECV;
    struct side *side = received ? &endpoint->receive : &endpoint->transmit;
    side->count--;
    endpoint->untagged_rendezvous -= is_untagged_rendezvous(operation->kind, operation->buffer.size);
    /* The bytes must have stayed allocated, and unchanged, to the end. */
    if (!error && operation->kind & (FI_SEND | FI_WRITE)) buffer_read(operation->buffer, 0, NULL, operation->buffer.size);
    struct fi_cq_err_entry entry = {.op_context = operation->context, .flags = operation->kind};
    fi_addr_t source = FI_ADDR_NOTAVAIL;
    if (received && !error) {
        entry.flags |= operation->flags & FI_REMOTE_CQ_DATA;
        entry.len = operation->buffer.size;
        entry.data = operation->data;
        entry.tag = operation->tag;
        entry.olen = operation->excess;
        if (operation->excess) error = FI_ETRUNC;
        if (endpoint->capabilities & FI_SOURCE) source = addresses_find(endpoint->addresses, operation->peer->name);
    }
    entry.err = entry.prov_errno = error;
    if (error || operation->reports) completions_add(side->completions, entry, source, operation->described);
    free(operation);
}
