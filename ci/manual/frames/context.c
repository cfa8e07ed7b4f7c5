/* A start after which PSM2 must take device memory, and so warn of nothing.
 *
 *     mpicc --emulate-gpu cuda -Wall -Wextra -Werror example.c -o example
 *     PSM2_CUDA=1 PSM2_GPUDIRECT=1 mpiexec --emulate-gpu cuda --emulate-network psm2 -n 2 ./example 2>&1 | tee warnings
 *     test ! -s warnings */
#include <cuda_runtime.h>
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int devices;
    cudaGetDeviceCount(&devices);
    /* The manual's lines. */
    return MPI_Finalize();
}
