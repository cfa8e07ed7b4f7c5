/* Computes pi with MPI, as the integral of 4 / (1 + x^2) from 0 to 1.
 *
 *     mpicc examples/nm_mpi_cpi.c -o nm_mpi_cpi
 *     mpirun -n 4 ./nm_mpi_cpi
 */
#include <mpi.h>
#include <stdio.h>

enum { STRIPS = 1000000 };

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    double area = 0, pi;
    for (int strip = rank; strip < STRIPS; strip += size) {
        double middle = (strip + 0.5) / STRIPS;
        area += 4 / (1 + middle * middle) / STRIPS;
    }
    MPI_Reduce(&area, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("pi is about %.10f, say %d processes\n", pi, size);
    return MPI_Finalize();
}
