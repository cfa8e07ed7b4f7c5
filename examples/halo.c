/* A halo exchange straight from GPU memory. The ranks form a ring, and each holds some columns of a
 * row-major matrix, with a ghost column on either side. A column is a vector type: one double in each row.
 *
 * With no GPU:
 *     mpicc --emulate-gpu cuda halo.c -o halo
 *     mpiexec --emulate-gpu cuda -n 3 ./halo
 *
 * The same with `hip` in place of `cuda` builds it for AMD's GPUs.
 *
 * With a GPU and the CUDA toolkit:
 *     mpicc halo.c -o halo -I/usr/local/cuda/include -L/usr/local/cuda/lib64 -lcudart
 *     mpiexec -n 3 ./halo
 *
 * Set CANELE_EXPLAIN=1 to see how the columns travel. */
#include <mpi.h>
#include <stdio.h>

#ifdef __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#define GPU(name) hip##name
#else
#include <cuda_runtime.h>
#define GPU(name) cuda##name
#endif

/* Makes a call of CUDA or HIP, which must succeed. */
#define CHECK(name, ...) check(GPU(name)(__VA_ARGS__), #name)

enum { ROWS = 1024, COLUMNS = 62, WIDTH = COLUMNS + 2 };

static double host[ROWS][WIDTH];

static void check(GPU(Error_t) error, const char *call) {
    if (error != GPU(Success)) {
        fprintf(stderr, "halo: %s: %s\n", call, GPU(GetErrorString)(error));
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

/* The value at a row and a column of the whole matrix, which wraps round. */
static double value(int row, int column, int ranks) {
    int columns = ranks * COLUMNS;
    return (double)row * columns + (column + columns) % columns;
}

int main(int argc, char **argv) {
    int rank, ranks, devices;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks, first = rank * COLUMNS - 1;

    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < WIDTH; column++)
            host[row][column] = column == 0 || column == WIDTH - 1 ? -1 : value(row, first + column, ranks);

    double *matrix;
    CHECK(GetDeviceCount, &devices);
    CHECK(SetDevice, rank % devices);
    CHECK(Malloc, (void **)&matrix, sizeof host);
    CHECK(Memcpy, matrix, host, sizeof host, GPU(MemcpyHostToDevice));
    /* MPI knows nothing of streams: the program's own work on a buffer must have ended. */
    CHECK(DeviceSynchronize);

    MPI_Datatype column_type;
    MPI_Type_vector(ROWS, 1, WIDTH, MPI_DOUBLE, &column_type);
    MPI_Type_commit(&column_type);

    MPI_Request requests[4];
    MPI_Irecv(matrix, 1, column_type, left, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(matrix + COLUMNS + 1, 1, column_type, right, 1, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(matrix + COLUMNS, 1, column_type, right, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(matrix + 1, 1, column_type, left, 1, MPI_COMM_WORLD, &requests[3]);
    MPI_Status statuses[4];
    MPI_Waitall(4, requests, statuses);

    int wrong = 0;
    CHECK(Memcpy, host, matrix, sizeof host, GPU(MemcpyDeviceToHost));
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < WIDTH; column++)
            wrong += host[row][column] != value(row, first + column, ranks);
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d ranks exchanged columns of %d doubles in GPU memory: %d values are wrong\n", ranks, ROWS, wrong);

    MPI_Type_free(&column_type);
    CHECK(Free, matrix);
    MPI_Finalize();
    return wrong != 0;
}
