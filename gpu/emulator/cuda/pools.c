/* The stream-ordered allocator. A pool keeps nothing back, and its record is never freed: its memory may
 * outlive it. */
#include "face.h"

static struct pool *defaults[MAX_DEVICES], *chosen[MAX_DEVICES];

static struct pool *create(int device, uint64_t limit) {
    struct pool *pool = make(sizeof *pool);
    *pool = (struct pool){.device = device, .access = 1u << device, .limit = limit};
    for (int option = 1; option < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD; option++) pool->options[option] = true;
    pool->handle = handle_open(POOL, pool, NULL, NULL);
    return pool;
}

static struct pool *default_pool(int device) {
    if (!defaults[device]) defaults[device] = create(device, 0);
    return defaults[device];
}

static struct pool *current_pool(int device) { return chosen[device] ? chosen[device] : default_pool(device); }

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *handle, CUdevice device) {
    ENTER(NEED_DRIVER);
    TRY(device_check(device));
    return ANSWER(handle, default_pool(device)->handle);
}

CUresult cuDeviceGetMemPool(CUmemoryPool *handle, CUdevice device) {
    ENTER(NEED_DRIVER);
    TRY(device_check(device));
    return ANSWER(handle, current_pool(device)->handle);
}

CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool handle) {
    ENTER(NEED_DRIVER);
    struct pool *pool;
    TRY(handle_get(POOL, handle, &pool));
    REQUIRE(pool->device == device);
    chosen[device] = pool;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool *handle, const CUmemPoolProps *properties) {
    ENTER(NEED_DRIVER);
    REQUIRE(handle && properties && properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED);
    if (properties->handleTypes) return CUDA_ERROR_NOT_SUPPORTED;
    int device;
    TRY(location_get(properties->location, &device));
    *handle = create(device, properties->maxSize)->handle;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool handle) {
    ENTER(NEED_DRIVER);
    struct pool *pool;
    TRY(handle_get(POOL, handle, &pool));
    REQUIRE(pool != defaults[pool->device]);
    if (pool == chosen[pool->device]) chosen[pool->device] = NULL;
    handle_close(handle);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool handle, size_t kept) {
    ENTER(NEED_DRIVER);
    (void)kept;
    struct pool *pool;
    return handle_get(POOL, handle, &pool);
}

static bool is_switch(CUmemPool_attribute attribute) { return attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD; }

static bool is_peak(CUmemPool_attribute attribute) {
    return attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH || attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void *value) {
    ENTER(NEED_DRIVER);
    struct pool *pool;
    TRY(handle_get(POOL, handle, &pool));
    REQUIRE(value && attribute >= 1 && attribute <= CU_MEMPOOL_ATTR_USED_MEM_HIGH);
    if (is_switch(attribute)) *(int *)value = (int)pool->options[attribute];
    else if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) *(uint64_t *)value = pool->options[attribute];
    else *(uint64_t *)value = is_peak(attribute) ? pool->most_used : pool->used;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void *value) {
    ENTER(NEED_DRIVER);
    struct pool *pool;
    TRY(handle_get(POOL, handle, &pool));
    REQUIRE(value && attribute >= 1);
    if (is_switch(attribute)) pool->options[attribute] = *(int *)value != 0;
    else if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) pool->options[attribute] = *(uint64_t *)value;
    else if (is_peak(attribute) && *(uint64_t *)value == 0) pool->most_used = pool->used;
    else return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAccess(CUmemAccess_flags *flags, CUmemoryPool handle, CUmemLocation *location) {
    ENTER(NEED_DRIVER);
    struct pool *pool;
    int device;
    TRY(handle_get(POOL, handle, &pool));
    REQUIRE(location);
    TRY(location_get(*location, &device));
    return ANSWER(flags, pool->access >> device & 1 ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE);
}

CUresult cuMemPoolSetAccess(CUmemoryPool handle, const CUmemAccessDesc *grants, size_t count) {
    ENTER(NEED_DRIVER);
    struct pool *pool;
    TRY(handle_get(POOL, handle, &pool));
    unsigned access = pool->access, read_only = 0;
    TRY(grant_access(grants, count, &access, &read_only));
    REQUIRE(!read_only && access >> pool->device & 1);
    pool->access = access;
    return CUDA_SUCCESS;
}

static status allocate(CUdeviceptr *start, size_t size, struct pool *pool) {
    TRY(ANSWER(start, 0));
    if (size == 0) return OK;
    struct allocation *allocation;
    TRY(memory_allocate_pooled(pool, size, &allocation));
    *start = allocation->start;
    return OK;
}

CUresult cuMemAllocAsync(CUdeviceptr *start, size_t size, CUstream handle) {
    ENTER(NEED_DRIVER);
    struct stream *stream;
    TRY(stream_get(handle, &stream));
    return allocate(start, size, current_pool(stream->context->device));
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *start, size_t size, CUmemoryPool pool_handle, CUstream handle) {
    ENTER(NEED_DRIVER);
    struct stream *stream;
    struct pool *pool;
    TRY(stream_get(handle, &stream));
    TRY(handle_get(POOL, pool_handle, &pool));
    return allocate(start, size, pool);
}

CUresult cuMemFreeAsync(CUdeviceptr start, CUstream handle) {
    ENTER(NEED_DRIVER);
    struct stream *stream;
    TRY(stream_get(handle, &stream));
    return start ? memory_free_in_order(start, stream) : OK;
}
