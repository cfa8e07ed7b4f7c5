/* The stream-ordered allocator's pools. A pool keeps nothing back, and its record is never freed: its memory may
 * outlive it. */
#include "device.h"

/* The attributes, as CUDA and HIP number them. Those below the threshold are switches. */
enum { RELEASE_THRESHOLD = 4, RESERVED, MOST_RESERVED, USED, MOST_USED };

static struct pool *defaults[MAX_DEVICES], *chosen[MAX_DEVICES];

struct pool *pool_create(int device, uint64_t limit) {
    struct pool *pool = make(sizeof *pool);
    *pool = (struct pool){.device = device, .access = 1u << device, .limit = limit};
    for (int option = 1; option < RELEASE_THRESHOLD; option++) pool->options[option] = true;
    pool->handle = handle_open(POOL, pool, NULL, NULL);
    return pool;
}

status pool_destroy(const void *handle) {
    struct pool *pool;
    TRY(handle_get(POOL, handle, &pool));
    REQUIRE(pool != defaults[pool->device]);
    if (pool == chosen[pool->device]) chosen[pool->device] = NULL;
    handle_close(handle);
    return OK;
}

struct pool *pool_default(int device) {
    if (!defaults[device]) defaults[device] = pool_create(device, 0);
    return defaults[device];
}

struct pool *pool_current(int device) { return chosen[device] ? chosen[device] : pool_default(device); }

status pool_choose(int device, const void *handle) {
    struct pool *pool;
    TRY(handle_get(POOL, handle, &pool));
    REQUIRE(pool->device == device);
    chosen[device] = pool;
    return OK;
}

status pool_set_access(const void *handle, const void *grants, size_t count) {
    struct pool *pool;
    TRY(handle_get(POOL, handle, &pool));
    unsigned access = pool->access, read_only = 0;
    TRY(grant_access(grants, count, &access, &read_only));
    REQUIRE(!read_only && access >> pool->device & 1);
    pool->access = access;
    return OK;
}

static bool is_peak(unsigned attribute) { return attribute == MOST_RESERVED || attribute == MOST_USED; }

status pool_get_attribute(const void *handle, unsigned attribute, void *value) {
    struct pool *pool;
    TRY(handle_get(POOL, handle, &pool));
    REQUIRE(value && attribute >= 1 && attribute <= MOST_USED);
    if (attribute < RELEASE_THRESHOLD) *(int *)value = (int)pool->options[attribute];
    else if (attribute == RELEASE_THRESHOLD) *(uint64_t *)value = pool->options[attribute];
    else *(uint64_t *)value = is_peak(attribute) ? pool->most_used : pool->used;
    return OK;
}

status pool_set_attribute(const void *handle, unsigned attribute, const void *value) {
    struct pool *pool;
    TRY(handle_get(POOL, handle, &pool));
    REQUIRE(value && attribute >= 1);
    if (attribute < RELEASE_THRESHOLD) pool->options[attribute] = *(const int *)value != 0;
    else if (attribute == RELEASE_THRESHOLD) pool->options[attribute] = *(const uint64_t *)value;
    else if (is_peak(attribute) && *(const uint64_t *)value == 0) pool->most_used = pool->used;
    else return BAD_VALUE;
    return OK;
}
