/* One case for each way to break each rule, named after the rule. Each is lawful unless it is run as `wrong`. */
#include <pthread.h>

#include "cases.h"

/* The library's kernels, for their parameters alone. */
#define KERNEL(name, type) __attribute__((unused)) static void name(type args)
#define HELPER static inline
#define THREAD_INDEX 0
#define THREAD_COUNT 1
#define AT(type, at) (*(type *)(at))
#include "../../kernels.c"

static void run_add(CUdeviceptr words, uint64_t count) {
    DO(add_one(add_kernel(), words, count, NULL));
    DO(cuCtxSynchronize());
}

/* Packs 8 words that lie 16 bytes apart. */
static void run_pack(CUdeviceptr first) {
    unsigned char *packed = pinned_memory(64);
    struct move_args args = {
        .to_host = true, .turns = 8, .limit = -1ull,
        .range = {.first = first, .far = (word)packed, .width = 8},
        .shape.a = {.step = 8, .stride = 16},
    };
    DO(cuLaunchKernel(kernel_named("canele_move"), 2, 1, 1, 3, 1, 1, 0, NULL, (void *[]){&args}, NULL));
    DO(cuCtxSynchronize());
}

static CUdeviceptr managed_unless_wrong(void) {
    CUdeviceptr start;
    DO(wrong ? cuMemAlloc(&start, 64) : cuMemAllocManaged(&start, 64, CU_MEM_ATTACH_GLOBAL));
    return start;
}

static CUdeviceptr register_memory(void *start, size_t size, unsigned flags) {
    CUdeviceptr on_device;
    DO(cuMemHostRegister(start, size, flags));
    DO(cuMemHostGetDevicePointer(&on_device, start, 0));
    return on_device;
}

static uint32_t host_words[16];

CASE(rule_1_host_reads) { EQUAL(*(volatile unsigned char *)managed_unless_wrong(), POISON); }

CASE(rule_1_host_writes) { *(volatile char *)managed_unless_wrong() = 1; }

CASE(rule_1_device_address_as_host_pointer) { DO(cuMemcpyHtoD(device_memory(64), (void *)managed_unless_wrong(), 64)); }

CASE(rule_1_host_reads_device_address_of_registered_memory) {
    CUdeviceptr on_device = register_memory(host_words, sizeof host_words, 0);
    EQUAL(*(volatile uint32_t *)(wrong ? (void *)on_device : host_words), 0);
}

CASE(rule_1_host_translates) {
    CUdeviceptr start = device_memory(4);
    if (wrong) canele_emulator_translate(start, 4, 4);
    else run_add(start, 1);
}

CASE(rule_2_copy_writes_past_the_end) { DO(cuMemcpyHtoD(device_memory(63) + wrong, host_words, 63)); }

CASE(rule_2_copy_reads_past_the_end) { DO(cuMemcpyDtoH(host_words, device_memory(63), 63 + wrong)); }

CASE(rule_2_copy_leaves_pinned_memory) { DO(cuMemcpyDtoHAsync(pinned_memory(63), device_memory(64), 63 + wrong, NULL)); }

CASE(rule_2_copy_from_freed_memory) {
    CUdeviceptr start = device_memory(64);
    if (wrong) DO(cuMemFree(start));
    byte_at(start);
}

CASE(rule_2_memset_has_a_row_too_many) { DO(cuMemsetD2D8(device_memory(3 * 16 + 4), 16, 0, 4, 4 + wrong)); }

