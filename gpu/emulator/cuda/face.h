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

enum { DRIVER_VERSION = 13000, GREATEST_PRIORITY = -5 };

/* A context that is alive. A null handle is the current one. */
status context_get(CUcontext handle, struct context **context);
/* As stream_find, but a null handle may be the thread's own stream. */
status stream_get(CUstream handle, struct stream **stream);
status wait_for_value(struct stream *stream, address at, size_t size, uint64_t value, unsigned flags);
/* Whether a null stream is the thread's own, as it is inside the per-thread form of an entry point. */
extern _Thread_local bool per_thread_by_default;
/* That form of an entry point, or null if it has none. */
void *per_thread_form(void *function);
bool mapping_is_in_host_memory(const struct allocation *mapping);
