/* What small device messages cost, with GDRCopy and without. For two ranks, on the emulator. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>

#include "gpu_check.h"

/* After WARM_UP messages, GDRCopy has mapped a buffer's pages. */
enum { WARM_UP = 260, ROUNDS = 40, PAGE = 64 * KIB };

/* Where Canelé is loaded, while its allocations are counted. The emulator makes its own, for the work that it queues. */
static void *library;
static long allocations;

static void note_allocation(void *caller) {
    Dl_info found;
    allocations += library && dladdr(caller, &found) && found.dli_fbase == library;
}

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
#define NOTING(call) (note_allocation(__builtin_return_address(0)), call)
void *malloc(size_t bytes) { return NOTING(__libc_malloc(bytes)); }
void *calloc(size_t count, size_t bytes) { return NOTING(__libc_calloc(count, bytes)); }
void *realloc(void *old, size_t bytes) { return NOTING(__libc_realloc(old, bytes)); }

/* Sends from rank 0 to rank 1, each time to a receive that is posted. */
static void repeat(struct end end, int rounds) {
    for (int round = 0; round < rounds; round++) {
        MPI_Request request = MPI_REQUEST_NULL;
        if (rank == 1) MPI_Irecv(end.start, 1, end.type, 0, 0, WORLD, &request);
        MPI_Barrier(WORLD);
        if (rank == 0) send(end);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void carry(struct end end, int seed, int rounds) {
    if (rank == 0) load(end, seed);
    else wipe(end);
    repeat(end, rounds);
    verify(end, seed);
}

/* Leaves the counters at what ROUNDS warm messages cost. */
static void measure(struct end end) {
    carry(end, 1, WARM_UP);
    if (rank == 0) load(end, 2);
    canele_emulator_reset_counters();
    repeat(end, ROUNDS);
}

/* Each message costs one query of its buffer, one copy or launch, and one event. To get at the context costs three
 * calls more, once for those and once for each look at the event. For managed memory, one more tells that the
 * context has not been reset. */
static void costs_one_operation(enum kind kind, enum shape shape, int count) {
    enum { TO_ENTER = 3 };
    struct end end = end_of(kind, shape, count);
    measure(end);
    int64_t looks = counter("cuEventQuery"), queries = counter("cuPointerGetAttributes");
    CHECK(counter(end.shape == DENSE ? "copies" : "launches") == ROUNDS && counter("cuEventRecord") == ROUNDS);
    CHECK(queries == ROUNDS || kind == MANAGED);
    AT_MOST("calls", ROUNDS * (3 + TO_ENTER + (kind == MANAGED)) + looks * (1 + TO_ENTER));
    verify(end, 2);
}

static void costs_one_query(struct end end) {
    measure(end);
    CHECK(counter("calls") == ROUNDS && counter("cuPointerGetAttributes") == ROUNDS);
    CHECK(counter(rank ? "nic.to_device" : "nic.from_device") == ROUNDS * end.count * (int)sizeof(int));
    verify(end, 2);
}

static void without_gdrcopy(void) {
    use_device(0);
    for (enum shape shape = DENSE; shape < SHAPES; shape++) {
        costs_one_operation(DEVICE, shape, 10);
        costs_one_operation(MANAGED, shape, 4 * KIB);
    }
}

static void nothing_is_allocated(void) {
    Dl_info found;
    use_device(0);
    CHECK(dladdr(dlsym(RTLD_DEFAULT, "PMPI_Send"), &found));
    library = found.dli_fbase;
    for (enum shape shape = DENSE; shape < SHAPES; shape++) {
        struct end end = end_of(DEVICE, shape, shape % 2 ? 10 : 4 * KIB);
        carry(end, 1, WARM_UP);
        long before = allocations;
        repeat(end, 10 * ROUNDS);
        /* Queues grow at first, at moments that depend on which rank is ahead. */
        CHECK(before > 0 && allocations - before < ROUNDS / 2);
    }
}

/* Reads are worth it up to 2 KiB, and writes for any eager message. */
static void with_gdrcopy(void) {
    use_device(0);
    costs_one_query(end_of(DEVICE, DENSE, 1));
    costs_one_query(end_of(DEVICE, DENSE, KIB / 2));
    if (rank == 0) costs_one_operation(DEVICE, DENSE, KIB / 2 + 1);
    else costs_one_query(end_of(DEVICE, DENSE, KIB / 2 + 1));
    costs_one_operation(DEVICE, VECTOR, 10);
    costs_one_operation(MANAGED, DENSE, 10);
}

static void a_message_lies_across_two_pages(void) {
    use_device(0);
    struct end end = end_of(DEVICE, DENSE, 100);
    uintptr_t start = (uintptr_t)allocate(DEVICE, PAGE);
    for (int before = 0; before < 3 * 52; before += 52) {
        end.start = (int *)((start / PAGE + 2) * PAGE - before);
        costs_one_query(end);
    }
}

static void pool_and_mapped_memory_is_never_pinned(void) {
    use_device(0);
    for (enum kind kind = POOL; kind <= MAPPED; kind++) {
        measure(end_of(kind, DENSE, 10));
        CHECK(counter("nic.from_device") + counter("nic.to_device") == 0 && counter("copies") == ROUNDS);
    }
}

static void a_reused_address_is_new_memory(void) {
    use_device(0);
    int *first = NULL;
    for (int round = 0; round < 5; round++) {
        struct end end = end_of(DEVICE, DENSE, 10);
        CHECK(!first || end.start == first);
        first = end.start;
        costs_one_query(end);
        CU(cuMemFree((CUdeviceptr)end.start));
    }
}

/* For an emulator that lets 64 pages be pinned. */
static void more_pages_than_stay_mapped(void) {
    enum { PAGES = 70 };
    use_device(0);
    struct end end = end_of(DEVICE, DENSE, 1);
    end.start = allocate(DEVICE, PAGES * PAGE / sizeof(int));
    canele_emulator_reset_counters();
    for (int page = 0; page < PAGES; page++, end.start += PAGE / sizeof(int)) carry(end, page, WARM_UP);
    CHECK(counter(rank ? "nic.to_device" : "nic.from_device") >= PAGES * (int)sizeof(int));
}

/* Whether a message at `end` goes by a mapping. */
static bool is_mapped(struct end end) {
    canele_emulator_reset_counters();
    repeat(end, 1);
    return counter("nic.from_device") + counter("nic.to_device") > 0;
}

static void cold_pages_displace_no_mapping(void) {
    enum { PAGES = 70 };
    use_device(0);
    struct end hot = end_of(DEVICE, DENSE, 1), cold = hot;
    repeat(hot, WARM_UP);
    cold.start = allocate(DEVICE, PAGES * PAGE / sizeof(int));
    for (int page = 0; page < PAGES; page++, cold.start += PAGE / sizeof(int)) CHECK(!is_mapped(cold));
    CHECK(is_mapped(hot));
}

static void mappings_hold_a_gib_of_allocations(void) {
    const int mibs[] = {600, 400, 100, 1025};
    struct end ends[4];
    use_device(0);
    for (int n = 0; n < 4; n++) {
        ends[n] = end_of(DEVICE, DENSE, 1);
        ends[n].start = allocate(DEVICE, mibs[n] * (MIB / sizeof(int)));
        repeat(ends[n], WARM_UP);
    }
    CHECK(!is_mapped(ends[0]) && is_mapped(ends[1]) && is_mapped(ends[2]) && !is_mapped(ends[3]));
}

MAIN(CASE(without_gdrcopy), CASE(nothing_is_allocated), CASE(with_gdrcopy), CASE(a_message_lies_across_two_pages),
     CASE(pool_and_mapped_memory_is_never_pinned), CASE(a_reused_address_is_new_memory),
     CASE(more_pages_than_stay_mapped), CASE(cold_pages_displace_no_mapping), CASE(mappings_hold_a_gib_of_allocations))
