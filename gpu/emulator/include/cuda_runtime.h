/* cuda_runtime_api.h, with the forms that let C++ pass a pointer of any type. */
#ifndef CANELE_CUDA_RUNTIME_H
#define CANELE_CUDA_RUNTIME_H

#include "cuda_runtime_api.h"

#ifdef __cplusplus
template <class T> cudaError_t cudaMalloc(T **start, size_t size) { return cudaMalloc((void **)start, size); }

template <class T> cudaError_t cudaMallocPitch(T **start, size_t *pitch, size_t width, size_t height) {
    return cudaMallocPitch((void **)start, pitch, width, height);
}

template <class T> cudaError_t cudaMallocManaged(T **start, size_t size, unsigned flags = cudaMemAttachGlobal) {
    return cudaMallocManaged((void **)start, size, flags);
}

template <class T> cudaError_t cudaMallocAsync(T **start, size_t size, cudaStream_t stream) {
    return cudaMallocAsync((void **)start, size, stream);
}

template <class T> cudaError_t cudaMallocHost(T **start, size_t size, unsigned flags = 0) {
    return cudaHostAlloc((void **)start, size, flags);
}

template <class T> cudaError_t cudaHostAlloc(T **start, size_t size, unsigned flags) {
    return cudaHostAlloc((void **)start, size, flags);
}

template <class T> cudaError_t cudaHostGetDevicePointer(T **on_device, void *on_host, unsigned flags) {
    return cudaHostGetDevicePointer((void **)on_device, on_host, flags);
}
#endif
#endif
