/* Spells CUDA's calls in HIP, so that a test which is written for CUDA tests both. A context is a device, as it
 * is in HIP: each thread always has one, and a new one is the device's own. */
#pragma once

#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
#include <stdlib.h>
#include <string.h>

typedef hipError_t CUresult, cudaError_t;
typedef unsigned long long CUdeviceptr;
typedef int CUdevice;
typedef struct a_device *CUcontext;
typedef hipStream_t CUstream, cudaStream_t;
typedef hipEvent_t CUevent, cudaEvent_t;
typedef hipModule_t CUmodule;
typedef hipFunction_t CUfunction;
typedef hipMemPool_t CUmemoryPool;
typedef hipMemPoolProps CUmemPoolProps;
typedef hipMemAccessFlags CUmemAccess_flags;
typedef hipMemLocation CUmemLocation;
typedef hipMemAccessDesc CUmemAccessDesc;
typedef hipMemAllocationProp CUmemAllocationProp;
typedef hipMemGenericAllocationHandle_t CUmemGenericAllocationHandle;

#define CUDA_SUCCESS hipSuccess
#define CUDA_ERROR_INVALID_VALUE hipErrorInvalidValue
#define CUDA_ERROR_OUT_OF_MEMORY hipErrorOutOfMemory
#define CUDA_ERROR_DEINITIALIZED hipErrorDeinitialized
#define CUDA_ERROR_NOT_READY hipErrorNotReady
#define CUDA_ERROR_ILLEGAL_ADDRESS hipErrorIllegalAddress
#define CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES hipErrorLaunchOutOfResources
#define CUDA_ERROR_CONTEXT_IS_DESTROYED hipErrorContextIsDestroyed
#define CUDA_ERROR_LAUNCH_FAILED hipErrorLaunchFailure
#define CUDA_ERROR_NOT_SUPPORTED hipErrorNotSupported
#define CU_STREAM_DEFAULT hipStreamDefault
#define CU_STREAM_NON_BLOCKING hipStreamNonBlocking
#define CU_STREAM_PER_THREAD hipStreamPerThread
#define CU_STREAM_WAIT_VALUE_GEQ hipStreamWaitValueGte
#define CU_STREAM_WAIT_VALUE_EQ hipStreamWaitValueEq
#define CU_EVENT_DISABLE_TIMING hipEventDisableTiming
#define CU_MEM_ATTACH_GLOBAL hipMemAttachGlobal
#define CU_MEMHOSTREGISTER_PORTABLE hipHostRegisterPortable
#define CU_MEMHOSTREGISTER_DEVICEMAP hipHostRegisterMapped
#define CU_MEM_LOCATION_TYPE_DEVICE hipMemLocationTypeDevice
#define CU_MEM_ALLOCATION_TYPE_PINNED hipMemAllocationTypePinned
#define CU_MEM_ACCESS_FLAGS_PROT_READ hipMemAccessFlagsProtRead
#define CU_MEM_ACCESS_FLAGS_PROT_READWRITE hipMemAccessFlagsProtReadWrite

/* ---- Devices as contexts ---- */

static inline CUcontext context_of(int device) { return (CUcontext)(intptr_t)(device + 1); }

static inline CUresult cuCtxSetCurrent(CUcontext context) { return hipSetDevice((int)(intptr_t)context - 1); }

static inline CUresult cuCtxGetCurrent(CUcontext *context) {
    int device = 0;
    CUresult result = hipGetDevice(&device);
    *context = context_of(device);
    return result;
}

static inline CUresult cuDevicePrimaryCtxRetain(CUcontext *context, int device) {
    *context = context_of(device);
    return hipDeviceGet(&device, device);
}

static inline CUresult cuCtxCreate(CUcontext *context, unsigned flags, int device) {
    (void)flags;
    return cuCtxSetCurrent(*context = context_of(device));
}

static inline CUresult cuDevicePrimaryCtxReset(int device) {
    int before;
    return hipGetDevice(&before) ?: hipSetDevice(device) ?: hipDeviceReset() ?: hipSetDevice(before);
}

#define cuCtxDestroy(context) cuDevicePrimaryCtxReset((int)(intptr_t)(context) - 1)
#define cuInit hipInit
#define cuDeviceGet hipDeviceGet
#define cuDeviceGetCount hipGetDeviceCount
#define cuCtxGetDevice hipGetDevice
#define cuCtxEnablePeerAccess(peer, flags) hipDeviceEnablePeerAccess((int)(intptr_t)(peer) - 1, flags)
#define cuCtxSynchronize hipDeviceSynchronize

/* ---- Memory ---- */

