/* One step of the stencil: each inner cell becomes the mean of itself and its six neighbours.
 * The block has nz * ny * nx inner cells, and one layer of ghosts around them. */
typedef unsigned long long word;

extern "C" __global__ void stencil(const double *from, double *into, word nz, word ny, word nx)
{
    word row = nx + 2, plane = (ny + 2) * row;
    word first = (word)blockIdx.x * blockDim.x + threadIdx.x, threads = (word)gridDim.x * blockDim.x;
    for (word cell = first; cell < nz * ny * nx; cell += threads) {
        word at = (cell / nx / ny + 1) * plane + (cell / nx % ny + 1) * row + cell % nx + 1;
        into[at] = (from[at] + from[at - plane] + from[at + plane] + from[at - row] + from[at + row] +
                    from[at - 1] + from[at + 1]) / 7;
    }
}
