/* libcudart.so: the runtime API as forwarders to the driver's public calls. The two number their errors and
 * flags alike, so all that it adds is the implicit context and the last error. */
#include <pthread.h>
#include <stdbool.h>

#pragma GCC visibility push(default)
#include "../include/cuda.h"
#include "../include/cuda_runtime_api.h"
#pragma GCC visibility pop

#include "../common/common.h"

#define TRY(call) do { int failure = (call); if (failure) return failure; } while (0)
#define ADDRESS(pointer) ((CUdeviceptr)(pointer))

/* ---- Errors ---- */

static _Thread_local cudaError_t last_error;

static cudaError_t noted(int error) {
    if (error && error != cudaErrorNotReady) last_error = error;
    return error;
}

cudaError_t cudaPeekAtLastError(void) { return last_error; }

cudaError_t cudaGetLastError(void) {
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorName(cudaError_t error) {
#define NAME(name) case name: return #name;
    switch (error) {
        NAME(cudaSuccess) NAME(cudaErrorInvalidValue) NAME(cudaErrorMemoryAllocation)
        NAME(cudaErrorInitializationError) NAME(cudaErrorCudartUnloading) NAME(cudaErrorInvalidPitchValue)
        NAME(cudaErrorInvalidMemcpyDirection) NAME(cudaErrorStubLibrary) NAME(cudaErrorInsufficientDriver)
        NAME(cudaErrorNoDevice) NAME(cudaErrorInvalidDevice) NAME(cudaErrorDeviceUninitialized)
        NAME(cudaErrorPeerAccessUnsupported) NAME(cudaErrorInvalidResourceHandle) NAME(cudaErrorNotReady)
        NAME(cudaErrorIllegalAddress) NAME(cudaErrorPeerAccessAlreadyEnabled) NAME(cudaErrorPeerAccessNotEnabled)
        NAME(cudaErrorContextIsDestroyed) NAME(cudaErrorHostMemoryAlreadyRegistered)
        NAME(cudaErrorHostMemoryNotRegistered) NAME(cudaErrorMisalignedAddress) NAME(cudaErrorLaunchFailure)
        NAME(cudaErrorNotPermitted) NAME(cudaErrorNotSupported) NAME(cudaErrorUnknown)
    }
    return "unrecognized error code";
}

const char *cudaGetErrorString(cudaError_t error) {
    if (error == cudaErrorInvalidPitchValue) return "a row is wider than its pitch";
    if (error == cudaErrorInvalidMemcpyDirection) return "no such kind of copy";
    const char *text;
    return cuGetErrorString((CUresult)error, &text) ? cudaGetErrorName(error) : text;
}

/* ---- The implicit context ---- */

/* The runtime holds one reference to the primary context of each device that it has used. */
static struct {
    CUcontext context;
    bool retained;
} primaries[MAX_DEVICES];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static int primary_of(int ordinal, CUcontext *context) {
    CUdevice device;
    TRY(cuInit(0));
    TRY(cuDeviceGet(&device, ordinal));
    pthread_mutex_lock(&mutex);
    int error = primaries[device].retained ? 0 : cuDevicePrimaryCtxRetain(&primaries[device].context, device);
    primaries[device].retained = !error;
    *context = primaries[device].context;
    pthread_mutex_unlock(&mutex);
    return error;
}

static int use_device(int device) {
    CUcontext context;
    TRY(primary_of(device, &context));
    return cuCtxSetCurrent(context);
}

/* The device whose primary context this is, if cudaDeviceReset has ended it; else -1. */
static int device_to_restart(CUcontext context) {
    int found = -1;
    pthread_mutex_lock(&mutex);
    for (int device = 0; device < (int)(sizeof primaries / sizeof *primaries); device++)
        if (primaries[device].context == context && !primaries[device].retained) found = device;
    pthread_mutex_unlock(&mutex);
    return found;
}

/* A thread works in its current context, whoever made it, and starts on device 0. */
static int need_context(void) {
    CUcontext current;
    if (cuCtxGetCurrent(&current) || !current) return use_device(0);
    int device = device_to_restart(current);
    return device < 0 ? 0 : use_device(device);
}

static int current_device(int *device) {
    CUcontext current;
    if (!device) return cudaErrorInvalidValue;
    TRY(cuCtxGetCurrent(&current));
    *device = current ? device_to_restart(current) : 0;
    return *device < 0 ? cuCtxGetDevice(device) : 0;
}

/* Defines a call, given what it needs first and what it then does. */
#define FORWARD(need, declaration, action) \
    cudaError_t declaration { \
        int error = need; \
        return noted(error ? error : (int)(action)); \
    }
#define WITH_DRIVER(declaration, action) FORWARD(cuInit(0), declaration, action)
#define IN_CONTEXT(declaration, action) FORWARD(need_context(), declaration, action)

/* ---- Devices ---- */

cudaError_t cudaDriverGetVersion(int *version) { return noted(cuDriverGetVersion(version)); }

cudaError_t cudaRuntimeGetVersion(int *version) {
    if (version) *version = CUDART_VERSION;
    return noted(version ? cudaSuccess : cudaErrorInvalidValue);
}

cudaError_t cudaGetDeviceCount(int *count) {
    if (count) *count = 0;
    int error = cuInit(0);
    return noted(error ? error : (int)cuDeviceGetCount(count));
}

cudaError_t cudaSetDevice(int device) { return noted(use_device(device)); }

static int describe(struct cudaDeviceProp *p, int device) {
    if (!p) return cudaErrorInvalidValue;
    TRY(cuDeviceGetName(p->name, sizeof p->name, device));
    TRY(cuDeviceTotalMem(&p->totalGlobalMem, device));
    int shared, pitch;
#define READ(place, name) TRY(cuDeviceGetAttribute(&(place), CU_DEVICE_ATTRIBUTE_##name, device))
    READ(shared, MAX_SHARED_MEMORY_PER_BLOCK);
    READ(pitch, MAX_PITCH);
    READ(p->major, COMPUTE_CAPABILITY_MAJOR);
    READ(p->minor, COMPUTE_CAPABILITY_MINOR);
    READ(p->multiProcessorCount, MULTIPROCESSOR_COUNT);
    READ(p->warpSize, WARP_SIZE);
    READ(p->maxThreadsPerBlock, MAX_THREADS_PER_BLOCK);
    for (int axis = 0; axis < 3; axis++) {
        READ(p->maxThreadsDim[axis], MAX_BLOCK_DIM_X + axis);
        READ(p->maxGridSize[axis], MAX_GRID_DIM_X + axis);
    }
    READ(p->canMapHostMemory, CAN_MAP_HOST_MEMORY);
    READ(p->unifiedAddressing, UNIFIED_ADDRESSING);
    READ(p->managedMemory, MANAGED_MEMORY);
    READ(p->concurrentKernels, CONCURRENT_KERNELS);
    READ(p->asyncEngineCount, ASYNC_ENGINE_COUNT);
    READ(p->pciDomainID, PCI_DOMAIN_ID);
    READ(p->pciBusID, PCI_BUS_ID);
    READ(p->pciDeviceID, PCI_DEVICE_ID);
    p->sharedMemPerBlock = (size_t)shared;
    p->memPitch = (size_t)pitch;
    return 0;
}

static int set_flags(unsigned flags) {
    int device;
    TRY(current_device(&device));
    return cuDevicePrimaryCtxSetFlags(device, flags);
}

static int reset(void) {
    int device;
    TRY(current_device(&device));
    TRY(cuDevicePrimaryCtxReset(device));
    pthread_mutex_lock(&mutex);
    int error = primaries[device].retained ? cuDevicePrimaryCtxRelease(device) : 0;
    primaries[device].retained = false;
    pthread_mutex_unlock(&mutex);
    return error;
}

static int set_peer(int device, bool enabled, unsigned flags) {
    CUcontext peer;
    TRY(primary_of(device, &peer));
    return enabled ? cuCtxEnablePeerAccess(peer, flags) : cuCtxDisablePeerAccess(peer);
}

WITH_DRIVER(cudaGetDevice(int *device), current_device(device))
WITH_DRIVER(cudaSetDeviceFlags(unsigned flags), set_flags(flags))
WITH_DRIVER(cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device), describe(properties, device))
WITH_DRIVER(cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device),
            cuDeviceGetAttribute(value, (CUdevice_attribute)attribute, device))
