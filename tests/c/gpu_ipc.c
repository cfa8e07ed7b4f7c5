/* Long messages from device to device within a machine. With STAGED in the environment they must pass through
 * host memory, and without it none may. */
#include "gpu_check.h"

enum { LONG = 20 * KIB };

static int64_t staged_bytes(void) { return is_emulated() ? counter("staged.to_host") + counter("staged.to_device") : 0; }

/* The first message also uploads any table. */
static void shift_past_the_host(struct end out, struct end in, int seed) {
    shift_and_verify(out, in, seed + 1000);
    load(out, seed + rank), wipe(in);
    int64_t before = staged_bytes();
    shift(out, in);
    CHECK(!is_emulated() || staged_bytes() - before == (getenv("STAGED") ? 2 * out.count * (int)sizeof(int) : 0));
    verify(in, seed + previous);
}

static void every_pair_of_shapes(void) {
    use_device(rank);
    for (enum shape from = DENSE; from < SHAPES; from++)
        for (enum shape to = DENSE; to < SHAPES; to++)
            shift_past_the_host(end_of(DEVICE, from, LONG + 1), end_of(DEVICE, to, LONG + 1), 10 * from + to);
}

static void a_message_of_64_mib(void) {
    use_device(rank);
    shift_past_the_host(end_of(DEVICE, DENSE, 16 * MIB), end_of(DEVICE, DENSE, 16 * MIB), 0);
}

/* Each list has blocks of its own lengths, with a gap of one int after each. */
static void two_lists_of_64_mib(void) {
    enum { COUNT = 16 * MIB, BLOCKS = 4 * KIB, MEAN = COUNT / BLOCKS };
    static int lens[BLOCKS], places[BLOCKS];
    int *message = malloc((COUNT + BLOCKS) * sizeof(int));
    use_device(rank);
    for (int n = 0, done = 0; n < BLOCKS; done += lens[n++]) {
        int swing = (n / 2 * 977 + rank * 1500) % MEAN;
        lens[n] = n % 2 ? MEAN + swing : MEAN - swing, places[n] = done + n;
        for (int i = 0; i <= lens[n]; i++) message[places[n] + i] = i < lens[n] ? done + i : -1;
    }
    struct end end = {.start = allocate(DEVICE, COUNT + BLOCKS)};
    MPI_Type_indexed(BLOCKS, lens, places, MPI_INT, &end.type);
    end.type = committed(end.type);
    FILL(end.start, COUNT + BLOCKS, rank ? -1 : message[i]);
    int64_t before = staged_bytes();
    if (rank == 0) send(end);
    if (rank == 1) receive(end);
    /* Only the table goes to the device: two words for each block, and two more. */
    CHECK(staged_bytes() - before <= 16 * BLOCKS + 16);
    if (rank < 2) HOLDS(end.start, COUNT + BLOCKS, message[i]);
    free(message);
}

static void one_end_that_can_be_lent_is_enough(void) {
    use_device(0);
    for (enum kind kind = MANAGED; kind < KINDS; kind++) {
        shift_past_the_host(end_of(kind, LISTED, LONG), end_of(DEVICE, VECTOR, LONG), kind);
        shift_past_the_host(end_of(DEVICE, kind == POOL ? LISTED : DENSE, LONG), end_of(kind, DENSE, LONG), kind);
    }
}

/* The lender is now the sender and now the receiver, and frees its memory while its peer has it mapped. */
static void an_address_is_used_again(void) {
    use_device(0);
    int *first = NULL, *lasting = allocate(DEVICE, room(VECTOR, 10000));
    for (int round = 0; round < (is_emulated() ? 1000 : 100); round++) {
        int count = 5000 + round * 7919 % 5000;
        struct end lent = end_of(DEVICE, DENSE, count), other = {lasting, count, VECTOR, type_of(VECTOR, count)};
        if (!first) first = lent.start;
        CHECK(lent.start == first || !is_emulated());
        shift_and_verify(round % 2 ? lent : other, round % 2 ? other : lent, round);
        MPI_Type_free(&lent.type), MPI_Type_free(&other.type);
        CU(cuMemFree((CUdeviceptr)lent.start));
    }
    CHECK(!is_emulated() || counter("cuIpcOpenMemHandle") >= 1000);
    AT_MOST("live.allocations", 10);
}

static void a_mapping_is_opened_once(void) {
    use_device(0);
    struct end out = end_of(DEVICE, DENSE, LONG), in = end_of(DEVICE, DENSE, LONG);
    for (int round = 0; round < 10; round++) shift_and_verify(out, in, round);
    AT_MOST("cuIpcOpenMemHandle", 1);
    AT_MOST("cuIpcGetMemHandle", 1);
}

/* With CANELE_GPU_IPC_CACHE_MIB=2, two of these stay mapped beside the newest. */
static void allocations_of_a_mib(void) {
    enum { ALLOCATIONS = 8 };
    use_device(0);
    struct end in = end_of(DEVICE, DENSE, LONG);
    for (int n = 0; n < ALLOCATIONS; n++) {
        struct end out = in;
        out.start = allocate(DEVICE, MIB / sizeof(int));
        shift_and_verify(out, in, n);
    }
    if (!is_emulated() || !getenv("CANELE_GPU_IPC_CACHE_MIB")) return;
    CHECK(counter("cuIpcOpenMemHandle") == ALLOCATIONS && counter("cuIpcCloseMemHandle") == ALLOCATIONS - 3);
}

/* For a cache that is smaller than that. */
static void eight_allocations_at_once(void) {
    enum { ALLOCATIONS = 8, MESSAGES = 4 * ALLOCATIONS };
    struct end out[ALLOCATIONS], in[MESSAGES];
    MPI_Request requests[2 * MESSAGES];
    use_device(0);
    for (int n = 0; n < ALLOCATIONS; n++) load(out[n] = end_of(DEVICE, DENSE, LONG), n * ranks + rank);
    for (int n = 0; n < MESSAGES; n++) in[n] = end_of(DEVICE, n % SHAPES, LONG);
    for (int round = 0; round < 4; round++) {
        for (int n = 0; n < MESSAGES; n++) wipe(in[n]);
        for (int n = 0; n < MESSAGES; n++) post(out[(n / 2 + 2 * round) % ALLOCATIONS], in[n], n, &requests[2 * n]);
        MPI_Waitall(2 * MESSAGES, requests, MPI_STATUSES_IGNORE);
        for (int n = 0; n < MESSAGES; n++) verify(in[n], (n / 2 + 2 * round) % ALLOCATIONS * ranks + previous);
    }
}

MAIN(CASE(every_pair_of_shapes), CASE(a_message_of_64_mib), CASE(two_lists_of_64_mib), CASE(allocations_of_a_mib),
     CASE(one_end_that_can_be_lent_is_enough),
     CASE(an_address_is_used_again), CASE(a_mapping_is_opened_once), CASE(eight_allocations_at_once))
