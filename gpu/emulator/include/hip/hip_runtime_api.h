/* The calls of HIP that the emulator has, so that C and C++ programs build without ROCm. */
#ifndef CANELE_HIP_RUNTIME_API_H
#define CANELE_HIP_RUNTIME_API_H

#include "hip_types.h"

#ifdef __cplusplus
#define CANELE_OR(value) = value
extern "C" {
#else
#define CANELE_OR(value)
#endif

hipError_t hipInit(unsigned flags);
hipError_t hipRuntimeGetVersion(int *version);
hipError_t hipDriverGetVersion(int *version);
hipError_t hipGetLastError(void);
hipError_t hipPeekAtLastError(void);
const char *hipGetErrorName(hipError_t error);
const char *hipGetErrorString(hipError_t error);

/* ---- Devices ---- */

hipError_t hipGetDeviceCount(int *count);
hipError_t hipGetDevice(int *device);
hipError_t hipSetDevice(int device);
hipError_t hipSetDeviceFlags(unsigned flags);
hipError_t hipDeviceGet(hipDevice_t *device, int ordinal);
hipError_t hipDeviceGetName(char *name, int size, hipDevice_t device);
hipError_t hipDeviceGetUuid(hipUUID *uuid, hipDevice_t device);
hipError_t hipDeviceGetPCIBusId(char *id, int size, int device);
hipError_t hipDeviceGetByPCIBusId(int *device, const char *id);
hipError_t hipDeviceTotalMem(size_t *bytes, hipDevice_t device);
hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int device);
hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device);
hipError_t hipDevicePrimaryCtxGetState(hipDevice_t device, unsigned *flags, int *active);
hipError_t hipDeviceCanAccessPeer(int *can, int device, int peer);
hipError_t hipDeviceEnablePeerAccess(int peer, unsigned flags);
hipError_t hipDeviceDisablePeerAccess(int peer);
hipError_t hipDeviceSynchronize(void);
hipError_t hipDeviceReset(void);

/* ---- Memory ---- */

hipError_t hipMemGetInfo(size_t *available, size_t *total);
hipError_t hipMalloc(void **start, size_t size);
hipError_t hipExtMallocWithFlags(void **start, size_t size, unsigned flags);
hipError_t hipMallocPitch(void **start, size_t *pitch, size_t width, size_t height);
hipError_t hipMallocManaged(void **start, size_t size, unsigned flags CANELE_OR(hipMemAttachGlobal));
hipError_t hipMemPrefetchAsync(const void *at, size_t size, int device, hipStream_t stream CANELE_OR(0));
hipError_t hipFree(void *start);
hipError_t hipHostMalloc(void **start, size_t size, unsigned flags);
hipError_t hipHostFree(void *start);
hipError_t hipHostRegister(void *start, size_t size, unsigned flags);
hipError_t hipHostUnregister(void *start);
hipError_t hipHostGetDevicePointer(void **on_device, void *on_host, unsigned flags);
hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t *handle, void *at);
hipError_t hipIpcOpenMemHandle(void **at, hipIpcMemHandle_t handle, unsigned flags);
hipError_t hipIpcCloseMemHandle(void *at);

hipError_t hipPointerGetAttributes(hipPointerAttribute_t *attributes, const void *at);
hipError_t hipPointerGetAttribute(void *value, hipPointer_attribute attribute, hipDeviceptr_t at);
hipError_t hipDrvPointerGetAttributes(unsigned count, hipPointer_attribute *attributes, void **values, hipDeviceptr_t at);
hipError_t hipMemGetAddressRange(hipDeviceptr_t *start, size_t *size, hipDeviceptr_t at);
#if HIP_VERSION_MAJOR > 5
hipError_t hipPointerSetAttribute(const void *value, hipPointer_attribute attribute, hipDeviceptr_t at);
#endif

/* ---- Pools and virtual memory ---- */

