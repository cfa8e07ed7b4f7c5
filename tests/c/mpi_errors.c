/* Mistakes are errors of the right class that reach the right handler, and harm nothing. */
#include "mpi_check.h"

#define I(...) ((int[]){__VA_ARGS__})

static void let_errors_return(void) { MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN); }

static int says(int code, const char *words) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    return length == (int)strlen(text) && strstr(text, words);
}

static void bad_point_to_point(void) {
    int *data = INTS(4, 0), flag;
    MPI_Request request;
    MPI_Status status;
    MPI_Message message = MPI_MESSAGE_NULL;
    let_errors_return();
    FAILS(MPI_ERR_RANK, MPI_Send(data, 1, MPI_INT, ranks, 0, WORLD));
    FAILS(MPI_ERR_RANK, MPI_Send(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD));
    FAILS(MPI_ERR_RANK, MPI_Irecv(data, 1, MPI_INT, -7, 0, WORLD, &request));
    FAILS(MPI_ERR_RANK, MPI_Iprobe(ranks, 0, WORLD, &flag, &status));
    FAILS(MPI_ERR_TAG, MPI_Isend(data, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD, &request));
    FAILS(MPI_ERR_TAG, MPI_Recv(data, 1, MPI_INT, 0, -5, WORLD, &status));
    FAILS(MPI_ERR_COUNT, MPI_Send(data, -1, MPI_INT, 0, 0, WORLD));
    FAILS(MPI_ERR_COUNT, MPI_Send_c(data, 1LL << 62, MPI_INT, 0, 0, WORLD));
    FAILS(MPI_ERR_COUNT, MPI_Waitall(-1, &request, &status));
    FAILS(MPI_ERR_BUFFER, MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD));
    FAILS(MPI_ERR_BUFFER, MPI_Recv(MPI_IN_PLACE, 1, MPI_INT, 0, 0, WORLD, &status));
    FAILS(MPI_ERR_TYPE, MPI_Send(data, 1, MPI_DATATYPE_NULL, 0, 0, WORLD));
    FAILS(MPI_ERR_TYPE, MPI_Send(data, 1, WORLD, 0, 0, WORLD));
    FAILS(MPI_ERR_COMM, MPI_Send(data, 1, MPI_INT, 0, 0, MPI_COMM_NULL));
    FAILS(MPI_ERR_ARG, MPI_Isend(data, 1, MPI_INT, 0, 0, WORLD, NULL));
    FAILS(MPI_ERR_REQUEST, MPI_Mrecv(data, 1, MPI_INT, &message, &status));
    FAILS(MPI_ERR_TAG, MPI_Sendrecv(data, 1, MPI_INT, rank, -2, data + 1, 1, MPI_INT, rank, 0, WORLD, &status));
    FAILS(MPI_ERR_RANK, MPI_Sendrecv(data, 1, MPI_INT, rank, 0, data + 1, 1, MPI_INT, ranks, 0, WORLD, &status));
    CHECK(says(MPI_Send(data, 1, MPI_INT, 77, 0, WORLD), "MPI_Send: dest is 77, but must be from 0 to"));

    FAILS(MPI_ERR_BUFFER, MPI_Bsend(data, 1, MPI_INT, 0, 0, WORLD));
    MPI_Buffer_attach(data, 16);
    FAILS(MPI_ERR_BUFFER, MPI_Buffer_attach(INTS(4, 0), 16));
    FAILS(MPI_ERR_BUFFER, MPI_Bsend(INTS(5, 0), 5, MPI_INT, 0, 0, WORLD));
    void *detached;
    MPI_Buffer_detach(&detached, &flag);

    /* None of that sent or posted anything. */
    MPI_Barrier(WORLD);
    MPI_Sendrecv(data, 0, MPI_INT, rank, 0, data, 0, MPI_INT, rank, 0, WORLD, &status);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &flag, &status);
    CHECK(!flag);
}

