/* The CUDA face of the emulated device: each entry point checks its arguments and decodes them into calls of
 * ../device. A misuse that the real driver reports reliably gets the same error here, and is no breach. */
#pragma once

#pragma GCC visibility push(default)
#include "../include/cuda.h"
#pragma GCC visibility pop

#include "../device/device.h"

/* A second symbol for an entry point. It goes by an assembler name, since cuda.h renames some of these. */
#define ALSO_NAMED(function, name) \
    EXPORT extern __typeof__(function) also_##name __asm__(#name) __attribute__((alias(#function)))

enum {
    DRIVER_VERSION = 13000,
    MULTIPROCESSORS = 8,
    THREADS_PER_BLOCK = 1024,
    THREADS_PER_MULTIPROCESSOR = 2048,
    BLOCKS_PER_MULTIPROCESSOR = 32,
    SHARED_PER_BLOCK = 48 << 10,
    SHARED_PER_MULTIPROCESSOR = 96 << 10,
    BLOCK_DEPTH = 64,
    GRID_HEIGHT = 65535, /* and depth */
    LARGEST_PITCH = INT32_MAX,
    GREATEST_PRIORITY = -5,
};

/* Stores a call's one answer, where the program has given a place for it. */
#define ANSWER(place, value) ((place) ? (*(place) = (value), CUDA_SUCCESS) : CUDA_ERROR_INVALID_VALUE)

/* A context that is alive. A null handle is the current one. */
status context_get(CUcontext handle, struct context **context);
/* A stream whose context has no sticky error. The default streams are those of the current context. */
status stream_get(CUstream handle, struct stream **stream);
status wait_for_value(struct stream *stream, address at, size_t size, uint64_t value, unsigned flags);
/* Whether a null stream is the thread's own, as it is inside the per-thread form of an entry point. */
extern _Thread_local bool per_thread_by_default;
/* That form of an entry point, or null if it has none. */
void *per_thread_form(void *function);
/* The device that a location names. */
status location_get(CUmemLocation location, int *device);
/* Applies grants of access to two sets of devices, a bit each. */
status grant_access(const CUmemAccessDesc *grants, size_t count, unsigned *access, unsigned *read_only);

/* The reserved range that holds a mapping. */
void reservation_of(const struct allocation *mapping, address *start, size_t *size);
bool mapping_is_in_host_memory(const struct allocation *mapping);
