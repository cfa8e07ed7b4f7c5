/* Handles. Each is a slot's number and the slot's generation, which rises when the handle is closed. */
#include <string.h>

#include "device.h"

static struct slot {
    enum handle_kind kind; /* 0 if free */
    uint32_t generation, next_free;
    void *object;
    struct context *owner;
    void (*destroy)(void *);
} *slots;
static uint32_t slot_count, first_free = UINT32_MAX;

/* Handles look like aligned pointers, and none is one of the small numbers that name default streams. */
enum { INDEX_SHIFT = 4, GENERATION_SHIFT = 32 };

static void *handle_of(uint32_t index) {
    return (void *)((uintptr_t)slots[index].generation << GENERATION_SHIFT | (uintptr_t)index << INDEX_SHIFT);
}

static uint32_t index_of(const void *handle) { return (uint32_t)(uintptr_t)handle >> INDEX_SHIFT; }

void *handle_open(enum handle_kind kind, void *object, struct context *owner, void (*destroy)(void *)) {
    uint32_t index = first_free;
    if (index == UINT32_MAX) {
        index = slot_count++;
        slots = grow(slots, slot_count * sizeof *slots);
        slots[index].generation = 1;
    } else {
        first_free = slots[index].next_free;
    }
    slots[index] = (struct slot){kind, slots[index].generation, 0, object, owner, destroy};
    return handle_of(index);
}

status handle_get(enum handle_kind kind, const void *handle, void *object) {
    static const char *const names[] = {
        [STREAM] = "stream", [EVENT] = "event", [MODULE] = "module",
        [FUNCTION] = "function", [POOL] = "pool", [PHYSICAL] = "memory handle",
    };
    if (!handle) return BAD_HANDLE;
    uint32_t index = index_of(handle);
    if (index >= slot_count || handle_of(index) != handle || slots[index].kind != kind) {
        return breach(RULE_STALE_HANDLE, BAD_HANDLE,
                      "%p is no live %s: it was destroyed, alone or with its context, or was never made", handle,
                      names[kind]);
    }
    memcpy(object, &slots[index].object, sizeof(void *));
    return OK;
}

void handle_close(const void *handle) {
    uint32_t index = index_of(handle);
    if (handle_of(index) != handle) return;
    struct slot closed = slots[index];
    slots[index] = (struct slot){.generation = closed.generation + 1, .next_free = first_free};
    first_free = index;
    if (closed.destroy) closed.destroy(closed.object);
}

status handle_destroy(enum handle_kind kind, const void *handle) {
    void *object;
    TRY(handle_get(kind, handle, &object));
    handle_close(handle);
    return OK;
}

void handles_close_all(const struct context *owner) {
    for (uint32_t index = 0; index < slot_count; index++)
        if (slots[index].owner == owner) handle_close(handle_of(index));
}
