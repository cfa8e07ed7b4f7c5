/* Asks a driver what its documentation leaves open. Each case prints lines of `question: answer`, which
 * ../answers.txt holds as a real GPU gave them. A code is a CUresult. */
#include <sys/mman.h>
#include <sys/wait.h>

#include "questions.h"

#define ATTRIBUTE(name, at) attribute_of(CU_POINTER_ATTRIBUTE_##name, (CUdeviceptr)(at))

static uint64_t attribute_of(CUpointer_attribute attribute, CUdeviceptr at) {
    uint64_t value = 0;
    DO(cuPointerGetAttributes(1, &attribute, (void *[]){&value}, at));
    return value;
}

static CUresult query(CUpointer_attribute attribute, CUdeviceptr at) {
    return cuPointerGetAttributes(1, &attribute, (void *[]){&(uint64_t){0}}, at);
}

static CUresult synchronise(CUdeviceptr at) {
    return cuPointerSetAttribute(&(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, at);
}

static void start(void) {
    DO(cuInit(0));
    use_device(0);
}

/* ---- Addresses ---- */

/* Everything that the classifier asks of the address `at`, and what else can be done with it. */
static void describe(const char *what, CUdeviceptr at) {
    uint64_t first = ATTRIBUTE(RANGE_START_ADDR, at);
    printf("%s: type %d, managed %d, device %d, %s context, %s id, ", what, (int)ATTRIBUTE(MEMORY_TYPE, at),
           (int)ATTRIBUTE(IS_MANAGED, at), (int)ATTRIBUTE(DEVICE_ORDINAL, at), ATTRIBUTE(CONTEXT, at) ? "a" : "no",
           ATTRIBUTE(BUFFER_ID, at) ? "an" : "no");
    printf("%lu bytes from %ld, ", ATTRIBUTE(RANGE_SIZE, at), first ? (long)(first - at) : 0);
    printf("SYNC_MEMOPS gives %d, export gives %d\n", synchronise(at), cuIpcGetMemHandle(&(CUipcMemHandle){0}, at));
}

CASE(kinds_of_memory) {
    CUdeviceptr plain = device_memory(100), freed = device_memory(100), managed, pooled, reserved;
    CUdeviceptr mapped = mapped_memory(2), closed = mapped_memory(1);
    char *pages = mmap(NULL, 3 * 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    DO(cuMemAllocManaged(&managed, 100, CU_MEM_ATTACH_GLOBAL));
    DO(cuMemAllocAsync(&pooled, 100, NULL));
    DO(cuMemAddressReserve(&reserved, GRANULE, 0, 0, 0));
    DO(cuMemHostRegister(pages + 4096 + 16, 100, 0));
    DO(cuMemFree(freed));
    grant(mapped, 2 * GRANULE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    describe("pageable memory", (CUdeviceptr)pages);
    describe("the last of 100 device bytes", plain + 99);
    describe("the byte after them", plain + 100);
    describe("freed memory", freed);
    describe("managed memory", managed);
    describe("pool memory", pooled);
    describe("the second of two mapped granules", mapped + GRANULE);
    describe("mapped memory with no access", closed);
    describe("a reserved address", reserved);
    describe("pinned memory", (CUdeviceptr)pinned_memory(100));
    describe("registered memory", (CUdeviceptr)pages + 4096 + 16);
    describe("the rest of its page", (CUdeviceptr)pages + 4096);
    CODE("the singular query of pageable memory",
         cuPointerGetAttribute(&(uint64_t){0}, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (CUdeviceptr)pages));
}

CASE(memory_mapped_from_the_host) {
    CUmemAllocationProp where = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {3 /* a NUMA node */, 0}};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr at;
    int ends[2];
    DO(cuMemAddressReserve(&at, GRANULE, 0, 0, 0));
    DO(cuMemCreate(&handle, GRANULE, &where, 0));
    DO(cuMemMap(at, GRANULE, 0, handle, 0));
    grant(at, GRANULE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    describe("host memory mapped for a device alone", at);
    DO(pipe(ends));
    WHETHER("the CPU can read it", write(ends[1], (void *)at, 1) == 1);
}

CASE(queries_with_no_context) {
    CUdeviceptr at = device_memory(1);
    DO(cuCtxSetCurrent(NULL));
    SAY("the type of device memory, with no context", "%d", (int)ATTRIBUTE(MEMORY_TYPE, at));
    CODE("a query of its device pointer, with no context", query(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, at));
    CODE("SYNC_MEMOPS, with no context", synchronise(at));
}

CASE(an_address_that_is_freed) {
    CUdeviceptr at = device_memory(4 * MIB);
    uint64_t id = ATTRIBUTE(BUFFER_ID, at);
    DO(cuMemFree(at));
    WHETHER("a freed address is given again", device_memory(4 * MIB) == at);
    WHETHER("it has a new id", ATTRIBUTE(BUFFER_ID, at) != id);
}

CASE(registration) {
    int file = memfd_create("blocks", 0);
    CUdeviceptr alias;
    DO(ftruncate(file, MIB));
    char *shared = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CODE("registering a memfd", cuMemHostRegister(shared, 100, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP));
    CODE("registering bytes again", cuMemHostRegister(shared + 99, 100, 0));
    CODE("registering other bytes of that page", cuMemHostRegister(shared + 1000, 100, 0));
    DO(cuMemHostGetDevicePointer(&alias, shared, 0));
    WHETHER("kernels reach registered memory at its host address", alias == (CUdeviceptr)shared);
}

/* ---- Beginnings and ends ---- */

static void after_the_driver(void) {
    CODE("a query in an exit handler that is older than the driver", query(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 8));
}

COLD_CASE(the_life_of_the_driver) {
    CODE("a query before cuInit", query(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 8));
    atexit(after_the_driver);
    start();
    if (fork() == 0) {
        CODE("a query in a forked child", query(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 8));
        CODE("cuInit in a forked child", cuInit(0));
        _exit(0);
    }
    wait(NULL);
}

CASE(a_reset) {
    static char registered[64];
    unsigned long long before, after;
    CUcontext context;
    CUdeviceptr at = device_memory(1), pooled, mapped = mapped_memory(1);
    DO(cuMemAllocAsync(&pooled, 1, NULL));
    DO(cuCtxGetCurrent(&context));
    DO(cuCtxGetId(context, &before));
    DO(cuMemHostRegister(registered, sizeof registered, CU_MEMHOSTREGISTER_PORTABLE));
    DO(cuDevicePrimaryCtxReset(0));
    CODE("an allocation after a reset", cuMemAlloc(&(CUdeviceptr){0}, 1));
    WHETHER("device memory outlives it", ATTRIBUTE(MEMORY_TYPE, at));
    WHETHER("pool memory outlives it", ATTRIBUTE(MEMORY_TYPE, pooled));
    WHETHER("mapped memory outlives it", ATTRIBUTE(MEMORY_TYPE, mapped));
    WHETHER("a portable registration outlives it", ATTRIBUTE(MEMORY_TYPE, registered));
    WHETHER("the next primary context has the same handle", use_device(0) == context);
    DO(cuCtxGetId(NULL, &after));
    WHETHER("it has the same id", after == before);
}

CASE(odd_calls) {
    CUDA_MEMCPY2D rows = {
        .srcMemoryType = CU_MEMORYTYPE_DEVICE, .srcDevice = device_memory(MIB), .srcPitch = 13,
        .dstMemoryType = CU_MEMORYTYPE_DEVICE, .dstDevice = device_memory(MIB), .dstPitch = 7,
        .WidthInBytes = 5, .Height = 100,
    };
    CODE("loading PTX 7.8", cuModuleLoadData(&(CUmodule){0}, park_ptx));
    CODE("a 2-D copy on the device, with odd pitches", cuMemcpy2DAsync(&rows, NULL));
    CODE("a query of an event that was never recorded", cuEventQuery(new_event()));
}

/* ---- What waits for a running kernel ---- */

static const char idle_ptx[] = ".version 7.8\n.target sm_60\n.visible .entry idle() { ret; }";

static void idle_twin(const struct canele_emulator_launch *launch) { (void)launch; }

static CUmodule idle_module(void) {
    CUmodule module;
    if (is_emulated()) DO(canele_emulator_register_kernel("idle", idle_twin, NULL, 0));
    DO(cuModuleLoadData(&module, idle_ptx));
    return module;
}

CASE(loading_a_module) { WAITS("loading a module", idle_module()); }

CASE(unloading_a_module) {
    CUmodule module = idle_module();
    WAITS("unloading a module", DO(cuModuleUnload(module)));
}

CASE(finding_a_kernel) {
    CUmodule module = idle_module();
    WAITS("finding a kernel in a module", DO(cuModuleGetFunction(&(CUfunction){0}, module, "idle")));
}

CASE(work_in_another_stream) {
    CUfunction idle;
    CUstream stream = new_stream();
    CUdeviceptr device = device_memory(MIB), other = device_memory(MIB), host = (CUdeviceptr)pinned_memory(MIB);
    DO(cuModuleGetFunction(&idle, idle_module(), "idle"));
    WAITS("a first launch", DO(cuLaunchKernel(idle, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL) || cuStreamSynchronize(stream)));
    WAITS("a copy to the host", DO(cuMemcpyAsync(host, device, MIB, stream) || cuStreamSynchronize(stream)));
    WAITS("a copy from the host", DO(cuMemcpyAsync(device, host, 8, stream) || cuStreamSynchronize(stream)));
    WAITS("a copy on the device", DO(cuMemcpyAsync(other, device, MIB, stream) || cuStreamSynchronize(stream)));
}

CASE(making_things) {
    WAITS("allocating device memory", device_memory(8 * MIB));
    WAITS("allocating pinned memory", pinned_memory(8 * MIB));
    WAITS("registering memory", DO(cuMemHostRegister(malloc(8 * MIB), 8 * MIB, CU_MEMHOSTREGISTER_DEVICEMAP)));
    WAITS("making a stream and an event", (new_stream(), new_event()));
}

CASE(freeing) {
    CUdeviceptr at = device_memory(8 * MIB);
    WAITS("freeing device memory", DO(cuMemFree(at)));
}

CASE(unregistering) {
    void *host = malloc(MIB);
    DO(cuMemHostRegister(host, MIB, 0));
    WAITS("unregistering memory", DO(cuMemHostUnregister(host)));
}

CASE(setting_sync_memops) {
    CUdeviceptr at = device_memory(MIB);
    WAITS("SYNC_MEMOPS on an idle allocation", DO(synchronise(at)));
}

CASE(setting_sync_memops_on_the_context) {
    WAITS("SYNC_MEMOPS on the context", DO(cuCtxSetFlags(CU_CTX_SYNC_MEMOPS)));
}

/* Each of these copies is queued behind the kernel, so one that does not wait has returned before its end. */
CASE(synchronous_copies) {
    CUdeviceptr to = device_memory(MIB), from = device_memory(MIB), other = device_memory(MIB);
    WAITS("a synchronous copy on the device", DO(cuMemcpyDtoD(to, from, MIB)));
    WAITS("a synchronous copy of a few pageable bytes", DO(cuMemcpyHtoD(to, "bytes", 5)));
    WAITS("a synchronous memset", DO(cuMemsetD8(to, 0, MIB)));
    WAITS("a synchronous copy, and then SYNC_MEMOPS,", DO(cuMemcpyDtoD(to, from, MIB) || synchronise(to)));
    WAITS("after SYNC_MEMOPS, a synchronous copy on the device", DO(cuMemcpyDtoD(to, from, MIB)));
    WAITS("after SYNC_MEMOPS, a synchronous copy out of the allocation", DO(cuMemcpyDtoD(other, to, MIB)));
    WAITS("after SYNC_MEMOPS, a synchronous copy of a few pageable bytes", DO(cuMemcpyHtoD(to, "bytes", 5)));
    WAITS("after SYNC_MEMOPS, a synchronous memset", DO(cuMemsetD8(to, 0, MIB)));
    WAITS("after SYNC_MEMOPS, an asynchronous copy", DO(cuMemcpyDtoDAsync(to, from, MIB, NULL)));
}

CASE(synchronous_copies_to_a_pool) {
    CUdeviceptr pooled, from = device_memory(MIB);
    DO(cuMemAllocAsync(&pooled, MIB, NULL));
    WAITS("a synchronous copy to pool memory, and then SYNC_MEMOPS,", (cuMemcpyDtoD(pooled, from, MIB), synchronise(pooled)));
    WAITS("after SYNC_MEMOPS, a synchronous copy to pool memory", DO(cuMemcpyDtoD(pooled, from, MIB)));
}

CASE(synchronous_copies_to_managed_memory) {
    CUdeviceptr managed, from = device_memory(MIB);
    DO(cuMemAllocManaged(&managed, MIB, CU_MEM_ATTACH_GLOBAL));
    WAITS("a synchronous copy to managed memory, and then SYNC_MEMOPS,", (cuMemcpyDtoD(managed, from, MIB), synchronise(managed)));
    WAITS("after SYNC_MEMOPS, a synchronous copy to managed memory", DO(cuMemcpyDtoD(managed, from, MIB)));
}

/* ---- Sharing between processes ---- */

CASE(exports) {
    CUipcMemHandle whole, inner;
    CUdeviceptr at = device_memory(8 * MIB);
    WAITS("exporting memory", DO(cuIpcGetMemHandle(&whole, at)));
    DO(cuIpcGetMemHandle(&inner, at + 100));
    WHETHER("an inner address has its allocation's handle", !memcmp(&whole, &inner, sizeof whole));
    CODE("opening one's own handle", cuIpcOpenMemHandle(&at, whole, 1));
}

static int to_owner[2], from_owner[2];

/* Starts a process that, for each size that it is sent, exports that many bytes of 7. It first frees its last
 * allocation if the size is negative. */
static void start_with_an_owner(void) {
    DO(pipe(to_owner) || pipe(from_owner));
    if (fork()) return start();
    close(to_owner[1]);
    start();
    CUdeviceptr last = 0;
    for (long size; read(to_owner[0], &size, sizeof size) > 0;) {
        CUipcMemHandle handle;
        if (size < 0) DO(cuMemFree(last));
        last = device_memory(labs(size));
        DO(cuMemsetD8(last, 7, labs(size)) || cuCtxSynchronize() || cuIpcGetMemHandle(&handle, last));
        EQUAL(write(from_owner[1], &handle, sizeof handle), sizeof handle);
    }
    _exit(0);
}

static CUipcMemHandle exported(long size) {
    CUipcMemHandle handle;
    EQUAL(write(to_owner[1], &size, sizeof size), sizeof size);
    EQUAL(read(from_owner[0], &handle, sizeof handle), sizeof handle);
    return handle;
}

COLD_CASE(imports) {
    CUdeviceptr at, again, second;
    start_with_an_owner();
    CUipcMemHandle handle = exported(1000), neighbour = exported(1000);
    DO(cuIpcOpenMemHandle(&at, handle, 1));
    describe("1000 imported bytes", at);
    CODE("opening a handle twice", cuIpcOpenMemHandle(&again, handle, 1));
    WHETHER("both have one address", again == at);
    CODE("closing one of them", cuIpcCloseMemHandle(again));
    WHETHER("the other lives on", ATTRIBUTE(MEMORY_TYPE, at));
    CODE("opening the next small allocation too", cuIpcOpenMemHandle(&second, neighbour, 1));
    SAY("its first byte", "%d", byte_at(second));
    CODE("closing the first", cuIpcCloseMemHandle(at));
    SAY("the second's first byte then", "%d", byte_at(second));
    CODE("closing the second", cuIpcCloseMemHandle(second));
}

COLD_CASE(imports_that_are_freed) {
    CUdeviceptr stale, fresh;
    start_with_an_owner();
    DO(cuIpcOpenMemHandle(&stale, exported(8 * MIB), 1));
    CUipcMemHandle handle = exported(-8 * MIB);
    CODE("opening memory at an address whose freed allocation is still open", cuIpcOpenMemHandle(&fresh, handle, 1));
    CODE("closing memory that its owner has freed", cuIpcCloseMemHandle(stale));
}

COLD_CASE(imports_beside_a_kernel) {
    CUdeviceptr at;
    start_with_an_owner();
    CUipcMemHandle handle = exported(8 * MIB);
    WAITS("opening a handle", DO(cuIpcOpenMemHandle(&at, handle, 1)));
    WAITS("closing a handle", DO(cuIpcCloseMemHandle(at)));
}

static CUcontext closers_context;

static void *closer(void *at) {
    DO(cuCtxSetCurrent(closers_context) || cuIpcCloseMemHandle((CUdeviceptr)at));
    return NULL;
}

COLD_CASE(work_beside_a_close) {
    CUdeviceptr at;
    pthread_t thread;
    start_with_an_owner();
    CUstream stream = new_stream();
    CUdeviceptr device = device_memory(8), host = (CUdeviceptr)pinned_memory(8);
    DO(cuIpcOpenMemHandle(&at, exported(8 * MIB), 1) || cuCtxGetCurrent(&closers_context));
    WAITS("while another thread closes a handle, a copy", {
        DO(pthread_create(&thread, NULL, closer, (void *)at) || usleep(20000));
        DO(cuMemcpyAsync(host, device, 8, stream) || cuStreamSynchronize(stream));
    });
    DO(pthread_join(thread, NULL));
}
