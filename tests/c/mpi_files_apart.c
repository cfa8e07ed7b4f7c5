/* A file of processes that share no directory. Each has inherited it, empty, as descriptor 9. */
#include <unistd.h>

#include "mpi_check.h"

static void only_the_ordered_calls_have_a_shared_pointer(void) {
    MPI_File file;
    MPI_Offset position;
    int held[2];
    CHECK(MPI_File_open(WORLD, "/proc/self/fd/9", MPI_MODE_RDWR, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    FAILS(MPI_ERR_UNSUPPORTED_OPERATION, MPI_File_write_shared(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    MPI_File_seek_shared(file, 8, MPI_SEEK_SET);
    MPI_File_write_ordered(file, (int[]){rank, -rank}, 2, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_get_position_shared(file, &position);
    CHECK(position == 8 + 8 * ranks);
    CHECK(pread(9, held, 8, 8 + 8 * next) == 8 && held[0] == next && held[1] == -next);
    MPI_File_close(&file);
}

MAIN(CASE(only_the_ordered_calls_have_a_shared_pointer))