static void bad_requests(void) {
    MPI_Request requests[2], stale, null = MPI_REQUEST_NULL, wild = 12345;
    int flag, index;
    let_errors_return();
    MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
    stale = requests[0];
    FAILS(MPI_ERR_REQUEST, MPI_Start(&requests[0]));
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Recv_init(NULL, 0, MPI_INT, rank, 0, WORLD, &requests[0]);
    FAILS(MPI_ERR_REQUEST, MPI_Wait(&stale, MPI_STATUS_IGNORE));
    FAILS(MPI_ERR_REQUEST, MPI_Test(&wild, &flag, MPI_STATUS_IGNORE));
    FAILS(MPI_ERR_REQUEST, MPI_Cancel(&null));
    FAILS(MPI_ERR_REQUEST, MPI_Request_free(&null));
    MPI_Start(&requests[0]);
    FAILS(MPI_ERR_REQUEST, MPI_Start(&requests[0]));
    requests[1] = stale;
    FAILS(MPI_ERR_REQUEST, MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    FAILS(MPI_ERR_REQUEST, MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE));
    MPI_Send(NULL, 0, MPI_INT, rank, 0, WORLD);
    FAILS(MPI_SUCCESS, MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
    MPI_Request_free(&requests[0]);
}

static void bad_objects(void) {
    MPI_Datatype type, stale;
    MPI_Comm comm, freed;
    MPI_Group group, part;
    int *data = INTS(4, 7), number = 0;
    let_errors_return();
    MPI_Type_contiguous(2, MPI_INT, &type);
    CHECK(says(MPI_Send(data, 1, type, 0, 0, WORLD), "MPI_Type_commit"));
    stale = committed(type);
    FAILS(MPI_ERR_BUFFER, MPI_Send(NULL, 1, type, 0, 0, WORLD));
    FAILS(MPI_ERR_TRUNCATE, MPI_Pack(INTS(4, 0), 2, type, data, 15, &number, WORLD));
    FAILS(MPI_ERR_TRUNCATE, MPI_Unpack(INTS(4, 0), 15, &number, data, 2, type, WORLD));
    FAILS(MPI_ERR_ARG, MPI_Pack(INTS(4, 0), 1, type, data, 16, I(-4), WORLD));
    CHECK(number == 0);
    HOLDS(data, 4, 7);
    MPI_Type_free(&type);
    MPI_Type_create_subarray(1, I(1 << 20), I(1), I(1 << 19), MPI_ORDER_C, MPI_INT, &type);
    FAILS(MPI_ERR_BUFFER, MPI_Send(NULL, 1, committed(type), 0, 0, WORLD));
    FAILS(MPI_ERR_TYPE, MPI_Type_size(stale, &number));
    MPI_Type_free(&type);
    FAILS(MPI_ERR_TYPE, MPI_Type_free(&(MPI_Datatype){MPI_INT}));
    FAILS(MPI_ERR_COUNT, MPI_Type_vector(-1, 1, 1, MPI_INT, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_create_subarray(1, I(4), I(3), I(2), MPI_ORDER_C, MPI_INT, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_indexed(1, NULL, I(0), MPI_INT, &type));

    MPI_Comm_dup(WORLD, &comm);
    freed = comm;
    MPI_Comm_free(&comm);
    CHECK(says(MPI_Barrier(freed), "freed"));
    FAILS(MPI_ERR_COMM, MPI_Comm_free(&(MPI_Comm){WORLD}));
    FAILS(MPI_ERR_ARG, MPI_Comm_split(WORLD, -2, 0, &comm));
    FAILS(MPI_ERR_TOPOLOGY, MPI_Cartdim_get(WORLD, &number));
    FAILS(MPI_ERR_ARG, MPI_Cart_create(WORLD, 1, I(ranks + 1), I(0), 0, &comm));
    FAILS(MPI_ERR_DIMS, MPI_Dims_create(7, 2, I(2, 0)));
    MPI_Comm_group(WORLD, &group);
    FAILS(MPI_ERR_RANK, MPI_Group_incl(group, 2, I(0, 0), &part));
    MPI_Group_free(&group);
    FAILS(MPI_ERR_GROUP, MPI_Group_size(group, &number));
    FAILS(MPI_ERR_BASE, MPI_Free_mem(&number));
}

static void failed_constructors_give_null_handles(void) {
    MPI_Comm comm = WORLD;
    MPI_Datatype type = MPI_INT;
    MPI_Group group = MPI_GROUP_EMPTY;
    MPI_Request request = 12345;
    let_errors_return();
    FAILS(MPI_ERR_ARG, MPI_Cart_create(WORLD, 1, I(ranks + 1), I(0), 0, &comm));
    FAILS(MPI_ERR_COUNT, MPI_Type_contiguous(-1, MPI_INT, &type));
    FAILS(MPI_ERR_COMM, MPI_Comm_group(MPI_COMM_NULL, &group));
    FAILS(MPI_ERR_RANK, MPI_Isend(NULL, 0, MPI_INT, ranks, 0, WORLD, &request));
    CHECK(comm == MPI_COMM_NULL && type == MPI_DATATYPE_NULL && group == MPI_GROUP_NULL);
    CHECK(request == MPI_REQUEST_NULL);
}

/* The types of the two ends do not match, which only the status shows. */
static void part_of_a_basic_element(void) {
    int *in = INTS(3, 0), elements;
    MPI_Status status;
    MPI_Sendrecv(INTS(2, -1), 6, MPI_BYTE, rank, 0, in, 3, MPI_INT, rank, 0, WORLD, &status);
    MPI_Get_elements(&status, MPI_INT, &elements);
    CHECK(elements == MPI_UNDEFINED && count_of(&status, MPI_INT) == MPI_UNDEFINED && count_of(&status, MPI_BYTE) == 6);
    HOLDS(in, 3, i == 0 ? -1 : i == 1 ? 0xffff : 0);
}

#ifdef EMULATED_GPU
/* Only a driver knows where an allocation ends. */
static void beyond_a_device_allocation(void) {
    int *small = INTS(4, 7), *large = INTS(1000, i), *in = INTS(1000, -1), found;
    MPI_Request request;
    MPI_Message message;
    let_errors_return();
    FAILS(MPI_ERR_BUFFER, MPI_Send(small, 1000, MPI_INT, rank, 0, WORLD));
    FAILS(MPI_ERR_BUFFER, MPI_Irecv(small, 1000, MPI_INT, rank, 0, WORLD, &request));
    FAILS(MPI_ERR_BUFFER, MPI_Pack(large, 1000, MPI_INT, small, 4000, I(0), WORLD));
    MPI_Iprobe(rank, 0, WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
    MPI_Isend(large, 1000, MPI_INT, rank, 0, WORLD, &request);
    MPI_Mprobe(rank, 0, WORLD, &message, MPI_STATUS_IGNORE);
    FAILS(MPI_ERR_BUFFER, MPI_Mrecv(small, 1000, MPI_INT, &message, MPI_STATUS_IGNORE));
    FAILS(MPI_SUCCESS, MPI_Mrecv(in, 1000, MPI_INT, &message, MPI_STATUS_IGNORE));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    HOLDS(small, 4, 7);
    HOLDS(in, 1000, i);
}

static void an_abandoned_collective_does_not_start_again(void) {
    MPI_Request request;
    if (ranks == 1) return;
    let_errors_return();
    FAILS(MPI_SUCCESS, MPI_Bcast_init(INTS(4, 7), 1000, MPI_INT, 0, WORLD, MPI_INFO_NULL, &request));
    MPI_Start(&request);
    int code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(code != MPI_SUCCESS && !says(code, "abandoned"));
    MPI_Start(&request);
    CHECK(says(MPI_Wait(&request, MPI_STATUS_IGNORE), "abandoned"));
    FAILS(MPI_SUCCESS, MPI_Request_free(&request));
}
#define DEVICE_CASES CASE(beyond_a_device_allocation), CASE(an_abandoned_collective_does_not_start_again)
#else
#define DEVICE_CASES
#endif

static void bad_parts(void) {
    int *out = INTS(1, 1), *in = INTS(1, -1);
    MPI_Count one = 1;
    MPI_Datatype type = MPI_INT;
    MPI_Comm self;
    MPI_Comm_dup(MPI_COMM_SELF, &self);
    MPI_Comm_set_errhandler(self, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_TYPE, MPI_Gatherv(out, 1, MPI_BYTE, in, I(1), I(0), MPI_DATATYPE_NULL, 0, self));
    FAILS(MPI_SUCCESS, MPI_Gatherv(out, 0, MPI_BYTE, in, I(0), I(0), MPI_DATATYPE_NULL, 0, self));
    MPI_Aint zero = 0, far[] = {__INT64_MAX__ - 8, -__INT64_MAX__};
    for (int i = 0; i < LENGTH(far); i++) {
        FAILS(MPI_ERR_ARG, MPI_Gatherv_c(out, 1, MPI_BYTE, in, &one, &far[i], MPI_BYTE, 0, self));
        FAILS(MPI_ERR_ARG, MPI_Alltoallw_c(out, &one, &zero, &type, in, &one, &far[i], &type, self));
    }
    HOLDS(in, 1, -1);
    MPI_Comm_free(&self);
}

static void an_active_collective_is_not_given_up(void) {
    MPI_Request requests[2];
    let_errors_return();
    MPI_Ibarrier(WORLD, &requests[0]);
    MPI_Barrier_init(WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Start(&requests[1]);
    for (int i = 0; i < 2; i++) {
        FAILS(MPI_ERR_REQUEST, MPI_Cancel(&requests[i]));
        FAILS(MPI_ERR_REQUEST, MPI_Request_free(&requests[i]));
        FAILS(MPI_SUCCESS, MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
    }
    FAILS(MPI_SUCCESS, MPI_Request_free(&requests[1]));
}

static void bad_collectives(void) {
    int *out = INTS(2 * ranks, 1), *in = INTS(2 * ranks, -1);
    let_errors_return();
    FAILS(MPI_ERR_ROOT, MPI_Bcast(in, 1, MPI_INT, ranks, WORLD));
    FAILS(MPI_ERR_ROOT, MPI_Gather(out, 1, MPI_INT, in, 1, MPI_INT, -1, WORLD));
    FAILS(MPI_ERR_OP, MPI_Allreduce(out, in, 1, MPI_INT, MPI_OP_NULL, WORLD));
    FAILS(MPI_ERR_OP, MPI_Allreduce(out, in, 1, MPI_FLOAT, MPI_BXOR, WORLD));
    FAILS(MPI_ERR_OP, MPI_Allreduce(out, in, 1, MPI_INT, MPI_REPLACE, WORLD));
    FAILS(MPI_ERR_OP, MPI_Op_free(&(MPI_Op){MPI_SUM}));
    FAILS(MPI_ERR_BUFFER, MPI_Allreduce(in, in, 1, MPI_INT, MPI_SUM, WORLD));
    FAILS(MPI_ERR_BUFFER, MPI_Allreduce(out, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD));
    FAILS(MPI_ERR_BUFFER, MPI_Alltoall(in, 1, MPI_INT, in, 1, MPI_INT, WORLD));
    FAILS(MPI_ERR_BUFFER, MPI_Allgather(in, 1, MPI_INT, in, 1, MPI_INT, WORLD));
    FAILS(MPI_ERR_BUFFER, MPI_Scatter(in, 1, MPI_INT, in, 1, MPI_INT, rank, WORLD));
    FAILS(MPI_ERR_COUNT, MPI_Alltoall(out, -1, MPI_INT, in, 1, MPI_INT, WORLD));
    FAILS(MPI_ERR_ARG, MPI_Allgatherv(out, 1, MPI_INT, in, NULL, NULL, MPI_INT, WORLD));
    HOLDS(in, 2 * ranks, -1);
    FAILS(MPI_ERR_TRUNCATE, MPI_Allgather(out, 2, MPI_INT, in, 1, MPI_INT, WORLD));
    HOLDS(in + ranks, ranks, -1);
    FAILS(MPI_SUCCESS, MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD));
    HOLDS(in, 1, ranks);
}

enum { RECV, WAIT, TEST, WAITANY, WAITALL, WAITSOME, WAYS };

/* Completes a receive that fails, and gives its error code. */
static int complete(int way, MPI_Request *request, MPI_Status *status) {
    int code, flag = 0, index = -1;
    if (way == WAIT) return MPI_Wait(request, status);
    if (way == WAITANY) return code = MPI_Waitany(1, request, &index, status), CHECK(index == 0), code;
    if (way == TEST) {
        do code = MPI_Test(request, &flag, status);
        while (!flag && !code);
        return CHECK(flag), code;
    }
    if (way == WAITALL) FAILS(MPI_ERR_IN_STATUS, MPI_Waitall(1, request, status));
    if (way == WAITSOME) CHECK(MPI_Waitsome(1, request, &flag, &index, status) == MPI_ERR_IN_STATUS);
    CHECK(way == WAITALL || (flag == 1 && index == 0));
    return status->MPI_ERROR;
}

static void truncation(void) {
    static const int sizes[] = {1, 5, 700, 9000, 150000};
    MPI_Datatype types[] = {MPI_INT, spaced_int()};
    let_errors_return();
    for (int s = 0; s < LENGTH(sizes); s++) {
        for (int way = 0; way < WAYS; way++) {
            for (int early = 0; early <= (way != RECV); early++) {
                int n = sizes[s], room = n / 2, step = 1 + way % 2, *in = INTS(2 * n, -1);
                MPI_Request send, receive = MPI_REQUEST_NULL;
                MPI_Status status;
                if (early) MPI_Irecv(in, room, types[step - 1], previous, 5, WORLD, &receive);
                MPI_Barrier(WORLD);
                MPI_Isend(INTS(n, i), n, MPI_INT, next, 5, WORLD, &send);
                if (!early) MPI_Probe(previous, 5, WORLD, &status);
                if (!early && way != RECV) MPI_Irecv(in, room, types[step - 1], previous, 5, WORLD, &receive);
                memset(&status, 0, sizeof status);
                FAILS(MPI_ERR_TRUNCATE, way == RECV ? MPI_Recv(in, room, MPI_INT, previous, 5, WORLD, &status)
                                                    : complete(way, &receive, &status));
                CHECK(receive == MPI_REQUEST_NULL && status.MPI_SOURCE == previous && status.MPI_TAG == 5);
                CHECK(count_of(&status, MPI_INT) == room);
                FAILS(MPI_SUCCESS, MPI_Wait(&send, MPI_STATUS_IGNORE));
                HOLDS(in, 2 * n, i < room * step && i % step == 0 ? i / step : -1);
                free_buffers();
            }
        }
    }
    MPI_Type_free(&types[1]);
}

static void one_failure_among_many(void) {
    int *in = INTS(3, -1);
    MPI_Request requests[3];
    MPI_Status statuses[3] = {{.MPI_ERROR = -1}, {.MPI_ERROR = -1}, {.MPI_ERROR = -1}};
    let_errors_return();
    for (int r = 0; r < 3; r++) MPI_Irecv(in + r, 1, MPI_INT, rank, r, WORLD, &requests[r]);
    for (int r = 0; r < 3; r++) MPI_Send(INTS(2, r), 1 + r % 2, MPI_INT, rank, r, WORLD);
    CHECK(MPI_Waitall(3, requests, statuses) == MPI_ERR_IN_STATUS);
    for (int r = 0; r < 3; r++) FAILS(r == 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS, statuses[r].MPI_ERROR);
    HOLDS(in, 3, i);
}

static int heard_code, heard_count;
static MPI_Comm heard_comm;

static void hear(MPI_Comm *comm, int *code, ...) {
    heard_comm = *comm, heard_code = *code, heard_count++;
    /* A handler may call MPI. */
    MPI_Barrier(MPI_COMM_SELF);
}

static void replace_code(MPI_Comm *comm, int *code, ...) { (void)comm, *code = MPI_ERR_OTHER; }

static void a_handler_chooses_the_code(void) {
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(replace_code, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    CHECK(MPI_Send(NULL, 0, MPI_INT, ranks, 0, WORLD) == MPI_ERR_OTHER);
    CHECK(MPI_Comm_call_errhandler(WORLD, MPI_ERR_RANK) == MPI_SUCCESS);
    let_errors_return();
    MPI_Errhandler_free(&handler);
}

static void handlers(void) {
    MPI_Errhandler handler, found;
    MPI_Comm parent, child;
    MPI_Request request;
    let_errors_return();
    MPI_Comm_create_errhandler(hear, &handler);
    MPI_Comm_dup(WORLD, &parent);
    MPI_Comm_get_errhandler(parent, &found);
    CHECK(found == MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(parent, handler);
    MPI_Errhandler_free(&handler);
    MPI_Comm_split(parent, 0, 0, &child);
    int code = MPI_Send(NULL, 0, MPI_INT, ranks, 0, child);
    CHECK(heard_count == 1 && heard_comm == child && heard_code == code);

    MPI_Irecv(NULL, 0, MPI_INT, rank, 0, child, &request);
    MPI_Send(&code, 1, MPI_INT, rank, 0, child);
    MPI_Comm_free(&child);
    FAILS(MPI_ERR_TRUNCATE, MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(heard_count == 2);

    int class;
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, "the mesh is folded");
    CHECK(class > MPI_ERR_LASTCODE && class_of(class) == class && class_of(code) == class && says(code, "folded"));
    FAILS(MPI_ERR_ARG, MPI_Add_error_string(MPI_ERR_TAG, "no"));
    FAILS(MPI_SUCCESS, MPI_Comm_call_errhandler(parent, code));
    CHECK(heard_count == 3 && heard_comm == parent && heard_code == code);
    MPI_Comm_get_errhandler(parent, &found);
    FAILS(MPI_SUCCESS, MPI_Errhandler_free(&found));
    MPI_Comm_free(&parent);
}

MAIN(CASE(bad_point_to_point), CASE(bad_requests), CASE(bad_objects), CASE(bad_collectives), CASE(truncation),
     CASE(one_failure_among_many), CASE(handlers), CASE(failed_constructors_give_null_handles),
     CASE(part_of_a_basic_element), CASE(bad_parts), CASE(an_active_collective_is_not_given_up),
     CASE(a_handler_chooses_the_code), DEVICE_CASES)
