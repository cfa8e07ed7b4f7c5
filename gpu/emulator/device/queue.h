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
    bool blocking, running, destroyed, feigns_capture;
    int priority;
    unsigned polls;
    uint64_t legacy_awaits, awaits_legacy, awaits_gate; /* the serials up to which the implicit waits are queued */
};

/* ---- stream.c ---- */

extern struct stream *streams;

struct stream *stream_create(struct context *context, bool blocking);
/* Work that is queued still runs. */
void stream_destroy(void *stream);
struct mark stream_end(struct stream *stream);
/* Queues an operation and gives the schedule a turn. */
struct mark stream_submit(struct stream *stream, struct operation *operation);
void stream_await(struct stream *stream, struct mark mark);
/* Makes all later work of a context wait for a mark. */
void context_await(struct context *context, struct mark mark);
/* The end of a stream, as a wait or a poll sees it. */
struct mark stream_horizon(struct stream *stream);

/* A handle for a new stream of the current context. */
void *stream_open(bool blocking, int priority);
status stream_close(const void *handle);
/* A stream whose context has no sticky error. The default streams are those of the current context. */
status stream_find(const void *handle, struct stream **stream);
status stream_query(struct stream *stream);
status stream_wait(struct stream *stream);
/* Nothing is ever captured, so a thread's mode is only kept. */
status exchange_capture_mode(unsigned *mode);

/* ---- schedule.c ---- */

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

/* A handle for a new event of the current context. */
void *event_open(bool timed);
status event_record(struct event *event, struct stream *stream);
status event_query(const void *handle);
status event_wait(const void *handle);
status event_interval(float *milliseconds, const void *start_handle, const void *end_handle);

/* ---- signals.c ---- */

typedef void stream_callback(void *stream, status sticky, void *data);

/* One of two kinds. The plain one is not called after an error. */
struct host_function {
    stream_callback *with_result;
    void (*plain)(void *data);
    void *stream, *data;
};

/* It is called without the lock. */
void queue_callback(struct stream *stream, struct host_function function);
void queue_parked_kernel(struct stream *stream, const volatile uint32_t *release);

/* AT_LEAST is cyclic, so that a counter may wrap, and NOT_BELOW is not. */
enum comparison { AT_LEAST, NOT_BELOW, EQUAL, ANY_BIT, NOT_ALL_BITS };
/* Only the word's bits that are in `mask` count. */
status queue_wait_for_word(struct stream *stream, address at, size_t size, enum comparison how, uint64_t value, uint64_t mask);
status queue_write_word(struct stream *stream, address at, size_t size, uint64_t value);
