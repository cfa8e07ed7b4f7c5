/* Generalized requests, exchanges that do not block, flushes of buffers, and any mix of them. */
#include "mpi_check.h"

enum { LARGE = 100000 };
#define IGNORE MPI_STATUS_IGNORE

/* A generalized request's state: how often each function ran, and what `release` returns. */
struct job {
    int queries, frees, cancels, was_complete, code;
};

static int query(void *state, MPI_Status *status) {
    struct job *job = state;
    job->queries++;
    MPI_Status_set_source(status, 5);
    MPI_Status_set_tag(status, 6);
    MPI_Status_set_cancelled(status, job->cancels > 0);
    /* This locks, so it would fail if the wait still held a lock. */
    MPI_Datatype spaced = spaced_int();
    MPI_Status_set_elements_c(status, spaced, 1LL << 33);
    return MPI_Type_free(&spaced);
}

static int release(void *state) {
    struct job *job = state;
    job->frees++;
    return job->code;
}

static int cancel(void *state, int complete) {
    struct job *job = state;
    job->cancels++, job->was_complete = complete;
    return MPI_SUCCESS;
}

static MPI_Request started(struct job *job) {
    MPI_Request request;
    MPI_Grequest_start(query, release, cancel, job, &request);
    return request;
}

static int is_done(MPI_Request request) {
    int done;
    MPI_Request_get_status(request, &done, IGNORE);
    return done;
}

static void a_generalized_request_is_done_when_the_program_says(void) {
    struct job job = {0};
    int source, tag, error, cancelled;
    MPI_Count count;
    MPI_Status status;
    MPI_Request request = started(&job);
    CHECK(!is_done(request) && job.queries == 0);
    MPI_Cancel(&request);
    CHECK(job.cancels == 1 && !job.was_complete);
    MPI_Grequest_complete(request);
    MPI_Cancel(&request);
    CHECK(job.was_complete && is_done(request) && job.queries == 1 && job.frees == 0);
    MPI_Status_set_error(&status, 77);
    MPI_Wait(&request, &status);
    CHECK(request == MPI_REQUEST_NULL && job.queries == 2 && job.frees == 1);
    MPI_Status_get_source(&status, &source);
    MPI_Status_get_tag(&status, &tag);
    MPI_Status_get_error(&status, &error);
    MPI_Test_cancelled(&status, &cancelled);
    MPI_Get_count_c(&status, MPI_INT, &count);
    CHECK(source == 5 && tag == 6 && error == 77 && cancelled && count == 1LL << 33);
}

static void it_is_released_by_the_later_of_free_and_complete(void) {
    struct job early = {0}, late = {0};
    MPI_Request request = started(&early), kept = request;
    MPI_Request_free(&request);
    CHECK(request == MPI_REQUEST_NULL && early.frees == 0);
    MPI_Grequest_complete(kept);
    request = started(&late);
    MPI_Grequest_complete(request);
    CHECK(early.frees == 1 && late.frees == 0);
    MPI_Request_free(&request);
    CHECK(late.frees == 1 && early.queries + late.queries == 0);
}

static void its_errors_are_those_of_the_wait(void) {
    struct job good = {0}, bad = {.code = MPI_ERR_IO};
    MPI_Status statuses[2];
    MPI_Request requests[2] = {started(&good), started(&bad)};
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Grequest_complete(requests[0]);
    MPI_Grequest_complete(requests[1]);
    FAILS(MPI_ERR_REQUEST, MPI_Grequest_complete(requests[1]));
    FAILS(MPI_ERR_REQUEST, MPI_Grequest_complete(MPI_REQUEST_NULL));
    FAILS(MPI_ERR_IN_STATUS, MPI_Waitall(2, requests, statuses));
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && class_of(statuses[1].MPI_ERROR) == MPI_ERR_IO);
    MPI_Grequest_complete(requests[0] = started(&bad));
    FAILS(MPI_ERR_IO, MPI_Wait(requests, IGNORE));
    CHECK(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL && bad.frees == 2);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

