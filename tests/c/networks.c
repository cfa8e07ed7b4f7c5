/* What must hold on a network while a rank is outside the library, or out of reach. The first argument
 * names a case. */
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "mpi_check.h"

static char bytes[16 << 20];

static void receive(int len) {
    MPI_Recv(bytes, len, MPI_BYTE, previous, 0, WORLD, MPI_STATUS_IGNORE);
}

static void send(int len) {
    MPI_Send(bytes, len, MPI_BYTE, next, 0, WORLD);
}

static void send_in_way(int way, int len) {
    MPI_Request request;
    int done = 0, index;
    if (way == 0) send(len);
    else if (way == 1) MPI_Bcast(bytes, len, MPI_BYTE, 0, WORLD);
    else if (way == 2) MPI_Bsend(bytes, len, MPI_BYTE, next, 0, WORLD);
    else MPI_Isend(bytes, len, MPI_BYTE, next, 0, WORLD, &request);
    if (way == 3) MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (way == 4) MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    if (way == 5) MPI_Waitany(1, &request, &index, MPI_STATUS_IGNORE);
    while (way == 6 && !done) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

/* After each kind of send, the sender calls nothing until the receiver has made a file. */
static void done_means_gone(void) {
    static char attached[4096];
    MPI_Buffer_attach(attached, sizeof attached);
    int longest = getenv("TEST_BRIEF") ? 1 << 20 : (int)sizeof bytes;
    for (int step = 0; step < 14; step++) {
        int way = step / 2, len = step % 2 && way != 2 ? longest : 8;
        char path[4096];
        snprintf(path, sizeof path, "%s/step-%d", getenv("TEST_JOB_DIRECTORY"), step);
        if (rank == 0) {
            send_in_way(way, len);
            while (access(path, F_OK)) usleep(200);
        } else {
            if (way == 1) MPI_Bcast(bytes, len, MPI_BYTE, 0, WORLD);
            else receive(len);
            CHECK(close(creat(path, 0600)) == 0);
        }
    }
}

static void one_long_message(void) {
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = rank ? 0 : (char)(i % 251);
    (rank ? receive : send)(sizeof bytes);
    for (size_t i = 0; i < sizeof bytes; i++) CHECK(bytes[i] == (char)(i % 251));
}

static double seconds_off_the_processor(void) { return MPI_Wtime() - (double)clock() / CLOCKS_PER_SEC; }

/* Rank 1 reads nothing for a while, with its socket full. Rank 0 sleeps meanwhile. */
static void busy(void) {
    MPI_Barrier(WORLD);
    if (rank == 1) sleep(4);
    double began = seconds_off_the_processor();
    for (int i = 0; i < 100; i++) (rank ? receive : send)(100000);
    CHECK(rank == 1 || seconds_off_the_processor() - began > 3);
}

/* Rank 0 runs the command in CUT, and then sends if TALKS is set. Rank 1 stays outside the library,
 * unless LISTENS is set. */
static void cut(void) {
    MPI_Barrier(WORLD);
    if (rank == 0) CHECK(system(getenv("CUT")) == 0);
    if (rank == 1 && !getenv("LISTENS")) pause();
    if (getenv("TALKS")) send(8);
    receive(8);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    next = previous = 1 - rank;
    if (!strcmp(argv[1], "cut")) cut();
    else if (!strcmp(argv[1], "busy")) busy();
    else if (!strcmp(argv[1], "one_long_message")) one_long_message();
    else done_means_gone();
    return MPI_Finalize();
}