CASE(rule_2_mapping_has_no_access) {
    CUdeviceptr start = mapped_memory(2);
    grant(start, wrong ? GRANULE : 2 * GRANULE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    DO(cuMemsetD8(start + GRANULE - 1, 0, 2));
}

CASE(rule_2_mapping_is_read_only) {
    CUdeviceptr start = mapped_memory(2);
    grant(start, 2 * GRANULE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    if (wrong) grant(start + GRANULE, GRANULE, CU_MEM_ACCESS_FLAGS_PROT_READ);
    DO(cuMemcpyHtoD(start + GRANULE - 1, host_words, 2));
}

CASE(rule_3_twin_overruns) { run_add(device_memory(64), 16 + wrong); }

CASE(rule_3_pack_kernel_overruns) { run_pack(device_memory(7 * 16 + 8 - wrong)); }

CASE(rule_3_pageable_memory) { run_add((CUdeviceptr)(wrong ? (void *)host_words : pinned_memory(64)), 16); }

CASE(rule_3_host_address_of_registered_memory) {
    CUdeviceptr on_device = register_memory(host_words, sizeof host_words, 0);
    run_add(wrong ? (CUdeviceptr)host_words : on_device, 16);
    EQUAL(host_words[15], 1);
}

#ifndef ON_HIP /* where every registration is portable */
CASE(rule_3_registration_is_not_portable) {
    CUdeviceptr on_device = register_memory(host_words, sizeof host_words, wrong ? 0 : CU_MEMHOSTREGISTER_PORTABLE);
    use_device(1);
    run_add(on_device, 16);
}
#endif

CASE(rule_3_no_peer_access) {
    CUcontext peer = use_device(1);
    CUdeviceptr start = device_memory(64);
    use_device(0);
    if (!wrong) DO(cuCtxEnablePeerAccess(peer, 0));
    run_add(start, 16);
}

CASE(rule_3_pool_of_another_device) {
    CUmemoryPool pool;
    CUdeviceptr start;
    DO(cuDeviceGetDefaultMemPool(&pool, 1));
    DO(cuMemAllocFromPoolAsync(&start, 64, pool, NULL));
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    if (!wrong) DO(cuMemPoolSetAccess(pool, &access, 1));
    run_add(start, 16);
}

CASE(rule_4_twin_is_misaligned) { run_add(device_memory(64) + (wrong ? 2 : 4), 1); }

CASE(rule_4_pack_kernel_is_misaligned) { run_pack(device_memory(256) + (wrong ? 4 : 8)); }

CASE(rule_4_memset_is_misaligned) { DO(cuMemsetD32(device_memory(64) + (wrong ? 2 : 4), 0, 1)); }

static void reuse_slot(size_t size, size_t changed, bool is_source) {
    unsigned char *slot = pinned_memory(size);
    CUdeviceptr start = device_memory(size);
    CUstream stream = new_stream();
    DO(is_source ? cuMemcpyHtoDAsync(start, slot, size, stream) : cuMemcpyDtoHAsync(slot, start, size, stream));
    if (!wrong) DO(cuStreamSynchronize(stream));
    slot[changed] ^= 1;
    DO(cuStreamSynchronize(stream));
}

CASE(rule_5_source_is_reused) { reuse_slot(4096, 1234, true); }

CASE(rule_5_destination_is_reused) { reuse_slot(4096, 1234, false); }

CASE(rule_5_large_source_is_reused) { reuse_slot(MIB, MIB - 1, true); }

static CUstream busy_unless_lawful(CUdeviceptr to, CUdeviceptr from) {
    CUstream stream = new_stream();
    DO(cuMemcpyAsync(to, from, 64, stream));
    if (!wrong) DO(cuStreamSynchronize(stream));
    return stream;
}

CASE(rule_6_free_under_a_copy) {
    CUdeviceptr start = device_memory(64);
    busy_unless_lawful(device_memory(64), start);
    DO(cuMemFree(start));
}

CASE(rule_6_free_under_a_kernel) {
    CUdeviceptr start = device_memory(64);
    DO(add_one(add_kernel(), start, 16, wrong ? new_stream() : NULL));
    DO(cuMemFree(start));
}

CASE(rule_6_unregister_under_a_copy) {
    register_memory(host_words, sizeof host_words, 0);
    busy_unless_lawful((CUdeviceptr)host_words, device_memory(64));
    DO(cuMemHostUnregister(host_words));
}

CASE(rule_6_unmap_under_a_copy) {
    CUdeviceptr start = mapped_memory(1);
    grant(start, GRANULE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    busy_unless_lawful(start, device_memory(64));
    DO(cuMemUnmap(start, GRANULE));
}

CASE(rule_6_address_is_reused_under_a_copy) {
    CUdeviceptr start = device_memory(64);
    CUstream stream = busy_unless_lawful(start, device_memory(64));
    DO(cuMemFreeAsync(start, NULL));
    DO(cuStreamSynchronize(NULL));
    EQUAL(device_memory(64), start);
    DO(cuStreamSynchronize(stream));
}

CASE(rule_7_event_of_another_context) {
    CUevent event = new_event();
    use_device(wrong);
    DO(cuEventRecord(event, new_stream()));
}

CASE(rule_7_kernel_of_another_context) {
    CUfunction add = add_kernel();
    use_device(wrong);
    DO(add_one(add, device_memory(64), 16, new_stream()));
}

CASE(rule_8_destroyed_stream) {
    CUstream stream = new_stream();
    if (wrong) DO(cuStreamDestroy(stream));
    new_stream();
    DO(cuStreamSynchronize(stream));
}

CASE(rule_8_event_of_a_reset_context) {
    CUevent event = new_event();
    DO(cuDevicePrimaryCtxReset(wrong ? 0 : 1));
    use_device(0);
    DO(cuEventQuery(event));
}

CASE(rule_8_kernel_of_an_unloaded_module) {
    CUmodule module;
    CUfunction add = add_kernel();
    DO(cuModuleLoadData(&module, ""));
    DO(cuModuleGetFunction(&add, module, "add"));
    if (wrong) DO(cuModuleUnload(module));
    DO(add_one(add, device_memory(64), 16, NULL));
}

CASE(rule_8_destroyed_pool) {
    CUmemPoolProps where = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemoryPool pool;
    DO(cuMemPoolCreate(&pool, &where));
    if (wrong) DO(cuMemPoolDestroy(pool));
    DO(cuMemAllocFromPoolAsync(&(CUdeviceptr){0}, 64, pool, NULL));
}

CASE(rule_8_released_memory_handle) {
    CUmemGenericAllocationHandle handle;
    DO(cuMemRetainAllocationHandle(&handle, (void *)mapped_memory(1)));
    if (wrong) DO(cuMemRelease(handle));
    DO(cuMemRelease(handle));
}

static volatile uint32_t released;

CASE(rule_9_free_while_a_kernel_is_parked) {
    CUdeviceptr start = device_memory(64);
    DO(canele_emulator_park(new_stream(), &released));
    released = !wrong;
    DO(cuMemFree(start));
}

CASE(rule_9_module_load_while_a_kernel_is_parked) {
    DO(canele_emulator_park(new_stream(), &released));
    released = !wrong;
    add_kernel();
}

static CUstream copy_beside_a_parked_kernel(void) {
    CUstream stream;
    DO(cuStreamCreate(&stream, wrong ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING));
    DO(canele_emulator_park(NULL, &released));
    DO(cuMemcpyDtoHAsync(pinned_memory(64), device_memory(64), 64, stream));
    return stream;
}

CASE(rule_9_wait_behind_a_parked_kernel) { DO(cuStreamSynchronize(copy_beside_a_parked_kernel())); }

CASE(rule_9_poll_behind_a_parked_kernel) {
    CUstream stream = copy_beside_a_parked_kernel();
    while (cuStreamQuery(stream) == CUDA_ERROR_NOT_READY) usleep(100);
}

static void callback(void *called) {
    if (wrong) cuCtxSynchronize();
    *(bool *)called = true;
}

CASE(rule_10_callback_calls_the_driver) {
    bool called = false;
    DO(cuLaunchHostFunc(NULL, callback, &called));
    DO(cuCtxSynchronize());
    CHECK(called);
}

static void curious_twin(const struct canele_emulator_launch *launch) {
    if (wrong) COUNTER("calls");
    add_twin(launch);
}

CASE(rule_10_twin_reads_a_counter) {
    DO(canele_emulator_register_kernel("curious", curious_twin, (size_t[]){4, 8, 8}, 3));
    DO(add_one(kernel_named("curious"), device_memory(4), 1, NULL));
    DO(cuCtxSynchronize());
}

CASE(rule_11_double_free) {
    CUdeviceptr start = device_memory(64);
    if (wrong) DO(cuMemFreeAsync(start, new_stream()));
    DO(cuMemFree(start));
}

CASE(rule_11_free_of_an_inner_address) { DO(cuMemFree(device_memory(64) + wrong)); }

CASE(rule_11_free_of_another_kind) {
    CUdeviceptr start = device_memory(64);
    DO(wrong ? cuMemFreeHost((void *)start) : cuMemFree(start));
}

#ifndef ON_HIP /* where every thread has a device */
static void *copy_in_a_new_thread(void *start) {
    if (!wrong) use_device(0);
    EQUAL(byte_at((CUdeviceptr)start), POISON);
    return NULL;
}

CASE(rule_12_copy_in_a_new_thread) {
    pthread_t thread;
    DO(pthread_create(&thread, NULL, copy_in_a_new_thread, (void *)device_memory(64)));
    DO(pthread_join(thread, NULL));
}

CASE(rule_12_launch_after_a_pop) {
    CUfunction add = add_kernel();
    CUdeviceptr start = device_memory(64);
    CUstream stream = new_stream();
    if (wrong) DO(cuCtxPopCurrent(NULL));
    DO(add_one(add, start, 16, stream));
}
#endif

static uint64_t allocation_at(CUdeviceptr start) { return canele_emulator_nic_find(start, 1).allocation; }

CASE(rule_13_range_past_the_end) {
    EQUAL(canele_emulator_nic_find(device_memory(64) + 32, 32 + wrong).kind, CANELE_EMULATOR_DEVICE);
    EQUAL(canele_emulator_nic_find((uintptr_t)pinned_memory(64), 64).kind, CANELE_EMULATOR_HOST);
}

CASE(rule_13_managed_memory) {
    CUdeviceptr managed;
    DO(cuMemAllocManaged(&managed, 64, CU_MEM_ATTACH_GLOBAL));
    EQUAL(canele_emulator_nic_find(managed, 64).kind, CANELE_EMULATOR_MANAGED);
    if (wrong) canele_emulator_nic_write(allocation_at(managed), managed, "x", 1);
}

CASE(rule_13_address_allocated_again) {
    CUdeviceptr start = device_memory(64);
    uint64_t first = allocation_at(start);
    DO(cuMemFree(start));
    EQUAL(device_memory(64), start);
    canele_emulator_nic_write(wrong ? first : allocation_at(start), start + 1, "xy", 2);
    EQUAL(byte_at(start + 2), 'y');
    EQUAL(COUNTER("nic.to_device"), 2);
    EQUAL(COUNTER("staged.to_host"), 1);
    EQUAL(COUNTER("staged.to_device"), 0);
}

CASE(rule_13_read_of_a_row_under_a_memset) {
    CUdeviceptr start = device_memory(64);
    unsigned char between[8];
    DO(cuMemsetD2D8Async(start, 16, 7, 8, 4, new_stream()));
    canele_emulator_nic_read(allocation_at(start), start + 24 + wrong, between, sizeof between);
    EQUAL(between[7], POISON);
    EQUAL(COUNTER("nic.from_device"), sizeof between);
}

CASE(rule_13_write_under_a_copy_that_reads) {
    CUdeviceptr start = device_memory(64);
    DO(cuMemcpyDtoHAsync(pinned_memory(64), start, 64, new_stream()));
    (wrong ? canele_emulator_nic_write(allocation_at(start), start, NULL, 64)
           : canele_emulator_nic_read(allocation_at(start), start, NULL, 64));
}

CASE(rule_13_read_ahead_of_a_kernel) {
    CUdeviceptr start = device_memory(64);
    DO(add_one(add_kernel(), start, 8, new_stream()));
    canele_emulator_nic_read(allocation_at(start), start + 32 - 4 * wrong, NULL, 32);
    DO(cuCtxSynchronize());
}

CASE(rule_13_write_ahead_of_a_kernel) {
    CUdeviceptr start = device_memory(64);
    CUfunction add = add_kernel();
    if (wrong) DO(add_one(add, start, 8, new_stream()));
    canele_emulator_nic_write(allocation_at(start), start, "x", 1);
    DO(add_one(add, start, 8, new_stream()));
    DO(cuCtxSynchronize());
    EQUAL(byte_at(start), 'y');
}
