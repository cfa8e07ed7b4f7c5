/* A program of named cases, run as `program NAME [wrong]`. A case starts in device 0's primary context,
 * unless it is declared with COLD_CASE. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "any_driver.h"

#define EQUAL(seen, wanted) equal((long long)(seen), (long long)(wanted), #seen, __LINE__)
#define CHECK(condition) EQUAL(!!(condition), true)
#define DO(call) EQUAL(call, 0)
#define COUNTER canele_emulator_counter

static inline void equal(long long seen, long long wanted, const char *what, int line) {
    if (seen == wanted) return;
    fprintf(stderr, "line %d: %s is %lld, not %lld\n", line, what, seen, wanted);
    _exit(1);
}

static struct test_case {
    const char *name;
    void (*run)(void);
    bool cold;
} cases[128];
static size_t case_count;

#define LISTED_CASE(name, cold) \
    static void name(void); \
    __attribute__((constructor)) static void list_##name(void) { cases[case_count++] = (struct test_case){#name, name, cold}; } \
    static void name(void)
#define CASE(name) LISTED_CASE(name, false)
#define COLD_CASE(name) LISTED_CASE(name, true)

/* Whether the case is to plant its mistake. */
static bool wrong;

enum { MIB = 1 << 20, GRANULE = 2 * MIB, POISON = 0xA5 };

static inline CUcontext use_device(int device) {
    CUcontext context;
    DO(cuDevicePrimaryCtxRetain(&context, device));
    DO(cuCtxSetCurrent(context));
    return context;
}

static inline CUdeviceptr device_memory(size_t size) {
    CUdeviceptr start;
    DO(cuMemAlloc(&start, size));
    return start;
}

static inline unsigned char *pinned_memory(size_t size) {
    void *start;
    DO(cuMemAllocHost(&start, size));
    return start;
}

static inline CUstream new_stream(void) {
    CUstream stream;
    DO(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

static inline CUevent new_event(void) {
    CUevent event;
    DO(cuEventCreate(&event, 0));
    return event;
}

static inline unsigned char byte_at(CUdeviceptr at) {
    unsigned char byte;
    DO(cuMemcpyDtoH(&byte, at, 1));
    return byte;
}

static inline void grant(CUdeviceptr at, size_t size, CUmemAccess_flags flags) {
    DO(cuMemSetAccess(at, size, &(CUmemAccessDesc){{CU_MEM_LOCATION_TYPE_DEVICE, 0}, flags}, 1));
}

/* Adjacent mappings of one granule each, with no access set. */
static inline CUdeviceptr mapped_memory(size_t granules) {
    CUmemAllocationProp where = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUdeviceptr start;
    DO(cuMemAddressReserve(&start, granules * GRANULE, 0, 0, 0));
    for (size_t i = 0; i < granules; i++) {
        CUmemGenericAllocationHandle handle;
        DO(cuMemCreate(&handle, GRANULE, &where, 0));
        DO(cuMemMap(start + i * GRANULE, GRANULE, 0, handle, 0));
        DO(cuMemRelease(handle));
    }
    return start;
}

static inline CUfunction kernel_named(const char *name) {
    CUmodule module;
    CUfunction function;
    DO(cuModuleLoadData(&module, ""));
    DO(cuModuleGetFunction(&function, module, name));
    return function;
}

/* The twin of: __global__ void add(uint32_t amount, uint32_t *words, uint64_t count) */
static inline void add_twin(const struct canele_emulator_launch *launch) {
    uint64_t at = *(uint64_t *)launch->parameters[1], count = *(uint64_t *)launch->parameters[2];
    uint32_t *words = canele_emulator_translate(at, count * sizeof *words, sizeof *words);
    for (uint64_t i = 0; words && i < count; i++) words[i] += *(uint32_t *)launch->parameters[0];
}

static inline CUfunction add_kernel(void) {
    DO(canele_emulator_register_kernel("add", add_twin, (size_t[]){4, 8, 8}, 3));
    return kernel_named("add");
}

static inline CUresult add_one(CUfunction add, CUdeviceptr words, uint64_t count, CUstream stream) {
    return cuLaunchKernel(add, 1, 1, 1, 32, 1, 1, 0, stream, (void *[]){&(uint32_t){1}, &words, &count}, NULL);
}

int main(int argc, char **argv) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    alarm(60);
    wrong = argc > 2;
    for (size_t i = 0; i < case_count; i++) {
        if (argc == 1) puts(cases[i].name);
        if (argc == 1 || strcmp(argv[1], cases[i].name)) continue;
        if (!cases[i].cold) {
            DO(cuInit(0));
            use_device(0);
        }
        cases[i].run();
        return 0;
    }
    EQUAL(argc, 1);
}
