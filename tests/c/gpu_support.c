/* A program that is linked to neither CUDA nor HIP, for runs with any driver or none. */
#include <dlfcn.h>

#include "mpi_check.h"

static void host_messages(void) {
    MPI_Datatype spaced = spaced_int();
    for (int count = 1; count <= 1 << 20; count *= 32) {
        int *out = INTS(count, i + rank), *in = INTS(2 * count, -1);
        MPI_Sendrecv(out, count, MPI_INT, next, 0, in, count, spaced, previous, 0, WORLD, MPI_STATUS_IGNORE);
        HOLDS(in, 2 * count, i % 2 ? -1 : i / 2 + previous);
        MPI_Allreduce(MPI_IN_PLACE, out, count, MPI_INT, MPI_MAX, WORLD);
        HOLDS(out, count, i + ranks - 1);
    }
}

static void no_driver_is_loaded(void) { CHECK(!dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD)); }

static void no_hip_is_loaded(void) { CHECK(!dlopen("libamdhip64.so", RTLD_LAZY | RTLD_NOLOAD)); }

static void says_cuda_works(void) { CHECK(MPIX_Query_cuda_support() == 1); }

static void says_cuda_is_off(void) { CHECK(MPIX_Query_cuda_support() == 0); }

static void says_hip_works(void) { CHECK(MPIX_Query_hip_support() == 1 && MPIX_Query_rocm_support() == 1); }

static void says_hip_is_off(void) { CHECK(MPIX_Query_hip_support() == 0 && MPIX_Query_rocm_support() == 0); }

static void *entry(const char *name) {
    void *driver = dlopen(name[0] == 'h' ? "libamdhip64.so" : "libcuda.so.1", RTLD_LAZY);
    void *found = driver ? dlsym(driver, name) : NULL;
    CHECK(found != NULL);
    return found;
}

/* Calls the driver, which must succeed. */
#define CU(name, parameters, ...) CHECK(((int(*) parameters)entry(#name))(__VA_ARGS__) == 0)

static void device_messages(void) {
    int host[1000], *device;
    void *context;
    for (int i = 0; i < LENGTH(host); i++) host[i] = i + rank;
    CU(cuInit, (unsigned), 0);
    CU(cuDevicePrimaryCtxRetain, (void **, int), &context, 0);
    CU(cuCtxSetCurrent, (void *), context);
    CU(cuMemAlloc_v2, (int **, size_t), &device, 2 * sizeof host);
    CU(cuMemcpy, (void *, void *, size_t), device, host, sizeof host);
    int *in = device + LENGTH(host);
    MPI_Sendrecv(device, LENGTH(host), MPI_INT, next, 0, in, LENGTH(host), MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CU(cuMemcpy, (void *, void *, size_t), host, in, sizeof host);
    HOLDS(host, LENGTH(host), i + previous);
}

static void host_messages_beside_hip(void) {
    int devices;
    ((int (*)(int *))entry("hipGetDeviceCount"))(&devices);
    host_messages();
}

static void hip_messages(void) {
    enum { BY_THE_ADDRESSES = 4 };
    int host[1000], *device;
    for (int i = 0; i < LENGTH(host); i++) host[i] = i + rank;
    CU(hipMalloc, (int **, size_t), &device, 2 * sizeof host);
    CU(hipMemcpy, (void *, void *, size_t, int), device, host, sizeof host, BY_THE_ADDRESSES);
    int *in = device + LENGTH(host);
    MPI_Sendrecv(device, LENGTH(host), MPI_INT, next, 0, in, LENGTH(host), MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CU(hipGetLastError, (void));
    CU(hipMemcpy, (void *, void *, size_t, int), host, in, sizeof host, BY_THE_ADDRESSES);
    HOLDS(host, LENGTH(host), i + previous);
}

MAIN(CASE(host_messages), CASE(no_driver_is_loaded), CASE(says_cuda_works), CASE(says_cuda_is_off),
     CASE(says_hip_works), CASE(says_hip_is_off), CASE(device_messages), CASE(no_hip_is_loaded),
     CASE(host_messages_beside_hip), CASE(hip_messages))
