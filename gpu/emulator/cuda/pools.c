/* The stream-ordered allocator. */
#include "face.h"

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *handle, CUdevice device) {
    ENTER(NEED_DRIVER);
    TRY(device_check(device));
    return ANSWER(handle, pool_default(device)->handle);
}

CUresult cuDeviceGetMemPool(CUmemoryPool *handle, CUdevice device) {
    ENTER(NEED_DRIVER);
    TRY(device_check(device));
    return ANSWER(handle, pool_current(device)->handle);
}

CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool handle) {
    ENTER(NEED_DRIVER);
    return pool_choose(device, handle);
}

CUresult cuMemPoolCreate(CUmemoryPool *handle, const CUmemPoolProps *properties) {
    ENTER(NEED_DRIVER);
    REQUIRE(handle && properties && properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED);
    if (properties->handleTypes) return CUDA_ERROR_NOT_SUPPORTED;
    int device;
    TRY(location_get(&properties->location, &device));
    *handle = pool_create(device, properties->maxSize)->handle;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool handle) {
    ENTER(NEED_DRIVER);
    return pool_destroy(handle);
}

CUresult cuMemPoolTrimTo(CUmemoryPool handle, size_t kept) {
    ENTER(NEED_DRIVER);
    (void)kept;
    struct pool *pool;
    return handle_get(POOL, handle, &pool);
}

CUresult cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void *value) {
    ENTER(NEED_DRIVER);
    return pool_get_attribute(handle, attribute, value);
}

CUresult cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void *value) {
    ENTER(NEED_DRIVER);
    return pool_set_attribute(handle, attribute, value);
}

CUresult cuMemPoolGetAccess(CUmemAccess_flags *flags, CUmemoryPool handle, CUmemLocation *location) {
    ENTER(NEED_DRIVER);
    struct pool *pool;
    int device;
    TRY(handle_get(POOL, handle, &pool));
    TRY(location_get(location, &device));
    return ANSWER(flags, pool->access >> device & 1 ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE);
}

CUresult cuMemPoolSetAccess(CUmemoryPool handle, const CUmemAccessDesc *grants, size_t count) {
    ENTER(NEED_DRIVER);
    return pool_set_access(handle, grants, count);
}

CUresult cuMemAllocAsync(CUdeviceptr *start, size_t size, CUstream handle) {
    ENTER(NEED_DRIVER);
    struct stream *stream;
    TRY(stream_get(handle, &stream));
    return memory_allocate_pooled((address *)start, pool_current(stream->context->device), size);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *start, size_t size, CUmemoryPool pool_handle, CUstream handle) {
    ENTER(NEED_DRIVER);
    struct stream *stream;
    struct pool *pool;
    TRY(stream_get(handle, &stream));
    TRY(handle_get(POOL, pool_handle, &pool));
    return memory_allocate_pooled((address *)start, pool, size);
}

CUresult cuMemFreeAsync(CUdeviceptr start, CUstream handle) {
    ENTER(NEED_DRIVER);
    struct stream *stream;
    TRY(stream_get(handle, &stream));
    return start ? memory_free_in_order(start, stream) : OK;
}