static void exchanges(void) {
    for (int n = 1; n <= LARGE; n *= LARGE) {
        int *in = INTS(n, -1), *both = INTS(2 * n, i % 2 ? -1 : rank + i);
        MPI_Datatype spaced = spaced_int();
        MPI_Request requests[2];
        MPI_Status statuses[2];
        MPI_Isendrecv(INTS(n, rank + i), n, MPI_INT, next, 1, in, n, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &requests[0]);
        MPI_Isendrecv_replace(both, n, spaced, next, 2, previous, 2, WORLD, &requests[1]);
        MPI_Type_free(&spaced);
        MPI_Waitall(2, requests, statuses);
        HOLDS(in, n, previous + i);
        HOLDS(both, 2 * n, i % 2 ? -1 : previous + i);
        for (int i = 0; i < 2; i++) {
            CHECK(statuses[i].MPI_SOURCE == previous && statuses[i].MPI_TAG == i + 1);
            CHECK(count_of(&statuses[i], MPI_INT) == n);
        }
    }
}

static void an_empty_message_needs_no_type(void) {
    MPI_Status status;
    MPI_Sendrecv(NULL, 0, MPI_DATATYPE_NULL, next, 3, NULL, 0, MPI_DATATYPE_NULL, previous, 3, WORLD, &status);
    CHECK(status.MPI_TAG == 3 && count_of(&status, MPI_INT) == 0);
}

static void an_exchange_waits_for_its_send_too(void) {
    int *in = INTS(LARGE, -1), cancelled;
    MPI_Request request;
    MPI_Status status;
    MPI_Isendrecv_replace_c(INTS(LARGE, i), LARGE, MPI_INT, next, 0, MPI_PROC_NULL, 0, WORLD, &request);
    CHECK(!is_done(request));
    MPI_Barrier(WORLD);
    MPI_Recv(in, LARGE, MPI_INT, previous, 0, WORLD, IGNORE);
    MPI_Wait(&request, &status);
    HOLDS(in, LARGE, i);
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL);
    MPI_Isendrecv_c(INTS(LARGE, i), LARGE, MPI_INT, next, 1, in, 1, MPI_INT, previous, 2, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
}

static void a_probed_send_to_oneself_is_cancelled_at_once(void) {
    for (int n = 0; n <= LARGE; n += LARGE) {
        int flag, *in = INTS(n, -1);
        MPI_Request request;
        MPI_Status status;
        MPI_Issend(INTS(n, -2), n, MPI_INT, rank, 0, WORLD, &request);
        MPI_Probe(rank, 0, WORLD, IGNORE);
        MPI_Cancel(&request);
        MPI_Test(&request, &flag, &status);
        CHECK(flag && MPI_Test_cancelled(&status, &flag) == MPI_SUCCESS && flag);
        MPI_Sendrecv(INTS(n, i), n, MPI_INT, rank, 0, in, n, MPI_INT, rank, 0, WORLD, IGNORE);
        HOLDS(in, n, i);
    }
}

static void no_probe_finds_cancelled_sends_to_oneself(void) {
    int found;
    MPI_Request requests[4];
    for (int r = 0; r < LENGTH(requests); r++) MPI_Issend(INTS(1, r), 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[r]);
    for (int r = 0; r < LENGTH(requests); r++) MPI_Cancel(&requests[r]), MPI_Request_free(&requests[r]);
    for (int look = 0; look < 10; look++) {
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, IGNORE);
        CHECK(!found);
    }
}

static void a_matched_receive_from_oneself_is_over_at_once(void) {
    int flag, *in = INTS(LARGE, -1);
    MPI_Request send, receive;
    MPI_Message message;
    MPI_Issend(INTS(LARGE, i), LARGE, MPI_INT, 0, 0, MPI_COMM_SELF, &send);
    MPI_Mprobe(0, 0, MPI_COMM_SELF, &message, IGNORE);
    MPI_Imrecv(in, LARGE, MPI_INT, &message, &receive);
    MPI_Test(&receive, &flag, IGNORE);
#ifndef EMULATED_GPU /* A device's copies take their own time. */
    CHECK(flag);
#endif
    MPI_Wait(&receive, IGNORE);
    MPI_Wait(&send, IGNORE);
    HOLDS(in, LARGE, i);
}

