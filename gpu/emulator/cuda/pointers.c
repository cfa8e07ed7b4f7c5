/* What the driver says of an address. */
#include <string.h>

#include "face.h"

#define ATTRIBUTE(name) CU_POINTER_ATTRIBUTE_##name

static CUmemorytype type_of(const struct allocation *allocation) {
    bool in_host = allocation->kind == MAPPED ? mapping_is_in_host_memory(allocation) : !on_device(allocation);
    return in_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
}

static CUmemAccess_flags access_of(const struct allocation *allocation) {
    const struct context *context = context_current();
    if (!context || !memory_is_reachable(allocation, context)) return CU_MEM_ACCESS_FLAGS_PROT_NONE;
    bool read_only = allocation->read_only >> context->device & 1;
    return read_only ? CU_MEM_ACCESS_FLAGS_PROT_READ : CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
}

/* The bytes that an attribute's value takes, or 0 if there is no such attribute. */
static size_t size_of(CUpointer_attribute attribute) {
    switch (attribute) {
    case ATTRIBUTE(MEMORY_TYPE):
    case ATTRIBUTE(SYNC_MEMOPS):
    case ATTRIBUTE(IS_MANAGED):
    case ATTRIBUTE(DEVICE_ORDINAL):
    case ATTRIBUTE(IS_LEGACY_CUDA_IPC_CAPABLE):
    case ATTRIBUTE(MAPPED):
    case ATTRIBUTE(IS_GPU_DIRECT_RDMA_CAPABLE):
    case ATTRIBUTE(ACCESS_FLAGS): return 4;
    case ATTRIBUTE(P2P_TOKENS): return 0;
    default: return attribute >= ATTRIBUTE(CONTEXT) && attribute <= ATTRIBUTE(MEMORY_BLOCK_ID) ? 8 : 0;
    }
}

static uint64_t value_of(CUpointer_attribute attribute, const struct allocation *allocation, address at) {
    address range_start = allocation->start;
    size_t range_size = allocation->size;
    if (allocation->kind == MAPPED) reservation_of(allocation, &range_start, &range_size);
    switch (attribute) {
    case ATTRIBUTE(CONTEXT): return (uintptr_t)allocation->context;
    case ATTRIBUTE(MEMORY_TYPE): return type_of(allocation);
    case ATTRIBUTE(DEVICE_POINTER): return memory_device_address(allocation, at);
    case ATTRIBUTE(HOST_POINTER): return host_can_touch(allocation) ? (address)allocation->bytes + (at - allocation->start) : 0;
    case ATTRIBUTE(SYNC_MEMOPS): return allocation->sync_memops;
    case ATTRIBUTE(BUFFER_ID):
    case ATTRIBUTE(MEMORY_BLOCK_ID): return allocation->id;
    case ATTRIBUTE(IS_MANAGED): return allocation->kind == MANAGED;
    case ATTRIBUTE(DEVICE_ORDINAL): return (uint64_t)allocation->device;
    case ATTRIBUTE(RANGE_START_ADDR): return range_start;
    case ATTRIBUTE(RANGE_SIZE): return range_size;
    case ATTRIBUTE(MAPPED): return true;
    case ATTRIBUTE(ACCESS_FLAGS): return access_of(allocation);
    case ATTRIBUTE(MEMPOOL_HANDLE): return allocation->pool ? (uintptr_t)allocation->pool->handle : 0;
    case ATTRIBUTE(MAPPING_BASE_ADDR): return allocation->start;
    case ATTRIBUTE(MAPPING_SIZE): return allocation->size;
    case ATTRIBUTE(IS_LEGACY_CUDA_IPC_CAPABLE): return allocation->kind == PLAIN && !allocation->imported;
    default: return 0; /* nothing can be exported in other ways */
    }
}

/* Memory that the driver does not know is on device -2, and has the value 0 for all else. */
static status answer(void *place, CUpointer_attribute attribute, const struct allocation *allocation, address at) {
    REQUIRE(place && size_of(attribute));
    uint64_t value = allocation ? value_of(attribute, allocation, at) : attribute == ATTRIBUTE(DEVICE_ORDINAL) ? -2ull : 0;
    if (size_of(attribute) == 4) memcpy(place, &(uint32_t){(uint32_t)value}, 4);
    else memcpy(place, &value, 8);
    return OK;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr at) {
    ENTER(NEED_DRIVER);
    const struct allocation *allocation = memory_find(at);
    REQUIRE(allocation && (attribute != ATTRIBUTE(HOST_POINTER) || host_can_touch(allocation)));
    return answer(value, attribute, allocation, at);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values, CUdeviceptr at) {
    ENTER(NEED_DRIVER);
    REQUIRE(attributes && values);
    const struct allocation *allocation = memory_find(at);
    for (unsigned i = 0; i < count; i++) TRY(answer(values[i], attributes[i], allocation, at));
    return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute, CUdeviceptr at) {
    ENTER(NEED_DRIVER);
    struct allocation *allocation = memory_find(at);
    REQUIRE(value && allocation && attribute == ATTRIBUTE(SYNC_MEMOPS));
    if (allocation->kind == MAPPED) return CUDA_ERROR_NOT_SUPPORTED;
    if (allocation->kind == POOLED) return CUDA_SUCCESS; /* as a real driver does: to no effect */
    allocation->sync_memops = *(const unsigned *)value;
    if (allocation->sync_memops) wait_for(allocation->synchronous_work);
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *size, CUdeviceptr at) {
    ENTER(NEED_CONTEXT);
    const struct allocation *allocation = memory_find(at);
    if (!allocation) return CUDA_ERROR_NOT_FOUND;
    if (start) *start = allocation->start;
    if (size) *size = allocation->size;
    return CUDA_SUCCESS;
}
