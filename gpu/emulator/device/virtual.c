/* Virtual memory: ranges of addresses, physical memory, and mappings of the one to the other. */
#include <stdlib.h>

#include "ranges.h"

static struct ranges reservations;

static bool is_granular(address at, size_t size) { return size && at % GRANULE == 0 && size % GRANULE == 0; }

status virtual_reserve(address *start, size_t size, size_t alignment, address hint) {
    REQUIRE(start && is_granular(hint, size) && !(alignment & (alignment - 1)));
    *start = arena_take(size, alignment > GRANULE ? alignment : GRANULE);
    if (!*start) return NO_MEMORY;
    ranges_insert(&reservations, *start, size, NULL);
    return OK;
}

status virtual_free(address start, size_t size) {
    const struct range *range = ranges_overlap(&reservations, start, 1);
    REQUIRE(range && range->start == start && range->size == size && !memory_overlap(start, size));
    ranges_remove(&reservations, start);
    arena_give_back(start);
    return OK;
}

void reservation_of(const struct allocation *mapping, address *start, size_t *size) {
    const struct range *range = ranges_overlap(&reservations, mapping->start, 1);
    *start = range->start;
    *size = range->size;
}

static struct allocation *mapping_at(address at) {
    struct allocation *allocation = memory_find(at);
    return allocation && allocation->kind == MAPPED && !allocation->retired_by ? allocation : NULL;
}

static void *retain(struct physical *physical) {
    if (physical->retained++ == 0) physical->handle = handle_open(PHYSICAL, physical, NULL, NULL);
    return physical->handle;
}

static void free_if_unused(struct physical *physical) {
    if (physical->retained || physical->mappings) return;
    store_release(physical->store);
    free(physical);
}

status physical_create(void **handle, int device, size_t size, const void *properties, size_t properties_size) {
    REQUIRE(handle && is_granular(0, size));
    struct store *store = store_create(device, size);
    if (!store) return NO_MEMORY;
    struct physical *physical = make(sizeof *physical + properties_size);
    physical->store = store;
    memcpy(physical->properties, properties, properties_size);
    *handle = retain(physical);
    return OK;
}

status physical_retain(void **handle, address at) {
    const struct allocation *mapping = mapping_at(at);
    REQUIRE(mapping);
    return ANSWER(handle, retain(mapping->physical));
}

status physical_release(const void *handle) {
    struct physical *physical;
    TRY(handle_get(PHYSICAL, handle, &physical));
    if (--physical->retained == 0) handle_close(physical->handle);
    free_if_unused(physical);
    return OK;
}

status virtual_map(address at, size_t size, size_t offset, const void *handle) {
    struct physical *physical;
    TRY(handle_get(PHYSICAL, handle, &physical));
    REQUIRE(is_granular(at, size) && offset == 0 && size <= physical->store->size);
    const struct range *range = ranges_overlap(&reservations, at, 1);
    REQUIRE(range && size <= range->start + range->size - at && !memory_overlap(at, size));
    struct allocation *mapping;
    TRY(memory_map(at, size, physical->store, offset, &mapping));
    mapping->physical = physical;
    physical->mappings++;
    return OK;
}

static bool is_whole_mappings(address at, size_t size) {
    for (const struct allocation *mapping; (mapping = mapping_at(at)); at += mapping->size, size -= mapping->size) {
        if (mapping->start != at || mapping->size > size) return false;
        if (mapping->size == size) return true;
    }
    return false;
}

status virtual_unmap(address at, size_t size) {
    REQUIRE(is_whole_mappings(at, size));
    address end = at + size;
    for (struct allocation *mapping; at < end && (mapping = mapping_at(at));) {
        struct physical *physical = mapping->physical;
        at += mapping->size;
        memory_retire(mapping);
        physical->mappings--;
        free_if_unused(physical);
    }
    return OK;
}

status virtual_set_access(address at, size_t size, const void *grants, size_t count) {
    REQUIRE(is_whole_mappings(at, size));
    for (address end = at + size; at < end; at += mapping_at(at)->size)
        TRY(grant_access(grants, count, &mapping_at(at)->access, &mapping_at(at)->read_only));
    return OK;
}

status virtual_get_access(unsigned long long *access, const void *location, address at) {
    const struct allocation *mapping = mapping_at(at);
    REQUIRE(mapping && location);
    int device;
    if (((const struct location *)location)->type > A_DEVICE) return ANSWER(access, NO_ACCESS);
    TRY(location_get(location, &device));
    return ANSWER(access, mapping->read_only >> device & 1 ? READ_ACCESS : mapping->access >> device & 1 ? FULL_ACCESS : NO_ACCESS);
}
