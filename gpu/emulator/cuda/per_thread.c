/* The entry points of programs that are built with CUDA_API_PER_THREAD_DEFAULT_STREAM. */
#include "face.h"

_Thread_local bool per_thread_by_default;

#define EACH_FORM(X) \
    X(cuMemcpy, ptds) X(cuMemcpyAsync, ptsz) X(cuMemcpyPeer, ptds) X(cuMemcpyPeerAsync, ptsz) \
    X(cuMemcpyHtoD_v2, ptds) X(cuMemcpyHtoDAsync_v2, ptsz) X(cuMemcpyDtoH_v2, ptds) X(cuMemcpyDtoHAsync_v2, ptsz) \
    X(cuMemcpyDtoD_v2, ptds) X(cuMemcpyDtoDAsync_v2, ptsz) X(cuMemcpy2DUnaligned_v2, ptds) \
    X(cuMemcpy2D_v2, ptds) X(cuMemcpy2DAsync_v2, ptsz) X(cuMemcpy3D_v2, ptds) X(cuMemcpy3DAsync_v2, ptsz) \
    X(cuMemcpy3DPeer, ptds) X(cuMemcpy3DPeerAsync, ptsz) \
    X(cuMemsetD8_v2, ptds) X(cuMemsetD8Async, ptsz) X(cuMemsetD2D8_v2, ptds) X(cuMemsetD2D8Async, ptsz) \
    X(cuMemsetD16_v2, ptds) X(cuMemsetD16Async, ptsz) X(cuMemsetD2D16_v2, ptds) X(cuMemsetD2D16Async, ptsz) \
    X(cuMemsetD32_v2, ptds) X(cuMemsetD32Async, ptsz) X(cuMemsetD2D32_v2, ptds) X(cuMemsetD2D32Async, ptsz) \
    X(cuMemAllocAsync, ptsz) X(cuMemAllocFromPoolAsync, ptsz) X(cuMemFreeAsync, ptsz) \
    X(cuMemPrefetchAsync, ptsz) X(cuMemPrefetchAsync_v2, ptsz) X(cuStreamAttachMemAsync, ptsz) \
    X(cuStreamGetCtx, ptsz) X(cuStreamGetCtx_v2, ptsz) X(cuStreamGetDevice, ptsz) X(cuStreamGetFlags, ptsz) \
    X(cuStreamGetId, ptsz) X(cuStreamGetPriority, ptsz) X(cuStreamIsCapturing, ptsz) \
    X(cuStreamQuery, ptsz) X(cuStreamSynchronize, ptsz) X(cuStreamWaitEvent, ptsz) X(cuStreamAddCallback, ptsz) \
    X(cuStreamWaitValue32_v2, ptsz) X(cuStreamWaitValue64_v2, ptsz) \
    X(cuStreamWriteValue32_v2, ptsz) X(cuStreamWriteValue64_v2, ptsz) \
    X(cuMemcpyBatchAsync, ptsz) X(cuMemcpyBatchAsync_v2, ptsz) X(cuStreamBatchMemOp_v2, ptsz) \
    X(cuEventRecord, ptsz) X(cuEventRecordWithFlags, ptsz) \
    X(cuLaunchKernel, ptsz) X(cuLaunchKernelEx, ptsz) X(cuLaunchHostFunc, ptsz)

/* Each of these takes at most 11 arguments of one word, none of them floating. On the 64-bit platforms of CUDA
 * a function ignores any arguments beyond its own, so one signature forwards them all. */
#define WORDS(type) type a, type b, type c, type d, type e, type f, type g, type h, type i, type j, type k
typedef CUresult entry_point(WORDS(uintptr_t));

#define DEFINE(name, suffix) \
    extern entry_point plain_##name __asm__(#name); \
    EXPORT CUresult name##_##suffix(WORDS(uintptr_t)) { \
        per_thread_by_default = true; \
        CUresult result = plain_##name(WORDS()); \
        per_thread_by_default = false; \
        return result; \
    }
EACH_FORM(DEFINE)

void *per_thread_form(void *function) {
#define MATCH(name, suffix) if (function == (void *)plain_##name) return name##_##suffix;
    EACH_FORM(MATCH)
    return NULL;
}
