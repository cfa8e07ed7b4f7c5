/* Streams, and what is queued in them to signal the host. */
#include "face.h"

status stream_get(CUstream handle, struct stream **stream) {
    return stream_find(!handle && per_thread_by_default ? CU_STREAM_PER_THREAD : handle, stream);
}

/* Opens an entry point whose subject is the stream that `handle` names. */
#define ENTER_STREAM() \
    ENTER(NEED_DRIVER); \
    struct stream *stream; \
    TRY(stream_get(handle, &stream))

static status create(CUstream *handle, unsigned flags, int priority) {
    REQUIRE(handle && flags <= CU_STREAM_NON_BLOCKING);
    *handle = stream_open(flags != CU_STREAM_NON_BLOCKING, priority < GREATEST_PRIORITY ? GREATEST_PRIORITY : MIN(priority, 0));
    return OK;
}

CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
    ENTER(NEED_CONTEXT);
    return create(handle, flags, 0);
}

CUresult cuStreamCreateWithPriority(CUstream *handle, unsigned flags, int priority) {
    ENTER(NEED_CONTEXT);
    return create(handle, flags, priority);
}

CUresult cuStreamDestroy_v2(CUstream handle) {
    ENTER(NEED_DRIVER);
    return stream_close(handle);
}
ALSO_NAMED(cuStreamDestroy_v2, cuStreamDestroy);

/* ---- Properties ---- */

CUresult cuStreamGetCtx(CUstream handle, CUcontext *context) {
    ENTER_STREAM();
    return ANSWER(context, (CUcontext)stream->context);
}

EXPORT CUresult cuStreamGetCtx_v2(CUstream handle, CUcontext *context, void **green_context) {
    ENTER_STREAM();
    if (green_context) *green_context = NULL;
    return ANSWER(context, (CUcontext)stream->context);
}

EXPORT CUresult cuStreamGetDevice(CUstream handle, CUdevice *device) {
    ENTER_STREAM();
    return ANSWER(device, stream->context->device);
}

CUresult cuStreamGetFlags(CUstream handle, unsigned *flags) {
    ENTER_STREAM();
    return ANSWER(flags, stream->blocking ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING);
}

CUresult cuStreamGetId(CUstream handle, unsigned long long *id) {
    ENTER_STREAM();
    return ANSWER(id, stream->id);
}

CUresult cuStreamGetPriority(CUstream handle, int *priority) {
    ENTER_STREAM();
    return ANSWER(priority, stream->priority);
}

/* ---- Waits ---- */

CUresult cuStreamQuery(CUstream handle) {
    ENTER_STREAM();
    return stream_query(stream);
}

CUresult cuStreamSynchronize(CUstream handle) {
    ENTER_STREAM();
    return stream_wait(stream);
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event_handle, unsigned flags) {
    ENTER_STREAM();
    struct event *event;
    TRY(handle_get(EVENT, event_handle, &event));
    REQUIRE(flags == 0);
    stream_await(stream, event->mark);
    return CUDA_SUCCESS;
}

/* ---- Signals ---- */

CUresult cuStreamAddCallback(CUstream handle, CUstreamCallback function, void *data, unsigned flags) {
    ENTER_STREAM();
    REQUIRE(function && flags == 0);
    queue_callback(stream, (struct host_function){.with_result = (stream_callback *)function, .stream = handle, .data = data});
    return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void *data) {
    ENTER_STREAM();
    REQUIRE(function);
    queue_callback(stream, (struct host_function){.plain = function, .data = data});
    return CUDA_SUCCESS;
}

status wait_for_value(struct stream *stream, address at, size_t size, uint64_t value, unsigned flags) {
    static const enum comparison comparisons[] = {
        [CU_STREAM_WAIT_VALUE_GEQ] = AT_LEAST,
        [CU_STREAM_WAIT_VALUE_EQ] = EQUAL,
        [CU_STREAM_WAIT_VALUE_AND] = ANY_BIT,
        [CU_STREAM_WAIT_VALUE_NOR] = NOT_ALL_BITS,
    };
    if (flags & CU_STREAM_WAIT_VALUE_FLUSH) return NOT_SUPPORTED;
    REQUIRE(flags < LENGTH(comparisons));
    return queue_wait_for_word(stream, at, size, comparisons[flags], value, UINT64_MAX);
}

#define WORDS(bits) \
    CUresult cuStreamWaitValue##bits##_v2(CUstream handle, CUdeviceptr at, cuuint##bits##_t value, unsigned flags) { \
        ENTER_STREAM(); \
        return wait_for_value(stream, at, sizeof value, value, flags); \
    } \
    CUresult cuStreamWriteValue##bits##_v2(CUstream handle, CUdeviceptr at, cuuint##bits##_t value, unsigned flags) { \
        ENTER_STREAM(); \
        REQUIRE(flags <= 1); \
        return queue_write_word(stream, at, sizeof value, value); \
    }

WORDS(32)
WORDS(64)
ALSO_NAMED(cuStreamWaitValue32_v2, cuStreamWaitValue32);
ALSO_NAMED(cuStreamWaitValue64_v2, cuStreamWaitValue64);
ALSO_NAMED(cuStreamWriteValue32_v2, cuStreamWriteValue32);
ALSO_NAMED(cuStreamWriteValue64_v2, cuStreamWriteValue64);

int canele_emulator_park(void *handle, const volatile uint32_t *release) {
    ENTER_STREAM();
    REQUIRE(release);
    queue_parked_kernel(stream, release);
    return OK;
}

/* ---- Capture never begins, but can be feigned ---- */

int canele_emulator_feign_capture(void *handle, int feigns) {
    ENTER_STREAM();
    stream->feigns_capture = feigns;
    return OK;
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *capturing) {
    ENTER_STREAM();
    return ANSWER(capturing, stream->feigns_capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
}

/* The parameters that follow these two differ by version, and are written only during a capture. */
EXPORT CUresult cuStreamGetCaptureInfo(CUstream handle, CUstreamCaptureStatus *capturing) {
    ENTER_STREAM();
    return ANSWER(capturing, stream->feigns_capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
}
ALSO_NAMED(cuStreamGetCaptureInfo, cuStreamGetCaptureInfo_v2);
ALSO_NAMED(cuStreamGetCaptureInfo, cuStreamGetCaptureInfo_v3);

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    ENTER(NEED_DRIVER);
    return exchange_capture_mode((unsigned *)mode);
}
