/* Traffic in known amounts, for a trace. */
#include <sys/resource.h>

#include "gpu_check.h"

#define TYPE_NAME "col \"x\"\n</script><b>#\\ \xff\xc3\xa9"
#define COMM_NAME "' onload='x&amp;\r%"

/* Three from each rank to the next, with one tag. */
static void pass(enum kind kind, enum shape shape, int count, const char *name) {
    struct end out = end_of(kind, shape, count), in = end_of(kind, shape, count);
    MPI_Type_set_name(out.type, name);
    MPI_Type_set_name(in.type, name);
    for (int round = 0; round < 3; round++) shift_and_verify(out, in, round);
}

static void on_host(void) {
    pass(HEAP, DENSE, 2, "pair");
    pass(HEAP, VECTOR, 250, TYPE_NAME);
    pass(HEAP, DENSE, MIB / 4, "");
    pass(HEAP, LISTED, 100000, "mesh");
}

static void on_device(void) {
    pass(DEVICE, DENSE, 250, "");
    pass(DEVICE, DENSE, MIB, "field");
}

/* Forty ints from each rank are under way at once, and a send and a receive that are cancelled come first. */
static void burst(void) {
    enum { COUNT = 40 };
    int out[COUNT] = {0}, in[COUNT], is_cancelled;
    MPI_Request requests[2 * COUNT];
    MPI_Status status;
    MPI_Datatype twin;
    MPI_Type_dup(MPI_INT, &twin);
    MPI_Type_set_name(twin, "twin");
    MPI_Issend(out, 1, twin, next, 1, WORLD, &requests[0]);
    MPI_Irecv(in, 1, twin, previous, 2, WORLD, &requests[1]);
    for (int i = 0; i < 2; i++) {
        MPI_Cancel(&requests[i]);
        MPI_Wait(&requests[i], &status);
        MPI_Test_cancelled(&status, &is_cancelled);
        CHECK(is_cancelled);
    }
    MPI_Barrier(WORLD);
    for (int i = 0; i < COUNT; i++) MPI_Irecv(&in[i], 1, twin, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[i]);
    for (int i = 0; i < COUNT; i++) MPI_Isend(&out[i], 1, twin, next, 1, WORLD, &requests[COUNT + i]);
    MPI_Waitall(2 * COUNT, requests, MPI_STATUSES_IGNORE);
}

/* More calls than a team makes before it shares a board. */
static void collectives(void) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_name(comm, COMM_NAME);
    for (int round = 0; round < 30; round++) {
        long sum = 1;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG, MPI_SUM, comm);
        CHECK(sum == ranks);
    }
    MPI_Comm_free(&comm);
}

/* A window's control messages have no receives of their own. */
static void window(void) {
    int exposed = -1;
    MPI_Win win;
    MPI_Win_create(&exposed, sizeof exposed, sizeof exposed, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&rank, 1, MPI_INT, next, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    CHECK(exposed == previous);
    MPI_Win_free(&win);
}

static void everything(void) {
    use_device(0);
    on_host();
    on_device();
    burst();
    collectives();
    window();
}

static void many(void) {
    for (int round = 0, in; round < 500; round++)
        MPI_Sendrecv(&round, 1, MPI_INT, next, 0, &in, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
}

static void many_with_small_files(void) {
    many();
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){8192, 8192}) == 0);
}

MAIN(CASE(everything), CASE(many), CASE(many_with_small_files))