WITH_DRIVER(cudaDeviceGetPCIBusId(char *id, int size, int device), cuDeviceGetPCIBusId(id, size, device))
WITH_DRIVER(cudaDeviceCanAccessPeer(int *can, int device, int peer), cuDeviceCanAccessPeer(can, device, peer))
WITH_DRIVER(cudaDeviceReset(void), reset())
IN_CONTEXT(cudaDeviceEnablePeerAccess(int peer, unsigned flags), set_peer(peer, true, flags))
IN_CONTEXT(cudaDeviceDisablePeerAccess(int peer), set_peer(peer, false, 0))
IN_CONTEXT(cudaDeviceSynchronize(void), cuCtxSynchronize())

/* ---- Memory ---- */

/* Unlike the driver, the runtime lets an allocation be empty. */
static CUresult nothing(void **start) {
    if (start) *start = NULL;
    return start ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult no_rows(void **start, size_t *pitch) {
    if (pitch) *pitch = 0;
    return pitch ? nothing(start) : CUDA_ERROR_INVALID_VALUE;
}

static int classify(struct cudaPointerAttributes *attributes, const void *at) {
    if (!attributes) return cudaErrorInvalidValue;
    unsigned managed = 0;
    CUpointer_attribute asked[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
        CU_POINTER_ATTRIBUTE_HOST_POINTER, CU_POINTER_ATTRIBUTE_IS_MANAGED,
    };
    void *places[] = {&attributes->type, &attributes->device, &attributes->devicePointer, &attributes->hostPointer, &managed};
    TRY(cuPointerGetAttributes(sizeof asked / sizeof *asked, asked, places, ADDRESS(at)));
    if (managed) attributes->type = cudaMemoryTypeManaged;
    return 0;
}

IN_CONTEXT(cudaMemGetInfo(size_t *available, size_t *total), cuMemGetInfo(available, total))
IN_CONTEXT(cudaMalloc(void **start, size_t size), size ? cuMemAlloc((CUdeviceptr *)start, size) : nothing(start))
IN_CONTEXT(cudaMallocPitch(void **start, size_t *pitch, size_t width, size_t height),
           width && height ? cuMemAllocPitch((CUdeviceptr *)start, pitch, width, height, 16) : no_rows(start, pitch))
IN_CONTEXT(cudaMallocManaged(void **start, size_t size, unsigned flags),
           size ? cuMemAllocManaged((CUdeviceptr *)start, size, flags) : nothing(start))
IN_CONTEXT(cudaMallocAsync(void **start, size_t size, cudaStream_t stream),
           cuMemAllocAsync((CUdeviceptr *)start, size, stream))
IN_CONTEXT(cudaFree(void *start), cuMemFree(ADDRESS(start)))
IN_CONTEXT(cudaFreeAsync(void *start, cudaStream_t stream), cuMemFreeAsync(ADDRESS(start), stream))
IN_CONTEXT(cudaMallocHost(void **start, size_t size), cuMemAllocHost(start, size))
IN_CONTEXT(cudaHostAlloc(void **start, size_t size, unsigned flags), cuMemHostAlloc(start, size, flags))
IN_CONTEXT(cudaFreeHost(void *start), cuMemFreeHost(start))
IN_CONTEXT(cudaHostRegister(void *start, size_t size, unsigned flags), cuMemHostRegister(start, size, flags))
IN_CONTEXT(cudaHostUnregister(void *start), cuMemHostUnregister(start))
IN_CONTEXT(cudaIpcGetMemHandle(cudaIpcMemHandle_t *handle, void *at), cuIpcGetMemHandle((CUipcMemHandle *)handle, ADDRESS(at)))
IN_CONTEXT(cudaIpcOpenMemHandle(void **start, cudaIpcMemHandle_t handle, unsigned flags),
           cuIpcOpenMemHandle((CUdeviceptr *)start, *(CUipcMemHandle *)&handle, flags))
IN_CONTEXT(cudaIpcCloseMemHandle(void *start), cuIpcCloseMemHandle(ADDRESS(start)))
IN_CONTEXT(cudaHostGetDevicePointer(void **on_device, void *on_host, unsigned flags),
           cuMemHostGetDevicePointer((CUdeviceptr *)on_device, on_host, flags))
IN_CONTEXT(cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *at), classify(attributes, at))
IN_CONTEXT(cudaMemPrefetchAsync(const void *at, size_t size, int device, cudaStream_t stream),
           cuMemPrefetchAsync(ADDRESS(at), size, device, stream))