#define cuMemAlloc(start, size) hipMalloc((void **)(start), size)
#define cuMemAllocManaged(start, size, flags) hipMallocManaged((void **)(start), size, flags)
#define cuMemAllocAsync(start, size, stream) hipMallocAsync((void **)(start), size, stream)
#define cuMemAllocHost(start, size) hipHostMalloc(start, size, 0)
#define cuMemHostAlloc hipHostMalloc
#define cuMemFree(start) hipFree((void *)(start))
#define cuMemFreeAsync(start, stream) hipFreeAsync((void *)(start), stream)
#define cuMemFreeHost hipHostFree
#define cuMemGetInfo hipMemGetInfo
#define cuMemHostRegister hipHostRegister
#define cuMemHostUnregister hipHostUnregister
#define cuMemHostGetDevicePointer(on_device, on_host, flags) hipHostGetDevicePointer((void **)(on_device), on_host, flags)
#define cuMemAllocFromPoolAsync(start, ...) hipMallocFromPoolAsync((void **)(start), __VA_ARGS__)
#define cuDeviceGetDefaultMemPool hipDeviceGetDefaultMemPool
#define cuMemPoolCreate hipMemPoolCreate
#define cuMemPoolDestroy hipMemPoolDestroy
#define cuMemPoolSetAccess hipMemPoolSetAccess
#define cuMemRetainAllocationHandle hipMemRetainAllocationHandle
#define cuMemAddressReserve(start, size, alignment, hint, flags) hipMemAddressReserve((void **)(start), size, alignment, (void *)(hint), flags)
#define cuMemAddressFree(start, size) hipMemAddressFree((void *)(start), size)
#define cuMemCreate hipMemCreate
#define cuMemRelease hipMemRelease
#define cuMemMap(at, ...) hipMemMap((void *)(at), __VA_ARGS__)
#define cuMemUnmap(at, size) hipMemUnmap((void *)(at), size)
#define cuMemSetAccess(at, ...) hipMemSetAccess((void *)(at), __VA_ARGS__)

#define cuMemcpy(to, from, size) hipMemcpy((void *)(to), (void *)(from), size, hipMemcpyDefault)
#define cuMemcpyAsync(to, from, size, stream) hipMemcpyAsync((void *)(to), (void *)(from), size, hipMemcpyDefault, stream)
#define BETWEEN(call, to, from, ...) call((void *)(to), (void *)(from), __VA_ARGS__)
#define cuMemcpyHtoD(...) BETWEEN(hipMemcpyHtoD, __VA_ARGS__)
#define cuMemcpyDtoH(...) BETWEEN(hipMemcpyDtoH, __VA_ARGS__)
#define cuMemcpyDtoD(...) BETWEEN(hipMemcpyDtoD, __VA_ARGS__)
#define cuMemcpyHtoDAsync(...) BETWEEN(hipMemcpyHtoDAsync, __VA_ARGS__)
#define cuMemcpyDtoHAsync(...) BETWEEN(hipMemcpyDtoHAsync, __VA_ARGS__)
#define cuMemcpyDtoDAsync(...) BETWEEN(hipMemcpyDtoDAsync, __VA_ARGS__)
#define cuMemsetD8(at, ...) hipMemsetD8((void *)(at), __VA_ARGS__)
#define cuMemsetD8Async(at, ...) hipMemsetD8Async((void *)(at), __VA_ARGS__)
#define cuMemsetD2D8(at, ...) hipMemset2D((void *)(at), __VA_ARGS__)
#define cuMemsetD2D8Async(at, ...) hipMemset2DAsync((void *)(at), __VA_ARGS__)
#define cuMemsetD32(at, ...) hipMemsetD32((void *)(at), __VA_ARGS__)
#define cuMemsetD32Async(at, ...) hipMemsetD32Async((void *)(at), __VA_ARGS__)

/* ---- Streams, events and kernels ---- */

#define cuStreamCreate hipStreamCreateWithFlags
#define cuStreamDestroy hipStreamDestroy
#define cuStreamQuery hipStreamQuery
#define cuStreamSynchronize hipStreamSynchronize
#define cuStreamWaitEvent hipStreamWaitEvent
#define cuStreamAddCallback hipStreamAddCallback
#define cuLaunchHostFunc hipLaunchHostFunc
#define cuStreamWaitValue32(stream, at, value, flags) hipStreamWaitValue32(stream, (void *)(at), value, flags, UINT32_MAX)
#define cuStreamWriteValue32(stream, at, value, flags) hipStreamWriteValue32(stream, (void *)(at), value, flags)
#define cuEventCreate hipEventCreateWithFlags
#define cuEventDestroy hipEventDestroy
#define cuEventRecord hipEventRecord
#define cuEventQuery hipEventQuery
#define cuEventSynchronize hipEventSynchronize
#define cuModuleUnload hipModuleUnload
#define cuModuleGetFunction hipModuleGetFunction
#define cuLaunchKernel hipModuleLaunchKernel

/* PTX is nothing to HIP. The emulator takes any ELF file to have every kernel, and runs the twins. */
#define cuModuleLoadData(module, ptx) ((void)(ptx), hipModuleLoadData(module, "\177ELF"))

/* ---- The runtime API ---- */

#define cudaSuccess hipSuccess
#define cudaGetErrorString hipGetErrorString
#define cudaGetLastError hipGetLastError
#define cudaGetDeviceCount hipGetDeviceCount
#define cudaGetDevice hipGetDevice
#define cudaSetDevice hipSetDevice
#define cudaDeviceSynchronize hipDeviceSynchronize
#define cudaDeviceReset hipDeviceReset
#define cudaMalloc hipMalloc
#define cudaFree hipFree
#define cudaMemcpy hipMemcpy
#define cudaMemset hipMemset
#define cudaMemcpyDefault hipMemcpyDefault
#define cudaMemcpyHostToDevice hipMemcpyHostToDevice
#define cudaMemcpyDeviceToHost hipMemcpyDeviceToHost

/* The counter of HIP, or its call, that stands for one of CUDA. */
static inline const char *in_hip(const char *name) {
    static const char *const names[][2] = {
#define SAME(cuda, hip) {#cuda, #hip},
#include "cuda_on_hip.names.h"
#undef SAME
    };
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (!strcmp(name, names[i][0])) return names[i][1];
    return name;
}
