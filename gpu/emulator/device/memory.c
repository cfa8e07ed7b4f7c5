/* The table of allocations of every kind: making, finding and freeing them. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "ranges.h"

uint64_t newest_allocation;
static struct ranges table;

struct allocation *memory_overlap(address start, size_t size) {
    const struct range *range = ranges_overlap(&table, start, size);
    return range ? range->value : NULL;
}

struct allocation *memory_find(address at) { return memory_overlap(at, 1); }

static struct allocation *add(enum kind kind, address start, size_t size, char *bytes, struct context *context) {
    struct allocation *allocation = make(sizeof *allocation);
    *allocation = (struct allocation){
        .start = start,
        .size = size,
        .bytes = bytes,
        .kind = kind,
        .id = ++newest_allocation,
        .device = context ? context->device : 0,
        .context = context,
    };
    ranges_insert(&table, start, size, allocation);
    return allocation;
}

static status add_stored(enum kind kind, int device, size_t size, struct context *context, struct allocation **made) {
    struct store *store = store_create(device, size);
    if (!store) {
        /* Frees that are still queued may make room. */
        run_what_can_run();
        store = store_create(device, size);
    }
    if (!store) return NO_MEMORY;
    *made = add(kind, store->start, size, arena_bytes(store->start), context);
    (*made)->store = store;
    (*made)->device = device;
    return OK;
}

status memory_allocate(enum kind kind, size_t size, struct allocation **made) {
    struct context *context = context_current();
    if (kind == PLAIN) return add_stored(kind, context->device, size, context, made);
    char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED) return NO_MEMORY;
    const struct allocation *stale = memory_overlap((address)bytes, size);
    if (stale) {
        fatal_breach(RULE_FREED_IN_USE, "the host memory at %#" PRIx64 " was unmapped while it was registered; "
                     "unregister it first", stale->start);
    }
    memset(bytes, POISON, size);
    *made = add(kind, (address)bytes, size, bytes, context);
    counters.allocations++;
    counters.live_allocations++;
    ++*(kind == MANAGED ? &counters.device_allocations : &counters.host_allocations);
    return OK;
}

status memory_allocate_pitched(address *start, size_t *pitch, size_t width, size_t height) {
    REQUIRE(start && pitch && width && height && width <= LARGEST_PITCH);
    struct allocation *made;
    size_t size;
    *pitch = round_up(width, PITCH_UNIT);
    TRY(__builtin_mul_overflow(*pitch, height, &size) ? NO_MEMORY : memory_allocate(PLAIN, size, &made));
    *start = made->start;
    return OK;
}

status memory_allocate_pooled(address *start, struct pool *pool, size_t size) {
    struct allocation *made;
    TRY(ANSWER(start, 0));
    if (size == 0) return OK;
    if (pool->limit && size > pool->limit - pool->used) run_what_can_run();
    if (pool->limit && size > pool->limit - pool->used) return NO_MEMORY;
    TRY(add_stored(POOLED, pool->device, size, NULL, &made));
    made->pool = pool;
    *start = made->start;
    pool->used += size;
    if (pool->used > pool->most_used) pool->most_used = pool->used;
    return OK;
}

status memory_register(address start, size_t size, struct allocation **made) {
    REQUIRE(start && size && start + size > start && !in_arena(start));
    const struct allocation *present = memory_overlap(start, size);
    if (present) return present->kind == REGISTERED ? ALREADY_REGISTERED : BAD_VALUE;
    REQUIRE(is_mapped((void *)start, size));
    size_t in_page = start % page_size();
    address alias = arena_take(in_page + size, 0);
    if (!alias) return NO_MEMORY;
    struct allocation *host = add(REGISTERED, start, size, (char *)start, context_current());
    host->other_view = add(REGISTERED_ALIAS, alias + in_page, size, host->bytes, host->context);
    host->other_view->other_view = host;
    host->other_view->id = host->id;
    counters.registrations++;
    counters.live_registrations++;
    *made = host;
    return OK;
}

status memory_map(address at, size_t size, struct store *store, size_t offset, struct allocation **made) {
    TRY(arena_alias(at, store->start + offset, size));
    *made = add(MAPPED, at, size, arena_bytes(at), NULL);
    (*made)->store = store;
    (*made)->store_offset = offset;
    (*made)->device = store->device;
    store->references++;
    return OK;
}

status memory_import(struct share share, struct allocation **made) {
    address at = arena_take(share.size, 0);
    if (!at) return NO_MEMORY;
    status error = arena_import(at, share);
    if (error) {
        arena_give_back(at);
        return error;
    }
    *made = add(PLAIN, at, share.size, arena_bytes(at), context_current());
    (*made)->imported = true;
    return OK;
}

static void forget(struct allocation *allocation) {
    ranges_remove(&table, allocation->start);
    free(allocation);
}

