/* Any failure of these calls ends the job. */
#include <mpi.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    /* The manual's lines. */
    return MPI_Finalize();
}
