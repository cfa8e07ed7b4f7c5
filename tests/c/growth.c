/* For one rank under callgrind, which counts the instructions of each case for a size, and for four times that.
 * Each takes its objects in the order that is worst for a list. */
#include <nm_launcher_interface.h>
#include <nm_sendrecv_interface.h>
#include <valgrind/callgrind.h>

#include "mpi_check.h"

enum { SMALL = 2000, LARGE = 4 * SMALL };

static int size, values[LARGE], indexes[LARGE];
static MPI_Request receives[LARGE], sends[LARGE];
static MPI_Comm comms[LARGE];

#define UP for (int i = 0; i < size; i++)
#define DOWN for (int i = size - 1; i >= 0; i--)

static void post(void) { UP MPI_Irecv(&values[i], 1, MPI_INT, 0, i, WORLD, &receives[i]); }

static void offer(void) { UP MPI_Issend(&rank, 1, MPI_INT, 0, i, WORLD, &sends[i]); }

static void wait_for(MPI_Request *requests) { MPI_Waitall(size, requests, MPI_STATUSES_IGNORE); }

static void answer(void) { DOWN MPI_Send(&i, 1, MPI_INT, 0, i, WORLD); }

static void take(void) { DOWN MPI_Recv(&values[i], 1, MPI_INT, MPI_ANY_SOURCE, i, WORLD, MPI_STATUS_IGNORE); }

static void cancel(MPI_Request *requests) {
    DOWN {
        MPI_Status status;
        int is_cancelled;
        MPI_Cancel(&requests[i]);
        MPI_Wait(&requests[i], &status);
        MPI_Test_cancelled(&status, &is_cancelled);
        CHECK(is_cancelled);
    }
}

static void waitall(void) { post(), answer(), wait_for(receives); }

static void waitsome(void) {
    post(), answer();
    for (int count = 0; count != MPI_UNDEFINED;) MPI_Waitsome(size, receives, &count, indexes, MPI_STATUSES_IGNORE);
}

static void unexpected_messages(void) { offer(), take(), wait_for(sends); }

static void cancelled_receives(void) { post(), cancel(receives); }

static void cancelled_sends(void) { offer(), cancel(sends); }

static void freed_sends(void) {
    offer();
    DOWN MPI_Request_free(&sends[i]);
    take();
}

static void claimed_messages(void) {
    static MPI_Message messages[LARGE];
    offer();
    DOWN MPI_Mprobe(0, i, WORLD, &messages[i], MPI_STATUS_IGNORE);
    UP MPI_Mrecv(&values[i], 1, MPI_INT, &messages[i], MPI_STATUS_IGNORE);
    wait_for(sends);
}

static void persistent_requests(void) {
    UP MPI_Recv_init(&values[i], 1, MPI_INT, 0, i, WORLD, &receives[i]);
    MPI_Startall(size, receives);
    answer(), wait_for(receives);
    DOWN MPI_Request_free(&receives[i]);
}

static void buffered_sends(void) {
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    UP MPI_Bsend(&i, 1, MPI_INT, 0, i, WORLD);
    take();
    MPI_Buffer_detach(&(void *){NULL}, &(int){0});
}

static void partitions(void) {
    MPI_Psend_init(indexes, size, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &sends[0]);
    MPI_Precv_init(values, size, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &sends[1]);
    MPI_Startall(2, sends);
    DOWN MPI_Pready(i, sends[0]);
    MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);
    MPI_Request_free(&sends[0]), MPI_Request_free(&sends[1]);
}

static void collectives(void) {
    UP MPI_Iallreduce(&rank, &values[i], 1, MPI_INT, MPI_SUM, WORLD, &sends[i]);
    wait_for(sends);
}

static void duplicates(void) {
    UP MPI_Comm_idup(WORLD, &comms[i], &sends[i]);
    wait_for(sends);
    DOWN MPI_Comm_free(&comms[i]);
}

