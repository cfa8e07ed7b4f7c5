/* Partitioned sends and receives, round a ring. */
#include "mpi_check.h"

enum { SEND, RECEIVE };
#define NO_INFO MPI_INFO_NULL

static void free_both(MPI_Request *requests) {
    MPI_Request_free(&requests[SEND]);
    MPI_Request_free(&requests[RECEIVE]);
}

static void await_partition(MPI_Request request, int partition) {
    for (int arrived = 0; !arrived;) MPI_Parrived(request, partition, &arrived);
}

/* Sends `total` ints in `sent` partitions, the last first, and receives them in `received`. With `width`, they
 * are received as elements of that many ints, each followed by a gap of one. */
static void transfer(int total, int sent, int received, int width) {
    int room = width ? total + total / width : total, *out = INTS(total, -1), *in = INTS(room, -1);
    MPI_Datatype type = MPI_INT, run;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    if (width) {
        MPI_Type_contiguous(width, MPI_INT, &run);
        MPI_Type_create_resized(run, 0, (width + 1) * sizeof(int), &type);
        MPI_Type_commit(&type);
        MPI_Type_free(&run);
    }
    MPI_Psend_init(out, sent, total / sent, MPI_INT, next, 7, WORLD, NO_INFO, &requests[SEND]);
    MPI_Precv_init(in, received, total / received / (width ? width : 1), type, previous, 7, WORLD, NO_INFO,
                   &requests[RECEIVE]);
    if (width) MPI_Type_free(&type);
    for (int round = 0; round < 3; round++) {
        MPI_Startall(2, requests);
        copy(out, INTS(total, i + round + rank), total * sizeof(int));
        for (int partition = sent - 1; partition >= 0; partition--) MPI_Pready(partition, requests[SEND]);
        for (int partition = 0; round == 1 && partition < received; partition++) {
            await_partition(requests[RECEIVE], partition);
            int last = (partition + 1) * (total / received) - 1;
            HOLDS(in + last + (width ? last / width : 0), 1, last + round + previous);
        }
        MPI_Waitall(2, requests, statuses);
        CHECK(statuses[RECEIVE].MPI_SOURCE == previous && statuses[RECEIVE].MPI_TAG == 7);
        CHECK(count_of(&statuses[RECEIVE], MPI_INT) == total);
        if (width) HOLDS(in, room, i % (width + 1) == width ? -1 : i - i / (width + 1) + round + previous);
        else HOLDS(in, room, i + round + previous);
    }
    free_both(requests);
}

static void the_two_ends_may_cut_differently(void) {
    for (int total = 60; total < 100000; total *= 1000) {
        transfer(total, 4, 4, 0);
        transfer(total, 1, 6, 0);
        transfer(total, 6, 4, 0);
        transfer(total, 4, 2, 5);
        transfer(total, 6, 4, 3);
        transfer(total, 30, 2, 15);
    }
}

