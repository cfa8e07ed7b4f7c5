/* Streams, events and the schedule. Part of device.h. */
#pragma once

/* One piece of queued work. It heads a larger record from make(), which the queue frees. */
struct operation {
    struct operation *next;
    struct stream *stream;
    uint64_t serial; /* rises over all streams */
    uint64_t newest_allocation;
    const char *call;
    struct mark after; /* it cannot run until this is passed */
    bool (*ready)(struct operation *); /* nor, unless this is null, until this says so */
    status (*run)(struct operation *); /* may be null; an error sticks to the context */
    void (*discard)(struct operation *); /* may be null; called last, whether it ran or not */
    /* Whether it writes any of these bytes, or, with `or_reads`, reads any. Null for all but copies and memsets. */
    bool (*writes)(const struct operation *, address at, size_t size, bool or_reads);
    bool is_kernel; /* which bytes it uses is known only once it runs */
    bool in_flight; /* it is counted as such */
    bool parks; /* it is a kernel that runs until it is ready */
    bool tells_host; /* the host may wait for it without calling the driver */
    bool survives_errors;
    uint64_t blocking_since;
};

/* A stream's record is used again but never freed, and serials only rise, so a mark is valid for ever. */
struct stream {
    struct stream *next;
    struct context *context;
    struct operation *head, *tail;
    size_t length;
    uint64_t id, thread; /* `thread` is 0 but for a thread's own stream */
    bool blocking, running, destroyed;
    int priority;
    unsigned polls;
    uint64_t legacy_awaits, awaits_legacy, awaits_gate; /* the serials up to which the implicit waits are queued */
};

/* ---- stream.c ---- */

extern struct stream *streams;

struct stream *stream_create(struct context *context, bool blocking);
struct stream *stream_of_this_thread(struct context *context);
/* Work that is queued still runs. */
void stream_destroy(void *stream);
struct mark stream_end(struct stream *stream);
/* Queues the waits that new work in `stream` implies: for the gate, and between the legacy and blocking streams. */
void stream_order(struct stream *stream);
/* Queues an operation and gives the schedule a turn. */
struct mark stream_submit(struct stream *stream, struct operation *operation);
void stream_await(struct stream *stream, struct mark mark);
/* Makes all later work of a context wait for a mark. */
void context_await(struct context *context, struct mark mark);
/* The end of a stream, as a wait or a poll sees it. */
struct mark stream_horizon(struct stream *stream);

/* ---- schedule.c ---- */

uint64_t now_ns(void);
bool passed(struct mark mark);
void schedule_after_submit(struct stream *stream, bool tells_host);
void wait_for(struct mark mark);
/* Whether the mark is passed. `polls` counts the refusals so far. */
bool poll_for(struct mark mark, unsigned *polls);
void wait_for_context(struct context *context);
/* The wait that a call makes without saying so: a deadlock if a kernel is parked. */
void wait_unannounced(struct context *context, bool blocking_streams_only);
void run_what_can_run(void);

/* ---- event.c ---- */

struct event {
    struct context *context;
    struct mark mark;
    uint64_t time_ns, recordings;
    unsigned polls, references;
    bool timed;
};

struct event *event_create(struct context *context, bool timed);
void event_release(void *event);
status event_record(struct event *event, struct stream *stream);

/* ---- signals.c ---- */

/* Calls `function` without the lock, with the context's sticky error and its own copy of `closure`. */
void queue_callback(struct stream *stream, void (*function)(void *, status), const void *closure, size_t size);
void queue_parked_kernel(struct stream *stream, const volatile uint32_t *release);

enum comparison { AT_LEAST, EQUAL, ANY_BIT, NOT_ALL_BITS };
status queue_wait_for_word(struct stream *stream, address at, size_t size, enum comparison how, uint64_t value);
status queue_write_word(struct stream *stream, address at, size_t size, uint64_t value);
