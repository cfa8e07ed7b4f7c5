/* Memory: addresses, the bytes behind them, and who may reach them. Part of device.h. */
#pragma once

enum { POISON = 0xA5 };

/* ---- arena.c ---- */

/* Device addresses lie in an inaccessible range, the arena. Their bytes lie at the same offset of a memory
 * file, which is mapped elsewhere. */
status arena_open(void);
bool in_arena(address at);
/* A free range of page-aligned addresses, or 0. */
address arena_take(size_t size, size_t alignment);
void arena_give_back(address start);
char *arena_bytes(address at);
/* Shows the bytes of `source` at `at` too. With `source == at`, undoes that. */
status arena_alias(address at, address source, size_t size);
/* Where another process finds the bytes at a device address. */
struct share {
    int process, file;
    size_t offset, size;
};
struct share arena_share(address at, size_t size);
/* Shows another process's bytes at `at`. arena_alias undoes it. */
status arena_import(address at, struct share share);

/* ---- store.c ---- */

/* Device bytes. They are poisoned piece by piece on first use, so what is never used is never resident. */
struct store {
    address start;
    size_t size, fresh_pieces;
    int device, references;
    bool used[];
};
enum { PIECE = 256 << 10 };

struct store *store_create(int device, size_t size);
void store_release(struct store *store);
/* Readies a range for use. Pieces that are about to be `overwritten` whole need no poison. */
void store_ready(struct store *store, size_t offset, size_t size, bool overwritten);
size_t device_memory_used(int device);

/* ---- memory.c ---- */

enum kind {
    PLAIN,
    POOLED,
    MAPPED,
    MANAGED,
    PINNED,
    REGISTERED, /* registered host memory, at its host address */
    REGISTERED_ALIAS, /* the same bytes at their device address */
};

struct pool {
    void *handle;
    int device;
    unsigned access; /* one bit per device */
    uint64_t used, most_used, limit, options[5];
};

struct allocation {
    address start;
    size_t size;
    char *bytes;
    enum kind kind;
    uint64_t id;
    int device;
    struct context *context; /* null for POOLED and MAPPED */
    struct store *store; /* PLAIN, POOLED and MAPPED */
    size_t store_offset;
    struct pool *pool; /* POOLED */
    struct allocation *other_view; /* REGISTERED and REGISTERED_ALIAS */
    struct physical *physical; /* MAPPED */
    unsigned flags; /* host memory: as the program gave them */
    unsigned access, read_only; /* MAPPED: one bit per device */
    bool portable, sync_memops;
    bool imported; /* PLAIN: it is another process's, so it has no store */
    address opened_at; /* if imported: what the program was given */
    bool free_queued;
    const char *retired_by; /* the call that is taking it away */
    struct mark synchronous_work; /* the last "synchronous" operation on it that returned early */
};

/* The id of the newest allocation. */
extern uint64_t newest_allocation;

static inline bool on_device(const struct allocation *a) { return a && a->kind <= MANAGED; }
static inline bool host_can_touch(const struct allocation *a) { return !a || a->kind >= MANAGED; }

/* Where kernels find the byte at `at`. */
static inline address memory_device_address(const struct allocation *a, address at) {
    return a->kind == REGISTERED ? a->other_view->start + (at - a->start) : at;
}

/* The allocation that holds `at`, or null. */
struct allocation *memory_find(address at);
/* Any allocation that overlaps the range, or null. */
struct allocation *memory_overlap(address start, size_t size);
/* PLAIN, MANAGED or PINNED memory of the current context. */
status memory_allocate(enum kind kind, size_t size, struct allocation **made);
/* Rows of PLAIN memory. */
status memory_allocate_pitched(address *start, size_t *pitch, size_t width, size_t height);
/* An empty one is at address 0. */
status memory_allocate_pooled(address *start, struct pool *pool, size_t size);
status memory_register(address start, size_t size, struct allocation **made);
status memory_map(address at, size_t size, struct store *store, size_t offset, struct allocation **made);
status memory_import(struct share share, struct allocation **made);
/* Removes an allocation after running what work can run, so that any of it that uses it is reported. */
void memory_retire(struct allocation *allocation);
/* Frees the allocation at `start`, which must be of one of `kinds` (a bit each), as a blocking call does. */
status memory_free(address start, unsigned kinds);
/* The same, when `stream` gets there. */
status memory_free_in_order(address start, struct stream *stream);
void memory_remove_all(const struct context *owner);
/* How many bytes follow `at` in its allocation and in the mappings adjacent to it, up to `wanted`. */
size_t memory_extent(const struct allocation *allocation, address at, size_t wanted);
/* The bytes at a range that memory_extent accepts, ready for use. */
char *memory_bytes(struct allocation *allocation, address at, size_t size, bool overwritten);
/* Checks the range of a hint. Managed memory is one set of bytes that all can reach, so a hint does nothing. */
status memory_check_managed(address at, size_t size);
/* Checks that work which was queued when `newest` was the newest allocation may still use this one. */
status memory_check_in_use(const struct allocation *allocation, address at, uint64_t newest);

/* ---- sharing.c ---- */

enum { SHARING_HANDLE = 64 }; /* its bytes */

/* Unless it `keeps_offset`, the handle of an inner address is that of the allocation's start. */
status sharing_export(void *handle, address at, bool keeps_offset);
status sharing_open(address *at, const void *handle);
status sharing_close(address at);

/* ---- access.c ---- */

/* CUDA and HIP lay these out and number them alike. */
enum { NO_ACCESS, READ_ACCESS, FULL_ACCESS = 3 };
struct location {
    enum { NOWHERE, A_DEVICE } type;
    int id;
};
struct grant {
    struct location location;
    unsigned access;
};

/* The device that a `struct location` names. */
status location_get(const void *location, int *device);
/* Applies an array of `struct grant` to two sets of devices, a bit each. */
status grant_access(const void *grants, size_t count, unsigned *access, unsigned *read_only);

/* ---- pool.c ---- */

struct pool *pool_create(int device, uint64_t limit);
status pool_destroy(const void *handle);
struct pool *pool_default(int device);
/* The one that a device's allocations come from, unless they name another. */
struct pool *pool_current(int device);
status pool_choose(int device, const void *handle);
status pool_set_access(const void *handle, const void *grants, size_t count);
status pool_get_attribute(const void *handle, unsigned attribute, void *value);
status pool_set_attribute(const void *handle, unsigned attribute, const void *value);

/* ---- virtual.c ---- */

enum { GRANULE = 2 << 20 };

/* It lives while the program holds its handle or a mapping of it. */
struct physical {
    struct store *store;
    void *handle; /* open while `retained` is not 0 */
    unsigned retained, mappings;
    max_align_t properties[]; /* as the program gave them */
};

status virtual_reserve(address *start, size_t size, size_t alignment, address hint);
status virtual_free(address start, size_t size);
/* The reserved range that holds a mapping. */
void reservation_of(const struct allocation *mapping, address *start, size_t *size);
status physical_create(void **handle, int device, size_t size, const void *properties, size_t properties_size);
/* The handle of what is mapped at `at`. */
status physical_retain(void **handle, address at);
status physical_release(const void *handle);
status virtual_map(address at, size_t size, size_t offset, const void *handle);
status virtual_unmap(address at, size_t size);
status virtual_set_access(address at, size_t size, const void *grants, size_t count);
status virtual_get_access(unsigned long long *access, const void *location, address at);
