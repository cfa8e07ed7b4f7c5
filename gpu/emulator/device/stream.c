/* Streams: queues of operations, and the implicit waits of the legacy stream. */
#include "device.h"

struct stream *streams;
static uint64_t newest_serial, newest_id;

struct stream *stream_create(struct context *context, bool blocking) {
    struct stream *stream = streams;
    while (stream && (!stream->destroyed || stream->head)) stream = stream->next;
    if (!stream) {
        stream = make(sizeof *stream);
        stream->next = streams;
        streams = stream;
    }
    *stream = (struct stream){.next = stream->next, .context = context, .blocking = blocking, .id = ++newest_id};
    return stream;
}

static struct stream *stream_of_this_thread(struct context *context) {
    static uint64_t newest_thread;
    static _Thread_local uint64_t thread;
    if (!thread) thread = ++newest_thread;
    for (struct stream *stream = streams; stream; stream = stream->next)
        if (stream->thread == thread && stream->context == context && !stream->destroyed) return stream;
    struct stream *stream = stream_create(context, true);
    stream->thread = thread;
    return stream;
}

void stream_destroy(void *stream) { ((struct stream *)stream)->destroyed = true; }

struct mark stream_end(struct stream *stream) {
    return stream->head ? (struct mark){stream, stream->tail->serial} : (struct mark){0};
}

static struct mark append(struct stream *stream, struct operation *operation) {
    operation->stream = stream;
    operation->serial = ++newest_serial;
    operation->newest_allocation = newest_allocation;
    operation->call = current_call;
    *(stream->head ? &stream->tail->next : &stream->head) = operation;
    stream->tail = operation;
    stream->length++;
    if (operation->in_flight && ++counters.in_flight > counters.peak_in_flight)
        counters.peak_in_flight = counters.in_flight;
    return stream_end(stream);
}

static struct operation *waiter(struct mark mark) {
    struct operation *operation = make(sizeof *operation);
    operation->after = mark;
    return operation;
}

/* Makes `stream` wait for a mark, unless it does so up to `*awaited` already. */
static void follow(struct stream *stream, struct mark mark, uint64_t *awaited) {
    if (mark.serial <= *awaited) return;
    *awaited = mark.serial;
    append(stream, waiter(mark));
}

/* Queues the waits that new work in `stream` implies: for the gate, and between the legacy and blocking streams. */
static void stream_order(struct stream *stream) {
    struct stream *legacy = stream->context->legacy;
    follow(stream, stream->context->gate, &stream->awaits_gate);
    if (stream != legacy) {
        if (stream->blocking) follow(stream, stream_end(legacy), &stream->awaits_legacy);
        return;
    }
    for (struct stream *other = streams; other; other = other->next)
        if (other != legacy && other->blocking && other->context == legacy->context)
            follow(legacy, stream_end(other), &other->legacy_awaits);
}

struct mark stream_submit(struct stream *stream, struct operation *operation) {
    stream_order(stream);
    struct mark mark = append(stream, operation);
    schedule_after_submit(stream, operation->tells_host);
    return mark;
}

void stream_await(struct stream *stream, struct mark mark) {
    if (!passed(mark)) stream_submit(stream, waiter(mark));
}

void context_await(struct context *context, struct mark mark) {
    /* This stream waits for the previous gate too, like any other. */
    struct stream *stream = stream_create(context, false);
    context->gate = stream_submit(stream, waiter(mark));
    stream_destroy(stream);
}

struct mark stream_horizon(struct stream *stream) {
    if (stream == stream->context->legacy) stream_order(stream);
    return stream_end(stream);
}

/* ---- What programs ask of them ---- */

/* The handles of the default streams, which CUDA and HIP share. Null is the legacy stream too. */
enum { LEGACY = 1, PER_THREAD = 2 };

void *stream_open(bool blocking, int priority) {
    struct stream *stream = stream_create(context_current(), blocking);
    stream->priority = priority;
    counters.streams++;
    return handle_open(STREAM, stream, stream->context, stream_destroy);
}

status stream_close(const void *handle) {
    return (uintptr_t)handle <= PER_THREAD ? BAD_HANDLE : handle_destroy(STREAM, handle);
}

status stream_find(const void *handle, struct stream **stream) {
    if ((uintptr_t)handle > PER_THREAD) {
        TRY(handle_get(STREAM, handle, stream));
        return (*stream)->context->sticky;
    }
    struct context *context = context_current();
    TRY(context ? context_check(context) : NO_CONTEXT);
    *stream = (uintptr_t)handle == PER_THREAD ? stream_of_this_thread(context) : context->legacy;
    return OK;
}

status stream_query(struct stream *stream) {
    struct context *context = stream->context;
    return poll_for(stream_horizon(stream), &stream->polls) ? context->sticky : NOT_READY;
}

status stream_wait(struct stream *stream) {
    struct context *context = stream->context;
    wait_for(stream_horizon(stream));
    return context->sticky;
}

status exchange_capture_mode(unsigned *mode) {
    enum { RELAXED = 2 };
    static _Thread_local unsigned own;
    REQUIRE(mode && *mode <= RELAXED);
    unsigned previous = own;
    own = *mode;
    *mode = previous;
    return OK;
}
