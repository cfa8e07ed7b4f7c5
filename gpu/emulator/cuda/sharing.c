/* Device memory that other processes of this machine open. */
#include <string.h>
#include <unistd.h>

#include "face.h"

struct exported {
    struct share share;
    uint64_t id; /* so that an address that is allocated again has a new handle */
};
_Static_assert(sizeof(struct exported) <= sizeof(CUipcMemHandle), "a handle holds it");

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr at) {
    ENTER(NEED_CONTEXT);
    struct allocation *allocation = memory_find(at);
    REQUIRE(handle && allocation && allocation->kind == PLAIN && !allocation->imported);
    /* Poison that came later would overwrite what the other process wrote. */
    memory_bytes(allocation, allocation->start, allocation->size, false);
    *handle = (CUipcMemHandle){0};
    memcpy(handle, &(struct exported){arena_share(allocation->start, allocation->size), allocation->id}, sizeof(struct exported));
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *start, CUipcMemHandle handle, unsigned flags) {
    ENTER(NEED_CONTEXT);
    struct exported exported;
    struct allocation *allocation;
    memcpy(&exported, &handle, sizeof exported);
    REQUIRE(start && flags <= 1 && exported.share.size);
    if (exported.share.process == getpid()) return CUDA_ERROR_INVALID_CONTEXT;
    TRY(memory_import(exported.share, &allocation));
    *start = allocation->start;
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr start) {
    ENTER(NEED_CONTEXT);
    struct allocation *allocation = memory_find(start);
    REQUIRE(allocation && allocation->imported && allocation->start == start);
    memory_retire(allocation);
    return CUDA_SUCCESS;
}
