/* Sends in every mode, receives, probes, waits and tests, round a ring of any size. */
#include "mpi_check.h"

/* In ints: empty, short, eager and by rendezvous. */
static const int SIZES[] = {0, 1, 700, 150000};
#define EACH_SIZE(n) for (int size_ = 0, n; size_ < LENGTH(SIZES) && (n = SIZES[size_], 1); size_++)

typedef int blocking_send(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int starting_send(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static void attach(int ints) { MPI_Buffer_attach(INTS(ints, 0), ints * sizeof(int)); }

static void detach(void) {
    void *buffer;
    int size;
    MPI_Buffer_detach(&buffer, &size);
}

static void check_status(const MPI_Status *status, int source, int tag, int count) {
    CHECK(status->MPI_SOURCE == source && status->MPI_TAG == tag && count_of(status, MPI_INT) == count);
}

static int is_cancelled(const MPI_Status *status) {
    int flag;
    MPI_Test_cancelled(status, &flag);
    return flag;
}

static void blocking_modes(void) {
    blocking_send *modes[] = {MPI_Send, MPI_Ssend, MPI_Rsend, MPI_Bsend};
    attach(400000);
    for (int m = 0; m < LENGTH(modes); m++) EACH_SIZE(n) {
        int *in = INTS(n + 2, -1);
        MPI_Request request;
        MPI_Status status = {.MPI_ERROR = 1234};
        MPI_Irecv(in, n + 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
        MPI_Barrier(WORLD);
        modes[m](INTS(n, i + rank), n, MPI_INT, next, m, WORLD);
        MPI_Wait(&request, &status);
        check_status(&status, previous, m, n);
        CHECK(request == MPI_REQUEST_NULL && status.MPI_ERROR == 1234);
        HOLDS(in, n + 2, i < n ? i + previous : -1);
    }
    detach();
}

static void nonblocking_modes_with_gaps(void) {
    starting_send *modes[] = {MPI_Isend, MPI_Issend, MPI_Irsend, MPI_Ibsend};
    attach(400000);
    for (int m = 0; m < LENGTH(modes); m++) EACH_SIZE(n) {
        int *in = INTS(n, -1);
        MPI_Request requests[2];
        MPI_Datatype type = spaced_int();
        MPI_Irecv(in, n, MPI_INT, previous, 7, WORLD, &requests[0]);
        MPI_Barrier(WORLD);
        modes[m](INTS(2 * n, i + rank), n, type, next, 7, WORLD, &requests[1]);
        MPI_Type_free(&type);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        HOLDS(in, n, 2 * i + previous);
    }
    detach();
}

static void persistent_modes(void) {
    starting_send *modes[] = {MPI_Send_init, MPI_Ssend_init, MPI_Rsend_init, MPI_Bsend_init};
    attach(400000);
    for (int m = 0; m < LENGTH(modes); m++) EACH_SIZE(n) {
        int *in = INTS(2 * n, -1), *out = INTS(n, 0);
        MPI_Request requests[2];
        MPI_Status statuses[2];
        MPI_Datatype type = spaced_int();
        MPI_Recv_init(in, n, type, previous, 3, WORLD, &requests[0]);
        MPI_Type_free(&type);
        modes[m](out, n, MPI_INT, next, 3, WORLD, &requests[1]);
        for (int round = 0; round < 2; round++) {
            copy(out, INTS(n, i + round + rank), n * sizeof(int));
            MPI_Start(&requests[0]);
            MPI_Barrier(WORLD);
            MPI_Startall(1, &requests[1]);
            MPI_Waitall(2, requests, statuses);
            check_status(&statuses[0], previous, 3, n);
            HOLDS(in, 2 * n, i % 2 ? -1 : i / 2 + round + previous);
        }
        MPI_Wait(&requests[0], &statuses[0]);
        check_status(&statuses[0], MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
        MPI_Request_free(&requests[0]);
        MPI_Request_free(&requests[1]);
    }
    detach();
}

static void synchronous_send_waits_for_its_receive(void) {
    MPI_Request request;
    int done;
    MPI_Issend(INTS(1, 5), 1, MPI_INT, next, 0, WORLD, &request);
    MPI_Probe(previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    MPI_Barrier(WORLD);
    MPI_Recv(INTS(1, 0), 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    while (!done) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

static void buffered_send_frees_its_buffer_and_reuses_its_room(void) {
    enum { N = 100000, ROOM = 2 * (N * sizeof(int) + MPI_BSEND_OVERHEAD) };
    int *room = INTS(ROOM / 4, 0), *out = INTS(N, 0), *in = INTS(N, 0), size;
    void *detached;
    MPI_Buffer_attach(room, ROOM);
    for (int round = 0; round < 6; round++) {
        copy(out, INTS(N, i + round), N * sizeof(int));
        MPI_Bsend(out, N, MPI_INT, next, 0, WORLD);
        if (round == 0) continue;
        MPI_Recv(in, N, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
        HOLDS(in, N, i + round - 1);
        MPI_Barrier(WORLD);
    }
    MPI_Request request;
    MPI_Irecv(in, N, MPI_INT, previous, 0, WORLD, &request);
    MPI_Buffer_detach(&detached, &size);
    CHECK(detached == room && size == ROOM);
    copy(room, INTS(ROOM / 4, 0), ROOM);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    HOLDS(in, N, i + 5);
}

static void send_and_receive_at_once(void) {
    MPI_Datatype type = spaced_int();
    MPI_Status status;
    EACH_SIZE(n) {
        int *in = INTS(n, -1), *both = INTS(2 * n, i + rank);
        MPI_Sendrecv(both, n, type, next, 1, in, n, MPI_INT, previous, 1, WORLD, &status);
        check_status(&status, previous, 1, n);
        HOLDS(in, n, 2 * i + previous);
        MPI_Sendrecv_replace(both, n, type, next, 2, MPI_ANY_SOURCE, 2, WORLD, &status);
        check_status(&status, previous, 2, n);
        HOLDS(both, 2 * n, i + (i % 2 ? rank : previous));
    }
    MPI_Type_free(&type);
}

static void probes(void) {
    EACH_SIZE(n) {
        MPI_Request sends[3], request;
        MPI_Message first, second;
        MPI_Status status;
        int found, *in = INTS(n, -1);
        MPI_Iprobe(MPI_ANY_SOURCE, 9, WORLD, &found, &status);
        CHECK(!found);
        for (int m = 0; m < 3; m++) MPI_Isend(INTS(n, i + m), n, MPI_INT, next, 4, WORLD, &sends[m]);
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        check_status(&status, previous, 4, n);
        MPI_Mprobe(previous, 4, WORLD, &first, &status);
        check_status(&status, previous, 4, n);
        do MPI_Improbe(MPI_ANY_SOURCE, 4, WORLD, &found, &second, &status);
        while (!found);
        do MPI_Iprobe(previous, MPI_ANY_TAG, WORLD, &found, &status);
        while (!found);
        MPI_Recv(in, n, MPI_INT, previous, 4, WORLD, MPI_STATUS_IGNORE);
        HOLDS(in, n, i + 2);
        MPI_Mrecv(in, n, MPI_INT, &second, &status);
        check_status(&status, previous, 4, n);
        HOLDS(in, n, i + 1);
        MPI_Imrecv(in, n, MPI_INT, &first, &request);
        MPI_Wait(&request, &status);
        check_status(&status, previous, 4, n);
        HOLDS(in, n, i);
        CHECK(first == MPI_MESSAGE_NULL && second == MPI_MESSAGE_NULL);
        MPI_Waitall(3, sends, MPI_STATUSES_IGNORE);
    }
}

static void no_process(void) {
    int *data = INTS(1, 8), found;
    MPI_Status status;
    MPI_Request requests[2];
    MPI_Message message;
    MPI_Send(data, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Bsend(data, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Recv(data, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status);
    check_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    MPI_Sendrecv_replace(data, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_PROC_NULL, 0, WORLD, &status);
    check_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    MPI_Issend(data, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
    MPI_Irecv(data, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[1]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Wait(&requests[1], &status);
    check_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    MPI_Iprobe(MPI_PROC_NULL, 0, WORLD, &found, &status);
    CHECK(found);
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, &status);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(data, 1, MPI_INT, &message, &status);
    check_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    CHECK(message == MPI_MESSAGE_NULL);
    HOLDS(data, 1, 8);
}

static void send_to_self(int tag) { MPI_Send(NULL, 0, MPI_INT, 0, tag, MPI_COMM_SELF); }

static void any_some_and_all(void) {
    MPI_Request requests[6] = {MPI_REQUEST_NULL};
    MPI_Status status, statuses[6];
    int index, indices[6], flag, count;
    for (int i = 1; i < 6; i++) MPI_Irecv(NULL, 0, MPI_INT, 0, i, MPI_COMM_SELF, &requests[i]);
    MPI_Testany(6, requests, &index, &flag, &status);
    CHECK(!flag && index == MPI_UNDEFINED);
    MPI_Testsome(6, requests, &count, indices, statuses);
    CHECK(count == 0);
    MPI_Request_get_status(requests[3], &flag, &status);
    CHECK(!flag);

    send_to_self(3);
    do MPI_Request_get_status(requests[3], &flag, &status);
    while (!flag);
    check_status(&status, 0, 3, 0);
    MPI_Testall(6, requests, &flag, statuses);
    CHECK(!flag && requests[3] != MPI_REQUEST_NULL);
    MPI_Waitany(6, requests, &index, &status);
    CHECK(index == 3 && status.MPI_TAG == 3 && requests[3] == MPI_REQUEST_NULL);

    send_to_self(4), send_to_self(2);
    do MPI_Request_get_status(requests[2], &flag, MPI_STATUS_IGNORE);
    while (!flag);
    MPI_Waitsome(6, requests, &count, indices, statuses);
    CHECK(count == 2 && indices[0] == 2 && indices[1] == 4 && statuses[1].MPI_TAG == 4);

    send_to_self(1);
    do MPI_Testany(6, requests, &index, &flag, &status);
    while (!flag);
    CHECK(index == 1);
    send_to_self(5);
    do MPI_Testall(6, requests, &flag, statuses);
    while (!flag);
    check_status(&statuses[0], MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    check_status(&statuses[5], 0, 5, 0);

    MPI_Waitany(6, requests, &index, &status);
    CHECK(index == MPI_UNDEFINED && status.MPI_TAG == MPI_ANY_TAG);
    MPI_Testany(6, requests, &index, &flag, &status);
    CHECK(flag && index == MPI_UNDEFINED);
    MPI_Waitsome(6, requests, &count, indices, MPI_STATUSES_IGNORE);
    CHECK(count == MPI_UNDEFINED);
    MPI_Waitall(0, NULL, MPI_STATUSES_IGNORE);
}

static void cancelled_receive_takes_no_message(void) {
    int *in = INTS(1, -1);
    MPI_Request request;
    MPI_Status status;
    MPI_Recv_init(in, 1, MPI_INT, previous, 0, WORLD, &request);
    MPI_Start(&request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    CHECK(is_cancelled(&status));
    MPI_Barrier(WORLD);
    MPI_Start(&request);
    MPI_Ssend(INTS(1, 6), 1, MPI_INT, next, 0, WORLD);
    MPI_Barrier(WORLD);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    CHECK(!is_cancelled(&status));
    HOLDS(in, 1, 6);
    MPI_Request_free(&request);
}

static void freed_request_still_completes(void) {
    EACH_SIZE(n) {
        int *in = INTS(n, -1);
        MPI_Request request;
        MPI_Isend(INTS(n, i), n, MPI_INT, next, 0, WORLD, &request);
        MPI_Request_free(&request);
        CHECK(request == MPI_REQUEST_NULL);
        MPI_Recv(in, n, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
        HOLDS(in, n, i);
    }
    MPI_Barrier(WORLD);
}

static void many_requests_keep_their_order(void) {
    enum { N = 3000 };
    static MPI_Request requests[2 * N];
    int *out = INTS(N, i), *in = INTS(N, -1), *highest_tag, found;
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &highest_tag, &found);
    CHECK(found && *highest_tag >= 32767);
    for (int i = 0; i < N; i++) MPI_Isend(out + i, 1, MPI_INT, next, *highest_tag - i % 3, WORLD, &requests[i]);
    for (int i = 0; i < N; i++) MPI_Irecv(in + i, 1, MPI_INT, previous, MPI_ANY_TAG, WORLD, &requests[N + i]);
    MPI_Waitall(2 * N, requests, MPI_STATUSES_IGNORE);
    HOLDS(in, N, i);
}

static void large_count_forms(void) {
    int *in = INTS(3, -1);
    MPI_Request request;
    MPI_Status status;
    MPI_Count count;
    MPI_Isend_c(INTS(3, i), 3, MPI_INT, next, 0, WORLD, &request);
    MPI_Recv_c(in, 3, MPI_INT, previous, 0, WORLD, &status);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Get_count_c(&status, MPI_SHORT, &count);
    CHECK(count == 6 && count_of(&status, MPI_DOUBLE) == MPI_UNDEFINED);
    HOLDS(in, 3, i);

    MPI_Status_set_elements_x(&status, MPI_INT, 5LL << 30);
    MPI_Status_set_cancelled(&status, 1);
    MPI_Get_count_c(&status, MPI_BYTE, &count);
    CHECK(count == 20LL << 30 && count_of(&status, MPI_INT) == MPI_UNDEFINED && is_cancelled(&status));
    MPI_Status_set_elements(&status, MPI_INT, 4);
    CHECK(count_of(&status, MPI_DOUBLE) == 2 && is_cancelled(&status));
}

MAIN(CASE(blocking_modes), CASE(nonblocking_modes_with_gaps), CASE(persistent_modes),
     CASE(synchronous_send_waits_for_its_receive), CASE(buffered_send_frees_its_buffer_and_reuses_its_room),
     CASE(send_and_receive_at_once), CASE(probes), CASE(no_process), CASE(any_some_and_all),
     CASE(cancelled_receive_takes_no_message), CASE(freed_request_still_completes),
     CASE(many_requests_keep_their_order), CASE(large_count_forms))
