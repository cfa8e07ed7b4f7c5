/* Says its place in the job and its arguments, after a word with every rank. With `abort`, `exit` or `die`
 * as its first argument, the last rank does that instead, while the others wait for it. With `vanish` it
 * dies before any word. */
#include <signal.h>
#include <unistd.h>

#include "mpi_check.h"

#define ASKED(word) (argc > 1 && !strcmp(argv[1], word))

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    if (ASKED("vanish")) {
        if (rank == ranks - 1) raise(SIGKILL);
        MPI_Recv(NULL, 0, MPI_INT, ranks - 1, 0, WORLD, MPI_STATUS_IGNORE);
    }
    for (int from = 0; from < ranks; from++) {
        int sum = -1;
        MPI_Reduce(&rank, &sum, 1, MPI_INT, MPI_SUM, from, WORLD);
        CHECK(rank != from || sum == ranks * (ranks - 1) / 2);
    }
    MPI_Barrier(WORLD);
    if (rank == ranks - 1 && (ASKED("abort") || ASKED("exit") || ASKED("die"))) {
        printf("the last rank goes\n");
        /* A launcher that is ending a job may drop what it has not yet forwarded. */
        usleep(200000);
        if (ASKED("abort")) MPI_Abort(WORLD, 7);
        if (ASKED("exit")) exit(3);
        raise(SIGKILL);
    }
    MPI_Barrier(WORLD);
    printf("%d of %d", rank, ranks);
    for (int i = 1; i < argc; i++) printf(" [%s]", argv[i]);
    printf("\n");
    CHECK(argv[argc] == NULL);
    return MPI_Finalize();
}
