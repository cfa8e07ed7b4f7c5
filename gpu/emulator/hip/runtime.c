/* The runtime as a whole: its start, each thread's last error, and the names of errors. */
#include "face.h"

/* ROCm 5.2 ends every copy before it returns. Later ones do not end a copy within a device, unless both of its ends
 * have SYNC_MEMOPS. */
static bool returns_early(const struct allocation *to, const struct allocation *from, bool is_memset) {
    if (is_memset) return !to->sync_memops;
    return HIP_VERSION_MAJOR > 5 && !host_can_touch(from) && from->device == to->device &&
           !(to->sync_memops && from->sync_memops);
}

const struct vendor vendor = {
    .returns_early = returns_early,
    .failures = "calls of HIP with their errors, such as hipHostRegister=1,hipMalloc=2@3,hipFree=1@2+",
    .absences = "calls of HIP, such as hipMemGetAddressRange,hipLaunchHostFunc",
};

struct context *device_in_use(int device) {
    struct context *context = context_primary(device);
    if (!context->alive) context_start(context);
    return context;
}

/* Any call starts the runtime, even one that can answer without it. A thread begins on device 0. */
status enter_hip(struct entry *entry, enum need need, bool *locked) {
    TRY(enter(entry, NEED_NOTHING, locked));
    status start = driver_start();
    if (need == NEED_NOTHING) return OK;
    TRY(start);
    if (!context_current()) context_push(context_primary(0));
    return need == NEED_DRIVER ? OK : device_in_use(context_current()->device)->sticky;
}

WITH_RUNTIME(hipInit(unsigned flags), VALID(flags == 0))
CALL(NEED_NOTHING, hipRuntimeGetVersion(int *version), ANSWER(version, HIP_VERSION))
CALL(NEED_NOTHING, hipDriverGetVersion(int *version), ANSWER(version, HIP_VERSION))

/* Of the library beneath AMD's runtime. It starts nothing, so a library can ask it whether the program uses HIP. */
EXPORT int hsa_system_get_info(int attribute, void *value) {
    enum { MAJOR_VERSION = 0, INVALID_ARGUMENT = 0x1001, NOT_INITIALIZED = 0x100B };
    lock_for(__func__);
    bool is_up = driver_usable();
    unlock();
    if (!is_up) return NOT_INITIALIZED;
    if (attribute != MAJOR_VERSION || !value) return INVALID_ARGUMENT;
    *(uint16_t *)value = 1;
    return 0;
}

/* ---- Errors ---- */

static _Thread_local status last_error;

/* Before ROCm 7 it is the result of the last call, whatever that was. */
hipError_t noted(status result) {
    if (HIP_VERSION_MAJOR < 7 || (result && result != NOT_READY)) last_error = result;
    return result;
}

hipError_t hipGetLastError(void) {
    OPEN(NEED_DRIVER);
    status error = refusal ?: last_error;
    last_error = OK;
    return error;
}

WITH_RUNTIME(hipPeekAtLastError(void), last_error)

const char *hipGetErrorName(hipError_t error) {
#define NAME(name) case name: return #name;
    switch (error) {
        NAME(hipSuccess) NAME(hipErrorInvalidValue) NAME(hipErrorOutOfMemory) NAME(hipErrorNotInitialized)
        NAME(hipErrorDeinitialized) NAME(hipErrorInvalidConfiguration) NAME(hipErrorInvalidPitchValue)
        NAME(hipErrorInvalidDevicePointer) NAME(hipErrorInvalidMemcpyDirection) NAME(hipErrorInsufficientDriver)
        NAME(hipErrorNoDevice) NAME(hipErrorInvalidDevice) NAME(hipErrorInvalidImage) NAME(hipErrorInvalidContext)
        NAME(hipErrorMapFailed) NAME(hipErrorNoBinaryForGpu) NAME(hipErrorECCNotCorrectable)
        NAME(hipErrorPeerAccessUnsupported) NAME(hipErrorFileNotFound) NAME(hipErrorOperatingSystem)
        NAME(hipErrorInvalidHandle) NAME(hipErrorIllegalState) NAME(hipErrorNotFound) NAME(hipErrorNotReady)
        NAME(hipErrorIllegalAddress) NAME(hipErrorLaunchOutOfResources) NAME(hipErrorLaunchTimeOut)
        NAME(hipErrorPeerAccessAlreadyEnabled) NAME(hipErrorPeerAccessNotEnabled) NAME(hipErrorContextIsDestroyed)
        NAME(hipErrorAssert) NAME(hipErrorHostMemoryAlreadyRegistered) NAME(hipErrorHostMemoryNotRegistered)
        NAME(hipErrorLaunchFailure) NAME(hipErrorNotSupported) NAME(hipErrorStreamCaptureUnsupported)
        NAME(hipErrorUnknown)
    }
    return "hipErrorUnknown";
}

/* As in ROCm 5.2, an error's text is its name. */
const char *hipGetErrorString(hipError_t error) { return hipGetErrorName(error); }
