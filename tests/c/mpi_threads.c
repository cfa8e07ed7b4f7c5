/* MPI_THREAD_MULTIPLE: threads that block, make objects and run collectives at the same time. */
#include <pthread.h>

#include "mpi_check.h"

enum { THREADS = 4, ROUNDS = 100, LARGE = 50000 };
static MPI_Comm comms[THREADS];

static void in_threads(void *(*work)(void *)) {
    pthread_t threads[THREADS];
    int level, is_main;
    MPI_Query_thread(&level);
    MPI_Is_thread_main(&is_main);
    CHECK(level == MPI_THREAD_MULTIPLE && is_main);
    for (long t = 0; t < THREADS; t++) pthread_create(&threads[t], NULL, work, (void *)t);
    for (int t = 0; t < THREADS; t++) pthread_join(threads[t], NULL);
}

/* Each receive waits for a send by another thread, which may be of this process. */
static void *exchange(void *argument) {
    int thread = (long)argument, is_main, *data = malloc(LARGE * sizeof(int));
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    for (int round = 0; round < ROUNDS; round++) {
        int n = round % 10 ? 1 + round : LARGE;
        MPI_Datatype type;
        MPI_Request request;
        MPI_Message message;
        MPI_Type_contiguous(n, MPI_INT, &type);
        MPI_Type_commit(&type);
        data[n - 1] = thread % 2 ? -1 : round;
        if (thread % 2 == 0 && round % 2) {
            MPI_Ssend(data, 1, type, next, thread, WORLD);
        } else if (thread % 2 == 0) {
            MPI_Isend(data, 1, type, next, thread, WORLD, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else if (round % 3 == 0) {
            MPI_Recv(data, 1, type, previous, thread - 1, WORLD, MPI_STATUS_IGNORE);
        } else {
            int index;
            MPI_Mprobe(MPI_ANY_SOURCE, thread - 1, WORLD, &message, MPI_STATUS_IGNORE);
            MPI_Imrecv(data, 1, type, &message, &request);
            if (round % 3 == 1) MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
            else MPI_Waitany(1, &request, &index, MPI_STATUS_IGNORE);
        }
        CHECK(data[n - 1] == round);
        MPI_Type_free(&type);
    }
    free(data);
    return NULL;
}

static void messages(void) { in_threads(exchange); }

static void *duplicate_and_reduce(void *argument) {
    int thread = (long)argument, sum;
    for (int round = 0; round < ROUNDS / 5; round++) {
        MPI_Comm comm;
        MPI_Comm_dup(comms[thread], &comm);
        MPI_Allreduce(&thread, &sum, 1, MPI_INT, MPI_SUM, comm);
        CHECK(sum == thread * ranks);
        MPI_Comm_free(&comm);
    }
    return NULL;
}

static void collectives(void) {
    for (int t = 0; t < THREADS; t++) MPI_Comm_dup(WORLD, &comms[t]);
    in_threads(duplicate_and_reduce);
    for (int t = 0; t < THREADS; t++) MPI_Comm_free(&comms[t]);
}

static MPI_Request partitioned[2];
static int outgoing[THREADS][LARGE], incoming[THREADS][LARGE], current_round;

static void *fill_and_use_a_partition(void *argument) {
    int thread = (long)argument;
    outgoing[thread][LARGE - 1] = current_round + thread;
    MPI_Pready(thread, partitioned[0]);
    for (int arrived = 0; !arrived;) MPI_Parrived(partitioned[1], thread, &arrived);
    CHECK(incoming[thread][LARGE - 1] == current_round + thread);
    return NULL;
}

static void partitions(void) {
    MPI_Psend_init(outgoing, THREADS, LARGE, MPI_INT, next, 0, WORLD, MPI_INFO_NULL, &partitioned[0]);
    MPI_Precv_init(incoming, THREADS, LARGE, MPI_INT, previous, 0, WORLD, MPI_INFO_NULL, &partitioned[1]);
    for (current_round = 1; current_round < ROUNDS / 10; current_round++) {
        MPI_Startall(2, partitioned);
        in_threads(fill_and_use_a_partition);
        MPI_Waitall(2, partitioned, MPI_STATUSES_IGNORE);
    }
    for (int i = 0; i < 2; i++) MPI_Request_free(&partitioned[i]);
}

static int tag_with(void *state, MPI_Status *status) { return MPI_Status_set_tag(status, (long)state); }
static int succeed(void *state) { return (void)state, MPI_SUCCESS; }
static int go_on(void *state, int complete) { return (void)state, (void)complete, MPI_SUCCESS; }

/* Each thread hands a generalized request to the next, by a buffered send, and completes the one it is handed. */
static void *complete_for_another(void *argument) {
    int thread = (long)argument;
    for (long round = 0; round < ROUNDS; round++) {
        MPI_Request requests[2], others;
        MPI_Status statuses[2];
        MPI_Grequest_start(tag_with, succeed, go_on, (void *)round, &requests[0]);
        MPI_Bsend(&requests[0], sizeof others, MPI_BYTE, rank, (thread + 1) % THREADS, WORLD);
        MPI_Buffer_iflush(&requests[1]);
        MPI_Recv(&others, sizeof others, MPI_BYTE, rank, thread, WORLD, MPI_STATUS_IGNORE);
        MPI_Grequest_complete(others);
        MPI_Waitall(2, requests, statuses);
        CHECK(statuses[0].MPI_TAG == round);
    }
    return NULL;
}

static void generalized_requests(void) {
    void *address;
    int size;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    in_threads(complete_for_another);
    MPI_Buffer_detach(&address, &size);
}

MAIN(CASE(messages), CASE(collectives), CASE(partitions), CASE(generalized_requests))
