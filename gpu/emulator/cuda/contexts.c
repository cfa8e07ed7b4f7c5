/* Primary contexts, those that a program makes, and the current one. */
#include "face.h"

static status context_known(CUcontext handle, struct context **context) {
    *context = handle ? (struct context *)handle : context_current();
    return context_exists(*context) ? OK : NO_CONTEXT;
}

status context_get(CUcontext handle, struct context **context) {
    TRY(context_known(handle, context));
    return (*context)->alive ? OK : CONTEXT_GONE;
}

static status set_flags(struct context *context, unsigned flags) {
    REQUIRE(flags <= CU_CTX_FLAGS_MASK);
    context->flags = flags;
    context->sync_memops = flags & CU_CTX_SYNC_MEMOPS;
    if (context->sync_memops) wait_for(context->synchronous_work);
    return OK;
}

static void start(struct context *context) {
    context_start(context);
    context->limits[CU_LIMIT_STACK_SIZE] = 1 << 10;
    context->limits[CU_LIMIT_PRINTF_FIFO_SIZE] = 1 << 20;
    context->limits[CU_LIMIT_MALLOC_HEAP_SIZE] = 8 << 20;
}

/* ---- Primary contexts ---- */

CUresult cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice device) {
    ENTER(NEED_DRIVER);
    TRY(device_check(device));
    struct context *context = context_primary(device);
    TRY(ANSWER(handle, (CUcontext)context));
    if (!context->alive) start(context);
    context->retained++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    ENTER(NEED_DRIVER);
    TRY(device_check(device));
    struct context *context = context_primary(device);
    if (!context->retained) return CUDA_ERROR_INVALID_CONTEXT;
    if (--context->retained == 0) context_end(context);
    return CUDA_SUCCESS;
}
ALSO_NAMED(cuDevicePrimaryCtxRelease_v2, cuDevicePrimaryCtxRelease);

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
    ENTER(NEED_DRIVER);
    TRY(device_check(device));
    context_end(context_primary(device));
    return CUDA_SUCCESS;
}
ALSO_NAMED(cuDevicePrimaryCtxReset_v2, cuDevicePrimaryCtxReset);

CUresult cuDevicePrimaryCtxSetFlags_v2(CUdevice device, unsigned flags) {
    ENTER(NEED_DRIVER);
    TRY(device_check(device));
    return set_flags(context_primary(device), flags);
}
ALSO_NAMED(cuDevicePrimaryCtxSetFlags_v2, cuDevicePrimaryCtxSetFlags);

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    ENTER(NEED_DRIVER);
    TRY(device_check(device));
    TRY(ANSWER(flags, context_primary(device)->flags));
    return ANSWER(active, context_primary(device)->alive);
}

/* ---- Contexts of the program's own ---- */

static status create(CUcontext *handle, unsigned flags, CUdevice device) {
    TRY(device_check(device));
    REQUIRE(handle && flags <= CU_CTX_FLAGS_MASK);
    struct context *context = context_create(device);
    start(context);
    context_push(context);
    *handle = (CUcontext)context;
    return set_flags(context, flags);
}

CUresult cuCtxCreate_v2(CUcontext *handle, unsigned flags, CUdevice device) {
    ENTER(NEED_DRIVER);
    return create(handle, flags, device);
}

EXPORT CUresult cuCtxCreate_v3(CUcontext *handle, const void *affinities, int count, unsigned flags, CUdevice device) {
    ENTER(NEED_DRIVER);
    return affinities && count ? NOT_SUPPORTED : create(handle, flags, device);
}

struct creation {
    const void *affinities;
    int count;
    const void *graphics;
};

EXPORT CUresult cuCtxCreate_v4(CUcontext *handle, const struct creation *how, unsigned flags, CUdevice device) {
    ENTER(NEED_DRIVER);
    return how && ((how->affinities && how->count) || how->graphics) ? NOT_SUPPORTED : create(handle, flags, device);
}

CUresult cuCtxDestroy_v2(CUcontext handle) {
    ENTER(NEED_DRIVER);
    REQUIRE(handle);
    struct context *context;
    TRY(context_get(handle, &context));
    if (context->primary) return CUDA_ERROR_INVALID_CONTEXT;
    context_end(context);
    if (context_current() == context) context_pop();
    return CUDA_SUCCESS;
}
ALSO_NAMED(cuCtxDestroy_v2, cuCtxDestroy);

/* ---- The thread's stack ---- */

CUresult cuCtxPushCurrent_v2(CUcontext handle) {
    ENTER(NEED_DRIVER);
    REQUIRE(handle);
    struct context *context;
    TRY(context_known(handle, &context));
    context_push(context);
    return CUDA_SUCCESS;
}
ALSO_NAMED(cuCtxPushCurrent_v2, cuCtxPushCurrent);

CUresult cuCtxPopCurrent_v2(CUcontext *handle) {
    ENTER(NEED_DRIVER);
    struct context *context = context_pop();
    if (handle) *handle = (CUcontext)context;
    return context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}
