/* Messages in the order of a CUDA stream. In each round a rank passes on what it got in the round before. The program
 * queues every round, and waits once. The copy stands for a kernel of its own.
 *
 * With no GPU:
 *     mpicc --emulate-gpu cuda stream.c -o stream
 *     mpiexec --emulate-gpu cuda -n 3 ./stream
 *
 * With a GPU and the CUDA toolkit:
 *     mpicc stream.c -o stream -I/usr/local/cuda/include -L/usr/local/cuda/lib64 -lcudart
 *     CUDA_MODULE_LOADING=EAGER mpiexec -n 3 ./stream */
#include <cuda_runtime.h>
#include <mpi.h>
#include <stdio.h>

enum { COUNT = 1 << 16, ROUNDS = 20 };

static int host[COUNT];

static void check(cudaError_t error) {
    if (error != cudaSuccess) {
        fprintf(stderr, "stream: %s\n", cudaGetErrorString(error));
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

int main(int argc, char **argv) {
    int rank, ranks, devices, *in, *out;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    cudaStream_t stream;
    check(cudaGetDeviceCount(&devices));
    check(cudaSetDevice(rank % devices));
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cudaMalloc((void **)&in, sizeof host));
    check(cudaMalloc((void **)&out, sizeof host));

    MPI_Info info;
    MPIX_Stream ordered;
    MPI_Comm comm;
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    MPIX_Info_set_hex(info, "value", &stream, sizeof stream);
    MPIX_Stream_create(info, &ordered);
    MPIX_Stream_comm_create(MPI_COMM_WORLD, ordered, &comm);
    MPI_Info_free(&info);

    for (int i = 0; i < COUNT; i++) host[i] = rank * COUNT + i;
    check(cudaMemcpyAsync(in, host, sizeof host, cudaMemcpyHostToDevice, stream));
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request requests[2];
        check(cudaMemcpyAsync(out, in, sizeof host, cudaMemcpyDeviceToDevice, stream));
        MPIX_Irecv_enqueue(in, COUNT, MPI_INT, (rank + ranks - 1) % ranks, 0, comm, &requests[0]);
        MPIX_Isend_enqueue(out, COUNT, MPI_INT, (rank + 1) % ranks, 0, comm, &requests[1]);
        MPIX_Waitall_enqueue(2, requests, MPI_STATUSES_IGNORE);
    }
    check(cudaStreamSynchronize(stream));

    int origin = (rank + (ranks - 1) * ROUNDS) % ranks, wrong = 0;
    check(cudaMemcpy(host, in, sizeof host, cudaMemcpyDeviceToHost));
    for (int i = 0; i < COUNT; i++) wrong += host[i] != origin * COUNT + i;
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("%d ranks queued %d rounds and waited once: %d values are wrong\n", ranks, ROUNDS, wrong);

    MPI_Comm_free(&comm);
    MPIX_Stream_free(&ordered);
    check(cudaStreamDestroy(stream));
    check(cudaFree(in));
    check(cudaFree(out));
    MPI_Finalize();
    return wrong != 0;
}
