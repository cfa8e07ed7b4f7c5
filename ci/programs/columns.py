"""Writes a matrix collectively with parallel HDF5, its columns dealt out to the ranks in turn, and reads it back."""

import h5py
import numpy
from mpi4py import MPI

world = MPI.COMM_WORLD
matrix = numpy.arange(60000).reshape(1000, 60)
mine = numpy.s_[:, world.rank :: world.size]

with h5py.File("matrix.h5", "w", driver="mpio", comm=world) as file:
    dataset = file.create_dataset("matrix", matrix.shape, matrix.dtype)
    with dataset.collective:
        dataset[mine] = matrix[mine]

with h5py.File("matrix.h5", "r", driver="mpio", comm=world) as file:
    stored = file["matrix"][:]

print(f"{'in' if (stored == matrix).all() else 'out of'} order, with the sum {stored.sum()}")
