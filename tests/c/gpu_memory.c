/* Messages between every kind of memory. Each rank sends to the next, so a lone rank sends to itself. */
#include "gpu_check.h"

static void every_pairing(void) {
    const int counts[] = {1, 300, 5000, 40000};
    use_device(0);
    for (int size = 0, seed = 0; size < LENGTH(counts); size++) {
        struct end outs[KINDS], ins[KINDS];
        for (int kind = 0; kind < KINDS; kind++) {
            outs[kind] = end_of(kind, (kind + size) % SHAPES, counts[size]);
            ins[kind] = end_of(kind, (kind / 2 + 3 * size + rank) % SHAPES, counts[size]);
        }
        for (int from = 0; from < KINDS; from++)
            for (int to = 0; to < KINDS; to++) shift_and_verify(outs[from], ins[to], seed += ranks);
    }
}

static void large_without_ipc(void) {
    use_device(0);
    for (enum kind kind = MANAGED; kind < KINDS; kind++)
        shift_and_verify(end_of(kind, DENSE, 2 * MIB + 1), end_of(kind, DENSE, 2 * MIB + 1), 10 * kind);
}

/* Such a copy may return before its end. A long one comes first, so that it has not even begun. */
static void a_synchronous_copy_needs_no_wait(void) {
    use_device(0);
    size_t bytes = is_emulated() ? 4 : 256 * MIB;
    CUdeviceptr ballast = (CUdeviceptr)allocate(DEVICE, bytes / 2);
    for (enum kind kind = DEVICE; kind < KINDS; kind++) {
        struct end source = end_of(DEVICE, DENSE, 100), out = end_of(kind, DENSE, 100), in = end_of(HEAP, DENSE, 100);
        for (int round = 0; round < 2; round++) {
            wipe(out), wipe(in), load(source, 10 * round + rank);
            CU(cuMemcpyDtoDAsync(ballast, ballast + bytes, bytes, NULL));
            CU(cuMemcpyDtoD((CUdeviceptr)out.start, (CUdeviceptr)source.start, 100 * sizeof(int)));
            shift(out, in);
            verify(in, 10 * round + previous);
        }
    }
}

static void an_address_is_used_again(void) {
    use_device(0);
    /* The library makes its own allocation now, and not between two of ours. */
    shift_and_verify(end_of(DEVICE, DENSE, 1), end_of(DEVICE, DENSE, 1), 0);
    int *first = NULL;
    for (int round = 0; round < 1000; round++) {
        struct end end = end_of(DEVICE, round % 2 ? DENSE : VECTOR, 1 + round * 7919 % 10000);
        if (!first) first = end.start;
        CHECK(end.start == first || !is_emulated());
        load(end, round + rank);
        MPI_Sendrecv_replace(end.start, 1, end.type, next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE);
        verify(end, round + previous);
        MPI_Type_free(&end.type);
        CU(cuMemFree((CUdeviceptr)end.start));
    }
}

/* A struct of two ends, with their addresses measured from `base`. */
static MPI_Datatype joined(const struct end ends[2], const void *base) {
    MPI_Aint places[2], origin;
    MPI_Datatype type;
    MPI_Get_address(base, &origin);
    for (int n = 0; n < 2; n++) MPI_Get_address(ends[n].start, &places[n]), places[n] -= origin;
    MPI_Type_create_struct(2, (int[]){1, 1}, places, (MPI_Datatype[]){ends[0].type, ends[1].type}, &type);
    return committed(type);
}

static void host_and_device_fields(void) {
    use_device(0);
    for (int count = 1; count < MIB; count *= 60) {
        struct end out[] = {end_of(HEAP, DENSE, count), end_of(DEVICE, VECTOR, count)};
        struct end in[] = {end_of(DEVICE, LISTED, count), end_of(HEAP, VECTOR, count)};
        void *bases[] = {MPI_BOTTOM, out[0].start, out[1].start};
        for (int b = 0; b < LENGTH(bases); b++) {
            for (int n = 0; n < 2; n++) load(out[n], 10 * n + rank), wipe(in[n]);
            MPI_Sendrecv(bases[b], 1, joined(out, bases[b]), next, 0, bases[b], 1, joined(in, bases[b]), previous, 0,
                         WORLD, MPI_STATUS_IGNORE);
            for (int n = 0; n < 2; n++) verify(in[n], 10 * n + previous);
        }
    }
}

static void base_outside_the_allocation(void) {
    use_device(0);
    const MPI_Aint far = (MPI_Aint)1 << 40;
    struct end out = end_of(DEVICE, VECTOR, 1000), in = end_of(DEVICE, DENSE, 1000);
    MPI_Datatype above, below;
    MPI_Type_create_hindexed_block(1, 1, &far, out.type, &above);
    MPI_Type_create_hindexed_block(1, 1, &(MPI_Aint){-far}, in.type, &below);
    load(out, rank), wipe(in);
    MPI_Sendrecv((char *)out.start - far, 1, committed(above), next, 0, (char *)in.start + far, 1, committed(below),
                 previous, 0, WORLD, MPI_STATUS_IGNORE);
    verify(in, previous);
}