/* ---- Copies and memsets. Without a pointer to a stream, a copy is synchronous. ---- */

static int copy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind, const cudaStream_t *stream) {
#define EITHER(call, to, from) (stream ? call##Async(to, from, size, *stream) : call(to, from, size))
    switch (kind) {
    case cudaMemcpyHostToDevice: return EITHER(cuMemcpyHtoD, ADDRESS(to), from);
    case cudaMemcpyDeviceToHost: return EITHER(cuMemcpyDtoH, to, ADDRESS(from));
    case cudaMemcpyDeviceToDevice: return EITHER(cuMemcpyDtoD, ADDRESS(to), ADDRESS(from));
    case cudaMemcpyHostToHost:
    case cudaMemcpyDefault: return EITHER(cuMemcpy, ADDRESS(to), ADDRESS(from));
    }
    return cudaErrorInvalidMemcpyDirection;
}

static CUmemorytype end_of(enum cudaMemcpyKind kind, enum cudaMemcpyKind on_device_alone) {
    if (kind == cudaMemcpyDefault) return CU_MEMORYTYPE_UNIFIED;
    return kind == on_device_alone || kind == cudaMemcpyDeviceToDevice ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
}

static int copy_rows(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,
                     enum cudaMemcpyKind kind, const cudaStream_t *stream) {
    if (kind > cudaMemcpyDefault) return cudaErrorInvalidMemcpyDirection;
    if (width > to_pitch || width > from_pitch) return cudaErrorInvalidPitchValue;
    CUDA_MEMCPY2D rows = {
        .srcMemoryType = end_of(kind, cudaMemcpyDeviceToHost),
        .srcHost = from,
        .srcDevice = ADDRESS(from),
        .srcPitch = from_pitch,
        .dstMemoryType = end_of(kind, cudaMemcpyHostToDevice),
        .dstHost = to,
        .dstDevice = ADDRESS(to),
        .dstPitch = to_pitch,
        .WidthInBytes = width,
        .Height = height,
    };
    return stream ? cuMemcpy2DAsync(&rows, *stream) : cuMemcpy2DUnaligned(&rows);
}

