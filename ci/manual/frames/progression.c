/* A start that asks for the progress thread.
 *
 *     mpicc -Wall -Wextra -Werror example.c -o example
 *     mpiexec -n 1 -DPUK_DISPLAY_ENV=1 ./example 2>&1 | grep 'PIOM_ENABLE_PROGRESSION *= *1' */
#include <mpi.h>

int main(int argc, char **argv) {
    /* The manual's lines. */
    return MPI_Finalize();
}
