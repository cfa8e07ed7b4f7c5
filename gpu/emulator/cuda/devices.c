/* What the devices say of themselves. They are all alike, and any two can be peers. */
#include <stdio.h>
#include <string.h>

#include "face.h"

enum { MAJOR = 8, MINOR = 0, LAST_ATTRIBUTE = 147 };

/* Every other attribute is 0. */
#define HAS(name) [CU_DEVICE_ATTRIBUTE_##name]
static const int attributes[LAST_ATTRIBUTE + 1] = {
    HAS(MAX_THREADS_PER_BLOCK) = THREADS_PER_BLOCK,
    HAS(MAX_BLOCK_DIM_X) = THREADS_PER_BLOCK,
    HAS(MAX_BLOCK_DIM_Y) = THREADS_PER_BLOCK,
    HAS(MAX_BLOCK_DIM_Z) = BLOCK_DEPTH,
    HAS(MAX_GRID_DIM_X) = INT32_MAX,
    HAS(MAX_GRID_DIM_Y) = GRID_HEIGHT,
    HAS(MAX_GRID_DIM_Z) = GRID_HEIGHT,
    HAS(MAX_SHARED_MEMORY_PER_BLOCK) = SHARED_PER_BLOCK,
    HAS(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) = SHARED_PER_MULTIPROCESSOR,
    HAS(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) = SHARED_PER_MULTIPROCESSOR,
    HAS(MAX_THREADS_PER_MULTIPROCESSOR) = THREADS_PER_MULTIPROCESSOR,
    HAS(MAX_BLOCKS_PER_MULTIPROCESSOR) = BLOCKS_PER_MULTIPROCESSOR,
    HAS(MAX_REGISTERS_PER_BLOCK) = 65536,
    HAS(MAX_REGISTERS_PER_MULTIPROCESSOR) = 65536,
    HAS(MULTIPROCESSOR_COUNT) = MULTIPROCESSORS,
    HAS(WARP_SIZE) = 32,
    HAS(TOTAL_CONSTANT_MEMORY) = 65536,
    HAS(MAX_PITCH) = LARGEST_PITCH,
    HAS(TEXTURE_ALIGNMENT) = 512,
    HAS(CLOCK_RATE) = 1000000,
    HAS(MEMORY_CLOCK_RATE) = 1000000,
    HAS(GLOBAL_MEMORY_BUS_WIDTH) = 64,
    HAS(L2_CACHE_SIZE) = 1 << 20,
    HAS(COMPUTE_CAPABILITY_MAJOR) = MAJOR,
    HAS(COMPUTE_CAPABILITY_MINOR) = MINOR,
    HAS(ASYNC_ENGINE_COUNT) = 2,
    HAS(GPU_OVERLAP) = true,
    HAS(CONCURRENT_KERNELS) = true,
    HAS(UNIFIED_ADDRESSING) = true,
    HAS(CAN_MAP_HOST_MEMORY) = true,
    HAS(HOST_REGISTER_SUPPORTED) = true,
    HAS(MANAGED_MEMORY) = true,
    HAS(CONCURRENT_MANAGED_ACCESS) = true,
    HAS(MEMORY_POOLS_SUPPORTED) = true,
    HAS(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) = true,
    HAS(STREAM_PRIORITIES_SUPPORTED) = true,
    HAS(CAN_USE_64_BIT_STREAM_MEM_OPS) = true,
    HAS(CAN_USE_STREAM_WAIT_VALUE_NOR) = true,
};

static int bus_of(CUdevice device) { return device + 1; }

CUresult cuDeviceGetCount(int *count) {
    ENTER(NEED_DRIVER);
    return ANSWER(count, settings.devices);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER(NEED_DRIVER);
    TRY(device_check(ordinal));
    return ANSWER(device, ordinal);
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    ENTER(NEED_DRIVER);
    TRY(device_check(device));
    REQUIRE(name && size > 0);
    snprintf(name, (size_t)size, "%s", "Canele emulated GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    ENTER(NEED_DRIVER);
    TRY(device_check(device));
    CUuuid own = {"canele-emulator"};
    own.bytes[15] = (char)device;
    return ANSWER(uuid, own);
}
ALSO_NAMED(cuDeviceGetUuid, cuDeviceGetUuid_v2);

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device) {
    ENTER(NEED_DRIVER);
    TRY(device_check(device));
    REQUIRE(id && size > 0);
    snprintf(id, (size_t)size, "0000:%02X:00.0", bus_of(device));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetByPCIBusId(CUdevice *device, const char *id) {
    ENTER(NEED_DRIVER);
    unsigned parts[3];
    /* The domain, which comes first, may be left out. */
    int count = id ? sscanf(id, "%x:%x:%x", &parts[0], &parts[1], &parts[2]) : 0;
    REQUIRE(count >= 2);
    for (CUdevice known = 0; known < settings.devices; known++)
        if (parts[count - 2] == (unsigned)bus_of(known)) return ANSWER(device, known);
    return CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
    ENTER(NEED_DRIVER);
    TRY(device_check(device));
    return ANSWER(bytes, settings.memory);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    ENTER(NEED_DRIVER);
    TRY(device_check(device));
    REQUIRE(attribute >= 1 && (size_t)attribute < LENGTH(attributes));
    return ANSWER(value, attribute == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID ? bus_of(device) : attributes[attribute]);
}

CUresult cuDeviceComputeCapability(int *major, int *minor, CUdevice device) {
    ENTER(NEED_DRIVER);
    TRY(device_check(device));
    TRY(ANSWER(major, MAJOR));
    return ANSWER(minor, MINOR);
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
    ENTER(NEED_DRIVER);
    TRY(device_check(device));
    TRY(device_check(peer));
    return ANSWER(can, device != peer);
}

CUresult cuDeviceGetP2PAttribute(int *value, CUdevice_P2PAttribute attribute, CUdevice from, CUdevice to) {
    ENTER(NEED_DRIVER);
    if (device_check(from) || device_check(to) || from == to) return CUDA_ERROR_INVALID_DEVICE;
    return ANSWER(value, attribute == CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED);
}

status location_get(CUmemLocation location, int *device) {
    REQUIRE(location.type != CU_MEM_LOCATION_TYPE_INVALID);
    if (location.type != CU_MEM_LOCATION_TYPE_DEVICE) return NOT_SUPPORTED;
    return device_check(*device = location.id);
}

status grant_access(const CUmemAccessDesc *grants, size_t count, unsigned *access, unsigned *read_only) {
    REQUIRE(grants && count);
    for (size_t i = 0; i < count; i++) {
        int device;
        TRY(location_get(grants[i].location, &device));
        CUmemAccess_flags flags = grants[i].flags;
        REQUIRE(flags <= CU_MEM_ACCESS_FLAGS_PROT_READ || flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
        unsigned bit = 1u << device;
        *access = flags ? *access | bit : *access & ~bit;
        *read_only = flags == CU_MEM_ACCESS_FLAGS_PROT_READ ? *read_only | bit : *read_only & ~bit;
    }
    return OK;
}
