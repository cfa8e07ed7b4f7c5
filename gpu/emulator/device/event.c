/* Events: a mark in a stream, and the time at which the stream got there. */
#include <stdlib.h>

#include "device.h"

static void event_release(void *event) {
    if (--((struct event *)event)->references == 0) free(event);
}

void *event_open(bool timed) {
    struct event *event = make(sizeof *event);
    *event = (struct event){.context = context_current(), .timed = timed, .references = 1};
    counters.events++;
    return handle_open(EVENT, event, event->context, event_release);
}

struct recording {
    struct operation operation;
    struct event *event;
    uint64_t number;
};

static status stamp(struct operation *operation) {
    const struct recording *recording = (struct recording *)operation;
    if (recording->number == recording->event->recordings) recording->event->time_ns = now_ns();
    return OK;
}

static void discard(struct operation *operation) { event_release(((struct recording *)operation)->event); }

status event_record(struct event *event, struct stream *stream) {
    if (event->context != stream->context) {
        return breach(RULE_FOREIGN_HANDLE, BAD_HANDLE,
                      "the event is of context %p (device %d) and the stream of context %p (device %d); make "
                      "the event in the stream's context",
                      (void *)event->context, event->context->device, (void *)stream->context,
                      stream->context->device);
    }
    struct recording *recording = make(sizeof *recording);
    *recording = (struct recording){{.run = stamp, .discard = discard}, event, ++event->recordings};
    event->references++;
    event->polls = 0;
    event->mark = stream_submit(stream, &recording->operation);
    return OK;
}

status event_query(const void *handle) {
    struct event *event;
    TRY(handle_get(EVENT, handle, &event));
    struct context *context = event->context;
    return poll_for(event->mark, &event->polls) ? context->sticky : NOT_READY;
}

status event_wait(const void *handle) {
    struct event *event;
    TRY(handle_get(EVENT, handle, &event));
    struct context *context = event->context;
    wait_for(event->mark);
    return context->sticky;
}

status event_interval(float *milliseconds, const void *start_handle, const void *end_handle) {
    struct event *start, *end;
    TRY(handle_get(EVENT, start_handle, &start));
    TRY(handle_get(EVENT, end_handle, &end));
    if (!start->timed || !end->timed || !start->recordings || !end->recordings || start->context != end->context)
        return BAD_HANDLE;
    if (!poll_for(end->mark, &end->polls) || !poll_for(start->mark, &start->polls)) return NOT_READY;
    return ANSWER(milliseconds, (float)(int64_t)(end->time_ns - start->time_ns) / 1e6f);
}
