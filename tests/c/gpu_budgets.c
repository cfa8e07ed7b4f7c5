/* What device messages cost in calls of the driver, as the emulator counts them. For two ranks. */
#include <unistd.h>

#include "gpu_check.h"

/* Sends a message from rank 0 to rank 1, and leaves the counters at what it cost. */
static void measure(struct end end) {
    if (rank == 0) load(end, 1);
    else wipe(end);
    MPI_Barrier(WORLD);
    canele_emulator_reset_counters();
    if (rank == 0) send(end);
    else receive(end);
}

static void a_million_blocks(void) {
    enum { BLOCKS = 1000000, CHUNKS = BLOCKS * sizeof(int) / (64 * KIB) + 1, CALLS_PER_CHUNK = 40 };
    use_device(0);
    for (enum shape shape = VECTOR; shape < SHAPES; shape++) {
        struct end end = end_of(DEVICE, shape, BLOCKS);
        /* The first message of a list also uploads its table, which has 16 bytes for each block. */
        measure(end);
        AT_MOST("calls", 5 * CHUNKS * CALLS_PER_CHUNK);
        verify(end, 1);

        measure(end);
        CHECK(counter("launches") > 0);
        AT_MOST("launches", CHUNKS);
        AT_MOST("copies", 0);
        AT_MOST("calls", counter("launches") * CALLS_PER_CHUNK);
        AT_MOST("cuPointerGetAttributes", 1);
        verify(end, 1);
    }
}

static void a_million_blocks_in_an_alltoall(void) {
    enum { BLOCKS = 500000 };
    use_device(0);
    int *out = INTS(4 * BLOCKS, 4 * i + rank), *in = INTS(4 * BLOCKS, -1);
    MPI_Datatype type = spaced_int();
    canele_emulator_reset_counters();
    MPI_Alltoall(out, BLOCKS, type, in, BLOCKS, type, WORLD);
    AT_MOST("calls", BLOCKS / 25);
    HOLDS(in, 4 * BLOCKS, i % 2 ? -1 : 4 * (rank * 2 * BLOCKS + i % (2 * BLOCKS)) + i / (2 * BLOCKS));
}

/* An emulated copy ends in no time, so the receiver dawdles until chunks pile up, and longer each time. */
static void chunks_overlap(void) {
    use_device(0);
    for (enum shape shape = DENSE; shape <= VECTOR; shape++) {
        struct end end = end_of(DEVICE, shape, 4 * MIB);
        MPI_Request request;
        if (rank == 0) load(end, 1);
        else wipe(end);
        MPI_Barrier(WORLD);
        canele_emulator_reset_counters();
        if (rank == 0) MPI_Isend(end.start, 1, end.type, 1, 0, WORLD, &request);
        else MPI_Irecv(end.start, 1, end.type, 0, 0, WORLD, &request);
        for (int done = 0, pauses = 0; !done; MPI_Test(&request, &done, MPI_STATUS_IGNORE))
            if (rank == 1 && counter("in_flight.peak") < 2) usleep(5000 * ++pauses);

        CHECK(counter("in_flight.peak") >= 2);
        AT_MOST("copies.pageable", 0);
        if (shape == DENSE) CHECK(counter(rank ? "bytes.host_to_device" : "bytes.device_to_host") == 16 * MIB);
        verify(end, 1);
    }
}

static void warm_messages(void) {
    enum { MESSAGES = 10000 };
    use_device(0);
    struct end ends[] = {
        end_of(DEVICE, DENSE, 1),      end_of(DEVICE, VECTOR, 100),   end_of(DEVICE, LISTED, 100),
        end_of(MANAGED, SUBARRAY, 50), end_of(DEVICE, DENSE, 20 * KIB),
    };
    for (int n = 0; n < LENGTH(ends); n++) measure(ends[n]);
    for (int n = 0; n < LENGTH(ends); n++) {
        if (rank == 0) receive(ends[n]), load(ends[n], 2);
        else send(ends[n]);
    }

    canele_emulator_reset_counters();
    for (int n = 0; n < MESSAGES; n++) {
        if (rank == n / LENGTH(ends) % 2) send(ends[n % LENGTH(ends)]);
        else receive(ends[n % LENGTH(ends)]);
    }
    CHECK(counter("copies") + counter("launches") >= MESSAGES - MESSAGES / LENGTH(ends));
    const char *never[] = {"allocations", "registrations", "cuMemFree", "cuMemHostUnregister", "streams",
                           "events",      "modules",       "contexts",  "cuPointerSetAttribute", "copies.pageable",
                           "cuStreamSynchronize", "cuEventSynchronize", "cuCtxSynchronize"};
    for (int n = 0; n < LENGTH(never); n++) AT_MOST(never[n], 0);
    for (int n = 0; n < LENGTH(ends); n++) verify(ends[n], 2);
}

/* Returns the most calls that a host message of any size and shape made. */
static int64_t calls_for_host_messages(void) {
    int64_t most = 0;
    use_device(0);
    for (int count = 1; count <= MIB; count *= 32) {
        for (enum shape shape = DENSE; shape < SHAPES; shape++) {
            struct end end = end_of(HEAP, shape, count);
            measure(end);
            CHECK(counter("calls") == counter("cuPointerGetAttributes"));
            if (counter("calls") > most) most = counter("calls");
            verify(end, 1);
        }
    }
    return most;
}

static void one_query(void) { CHECK(calls_for_host_messages() == 1); }

static void no_query(void) { CHECK(calls_for_host_messages() == 0); }

MAIN(CASE(a_million_blocks), CASE(a_million_blocks_in_an_alltoall), CASE(chunks_overlap), CASE(warm_messages),
     CASE(one_query), CASE(no_query))
