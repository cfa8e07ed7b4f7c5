/* Reductions of device memory give the bits that those of host memory do. Unless BY_HOST is in the environment,
 * no byte of a large collective may pass through the host. */
#include <stdint.h>

#include "gpu_check.h"
#include "mpi_forms.h"

/* ---- Awkward numbers ---- */

/* A number of so many bytes. A float has that many `digits` after the point; an integer has none. */
struct format {
    int size, digits;
};

#define INTEGER(size) {size, 0}
#define HALF {2, 10}
#define SINGLE {4, 23}
#define DOUBLE {8, 52}

enum { AWKWARD = 32 };

static uint64_t dice;

static uint64_t roll(void) {
    uint64_t mixed = dice += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
}

static uint64_t awkward(struct format format, int index) {
    uint64_t sign = 1ull << (8 * format.size - 1), least_normal = 1ull << format.digits;
    uint64_t infinity = sign - least_normal, one = infinity >> 1 & infinity, root = 1ull << 4 * format.size;
    uint64_t floats[AWKWARD / 2] = {
        0, 1, 3, least_normal - 1, least_normal, infinity - 1, infinity,
        infinity + 1, infinity + least_normal / 2, sign - 1,       /* NaNs: signalling, plain, with a payload */
        one - least_normal, one - 1, one, one + 1, one + least_normal / 2,
        one - (format.digits + 1) * least_normal};                 /* Added to 1, it is a tie. */
    uint64_t integers[AWKWARD / 2] = {
        0, 1, 2, 3, 127, 128, 255, 256, root - 1, root, root + 1, sign / 2, sign - 2, sign - 1, sign, 0x5555555555555555};
    if (format.digits) return floats[index / 2] | (index % 2 ? sign : 0);
    return index % 2 ? ~integers[index / 2] : integers[index / 2];
}

/* Some are awkward, some are any bits, and most floats are near 1, where each sum and product is rounded. */
static uint64_t any(struct format format) {
    uint64_t sign = 1ull << (8 * format.size - 1), bits = roll(), choice = roll() % 8;
    if (choice == 0) return awkward(format, bits % AWKWARD);
    if (choice == 1 || !format.digits) return bits;
    uint64_t least_normal = 1ull << format.digits, infinity = sign - least_normal;
    return (bits & sign) | ((infinity >> 1 & infinity) - 2 * least_normal + bits % (4 * least_normal));
}

/* ---- Every operation on every type ---- */

enum { ORDER = 0x3, ARITHMETIC = 0xc, LOGIC = 0x70, BITS = 0x380, LOCATION = 0xc00, NO_GPU_HAS_IT = 0x1000 };
enum { OF_REALS = ORDER | ARITHMETIC, OF_INTEGERS = OF_REALS | LOGIC | BITS };

#define NAMED(handle) handle, #handle

/* In the order of those bits. */
static const struct operation {
    MPI_Op handle;
    const char *name;
} OPERATIONS[] = {{NAMED(MPI_MAX)},  {NAMED(MPI_MIN)}, {NAMED(MPI_SUM)},  {NAMED(MPI_PROD)},
                  {NAMED(MPI_LAND)}, {NAMED(MPI_LOR)}, {NAMED(MPI_LXOR)}, {NAMED(MPI_BAND)},
                  {NAMED(MPI_BOR)},  {NAMED(MPI_BXOR)}, {NAMED(MPI_MAXLOC)}, {NAMED(MPI_MINLOC)}};

