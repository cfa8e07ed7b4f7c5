/* Sends and receives. The real library sees only copies of the buffers: a send's is taken as it begins and compared as
 * it ends, and a receive's is delivered as late as is legal. */
#include <stdlib.h>
#include <string.h>

#include "layer.h"

/* What a caller holds as a psm2_mq_req_t. One that has ended is kept, so that a use of it can be told. */
struct request {
    bool is_live, is_send;
    psm2_mq_req_t beneath;
    void *context, *buffer, *copy;
    uint32_t bytes;
    uint64_t allocation; /* 0 for host memory */
    struct request *next_spare, *next_made;
};

static struct request *spares, *made;
static size_t on_device;

void check_progress(const char *call) {
    if (on_device) require_context(call);
}

static void require_mapped(const char *call, const void *buffer, size_t bytes) {
    if (bytes && !is_mapped(buffer, bytes)) breach("buffer", call, "the %zu bytes at %p are not mapped", bytes, buffer);
}

static struct request *begin(const char *call, bool is_send, const void *buffer, uint32_t bytes, void *context) {
    check_progress(call);
    struct canele_emulator_memory memory = {CANELE_EMULATOR_HOST, 0, 0};
    if (bytes) memory = gpu_find(buffer, bytes);
    if (memory.kind == CANELE_EMULATOR_DEVICE) require_gpu_direct(call, memory.device);
    if (memory.kind == CANELE_EMULATOR_MANAGED) breach("buffer", call, "the buffer is managed memory, which a card cannot reach");
    if (memory.kind == CANELE_EMULATOR_HOST) require_mapped(call, buffer, bytes);

    if (!spares) {
        spares = make(sizeof *spares);
        spares->next_made = made;
        made = spares;
    }
    struct request *request = spares;
    spares = request->next_spare;
    *request = (struct request){.is_live = true, .is_send = is_send, .context = context, .buffer = (void *)buffer, .copy = make(bytes),
                                .bytes = bytes, .allocation = memory.allocation, .next_made = request->next_made};
    on_device += !!request->allocation;
    if (request->allocation && is_send) gpu_read(request->allocation, buffer, request->copy, bytes);
    if (request->allocation && !is_send) gpu_write(request->allocation, buffer, NULL, bytes);
    if (!request->allocation && is_send && bytes) memcpy(request->copy, buffer, bytes);
    return request;
}

static void release(struct request *request) {
    on_device -= !!request->allocation;
    free(request->copy);
    request->is_live = false;
    request->next_spare = spares;
    spares = request;
}

/* `received` bytes have come, if it is a receive. */
static void end(const char *call, struct request *request, uint32_t received) {
    if (request->allocation && request->is_send) {
        gpu_read(request->allocation, request->buffer, NULL, request->bytes);
    } else if (request->allocation) {
        gpu_write(request->allocation, request->buffer, request->copy, received);
    } else if (request->bytes) {
        require_mapped(call, request->buffer, request->bytes);
        if (!request->is_send) memcpy(request->buffer, request->copy, received);
        else if (memcmp(request->buffer, request->copy, request->bytes))
            breach("buffer", call, "the %u bytes at %p changed while they were being sent", request->bytes, request->buffer);
    }
    release(request);
}

void drop_requests(void) {
    for (struct request *request = made; request; request = request->next_made)
        if (request->is_live) release(request);
}

static psm2_error_t hand_over(psm2_error_t error, struct request *request, psm2_mq_req_t *handle) {
    if (error) release(request);
    else *handle = (psm2_mq_req_t)request;
    return error;
}

psm2_error_t psm2_mq_send(psm2_mq_t queue, psm2_epaddr_t peer, uint32_t flags, uint64_t tag, const void *buffer, uint32_t bytes) {
    CALL;
    require_queue(call, queue);
    require_peer(call, peer);
    struct request *request = begin(call, true, buffer, bytes, NULL);
    psm2_error_t error = real.mq_send(queue, peer, flags, tag, request->copy, bytes);
    end(call, request, 0);
    return error;
}

psm2_error_t psm2_mq_isend(psm2_mq_t queue, psm2_epaddr_t peer, uint32_t flags, uint64_t tag, const void *buffer, uint32_t bytes,
                           void *context, psm2_mq_req_t *handle) {
    CALL;
    require_queue(call, queue);
    require_peer(call, peer);
    struct request *request = begin(call, true, buffer, bytes, context);
    return hand_over(real.mq_isend(queue, peer, flags, tag, request->copy, bytes, request, &request->beneath), request, handle);
}

psm2_error_t psm2_mq_irecv(psm2_mq_t queue, uint64_t tag, uint64_t selector, uint32_t flags, void *buffer, uint32_t bytes,
                           void *context, psm2_mq_req_t *handle) {
    CALL;
    require_queue(call, queue);
    struct request *request = begin(call, false, buffer, bytes, context);
    return hand_over(real.mq_irecv(queue, tag, selector, flags, request->copy, bytes, request, &request->beneath), request, handle);
}

static void pass_status(psm2_mq_status_t seen, psm2_mq_status_t *status) {
    seen.context = ((struct request *)seen.context)->context;
    if (status) *status = seen;
}

psm2_error_t psm2_mq_ipeek(psm2_mq_t queue, psm2_mq_req_t *handle, psm2_mq_status_t *status) {
    CALL;
    require_queue(call, queue);
    check_progress(call);
    psm2_mq_req_t beneath;
    psm2_mq_status_t seen;
    psm2_error_t error = real.mq_ipeek(queue, &beneath, &seen);
    if (error) return error;
    *handle = seen.context;
    pass_status(seen, status);
    return PSM2_OK;
}

psm2_error_t psm2_mq_test(psm2_mq_req_t *handle, psm2_mq_status_t *status) {
    CALL;
    struct request *request = (struct request *)*handle;
    if (!request) return PSM2_OK;
    if (!request->is_live) breach("request", call, "the request has ended already");
    psm2_mq_status_t seen;
    psm2_error_t error = real.mq_test(&request->beneath, &seen);
    if (request->beneath) return error;
    pass_status(seen, status);
    end(call, request, MIN(seen.nbytes, request->bytes));
    *handle = NULL;
    return error;
}
