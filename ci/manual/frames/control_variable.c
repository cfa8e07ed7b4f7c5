/* A start that sets the eager limit through MPI_T.
 *
 *     mpicc -Wall -Wextra -Werror example.c -o example
 *     mpiexec -n 1 -DPUK_DISPLAY_ENV=1 ./example 2>&1 | grep 'CANELE_EAGER_LIMIT *= *4096' */
#include <mpi.h>

int main(int argc, char **argv) {
    int provided, index, count;
    MPI_T_cvar_handle handle;
    /* The manual's lines. */
    return MPI_Finalize();
}
