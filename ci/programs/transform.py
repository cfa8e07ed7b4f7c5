"""Takes a distributed Fourier transform and its inverse, which exchange subarrays by MPI_Alltoallw."""

import numpy
from mpi4py import MPI
from mpi4py_fft import PFFT

whole = numpy.random.default_rng(1).random((32, 33, 34))
fft = PFFT(MPI.COMM_WORLD, whole.shape, dtype=float, planner_effort="FFTW_ESTIMATE")
mine = whole[fft.local_slice(False)]

spectrum = fft.forward(mine.copy()).copy()
numpy.testing.assert_allclose(spectrum, numpy.fft.rfftn(whole, norm="forward")[fft.local_slice(True)], atol=1e-12)
numpy.testing.assert_allclose(fft.backward(spectrum), mine, atol=1e-12)
print("forward and backward agree with numpy")
