/* The twin must double a number on the device. It is a nested function here, as GCC allows.
 *
 *     mpicc --emulate-gpu cuda -Wall -Wextra -Werror example.c -o example
 *     mpiexec --emulate-gpu cuda -n 1 ./example */
#include <canele_emulator.h>
#include <cuda.h>
#include <cuda_runtime.h>

#define static

int main(void) {
    double number = 21, *on_device;
    uint64_t count = 1;
    cudaMalloc((void **)&on_device, sizeof number);
    cudaMemcpy(on_device, &number, sizeof number, cudaMemcpyHostToDevice);
    /* The manual's lines. */
    CUmodule module;
    CUfunction kernel;
    cuModuleLoadData(&module, "");
    cuModuleGetFunction(&kernel, module, "scale");
    cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&on_device, &count}, NULL);
    cudaMemcpy(&number, on_device, sizeof number, cudaMemcpyDeviceToHost);
    return number != 42;
}
