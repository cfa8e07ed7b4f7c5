/* Events. */
#include "face.h"

CUresult cuEventCreate(CUevent *handle, unsigned flags) {
    ENTER(NEED_CONTEXT);
    bool timed = !(flags & CU_EVENT_DISABLE_TIMING);
    REQUIRE(handle && flags < 2 * CU_EVENT_INTERPROCESS && !(timed && flags & CU_EVENT_INTERPROCESS));
    *handle = event_open(timed);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent handle) {
    ENTER(NEED_DRIVER);
    return handle_destroy(EVENT, handle);
}
ALSO_NAMED(cuEventDestroy_v2, cuEventDestroy);

static status record(CUevent handle, CUstream stream_handle) {
    struct event *event;
    struct stream *stream;
    TRY(handle_get(EVENT, handle, &event));
    TRY(stream_get(stream_handle, &stream));
    return event_record(event, stream);
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
    ENTER(NEED_DRIVER);
    return record(handle, stream);
}

CUresult cuEventRecordWithFlags(CUevent handle, CUstream stream, unsigned flags) {
    ENTER(NEED_DRIVER);
    REQUIRE(flags == 0);
    return record(handle, stream);
}

EXPORT CUresult cuCtxRecordEvent(CUcontext context_handle, CUevent handle) {
    ENTER(NEED_DRIVER);
    struct context *context;
    struct event *event;
    TRY(context_get(context_handle, &context));
    TRY(handle_get(EVENT, handle, &event));
    struct stream *all = stream_create(context, false);
    for (struct stream *stream = streams; stream; stream = stream->next)
        if (stream->context == context && stream != all) stream_await(all, stream_end(stream));
    status result = event_record(event, all);
    stream_destroy(all);
    return result;
}

EXPORT CUresult cuCtxWaitEvent(CUcontext context_handle, CUevent handle) {
    ENTER(NEED_DRIVER);
    struct context *context;
    struct event *event;
    TRY(context_get(context_handle, &context));
    TRY(handle_get(EVENT, handle, &event));
    context_await(context, event->mark);
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent handle) {
    ENTER(NEED_DRIVER);
    return event_query(handle);
}

CUresult cuEventSynchronize(CUevent handle) {
    ENTER(NEED_DRIVER);
    return event_wait(handle);
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    ENTER(NEED_DRIVER);
    return event_interval(milliseconds, start, end);
}
ALSO_NAMED(cuEventElapsedTime, cuEventElapsedTime_v2);
