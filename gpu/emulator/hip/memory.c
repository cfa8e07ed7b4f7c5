/* Making and freeing memory of every kind. */
#include "face.h"

static status allocate(enum kind kind, void **start, size_t size, unsigned flags) {
    TRY(ANSWER(start, NULL));
    if (size == 0) return OK;
    struct allocation *allocation;
    TRY(memory_allocate(kind, size, &allocation));
    allocation->flags = flags;
    *start = (void *)allocation->start;
    return OK;
}

/* A signal is one word, which the host can touch. */
static status allocate_with_flags(void **start, size_t size, unsigned flags) {
    enum { LAST_FLAG = HIP_VERSION_MAJOR == 5 ? hipMallocSignalMemory : 4 };
    REQUIRE(flags <= LAST_FLAG && (flags != hipMallocSignalMemory || size == 8));
    return allocate(flags == hipMallocSignalMemory ? PINNED : PLAIN, start, size, flags);
}

static status measure(size_t *available, size_t *total) {
    if (available) *available = settings.memory - device_memory_used(context_current()->device);
    if (total) *total = settings.memory;
    return OK;
}

static status release(void *start, unsigned kinds) { return start ? memory_free((address)start, kinds) : OK; }

WITH_RUNTIME(hipMemGetInfo(size_t *available, size_t *total), measure(available, total))
IN_CONTEXT(hipMalloc(void **start, size_t size), allocate(PLAIN, start, size, 0))
IN_CONTEXT(hipExtMallocWithFlags(void **start, size_t size, unsigned flags), allocate_with_flags(start, size, flags))
IN_CONTEXT(hipMallocPitch(void **start, size_t *pitch, size_t width, size_t height),
           width && height ? memory_allocate_pitched((address *)start, pitch, width, height) : ANSWER(start, NULL))
IN_CONTEXT(hipMallocManaged(void **start, size_t size, unsigned flags),
           VALID(size && (flags == hipMemAttachGlobal || flags == hipMemAttachHost)) ?: allocate(MANAGED, start, size, 0))
ON_STREAM(hipMemPrefetchAsync(const void *at, size_t size, int device, hipStream_t handle),
          (device == hipCpuDeviceId ? OK : device_check(device)) ?: memory_check_managed((address)at, size))
WITH_RUNTIME(hipFree(void *start), release(start, 1 << PLAIN | 1 << POOLED | 1 << MANAGED | 1 << PINNED))

/* ---- Host memory ---- */

static bool are_host_flags(unsigned flags) {
    const unsigned both = hipHostMallocCoherent | hipHostMallocNonCoherent;
    return (flags & ~(both | hipHostMallocNumaUser)) < 2 * hipHostMallocWriteCombined && (flags & both) != both;
}

/* Every device reaches it, whatever the flags. */
static status register_range(void *start, size_t size, unsigned flags) {
    struct allocation *allocation;
    REQUIRE(flags < 4 * hipHostRegisterIoMemory);
    TRY(memory_register((address)start, size, &allocation));
    allocation->flags = flags;
    allocation->portable = true;
    return OK;
}

static status device_pointer(void **on_device, address on_host) {
    const struct allocation *allocation = memory_find(on_host);
    return VALID(allocation) ?: ANSWER(on_device, (void *)memory_device_address(allocation, on_host));
}

IN_CONTEXT(hipHostMalloc(void **start, size_t size, unsigned flags),
           VALID(are_host_flags(flags)) ?: allocate(PINNED, start, size, flags))
WITH_RUNTIME(hipHostFree(void *start), release(start, 1 << PINNED))
IN_CONTEXT(hipHostRegister(void *start, size_t size, unsigned flags), register_range(start, size, flags))
WITH_RUNTIME(hipHostUnregister(void *start),
             VALID(start) ?: memory_find((address)start) ? release(start, 1 << REGISTERED) : NOT_REGISTERED)
WITH_RUNTIME(hipHostGetDevicePointer(void **on_device, void *on_host, unsigned flags),
             VALID(flags == 0) ?: device_pointer(on_device, (address)on_host))

/* ---- Other processes' memory ---- */

WITH_RUNTIME(hipIpcGetMemHandle(hipIpcMemHandle_t *handle, void *at), sharing_export(handle, (address)at, true))
IN_CONTEXT(hipIpcOpenMemHandle(void **at, hipIpcMemHandle_t handle, unsigned flags),
           VALID(flags == hipIpcMemLazyEnablePeerAccess) ?: sharing_open((address *)at, &handle))
IN_CONTEXT(hipIpcCloseMemHandle(void *at), sharing_close((address)at))

/* ---- Pools ---- */

