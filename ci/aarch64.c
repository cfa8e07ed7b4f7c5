/* What differs on aarch64, for two ranks. The argument is the size that a page should have. */
#include "../tests/c/mpi_check.h"
#include <float.h>
#include <unistd.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    CHECK(argc == 2 && sysconf(_SC_PAGESIZE) == atol(argv[1]));

    long double sum = rank ? LDBL_EPSILON : 1;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
    CHECK(LDBL_MANT_DIG == 113 && sum == 1 + LDBL_EPSILON);

    /* external32 has the same format, with its bytes the other way round. */
    const unsigned char expected[16] = {0x3f, 0xff, [15] = 1};
    unsigned char packed[16];
    MPI_Aint position = 0;
    MPI_Pack_external("external32", &sum, 1, MPI_LONG_DOUBLE, packed, sizeof packed, &position);
    CHECK(!memcmp(packed, expected, sizeof packed));

    char greatest = rank ? 200 : 100;
    MPI_Allreduce(MPI_IN_PLACE, &greatest, 1, MPI_CHAR, MPI_MAX, WORLD);
    CHECK(greatest == 200);

    /* Some of these go on the stack. */
    CHECK(MPI_Pcontrol(1, 2.0, sum, "three", 4, 5, 6, 7, 8, 9, 10, 11) == MPI_SUCCESS);
    return MPI_Finalize();
}
