/* The runtime API, in what is both C and C++. */
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EQUAL(seen, wanted) equal((long long)(seen), (long long)(wanted), #seen, __LINE__)
#define DO(call) EQUAL(call, 0)

#ifdef __cplusplus
#define PLACE(pointer) &pointer
#else
#define PLACE(pointer) (void **)&pointer
#endif

static void equal(long long seen, long long wanted, const char *what, int line) {
    if (seen == wanted) return;
    fprintf(stderr, "line %d: %s is %lld, not %lld\n", line, what, seen, wanted);
    exit(1);
}

static struct cudaPointerAttributes attributes_of(const void *at) {
    struct cudaPointerAttributes attributes;
    DO(cudaPointerGetAttributes(&attributes, at));
    return attributes;
}

static void bytes_go_round(void) {
    char *plain, *pitched, *managed, *pinned, text[] = "abcdef";
    size_t pitch = 1;
    cudaStream_t stream;
    cudaEvent_t event;
    DO(cudaMalloc(PLACE(plain), 6));
    DO(cudaMallocPitch(PLACE(pitched), &pitch, 0, 3));
    EQUAL(pitch, 0);
    DO(cudaMallocPitch(PLACE(pitched), &pitch, 2, 3));
    DO(cudaMallocManaged(PLACE(managed), 6, cudaMemAttachGlobal));
    DO(cudaMallocHost(PLACE(pinned), 6));
    EQUAL(attributes_of(text).type, cudaMemoryTypeUnregistered);
    EQUAL(attributes_of(plain).type, cudaMemoryTypeDevice);
    EQUAL(attributes_of(managed).type, cudaMemoryTypeManaged);
    EQUAL(attributes_of(pinned).type, cudaMemoryTypeHost);
    DO(cudaStreamCreate(&stream));
    DO(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    DO(cudaMemcpy(plain, text, 6, cudaMemcpyHostToDevice));
    DO(cudaMemcpy2D(pitched, pitch, plain, 2, 2, 3, cudaMemcpyDeviceToDevice));
    DO(cudaMemsetAsync(pitched + pitch, '-', 1, stream));
    DO(cudaMemcpy2DAsync(pinned, 2, pitched, pitch, 2, 3, cudaMemcpyDeviceToHost, stream));
    DO(cudaMemcpyAsync(managed, pinned, 6, cudaMemcpyDefault, stream));
    DO(cudaEventRecord(event, stream));
    while (cudaEventQuery(event) == cudaErrorNotReady) continue;
    DO(memcmp(managed, "ab-def", 6));
    DO(cudaGetLastError());
    DO(cudaFree(plain));
    DO(cudaFreeHost(pinned));
}

static void errors_are_kept_until_read(void) {
    char *start, text[4] = "";
    EQUAL(cudaMalloc(PLACE(start), (size_t)1 << 50), cudaErrorMemoryAllocation);
    DO(cudaMalloc(PLACE(start), 0));
    EQUAL(start, 0);
    DO(strcmp(cudaGetErrorName(cudaPeekAtLastError()), "cudaErrorMemoryAllocation"));
    DO(strcmp(cudaGetErrorString(cudaGetLastError()), "out of memory"));
    DO(cudaGetLastError());
    EQUAL(cudaSetDevice(2), cudaErrorInvalidDevice);
    EQUAL(cudaMemcpy(text, text + 2, 1, (enum cudaMemcpyKind)5), cudaErrorInvalidMemcpyDirection);
    EQUAL(cudaMemcpy2D(text, 1, text + 2, 1, 2, 1, cudaMemcpyDefault), cudaErrorInvalidPitchValue);
}

static void the_device_outlasts_a_reset(void) {
    struct cudaDeviceProp properties;
    char *first, *second, byte;
    int device;
    DO(cudaMalloc(PLACE(first), 1));
    DO(cudaMemset(first, 7, 1));
    DO(cudaDeviceSynchronize());
    DO(cudaSetDevice(1));
    DO(cudaMalloc(PLACE(second), 1));
    DO(cudaDeviceReset());
    DO(cudaGetDevice(&device));
    EQUAL(device, 1);
    EQUAL(attributes_of(second).type, cudaMemoryTypeUnregistered);
    DO(cudaMalloc(PLACE(second), 1));
    EQUAL(attributes_of(second).device, 1);
    DO(cudaMemcpyPeer(second, 1, first, 0, 1));
    DO(cudaMemcpy(&byte, second, 1, cudaMemcpyDeviceToHost));
    EQUAL(byte, 7);
    DO(cudaGetDeviceProperties(&properties, 1));
    EQUAL(properties.maxThreadsDim[2], 64);
    EQUAL(properties.pciBusID, 2);
}

int main(void) {
    bytes_go_round();
    errors_are_kept_until_read();
    the_device_outlasts_a_reset();
    puts("done");
}
