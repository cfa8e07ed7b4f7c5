/* Virtual memory: ranges of addresses, physical memory, and mappings of the one to the other. */
#include <stdlib.h>

#include "../device/ranges.h"
#include "face.h"

enum { GRANULE = 2 << 20 };

/* It lives while the program holds its handle or a mapping of it. */
struct physical {
    struct store *store;
    CUmemAllocationProp properties;
    void *handle; /* open while `retained` is not 0 */
    unsigned retained, mappings;
};

static struct ranges reservations;

void reservation_of(const struct allocation *mapping, address *start, size_t *size) {
    const struct range *range = ranges_overlap(&reservations, mapping->start, 1);
    *start = range->start;
    *size = range->size;
}

bool mapping_is_in_host_memory(const struct allocation *mapping) {
    return ((const struct physical *)mapping->physical)->properties.location.type != CU_MEM_LOCATION_TYPE_DEVICE;
}

static bool is_granular(address at, size_t size) { return size && at % GRANULE == 0 && size % GRANULE == 0; }

CUresult cuMemGetAllocationGranularity(size_t *granule, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags which) {
    ENTER(NEED_DRIVER);
    REQUIRE(properties && which <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    return ANSWER(granule, GRANULE);
}

CUresult cuMemAddressReserve(CUdeviceptr *start, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
    ENTER(NEED_DRIVER);
    REQUIRE(start && is_granular(hint, size) && !(alignment & (alignment - 1)) && flags == 0);
    *start = arena_take(size, alignment > GRANULE ? alignment : GRANULE);
    if (!*start) return CUDA_ERROR_OUT_OF_MEMORY;
    ranges_insert(&reservations, *start, size, NULL);
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr start, size_t size) {
    ENTER(NEED_DRIVER);
    const struct range *range = ranges_overlap(&reservations, start, 1);
    REQUIRE(range && range->start == start && range->size == size && !memory_overlap(start, size));
    ranges_remove(&reservations, start);
    arena_give_back(start);
    return CUDA_SUCCESS;
}

static CUmemGenericAllocationHandle retain(struct physical *physical) {
    if (physical->retained++ == 0) physical->handle = handle_open(PHYSICAL, physical, NULL, NULL);
    return (uintptr_t)physical->handle;
}

static void free_if_unused(struct physical *physical) {
    if (physical->retained || physical->mappings) return;
    store_release(physical->store);
    free(physical);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *properties,
                     unsigned long long flags) {
    ENTER(NEED_DRIVER);
    REQUIRE(handle && is_granular(0, size) && flags == 0);
    REQUIRE(properties && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED);
    if (properties->requestedHandleTypes) return CUDA_ERROR_NOT_SUPPORTED;
    /* Host memory of this kind is closed to the CPU, so device 0 can stand in for it. */
    int device = 0;
    CUmemLocationType place = properties->location.type;
    if (place != CU_MEM_LOCATION_TYPE_HOST && place != CU_MEM_LOCATION_TYPE_HOST_NUMA)
        TRY(location_get(properties->location, &device));
    struct store *store = store_create(device, size);
    if (!store) return CUDA_ERROR_OUT_OF_MEMORY;
    struct physical *physical = make(sizeof *physical);
    *physical = (struct physical){.store = store, .properties = *properties};
    *handle = retain(physical);
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    ENTER(NEED_DRIVER);
    struct physical *physical;
    TRY(handle_get(PHYSICAL, (void *)handle, &physical));
    if (--physical->retained == 0) handle_close(physical->handle);
    free_if_unused(physical);
    return CUDA_SUCCESS;
}

static struct allocation *mapping_at(address at) {
    struct allocation *allocation = memory_find(at);
    return allocation && allocation->kind == MAPPED && !allocation->retired_by ? allocation : NULL;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *at) {
    ENTER(NEED_DRIVER);
    const struct allocation *mapping = mapping_at((address)at);
    REQUIRE(mapping);
    return ANSWER(handle, retain(mapping->physical));
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties, CUmemGenericAllocationHandle handle) {
    ENTER(NEED_DRIVER);
    struct physical *physical;
    TRY(handle_get(PHYSICAL, (void *)handle, &physical));
    return ANSWER(properties, physical->properties);
}

CUresult cuMemMap(CUdeviceptr at, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
    ENTER(NEED_DRIVER);
    struct physical *physical;
    TRY(handle_get(PHYSICAL, (void *)handle, &physical));
    REQUIRE(is_granular(at, size) && offset == 0 && size <= physical->store->size && flags == 0);
    const struct range *range = ranges_overlap(&reservations, at, 1);
    REQUIRE(range && size <= range->start + range->size - at && !memory_overlap(at, size));
    struct allocation *mapping;
    TRY(memory_map(at, size, physical->store, offset, &mapping));
    mapping->physical = physical;
    physical->mappings++;
    return CUDA_SUCCESS;
}

static bool is_whole_mappings(address at, size_t size) {
    for (const struct allocation *mapping; (mapping = mapping_at(at)); at += mapping->size, size -= mapping->size) {
        if (mapping->start != at || mapping->size > size) return false;
        if (mapping->size == size) return true;
    }
    return false;
}

CUresult cuMemUnmap(CUdeviceptr at, size_t size) {
    ENTER(NEED_DRIVER);
    REQUIRE(is_whole_mappings(at, size));
    address end = at + size;
    for (struct allocation *mapping; at < end && (mapping = mapping_at(at));) {
        struct physical *physical = mapping->physical;
        at += mapping->size;
        memory_retire(mapping);
        physical->mappings--;
        free_if_unused(physical);
    }
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr at, size_t size, const CUmemAccessDesc *grants, size_t count) {
    ENTER(NEED_DRIVER);
    REQUIRE(is_whole_mappings(at, size));
    for (address end = at + size; at < end; at += mapping_at(at)->size)
        TRY(grant_access(grants, count, &mapping_at(at)->access, &mapping_at(at)->read_only));
    return CUDA_SUCCESS;
}

CUresult cuMemGetAccess(unsigned long long *flags, const CUmemLocation *location, CUdeviceptr at) {
    ENTER(NEED_DRIVER);
    const struct allocation *mapping = mapping_at(at);
    REQUIRE(mapping && location);
    int device;
    if (location->type > CU_MEM_LOCATION_TYPE_DEVICE) return ANSWER(flags, CU_MEM_ACCESS_FLAGS_PROT_NONE);
    TRY(location_get(*location, &device));
    return ANSWER(flags, mapping->read_only >> device & 1 ? CU_MEM_ACCESS_FLAGS_PROT_READ
                         : mapping->access >> device & 1  ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                                                          : CU_MEM_ACCESS_FLAGS_PROT_NONE);
}
