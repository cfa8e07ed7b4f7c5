/* Events. */
#include "face.h"

CUresult cuEventCreate(CUevent *handle, unsigned flags) {
    ENTER(NEED_CONTEXT);
    bool timed = !(flags & CU_EVENT_DISABLE_TIMING);
    REQUIRE(handle && flags < 2 * CU_EVENT_INTERPROCESS && !(timed && flags & CU_EVENT_INTERPROCESS));
    *handle = handle_open(EVENT, event_create(context_current(), timed), context_current(), event_release);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent handle) {
    ENTER(NEED_DRIVER);
    struct event *event;
    TRY(handle_get(EVENT, handle, &event));
    handle_close(handle);
    return CUDA_SUCCESS;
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
    struct event *event;
    TRY(handle_get(EVENT, handle, &event));
    struct context *context = event->context;
    return poll_for(event->mark, &event->polls) ? context->sticky : NOT_READY;
}

CUresult cuEventSynchronize(CUevent handle) {
    ENTER(NEED_DRIVER);
    struct event *event;
    TRY(handle_get(EVENT, handle, &event));
    struct context *context = event->context;
    wait_for(event->mark);
    return context->sticky;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start_handle, CUevent end_handle) {
    ENTER(NEED_DRIVER);
    struct event *start, *end;
    TRY(handle_get(EVENT, start_handle, &start));
    TRY(handle_get(EVENT, end_handle, &end));
    if (!start->timed || !end->timed || !start->recordings || !end->recordings || start->context != end->context)
        return CUDA_ERROR_INVALID_HANDLE;
    if (!poll_for(end->mark, &end->polls) || !poll_for(start->mark, &start->polls)) return CUDA_ERROR_NOT_READY;
    return ANSWER(milliseconds, (float)(int64_t)(end->time_ns - start->time_ns) / 1e6f);
}
ALSO_NAMED(cuEventElapsedTime, cuEventElapsedTime_v2);
