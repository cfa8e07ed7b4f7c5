/* A sorted set of address ranges that do not overlap. */
#pragma once

#include <string.h>

#include "device.h"

struct ranges {
    struct range {
        address start;
        size_t size;
        void *value;
    } *all;
    size_t count, capacity;
};

/* The place of the first range that ends after `at`. */
static inline size_t ranges_search(const struct ranges *ranges, address at) {
    size_t low = 0, high = ranges->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (ranges->all[middle].start + ranges->all[middle].size > at) high = middle;
        else low = middle + 1;
    }
    return low;
}

/* The first range that overlaps the given one, or null. */
static inline struct range *ranges_overlap(const struct ranges *ranges, address start, size_t size) {
    size_t place = ranges_search(ranges, start);
    if (place == ranges->count) return NULL;
    struct range *range = &ranges->all[place];
    return range->start <= start || range->start - start < size ? range : NULL;
}

static inline void ranges_insert(struct ranges *ranges, address start, size_t size, void *value) {
    if (ranges->count == ranges->capacity) {
        ranges->capacity = 2 * ranges->capacity + 16;
        ranges->all = grow(ranges->all, ranges->capacity * sizeof *ranges->all);
    }
    size_t place = ranges_search(ranges, start);
    struct range *range = &ranges->all[place];
    memmove(range + 1, range, (ranges->count++ - place) * sizeof *range);
    *range = (struct range){start, size, value};
}

/* Removes the range that holds `at`, and returns its size. */
static inline size_t ranges_remove(struct ranges *ranges, address at) {
    size_t place = ranges_search(ranges, at);
    struct range *range = &ranges->all[place];
    size_t size = range->size;
    memmove(range, range + 1, (--ranges->count - place) * sizeof *range);
    return size;
}