/* One for each way of computing. Every other predefined type is one of these by another name. */
static const struct type {
    MPI_Datatype handle;
    const char *name;
    int operations;
    struct format first, second;
} TYPES[] = {
    {NAMED(MPI_BYTE), BITS, INTEGER(1), {0}},
    {NAMED(MPI_C_BOOL), LOGIC, INTEGER(1), {0}},
    {NAMED(MPI_LOGICAL), LOGIC, INTEGER(4), {0}},
    {NAMED(MPI_INT8_T), OF_INTEGERS, INTEGER(1), {0}},
    {NAMED(MPI_INT16_T), OF_INTEGERS, INTEGER(2), {0}},
    {NAMED(MPI_INT32_T), OF_INTEGERS, INTEGER(4), {0}},
    {NAMED(MPI_INT64_T), OF_INTEGERS, INTEGER(8), {0}},
    {NAMED(MPI_UINT8_T), OF_INTEGERS, INTEGER(1), {0}},
    {NAMED(MPI_UINT16_T), OF_INTEGERS, INTEGER(2), {0}},
    {NAMED(MPI_UINT32_T), OF_INTEGERS, INTEGER(4), {0}},
    {NAMED(MPI_UINT64_T), OF_INTEGERS, INTEGER(8), {0}},
    {NAMED(MPI_INTEGER16), OF_INTEGERS, INTEGER(8), INTEGER(8)},
    {NAMED(MPI_REAL2), OF_REALS, HALF, {0}},
    {NAMED(MPI_FLOAT), OF_REALS, SINGLE, {0}},
    {NAMED(MPI_DOUBLE), OF_REALS, DOUBLE, {0}},
    {NAMED(MPI_COMPLEX4), ARITHMETIC, HALF, HALF},
    {NAMED(MPI_C_COMPLEX), ARITHMETIC, SINGLE, SINGLE},
    {NAMED(MPI_C_DOUBLE_COMPLEX), ARITHMETIC, DOUBLE, DOUBLE},
    {NAMED(MPI_SHORT_INT), LOCATION, INTEGER(2), INTEGER(4)},
    {NAMED(MPI_2INT), LOCATION, INTEGER(4), INTEGER(4)},
    {NAMED(MPI_LONG_INT), LOCATION, INTEGER(8), INTEGER(4)},
    {NAMED(MPI_FLOAT_INT), LOCATION, SINGLE, INTEGER(4)},
    {NAMED(MPI_DOUBLE_INT), LOCATION, DOUBLE, INTEGER(4)},
    {NAMED(MPI_2REAL), LOCATION, SINGLE, SINGLE},
    {NAMED(MPI_2DOUBLE_PRECISION), LOCATION, DOUBLE, DOUBLE},
    {NAMED(MPI_REAL16), OF_REALS | NO_GPU_HAS_IT, INTEGER(8), DOUBLE},
    {NAMED(MPI_LONG_DOUBLE), ARITHMETIC | NO_GPU_HAS_IT, INTEGER(8), INTEGER(2)},
};

static const struct type *type_called(const char *name) {
    const struct type *type = TYPES;
    while (strcmp(type->name, name)) type++;
    return type;
}

static size_t extent_of(MPI_Datatype type) {
    MPI_Aint lower, extent;
    MPI_Type_get_extent(type, &lower, &extent);
    return extent;
}

/* Elements in host memory. With a `step` of 1 in one operand and AWKWARD in the other, each awkward number meets
 * every other, first as a first number and then as a second. A `step` of 0 leaves all to chance. */
static char *elements(const struct type *type, int count, int step) {
    size_t extent = extent_of(type->handle);
    size_t second_at = type->first.size > type->second.size ? type->first.size : type->second.size;
    char *bytes = memset(malloc(count * extent + 1), 0x5a, count * extent);
    for (int n = 0; n < count; n++) {
        int round = step ? n / (AWKWARD * AWKWARD) : -1, index = step ? n / step % AWKWARD : 0;
        uint64_t first = round == 0 ? awkward(type->first, index) : round == 1 ? 0 : any(type->first);
        memcpy(bytes + n * extent, &first, type->first.size);
        if (!type->second.size) continue;
        uint64_t second = round == 1 || round == 2 ? awkward(type->second, index) : any(type->second);
        memcpy(bytes + n * extent + second_at, &second, type->second.size);
    }
    return bytes;
}

static void *duplicate(const void *bytes, size_t size) { return memcpy(malloc(size + 1), bytes, size); }

static void expect(const void *found, const char *expected, size_t bytes, const char *what, const char *more) {
    char *seen = malloc(bytes + 1), text[256];
    copy(seen, found, bytes);
    if (memcmp(seen, expected, bytes)) {
        size_t at = 0;
        while (seen[at] == expected[at]) at++;
        snprintf(text, sizeof text, "%s, %s: byte %zu is %#hhx, not %#hhx", what, more, at, seen[at], expected[at]);
        check(0, text, __FILE__, __LINE__);
    }
    free(seen);
}

static int64_t reductions(void) { return is_emulated() ? counter("launches.canele_reduce") : 0; }

static int64_t staged_bytes(void) { return is_emulated() ? counter("staged.to_host") + counter("staged.to_device") : 0; }

