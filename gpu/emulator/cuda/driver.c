/* The driver as a whole: its start, the names of its errors, and finding entry points by version. */
#include <stdio.h>
#include <string.h>

#include "face.h"

static bool returns_early(const struct allocation *to, const struct allocation *from, bool is_memset) {
    (void)is_memset;
    return !to->sync_memops && !(from && (from->sync_memops || host_can_touch(from)));
}

const struct vendor vendor = {
    .returns_early = returns_early,
    .failures = "calls of the driver with their errors, such as cuInit=100,cuMemAlloc=2@3,cuMemFree=1@2+",
    .absences = "calls of the driver, such as cuCtxGetId,cuCtxSetFlags",
};

CUresult cuInit(unsigned flags) {
    ENTER(NEED_NOTHING);
    REQUIRE(flags == 0);
    return driver_start();
}

CUresult cuDriverGetVersion(int *version) {
    ENTER(NEED_NOTHING);
    return ANSWER(version, DRIVER_VERSION);
}

/* Programs mark ranges with these whether or not a profiler is attached. */
EXPORT CUresult cuProfilerStart(void) {
    ENTER(NEED_CONTEXT);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuProfilerStop(void) {
    ENTER(NEED_CONTEXT);
    return CUDA_SUCCESS;
}

#define ERROR(name, text) {CUDA_ERROR_##name, "CUDA_ERROR_" #name, text}
static const struct error {
    CUresult code;
    const char *name, *text;
} errors[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    ERROR(INVALID_VALUE, "invalid argument"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(NOT_INITIALIZED, "cuInit has not been called in this process"),
    ERROR(DEINITIALIZED, "the driver has ended"),
    ERROR(STUB_LIBRARY, "the driver is a stub"),
    ERROR(DEVICE_UNAVAILABLE, "the device is busy"),
    ERROR(NO_DEVICE, "there is no device"),
    ERROR(INVALID_DEVICE, "no such device"),
    ERROR(INVALID_IMAGE, "the module's image is not valid"),
    ERROR(INVALID_CONTEXT, "no valid context"),
    ERROR(NO_BINARY_FOR_GPU, "the module has no code for this device"),
    ERROR(ECC_UNCORRECTABLE, "the device's memory is corrupt"),
    ERROR(UNSUPPORTED_LIMIT, "no such limit"),
    ERROR(PEER_ACCESS_UNSUPPORTED, "these devices cannot be peers"),
    ERROR(INVALID_PTX, "the PTX does not compile"),
    ERROR(JIT_COMPILER_NOT_FOUND, "there is no compiler for PTX"),
    ERROR(UNSUPPORTED_PTX_VERSION, "the PTX is too new for the driver"),
    ERROR(FILE_NOT_FOUND, "the file cannot be read"),
    ERROR(OPERATING_SYSTEM, "a system call failed"),
    ERROR(INVALID_HANDLE, "invalid handle"),
    ERROR(ILLEGAL_STATE, "not possible in this state"),
    ERROR(NOT_FOUND, "nothing has that name or address"),
    ERROR(NOT_READY, "the work has not ended yet"),
    ERROR(ILLEGAL_ADDRESS, "the device used an illegal address"),
    ERROR(LAUNCH_OUT_OF_RESOURCES, "the launch is too large"),
    ERROR(LAUNCH_TIMEOUT, "a kernel ran for too long"),
    ERROR(PEER_ACCESS_ALREADY_ENABLED, "peer access is on already"),
    ERROR(PEER_ACCESS_NOT_ENABLED, "peer access is off"),
    ERROR(PRIMARY_CONTEXT_ACTIVE, "the primary context has started already"),
    ERROR(CONTEXT_IS_DESTROYED, "the context was destroyed or reset"),
    ERROR(ASSERT, "an assertion failed in a kernel"),
    ERROR(HOST_MEMORY_ALREADY_REGISTERED, "some of the range is registered already"),
    ERROR(HOST_MEMORY_NOT_REGISTERED, "the memory is not registered"),
    ERROR(MISALIGNED_ADDRESS, "the device used a misaligned address"),
    ERROR(LAUNCH_FAILED, "a kernel failed"),
    ERROR(NOT_PERMITTED, "not permitted"),
    ERROR(NOT_SUPPORTED, "not supported"),
    ERROR(SYSTEM_NOT_READY, "the system is not ready"),
    ERROR(SYSTEM_DRIVER_MISMATCH, "the driver does not match the kernel's module"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "not possible during a capture"),
    ERROR(UNKNOWN, "unknown error"),
};

static struct error error_of(CUresult code) {
    for (size_t i = 0; i < LENGTH(errors); i++)
        if (errors[i].code == code) return errors[i];
    return (struct error){code, NULL, NULL};
}

CUresult cuGetErrorName(CUresult error, const char **name) {
    ENTER(NEED_NOTHING);
    REQUIRE(name && (*name = error_of(error).name));
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    ENTER(NEED_NOTHING);
    REQUIRE(text && (*text = error_of(error).text));
    return CUDA_SUCCESS;
}

/* The calls whose parameters depend on the version that the client asks for, newest first. Every other call
 * has one signature in all of its versions from CUDA 3.2 on. */
static const struct {
    const char *name;
    struct {
        int since;
        const char *suffix;
    } versions[3];
} changing[] = {
    {"cuCtxCreate", {{12050, "_v4"}, {11040, "_v3"}, {0, "_v2"}}},
    {"cuCtxGetDevice", {{13000, "_v2"}, {0, ""}}},
    {"cuCtxSynchronize", {{13000, "_v2"}, {0, ""}}},
    {"cuGetProcAddress", {{12000, "_v2"}, {0, ""}}},
    {"cuMemAdvise", {{12020, "_v2"}, {0, ""}}},
    {"cuMemcpyBatchAsync", {{13000, "_v2"}, {0, ""}}},
    {"cuMemPrefetchAsync", {{12020, "_v2"}, {0, ""}}},
    {"cuStreamGetCaptureInfo", {{12030, "_v3"}, {11030, "_v2"}, {0, ""}}},
    {"cuStreamGetCtx", {{12050, "_v2"}, {0, ""}}},
};

static void *symbol_with_suffix(const char *name, const char *suffix) {
    char symbol[128];
    snprintf(symbol, sizeof symbol, "%s%s", name, suffix);
    return own_symbol(symbol);
}

static void *entry_point(const char *name, int version) {
    if (strncmp(name, "cu", 2) || strstr(name, "_v")) return NULL;
    for (size_t i = 0; i < LENGTH(changing); i++) {
        if (strcmp(name, changing[i].name)) continue;
        size_t which = 0;
        while (changing[i].versions[which].since > version) which++;
        return symbol_with_suffix(name, changing[i].versions[which].suffix);
    }
    void *function = symbol_with_suffix(name, "_v3");
    if (!function) function = symbol_with_suffix(name, "_v2");
    return function ? function : own_symbol(name);
}

static status look_up(const char *name, void **function, int version, cuuint64_t flags) {
    REQUIRE(name && function && version >= 0 && version <= DRIVER_VERSION);
    REQUIRE(flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
    /* The loader has a lock of its own, which a library's constructor holds while it calls the driver. */
    unlock();
    *function = entry_point(name, version);
    void *per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ? per_thread_form(*function) : NULL;
    if (per_thread) *function = per_thread;
    lock();
    return OK;
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *found) {
    ENTER(NEED_NOTHING);
    TRY(look_up(name, function, version, flags));
    if (found) *found = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

#undef cuGetProcAddress
EXPORT CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags) {
    ENTER(NEED_NOTHING);
    TRY(look_up(name, function, version, flags));
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
