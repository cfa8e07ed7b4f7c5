/* Copies and memsets. A synchronous call is the asynchronous one on the default stream, in another manner. */
#include "face.h"

/* Defines both forms of a call, given what they do with `stream` and `manner`. */
#define BOTH_MANNERS(name, action, ...) \
    IN_CONTEXT(name(__VA_ARGS__), \
               ({ struct stream *stream = context_current()->legacy; const enum manner manner = SYNCHRONOUS; action; })) \
    ON_STREAM(name##Async(__VA_ARGS__, hipStream_t handle), ({ const enum manner manner = ASYNCHRONOUS; action; }))

/* One end of a copy of some kind, given the kind that has only this end on the device. */
static struct side end_of(const void *at, size_t pitch, hipMemcpyKind kind, hipMemcpyKind alone) {
    struct side side = {.at = (address)at, .pitch = pitch, .declared = ANYWHERE};
    if (kind != hipMemcpyDefault) side.declared = kind == alone || kind == hipMemcpyDeviceToDevice ? ON_DEVICE : ON_HOST;
    return side;
}

static status copy_rows(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,
                        hipMemcpyKind kind, struct stream *stream, enum manner manner) {
    if (kind > hipMemcpyDefault) return hipErrorInvalidMemcpyDirection;
    if (width > to_pitch || width > from_pitch) return hipErrorInvalidPitchValue;
    return copy(end_of(to, to_pitch, kind, hipMemcpyHostToDevice), end_of(from, from_pitch, kind, hipMemcpyDeviceToHost),
                (struct shape){width, height, 1}, stream, manner);
}

#define ROW(kind) copy_rows(to, size, from, size, size, 1, kind, stream, manner)

BOTH_MANNERS(hipMemcpy, ROW(kind), void *to, const void *from, size_t size, hipMemcpyKind kind)
#if HIP_VERSION_MAJOR < 7
BOTH_MANNERS(hipMemcpyHtoD, ROW(hipMemcpyHostToDevice), hipDeviceptr_t to, void *from, size_t size)
#else
BOTH_MANNERS(hipMemcpyHtoD, ROW(hipMemcpyHostToDevice), hipDeviceptr_t to, const void *from, size_t size)
#endif
BOTH_MANNERS(hipMemcpyDtoH, ROW(hipMemcpyDeviceToHost), void *to, hipDeviceptr_t from, size_t size)
BOTH_MANNERS(hipMemcpyDtoD, ROW(hipMemcpyDeviceToDevice), hipDeviceptr_t to, hipDeviceptr_t from, size_t size)
BOTH_MANNERS(hipMemcpyPeer, device_check(to_device) ?: device_check(from_device) ?: ROW(hipMemcpyDeviceToDevice),
             void *to, int to_device, const void *from, int from_device, size_t size)
BOTH_MANNERS(hipMemcpy2D, copy_rows(to, to_pitch, from, from_pitch, width, height, kind, stream, manner),
             void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height, hipMemcpyKind kind)
ON_STREAM(hipMemcpyWithStream(void *to, const void *from, size_t size, hipMemcpyKind kind, hipStream_t handle),
          copy_rows(to, size, from, size, size, 1, kind, stream, SYNCHRONOUS))

#define FILL(unit, pitch, count, rows) \
    VALID(count <= SIZE_MAX / unit) ?: \
    fill((struct side){(address)at, ON_DEVICE, pitch, 0}, (uint32_t)value, unit, (struct shape){count * unit, rows, 1}, stream, manner)

BOTH_MANNERS(hipMemset, FILL(1, 0, size, 1), void *at, int value, size_t size)
BOTH_MANNERS(hipMemset2D, FILL(1, pitch, width, height), void *at, size_t pitch, int value, size_t width, size_t height)
BOTH_MANNERS(hipMemsetD8, FILL(1, 0, count, 1), hipDeviceptr_t at, unsigned char value, size_t count)
BOTH_MANNERS(hipMemsetD32, FILL(4, 0, count, 1), hipDeviceptr_t at, int value, size_t count)