static void any_mix_may_be_looked_at_and_then_collected(void) {
    enum { IDLE, GENERAL, PERSISTENT, PART_SEND, PART_RECEIVE, EXCHANGE, NONE, COUNT };
    struct job job = {0};
    int *in = INTS(3, -1), *out = INTS(1, rank), flag, index, count, indices[COUNT];
    MPI_Request requests[COUNT] = {[GENERAL] = started(&job), [NONE] = MPI_REQUEST_NULL};
    MPI_Status statuses[COUNT];
    MPI_Send_init(out, 1, MPI_INT, next, 0, WORLD, &requests[IDLE]);
    MPI_Recv_init(in, 1, MPI_INT, previous, 0, WORLD, &requests[PERSISTENT]);
    MPI_Psend_init(out, 1, 1, MPI_INT, next, 0, WORLD, MPI_INFO_NULL, &requests[PART_SEND]);
    MPI_Precv_init(in + 1, 1, 1, MPI_INT, previous, 0, WORLD, MPI_INFO_NULL, &requests[PART_RECEIVE]);
    MPI_Startall(3, &requests[PERSISTENT]);
    MPI_Isendrecv(out, 1, MPI_INT, MPI_PROC_NULL, 0, in + 2, 1, MPI_INT, previous, 1, WORLD, &requests[EXCHANGE]);
    MPI_Request_get_status_any(COUNT, requests, &index, &flag, IGNORE);
    MPI_Request_get_status_some(COUNT, requests, &count, indices, statuses);
    CHECK(!flag && index == MPI_UNDEFINED && count == 0);

    MPI_Grequest_complete(requests[GENERAL]);
    MPI_Request_get_status_all(COUNT, requests, &flag, statuses);
    CHECK(!flag && job.queries == 0);
    MPI_Request_get_status_any(COUNT, requests, &index, &flag, statuses);
    CHECK(flag && index == GENERAL && statuses[0].MPI_TAG == 6);
    MPI_Barrier(WORLD);

    MPI_Pready(0, requests[PART_SEND]);
    for (int tag = 0; tag < 2; tag++) MPI_Send(out, 1, MPI_INT, next, tag, WORLD);
    for (flag = 0; !flag;) MPI_Request_get_status_all(COUNT, requests, &flag, statuses);
    CHECK(statuses[EXCHANGE].MPI_TAG == 1 && statuses[IDLE].MPI_TAG == MPI_ANY_TAG && job.frees == 0);
    HOLDS(in, 3, previous);
    MPI_Request_get_status_some(COUNT, requests, &count, indices, MPI_STATUSES_IGNORE);
    CHECK(count == 5 && indices[0] == GENERAL && indices[4] == EXCHANGE);
    MPI_Waitsome(COUNT, requests, &count, indices, statuses);
    CHECK(count == 5 && statuses[0].MPI_TAG == 6 && statuses[3].MPI_SOURCE == previous && job.frees == 1);
    MPI_Request_get_status_some(COUNT, requests, &count, indices, statuses);
    statuses[0].MPI_ERROR = MPI_ERR_OTHER;
    MPI_Request_get_status_any(COUNT, requests, &index, &flag, statuses);
    CHECK(count == MPI_UNDEFINED && flag && index == MPI_UNDEFINED && statuses[0].MPI_ERROR == MPI_SUCCESS);
    for (int i = 0; i < COUNT; i++) {
        CHECK((requests[i] == MPI_REQUEST_NULL) == (i == GENERAL || i >= EXCHANGE));
        if (requests[i] != MPI_REQUEST_NULL) MPI_Request_free(&requests[i]);
    }
}

static void receive_large(int tag, MPI_Comm comm) {
    int *in = INTS(LARGE, -1);
    MPI_Recv(in, LARGE, MPI_INT, previous, tag, comm, IGNORE);
    HOLDS(in, LARGE, tag + i);
}