/* Each pair is computed by the CPU, and then by the device: aligned, and with the operands swapped and out of line. */
static void every_operation_and_type(void) {
    enum { COUNT = 6 * AWKWARD * AWKWARD + 1, MOST = 16 * COUNT + 8 };
    use_device(rank);
    char *from = (char *)allocate(DEVICE, MOST / 4), *into = (char *)allocate(DEVICE, MOST / 4);
    for (const struct type *type = TYPES; type < TYPES + LENGTH(TYPES); type++) {
        size_t bytes = COUNT * extent_of(type->handle);
        char *operands[2] = {elements(type, COUNT, 1), elements(type, COUNT, AWKWARD)};
        for (int op = 0; op < LENGTH(OPERATIONS); op++) {
            if (!(type->operations >> op & 1)) continue;
            char *expected = duplicate(operands[1], bytes);
            MPI_Reduce_local(operands[0], expected, COUNT, type->handle, OPERATIONS[op].handle);
            for (int swap = 0; swap < 2; swap++) {
                int skew = swap << op % 3;
                copy(from + skew, operands[swap], bytes), copy(into + skew, operands[!swap], bytes);
                int64_t launched = reductions(), staged = staged_bytes();
                MPI_Reduce_local(from + skew, into + skew, COUNT, type->handle, OPERATIONS[op].handle);
                if (is_emulated() && !(type->operations & NO_GPU_HAS_IT) && !getenv("BY_HOST"))
                    CHECK(reductions() == launched + 1 && staged_bytes() - staged < KIB);
                expect(into + skew, expected, bytes, OPERATIONS[op].name, type->name);
            }
            free(expected);
        }
        free(operands[0]), free(operands[1]);
    }
}

/* ---- Collectives ---- */

enum call { ALLREDUCE, REDUCE, SCAN, EXSCAN, REDUCE_SCATTER, CALLS };
static const char *CALL_NAMES[] = {"allreduce", "reduce", "scan", "exscan", "reduce-scatter"};

static void perform(enum call call, const void *in, void *out, bool in_place, int count, MPI_Datatype type, MPI_Op op) {
    int root = ranks / 2;
    if (in_place) in = call == REDUCE && rank != root ? out : MPI_IN_PLACE;
    if (call == ALLREDUCE) COLLECTIVE(Allreduce, allreduce, in, out, count, type, op, WORLD);
    if (call == REDUCE) COLLECTIVE(Reduce, reduce, in, rank == root ? out : NULL, count, type, op, root, WORLD);
    if (call == SCAN) COLLECTIVE(Scan, scan, in, out, count, type, op, WORLD);
    if (call == EXSCAN) COLLECTIVE(Exscan, exscan, in, out, count, type, op, WORLD);
    if (call == REDUCE_SCATTER)
        COLLECTIVE(Reduce_scatter_block, reduce_scatter_block, in, out, count / ranks, type, op, WORLD);
}

/* Runs each call on the host, on the devices, and with a mixture: by turns both of a rank's buffers are on the
 * device, or one, or none. `datatype` is made of `type`, and the data spans `bytes` for each rank. */
static void compare_collectives(const struct type *type, MPI_Datatype datatype, MPI_Op op, size_t bytes) {
    int count = bytes / extent_of(datatype) * ranks, turn = 0;
    bytes = count * extent_of(datatype);
    use_device(rank);
    dice = rank * 0x1000000000;
    char *data = elements(type, bytes / extent_of(type->handle), 0), *expected = malloc(bytes);
    char *on_host[2] = {data, malloc(bytes)}, *on_device[2] = {buffer_of(data, bytes), buffer_of(data, bytes)};
    /* The first use of a layout may upload its table. */
    perform(ALLREDUCE, on_device[0], on_device[1], false, 1, datatype, op);
    for (enum call call = ALLREDUCE; call < CALLS; call++) {
        for (int in_place = 0; in_place < 2; in_place++, turn++) {
            perform(call, data, memcpy(expected, data, bytes), in_place, count, datatype, op);
            for (int mixed = 0; mixed < 2; mixed++) {
                int to_host = mixed ? (turn + 3 * rank) % 4 : 0;
                char *in = (to_host & 1 ? on_host : on_device)[0], *out = (to_host & 2 ? on_host : on_device)[1];
                copy(out, data, bytes);
                form = (turn + mixed) % FORMS;
                int64_t staged = staged_bytes();
                perform(call, in, out, in_place, count, datatype, op);
                if (!mixed && !getenv("BY_HOST")) CHECK(staged_bytes() == staged);
                expect(out, expected, bytes, CALL_NAMES[call], in_place ? "in place" : "apart");
            }
        }
    }
    expect(on_device[0], data, bytes, "the input", type->name);
    free(data), free(expected), free(on_host[1]);
}

