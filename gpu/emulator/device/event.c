/* Events: a mark in a stream, and the time at which the stream got there. */
#include <stdlib.h>

#include "device.h"

struct event *event_create(struct context *context, bool timed) {
    struct event *event = make(sizeof *event);
    *event = (struct event){.context = context, .timed = timed, .references = 1};
    counters.events++;
    return event;
}

void event_release(void *event) {
    if (--((struct event *)event)->references == 0) free(event);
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
