/* Streams and events, and what is queued to signal the host. */
#include "face.h"

enum { GREATEST_PRIORITY = -1, LEAST_PRIORITY = 1 };

status stream_get(hipStream_t handle, struct stream **stream) {
    if ((uintptr_t)handle <= (uintptr_t)hipStreamPerThread) device_in_use(context_current()->device);
    return stream_find(handle, stream);
}

static status create(hipStream_t *handle, unsigned flags, int priority) {
    REQUIRE(flags <= hipStreamNonBlocking);
    priority = priority < GREATEST_PRIORITY ? GREATEST_PRIORITY : MIN(priority, LEAST_PRIORITY);
    return ANSWER(handle, stream_open(flags != hipStreamNonBlocking, priority));
}

static status priority_range(int *least, int *greatest) {
    if (least) *least = LEAST_PRIORITY;
    if (greatest) *greatest = GREATEST_PRIORITY;
    return OK;
}

IN_CONTEXT(hipStreamCreate(hipStream_t *handle), create(handle, 0, 0))
IN_CONTEXT(hipStreamCreateWithFlags(hipStream_t *handle, unsigned flags), create(handle, flags, 0))
IN_CONTEXT(hipStreamCreateWithPriority(hipStream_t *handle, unsigned flags, int priority), create(handle, flags, priority))
WITH_RUNTIME(hipDeviceGetStreamPriorityRange(int *least, int *greatest), priority_range(least, greatest))
WITH_RUNTIME(hipStreamDestroy(hipStream_t handle), stream_close(handle))
ON_STREAM(hipStreamGetFlags(hipStream_t handle, unsigned *flags), ANSWER(flags, stream->blocking ? hipStreamDefault : hipStreamNonBlocking))
ON_STREAM(hipStreamGetPriority(hipStream_t handle, int *priority), ANSWER(priority, stream->priority))
ON_STREAM(hipStreamQuery(hipStream_t handle), stream_query(stream))
ON_STREAM(hipStreamSynchronize(hipStream_t handle), stream_wait(stream))
ON_STREAM(hipStreamIsCapturing(hipStream_t handle, hipStreamCaptureStatus *capturing),
          ANSWER(capturing, stream->feigns_capture ? hipStreamCaptureStatusActive : hipStreamCaptureStatusNone))
WITH_RUNTIME(hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode), exchange_capture_mode((unsigned *)mode))
#if HIP_VERSION_MAJOR > 5
ON_STREAM(hipStreamGetDevice(hipStream_t handle, hipDevice_t *device), ANSWER(device, stream->context->device))
#endif

int hipGetStreamDeviceId(hipStream_t handle) {
    OPEN(NEED_DRIVER);
    struct stream *stream;
    return refusal || stream_get(handle, &stream) ? -1 : stream->context->device;
}

/* ---- Signals ---- */

static status call_back(struct stream *stream, struct host_function function) {
    REQUIRE(function.with_result || function.plain);
    queue_callback(stream, function);
    return OK;
}

static status wait_for_value(struct stream *stream, void *at, size_t size, uint64_t value, unsigned flags, uint64_t mask) {
    static const enum comparison comparisons[] = {
        [hipStreamWaitValueGte] = NOT_BELOW,
        [hipStreamWaitValueEq] = EQUAL,
        [hipStreamWaitValueAnd] = ANY_BIT,
        [hipStreamWaitValueNor] = NOT_ALL_BITS,
    };
    REQUIRE(flags < LENGTH(comparisons));
    return queue_wait_for_word(stream, (address)at, size, comparisons[flags], value, mask);
}

ON_STREAM(hipStreamAddCallback(hipStream_t handle, hipStreamCallback_t function, void *data, unsigned flags),
          VALID(flags == 0) ?: call_back(stream, (struct host_function){(stream_callback *)function, NULL, handle, data}))
ON_STREAM(hipLaunchHostFunc(hipStream_t handle, hipHostFn_t function, void *data),
          call_back(stream, (struct host_function){.plain = function, .data = data}))

#define WORDS(bits) \
    ON_STREAM(hipStreamWaitValue##bits(hipStream_t handle, void *at, uint##bits##_t value, unsigned flags, uint##bits##_t mask), \
              wait_for_value(stream, at, sizeof value, value, flags, mask)) \
    ON_STREAM(hipStreamWriteValue##bits(hipStream_t handle, void *at, uint##bits##_t value, unsigned flags), \
              VALID(flags == 0) ?: queue_write_word(stream, (address)at, sizeof value, value))

WORDS(32)
WORDS(64)

int canele_emulator_feign_capture(void *handle, int feigns) {
    OPEN(NEED_DRIVER);
    struct stream *stream;
    TRY(refusal ?: stream_get(handle, &stream));
    stream->feigns_capture = feigns;
    return OK;
}

int canele_emulator_park(void *handle, const volatile uint32_t *release) {
    OPEN(NEED_DRIVER);
    struct stream *stream;
    TRY(refusal ?: VALID(release) ?: stream_get(handle, &stream));
    queue_parked_kernel(stream, release);
    return OK;
}

/* ---- Events ---- */

static status create_event(hipEvent_t *handle, unsigned flags) {
    const unsigned no_fence = HIP_VERSION_MAJOR > 5 ? 0x20000000 : 0;
    unsigned scope = flags & (hipEventReleaseToDevice | hipEventReleaseToSystem | no_fence);
    bool timed = !(flags & hipEventDisableTiming);
    REQUIRE(flags - scope < 2 * hipEventInterprocess && !(scope & (scope - 1)) && !(timed && flags & hipEventInterprocess));
    return ANSWER(handle, event_open(timed));
}

/* For a call about the event that its parameter `name` names, which the action finds in `event`. */
#define WITH_EVENT(...) ({ struct event *event; handle_get(EVENT, name, &event) ?: (__VA_ARGS__); })

IN_CONTEXT(hipEventCreate(hipEvent_t *handle), create_event(handle, 0))
IN_CONTEXT(hipEventCreateWithFlags(hipEvent_t *handle, unsigned flags), create_event(handle, flags))
WITH_RUNTIME(hipEventDestroy(hipEvent_t handle), handle_destroy(EVENT, handle))
ON_STREAM(hipEventRecord(hipEvent_t name, hipStream_t handle), WITH_EVENT(event_record(event, stream)))
ON_STREAM(hipStreamWaitEvent(hipStream_t handle, hipEvent_t name, unsigned flags),
          VALID(flags == 0) ?: WITH_EVENT(stream_await(stream, event->mark), OK))
WITH_RUNTIME(hipEventQuery(hipEvent_t handle), event_query(handle))
WITH_RUNTIME(hipEventSynchronize(hipEvent_t handle), event_wait(handle))
WITH_RUNTIME(hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t end), event_interval(milliseconds, start, end))
