/* The library is a guest in the program's threads, contexts and streams. Each case needs a process of its own. */
#include <pthread.h>
#include <unistd.h>

#include "gpu_check.h"

/* A short message, one of a packet, and one of several chunks. */
static const int counts[] = {2, 1000, 50000};

static void the_device_is_chosen_late(void) {
    int sum;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    shift(end_of(HEAP, DENSE, MIB), end_of(HEAP, VECTOR, MIB));
    AT_MOST("cuInit", 0);
    AT_MOST("contexts", 0);

    use_device(1);
    shift(end_of(HEAP, DENSE, MIB), end_of(PINNED, VECTOR, MIB));
    AT_MOST("streams", 0);
    AT_MOST("modules", 0);
    AT_MOST("registrations", 0);
    shift_and_verify(end_of(DEVICE, LISTED, 100000), end_of(POOL, VECTOR, 100000), 0);
    AT_MOST("contexts.0", 0);
    AT_MOST("contexts.1", 1);
}

static struct end out, in;
static MPI_Request requests[2];

static void *poster(void *unused) {
    CUcontext at_first = current_context();
    post(out, in, 0, requests);
    CHECK(current_context() == at_first);
    return unused;
}

static void *waiter(void *unused) {
    CUcontext other = use_device(1);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(current_context() == other);
#ifndef ON_HIP /* which has no stack */
    CU(cuCtxPopCurrent(NULL));
    CHECK(current_context() == NULL);
#endif
    return unused;
}

static void in_a_thread(void *(*work)(void *)) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void three_threads(void) {
    CUcontext context = use_device(0);
    for (int n = 0; n < LENGTH(counts); n++) {
        out = end_of(DEVICE, LISTED, counts[n]), in = end_of(POOL, VECTOR, counts[n]);
        load(out, rank), wipe(in);
        in_a_thread(poster);
        in_a_thread(waiter);
        CHECK(current_context() == context);
        verify(in, previous);
    }
}

static void contexts_alternate(void) {
    CUcontext contexts[3] = {use_device(0), use_device(1)};
    CU(cuCtxCreate(&contexts[2], 0, 0));
    for (int round = 0; round < 27; round++) {
        CU(cuCtxSetCurrent(contexts[round % 3]));
        out = end_of(DEVICE, round % SHAPES, counts[round / 9]);
        load(out, round + rank);
        CU(cuCtxSetCurrent(contexts[round / 3 % 3]));
        in = end_of(DEVICE, (round + 1) % SHAPES, counts[round / 9]);
        wipe(in);
        post(out, in, 0, requests);

        CUcontext other = contexts[(round / 3 + 1) % 3];
        CU(cuCtxSetCurrent(other));
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(current_context() == other);
        AT_MOST("in_flight", 0);
        verify(in, round + previous);
    }
    AT_MOST("modules", 2 * 3);
    CU(cuCtxDestroy(contexts[2]));
    use_device(0);
}

/* Only the first message is warm: the buffers, the types and their tables are new. */
static void a_kernel_awaits_the_message(void) {
    use_device(0);
    volatile uint32_t *arrived = (uint32_t *)allocate(PINNED, 1);
    shift_and_verify(end_of(DEVICE, DENSE, 1), end_of(DEVICE, DENSE, 1), 0);
    for (int n = 0; n < LENGTH(counts); n++) {
        for (enum shape shape = DENSE; shape < SHAPES; shape++) {
            *arrived = 0;
            out = end_of(DEVICE, shape, counts[n]), in = end_of(DEVICE, shape, counts[n]);
            load(out, rank), wipe(in);
            CU(park(NULL, arrived));
            shift(out, in);
            MPI_Type_free(&out.type);
            CHECK(cuStreamQuery(NULL) == CUDA_ERROR_NOT_READY);
            *arrived = 1;
            CU(cuCtxSynchronize());
            verify(in, previous);
        }
    }
}

/* The mistake that a full cache must not make. Only the emulator may run it. */
static void a_mapping_is_closed_under_a_copy(void) {
#ifndef ON_HIP
    CUipcMemHandle handle;
    CUdeviceptr theirs;
    CUstream stream;
    use_device(0);
    CUdeviceptr own = (CUdeviceptr)allocate(DEVICE, 1);
    CU(cuIpcGetMemHandle(&handle, own));
    MPI_Sendrecv_replace(&handle, sizeof handle, MPI_BYTE, next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CU(cuIpcOpenMemHandle(&theirs, handle, 1));
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CU(cuMemcpyDtoDAsync(own, theirs, sizeof(int), stream));
    CU(cuIpcCloseMemHandle(theirs));
#endif
}

static void traffic(void) {
    use_device(0);
    for (int n = 0; n < LENGTH(counts); n++)
        shift_and_verify(end_of(DEVICE, LISTED, counts[n]), end_of(DEVICE, DENSE, counts[n]), n);
}

static void reset_before_finalize(void) {
    for (int round = 0; round < 2; round++) {
        traffic();
        CU(cuDevicePrimaryCtxReset(0));
    }
}

static void finalize(void) {
    CUcontext context;
    if (cuCtxGetCurrent(&context) != CUDA_ERROR_DEINITIALIZED || MPI_Finalize() != MPI_SUCCESS) _exit(1);
}

/* Exit handlers run in reverse, and the driver's is made when it starts. */
static void finalize_after_the_driver(void) {
    atexit(finalize);
    traffic();
    exit(0);
}

static void finalize_gives_everything_back(void) {
    traffic();
    CHECK(counter("live.registrations") > 0);
    MPI_Finalize();
    exit(counter("live.registrations") != 0 || counter("live.allocations") != 2 * LENGTH(counts));
}

MAIN(CASE(the_device_is_chosen_late), CASE(three_threads), CASE(contexts_alternate), CASE(a_kernel_awaits_the_message),
     CASE(a_mapping_is_closed_under_a_copy),
     CASE(reset_before_finalize), CASE(finalize_after_the_driver), CASE(finalize_gives_everything_back))