/* Removes an allocation at once. */
static void memory_remove(struct allocation *allocation) {
    if (allocation->kind == REGISTERED_ALIAS) allocation = allocation->other_view;
    watch_excuse(allocation->bytes, allocation->size);
    if (allocation->kind == MAPPED || allocation->imported) arena_alias(allocation->start, allocation->start, allocation->size);
    if (allocation->pool) allocation->pool->used -= allocation->size;
    if (allocation->store) {
        store_release(allocation->store);
    } else if (allocation->imported) {
        arena_give_back(allocation->start);
    } else if (allocation->kind == REGISTERED) {
        arena_give_back(allocation->other_view->start & -page_size());
        forget(allocation->other_view);
        counters.live_registrations--;
    } else {
        munmap(allocation->bytes, allocation->size);
        counters.live_allocations--;
    }
    forget(allocation);
}

/* A wait lets go of the lock at times, and another thread may then take an allocation away. */
static struct allocation *find_again(address start, uint64_t id) {
    struct allocation *allocation = memory_find(start);
    return allocation && allocation->id == id ? allocation : NULL;
}

void memory_retire(struct allocation *allocation) {
    address start = allocation->start;
    uint64_t id = allocation->id;
    allocation->retired_by = current_call;
    if (allocation->other_view) allocation->other_view->retired_by = current_call;
    run_what_can_run();
    if (find_again(start, id)) memory_remove(allocation);
}

static status find_for_free(address start, unsigned kinds, struct allocation **found) {
    struct allocation *allocation = *found = memory_find(start);
    const char *fault = !allocation || allocation->free_queued || allocation->retired_by
                            ? "is not allocated, or was freed already"
                        : !(kinds >> allocation->kind & 1) || allocation->imported ? "is memory of a kind that another call frees"
                        : allocation->start != start ? "is inside an allocation; give its start"
                                                     : NULL;
    return fault ? breach(RULE_BAD_FREE, BAD_VALUE, "%#" PRIx64 " %s", start, fault) : OK;
}

status memory_free(address start, unsigned kinds) {
    struct allocation *allocation;
    TRY(find_for_free(start, kinds, &allocation));
    struct context *context = allocation->context;
    uint64_t id = allocation->id;
    if (context) wait_unannounced(context, true);
    if (find_again(start, id)) memory_retire(allocation);
    if (!context) return OK;
    wait_unannounced(context, false);
    return context->sticky;
}

struct queued_free {
    struct operation operation;
    address start;
    uint64_t id;
};

static status run_free(struct operation *operation) {
    const struct queued_free *queued = (struct queued_free *)operation;
    struct allocation *allocation = find_again(queued->start, queued->id);
    if (allocation) memory_remove(allocation);
    return OK;
}

status memory_free_in_order(address start, struct stream *stream) {
    struct allocation *allocation;
    TRY(find_for_free(start, 1 << PLAIN | 1 << POOLED, &allocation));
    allocation->free_queued = true;
    struct queued_free *queued = make(sizeof *queued);
    *queued = (struct queued_free){{.run = run_free, .survives_errors = true}, start, allocation->id};
    stream_submit(stream, &queued->operation);
    return OK;
}

void memory_remove_all(const struct context *owner) {
    /* Removing a registration takes two entries away. */
    for (size_t place = table.count; place > 0; place = MIN(place - 1, table.count)) {
        struct allocation *allocation = table.all[place - 1].value;
        if (allocation->context == owner) memory_remove(allocation);
    }
}

static struct allocation *next_segment(const struct allocation *allocation) {
    struct allocation *next = allocation->kind == MAPPED ? memory_find(allocation->start + allocation->size) : NULL;
    return next && next->kind == MAPPED && next->access && !next->retired_by ? next : NULL;
}

size_t memory_extent(const struct allocation *allocation, address at, size_t wanted) {
    if (allocation->kind == MAPPED && !allocation->access) return 0;
    size_t extent = allocation->start + allocation->size - at;
    while (extent < wanted && (allocation = next_segment(allocation))) extent += allocation->size;
    return MIN(extent, wanted);
}

char *memory_bytes(struct allocation *allocation, address at, size_t size, bool overwritten) {
    char *bytes = allocation->bytes + (at - allocation->start);
    while (allocation && allocation->store) {
        size_t offset = at - allocation->start, here = MIN(size, allocation->size - offset);
        store_ready(allocation->store, allocation->store_offset + offset, here, overwritten);
        at += here;
        size -= here;
        allocation = size ? next_segment(allocation) : NULL;
    }
    return bytes;
}

status memory_check_managed(address at, size_t size) {
    const struct allocation *allocation = memory_find(at);
    REQUIRE(allocation && allocation->kind == MANAGED && memory_extent(allocation, at, size) == size);
    return OK;
}

status memory_check_in_use(const struct allocation *allocation, address at, uint64_t newest) {
    if (allocation && !allocation->retired_by && allocation->id <= newest) return OK;
    return breach(RULE_FREED_IN_USE, ILLEGAL_ADDRESS,
                  "%s took away the memory at %#" PRIx64 " while this work was queued; wait for the work first",
                  allocation && allocation->retired_by ? allocation->retired_by : "a free or an unmapping", at);
}
