/* Any MPI program: it passes a short and a long message round a ring, and checks them. It may be spawned. */
#include <mpi.h>

enum { LONG = 1 << 15 };

static int ours[LONG], theirs[LONG];

int main(int argc, char **argv) {
    int rank, size, wrong = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int count = 1; count <= LONG; count *= LONG) {
        for (int i = 0; i < count; i++) ours[i] = rank + i;
        MPI_Sendrecv(ours, count, MPI_INT, next, 0, theirs, count, MPI_INT, previous, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++) wrong |= theirs[i] != previous + i;
    }

    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) MPI_Comm_disconnect(&parent);
    MPI_Finalize();
    return wrong;
}
