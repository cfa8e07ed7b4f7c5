/* What is HIP's own, in each release of ROCm. */
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>

#include "cases.h"

#if HIP_VERSION_MAJOR == 5
#define TYPE memoryType
#else
#define TYPE type
#endif

static hipPointerAttribute_t attributes_of(const void *at) {
    hipPointerAttribute_t attributes;
    DO(hipPointerGetAttributes(&attributes, at));
    return attributes;
}

static char host[64];

CASE(kinds_have_the_numbers_of_the_release) {
    enum { HOST = HIP_VERSION_MAJOR == 5 ? 0 : 1, DEVICE = HOST + 1, MANAGED = HIP_VERSION_MAJOR == 5 ? 0 : 3 };
    void *managed, *pooled;
    int version;
    DO(hipRuntimeGetVersion(&version));
    EQUAL(version / 10000000, HIP_VERSION_MAJOR);
    DO(hipSetDevice(1));
    DO(hipMallocManaged(&managed, 64, hipMemAttachGlobal));
    DO(hipMallocAsync(&pooled, 64, NULL));
    EQUAL(attributes_of((char *)device_memory(64) + 63).TYPE, DEVICE);
    EQUAL(attributes_of(pooled).TYPE, DEVICE);
    EQUAL(attributes_of(pooled).device, 1);
    EQUAL(attributes_of((void *)mapped_memory(1)).TYPE, DEVICE);
    EQUAL(attributes_of(pinned_memory(64)).TYPE, HOST);
    EQUAL(attributes_of(managed).TYPE, MANAGED);
    CHECK(attributes_of(managed).isManaged && !attributes_of(pooled).isManaged);
    DO(hipHostRegister(host, sizeof host, 0));
    EQUAL(attributes_of(host).TYPE, HOST);
    CHECK(attributes_of(host + 1).hostPointer == host + 1 && attributes_of(host).devicePointer != host);
}

CASE(plain_host_memory_is_an_error_only_in_rocm_5) {
    hipPointerAttribute_t attributes;
    EQUAL(hipPointerGetAttributes(&attributes, host), HIP_VERSION_MAJOR == 5 ? hipErrorInvalidValue : hipSuccess);
    EQUAL(hipGetLastError(), HIP_VERSION_MAJOR == 5 ? hipErrorInvalidValue : hipSuccess);
    EQUAL(attributes.TYPE, 0);
}

CASE(the_plural_query_writes_only_what_amds_does) {
    hipPointer_attribute asked[] = {HIP_POINTER_ATTRIBUTE_BUFFER_ID, HIP_POINTER_ATTRIBUTE_RANGE_SIZE, HIP_POINTER_ATTRIBUTE_CONTEXT};
    uint64_t id = -1, size = -1, context = -1;
    void *places[] = {&id, &size, &context};
    DO(hipDrvPointerGetAttributes(3, asked, places, host));
    EQUAL(id, -1ull << 32);
    DO(hipDrvPointerGetAttributes(3, asked, places, (void *)device_memory((1ull << 32) + 5)));
    CHECK((uint32_t)id != 0 && size == (-1ull << 32) + 5 && context == -1ull);
    EQUAL(hipDrvPointerGetAttributes(3, asked, places, NULL), hipErrorInvalidValue);
}

static void *look_from_a_new_thread(void *unused) {
    int device;
    DO(hipPeekAtLastError());
    DO(hipGetDevice(&device));
    EQUAL(device, 0);
    return unused;
}

CASE(the_last_error_and_the_device_are_the_threads_own) {
    pthread_t thread;
    int device;
    DO(hipSetDevice(1));
    EQUAL(hipSetDevice(2), hipErrorInvalidDevice);
    DO(pthread_create(&thread, NULL, look_from_a_new_thread, NULL) || pthread_join(thread, NULL));
    EQUAL(hipPeekAtLastError(), hipErrorInvalidDevice);
    DO(hipGetDevice(&device));
    EQUAL(device, 1);
    EQUAL(hipGetLastError(), HIP_VERSION_MAJOR < 7 ? hipSuccess : hipErrorInvalidDevice);
    DO(hipGetLastError());

    volatile uint32_t release = 0;
    DO(canele_emulator_park(NULL, &release));
    EQUAL(hipStreamQuery(NULL), hipErrorNotReady);
    EQUAL(hipGetLastError(), HIP_VERSION_MAJOR < 7 ? hipErrorNotReady : hipSuccess);
    release = 1;
    DO(hipDeviceSynchronize());
}