static status create_pool(hipMemPool_t *pool, const hipMemPoolProps *properties) {
    int device;
    REQUIRE(pool && properties && properties->allocType == hipMemAllocationTypePinned);
    TRY(properties->handleTypes ? NOT_SUPPORTED : location_get(&properties->location, &device));
    return ANSWER(pool, pool_create(device, 0)->handle);
}

static status allocate_from(hipMemPool_t handle, void **start, size_t size) {
    struct pool *pool;
    return handle_get(POOL, handle, &pool) ?: memory_allocate_pooled((address *)start, pool, size);
}

ON_STREAM(hipMallocAsync(void **start, size_t size, hipStream_t handle),
          allocate_from(pool_current(stream->context->device)->handle, start, size))
ON_STREAM(hipMallocFromPoolAsync(void **start, size_t size, hipMemPool_t pool, hipStream_t handle), allocate_from(pool, start, size))
ON_STREAM(hipFreeAsync(void *start, hipStream_t handle), VALID(start) ?: memory_free_in_order((address)start, stream))
WITH_RUNTIME(hipDeviceGetDefaultMemPool(hipMemPool_t *pool, int device), device_check(device) ?: ANSWER(pool, pool_default(device)->handle))
WITH_RUNTIME(hipDeviceGetMemPool(hipMemPool_t *pool, int device), device_check(device) ?: ANSWER(pool, pool_current(device)->handle))
WITH_RUNTIME(hipDeviceSetMemPool(int device, hipMemPool_t pool), pool_choose(device, pool))
WITH_RUNTIME(hipMemPoolCreate(hipMemPool_t *pool, const hipMemPoolProps *properties), create_pool(pool, properties))
WITH_RUNTIME(hipMemPoolDestroy(hipMemPool_t pool), pool_destroy(pool))
WITH_RUNTIME(hipMemPoolGetAttribute(hipMemPool_t pool, hipMemPoolAttr attribute, void *value), pool_get_attribute(pool, attribute, value))
WITH_RUNTIME(hipMemPoolSetAttribute(hipMemPool_t pool, hipMemPoolAttr attribute, void *value), pool_set_attribute(pool, attribute, value))
WITH_RUNTIME(hipMemPoolSetAccess(hipMemPool_t pool, const hipMemAccessDesc *grants, size_t count), pool_set_access(pool, grants, count))

/* ---- Virtual memory ---- */

static status create_physical(hipMemGenericAllocationHandle_t *handle, size_t size, const hipMemAllocationProp *properties) {
    int device;
    REQUIRE(properties && properties->type == hipMemAllocationTypePinned);
    TRY(properties->requestedHandleType ? NOT_SUPPORTED : location_get(&properties->location, &device));
    return physical_create((void **)handle, device, size, properties, sizeof *properties);
}

WITH_RUNTIME(hipMemGetAllocationGranularity(size_t *granule, const hipMemAllocationProp *properties, hipMemAllocationGranularity_flags which),
             VALID(properties && which <= hipMemAllocationGranularityRecommended) ?: ANSWER(granule, GRANULE))
WITH_RUNTIME(hipMemAddressReserve(void **start, size_t size, size_t alignment, void *hint, unsigned long long flags),
             VALID(flags == 0) ?: virtual_reserve((address *)start, size, alignment, (address)hint))
WITH_RUNTIME(hipMemAddressFree(void *start, size_t size), virtual_free((address)start, size))
WITH_RUNTIME(hipMemCreate(hipMemGenericAllocationHandle_t *handle, size_t size, const hipMemAllocationProp *properties, unsigned long long flags),
             VALID(flags == 0) ?: create_physical(handle, size, properties))
WITH_RUNTIME(hipMemRetainAllocationHandle(hipMemGenericAllocationHandle_t *handle, void *at), physical_retain((void **)handle, (address)at))
WITH_RUNTIME(hipMemRelease(hipMemGenericAllocationHandle_t handle), physical_release(handle))
WITH_RUNTIME(hipMemMap(void *at, size_t size, size_t offset, hipMemGenericAllocationHandle_t handle, unsigned long long flags),
             VALID(flags == 0) ?: virtual_map((address)at, size, offset, handle))
WITH_RUNTIME(hipMemUnmap(void *at, size_t size), virtual_unmap((address)at, size))
WITH_RUNTIME(hipMemSetAccess(void *at, size_t size, const hipMemAccessDesc *grants, size_t count),
             virtual_set_access((address)at, size, grants, count))
WITH_RUNTIME(hipMemGetAccess(unsigned long long *flags, const hipMemLocation *location, void *at),
             virtual_get_access(flags, location, (address)at))