static void many_at_once(void) {
    enum { MESSAGES = 32 };
    struct end out[MESSAGES], in[MESSAGES];
    MPI_Request requests[2 * MESSAGES];
    use_device(0);
    for (int n = 0; n < MESSAGES; n++) {
        out[n] = end_of(n % 8 == 3 ? HEAP : DEVICE, n % 3 ? DENSE : VECTOR, 70000 + 1001 * n);
        in[n] = end_of(n % 8 == 5 ? HEAP : DEVICE, n % 5 ? DENSE : LISTED, 70000 + 1001 * n);
        load(out[n], n * ranks + rank), wipe(in[n]);
    }
    for (int n = 0; n < MESSAGES; n++) post(out[n], in[n], n % 3, &requests[2 * n]);
    MPI_Waitall(2 * MESSAGES, requests, MPI_STATUSES_IGNORE);
    for (int n = 0; n < MESSAGES; n++) verify(in[n], n * ranks + previous);
}

/* Device messages wait for their copies and host messages do not, yet none may overtake another. */
static void order_is_kept(void) {
    enum { MESSAGES = 300 };
    struct end out[MESSAGES], in[MESSAGES];
    MPI_Request requests[2 * MESSAGES];
    use_device(0);
    for (int n = 0; n < MESSAGES; n++) {
        int count = n % 7 ? 1 + n % 50 : 6000;
        out[n] = end_of(n % 2 ? HEAP : DEVICE, n % SHAPES, count);
        in[n] = end_of(n % 3 ? DEVICE : HEAP, n / 5 % SHAPES, count);
        load(out[n], n * ranks + rank), wipe(in[n]);
    }
    for (int n = 0; n < MESSAGES; n++) MPI_Isend(out[n].start, 1, out[n].type, next, 0, WORLD, &requests[n]);
    MPI_Barrier(WORLD);
    for (int n = 0; n < MESSAGES; n++)
        MPI_Irecv(in[n].start, 1, in[n].type, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[MESSAGES + n]);
    MPI_Waitall(2 * MESSAGES, requests, MPI_STATUSES_IGNORE);
    for (int n = 0; n < MESSAGES; n++) verify(in[n], n * ranks + previous);
}

static void truncation_stops_at_the_end(void) {
    use_device(0);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int count = 2; count < MIB; count *= 20) {
        for (int posted_early = 0; posted_early < 2; posted_early++) {
            struct end out = end_of(DEVICE, DENSE, count), in = end_of(DEVICE, VECTOR, count / 2);
            MPI_Request sending, receiving;
            load(out, rank), wipe(in);
            if (posted_early) MPI_Irecv(in.start, 1, in.type, previous, 0, WORLD, &receiving);
            MPI_Barrier(WORLD);
            MPI_Isend(out.start, 1, out.type, next, 0, WORLD, &sending);
            if (!posted_early) {
                MPI_Probe(previous, 0, WORLD, MPI_STATUS_IGNORE);
                MPI_Irecv(in.start, 1, in.type, previous, 0, WORLD, &receiving);
            }
            FAILS(MPI_ERR_TRUNCATE, MPI_Wait(&receiving, MPI_STATUS_IGNORE));
            CHECK(MPI_Wait(&sending, MPI_STATUS_IGNORE) == MPI_SUCCESS);
            verify(in, previous);
        }
    }
}

static void an_overrun_is_an_error(void) {
    use_device(0);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    int *buffer = allocate(DEVICE, 1000);
    MPI_Request request;
    CHECK(MPI_Send(buffer, 1001, MPI_INT, next, 0, WORLD) != MPI_SUCCESS);
    CHECK(MPI_Irecv(buffer, 1, type_of(VECTOR, 501), previous, 0, WORLD, &request) != MPI_SUCCESS);
    shift_and_verify(end_of(DEVICE, DENSE, 10), end_of(DEVICE, DENSE, 10), 0);
}

/* The end whose driver fails gets an error, if it has work to do. The receive ends all the same, with the right
 * bytes or an error. */
static void a_failed_copy_is_an_error(void) {
    use_device(0);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int count = 1; count <= MIB; count *= 32) {
        for (int failing = 0; failing < 2; failing++) {
            struct end end = end_of(DEVICE, VECTOR, count + 1);
            if (rank == 0) load(end, 1);
            else wipe(end);
            if (rank == failing) canele_emulator_fail("cuLaunchKernel", CUDA_ERROR_OUT_OF_MEMORY);
            int code = rank == 0 ? MPI_Send(end.start, 1, end.type, 1, 0, WORLD)
                                 : MPI_Recv(end.start, 1, end.type, 0, 0, WORLD, MPI_STATUS_IGNORE);
            canele_emulator_fail("cuLaunchKernel", 0);
            CHECK(rank != failing || code != MPI_SUCCESS || (rank == 0 && !getenv("STAGED")));
            if (code == MPI_SUCCESS) verify(end, 1);
            else if (rank == failing) {
                char text[MPI_MAX_ERROR_STRING];
                MPI_Error_string(code, text, &(int){0});
                CHECK(strstr(text, "OUT_OF_MEMORY") || strstr(text, "hipErrorOutOfMemory"));
            }
            shift_and_verify(end, end_of(DEVICE, DENSE, count + 1), 2);
        }
    }
}

MAIN(CASE(every_pairing), CASE(large_without_ipc), CASE(an_address_is_used_again), CASE(host_and_device_fields),
     CASE(base_outside_the_allocation), CASE(many_at_once), CASE(order_is_kept), CASE(truncation_stops_at_the_end),
     CASE(an_overrun_is_an_error), CASE(a_failed_copy_is_an_error), CASE(a_synchronous_copy_needs_no_wait))