COLD_CASE(any_call_starts_the_runtime_but_no_device) {
    int (*system_info)(int, uint16_t *) = dlsym(RTLD_DEFAULT, "hsa_system_get_info");
    EQUAL(system_info(0, &(uint16_t){0}), 0x100B);
    EQUAL(COUNTER("starts"), 0);
    DO(hipRuntimeGetVersion(&(int){0}));
    DO(system_info(0, &(uint16_t){0}));
    DO(hipSetDevice(1));
    EQUAL(COUNTER("starts"), 1);
    EQUAL(COUNTER("contexts"), 0);
    device_memory(1);
    CHECK(COUNTER("contexts.0") == 0 && COUNTER("contexts.1") == 1);
}

CASE(a_reset_takes_the_devices_memory_and_leaves_it_usable) {
    void *kept = (void *)device_memory(64), *start;
    size_t size;
    DO(hipSetDevice(1));
    void *lost = (void *)device_memory(64);
    DO(hipDeviceReset());
    EQUAL(hipMemGetAddressRange(&start, &size, lost), hipErrorNotFound);
    DO(hipMemGetAddressRange(&start, &size, kept));
    EQUAL(attributes_of((void *)device_memory(64)).device, 1);
}

/* Whether a synchronous copy to `to` ends before it returns. If not, the memset before it is still queued. */
static bool ends_at_once(CUdeviceptr to, CUdeviceptr from) {
    DO(hipMemsetAsync((void *)to, 0, 64, NULL));
    DO(cuMemcpy(to, from, 64));
    bool ended = COUNTER("in_flight") == 0;
    DO(hipDeviceSynchronize());
    return ended;
}

CASE(only_a_copy_within_a_device_returns_early) {
    const char *schedule = getenv("CANELE_EMULATOR_SCHEDULE");
    bool is_late = !schedule || !strcmp(schedule, "late");
    CUdeviceptr to = device_memory(64), from = device_memory(64);
    CHECK(ends_at_once(to, (CUdeviceptr)host) && ends_at_once(to, (CUdeviceptr)pinned_memory(64)));
    CHECK(!is_late || ends_at_once(to, from) == (HIP_VERSION_MAJOR == 5));
#if HIP_VERSION_MAJOR > 5
    DO(hipPointerSetAttribute(&(unsigned){1}, HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS, (void *)to));
    CHECK(!is_late || !ends_at_once(to, from));
    DO(hipPointerSetAttribute(&(unsigned){1}, HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS, (void *)from));
#endif
    CHECK(ends_at_once(to, from));
}

CASE(a_stream_waits_for_a_masked_word_that_does_not_wrap) {
    volatile uint32_t *word = (uint32_t *)pinned_memory(8);
    CUstream stream = new_stream();
    word[0] = 0x104, word[1] = 0;
    DO(hipStreamWaitValue32(stream, (void *)word, 5, hipStreamWaitValueGte, 0xff));
    DO(hipStreamWaitValue32(stream, (void *)word, 0xf0000000, hipStreamWaitValueGte, UINT32_MAX));
    DO(hipStreamWriteValue32(stream, (void *)&word[1], 7, 0));
    for (int poll = 0; poll < 40; poll++, word[0] = poll < 20 ? 0xf0000004 : 5) EQUAL(hipStreamQuery(stream), hipErrorNotReady);
    word[0] = 0xf0000005;
    DO(hipStreamSynchronize(stream));
    EQUAL(word[1], 7);
}

COLD_CASE(another_process_opens_an_inner_address) {
    int ends[2], status;
    hipIpcMemHandle_t handle;
    DO(pipe(ends));
    if (fork() == 0) {
        void *opened;
        EQUAL(read(ends[0], &handle, sizeof handle), sizeof handle);
        EQUAL(hipIpcOpenMemHandle(&opened, handle, !hipIpcMemLazyEnablePeerAccess), hipErrorInvalidValue);
        DO(hipIpcOpenMemHandle(&opened, handle, hipIpcMemLazyEnablePeerAccess));
        DO(hipMemset(opened, 7, 1));
        _exit(hipIpcCloseMemHandle(opened));
    }
    CUdeviceptr start = device_memory(64), pooled;
    DO(cuMemAllocAsync(&pooled, 64, NULL));
    EQUAL(hipIpcGetMemHandle(&handle, (void *)pooled), hipErrorInvalidValue);
    DO(hipIpcGetMemHandle(&handle, (char *)start + 9));
    EQUAL(hipIpcOpenMemHandle(&(void *){0}, handle, hipIpcMemLazyEnablePeerAccess), hipErrorInvalidContext);
    EQUAL(write(ends[1], &handle, sizeof handle), sizeof handle);
    CHECK(wait(&status) > 0 && status == 0);
    CHECK(byte_at(start + 8) == POISON && byte_at(start + 9) == 7);
}

