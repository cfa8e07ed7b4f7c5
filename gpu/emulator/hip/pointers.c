/* What the runtime says of an address. This is where the releases differ most. */
#include "face.h"

#define ATTRIBUTE(name) HIP_POINTER_ATTRIBUTE_##name

/* With XNACK, ROCm 5 counts every address that it does not know as part of one endless device allocation. */
static const struct allocation *look_up(address at) {
    static const struct allocation endless = {.kind = PLAIN, .size = SIZE_MAX, .id = UINT32_MAX};
    const struct allocation *allocation = memory_find(at);
    return !allocation && HIP_VERSION_MAJOR == 5 && settings.xnack ? &endless : allocation;
}

static hipMemoryType place_of(const struct allocation *allocation) {
    return host_can_touch(allocation) ? hipMemoryTypeHost : hipMemoryTypeDevice;
}

static void *host_pointer(const struct allocation *allocation, address at) {
    return host_can_touch(allocation) ? allocation->bytes + (at - allocation->start) : NULL;
}

static status describe(hipPointerAttribute_t *attributes, address at) {
    REQUIRE(attributes && at);
    const struct allocation *allocation = look_up(at);
    if (!allocation) {
        *attributes = (hipPointerAttribute_t){.device = HIP_VERSION_MAJOR == 5 ? 0 : hipInvalidDeviceId};
        return VALID(HIP_VERSION_MAJOR > 5);
    }
    *attributes = (hipPointerAttribute_t){
#if HIP_VERSION_MAJOR == 5
        .memoryType = place_of(allocation),
#else
        .type = allocation->kind == MANAGED ? hipMemoryTypeManaged : place_of(allocation),
#endif
        .device = allocation->device,
        .devicePointer = (void *)memory_device_address(allocation, at),
        .hostPointer = host_pointer(allocation, at),
        .isManaged = allocation->kind == MANAGED,
        .allocationFlags = allocation->flags,
    };
    return OK;
}

/* Unknown memory has the value `otherwise`, and is an error. */
#define STORE(type, value, otherwise) (*(type *)place = allocation ? (type)(value) : (type)(otherwise), VALID(allocation))

/* The widths are those that AMD's runtime writes: an id and a size have only 32 bits. */
static status answer(void *place, hipPointer_attribute attribute, address at) {
    const struct allocation *allocation = look_up(at);
    REQUIRE(place && at);
    switch (attribute) {
    case ATTRIBUTE(MEMORY_TYPE):
        if (!allocation && HIP_VERSION_MAJOR == 5) {
            fatal_breach(RULE_HOST_TOUCH, "asked for the type of memory that it does not know, ROCm 5 reads it as "
                                          "an array's record; ask hipPointerGetAttributes");
        }
        return STORE(uint32_t, place_of(allocation), 0);
    case ATTRIBUTE(DEVICE_POINTER): return STORE(address, memory_device_address(allocation, at), 0);
    case ATTRIBUTE(HOST_POINTER): return STORE(void *, host_pointer(allocation, at), NULL) ?: VALID(host_can_touch(allocation));
    case ATTRIBUTE(SYNC_MEMOPS): return STORE(bool, allocation->sync_memops, false);
    case ATTRIBUTE(BUFFER_ID): return STORE(uint32_t, allocation->id, 0);
    case ATTRIBUTE(IS_MANAGED): return STORE(bool, allocation->kind == MANAGED, false);
    case ATTRIBUTE(DEVICE_ORDINAL): return STORE(int, allocation->device, hipInvalidDeviceId);
    case ATTRIBUTE(RANGE_START_ADDR): return STORE(address, allocation->start, 0);
    case ATTRIBUTE(RANGE_SIZE): return STORE(uint32_t, allocation->size, 0);
    case ATTRIBUTE(MAPPED): return STORE(bool, true, false);
    case ATTRIBUTE(ACCESS_FLAGS): return STORE(uint32_t, allocation->flags, 0);
    case ATTRIBUTE(IS_LEGACY_HIP_IPC_CAPABLE):
        return HIP_VERSION_MAJOR < 7 ? NOT_SUPPORTED : STORE(int, allocation->kind == PLAIN && !allocation->imported, 0);
    default: return attribute >= ATTRIBUTE(CONTEXT) && attribute <= ATTRIBUTE(MEMPOOL_HANDLE) ? NOT_SUPPORTED : BAD_VALUE;
    }
}

/* It succeeds whether or not each attribute has an answer. */
static status answer_all(unsigned count, const hipPointer_attribute *attributes, void **values, address at) {
    REQUIRE(count && attributes && values && at);
    for (unsigned i = 0; i < count; i++) answer(values[i], attributes[i], at);
    return OK;
}

/* Of mapped memory, one segment. */
static status find_range(void **start, size_t *size, address at) {
    const struct allocation *allocation = look_up(at);
    return allocation ? ANSWER(start, (void *)allocation->start) ?: ANSWER(size, allocation->size) : NOT_FOUND;
}

WITH_RUNTIME(hipPointerGetAttributes(hipPointerAttribute_t *attributes, const void *at), describe(attributes, (address)at))
WITH_RUNTIME(hipPointerGetAttribute(void *value, hipPointer_attribute attribute, hipDeviceptr_t at), answer(value, attribute, (address)at))
WITH_RUNTIME(hipDrvPointerGetAttributes(unsigned count, hipPointer_attribute *attributes, void **values, hipDeviceptr_t at),
             answer_all(count, attributes, values, (address)at))
WITH_RUNTIME(hipMemGetAddressRange(hipDeviceptr_t *start, size_t *size, hipDeviceptr_t at), find_range(start, size, (address)at))

#if HIP_VERSION_MAJOR > 5
/* Unlike CUDA's, it waits for nothing. */
static status set(const unsigned *value, hipPointer_attribute attribute, address at) {
    REQUIRE(value && at && attribute == ATTRIBUTE(SYNC_MEMOPS) && *value <= 1);
    struct allocation *allocation = memory_find(at);
    if (!allocation) return hipErrorInvalidDevicePointer;
    allocation->sync_memops = *value;
    return OK;
}

WITH_RUNTIME(hipPointerSetAttribute(const void *value, hipPointer_attribute attribute, hipDeviceptr_t at), set(value, attribute, (address)at))
#endif