/* Six segments, so that some share a lane. */
static void sums_in_segments(void) { compare_collectives(type_called("MPI_DOUBLE"), MPI_DOUBLE, MPI_SUM, 1400 * KIB); }

static void maxima_in_one_segment(void) { compare_collectives(type_called("MPI_FLOAT"), MPI_FLOAT, MPI_MAX, 72 * KIB); }

static void pairs_with_padding(void) {
    compare_collectives(type_called("MPI_DOUBLE_INT"), MPI_DOUBLE_INT, MPI_MINLOC, 400 * KIB);
}

static void a_derived_type(void) {
    MPI_Datatype vector;
    MPI_Type_vector(3, 2, 3, MPI_C_COMPLEX, &vector);
    compare_collectives(type_called("MPI_C_COMPLEX"), committed(vector), MPI_PROD, 128 * KIB);
}

static void an_allreduce_of_64_mib(void) {
    enum { INTS = 16 * MIB };
    use_device(rank);
    int *in = allocate(DEVICE, INTS), *out = allocate(DEVICE, INTS);
    FILL(in, INTS, i + rank);
    if (is_emulated()) canele_emulator_reset_counters();
    MPI_Allreduce(in, out, INTS / 2, MPI_INT64_T, MPI_SUM, WORLD);
    AT_MOST("staged.to_host", 0), AT_MOST("staged.to_device", 0);
    /* One segment at a time would have a copy from each other rank under way, or a kernel for each. */
    CHECK(!is_emulated() || (reductions() > 0 && counter("in_flight.peak") > ranks));
    HOLDS(out, INTS, ranks * i + ranks * (ranks - 1) / 2);
    CU(cuMemFree((CUdeviceptr)in));
    CU(cuMemFree((CUdeviceptr)out));
}

static void a_warm_collective_makes_nothing(void) {
    enum { INTS = 400 * KIB };
    use_device(rank);
    int *data = allocate(DEVICE, INTS);
    FILL(data, INTS, i == rank);
    for (int round = 0; round < 1 + FORMS; round++) {
        if (round == 1 && is_emulated()) canele_emulator_reset_counters();
        form = round % FORMS;
        COLLECTIVE(Allreduce, allreduce, MPI_IN_PLACE, data, INTS, MPI_INT, MPI_BOR, WORLD);
    }
    AT_MOST("allocations", 0), AT_MOST("registrations", 0), AT_MOST("streams", 0), AT_MOST("modules", 0);
    AT_MOST("cuMemFree", 0);
    HOLDS(data, INTS, i < ranks);
}

/* The first reduction takes its scratch, its stream and its mappings meanwhile. */
static void a_kernel_awaits_the_reduction(void) {
    enum { INTS = 400 * KIB };
    use_device(rank);
    int *data = allocate(DEVICE, INTS);
    volatile uint32_t *release = (uint32_t *)allocate(PINNED, 1);
    FILL(data, INTS, i + rank);
    MPI_Bcast(data, 1, MPI_INT, ranks - 1, WORLD);
    *release = 0;
    CU(park(NULL, release));
    MPI_Allreduce(MPI_IN_PLACE, data, INTS, MPI_INT, MPI_MAX, WORLD);
    *release = 1;
    HOLDS(data, INTS, i + ranks - 1);
}

static void several_are_under_way_and_start_again(void) {
    enum { REQUESTS = 3, INTS = 300 * KIB };
    int *data[REQUESTS];
    MPI_Request requests[REQUESTS];
    use_device(rank);
    for (int n = 0; n < REQUESTS; n++) {
        data[n] = allocate(DEVICE, INTS);
        MPI_Allreduce_init(MPI_IN_PLACE, data[n], INTS, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[n]);
    }
    for (int round = 0; round < 2; round++) {
        for (int n = 0; n < REQUESTS; n++) FILL(data[n], INTS, i * n + rank + round);
        for (int n = 0; n < REQUESTS; n++) MPI_Start(&requests[(n + rank) % REQUESTS]);
        MPI_Waitall(REQUESTS, requests, MPI_STATUSES_IGNORE);
        for (int n = 0; n < REQUESTS; n++) HOLDS(data[n], INTS, ranks * (i * n + round) + ranks * (ranks - 1) / 2);
    }
    for (int n = 0; n < REQUESTS; n++) MPI_Request_free(&requests[n]);
}

