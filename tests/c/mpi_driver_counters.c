/* MPI_T reads the counters that a driver keeps. The job is of two ranks, over a socket. */
#include "mpi_check.h"

#define BYTES 100000

static MPI_T_pvar_session session;
static MPI_T_pvar_handle handle;

/* Whether it has counted one message, and the few headers that go with it and with finalizing. */
static int has_counted_once(void) {
    unsigned long long bytes;
    CHECK(MPI_T_pvar_read(session, handle, &bytes) == MPI_SUCCESS);
    return bytes >= BYTES && bytes < 2 * BYTES;
}

int main(void) {
    static char message[BYTES];
    int index, count;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &count);
    CHECK(MPI_T_pvar_get_index("nm_drv.socket.bytes", MPI_T_PVAR_CLASS_AGGREGATE, &index) == MPI_SUCCESS);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
    MPI_T_pvar_start(session, handle);

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Sendrecv_replace(message, BYTES, MPI_CHAR, 1 - rank, 0, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(has_counted_once());
    MPI_Finalize();
    CHECK(has_counted_once());
    return 0;
}
