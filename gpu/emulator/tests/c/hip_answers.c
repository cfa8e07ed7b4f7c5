/* Asks HIP's runtime what its documentation leaves open, as answers.c asks CUDA's driver. A code is a hipError_t. */
#include "questions.h"

/* ROCm 5 gives the first field another name, and fails on memory that it does not know. */
static int type_of(void *at) {
    hipPointerAttribute_t attributes;
    return hipPointerGetAttributes(&attributes, at) ? -1 : (int)*(hipMemoryType *)&attributes;
}

static bool is_known(void *at) {
    uint64_t id = 0;
    hipPointer_attribute attribute = HIP_POINTER_ATTRIBUTE_BUFFER_ID;
    return !hipDrvPointerGetAttributes(1, &attribute, (void *[]){&id}, at) && id;
}

static void *ask_with_no_device(void *at) {
    WHETHER("device memory has an id, with no device set", is_known(at));
    SAY("the type of device memory, with no device set", "%d", type_of(at));
    return NULL;
}

/* Only a new thread has set none. */
CASE(queries_with_no_device) {
    pthread_t thread;
    DO(pthread_create(&thread, NULL, ask_with_no_device, (void *)device_memory(1)));
    DO(pthread_join(thread, NULL));
}

CASE(a_reset) {
    void *plain = (void *)device_memory(1), *managed;
    DO(hipMallocManaged(&managed, 1, hipMemAttachGlobal));
    DO(hipDeviceReset());
    WHETHER("device memory outlives a reset", is_known(plain));
    WHETHER("managed memory outlives a reset", is_known(managed));
}

CASE(exports) {
    hipIpcMemHandle_t handle;
    void *at = (void *)device_memory(8 * MIB);
    DO(hipIpcGetMemHandle(&handle, at));
    CODE("opening one's own handle", hipIpcOpenMemHandle(&at, handle, hipIpcMemLazyEnablePeerAccess));
}

/* A runtime may put off the load until a kernel is looked up. */
CASE(loading_a_module) {
    hipModule_t module;
    const char *code = compiled("extern \"C\" __global__ void idle() {}");
    CHECK(code);
    WAITS("loading a module", DO(hipModuleLoadData(&module, code) || hipModuleGetFunction(&(hipFunction_t){0}, module, "idle")));
}
