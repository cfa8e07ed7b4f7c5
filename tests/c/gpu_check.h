/* What the tests of device memory share. They call the driver itself, and read the emulator's counters. */
#include "../../gpu/emulator/tests/c/any_driver.h"
#include "mpi_check.h"

#define CU(call) CHECK((call) == CUDA_SUCCESS)
#define AT_MOST(name, most) at_most(name, most, __FILE__, __LINE__)

enum { KIB = 1 << 10, MIB = 1 << 20 };

static inline int64_t counter(const char *name) {
    int64_t value = canele_emulator_counter(name);
    CHECK(value >= 0);
    return value;
}

/* A real driver has no counters. */
static inline void at_most(const char *name, int64_t most, const char *file, int line) {
    char what[128];
    if (!is_emulated()) return;
    snprintf(what, sizeof what, "%s is %ld, over %ld", name, (long)counter(name), (long)most);
    check(counter(name) <= most, what, file, line);
}

/* Starts the driver, and makes the device's primary context current. A lone device stands for any. */
static inline CUcontext use_device(int device) {
    CUcontext context;
    int devices;
    CU(cuInit(0));
    CU(cuDeviceGetCount(&devices));
    CU(cuDevicePrimaryCtxRetain(&context, device % devices));
    CU(cuCtxSetCurrent(context));
    return context;
}

static inline CUcontext current_context(void) {
    CUcontext context;
    CU(cuCtxGetCurrent(&context));
    return context;
}

enum kind { HEAP, PINNED, DEVICE, MANAGED, POOL, MAPPED, KINDS };

/* Memory of device 0, in segments of 2 MiB. */
static inline CUdeviceptr map(size_t bytes) {
    size_t segment = 2 * MIB, size = (bytes + segment - 1) / segment * segment;
    CUmemLocation location = {.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
    CUdeviceptr start;
    CU(cuMemAddressReserve(&start, size, 0, 0, 0));
    for (size_t offset = 0; offset < size; offset += segment) {
        CUmemGenericAllocationHandle handle;
        CU(cuMemCreate(&handle, segment, &properties, 0));
        CU(cuMemMap(start + offset, segment, 0, handle, 0));
    }
    CU(cuMemSetAccess(start, size, &(CUmemAccessDesc){location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}, 1));
    return start;
}

/* Room for `count` ints in the current context. */
static inline int *allocate(enum kind kind, int count) {
    size_t bytes = count * sizeof(int);
    void *host = kind == HEAP ? malloc(bytes) : NULL;
    CUdeviceptr device = kind == MAPPED ? map(bytes) : 0;
    if (kind == PINNED) CU(cuMemAllocHost(&host, bytes));
    if (kind == DEVICE) CU(cuMemAlloc(&device, bytes));
    if (kind == MANAGED) CU(cuMemAllocManaged(&device, bytes, CU_MEM_ATTACH_GLOBAL));
    if (kind == POOL) CU(cuMemAllocAsync(&device, bytes, NULL));
    return host ? host : (void *)device;
}

/* Sets the int at each index `i` of a buffer to `value`. */
#define FILL(buffer, count, value)                              \
    do {                                                        \
        int count_ = (count), *host_ = calloc(count_ + 1, 4);   \
        for (int i = 0; i < count_; i++) host_[i] = (value);    \
        copy(buffer, host_, count_ * sizeof(int));              \
        free(host_);                                            \
    } while (0)

/* Shapes of ints: side by side, at the even indices in two ways, and on no grid. */
enum shape { DENSE, VECTOR, SUBARRAY, LISTED, SHAPES };

/* The index of a shape's `n`th int: below 3n + 2, and rising. */
static inline int place(enum shape shape, int n) {
    return shape == DENSE ? n : shape == LISTED ? 3 * n + (__builtin_popcount(n) & 1) : 2 * n;
}

/* Which of a shape's `count` ints is at `index`, or -1. */
static inline int which(enum shape shape, int count, int index) {
    int n = index / (shape == DENSE ? 1 : shape == LISTED ? 3 : 2);
    return n < count && place(shape, n) == index ? n : -1;
}

/* The ints that a buffer of that shape needs, with some to spare at its end. */
static inline int room(enum shape shape, int count) { return place(shape, count) + 1; }

static inline MPI_Datatype type_of(enum shape shape, int count) {
    MPI_Datatype type;
    if (shape == DENSE) MPI_Type_contiguous(count, MPI_INT, &type);
    if (shape == VECTOR) MPI_Type_vector(count, 1, 2, MPI_INT, &type);
    if (shape == SUBARRAY)
        MPI_Type_create_subarray(2, (int[]){count, 2}, (int[]){count, 1}, (int[]){0, 0}, MPI_ORDER_C, MPI_INT, &type);
    if (shape == LISTED) {
        int *places = malloc(count * sizeof(int));
        for (int n = 0; n < count; n++) places[n] = place(shape, n);
        MPI_Type_create_indexed_block(count, 1, places, MPI_INT, &type);
        free(places);
    }
    return committed(type);
}

/* One end of a message of `count` ints. */
struct end {
    int *start, count;
    enum shape shape;
    MPI_Datatype type;
};

static inline struct end end_of(enum kind kind, enum shape shape, int count) {
    return (struct end){allocate(kind, room(shape, count)), count, shape, type_of(shape, count)};
}

/* The `n`th int of the message that `seed` stands for. What lies between the ints is -1. */
static inline int content(int seed, int n) { return n < 0 ? -1 : (int)((unsigned)seed * 40503001u + n) & 0x7fffffff; }

static inline void load(struct end end, int seed) {
    FILL(end.start, room(end.shape, end.count), content(seed, which(end.shape, end.count, i)));
}

static inline void wipe(struct end end) { FILL(end.start, room(end.shape, end.count), -1); }

static inline void verify(struct end end, int seed) {
    HOLDS(end.start, room(end.shape, end.count), content(seed, which(end.shape, end.count, i)));
}

static inline void send(struct end end) { MPI_Send(end.start, 1, end.type, next, 0, WORLD); }

static inline void receive(struct end end) { MPI_Recv(end.start, 1, end.type, previous, 0, WORLD, MPI_STATUS_IGNORE); }

/* Sends to the next rank and receives from the previous one. */
static inline void post(struct end out, struct end in, int tag, MPI_Request requests[2]) {
    MPI_Irecv(in.start, 1, in.type, previous, tag, WORLD, &requests[0]);
    MPI_Isend(out.start, 1, out.type, next, tag, WORLD, &requests[1]);
}

static inline void shift(struct end out, struct end in) {
    MPI_Sendrecv(out.start, 1, out.type, next, 0, in.start, 1, in.type, previous, 0, WORLD, MPI_STATUS_IGNORE);
}

static inline void shift_and_verify(struct end out, struct end in, int seed) {
    load(out, seed + rank);
    wipe(in);
    shift(out, in);
    verify(in, seed + previous);
}
