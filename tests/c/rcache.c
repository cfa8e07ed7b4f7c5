/* Rank 0 sends to rank 1, and both put new memory at the same addresses in between. A stale registration would
 * send old bytes, or receive into pages that are no longer the program's. */
#include <malloc.h>
#include <sys/mman.h>

#include "mpi_check.h"

enum { LEN = 512 << 10, ROUNDS = 4 };

static void transfer(char *buffer) {
    static char value;
    value++;
    memset(buffer, rank == 0 ? value : 0, LEN);
    if (rank == 0) MPI_Send(buffer, LEN, MPI_BYTE, 1, 0, WORLD);
    else MPI_Recv(buffer, LEN, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(buffer[0] == value && !memcmp(buffer, buffer + 1, LEN - 1));
}

static void reused(void) {
    char *buffer = malloc(LEN);
    for (int round = 0; round < ROUNDS; round++) transfer(buffer);
    free(buffer);
}

static char *map(void *start) {
    char *buffer = mmap(start, LEN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(buffer != MAP_FAILED);
    return buffer;
}

/* The library's own threads may take the addresses now and then, but not every time. */
static void unmapped(void) {
    char *buffer = NULL, *last = NULL;
    int repeats = 0;
    for (int round = 0; round < ROUNDS; round++, last = buffer) {
        CHECK(!last || munmap(last, LEN) == 0);
        transfer(buffer = map(last));
        repeats += buffer == last;
    }
    CHECK(repeats > 0);
}

static void discarded(void) {
    char *buffer = map(NULL);
    for (int round = 0; round < ROUNDS; round++) {
        transfer(buffer);
        CHECK(madvise(buffer, LEN, MADV_DONTNEED) == 0);
    }
}

/* With a fixed threshold, malloc maps each block, unless it has been told to map none. */
static void freed(void) {
    unsigned long last = 0;
    int repeats = 0;
    mallopt(M_MMAP_THRESHOLD, LEN / 2);
    for (int round = 0; round < ROUNDS; round++) {
        char *buffer = malloc(LEN);
        transfer(buffer);
        repeats += (unsigned long)buffer == last;
        last = (unsigned long)buffer;
        free(buffer);
    }
    CHECK(repeats > 0);
}

MAIN(CASE(reused), CASE(unmapped), CASE(discarded), CASE(freed))