static void an_automatic_buffer_grows_and_a_flush_awaits_only_earlier_messages(void) {
    MPI_Request flush;
    void *address;
    int size, *out = INTS(LARGE, -1);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int tag = 0; tag < 8; tag++) {
        if (tag == 7) MPI_Buffer_iflush(&flush);
        copy(out, INTS(LARGE, tag + i), LARGE * sizeof(int));
        MPI_Bsend(out, LARGE, MPI_INT, next, tag, WORLD);
    }
    CHECK(!is_done(flush));
    MPI_Barrier(WORLD);
    for (int tag = 6; tag >= 0; tag--) receive_large(tag, WORLD);
    MPI_Wait(&flush, IGNORE);
    MPI_Barrier(WORLD);
    receive_large(7, WORLD);
    MPI_Buffer_flush();
    MPI_Buffer_detach(&address, &size);
    CHECK(address == MPI_BUFFER_AUTOMATIC);
}

static void the_buffer_is_the_communicators_then_the_sessions(void) {
    int bytes = LARGE * sizeof(int), size, *of_comm = INTS(LARGE, -1), *of_session = INTS(LARGE, -1);
    void *address;
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Request flushes[2];
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "buffers", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Group_free(&group);
    FAILS(MPI_ERR_BUFFER, MPI_Bsend(&rank, 1, MPI_INT, next, 0, comm));
    MPI_Session_attach_buffer(session, of_session, bytes);
    MPI_Comm_attach_buffer(comm, of_comm, bytes);
    FAILS(MPI_ERR_BUFFER, MPI_Comm_attach_buffer(comm, of_comm, bytes));

    CHECK(MPI_Bsend(INTS(LARGE, 1 + i), LARGE, MPI_INT, next, 1, comm) == MPI_SUCCESS);
    FAILS(MPI_ERR_BUFFER, MPI_Bsend(&rank, 1, MPI_INT, next, 0, comm));
    MPI_Comm_iflush_buffer(comm, &flushes[0]);
    MPI_Session_iflush_buffer(session, &flushes[1]);
    CHECK(!is_done(flushes[0]) && is_done(flushes[1]));
    MPI_Barrier(comm);
    receive_large(1, comm);
    MPI_Comm_flush_buffer(comm);
    CHECK(is_done(flushes[0]));
    MPI_Waitall(2, flushes, MPI_STATUSES_IGNORE);
    MPI_Comm_detach_buffer(comm, &address, &size);
    CHECK(address == of_comm && size == bytes);

    CHECK(MPI_Bsend(INTS(LARGE, 2 + i), LARGE, MPI_INT, next, 2, comm) == MPI_SUCCESS);
    receive_large(2, comm);
    MPI_Session_flush_buffer(session);
    MPI_Session_detach_buffer(session, &address, &size);
    CHECK(address == of_session && size == bytes);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
}

static void freeing_a_communicator_gives_its_buffer_back(void) {
    int *buffer = INTS(LARGE, -1), *in = INTS(LARGE, -1);
    MPI_Comm comm;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_attach_buffer_c(comm, buffer, LARGE * sizeof(int));
    MPI_Irecv(in, LARGE, MPI_INT, previous, 0, comm, &request);
    MPI_Bsend(INTS(LARGE, i), LARGE, MPI_INT, next, 0, comm);
    MPI_Comm_free(&comm);
    copy(buffer, INTS(LARGE, -1), LARGE * sizeof(int));
    MPI_Wait(&request, IGNORE);
    HOLDS(in, LARGE, i);
}

MAIN(CASE(a_generalized_request_is_done_when_the_program_says), CASE(it_is_released_by_the_later_of_free_and_complete),
     CASE(its_errors_are_those_of_the_wait), CASE(exchanges), CASE(an_exchange_waits_for_its_send_too),
     CASE(a_probed_send_to_oneself_is_cancelled_at_once), CASE(no_probe_finds_cancelled_sends_to_oneself),
     CASE(a_matched_receive_from_oneself_is_over_at_once),
     CASE(an_empty_message_needs_no_type), CASE(any_mix_may_be_looked_at_and_then_collected),
     CASE(an_automatic_buffer_grows_and_a_flush_awaits_only_earlier_messages),
     CASE(the_buffer_is_the_communicators_then_the_sessions), CASE(freeing_a_communicator_gives_its_buffer_back))