static void a_partition_arrives_while_the_others_are_not_ready(void) {
    int arrived, *in = INTS(40000, -1);
    MPI_Request requests[2];
    MPI_Psend_init(INTS(40000, i), 4, 10000, MPI_INT, next, 0, WORLD, NO_INFO, &requests[SEND]);
    MPI_Precv_init(in, 2, 20000, MPI_INT, previous, 0, WORLD, NO_INFO, &requests[RECEIVE]);
    MPI_Parrived(requests[RECEIVE], 0, &arrived);
    CHECK(arrived);
    MPI_Startall(2, requests);
    MPI_Pready_range(1, 3, requests[SEND]);
    await_partition(requests[RECEIVE], 1);
    HOLDS(in + 20000, 20000, 20000 + i);
    MPI_Parrived(requests[RECEIVE], 0, &arrived);
    CHECK(!arrived);
    MPI_Barrier(WORLD);
    MPI_Pready_list(1, (int[]){0}, requests[SEND]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    HOLDS(in, 40000, i);
    free_both(requests);
}

static void requests_pair_in_the_order_of_their_making(void) {
    int *in = INTS(3, -1), *out = INTS(3, 10 + i), other = -1, found;
    MPI_Request sends[3], receives[3], wildcard;
    MPI_Irecv(&other, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &wildcard);
    for (int i = 0; i < 3; i++) MPI_Psend_init(out + i, 1, 1, MPI_INT, next, 0, WORLD, NO_INFO, &sends[i]);
    for (int i = 0; i < 3; i++) MPI_Precv_init(in + i, 1, 1, MPI_INT, previous, 0, WORLD, NO_INFO, &receives[i]);
    MPI_Request_free(&sends[0]);
    MPI_Request_free(&receives[0]);
    for (int i = 2; i > 0; i--) MPI_Start(&sends[i]), MPI_Pready(0, sends[i]);
    MPI_Barrier(WORLD);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
    MPI_Startall(2, receives + 1);
    MPI_Waitall(3, receives, MPI_STATUSES_IGNORE);
    MPI_Waitall(3, sends, MPI_STATUSES_IGNORE);
    HOLDS(in, 3, i ? 10 + i : -1);
    MPI_Send(&rank, 1, MPI_INT, next, 0, WORLD);
    MPI_Wait(&wildcard, MPI_STATUS_IGNORE);
    CHECK(other == previous);
    for (int i = 1; i < 3; i++) MPI_Request_free(&sends[i]), MPI_Request_free(&receives[i]);
}

static void nothing_to_send_or_nobody_to_send_to(void) {
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Psend_init(NULL, 0, 5, MPI_INT, next, 0, WORLD, NO_INFO, &requests[0]);
    MPI_Precv_init(NULL, 2, 0, MPI_INT, previous, 0, WORLD, NO_INFO, &requests[1]);
    MPI_Psend_init(INTS(2, i), 2, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, NO_INFO, &requests[2]);
    MPI_Precv_init(INTS(2, i), 2, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, NO_INFO, &requests[3]);
    MPI_Startall(4, requests);
    MPI_Pready_range(0, 1, requests[2]);
    await_partition(requests[1], 1);
    MPI_Waitall(4, requests, statuses);
    CHECK(count_of(&statuses[1], MPI_INT) == 0 && statuses[3].MPI_SOURCE == MPI_PROC_NULL);
    free_both(requests);
    free_both(requests + 2);
}

static void mistakes(void) {
    int arrived, *out = INTS(4, i), *in = INTS(4, -1);
    MPI_Request requests[2];
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_ARG, MPI_Psend_init(out, -1, 1, MPI_INT, next, 0, comm, NO_INFO, requests));
    FAILS(MPI_ERR_COUNT, MPI_Psend_init(out, 1 << 30, 1LL << 40, MPI_INT, next, 0, comm, NO_INFO, requests));
    FAILS(MPI_ERR_RANK, MPI_Precv_init(in, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, NO_INFO, requests));
    FAILS(MPI_ERR_TAG, MPI_Precv_init(in, 1, 1, MPI_INT, previous, MPI_ANY_TAG, comm, NO_INFO, requests));
    MPI_Psend_init(out, 2, 2, MPI_INT, next, 0, comm, NO_INFO, &requests[SEND]);
    MPI_Precv_init(in, 1, 3, MPI_INT, previous, 0, comm, NO_INFO, &requests[RECEIVE]);
    FAILS(MPI_ERR_REQUEST, MPI_Pready(0, requests[SEND]));
    MPI_Startall(2, requests);
    FAILS(MPI_ERR_REQUEST, MPI_Pready(0, requests[RECEIVE]));
    FAILS(MPI_ERR_REQUEST, MPI_Parrived(requests[SEND], 0, &arrived));
    FAILS(MPI_ERR_REQUEST, MPI_Request_free(&requests[SEND]));
    FAILS(MPI_ERR_ARG, MPI_Parrived(requests[RECEIVE], 1, &arrived));
    FAILS(MPI_ERR_ARG, MPI_Pready_range(0, 2, requests[SEND]));
    FAILS(MPI_ERR_ARG, MPI_Pready_list(2, (int[]){1, 1}, requests[SEND]));
    CHECK(MPI_Pready_range(0, 1, requests[SEND]) == MPI_SUCCESS);
    FAILS(MPI_ERR_ARG, MPI_Pready(0, requests[SEND]));
    int code;
    while ((code = MPI_Parrived(requests[RECEIVE], 0, &arrived)) == MPI_SUCCESS) CHECK(!arrived);
    FAILS(MPI_ERR_OTHER, code);
    FAILS(MPI_ERR_TRUNCATE, MPI_Wait(&requests[RECEIVE], MPI_STATUS_IGNORE));
    CHECK(MPI_Parrived(requests[RECEIVE], 0, &arrived) == MPI_SUCCESS && arrived);
    CHECK(MPI_Wait(&requests[SEND], MPI_STATUS_IGNORE) == MPI_SUCCESS);
    HOLDS(in, 4, i < 3 ? i : -1);
    free_both(requests);
    MPI_Comm_free(&comm);
}

MAIN(CASE(the_two_ends_may_cut_differently), CASE(a_partition_arrives_while_the_others_are_not_ready),
     CASE(requests_pair_in_the_order_of_their_making), CASE(nothing_to_send_or_nobody_to_send_to), CASE(mistakes))
