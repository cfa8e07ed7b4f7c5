/* Declarations, which the compiler holds to the headers'.
 *
 *     mpicc --emulate-gpu cuda -Wall -Wextra -Werror -fsyntax-only example.c */
#include <canele_emulator.h>
#include <mpi.h>

/* The manual's lines. */