CASE(a_planted_failure_is_the_result_and_the_last_error) {
    DO(canele_emulator_fail("hipMalloc", hipErrorOutOfMemory));
    EQUAL(hipMalloc(&(void *){0}, 1), hipErrorOutOfMemory);
    CHECK(!strcmp(hipGetErrorName(hipGetLastError()), "hipErrorOutOfMemory"));
    EQUAL(COUNTER("hipMalloc"), 1);
}

/* ---- hipRTC ---- */

static const char add_source[] =
    "/* Don't mind this: sub( */\n"
    "extern \"C\" __global__ void add(unsigned amount, unsigned *words, unsigned long count) { words[0] += 1'000; }";

static char text[1 << 17];

/* Leaves the code object in `text`, or else the log. */
static hiprtcResult compile(const char *source, const char *option) {
    hiprtcProgram program;
    size_t size;
    DO(hiprtcCreateProgram(&program, source, "add.hip", 1, (const char *[]){"int given;"}, (const char *[]){"given.h"}));
    hiprtcResult result = hiprtcCompileProgram(program, 1, &option);
    DO(result ? hiprtcGetProgramLogSize(program, &size) : hiprtcGetCodeSize(program, &size));
    CHECK(size < sizeof text);
    memset(text, 0, sizeof text);
    DO(result ? hiprtcGetProgramLog(program, text) : hiprtcGetCode(program, text));
    DO(hiprtcDestroyProgram(&program));
    return result;
}

static hipError_t find(const char *name, hipFunction_t *function) {
    hipModule_t module;
    return hipModuleLoadData(&module, text) ?: hipModuleGetFunction(function, module, name);
}

CASE(a_compiled_kernel_runs_as_its_twin) {
    hipDeviceProp_t device;
    char option[300];
    CUfunction add = add_kernel();
    CUdeviceptr word = device_memory(4);
    DO(hipGetDeviceProperties(&device, 0));
    snprintf(option, sizeof option, "--offload-arch=%s", device.gcnArchName);
    DO(compile(add_source, option));
    EQUAL(find("sub", &add), hipErrorNotFound);
    DO(find("add", &add));
    DO(add_one(add, word, 1, NULL));
    EQUAL(byte_at(word), POISON + 1);
    EQUAL(COUNTER("hiprtcCompileProgram"), 1);
}

CASE(what_amds_compiler_or_loader_would_refuse_is_refused) {
    const char *refused[][3] = {
        {add_source, "--fmad=false", "unknown argument: '--fmad=false'"},
        {add_source, "--gpu-architecture=compute_60", "architecture: compute_60"},
        {"\n#include <cuda.h>", "-O3", "add.hip:2: error: 'cuda.h' file not found"},
        {"void f() { {", "-O3", "expected '}'"},
        {"void f(]", "-O3", "extraneous ']'"},
        {"#error no", "-O3", "error no"},
        {"#ifdef A\n", "-O3", "unterminated conditional"},
        {"/* ", "-O3", "unterminated /*"},
        {"_Bool b;", "-O3", "_Bool"},
    };
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++) {
        EQUAL(compile(refused[i][0], refused[i][1]), HIPRTC_ERROR_COMPILATION);
        CHECK(strstr(text, refused[i][2]));
    }
    hipFunction_t function;
    DO(compile("#include \"given.h\"\n__global__ void add() {}", "-ffp-contract=off"));
    EQUAL(find("add", &function), hipErrorNotFound);
    DO(compile(add_source, "--offload-arch=gfx942"));
    EQUAL(find("add", &function), hipErrorNoBinaryForGpu);
    strcpy(text, park_ptx);
    EQUAL(find("park", &function), hipErrorInvalidImage);
    DO(canele_emulator_fail("hiprtcCompileProgram", HIPRTC_ERROR_OUT_OF_MEMORY));
    EQUAL(compile(add_source, "-O3"), HIPRTC_ERROR_OUT_OF_MEMORY);
}
