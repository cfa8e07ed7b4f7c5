/* A user's program, in what is both C and C++. */
#include <hip/hip_runtime.h>
#include <stdio.h>

int main(void) {
    char *on_device, text[] = "done", back[sizeof text];
#ifdef __cplusplus
    hipError_t error = hipMalloc(&on_device, sizeof text);
#else
    hipError_t error = hipMalloc((void **)&on_device, sizeof text);
#endif
    if (!error) error = hipMemcpy(on_device, text, sizeof text, hipMemcpyHostToDevice);
    if (!error) error = hipMemcpy(back, on_device, sizeof text, hipMemcpyDeviceToHost);
    puts(error ? hipGetErrorString(error) : back);
}
