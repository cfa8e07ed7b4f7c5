/* Under the name `server`, it publishes a port and accepts one job. Under any other, it looks that up and connects. */
#include <mpi.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank;
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm others;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (strstr(argv[0], "server")) {
        if (rank == 0) {
            MPI_Open_port(MPI_INFO_NULL, port);
            MPI_Publish_name("manual", MPI_INFO_NULL, port);
        }
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others);
    } else {
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        while (rank == 0 && MPI_Lookup_name("manual", MPI_INFO_NULL, port) != MPI_SUCCESS) usleep(10000);
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others);
    }
    MPI_Comm_disconnect(&others);
    return MPI_Finalize();
}
