/* For programs that run on the emulator and on a real driver, which has none of the extra entry points. */
#include <canele_emulator.h>
#include <stdbool.h>
#include <stdio.h>

#ifdef __HIP_PLATFORM_AMD__
#include "cuda_on_hip.h"
#define ON_HIP 1
#else
#include <cuda.h>
#endif

#pragma weak canele_emulator_counter
#pragma weak canele_emulator_fail
#pragma weak canele_emulator_feign_capture
#pragma weak canele_emulator_park
#pragma weak canele_emulator_register_kernel
#pragma weak canele_emulator_reset_counters
#pragma weak canele_emulator_translate

static inline bool is_emulated(void) { return canele_emulator_counter != NULL; }

#ifdef ON_HIP
#define canele_emulator_counter(name) canele_emulator_counter(in_hip(name))
#define canele_emulator_fail(call, error) canele_emulator_fail(in_hip(call), error)
#endif

/* A kernel that runs until a word is not 0. It gives up after 2^35 ns, so that no mistake leaves a GPU busy. */
static const char park_ptx[] =
    ".version 7.8\n.target sm_60\n.address_size 64\n"
    ".visible .entry park(.param .u64 word) {\n"
    "    .reg .pred %waits; .reg .b32 %seen; .reg .b64 %word, %end, %now;\n"
    "    ld.param.u64 %word, [word];\n"
    "    mov.u64 %end, %globaltimer;\n"
    "    add.u64 %end, %end, 0x800000000;\n"
    "AGAIN:\n"
    "    ld.volatile.u32 %seen, [%word];\n"
    "    mov.u64 %now, %globaltimer;\n"
    "    setp.lt.u64 %waits, %now, %end;\n"
    "    setp.eq.and.u32 %waits, %seen, 0, %waits;\n"
    "    @%waits bra AGAIN;\n"
    "    ret;\n"
    "}\n";

#ifdef ON_HIP
/* The code of `source` for this thread's device, or null. */
static inline char *compiled(const char *source) {
    hiprtcProgram program;
    hipDeviceProp_t properties;
    char target[sizeof properties.gcnArchName + 16];
    size_t size;
    int device;
    if (hipGetDevice(&device) || hipGetDeviceProperties(&properties, device)) return NULL;
    snprintf(target, sizeof target, "--offload-arch=%s", properties.gcnArchName);
    if (hiprtcCreateProgram(&program, source, "test.hip", 0, NULL, NULL)) return NULL;
    if (hiprtcCompileProgram(program, 1, (const char *[]){target}) || hiprtcGetCodeSize(program, &size)) return NULL;
    char *code = malloc(size);
    return hiprtcGetCode(program, code) ? NULL : code;
}

/* The same kernel. It gives up after 2^25 reads of the host's memory. */
static const char park_source[] =
    "extern \"C\" __global__ void park(unsigned *word) {\n"
    "    for (int reads = 0; reads < 1 << 25 && !__atomic_load_n(word, __ATOMIC_ACQUIRE); reads++) {}\n"
    "}\n";

static inline CUresult load_park(CUmodule *module) { return hipModuleLoadData(module, compiled(park_source)); }
#else
static inline CUresult load_park(CUmodule *module) { return cuModuleLoadData(module, park_ptx); }
#endif

/* Runs a kernel in `stream` until `*release`, which is pinned, is not 0. For one context only. */
static inline CUresult park(CUstream stream, volatile uint32_t *release) {
    static CUfunction kernel;
    CUmodule module;
    if (is_emulated()) return canele_emulator_park(stream, release);
    CUresult code = kernel ? CUDA_SUCCESS : load_park(&module);
    if (!kernel && !code) code = cuModuleGetFunction(&kernel, module, "park");
    return code ? code : cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&release}, NULL);
}
