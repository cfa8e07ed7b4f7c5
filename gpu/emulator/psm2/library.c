/* The library's start and end, the thread that is inside it, and what it knows of CUDA. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "layer.h"

const char speaker[] = "psm2";

static enum { UNSTARTED, STARTED, FINALIZED } stage;
/* The call that is under way. */
static const char *inside;
static bool has_handler;

/* As psm2_init found them. */
static struct {
    bool is_on, is_direct;
    void *context;
    int device;
    int (*current_context)(void **);
} cuda;

const char *enter(const char *call) {
    const char *other = __atomic_exchange_n(&inside, call, __ATOMIC_ACQUIRE);
    if (other) breach("threads", call, "another thread is inside %s", other);
    if (stage == UNSTARTED) breach("init", call, "psm2_init has not succeeded");
    if (stage == FINALIZED) breach("init", call, "psm2_finalize has been called");
    return call;
}

void leave(const char *const *call) {
    (void)call;
    __atomic_store_n(&inside, NULL, __ATOMIC_RELEASE);
}

static bool is_set(const char *variable) {
    const char *value = getenv(variable);
    return value && strtol(value, NULL, 0);
}

/* With no context, the real library turns its CUDA support off, and reports no error. */
static void start_cuda(void) {
    cuda.is_on = is_set("PSM2_CUDA");
    cuda.is_direct = is_set("PSM2_GPUDIRECT");
    void *driver = cuda.is_on ? dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!driver) return;
    int (*current_device)(int *) = dlsym(driver, "cuCtxGetDevice");
    cuda.current_context = dlsym(driver, "cuCtxGetCurrent");
    if (!cuda.current_context || !current_device || cuda.current_context(&cuda.context) || current_device(&cuda.device))
        cuda.context = NULL;
}

psm2_error_t psm2_init(int *major, int *minor) {
    if (stage != UNSTARTED) breach("init", __func__, "a process may start the library only once");
    psm2_error_t error = load_real() ? real.init(major, minor) : PSM2_INTERNAL_ERR;
    if (error) return error;
    start_cuda();
    stage = STARTED;
    return PSM2_OK;
}

psm2_error_t psm2_finalize(void) {
    CALL;
    stage = FINALIZED;
    drop_requests();
    return real.finalize();
}

psm2_error_t psm2_info_query(psm2_info_query_t query, void *answer, size_t count, psm2_info_query_arg_t *arguments) {
    (void)arguments;
    if (query != PSM2_INFO_QUERY_FEATURE_MASK || count) return PSM2_IQ_INVALID_QUERY;
    static const char *const builds[] = {"cuda", "plain", NULL};
    *(uint32_t *)answer = choice_variable("CANELE_EMULATOR_PSM2_BUILD", builds) ? 0 : PSM2_INFO_QUERY_FEATURE_CUDA;
    return PSM2_OK;
}

psm2_error_t psm2_error_register_handler(psm2_ep_t endpoint, psm2_ep_errhandler_t handler) {
    if (!endpoint) has_handler = handler != PSM2_ERRHANDLER_PSM_HANDLER;
    return load_real() ? real.error_register_handler(endpoint, handler) : PSM2_INTERNAL_ERR;
}

const char *psm2_error_get_string(psm2_error_t error) {
    return load_real() ? real.error_get_string(error) : "the real PSM2 is missing";
}

void require_handler(const char *call) {
    if (!has_handler) breach("handler", call, "the default error handler may never return; register PSM2_ERRHANDLER_NO_HANDLER");
}

void require_gpu_direct(const char *call, int device) {
    uint32_t features;
    psm2_info_query(PSM2_INFO_QUERY_FEATURE_MASK, &features, 0, NULL);
    if (gpu_is_hip()) breach("cuda", call, "the buffer is on a HIP device, which PSM2 cannot reach");
    if (!features) breach("cuda", call, "the buffer is on a device, and this is not a CUDA build");
    if (!cuda.is_on) breach("cuda", call, "the buffer is on a device, and psm2_init did not see PSM2_CUDA=1");
    if (!cuda.is_direct) breach("cuda", call, "the buffer is on a device, and psm2_init did not see PSM2_GPUDIRECT=1");
    if (!cuda.context) breach("context", call, "the buffer is on a device, and no context was current at psm2_init");
    if (device != cuda.device) breach("context", call, "the buffer is on device %d, and psm2_init saw device %d", device, cuda.device);
    require_context(call);
}

void require_context(const char *call) {
    void *current = NULL;
    cuda.current_context(&current);
    if (current != cuda.context)
        breach("context", call, "device memory is in flight, and this thread lacks the context that psm2_init saw");
}
