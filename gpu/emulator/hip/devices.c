/* What the devices say of themselves, and which one a thread uses. They are all alike, and any two can be peers. */
#include "../hiprtc/code_object.h"
#include "face.h"

enum { MAJOR = 9, MINOR = 0, WAVEFRONT = 64 };

static status count_devices(int *count) {
    TRY(ANSWER(count, 0));
    TRY(driver_start());
    return ANSWER(count, settings.devices);
}

static status choose(int device) {
    context_pop();
    context_push(context_primary(device));
    return OK;
}

/* Every other attribute is 0. */
static int value_of(hipDeviceAttribute_t attribute, int device) {
#define HAS(name) case hipDeviceAttribute##name
    switch (attribute) {
    HAS(MaxThreadsPerBlock): HAS(MaxBlockDimX): HAS(MaxBlockDimY): return THREADS_PER_BLOCK;
    HAS(MaxBlockDimZ): return BLOCK_DEPTH;
    HAS(MaxGridDimX): return INT32_MAX;
    HAS(MaxGridDimY): HAS(MaxGridDimZ): return GRID_HEIGHT;
    HAS(MaxSharedMemoryPerBlock): return SHARED_PER_BLOCK;
    HAS(MaxThreadsPerMultiProcessor): return THREADS_PER_MULTIPROCESSOR;
    HAS(MultiprocessorCount): return MULTIPROCESSORS;
    HAS(WarpSize): return WAVEFRONT;
    HAS(MaxPitch): return LARGEST_PITCH;
    HAS(ClockRate): return 1000000;
    HAS(ComputeCapabilityMajor): return MAJOR;
    HAS(ComputeCapabilityMinor): return MINOR;
    HAS(AsyncEngineCount): return 2;
    HAS(PciBusId): return device_bus(device);
    HAS(ConcurrentKernels): HAS(UnifiedAddressing): HAS(CanMapHostMemory): HAS(ManagedMemory):
    HAS(ConcurrentManagedAccess): HAS(MemoryPoolsSupported): HAS(StreamPrioritiesSupported):
    HAS(CanUseStreamWaitValue): return true;
    default: return 0;
    }
}

static hipDeviceProp_t properties_of(int device) {
    return (hipDeviceProp_t){
        .name = DEVICE_NAME,
        .gcnArchName = ARCHITECTURE ":sramecc+:xnack-",
        .totalGlobalMem = settings.memory,
        .sharedMemPerBlock = SHARED_PER_BLOCK,
        .memPitch = LARGEST_PITCH,
        .major = MAJOR,
        .minor = MINOR,
        .multiProcessorCount = MULTIPROCESSORS,
        .warpSize = WAVEFRONT,
        .maxThreadsPerBlock = THREADS_PER_BLOCK,
        .maxThreadsDim = {THREADS_PER_BLOCK, THREADS_PER_BLOCK, BLOCK_DEPTH},
        .maxGridSize = {INT32_MAX, GRID_HEIGHT, GRID_HEIGHT},
        .canMapHostMemory = true,
        .managedMemory = true,
        .concurrentKernels = true,
        .pciBusID = device_bus(device),
    };
}

static status state_of(int device, unsigned *flags, int *active) {
    if (flags) *flags = 0;
    if (active) *active = context_primary(device)->alive;
    return OK;
}

static status set_peer(int peer, bool enabled) {
    if (device_check(peer) || peer == context_current()->device) return BAD_DEVICE;
    return context_set_peer(context_current(), device_in_use(peer), enabled);
}

/* For a call about the device that its parameter `device` names. */
#define OF_DEVICE(declaration, ...) WITH_RUNTIME(declaration, device_check(device) ?: (__VA_ARGS__))

CALL(NEED_NOTHING, hipGetDeviceCount(int *count), count_devices(count))
WITH_RUNTIME(hipGetDevice(int *device), ANSWER(device, context_current()->device))
OF_DEVICE(hipSetDevice(int device), choose(device))
WITH_RUNTIME(hipSetDeviceFlags(unsigned flags), VALID(flags < 4 * hipDeviceMapHost))
OF_DEVICE(hipDeviceGet(hipDevice_t *handle, int device), ANSWER(handle, device))
WITH_RUNTIME(hipDeviceGetName(char *name, int size, hipDevice_t device), device_name(name, size, device))
WITH_RUNTIME(hipDeviceGetUuid(hipUUID *uuid, hipDevice_t device), device_uuid((char *)uuid, device))
WITH_RUNTIME(hipDeviceGetPCIBusId(char *id, int size, int device), device_bus_id(id, size, device))
WITH_RUNTIME(hipDeviceGetByPCIBusId(int *device, const char *id), device_with_bus_id(device, id))
OF_DEVICE(hipDeviceTotalMem(size_t *bytes, hipDevice_t device), ANSWER(bytes, settings.memory))
OF_DEVICE(hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int device), ANSWER(value, value_of(attribute, device)))
OF_DEVICE(hipGetDeviceProperties(hipDeviceProp_t *properties, int device), ANSWER(properties, properties_of(device)))
OF_DEVICE(hipDevicePrimaryCtxGetState(hipDevice_t device, unsigned *flags, int *active), state_of(device, flags, active))
OF_DEVICE(hipDeviceCanAccessPeer(int *can, int device, int peer), device_check(peer) ?: ANSWER(can, device != peer))
IN_CONTEXT(hipDeviceEnablePeerAccess(int peer, unsigned flags), VALID(flags == 0) ?: set_peer(peer, true))
IN_CONTEXT(hipDeviceDisablePeerAccess(int peer), set_peer(peer, false))
IN_CONTEXT(hipDeviceSynchronize(void), wait_for_context(context_current()), context_current()->sticky)
WITH_RUNTIME(hipDeviceReset(void), context_end(context_current()), OK)
