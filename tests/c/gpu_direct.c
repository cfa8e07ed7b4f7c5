/* Long device messages over a network, as the emulator counts them. For two ranks. With STAGED in the
 * environment every byte must pass through host memory, and without it none may. */
#include "gpu_check.h"

/* Counts of ints. Even in brief, a long message takes more blocks than may be in flight. */
#define LONG (getenv("TEST_BRIEF") ? MIB / 2 : 16 * MIB)
#define SHORT (getenv("TEST_BRIEF") ? MIB / 8 + 3 : MIB + 3)

static int is_staged(void) { return getenv("STAGED") != NULL; }

/* Sends `bytes` from rank 0 to rank 1, and leaves the counters at what that cost. */
static void cross(void *start, MPI_Datatype type, int64_t bytes) {
    MPI_Barrier(WORLD);
    canele_emulator_reset_counters();
    if (rank == 0) MPI_Send(start, 1, type, 1, 0, WORLD);
    else MPI_Recv(start, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(counter(rank ? "staged.to_device" : "staged.to_host") == (is_staged() ? bytes : 0));
    CHECK(counter(rank ? "staged.to_host" : "staged.to_device") == 0);
    CHECK(counter(rank ? "nic.to_device" : "nic.from_device") == (is_staged() ? 0 : bytes));
}

static void carry(struct end end, int seed) {
    if (rank == 0) load(end, seed);
    else wipe(end);
    cross(end.start, end.type, end.count * sizeof(int));
    int64_t work = counter("launches") + counter("copies");
    CHECK(work <= end.count / (16 * KIB));
    verify(end, seed);
}

static void contiguous(void) {
    use_device(getenv("DEVICE_FIRST") ? 0 : rank);
    carry(end_of(DEVICE, DENSE, LONG), 1);
}

static void sparse(void) {
    use_device(getenv("DEVICE_FIRST") ? 0 : rank);
    carry(end_of(DEVICE, VECTOR, LONG), 2);
}

static void unlike_ends(void) {
    use_device(0);
    for (int packer = 0; packer < 2; packer++) carry(end_of(DEVICE, rank == packer ? VECTOR : DENSE, SHORT), 3);
}

/* A network is not given such memory, so it is copied to a block on its device. */
static void pool_and_mapped_memory(void) {
    use_device(0);
    for (enum kind kind = POOL; kind <= MAPPED; kind++) carry(end_of(kind, DENSE, SHORT), 4);
}

/* Each end has its own uneven blocks, of 16 KiB on average, with a gap of one int after each. */
static void dense_blocks_go_as_they_lie(void) {
    enum { BLOCKS = 64, MEAN = 4 * KIB, COUNT = BLOCKS * MEAN };
    use_device(0);
    int lens[BLOCKS], places[BLOCKS], *message = malloc((COUNT + BLOCKS) * sizeof(int)), done = 0;
    for (int n = 0; n < BLOCKS; n++) {
        int swing = (n / 2 * 977 + rank * 1500) % MEAN;
        lens[n] = n % 2 ? MEAN + swing : MEAN - swing, places[n] = done + n;
        for (int i = 0; i <= lens[n]; i++) message[places[n] + i] = i < lens[n] ? done + i : -1;
        done += lens[n];
    }
    MPI_Datatype type;
    MPI_Type_indexed(BLOCKS, lens, places, MPI_INT, &type);
    type = committed(type);
    int *start = allocate(DEVICE, COUNT + BLOCKS);
    /* Where a kernel packs them, a first message uploads their table. */
    if (is_staged() && rank == 0) MPI_Send(start, 1, type, 1, 0, WORLD);
    if (is_staged() && rank == 1) MPI_Recv(start, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
    FILL(start, COUNT + BLOCKS, rank ? -1 : message[i]);
    cross(start, type, COUNT * sizeof(int));
    CHECK((counter("launches") + counter("copies") > 0) == is_staged());
    HOLDS(start, COUNT + BLOCKS, message[i]);
    free(message);
}

static void a_reused_address_is_new_memory(void) {
    use_device(0);
    int *first = NULL;
    for (int seed = 0; seed < 3; seed++) {
        struct end end = end_of(DEVICE, DENSE, SHORT);
        CHECK(!first || end.start == first);
        first = end.start;
        carry(end, seed);
        CU(cuMemFree((CUdeviceptr)end.start));
    }
}

static void a_failed_kernel_is_an_error_and_never_data(void) {
    use_device(0);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    struct end end = end_of(DEVICE, VECTOR, SHORT);
    for (int failing = 0; failing < 2; failing++) {
        if (rank == failing) CU(canele_emulator_fail("cuLaunchKernel", CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES));
        if (rank == 0) CHECK((MPI_Send(end.start, 1, end.type, 1, 0, WORLD) != MPI_SUCCESS) == (failing == 0));
        else CHECK(MPI_Recv(end.start, 1, end.type, 0, 0, WORLD, MPI_STATUS_IGNORE) != MPI_SUCCESS);
        CU(canele_emulator_fail("cuLaunchKernel", 0));
        carry(end, failing);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

/* More than there are blocks for, in both directions at once, and received in the opposite order. */
static void a_flood_of_sparse_messages(void) {
    enum { MESSAGES = 40 };
    const int count = getenv("TEST_BRIEF") ? 20 * KIB : 80 * KIB;
    use_device(0);
    struct end out[MESSAGES], in[MESSAGES];
    MPI_Request requests[2 * MESSAGES];
    for (int n = 0; n < MESSAGES; n++) {
        load(out[n] = end_of(DEVICE, VECTOR, count), 2 * n + rank);
        wipe(in[n] = end_of(DEVICE, n % 3 ? SUBARRAY : DENSE, count));
    }
    canele_emulator_reset_counters();
    for (int n = 0; n < MESSAGES; n++) MPI_Isend(out[n].start, 1, out[n].type, next, n, WORLD, &requests[n]);
    for (int n = MESSAGES; n--;) MPI_Irecv(in[n].start, 1, in[n].type, previous, n, WORLD, &requests[MESSAGES + n]);
    MPI_Waitall(2 * MESSAGES, requests, MPI_STATUSES_IGNORE);
    CHECK(counter("staged.to_host") == (is_staged() ? MESSAGES * count * (int)sizeof(int) : 0));
    for (int n = 0; n < MESSAGES; n++) verify(in[n], 2 * n + previous);
}

MAIN(CASE(contiguous), CASE(sparse), CASE(unlike_ends), CASE(pool_and_mapped_memory),
     CASE(dense_blocks_go_as_they_lie), CASE(a_reused_address_is_new_memory),
     CASE(a_failed_kernel_is_an_error_and_never_data), CASE(a_flood_of_sparse_messages))
