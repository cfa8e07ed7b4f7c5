/* Plain, managed, pinned and registered memory. */
#include "face.h"

CUresult cuMemGetInfo_v2(size_t *available, size_t *total) {
    ENTER(NEED_CONTEXT);
    if (available) *available = settings.memory - device_memory_used(context_current()->device);
    if (total) *total = settings.memory;
    return CUDA_SUCCESS;
}

static status allocate(enum kind kind, CUdeviceptr *start, size_t size) {
    REQUIRE(start && size);
    struct allocation *allocation;
    TRY(memory_allocate(kind, size, &allocation));
    *start = allocation->start;
    return OK;
}

CUresult cuMemAlloc_v2(CUdeviceptr *start, size_t size) {
    ENTER(NEED_CONTEXT);
    return allocate(PLAIN, start, size);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *start, size_t *pitch, size_t width, size_t height, unsigned element) {
    ENTER(NEED_CONTEXT);
    REQUIRE(element == 4 || element == 8 || element == 16);
    return memory_allocate_pitched((address *)start, pitch, width, height);
}

CUresult cuMemAllocManaged(CUdeviceptr *start, size_t size, unsigned flags) {
    ENTER(NEED_CONTEXT);
    REQUIRE(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST);
    return allocate(MANAGED, start, size);
}

CUresult cuMemFree_v2(CUdeviceptr start) {
    ENTER(NEED_DRIVER);
    return start ? memory_free(start, 1 << PLAIN | 1 << POOLED | 1 << MANAGED) : OK;
}

/* ---- Host memory ---- */

static status allocate_pinned(void **start, size_t size, unsigned flags) {
    REQUIRE(start && flags < 2 * CU_MEMHOSTALLOC_WRITECOMBINED);
    *start = NULL;
    if (size == 0) return OK;
    struct allocation *allocation;
    TRY(memory_allocate(PINNED, size, &allocation));
    allocation->flags = flags | CU_MEMHOSTALLOC_DEVICEMAP;
    *start = allocation->bytes;
    return OK;
}

CUresult cuMemAllocHost_v2(void **start, size_t size) {
    ENTER(NEED_CONTEXT);
    return allocate_pinned(start, size, 0);
}

CUresult cuMemHostAlloc(void **start, size_t size, unsigned flags) {
    ENTER(NEED_CONTEXT);
    return allocate_pinned(start, size, flags);
}

CUresult cuMemFreeHost(void *start) {
    ENTER(NEED_DRIVER);
    return start ? memory_free((address)start, 1 << PINNED) : OK;
}

CUresult cuMemHostRegister_v2(void *start, size_t size, unsigned flags) {
    ENTER(NEED_CONTEXT);
    REQUIRE(flags < 2 * CU_MEMHOSTREGISTER_READ_ONLY);
    if (flags & (CU_MEMHOSTREGISTER_IOMEMORY | CU_MEMHOSTREGISTER_READ_ONLY)) return CUDA_ERROR_NOT_SUPPORTED;
    struct allocation *allocation;
    TRY(memory_register((address)start, size, &allocation));
    allocation->flags = flags;
    allocation->portable = flags & CU_MEMHOSTREGISTER_PORTABLE;
    return CUDA_SUCCESS;
}
ALSO_NAMED(cuMemHostRegister_v2, cuMemHostRegister);

CUresult cuMemHostUnregister(void *start) {
    ENTER(NEED_CONTEXT);
    if (!memory_find((address)start)) return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
    return memory_free((address)start, 1 << REGISTERED);
}

static status find_pinned(void *on_host, struct allocation **found) {
    *found = memory_find((address)on_host);
    REQUIRE(*found && ((*found)->kind == PINNED || (*found)->kind == REGISTERED));
    return OK;
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *on_device, void *on_host, unsigned flags) {
    ENTER(NEED_CONTEXT);
    REQUIRE(flags == 0);
    struct allocation *allocation;
    TRY(find_pinned(on_host, &allocation));
    return ANSWER(on_device, memory_device_address(allocation, (address)on_host));
}

CUresult cuMemHostGetFlags(unsigned *flags, void *on_host) {
    ENTER(NEED_CONTEXT);
    struct allocation *allocation;
    TRY(find_pinned(on_host, &allocation));
    return ANSWER(flags, allocation->flags);
}

/* ---- Hints ---- */

static CUdevice device_or_cpu(CUmemLocation location) {
    return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : CU_DEVICE_CPU;
}

static status prefetch(CUdeviceptr at, size_t size, CUdevice device, CUstream handle) {
    struct stream *stream;
    TRY(stream_get(handle, &stream));
    if (device != CU_DEVICE_CPU) TRY(device_check(device));
    return memory_check_managed(at, size);
}

CUresult cuMemPrefetchAsync(CUdeviceptr at, size_t size, CUdevice device, CUstream stream) {
    ENTER(NEED_DRIVER);
    return prefetch(at, size, device, stream);
}

EXPORT CUresult cuMemPrefetchAsync_v2(CUdeviceptr at, size_t size, CUmemLocation to, unsigned flags, CUstream stream) {
    ENTER(NEED_DRIVER);
    REQUIRE(flags == 0);
    return prefetch(at, size, device_or_cpu(to), stream);
}

static status advise(CUdeviceptr at, size_t size, CUmem_advise advice, CUdevice device) {
    REQUIRE(advice >= CU_MEM_ADVISE_SET_READ_MOSTLY && advice <= CU_MEM_ADVISE_UNSET_ACCESSED_BY);
    bool names_device = advice == CU_MEM_ADVISE_SET_PREFERRED_LOCATION || advice >= CU_MEM_ADVISE_SET_ACCESSED_BY;
    if (names_device && device != CU_DEVICE_CPU) TRY(device_check(device));
    return memory_check_managed(at, size);
}

CUresult cuMemAdvise(CUdeviceptr at, size_t size, CUmem_advise advice, CUdevice device) {
    ENTER(NEED_DRIVER);
    return advise(at, size, advice, device);
}

EXPORT CUresult cuMemAdvise_v2(CUdeviceptr at, size_t size, CUmem_advise advice, CUmemLocation location) {
    ENTER(NEED_DRIVER);
    return advise(at, size, advice, device_or_cpu(location));
}

CUresult cuStreamAttachMemAsync(CUstream handle, CUdeviceptr at, size_t size, unsigned flags) {
    ENTER(NEED_DRIVER);
    struct stream *stream;
    TRY(stream_get(handle, &stream));
    REQUIRE(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST || flags == CU_MEM_ATTACH_SINGLE);
    return memory_check_managed(at, size);
}
