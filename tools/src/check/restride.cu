/* The pack and unpack kernel that a programmer would write: it moves `count` words, in runs whose starts lie
 * `from_stride` words apart at one end and `to_stride` at the other. */
typedef unsigned long long word;

extern "C" __global__ void restride(word *to, word to_stride, const word *from, word from_stride, word run, word count)
{
    unsigned n = blockIdx.x * blockDim.x + threadIdx.x, row = n / (unsigned)run, column = n % (unsigned)run;
    if (n < count) to[row * to_stride + column] = from[row * from_stride + column];
}
