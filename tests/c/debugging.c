/* Programs that are wrong or slow, for the tools that find out why. */
#include <nm_launcher_interface.h>
#include <nm_sendrecv_interface.h>
#include <signal.h>
#include <unistd.h>

#include "mpi_check.h"

static char data[1 << 20];

/* Rank 0 sends with a tag that rank 1 does not receive, rank 2 is in a barrier, and rank 3 is away. The barriers before
 * that are enough to earn a board. */
static void deadlock(void) {
    for (int round = 0; round < 20; round++) MPI_Barrier(WORLD);
    if (rank == 0) MPI_Ssend(data, sizeof data, MPI_CHAR, 1, 8, WORLD);
    if (rank == 1) MPI_Recv(data, 4, MPI_CHAR, 0, 7, WORLD, MPI_STATUS_IGNORE);
    if (rank == 3) pause();
}

static void native_deadlock(void) {
    nm_session_t session;
    nm_gate_t gate;
    CHECK(!nm_launcher_init(NULL, NULL) && !nm_session_open(&session, "stuck") && !nm_launcher_get_gate(next, &gate));
    if (rank == 0) nm_sr_send(session, gate, 8, data, sizeof data);
    if (rank == 1) nm_sr_recv(session, gate, 7, data, 4);
}

/* The receiver answers the offer, but the sender has left by then. */
static void abandoned_send(void) {
    MPI_Request request;
    if (rank == 0) MPI_Issend(data, sizeof data, MPI_CHAR, 1, 5, WORLD, &request), pause();
    MPI_Probe(0, 5, WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(data, sizeof data, MPI_CHAR, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
}

/* Takes 32 MiB and a message of 8 KiB that it never receives, and stays. */
static void hoard(void) {
    static char *volatile memory;
    memory = malloc(32 << 20);
    memset(memory, 1, 32 << 20);
    MPI_Send(data, 8 << 10, MPI_CHAR, rank, 0, WORLD);
    MPI_Probe(rank, 0, WORLD, MPI_STATUS_IGNORE);
    pause();
}

static void exchange(void) {
    MPI_Sendrecv(data, 1000, MPI_CHAR, next, 0, data + 1000, 1000, MPI_CHAR, previous, 0, WORLD, MPI_STATUS_IGNORE);
}

static void crash(void) {
    if (rank == 1) raise(SIGSEGV);
}

/* The library writes past the end of a buffer. */
static void overrun(void) {
    char *volatile buffer = malloc(12);
    MPI_Sendrecv(data, 16, MPI_CHAR, next, 0, buffer, 16, MPI_CHAR, previous, 0, WORLD, MPI_STATUS_IGNORE);
    free(buffer);
}

/* The program loses memory. */
static void leak(void) {
    for (int round = 0; round < 9; round++) CHECK(strdup("lost") != NULL);
}

static void late_setting(void) { MPIX_Setting_set("NMAD_STRATEGY", "default"); }

/* SETTING and VALUE in the environment are given to the library first. */
int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(deadlock), CASE(native_deadlock), CASE(abandoned_send), CASE(hoard),
        CASE(exchange), CASE(crash),           CASE(overrun),        CASE(late_setting),
        CASE(leak),
    };
    if (getenv("SETTING")) MPIX_Setting_set(getenv("SETTING"), getenv("VALUE"));
    return run_cases(argc, argv, cases, LENGTH(cases));
}
