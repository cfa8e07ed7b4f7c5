/* What the devices say of themselves. They are all alike, and any two can be peers. */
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
    return device_name(name, size, device);
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    ENTER(NEED_DRIVER);
    return device_uuid((char *)uuid, device);
}
ALSO_NAMED(cuDeviceGetUuid, cuDeviceGetUuid_v2);

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device) {
    ENTER(NEED_DRIVER);
    return device_bus_id(id, size, device);
}

CUresult cuDeviceGetByPCIBusId(CUdevice *device, const char *id) {
    ENTER(NEED_DRIVER);
    return device_with_bus_id(device, id);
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
    return ANSWER(value, attribute == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID ? device_bus(device) : attributes[attribute]);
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
