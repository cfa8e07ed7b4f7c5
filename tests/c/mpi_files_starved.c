/* Collective accesses while one rank is short of address space, by ever less. Each of its buffers is refused in turn. */
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include "mpi_check.h"

enum { COUNT = 1 << 20, RUN = 1 << 10, STEP = 3 << 20 };

static struct rlimit original;

static void leave_only(size_t bytes) {
    size_t pages;
    FILE *statm = fopen("/proc/self/statm", "r");
    CHECK(fscanf(statm, "%zu", &pages) == 1);
    fclose(statm);
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){pages * getpagesize() + bytes, original.rlim_max}) == 0);
}

/* The ranks' runs interleave, and rank 0 gathers them all in one window. */
static MPI_File interleaved(void) {
    MPI_File file;
    MPI_Info info;
    MPI_Datatype run, tile;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_nodes", "1");
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, info, &file);
    MPI_Type_contiguous(RUN, MPI_INT, &run);
    MPI_Type_create_resized(run, 0, 4L * RUN * ranks, &tile);
    MPI_File_set_view(file, 4L * RUN * rank, MPI_INT, committed(tile), "native", MPI_INFO_NULL);
    MPI_Type_free(&run), MPI_Type_free(&tile), MPI_Info_free(&info);
    return file;
}

/* Tries until the access succeeds, which must not be at once. */
static void insist(MPI_File file, int starved, int is_write, int *ints) {
    for (size_t spare = STEP;; spare += STEP) {
        if (rank == starved) leave_only(spare);
        int class = class_of(is_write ? MPI_File_write_at_all(file, 0, ints, COUNT, MPI_INT, MPI_STATUS_IGNORE)
                                      : MPI_File_read_at_all(file, 0, ints, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        CHECK(setrlimit(RLIMIT_AS, &original) == 0);
        int theirs = class;
        MPI_Bcast(&theirs, 1, MPI_INT, starved, WORLD);
        CHECK(class == theirs && (class == MPI_ERR_NO_MEM || (class == MPI_SUCCESS && spare > STEP)));
        if (class == MPI_SUCCESS) return;
    }
}

static void it_fails_everywhere_or_moves_every_byte(void) {
    /* Else the heap would keep what is freed, and lend it again. */
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    getrlimit(RLIMIT_AS, &original);
    for (int starved = 0; starved < ranks; starved++) {
        MPI_File file = interleaved();
        int *written = INTS(COUNT, i * ranks + rank), *found = INTS(COUNT, -1);
        /* Ranks that cannot even map their channel have no way to agree. */
        MPI_File_write_at_all(file, 0, found, COUNT, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_read_at_all(file, 0, found, COUNT, MPI_INT, MPI_STATUS_IGNORE);
        insist(file, starved, 1, written);
        insist(file, starved, 0, found);
        HOLDS(found, COUNT, i * ranks + rank);
        CHECK(MPI_File_close(&file) == MPI_SUCCESS);
    }
}

MAIN(CASE(it_fails_everywhere_or_moves_every_byte))