/* With five ranks or more, a sparse broadcast is packed in order to be cut. */
static void data_that_is_only_moved_stays_on_the_device(void) {
    enum { PART = 12 * KIB };
    use_device(rank);
    struct end sparse = end_of(DEVICE, VECTOR, ranks * PART);
    int *parts = allocate(DEVICE, ranks * PART);
    for (form = BLOCKING; form < FORMS; form++) {
        load(sparse, form + rank);
        FILL(parts, ranks * PART, rank * MIB + i);
        int64_t staged = staged_bytes();
        COLLECTIVE(Bcast, bcast, sparse.start, 1, sparse.type, 1, WORLD);
        COLLECTIVE(Alltoall, alltoall, MPI_IN_PLACE, 0, MPI_INT, parts, PART, MPI_INT, WORLD);
        CHECK(getenv("BY_HOST") || staged_bytes() == staged);
        verify(sparse, form + 1);
        HOLDS(parts, ranks * PART, i / PART * MIB + rank * PART + i % PART);
    }
}

static void a_window_accumulates_on_its_device(void) {
    enum { INTS = 20 * KIB };
    MPI_Win window;
    use_device(rank);
    struct end own = end_of(DEVICE, DENSE, INTS);
    int *memory = allocate(DEVICE, 2 * INTS);
    FILL(own.start, INTS, i + rank);
    FILL(memory, 2 * INTS, 7);
    MPI_Win_create(memory, 2 * INTS * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &window);
    int64_t launched = reductions();
    MPI_Win_fence(0, window);
    MPI_Accumulate(own.start, INTS, MPI_INT, next, 0, 1, type_of(VECTOR, INTS), MPI_SUM, window);
    MPI_Accumulate(own.start, INTS, MPI_INT, rank, 0, INTS, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    CHECK(!is_emulated() || getenv("BY_HOST") || reductions() >= launched + 2);
    HOLDS(memory, 2 * INTS, 7 + (i % 2 ? 0 : i / 2 + previous) + (i < INTS ? i + rank : 0));
    MPI_Win_free(&window);
}

/* For the emulator. Rank 0's device fails, and every rank depends on it. */
static void a_failure_reaches_every_rank(void) {
    enum { INTS = 800 * KIB };
    use_device(rank);
    int *data = allocate(DEVICE, INTS);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int fails = 1; fails >= 0; fails--) {
        FILL(data, INTS, i + rank);
        MPI_Bcast(data, 1, MPI_INT, ranks - 1, WORLD);
        if (rank == 0) canele_emulator_fail("cuEventRecord", fails ? CUDA_ERROR_OUT_OF_MEMORY : 0);
        int code = MPI_Allreduce(MPI_IN_PLACE, data, INTS, MPI_INT, MPI_MAX, WORLD);
        if (rank == 0) canele_emulator_fail("cuEventRecord", 0);
        CHECK((code != MPI_SUCCESS) == fails);
        AT_MOST("in_flight", 0);
    }
    HOLDS(data, INTS, i + ranks - 1);
    FAILS(MPI_ERR_ARG, MPI_Allreduce(MPI_IN_PLACE, data + 1, 4 * INTS, MPI_INT, MPI_MAX, WORLD));
}

/* By then the communicator has a board. */
static void a_failure_spoils_one_of_many_short_reductions(void) {
    enum { INTS = 8, FAILING = 30 };
    use_device(rank);
    int *data = allocate(DEVICE, INTS);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int call = 0; call < FAILING + 5; call++) {
        FILL(data, INTS, call + i + rank);
        if (rank == 0 && call == FAILING) canele_emulator_fail("cuEventRecord", CUDA_ERROR_OUT_OF_MEMORY);
        int code = MPI_Allreduce(MPI_IN_PLACE, data, INTS, MPI_INT, MPI_MAX, WORLD);
        canele_emulator_fail("cuEventRecord", 0);
        CHECK((code != MPI_SUCCESS) == (call == FAILING));
        if (call != FAILING) HOLDS(data, INTS, call + i + ranks - 1);
    }
}

MAIN(CASE(every_operation_and_type), CASE(sums_in_segments), CASE(maxima_in_one_segment), CASE(pairs_with_padding),
     CASE(a_derived_type), CASE(an_allreduce_of_64_mib), CASE(a_warm_collective_makes_nothing),
     CASE(a_kernel_awaits_the_reduction), CASE(several_are_under_way_and_start_again),
     CASE(data_that_is_only_moved_stays_on_the_device), CASE(a_window_accumulates_on_its_device),
     CASE(a_failure_reaches_every_rank), CASE(a_failure_spoils_one_of_many_short_reductions))