hipError_t hipMallocAsync(void **start, size_t size, hipStream_t stream);
hipError_t hipMallocFromPoolAsync(void **start, size_t size, hipMemPool_t pool, hipStream_t stream);
hipError_t hipFreeAsync(void *start, hipStream_t stream);
hipError_t hipDeviceGetDefaultMemPool(hipMemPool_t *pool, int device);
hipError_t hipDeviceGetMemPool(hipMemPool_t *pool, int device);
hipError_t hipDeviceSetMemPool(int device, hipMemPool_t pool);
hipError_t hipMemPoolCreate(hipMemPool_t *pool, const hipMemPoolProps *properties);
hipError_t hipMemPoolDestroy(hipMemPool_t pool);
hipError_t hipMemPoolGetAttribute(hipMemPool_t pool, hipMemPoolAttr attribute, void *value);
hipError_t hipMemPoolSetAttribute(hipMemPool_t pool, hipMemPoolAttr attribute, void *value);
hipError_t hipMemPoolSetAccess(hipMemPool_t pool, const hipMemAccessDesc *grants, size_t count);

hipError_t hipMemGetAllocationGranularity(size_t *granule, const hipMemAllocationProp *properties,
                                          hipMemAllocationGranularity_flags which);
hipError_t hipMemAddressReserve(void **start, size_t size, size_t alignment, void *hint, unsigned long long flags);
hipError_t hipMemAddressFree(void *start, size_t size);
hipError_t hipMemCreate(hipMemGenericAllocationHandle_t *handle, size_t size, const hipMemAllocationProp *properties,
                        unsigned long long flags);
hipError_t hipMemRetainAllocationHandle(hipMemGenericAllocationHandle_t *handle, void *at);
hipError_t hipMemRelease(hipMemGenericAllocationHandle_t handle);
hipError_t hipMemMap(void *at, size_t size, size_t offset, hipMemGenericAllocationHandle_t handle, unsigned long long flags);
hipError_t hipMemUnmap(void *at, size_t size);
hipError_t hipMemSetAccess(void *at, size_t size, const hipMemAccessDesc *grants, size_t count);
hipError_t hipMemGetAccess(unsigned long long *flags, const hipMemLocation *location, void *at);

/* ---- Copies and memsets ---- */

#if HIP_VERSION_MAJOR < 7
hipError_t hipMemcpyHtoD(hipDeviceptr_t to, void *from, size_t size);
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, void *from, size_t size, hipStream_t stream);
#else
hipError_t hipMemcpyHtoD(hipDeviceptr_t to, const void *from, size_t size);
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, const void *from, size_t size, hipStream_t stream);
#endif
hipError_t hipMemcpy(void *to, const void *from, size_t size, hipMemcpyKind kind);
hipError_t hipMemcpyAsync(void *to, const void *from, size_t size, hipMemcpyKind kind, hipStream_t stream CANELE_OR(0));
hipError_t hipMemcpyWithStream(void *to, const void *from, size_t size, hipMemcpyKind kind, hipStream_t stream);
hipError_t hipMemcpyDtoH(void *to, hipDeviceptr_t from, size_t size);
hipError_t hipMemcpyDtoHAsync(void *to, hipDeviceptr_t from, size_t size, hipStream_t stream);
hipError_t hipMemcpyDtoD(hipDeviceptr_t to, hipDeviceptr_t from, size_t size);
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t size, hipStream_t stream);
hipError_t hipMemcpyPeer(void *to, int to_device, const void *from, int from_device, size_t size);
hipError_t hipMemcpyPeerAsync(void *to, int to_device, const void *from, int from_device, size_t size,
                              hipStream_t stream CANELE_OR(0));
hipError_t hipMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,
                       hipMemcpyKind kind);
hipError_t hipMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,
                            hipMemcpyKind kind, hipStream_t stream CANELE_OR(0));