ALSO_NAMED(cuCtxPopCurrent_v2, cuCtxPopCurrent);

CUresult cuCtxSetCurrent(CUcontext handle) {
    ENTER(NEED_DRIVER);
    struct context *context = NULL;
    if (handle) TRY(context_known(handle, &context));
    context_pop();
    if (context) context_push(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *handle) {
    ENTER(NEED_DRIVER);
    return ANSWER(handle, (CUcontext)context_current());
}

/* ---- Properties ---- */

static status device_of(CUcontext handle, CUdevice *device) {
    struct context *context;
    TRY(context_get(handle, &context));
    return ANSWER(device, context->device);
}

CUresult cuCtxGetDevice(CUdevice *device) {
    ENTER(NEED_DRIVER);
    return device_of(NULL, device);
}

EXPORT CUresult cuCtxGetDevice_v2(CUdevice *device, CUcontext handle) {
    ENTER(NEED_DRIVER);
    return device_of(handle, device);
}

CUresult cuCtxGetId(CUcontext handle, unsigned long long *id) {
    ENTER(NEED_DRIVER);
    struct context *context;
    TRY(context_get(handle, &context));
    return ANSWER(id, context->id);
}

CUresult cuCtxGetApiVersion(CUcontext handle, unsigned *version) {
    ENTER(NEED_DRIVER);
    struct context *context;
    TRY(context_get(handle, &context));
    return ANSWER(version, 3020);
}

CUresult cuCtxGetFlags(unsigned *flags) {
    ENTER(NEED_CONTEXT);
    return ANSWER(flags, context_current()->flags);
}

CUresult cuCtxSetFlags(unsigned flags) {
    ENTER(NEED_CONTEXT);
    if (flags & CU_CTX_SYNC_MEMOPS) wait_unannounced(context_current(), false);
    return set_flags(context_current(), flags);
}

CUresult cuCtxGetLimit(size_t *value, CUlimit limit) {
    ENTER(NEED_CONTEXT);
    if (limit > CU_LIMIT_PERSISTING_L2_CACHE_SIZE) return CUDA_ERROR_UNSUPPORTED_LIMIT;
    return ANSWER(value, context_current()->limits[limit]);
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
    ENTER(NEED_CONTEXT);
    if (limit > CU_LIMIT_PERSISTING_L2_CACHE_SIZE) return CUDA_ERROR_UNSUPPORTED_LIMIT;
    context_current()->limits[limit] = value;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCacheConfig(CUfunc_cache *preference) {
    ENTER(NEED_CONTEXT);
    return ANSWER(preference, context_current()->cache_preference);
}

CUresult cuCtxSetCacheConfig(CUfunc_cache preference) {
    ENTER(NEED_CONTEXT);
    REQUIRE(preference <= CU_FUNC_CACHE_PREFER_EQUAL);
    context_current()->cache_preference = preference;
    return CUDA_SUCCESS;
}

/* There is no cache to reset, and banks of shared memory are always 4 bytes wide. */
EXPORT CUresult cuCtxResetPersistingL2Cache(void) {
    ENTER(NEED_CONTEXT);
    return CUDA_SUCCESS;
}

enum banks { DEFAULT_BANKS, FOUR_BYTE_BANKS, EIGHT_BYTE_BANKS };

EXPORT CUresult cuCtxGetSharedMemConfig(enum banks *banks) {
    ENTER(NEED_CONTEXT);
    return ANSWER(banks, FOUR_BYTE_BANKS);
}

EXPORT CUresult cuCtxSetSharedMemConfig(enum banks banks) {
    ENTER(NEED_CONTEXT);
    REQUIRE(banks <= EIGHT_BYTE_BANKS);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
    ENTER(NEED_CONTEXT);
    if (least) *least = 0;
    if (greatest) *greatest = GREATEST_PRIORITY;
    return CUDA_SUCCESS;
}

/* ---- Waiting, and peers ---- */

static status synchronise(CUcontext handle) {
    struct context *context;
    TRY(context_get(handle, &context));
    wait_for_context(context);
    return context->sticky;
}

CUresult cuCtxSynchronize(void) {
    ENTER(NEED_DRIVER);
    return synchronise(NULL);
}

EXPORT CUresult cuCtxSynchronize_v2(CUcontext handle) {
    ENTER(NEED_DRIVER);
    return synchronise(handle);
}

static status set_peer(CUcontext handle, bool enabled) {
    struct context *context = context_current(), *peer;
    if (!handle) return NO_CONTEXT;
    TRY(context_get(handle, &peer));
    if (peer->device == context->device) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    return context_set_peer(context, peer, enabled);
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
    ENTER(NEED_CONTEXT);
    REQUIRE(flags == 0);
    return set_peer(peer, true);
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) {
    ENTER(NEED_CONTEXT);
    return set_peer(peer, false);
}
