/* What the drivers psm2 and psm must leave alone, and what is past their limits. */
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mpi_check.h"

static cpu_set_t first_cores;

__attribute__((constructor)) static void note_cores(void) { sched_getaffinity(0, sizeof first_cores, &first_cores); }

static void exchange(void) {
    int from = -1;
    MPI_Sendrecv(&rank, 1, MPI_INT, next, 0, &from, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(from == previous);
}

static void signals_are_the_programs(void) {
    exchange();
    const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGINT, SIGTERM};
    for (int i = 0; i < LENGTH(signals); i++) {
        struct sigaction action;
        CHECK(!sigaction(signals[i], NULL, &action) && (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN));
    }
}

static void cores_are_kept(void) {
    cpu_set_t cores;
    CHECK(!sched_getaffinity(0, sizeof cores, &cores) && CPU_EQUAL(&cores, &first_cores));
    CHECK(!strcmp(getenv("HFI_NO_CPUAFFINITY") ?: getenv("IPATH_NO_CPUAFFINITY") ?: "", "1"));
}

static void one_core_is_left(void) {
    cpu_set_t cores;
    CHECK(!sched_getaffinity(0, sizeof cores, &cores) && CPU_COUNT(&cores) == 1);
}

/* A connection waits for the peer's library, which its program does not enter until it has been told by other means. */
static void a_busy_peer_accepts_a_connection(void) {
    int value = 5;
    if (rank == 0) {
        MPI_Send(&value, 1, MPI_INT, 1, 0, WORLD);
        CHECK(fopen(getenv("FLAG"), "w") != NULL);
        return;
    }
    while (access(getenv("FLAG"), F_OK)) usleep(1000);
    value = 0;
    MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(value == 5);
}

/* It ends in an error. Rank 1 stops all its threads, before or after the connection is made. */
static void a_stopped_peer(void) {
    if (getenv("TALKS")) exchange();
    if (rank == 1) raise(SIGSTOP);
    usleep(200000);
    MPI_Ssend(&rank, 1, MPI_INT, 1, 1, WORLD);
}

/* The source is zeroes but for a word in every STEP, so that most of it needs no memory. */
static void a_message_may_pass_four_gib(void) {
    enum { COUNT = (1 << 29) + 1001, STEP = 8191 };
    uint64_t *words = mmap(NULL, (COUNT + 1ul) * sizeof *words, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(words != MAP_FAILED);
    if (rank == 0) {
        for (int i = COUNT - 1; i >= 0; i -= STEP) words[i] = i;
        MPI_Send(words, COUNT, MPI_UINT64_T, 1, 0, WORLD);
        return;
    }
    memset(words, 0xff, (COUNT + 1ul) * sizeof *words);
    MPI_Status status;
    MPI_Recv(words, COUNT, MPI_UINT64_T, 0, 0, WORLD, &status);
    uint64_t wrong = ~words[COUNT];
    for (int i = 0; i < COUNT; i++) wrong |= words[i] ^ ((COUNT - 1 - i) % STEP ? 0 : i);
    CHECK(!wrong && count_of(&status, MPI_UINT64_T) == COUNT);
}

MAIN(CASE(exchange), CASE(signals_are_the_programs), CASE(cores_are_kept), CASE(one_core_is_left),
     CASE(a_busy_peer_accepts_a_connection), CASE(a_stopped_peer), CASE(a_message_may_pass_four_gib))
