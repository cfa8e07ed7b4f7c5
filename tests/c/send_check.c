/* Sends whose buffers change too early, under NMAD_ISEND_CHECK. The ranks are numbered backwards, so that a report
 * must name those of the communicator. */
#include "mpi_check.h"

enum { TAG = 77 };
enum way { ISEND, ISSEND, IBSEND, ISENDRECV, PERSISTENT, PARTITIONED, WAYS };
enum ending { WAIT, TEST, WAITANY, WAITALL, PEEK, ENDINGS };

static MPI_Comm comm;

static void set(int *buffer, int index, int value) { copy(buffer + index, &value, sizeof value); }

/* Starts a send of every second int, and its receive at the other rank. */
static void start(enum way way, int *out, int *in, int count, MPI_Request *send, MPI_Request *receive) {
    MPI_Datatype type = spaced_int();
    *receive = MPI_REQUEST_NULL;
    if (way == PARTITIONED) MPI_Precv_init(in, 1, count, MPI_INT, rank, TAG, comm, MPI_INFO_NULL, receive);
    else if (way != ISENDRECV) MPI_Recv_init(in, count, MPI_INT, rank, TAG, comm, receive);
    if (way != ISENDRECV) MPI_Start(receive);
    if (way == ISEND) MPI_Isend(out, count, type, rank, TAG, comm, send);
    if (way == ISSEND) MPI_Issend(out, count, type, rank, TAG, comm, send);
    if (way == IBSEND) MPI_Ibsend(out, count, type, rank, TAG, comm, send);
    if (way == ISENDRECV) MPI_Isendrecv(out, count, type, rank, TAG, in, count, MPI_INT, rank, TAG, comm, send);
    if (way == PERSISTENT) MPI_Send_init(out, count, type, rank, TAG, comm, send);
    if (way == PARTITIONED) MPI_Psend_init(out, 2, count / 2, type, rank, TAG, comm, MPI_INFO_NULL, send);
    if (way >= PERSISTENT) MPI_Start(send);
    if (way == PARTITIONED) {
        /* A partition is the program's until it is ready. */
        MPI_Pready(0, *send);
        set(out, 2 * (count - 1), -5);
        MPI_Pready(1, *send);
    }
    MPI_Type_free(&type);
}

static int end(enum ending ending, MPI_Request *send) {
    MPI_Status status;
    int code = MPI_SUCCESS, done = 0;
    if (ending == WAIT) return MPI_Wait(send, &status);
    if (ending == WAITANY) return MPI_Waitany(1, send, &done, &status);
    if (ending == WAITALL) return MPI_Waitall(1, send, &status) ? status.MPI_ERROR : MPI_SUCCESS;
    while (!done) code = ending == TEST ? MPI_Test(send, &done, &status) : MPI_Request_get_status(*send, &done, &status);
    return code;
}

static void reverse(void) {
    CHECK(ranks == 2);
    MPI_Comm_split(WORLD, 0, -rank, &comm);
}

static void every_way(void) {
    reverse();
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int count = 2; count < 100000; count *= 150) {
        for (int round = 0; round < 2 * WAYS * ENDINGS; round++) {
            int *out = INTS(2 * count, i), *in = INTS(count, -1), changes = round % 2, length;
            char text[MPI_MAX_ERROR_STRING], due[128];
            MPI_Request send, receive;
            if (count > 1000 && round / 2 / WAYS != round / 2 % ENDINGS) continue;
            start(round / 2 % WAYS, out, in, count, &send, &receive);
            /* What lies between the elements is not part of the message. */
            set(out, 2 * (count - 1) + !changes, 0x7fffff01);
            int code = end(round / 2 / WAYS, &send);
            MPI_Error_string(code, text, &length);
            snprintf(due, sizeof due, "from rank %d to rank %d with tag %d", next, rank, TAG);
            CHECK(changes ? class_of(code) == MPI_ERR_BUFFER && strstr(text, due) : code == MPI_SUCCESS);
            snprintf(due, sizeof due, "byte %d of %d", 4 * (count - 1), 4 * count);
            CHECK(!changes || strstr(text, due));

            /* The program has been told, so the buffer is its own again. */
            set(out, 0, -9);
            CHECK(MPI_Wait(&send, MPI_STATUS_IGNORE) == MPI_SUCCESS && MPI_Wait(&receive, MPI_STATUS_IGNORE) == MPI_SUCCESS);
            if (!changes) HOLDS(in, count - 1, 2 * i);
            if (send != MPI_REQUEST_NULL) MPI_Request_free(&send);
            if (receive != MPI_REQUEST_NULL) MPI_Request_free(&receive);
        }
    }
}

/* Only rank 0 is at fault, and errors are fatal. */
static void one_mistake(void) {
    int *out = INTS(4, i), *in = INTS(2, -1);
    MPI_Request requests[2];
    reverse();
    start(ISEND, out, in, 2, &requests[0], &requests[1]);
    if (rank == 0) set(out, 2, -1);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

MAIN(CASE(every_way), CASE(one_mistake))