static void communicators_freed_in_use(void) {
    UP MPI_Comm_dup(WORLD, &comms[i]), MPI_Irecv(&values[i], 1, MPI_INT, 0, 0, comms[i], &receives[i]);
    DOWN MPI_Send(&i, 1, MPI_INT, 0, 0, comms[i]), MPI_Comm_free(&comms[i]);
    wait_for(receives);
}

static void attributes(void) {
    int key;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    UP MPI_Comm_dup(i ? comms[i - 1] : WORLD, &comms[i]), MPI_Comm_set_attr(comms[i], key, NULL);
    UP MPI_Comm_free(&comms[i]);
    MPI_Comm_free_keyval(&key);
}

static void accesses(void) {
    MPI_Win window;
    MPI_Win_create(values, sizeof values, sizeof *values, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock_all(0, window);
    UP MPI_Rget_accumulate(&rank, 1, MPI_INT, &indexes[i], 1, MPI_INT, 0, i, 1, MPI_INT, MPI_SUM, window, &sends[i]);
    wait_for(sends);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

static void nested_datatypes(void) {
    static int sparse[3 * LARGE];
    MPI_Datatype type = spaced_int();
    UP {
        MPI_Datatype inner = type;
        MPI_Aint places[] = {0, (3 * i + (__builtin_popcount(i) & 1)) * sizeof(int)};
        MPI_Type_create_struct(2, (int[]){i > 0, 1}, places, (MPI_Datatype[]){inner, MPI_INT}, &type);
        MPI_Type_commit(&type), MPI_Type_free(&inner);
    }
    MPI_Sendrecv(sparse, 1, type, 0, 0, values, size, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Pack_external("external32", sparse, 1, type, values, sizeof values, &(MPI_Aint){0});
    MPI_Type_free(&type);
}

static nm_session_t session;
static nm_gate_t self;
static nm_sr_request_t letters[LARGE];

static void native_receives(void) {
    UP nm_sr_irecv(session, self, i, &values[i], sizeof *values, &letters[i]);
    DOWN nm_sr_send(session, self, i, &i, sizeof i);
    UP CHECK(nm_sr_rwait(session, &letters[i]) == NM_ESUCCESS && values[i] == i);
}

static void native_sends(void) {
    UP nm_sr_issend(session, self, i, &rank, sizeof rank, &letters[i]);
    DOWN nm_sr_recv(session, self, i, &values[i], sizeof *values);
    UP CHECK(nm_sr_swait(session, &letters[i]) == NM_ESUCCESS);
}

static void native_cancelled_receives(void) {
    UP nm_sr_irecv(session, self, i, &values[i], sizeof *values, &letters[i]);
    DOWN CHECK(nm_sr_rcancel(session, &letters[i]) == NM_ESUCCESS);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(waitall),         CASE(waitsome),        CASE(unexpected_messages), CASE(cancelled_receives),
        CASE(cancelled_sends), CASE(freed_sends),     CASE(claimed_messages),    CASE(persistent_requests),
        CASE(buffered_sends),  CASE(partitions),      CASE(collectives),         CASE(duplicates),
        CASE(attributes),      CASE(accesses),        CASE(nested_datatypes),    CASE(communicators_freed_in_use),
        CASE(native_sends),    CASE(native_receives), CASE(native_cancelled_receives),
    };
    MPI_Init(&argc, &argv);
    nm_launcher_init(&argc, argv);
    nm_session_open(&session, "growth");
    nm_launcher_get_gate(0, &self);
    /* All are small first, since a table that has grown would make the small case as dear as the large. */
    for (size = SMALL; size <= LARGE; size *= 4) {
        for (const struct test_case *each = cases; each < cases + LENGTH(cases); each++) {
            CALLGRIND_ZERO_STATS;
            each->run();
            CALLGRIND_DUMP_STATS_AT(each->name);
        }
    }
    nm_session_close(session);
    nm_launcher_exit();
    return MPI_Finalize();
}
