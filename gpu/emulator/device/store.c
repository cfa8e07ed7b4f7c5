/* Device bytes: each device's budget, and poison on first use. */
#include <stdlib.h>
#include <string.h>

#include "device.h"

static size_t used[MAX_DEVICES];

size_t device_memory_used(int device) { return used[device]; }

struct store *store_create(int device, size_t size) {
    if (size > settings.memory - used[device]) return NULL;
    address start = arena_take(size, 0);
    if (!start) return NULL;
    size_t pieces = (size + PIECE - 1) / PIECE;
    struct store *store = make(sizeof *store + pieces * sizeof *store->used);
    store->start = start;
    store->size = size;
    store->fresh_pieces = pieces;
    store->device = device;
    store->references = 1;
    used[device] += size;
    counters.allocations++;
    counters.device_allocations++;
    counters.live_allocations++;
    return store;
}

void store_release(struct store *store) {
    if (--store->references) return;
    used[store->device] -= store->size;
    counters.live_allocations--;
    arena_give_back(store->start);
    free(store);
}

void store_ready(struct store *store, size_t offset, size_t size, bool overwritten) {
    for (size_t piece = offset / PIECE; store->fresh_pieces && piece * PIECE < offset + size; piece++) {
        if (store->used[piece]) continue;
        store->used[piece] = true;
        store->fresh_pieces--;
        size_t start = piece * PIECE, end = MIN(start + PIECE, store->size);
        if (!overwritten || start < offset || end > offset + size)
            memset(arena_bytes(store->start + start), POISON, end - start);
    }
}
