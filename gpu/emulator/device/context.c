/* Contexts, and each thread's stack of current ones. */
#include <stdlib.h>

#include "device.h"

static struct context *contexts, *primaries[MAX_DEVICES];
static uint64_t newest_id;

struct context *context_create(int device) {
    struct context *context = make(sizeof *context);
    context->device = device;
    context->next = contexts;
    return contexts = context;
}

struct context *context_primary(int device) {
    if (!primaries[device]) {
        primaries[device] = context_create(device);
        primaries[device]->primary = true;
    }
    return primaries[device];
}

void context_start(struct context *context) {
    context->id = ++newest_id;
    context->alive = true;
    context->legacy = stream_create(context, true);
    counters.contexts++;
    counters.contexts_on[context->device]++;
}

void context_end(struct context *context) {
    if (!context->alive) return;
    wait_unannounced(context, false);
    context->alive = false;
    handles_close_all(context);
    for (struct stream *stream = streams; stream; stream = stream->next)
        if (stream->context == context) stream_destroy(stream);
    memory_remove_all(context);
    free(context->peers);
    *context = (struct context){
        .next = context->next,
        .device = context->device,
        .primary = context->primary,
        .retained = context->retained,
    };
}

bool context_exists(const struct context *context) {
    for (const struct context *known = contexts; known; known = known->next)
        if (known == context) return true;
    return false;
}

status context_check(const struct context *context) { return context->alive ? context->sticky : CONTEXT_GONE; }

static size_t place_of_peer(const struct context *context, const struct context *peer) {
    size_t place = 0;
    while (place < context->peer_count && context->peers[place] != peer->id) place++;
    return place;
}

bool context_has_peer(const struct context *context, const struct context *peer) {
    return place_of_peer(context, peer) < context->peer_count;
}

status context_set_peer(struct context *context, const struct context *peer, bool enabled) {
    if (context_has_peer(context, peer) == enabled) return enabled ? ALREADY_PEERS : NOT_PEERS;
    if (enabled) {
        context->peers = grow(context->peers, (context->peer_count + 1) * sizeof *context->peers);
        context->peers[context->peer_count++] = peer->id;
    } else {
        wait_unannounced(context, false);
        size_t place = place_of_peer(context, peer);
        context->peers[place] = context->peers[--context->peer_count];
    }
    return OK;
}

/* The first few entries of a thread's stack need no heap, so a thread that ends leaves nothing behind. */
static _Thread_local struct context *shallow[16], **deep;
static _Thread_local size_t depth;

struct context *context_current(void) {
    if (depth == 0) return NULL;
    return depth <= LENGTH(shallow) ? shallow[depth - 1] : deep[depth - 1];
}

void context_push(struct context *context) {
    if (depth < LENGTH(shallow)) {
        shallow[depth++] = context;
    } else {
        deep = grow(deep, (depth + 1) * sizeof *deep);
        deep[depth++] = context;
    }
}

struct context *context_pop(void) {
    struct context *top = context_current();
    if (top) depth--;
    return top;
}