hipError_t hipMemset(void *at, int value, size_t size);
hipError_t hipMemsetAsync(void *at, int value, size_t size, hipStream_t stream CANELE_OR(0));
hipError_t hipMemset2D(void *at, size_t pitch, int value, size_t width, size_t height);
hipError_t hipMemset2DAsync(void *at, size_t pitch, int value, size_t width, size_t height, hipStream_t stream CANELE_OR(0));
hipError_t hipMemsetD8(hipDeviceptr_t at, unsigned char value, size_t count);
hipError_t hipMemsetD8Async(hipDeviceptr_t at, unsigned char value, size_t count, hipStream_t stream CANELE_OR(0));
hipError_t hipMemsetD32(hipDeviceptr_t at, int value, size_t count);
hipError_t hipMemsetD32Async(hipDeviceptr_t at, int value, size_t count, hipStream_t stream CANELE_OR(0));

/* ---- Streams and events ---- */

hipError_t hipStreamCreate(hipStream_t *stream);
hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags);
hipError_t hipStreamCreateWithPriority(hipStream_t *stream, unsigned flags, int priority);
hipError_t hipDeviceGetStreamPriorityRange(int *least, int *greatest);
hipError_t hipStreamDestroy(hipStream_t stream);
hipError_t hipStreamGetFlags(hipStream_t stream, unsigned *flags);
hipError_t hipStreamGetPriority(hipStream_t stream, int *priority);
int hipGetStreamDeviceId(hipStream_t stream);
#if HIP_VERSION_MAJOR > 5
hipError_t hipStreamGetDevice(hipStream_t stream, hipDevice_t *device);
#endif
hipError_t hipStreamQuery(hipStream_t stream);
hipError_t hipStreamSynchronize(hipStream_t stream);
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags CANELE_OR(0));
hipError_t hipStreamAddCallback(hipStream_t stream, hipStreamCallback_t function, void *data, unsigned flags);
hipError_t hipLaunchHostFunc(hipStream_t stream, hipHostFn_t function, void *data);
hipError_t hipStreamWaitValue32(hipStream_t stream, void *at, uint32_t value, unsigned flags, uint32_t mask CANELE_OR(UINT32_MAX));
hipError_t hipStreamWaitValue64(hipStream_t stream, void *at, uint64_t value, unsigned flags, uint64_t mask CANELE_OR(UINT64_MAX));
hipError_t hipStreamWriteValue32(hipStream_t stream, void *at, uint32_t value, unsigned flags);
hipError_t hipStreamWriteValue64(hipStream_t stream, void *at, uint64_t value, unsigned flags);
hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus *capturing);
hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode);

hipError_t hipEventCreate(hipEvent_t *event);
hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags);
hipError_t hipEventDestroy(hipEvent_t event);
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream CANELE_OR(0));
hipError_t hipEventQuery(hipEvent_t event);
hipError_t hipEventSynchronize(hipEvent_t event);
hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t end);

/* ---- Modules ---- */

hipError_t hipModuleLoad(hipModule_t *module, const char *path);
hipError_t hipModuleLoadData(hipModule_t *module, const void *image);
hipError_t hipModuleUnload(hipModule_t module);
hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name);
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                                 unsigned block_y, unsigned block_z, unsigned shared, hipStream_t stream,
                                 void **parameters, void **extra);

#undef CANELE_OR
#ifdef __cplusplus
}

/* These let C++ pass a pointer of any type. */
template <class T> hipError_t hipMalloc(T **start, size_t size) { return hipMalloc((void **)start, size); }

template <class T> hipError_t hipMallocManaged(T **start, size_t size, unsigned flags = hipMemAttachGlobal) {
    return hipMallocManaged((void **)start, size, flags);
}

template <class T> hipError_t hipMallocAsync(T **start, size_t size, hipStream_t stream) {
    return hipMallocAsync((void **)start, size, stream);
}

template <class T> hipError_t hipHostMalloc(T **start, size_t size, unsigned flags = hipHostMallocDefault) {
    return hipHostMalloc((void **)start, size, flags);
}
#endif
#endif