static int copy_to_peer(void *to, int to_device, const void *from, int from_device, size_t size, const cudaStream_t *stream) {
    CUcontext to_context, from_context;
    TRY(primary_of(to_device, &to_context));
    TRY(primary_of(from_device, &from_context));
    return stream ? cuMemcpyPeerAsync(ADDRESS(to), to_context, ADDRESS(from), from_context, size, *stream)
                  : cuMemcpyPeer(ADDRESS(to), to_context, ADDRESS(from), from_context, size);
}

IN_CONTEXT(cudaMemcpy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind), copy(to, from, size, kind, NULL))
IN_CONTEXT(cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind, cudaStream_t stream),
           copy(to, from, size, kind, &stream))
IN_CONTEXT(cudaMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,
                        enum cudaMemcpyKind kind),
           copy_rows(to, to_pitch, from, from_pitch, width, height, kind, NULL))
IN_CONTEXT(cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
                             size_t height, enum cudaMemcpyKind kind, cudaStream_t stream),
           copy_rows(to, to_pitch, from, from_pitch, width, height, kind, &stream))
IN_CONTEXT(cudaMemcpyPeer(void *to, int to_device, const void *from, int from_device, size_t size),
           copy_to_peer(to, to_device, from, from_device, size, NULL))
IN_CONTEXT(cudaMemcpyPeerAsync(void *to, int to_device, const void *from, int from_device, size_t size, cudaStream_t stream),
           copy_to_peer(to, to_device, from, from_device, size, &stream))
IN_CONTEXT(cudaMemset(void *at, int value, size_t size), cuMemsetD8(ADDRESS(at), (unsigned char)value, size))
IN_CONTEXT(cudaMemsetAsync(void *at, int value, size_t size, cudaStream_t stream),
           cuMemsetD8Async(ADDRESS(at), (unsigned char)value, size, stream))
IN_CONTEXT(cudaMemset2D(void *at, size_t pitch, int value, size_t width, size_t height),
           cuMemsetD2D8(ADDRESS(at), pitch, (unsigned char)value, width, height))

/* ---- Streams and events ---- */

IN_CONTEXT(cudaStreamCreate(cudaStream_t *stream), cuStreamCreate(stream, 0))
IN_CONTEXT(cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags), cuStreamCreate(stream, flags))
IN_CONTEXT(cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority),
           cuStreamCreateWithPriority(stream, flags, priority))
IN_CONTEXT(cudaDeviceGetStreamPriorityRange(int *least, int *greatest), cuCtxGetStreamPriorityRange(least, greatest))
IN_CONTEXT(cudaStreamDestroy(cudaStream_t stream), cuStreamDestroy(stream))
IN_CONTEXT(cudaStreamQuery(cudaStream_t stream), cuStreamQuery(stream))
IN_CONTEXT(cudaStreamSynchronize(cudaStream_t stream), cuStreamSynchronize(stream))
IN_CONTEXT(cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags), cuStreamWaitEvent(stream, event, flags))
IN_CONTEXT(cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *data), cuLaunchHostFunc(stream, function, data))
IN_CONTEXT(cudaEventCreate(cudaEvent_t *event), cuEventCreate(event, 0))
IN_CONTEXT(cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags), cuEventCreate(event, flags))
IN_CONTEXT(cudaEventDestroy(cudaEvent_t event), cuEventDestroy(event))
IN_CONTEXT(cudaEventRecord(cudaEvent_t event, cudaStream_t stream), cuEventRecord(event, stream))
IN_CONTEXT(cudaEventQuery(cudaEvent_t event), cuEventQuery(event))
IN_CONTEXT(cudaEventSynchronize(cudaEvent_t event), cuEventSynchronize(event))
IN_CONTEXT(cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end), cuEventElapsedTime(milliseconds, start, end))
