/* Virtual memory. */
#include "face.h"

static CUmemAllocationProp properties_of(const struct physical *physical) {
    return *(const CUmemAllocationProp *)physical->properties;
}

bool mapping_is_in_host_memory(const struct allocation *mapping) {
    return properties_of(mapping->physical).location.type != CU_MEM_LOCATION_TYPE_DEVICE;
}

CUresult cuMemGetAllocationGranularity(size_t *granule, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags which) {
    ENTER(NEED_DRIVER);
    REQUIRE(properties && which <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    return ANSWER(granule, GRANULE);
}

CUresult cuMemAddressReserve(CUdeviceptr *start, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
    ENTER(NEED_DRIVER);
    REQUIRE(flags == 0);
    return virtual_reserve((address *)start, size, alignment, hint);
}

CUresult cuMemAddressFree(CUdeviceptr start, size_t size) {
    ENTER(NEED_DRIVER);
    return virtual_free(start, size);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *properties,
                     unsigned long long flags) {
    ENTER(NEED_DRIVER);
    REQUIRE(flags == 0);
    REQUIRE(properties && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED);
    if (properties->requestedHandleTypes) return CUDA_ERROR_NOT_SUPPORTED;
    /* Host memory of this kind is closed to the CPU, so device 0 can stand in for it. */
    int device = 0;
    CUmemLocationType place = properties->location.type;
    if (place != CU_MEM_LOCATION_TYPE_HOST && place != CU_MEM_LOCATION_TYPE_HOST_NUMA)
        TRY(location_get(&properties->location, &device));
    return physical_create((void **)handle, device, size, properties, sizeof *properties);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    ENTER(NEED_DRIVER);
    return physical_release((void *)handle);
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *at) {
    ENTER(NEED_DRIVER);
    return physical_retain((void **)handle, (address)at);
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties, CUmemGenericAllocationHandle handle) {
    ENTER(NEED_DRIVER);
    struct physical *physical;
    TRY(handle_get(PHYSICAL, (void *)handle, &physical));
    return ANSWER(properties, properties_of(physical));
}

CUresult cuMemMap(CUdeviceptr at, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
    ENTER(NEED_DRIVER);
    REQUIRE(flags == 0);
    return virtual_map(at, size, offset, (void *)handle);
}

CUresult cuMemUnmap(CUdeviceptr at, size_t size) {
    ENTER(NEED_DRIVER);
    return virtual_unmap(at, size);
}

CUresult cuMemSetAccess(CUdeviceptr at, size_t size, const CUmemAccessDesc *grants, size_t count) {
    ENTER(NEED_DRIVER);
    return virtual_set_access(at, size, grants, count);
}

CUresult cuMemGetAccess(unsigned long long *flags, const CUmemLocation *location, CUdeviceptr at) {
    ENTER(NEED_DRIVER);
    return virtual_get_access(flags, location, at);
}
