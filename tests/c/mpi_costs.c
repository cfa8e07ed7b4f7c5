/* What small messages must not cost, and what large ones must not lose. On 2 ranks. */
#include <stdint.h>

#include "mpi_check.h"

static long allocations;

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *malloc(size_t bytes) { return allocations++, __libc_malloc(bytes); }
void *calloc(size_t count, size_t bytes) { return allocations++, __libc_calloc(count, bytes); }
void *realloc(void *old, size_t bytes) { return allocations++, __libc_realloc(old, bytes); }

static void exchange(MPI_Comm comm, MPI_Datatype type, int rounds) {
    int out[4] = {1, 1, 1, 1}, in[4];
    MPI_Request requests[2];
    MPI_Status statuses[2];
    for (int round = 0; round < rounds; round++) {
        MPI_Irecv(in, 2, type, previous, 0, comm, &requests[0]);
        MPI_Isend(out, 2, type, next, 0, comm, &requests[1]);
        if (round % 2) MPI_Wait(&requests[0], statuses);
        MPI_Waitall(2, requests, statuses);
        MPI_Send(out, 2, type, next, 1, comm);
        MPI_Recv(in, 2, type, MPI_ANY_SOURCE, 1, comm, statuses);
        MPI_Barrier(comm);
        MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, comm);
        MPI_Reduce(out, in, 1, MPI_INT, MPI_SUM, round % 2, comm);
        MPI_Bcast(in, 2, type, round % 2, comm);
        MPI_Gather(out, 1, type, in, 1, type, 0, comm);
        MPI_Scatter(out, 1, type, in, 1, type, 0, comm);
        MPI_Allgather(out, 1, type, in, 1, type, comm);
        MPI_Alltoall(out, 1, type, in, 1, type, comm);
        MPI_Scan(out, in, 1, MPI_INT, MPI_SUM, comm);
        MPI_Reduce_scatter_block(out, in, 1, MPI_INT, MPI_SUM, comm);
    }
}

static void small_messages_allocate_nothing(void) {
    enum { ROUNDS = 500 };
    MPI_Comm comm;
    MPI_Datatype spaced = spaced_int();
    long before = allocations;
    MPI_Comm_dup(WORLD, &comm);
    CHECK(allocations > before);
    before = allocations;
    exchange(WORLD, MPI_INT, ROUNDS);
    exchange(comm, spaced, ROUNDS);
    /* Queues and tables grow at first, at moments that depend on which rank is ahead. */
    CHECK(allocations - before < ROUNDS / 5);
    MPI_Comm_free(&comm);
    MPI_Type_free(&spaced);
}

/* The sender repeats one block, so that only the receiver needs the memory. */
static void one_element_of_more_than_2_gib(void) {
    enum { WORDS = 100003, BLOCKS = 2690 };
    const size_t total = (size_t)WORDS * BLOCKS;
    uint64_t *words = malloc((rank == 0 ? WORDS : total) * sizeof *words);
    MPI_Datatype type;
    MPI_Status status;
    MPI_Count bytes;
    MPI_Type_vector(BLOCKS, WORDS, rank == 0 ? 0 : WORDS, MPI_UINT64_T, &type);
    MPI_Type_commit(&type);
    if (rank == 0) {
        for (size_t i = 0; i < WORDS; i++) words[i] = i + 1;
        MPI_Send(words, 1, type, 1, 0, WORLD);
    } else {
        MPI_Recv(words, 1, type, 0, 0, WORLD, &status);
        MPI_Get_count_c(&status, MPI_BYTE, &bytes);
        CHECK(bytes == (MPI_Count)total * 8 && bytes > 1LL << 31);
        CHECK(count_of(&status, type) == 1 && count_of(&status, MPI_BYTE) == MPI_UNDEFINED);
        for (size_t i = 0; i < total; i++) CHECK(words[i] == i % WORDS + 1);
    }
    MPI_Type_free(&type);
    free(words);
}

MAIN(CASE(small_messages_allocate_nothing), CASE(one_element_of_more_than_2_gib))
