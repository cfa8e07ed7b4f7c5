/* Collective accesses while one rank is short of address space, by ever less. Each of its buffers is refused in turn. */
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include "mpi_check.h"

enum { COUNT = 1 << 20, RUN = 1 << 10, STEP = 1 << 19 };

static struct rlimit original;

static void leave_only(size_t bytes) {
    size_t pages;
    FILE *statm = fopen("/proc/self/statm", "r");
    CHECK(fscanf(statm, "%zu", &pages) == 1);
    fclose(statm);
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){pages * getpagesize() + bytes, original.rlim_max}) == 0);
}

/* The ranks' runs interleave, and in two phases rank 0 gathers them all in one window. */
static MPI_File interleaved(const char *two_phases) {
    MPI_File file;
    MPI_Info info;
    MPI_Datatype run, tile;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_nodes", "1");
    MPI_Info_set(info, "collective_buffering", two_phases);
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, info, &file);
    MPI_Type_contiguous(RUN, MPI_INT, &run);
    MPI_Type_create_resized(run, 0, 4L * RUN * ranks, &tile);
    MPI_File_set_view(file, 4L * RUN * rank, MPI_INT, committed(tile), "native", MPI_INFO_NULL);
    MPI_Type_free(&run), MPI_Type_free(&tile), MPI_Info_free(&info);
    return file;
}

/* Tries until the access succeeds, which must not be at once. */
static void insist(MPI_File file, int starved, int is_write, int *ints, MPI_Datatype type) {
    for (size_t spare = STEP;; spare += STEP) {
        if (rank == starved) leave_only(spare);
        int class = class_of(is_write ? MPI_File_write_at_all(file, 0, ints, COUNT, type, MPI_STATUS_IGNORE)
                                      : MPI_File_read_at_all(file, 0, ints, COUNT, type, MPI_STATUS_IGNORE));
        CHECK(setrlimit(RLIMIT_AS, &original) == 0);
        int theirs = class;
        MPI_Bcast(&theirs, 1, MPI_INT, starved, WORLD);
        CHECK(class == theirs && (class == MPI_ERR_NO_MEM || (class == MPI_SUCCESS && spare > STEP)));
        if (class == MPI_SUCCESS) return;
    }
}

/* The buffers have an int at every `stride`th index. */
static void starve_each(const char *two_phases, int stride) {
    MPI_Datatype type;
    MPI_Type_create_resized(MPI_INT, 0, 4 * stride, &type);
    MPI_Type_commit(&type);
    /* Else the heap would keep what is freed, and lend it again. */
    mallopt(M_MMAP_THRESHOLD, STEP);
    getrlimit(RLIMIT_AS, &original);
    for (int starved = 0; starved < ranks; starved++) {
        MPI_File file = interleaved(two_phases);
        int *written = INTS(COUNT * stride, i * ranks + rank), *found = INTS(COUNT * stride, -1);
        /* Ranks that cannot even map their channel have no way to agree. */
        MPI_File_write_at_all(file, 0, found, COUNT, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_read_at_all(file, 0, found, COUNT, MPI_INT, MPI_STATUS_IGNORE);
        insist(file, starved, 1, written, type);
        insist(file, starved, 0, found, type);
        HOLDS(found, COUNT * stride, i % stride ? -1 : i * ranks + rank);
        CHECK(MPI_File_close(&file) == MPI_SUCCESS);
    }
    MPI_Type_free(&type);
}

static void in_two_phases(void) { starve_each("true", 1); }

static void each_by_itself_from_sparse_buffers(void) { starve_each("false", 2); }

MAIN(CASE(in_two_phases), CASE(each_by_itself_from_sparse_buffers))
