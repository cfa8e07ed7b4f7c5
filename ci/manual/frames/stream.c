/* Each rank must get its left neighbour's number. Copies in the stream stand for the kernels, which need nvcc.
 *
 *     sed -i 's/<<<.*>>>//' example.c
 *     mpicc --emulate-gpu cuda -Wall -Wextra -Werror example.c -o example
 *     mpiexec --emulate-gpu cuda -n 3 ./example */
#include <cuda_runtime.h>
#include <mpi.h>

#define fill(to) cudaMemcpyAsync(to, &host[0], sizeof *host, cudaMemcpyHostToDevice, stream)
#define consume(from) cudaMemcpyAsync(&host[1], from, sizeof *host, cudaMemcpyDeviceToHost, stream)

int main(int argc, char **argv) {
    int rank, n = 1;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int left = (rank + 2) % 3, right = (rank + 1) % 3;

    double *host, *in, *out;
    cudaMallocHost((void **)&host, 2 * sizeof *host);
    cudaMalloc((void **)&in, sizeof *in);
    cudaMalloc((void **)&out, sizeof *out);
    host[0] = rank, host[1] = -1;
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);

    MPI_Info info;
    MPIX_Stream ordered;
    MPI_Comm comm;
    MPI_Request requests[2];
    MPI_Info_create(&info);
    /* The manual's lines. */
    int is_wrong = host[1] != left;
    MPI_Finalize();
    return is_wrong;
}
