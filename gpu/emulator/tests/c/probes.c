/* Cases that print what they see, which depends on the CANELE_EMULATOR_ variables. */
#include <dlfcn.h>
#include <signal.h>

#include "cases.h"

#define SHOW(value) printf("%d ", (int)(value))

CASE(polls_of_a_copy) {
    unsigned char *slot = pinned_memory(1);
    CUstream stream = new_stream();
    *slot = 0;
    DO(cuMemcpyDtoHAsync(slot, device_memory(1), 1, stream));
    SHOW(COUNTER("in_flight"));
    SHOW(*slot);
    for (int i = 0; i < 3; i++) SHOW(cuStreamQuery(stream));
    SHOW(*slot);
    SHOW(COUNTER("in_flight.peak"));
}

CASE(a_long_queue) {
    CUdeviceptr start = device_memory(1);
    for (int i = 0; i < 5000; i++) DO(cuMemsetD8Async(start, 0, 1, NULL));
    SHOW(COUNTER("in_flight"));
}

static void show_parameter(const struct canele_emulator_launch *launch) { SHOW(*(int *)launch->parameters[0]); }

/* Kernel number 10 * s + k is the k-th of stream s. */
CASE(order_of_kernels) {
    DO(canele_emulator_register_kernel("show", show_parameter, &(size_t){sizeof(int)}, 1));
    CUfunction show = kernel_named("show");
    CUstream streams[] = {new_stream(), new_stream(), new_stream()};
    for (int i = 0; i < 15; i++)
        DO(cuLaunchKernel(show, 1, 1, 1, 1, 1, 1, 0, streams[i % 3], (void *[]){&(int){i % 3 * 10 + i / 3}}, NULL));
    DO(cuCtxSynchronize());
}

static void show_from_another_stream(CUdeviceptr at) {
    unsigned char byte;
    DO(cuMemcpyDtoHAsync(&byte, at, 1, new_stream()));
    SHOW(byte);
}

CASE(synchronous_copies) {
    CUdeviceptr first = device_memory(1), second = device_memory(1);
    DO(cuMemcpyHtoD(first, "\1", 1));
    show_from_another_stream(first);
    DO(cuPointerSetAttribute(&(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, first));
    show_from_another_stream(first);
    DO(cuMemsetD8(first, 2, 1));
    show_from_another_stream(first);
    DO(cuMemcpyDtoD(second, device_memory(1), 1));
    DO(cuMemsetD8(second, 3, 1));
    show_from_another_stream(second);
    DO(cuCtxSetFlags(CU_CTX_SYNC_MEMOPS));
    show_from_another_stream(second);
    DO(cuMemsetD8(second, 4, 1));
    show_from_another_stream(second);
}

COLD_CASE(devices) {
    int count = 0;
    size_t bytes = 0;
    SHOW(cuInit(0));
    cuDeviceGetCount(&count);
    cuDeviceTotalMem(&bytes, 0);
    SHOW(count);
    SHOW(bytes / MIB);
}

CASE(four_allocations) {
    for (int i = 0; i < 4; i++) SHOW(cuMemAlloc(&(CUdeviceptr){0}, 1));
}

COLD_CASE(symbols) {
    const char *names[] = {"cuCtxGetId", "cuCtxSetFlags", "cuStreamDestroy"};
    for (int i = 0; i < 3; i++) {
        void *function;
        DO(cuGetProcAddress(names[i], &function, 13000, 0, NULL));
        EQUAL(!function, !dlsym(RTLD_DEFAULT, names[i]));
        SHOW(!!function);
    }
}

CASE(errors_of_breaches) {
    CUdeviceptr start = device_memory(64);
    SHOW(cuMemsetD8(start, 0, 65));
    SHOW(cuCtxSynchronize());
    for (int misaligned = 0; misaligned < 2; misaligned++) {
        DO(add_one(add_kernel(), device_memory(64) + misaligned, misaligned ? 1 : 17, NULL));
        SHOW(cuCtxSynchronize());
        SHOW(cuMemAlloc(&start, 1));
        DO(cuDevicePrimaryCtxReset(0));
        use_device(0);
    }
    SHOW(cuMemAlloc(&start, 1));
}

CASE(what_is_not_emulated) {
    CUresult (*create_graph)(void **, unsigned) = dlsym(RTLD_DEFAULT, "cuGraphCreate");
    for (int i = 0; i < 2; i++) SHOW(create_graph(&(void *){0}, 0));
    SHOW(cuLaunchKernel(kernel_named("lonely"), 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
}

static void own_handler(int number) { _exit(number); }

CASE(a_fault_under_a_handler_of_the_program) {
    signal(SIGSEGV, own_handler);
    CUdeviceptr start = device_memory(1);
    volatile CUdeviceptr at = wrong ? start : 8;
    SHOW(*(volatile char *)at);
}
