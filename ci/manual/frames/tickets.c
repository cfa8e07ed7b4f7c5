/* The three ranks must draw the tickets 0, 1 and 2. */
#include <mpi.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    /* The manual's lines. */
    long drawn = 1 << ticket;
    MPI_Allreduce(MPI_IN_PLACE, &drawn, 1, MPI_LONG, MPI_BOR, MPI_COMM_WORLD);
    MPI_Win_free(&win);
    MPI_Finalize();
    return drawn != 7;
}
