/* The HIP face of the emulated device. It is compiled once for each release of ROCm, and follows the source of
 * AMD's runtime. A device is its primary context, and a thread's device is the context that is current. */
#pragma once

#pragma GCC visibility push(default)
#include "../include/hip/hip_runtime_api.h"
#pragma GCC visibility pop

#include "../device/device.h"

/* As ENTER, but it leaves its error in `refusal`. */
#define OPEN(need) \
    LIST_ENTRY(); \
    bool locked __attribute__((cleanup(leave))) = false; \
    status refusal = enter_hip(&entry, need, &locked)

/* Defines an entry point, given what it needs and what it then does. With NEED_DRIVER the thread's device is
 * current, and with NEED_CONTEXT it has also started and has no sticky error. */
#define CALL(need, declaration, ...) \
    hipError_t declaration { \
        OPEN(need); \
        return noted(refusal ?: (status)(__VA_ARGS__)); \
    }
#define WITH_RUNTIME(declaration, ...) CALL(NEED_DRIVER, declaration, __VA_ARGS__)
#define IN_CONTEXT(declaration, ...) CALL(NEED_CONTEXT, declaration, __VA_ARGS__)
/* The action finds in `stream` what the parameter `handle` names. */
#define ON_STREAM(declaration, ...) \
    WITH_RUNTIME(declaration, ({ struct stream *stream; stream_get(handle, &stream) ?: (status)(__VA_ARGS__); }))

/* For an action's first steps, as in `VALID(flags == 0) ?: work()`. */
#define VALID(condition) ((condition) ? (status)OK : (status)BAD_VALUE)

status enter_hip(struct entry *entry, enum need need, bool *locked);
/* Keeps a call's result as the release keeps the last error. */
hipError_t noted(status result);
/* The device's context, which starts if it has not. */
struct context *device_in_use(int device);
/* As stream_find. A default stream starts the thread's device. */
status stream_get(hipStream_t handle, struct stream **stream);
