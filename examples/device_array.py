"""Passes a column of a matrix in GPU memory to the next rank with mpi4py, and sums the columns over the ranks.

    mpiexec --swap --emulate-gpu cuda -n 3 python examples/device_array.py

mpi4py takes any object that has `__cuda_array_interface__`, as the arrays of CuPy, Numba and PyTorch do. This program
makes its own with the CUDA driver, so it needs no other package. On a real GPU, leave out `--emulate-gpu cuda`.
"""

import ctypes
import sys
from array import array
from collections.abc import Iterable

from mpi4py import MPI

ROWS, COLUMNS = 4096, 8

driver = ctypes.CDLL("libcuda.so.1")


def cuda(call: str, *arguments: object) -> None:
    if code := getattr(driver, call)(*arguments):
        sys.exit(f"{call} failed with the code {code}")


def use_a_device(rank: int) -> None:
    count, context = ctypes.c_int(), ctypes.c_void_p()
    cuda("cuInit", 0)
    cuda("cuDeviceGetCount", ctypes.byref(count))
    cuda("cuDevicePrimaryCtxRetain", ctypes.byref(context), rank % count.value)
    cuda("cuCtxSetCurrent", context)


class DeviceArray:
    """Doubles in the memory of the current device, which they keep until the process ends."""

    def __init__(self, values: Iterable[float]) -> None:
        host = array("d", values)
        self.length, self.address = len(host), ctypes.c_uint64()
        self.size = ctypes.c_size_t(len(host) * host.itemsize)
        cuda("cuMemAlloc_v2", ctypes.byref(self.address), self.size)
        cuda("cuMemcpyHtoD_v2", self.address, ctypes.c_void_p(host.buffer_info()[0]), self.size)

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        return {"version": 3, "shape": (self.length,), "typestr": "<f8", "data": (self.address.value, False)}

    def to_list(self) -> list[float]:
        host = array("d", bytes(self.size.value))
        cuda("cuMemcpyDtoH_v2", ctypes.c_void_p(host.buffer_info()[0]), self.address, self.size)
        return host.tolist()


def main() -> None:
    world = MPI.COMM_WORLD
    following, previous = (world.rank + 1) % world.size, (world.rank - 1) % world.size
    use_a_device(world.rank)

    matrix = DeviceArray(index + world.rank for index in range(ROWS * COLUMNS))
    column, total = DeviceArray([0.0] * ROWS), DeviceArray([0.0] * ROWS)
    first_column = MPI.DOUBLE.Create_vector(ROWS, 1, COLUMNS).Commit()
    world.Sendrecv([matrix, 1, first_column], following, recvbuf=column, source=previous)
    world.Allreduce(column, total, MPI.SUM)
    first_column.Free()

    expected = [row * COLUMNS + previous for row in range(ROWS)]
    expected += [sum(row * COLUMNS + rank for rank in range(world.size)) for row in range(ROWS)]
    wrong = world.allreduce(sum(found != due for found, due in zip(column.to_list() + total.to_list(), expected)))
    if world.rank == 0:
        print(f"{world.size} ranks passed and summed columns of {ROWS} doubles in GPU memory: {wrong} values are wrong")
    sys.exit(wrong != 0)


if __name__ == "__main__":
    main()
