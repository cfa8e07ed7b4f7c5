/* A CUDA driver with a planted fault, for CANELE_CUDA_LIBRARY. Every call but one is the emulator's. The fault is
 * in the copies of any stream but the first, which is the program's own, and is chosen by NMAD_DRIVER. */
#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int is_under(const char *driver) { return !strcmp(getenv("NMAD_DRIVER"), driver); }

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    static CUstream programs;
    static int copies;
    __typeof__(cuMemcpyAsync) *real = dlsym(RTLD_NEXT, "cuMemcpyAsync");
    if (!programs) programs = stream;
    if (stream != programs && atoi(getenv("PMI_RANK")) == 1) {
        if (is_under("local")) raise(SIGKILL);
        while (is_under("tcp_posix")) pause();
        /* One copy in all loses its last byte. */
        if (is_under("tcp") && bytes > 1000 && ++copies == 3) bytes--;
    }
    return real(to, from, bytes, stream);
}
