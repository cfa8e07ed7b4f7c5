/* Lawful uses of the driver API, which give these answers under every schedule. */
#include <errno.h>
#include <pthread.h>
#include <sys/wait.h>

#include "cases.h"

static uint64_t attribute_of(CUpointer_attribute attribute, CUdeviceptr at) {
    uint64_t value = 0;
    DO(cuPointerGetAttributes(1, &attribute, (void *[]){&value}, at));
    return value;
}
#define ATTRIBUTE(name, at) attribute_of(CU_POINTER_ATTRIBUTE_##name, (CUdeviceptr)(at))

static void fill_with_pattern(unsigned char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) bytes[i] = (unsigned char)(i * 7 + i / 251);
}

COLD_CASE(calls_fail_before_the_start_and_after_a_fork) {
    int count;
    EQUAL(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
    DO(cuInit(0));
    DO(cuDeviceGetCount(&count));
    EQUAL(count, 2);
    EQUAL(cuMemAlloc(&(CUdeviceptr){0}, 1), CUDA_ERROR_INVALID_CONTEXT);
    if (fork() == 0) _exit(cuInit(0) * 10 + cuDeviceGetCount(&count));
    int status;
    wait(&status);
    EQUAL(WEXITSTATUS(status), 33);
}

static void after_the_driver(void) {
    EQUAL(cuCtxSynchronize(), CUDA_ERROR_DEINITIALIZED);
    _exit(0);
}

COLD_CASE(an_early_exit_handler_finds_the_driver_ended) {
    atexit(after_the_driver);
    DO(cuInit(0));
    exit(1);
}

CASE(contexts_stack_up_and_end) {
    CUcontext primary, own, seen;
    CUdevice device;
    DO(cuCtxGetCurrent(&primary));
    DO(cuCtxCreate(&own, 0, 1));
    CUdeviceptr start = device_memory(64);
    for (int i = 0; i < 40; i++) DO(cuCtxPushCurrent(i % 2 ? own : primary));
    for (int i = 40; i-- > 0;) {
        DO(cuCtxGetDevice(&device));
        DO(cuCtxPopCurrent(&seen));
        CHECK(device == i % 2 && seen == (i % 2 ? own : primary));
    }
    DO(cuCtxDestroy(own));
    DO(cuCtxGetCurrent(&seen));
    CHECK(seen == primary);
    EQUAL(ATTRIBUTE(MEMORY_TYPE, start), 0);
    EQUAL(cuCtxDestroy(primary), CUDA_ERROR_INVALID_CONTEXT);
}

CASE(a_reset_ends_the_primary_context_and_a_retain_starts_another) {
    unsigned long long before, after;
    int active;
    DO(cuCtxGetId(NULL, &before));
    device_memory(64);
    DO(cuDevicePrimaryCtxReset(0));
    EQUAL(COUNTER("live.allocations"), 0);
    EQUAL(cuMemAlloc(&(CUdeviceptr){0}, 1), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    use_device(0);
    DO(cuCtxGetId(NULL, &after));
    CHECK(after != before);
    for (int references = 2; references-- > 0;) {
        DO(cuDevicePrimaryCtxRelease(0));
        DO(cuDevicePrimaryCtxGetState(0, &(unsigned){0}, &active));
        EQUAL(active, references);
    }
}

CASE(each_kind_of_memory_is_told_apart) {
    static char pageable[64], registered[64];
    CUcontext context = use_device(1);
    CUdeviceptr plain = device_memory(100), managed, pooled, mapped = mapped_memory(2), alias;
    DO(cuMemAllocManaged(&managed, 64, CU_MEM_ATTACH_GLOBAL));
    DO(cuMemAllocAsync(&pooled, 64, NULL));
    DO(cuMemHostRegister(registered, sizeof registered, 0));
    struct {
        CUdeviceptr at;
        unsigned type, managed, device;
        CUcontext context;
    } kinds[] = {
        {(CUdeviceptr)pageable, 0, 0, 0, NULL},
        {plain + 99, CU_MEMORYTYPE_DEVICE, 0, 1, context},
        {plain + 100, 0, 0, 0, NULL},
        {managed, CU_MEMORYTYPE_DEVICE, 1, 1, context},
        {pooled, CU_MEMORYTYPE_DEVICE, 0, 1, NULL},
        {mapped, CU_MEMORYTYPE_DEVICE, 0, 0, NULL},
        {(CUdeviceptr)pinned_memory(64), CU_MEMORYTYPE_HOST, 0, 1, context},
        {(CUdeviceptr)registered, CU_MEMORYTYPE_HOST, 0, 1, context},
    };
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        EQUAL(ATTRIBUTE(MEMORY_TYPE, kinds[i].at), kinds[i].type);
        EQUAL(ATTRIBUTE(IS_MANAGED, kinds[i].at), kinds[i].managed);
        EQUAL(ATTRIBUTE(DEVICE_ORDINAL, kinds[i].at), kinds[i].type ? kinds[i].device : -2u);
        EQUAL(ATTRIBUTE(CONTEXT, kinds[i].at), kinds[i].context);
        EQUAL(cuPointerGetAttribute(&(uint64_t){0}, CU_POINTER_ATTRIBUTE_BUFFER_ID, kinds[i].at), !kinds[i].type);
    }
    DO(cuMemHostGetDevicePointer(&alias, registered + 5, 0));
    CHECK(alias != (CUdeviceptr)registered + 5);
    EQUAL(ATTRIBUTE(HOST_POINTER, alias), registered + 5);
    EQUAL(cuMemHostRegister(registered + 63, 1, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    EQUAL(cuMemHostUnregister(pageable), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

COLD_CASE(another_process_opens_a_whole_allocation) {
    int handles[2], status;
    CUipcMemHandle handle;
    CUdeviceptr start;
    DO(pipe(handles));
    pid_t child = fork();
    DO(cuInit(0));
    use_device(0);
    if (!child) {
        EQUAL(read(handles[0], &handle, sizeof handle), sizeof handle);
        DO(cuIpcOpenMemHandle(&start, handle, 1));
        CHECK(byte_at(start) == 1 && byte_at(start + MIB - 1) == POISON);
        DO(cuMemsetD8(start + MIB - 1, 2, 1));
        DO(cuCtxSynchronize());
        DO(cuIpcCloseMemHandle(start));
        EQUAL(byte_at(device_memory(MIB)), POISON);
        return;
    }
    start = device_memory(MIB);
    DO(cuMemsetD8(start, 1, 1));
    DO(cuCtxSynchronize());
    EQUAL(cuIpcGetMemHandle(&handle, (CUdeviceptr)pinned_memory(8)), CUDA_ERROR_INVALID_VALUE);
    DO(cuIpcGetMemHandle(&handle, start + 100));
    EQUAL(cuIpcOpenMemHandle(&(CUdeviceptr){0}, handle, 1), CUDA_ERROR_INVALID_CONTEXT);
    EQUAL(write(handles[1], &handle, sizeof handle), sizeof handle);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK(byte_at(start) == 1 && byte_at(start + MIB - 1) == 2);
}

CASE(a_freed_address_returns_with_a_new_id_and_poison) {
    CUdeviceptr start = device_memory(MIB);
    uint64_t id = ATTRIBUTE(BUFFER_ID, start);
    DO(cuMemsetD8(start, 1, MIB));
    DO(cuMemFree(start));
    EQUAL(device_memory(3 * MIB), start);
    CHECK(ATTRIBUTE(BUFFER_ID, start) != id);
    CHECK(byte_at(start) == POISON && byte_at(start + 3 * MIB - 1) == POISON);
}

CASE(a_device_fills_up_without_becoming_resident) {
    size_t available, total;
    DO(cuMemGetInfo(&available, &total));
    CUdeviceptr all = device_memory(available);
    EQUAL(byte_at(all + total - 1), POISON);
    EQUAL(cuMemAlloc(&(CUdeviceptr){0}, 1), CUDA_ERROR_OUT_OF_MEMORY);
    long pages;
    EQUAL(fscanf(fopen("/proc/self/statm", "r"), "%*d %ld", &pages), 1);
    CHECK(pages * getpagesize() < 32 * MIB);
    DO(cuMemFree(all));
    device_memory(1);
}

CASE(a_system_call_cannot_read_device_memory) {
    int ends[2];
    DO(pipe(ends));
    EQUAL(write(ends[1], (void *)device_memory(64), 64), -1);
    EQUAL(errno, EFAULT);
}

CASE(bytes_pass_through_every_kind_of_memory) {
    enum { SIZE = GRANULE + 12345 };
    unsigned char *first = malloc(SIZE), *last = calloc(1, SIZE), *registered = malloc(SIZE);
    CUdeviceptr managed, pooled, mapped = mapped_memory(2);
    CUstream stream = new_stream();
    fill_with_pattern(first, SIZE);
    grant(mapped, 2 * GRANULE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    DO(cuMemAllocManaged(&managed, SIZE, CU_MEM_ATTACH_GLOBAL));
    DO(cuMemAllocAsync(&pooled, SIZE, stream));
    DO(cuMemHostRegister(registered, SIZE, 0));
    CUdeviceptr path[] = {
        (CUdeviceptr)first, device_memory(SIZE), (CUdeviceptr)pinned_memory(SIZE), mapped, pooled,
        (CUdeviceptr)registered, managed, (CUdeviceptr)last,
    };
    for (int i = 1; i < 8; i++) DO(cuMemcpyAsync(path[i], path[i - 1], SIZE, stream));
    DO(cuMemFreeAsync(pooled, stream));
    DO(cuStreamSynchronize(stream));
    DO(memcmp(first, last, SIZE));
    EQUAL(COUNTER("copies"), 7);
    EQUAL(COUNTER("copies.pageable"), 2);
    EQUAL(COUNTER("bytes.host_to_device"), 3 * SIZE);
    EQUAL(COUNTER("bytes.device_to_host"), 3 * SIZE);
    EQUAL(COUNTER("bytes.device_to_device"), SIZE);
}

CASE(a_box_goes_in_and_rows_come_out) {
    unsigned char from[4][5][6], rows[15][8];
    fill_with_pattern(from[0][0], sizeof from);
    CUdeviceptr start;
    size_t pitch;
    DO(cuMemAllocPitch(&start, &pitch, 8, 15, 4));
    DO(cuMemsetD2D16(start, pitch, 0x0201, 4, 15));
    CUDA_MEMCPY3D box = {
        .srcMemoryType = CU_MEMORYTYPE_HOST, .srcHost = from, .srcPitch = 6, .srcHeight = 5,
        .srcXInBytes = 1, .srcY = 2, .srcZ = 2,
        .dstMemoryType = CU_MEMORYTYPE_DEVICE, .dstDevice = start, .dstPitch = pitch, .dstHeight = 5,
        .dstXInBytes = 3, .dstY = 1, .dstZ = 1,
        .WidthInBytes = 4, .Height = 3, .Depth = 2,
    };
    DO(cuMemcpy3D(&box));
    CUDA_MEMCPY2D flat = {
        .srcMemoryType = CU_MEMORYTYPE_UNIFIED, .srcDevice = start, .srcPitch = pitch,
        .dstMemoryType = CU_MEMORYTYPE_HOST, .dstHost = rows, .dstPitch = 8,
        .WidthInBytes = 8, .Height = 15,
    };
    DO(cuMemcpy2D(&flat));
    for (int row = 0; row < 15; row++) {
        for (int x = 0, y = row % 5, z = row / 5; x < 8; x++) {
            bool inside = z >= 1 && y >= 1 && y < 4 && x >= 3 && x < 7;
            EQUAL(rows[row][x], inside ? from[z + 1][y + 1][x - 2] : 1 + x % 2);
        }
    }
    flat.dstPitch = 7;
    EQUAL(cuMemcpy2D(&flat), CUDA_ERROR_INVALID_VALUE);
}

CASE(two_mappings_show_the_same_bytes) {
    CUdeviceptr first = mapped_memory(2), second, base;
    CUmemGenericAllocationHandle handle;
    size_t size;
    DO(cuMemRetainAllocationHandle(&handle, (void *)(first + GRANULE)));
    DO(cuMemAddressReserve(&second, GRANULE, 0, 0, 0));
    DO(cuMemMap(second, GRANULE, 0, handle, 0));
    DO(cuMemRelease(handle));
    grant(first, 2 * GRANULE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    grant(second, GRANULE, CU_MEM_ACCESS_FLAGS_PROT_READ);
    DO(cuMemGetAddressRange(&base, &size, first + GRANULE + 1));
    CHECK(base == first + GRANULE && size == GRANULE);
    EQUAL(ATTRIBUTE(RANGE_SIZE, first + GRANULE), 2 * GRANULE);
    DO(cuMemsetD8(first + GRANULE - 1, 9, 2));
    DO(cuCtxSynchronize());
    EQUAL(cuMemAddressFree(first, 2 * GRANULE), CUDA_ERROR_INVALID_VALUE);
    DO(cuMemUnmap(first, 2 * GRANULE));
    DO(cuMemAddressFree(first, 2 * GRANULE));
    CHECK(byte_at(second) == 9 && byte_at(second + 1) == POISON);
    DO(cuMemUnmap(second, GRANULE));
    EQUAL(COUNTER("live.allocations"), 0);
}

CASE(a_pool_keeps_to_its_limit) {
    CUmemPoolProps where = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    where.maxSize = MIB;
    CUmemoryPool pool;
    CUdeviceptr start;
    uint64_t peak;
    DO(cuMemPoolCreate(&pool, &where));
    DO(cuDeviceSetMemPool(0, pool));
    DO(cuMemAllocAsync(&start, MIB, NULL));
    EQUAL(cuMemAllocAsync(&(CUdeviceptr){0}, 1, NULL), CUDA_ERROR_OUT_OF_MEMORY);
    DO(cuMemFreeAsync(start, NULL));
    DO(cuMemAllocAsync(&start, 1, NULL));
    DO(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, &peak));
    EQUAL(peak, MIB);
}

CASE(events_order_a_chain_of_streams) {
    CUdeviceptr from = device_memory(4);
    CUfunction add = add_kernel();
    CUevent start = new_event(), event = new_event();
    float milliseconds;
    DO(cuMemsetD32(from, 0, 1));
    DO(cuEventRecord(start, NULL));
    DO(cuEventRecord(event, NULL));
    for (int i = 0; i < 50; i++) {
        CUstream stream = new_stream();
        CUdeviceptr to = device_memory(4);
        DO(cuStreamWaitEvent(stream, event, 0));
        DO(cuMemcpyDtoDAsync(to, from, 4, stream));
        DO(add_one(add, from = to, 1, stream));
        DO(cuEventRecord(event, stream));
        DO(cuStreamDestroy(stream));
    }
    while (cuEventQuery(event) == CUDA_ERROR_NOT_READY) continue;
    EQUAL(byte_at(from), 50);
    DO(cuEventElapsedTime(&milliseconds, start, event));
    CHECK(milliseconds > 0);
    EQUAL(cuEventElapsedTime(&milliseconds, start, new_event()), CUDA_ERROR_INVALID_HANDLE);
    EQUAL(COUNTER("launches.add"), 50);
}

CASE(the_legacy_stream_and_blocking_streams_wait_for_each_other) {
    CUdeviceptr start = device_memory(4);
    CUfunction add = add_kernel();
    CUstream blocking;
    DO(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
    DO(cuMemsetD32Async(start, 5, 1, CU_STREAM_LEGACY));
    DO(add_one(add, start, 1, blocking));
    DO(add_one(add, start, 1, CU_STREAM_PER_THREAD));
    EQUAL(byte_at(start), 7);
}

static void raise_flag(void *flag) { __atomic_store_n((uint32_t *)flag, 1, __ATOMIC_RELEASE); }

CASE(a_stream_and_the_host_signal_each_other_without_the_driver) {
    uint32_t *words = (uint32_t *)pinned_memory(12);
    CUstream stream = new_stream();
    memset(words, 0, 12);
    DO(cuLaunchHostFunc(stream, raise_flag, &words[0]));
    DO(cuStreamWaitValue32(stream, (CUdeviceptr)&words[1], 1, CU_STREAM_WAIT_VALUE_GEQ));
    DO(cuStreamWriteValue32(stream, (CUdeviceptr)&words[2], 7, 0));
    while (!__atomic_load_n(&words[0], __ATOMIC_ACQUIRE)) usleep(100);
    for (int i = 0; i < 100; i++) EQUAL(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
    raise_flag(&words[1]);
    while (__atomic_load_n(&words[2], __ATOMIC_ACQUIRE) != 7) usleep(100);
}

CASE(a_module_of_ptx_has_only_its_own_kernels) {
    CUmodule module;
    CUfunction function;
    DO(cuModuleLoadData(&module, ".version 7.8\n.target sm_60\n.visible .entry scale(\n.param .u64 x) { ret; }"));
    DO(cuModuleGetFunction(&function, module, "scale"));
    EQUAL(cuModuleGetFunction(&function, module, "scal"), CUDA_ERROR_NOT_FOUND);
    EQUAL(cuModuleLoad(&module, "/dev/null/none"), CUDA_ERROR_FILE_NOT_FOUND);
}

CASE(a_launch_copies_its_parameters_and_checks_its_shape) {
    struct {
        uint32_t amount;
        CUdeviceptr words;
        uint64_t count;
    } packed = {3, device_memory(8), 1};
    void *extra[] = {
        CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &(size_t){sizeof packed}, CU_LAUNCH_PARAM_END,
    };
    CUfunction add = add_kernel();
    DO(cuLaunchKernel(add, 1, 1, 1, 32, 32, 1, 0, NULL, NULL, extra));
    packed.amount = 100;
    EQUAL(cuLaunchKernel(add, 0, 1, 1, 32, 1, 1, 0, NULL, NULL, extra), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuLaunchKernel(add, 1, 1, 1, 32, 32, 2, 0, NULL, NULL, extra), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuLaunchKernel(add, 1, 1, 1, 32, 1, 1, 0, NULL, NULL, NULL), CUDA_ERROR_INVALID_VALUE);
    CHECK(byte_at(packed.words) == POISON + 3 && byte_at(packed.words + 4) == POISON);
}

static void *work_alone(void *number) {
    use_device((uintptr_t)number % 2);
    CUstream stream = new_stream();
    unsigned char *seen = pinned_memory(1);
    for (unsigned char round = 0; round < 200; round++) {
        CUdeviceptr start = device_memory(5000);
        DO(cuMemsetD8Async(start, round ^ (uintptr_t)number, 5000, stream));
        DO(cuMemcpyDtoHAsync(seen, start + 4999, 1, stream));
        DO(cuStreamSynchronize(stream));
        EQUAL(*seen, round ^ (uintptr_t)number);
        DO(cuMemFree(start));
    }
    return NULL;
}

CASE(threads_work_side_by_side) {
    pthread_t threads[4];
    for (uintptr_t i = 0; i < 4; i++) DO(pthread_create(&threads[i], NULL, work_alone, (void *)i));
    for (int i = 0; i < 4; i++) DO(pthread_join(threads[i], NULL));
    EQUAL(COUNTER("cuMemAlloc"), 800);
}

CASE(the_per_thread_form_of_a_call_has_another_default_stream) {
    __typeof__(cuStreamGetId) *get_id;
    __typeof__(cuLaunchKernel) *launch;
    unsigned long long by_default, per_thread, legacy;
    DO(cuGetProcAddress("cuStreamGetId", (void **)&get_id, 12000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, NULL));
    DO(get_id(NULL, &by_default));
    DO(cuStreamGetId(CU_STREAM_PER_THREAD, &per_thread));
    DO(cuStreamGetId(NULL, &legacy));
    CHECK(by_default == per_thread && by_default != legacy);
    DO(cuGetProcAddress("cuLaunchKernel", (void **)&launch, 12000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, NULL));
    CUdeviceptr start = device_memory(4);
    DO(launch(add_kernel(), 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&(uint32_t){2}, &start, &(uint64_t){1}}, NULL));
    EQUAL(byte_at(start), POISON + 2);
}

COLD_CASE(a_look_up_answers_by_version) {
    void *old, *new;
    CUdriverProcAddressQueryResult found;
    DO(cuGetProcAddress("cuCtxCreate", &old, 11000, 0, NULL));
    DO(cuGetProcAddress("cuCtxCreate", &new, 13000, 0, &found));
    CHECK(old == (void *)cuCtxCreate && new && new != old && found == CU_GET_PROC_ADDRESS_SUCCESS);
    DO(cuGetProcAddress("cuserid", &new, 13000, 0, &found));
    CHECK(!new && found == CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
    EQUAL(cuGetProcAddress("cuInit", &new, 99000, 0, NULL), CUDA_ERROR_INVALID_VALUE);
}

CASE(counters_count_and_reset) {
    use_device(1);
    DO(cuMemsetD16(device_memory(64), 0, 10));
    pinned_memory(1);
    new_stream();
    new_event();
    add_kernel();
    DO(cuMemHostRegister(malloc(1), 1, 0));
    const char *once[] = {"contexts.0", "contexts.1", "allocations.device", "allocations.host", "registrations",
                          "streams", "events", "modules", "cuMemAlloc", "cuMemAlloc_v2"};
    for (size_t i = 0; i < sizeof once / sizeof *once; i++) EQUAL(COUNTER(once[i]), 1);
    CHECK(COUNTER("bytes.set") == 20 && COUNTER("contexts") == 2 && COUNTER("allocations") == 2);
    canele_emulator_reset_counters();
    for (size_t i = 0; i < sizeof once / sizeof *once; i++) EQUAL(COUNTER(once[i]), 0);
    CHECK(COUNTER("live.allocations") == 2 && COUNTER("live.registrations") == 1 && COUNTER("cuNothing") == -1);
    DO(canele_emulator_fail("cuCtxSynchronize", 999));
    EQUAL(cuCtxSynchronize(), 999);
    DO(canele_emulator_fail("cuCtxSynchronize", 0));
    DO(cuCtxSynchronize());
    EQUAL(COUNTER("calls"), 2);
}
