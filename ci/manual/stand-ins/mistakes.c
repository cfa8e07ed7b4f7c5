/* Makes the mistake that its argument names. */
#include <cuda_runtime.h>
#include <mpi.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static char bytes[1 << 20], sums[8];
static int rank;

static void exchange(void *buffer, int sent, int room) {
    MPI_Sendrecv(buffer, sent, MPI_BYTE, rank ^ 1, 0, sums, room, MPI_BYTE, rank ^ 1, 0, WORLD, MPI_STATUS_IGNORE);
}

static void *on_device(size_t len) {
    void *memory;
    return cudaMalloc(&memory, len) == cudaSuccess ? memory : NULL;
}

static void uncommitted(void) {
    MPI_Datatype pair;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Send(bytes, 1, pair, 0, 0, WORLD);
}

static void changed(void) {
    MPI_Request send;
    if (rank == 0) MPI_Recv(sums, 8, MPI_BYTE, 1, 77, WORLD, MPI_STATUS_IGNORE);
    if (rank != 1) return;
    MPI_Isend(bytes, 8, MPI_BYTE, 0, 77, WORLD, &send);
    bytes[4]++;
    MPI_Wait(&send, MPI_STATUS_IGNORE);
}

/* Rank 0's tag is not the one that rank 1 awaits. Any other rank stays away. */
static void stall(int len) {
    MPI_Barrier(WORLD);
    if (rank == 0) MPI_Ssend(bytes, len, MPI_BYTE, 1, 8, WORLD);
    if (rank == 1) MPI_Recv(bytes, 4, MPI_BYTE, 0, 7, WORLD, MPI_STATUS_IGNORE);
    pause();
}

static void sparse(void) {
    MPI_Datatype column;
    MPI_Type_vector(4, 1, 2, MPI_BYTE, &column);
    MPI_Type_commit(&column);
    MPI_Sendrecv(on_device(8), 1, column, rank ^ 1, 0, sums, 4, MPI_BYTE, rank ^ 1, 0, WORLD, MPI_STATUS_IGNORE);
}

static void full_disk(void) {
    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(WORLD, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_all(file, bytes, 8, MPI_BYTE, MPI_STATUS_IGNORE);
}

#define IS(name) (argc == 2 && !strcmp(argv[1], name))

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    if (IS("crash")) raise(SIGSEGV);
    if (IS("kill")) raise(SIGKILL);
    if (IS("return")) return 0;
    if (IS("abort")) MPI_Abort(WORLD, 7);
    if (IS("rank") && rank == 1) MPI_Send(bytes, 1, MPI_BYTE, 5, 0, WORLD);
    if (IS("truncation")) exchange(bytes, 8, 4);
    if (IS("uncommitted")) uncommitted();
    if (IS("counts")) MPI_Reduce(bytes, sums, rank ? 1 : 2, MPI_INT, MPI_SUM, 0, WORLD);
    if (IS("changed")) changed();
    if (IS("bsend")) MPI_Bsend(bytes, 1, MPI_BYTE, 0, 0, WORLD);
    if (IS("tags")) stall(sizeof bytes);
    if (IS("short-tags")) stall(4);
    if (IS("full")) full_disk();
    if (IS("device")) exchange(on_device(8), 8, 8);
    if (IS("overrun")) exchange(on_device(4), 1 << 24, 8);
    if (IS("sparse")) sparse();
    return MPI_Finalize();
}
