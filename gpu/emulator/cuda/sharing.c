/* Device memory that other processes of this machine open, or that a NIC writes. */
#include "face.h"

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr at) {
    ENTER(NEED_CONTEXT);
    return sharing_export(handle, at, false);
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *start, CUipcMemHandle handle, unsigned flags) {
    ENTER(NEED_CONTEXT);
    REQUIRE(flags <= 1);
    return sharing_open((address *)start, &handle);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr start) {
    ENTER(NEED_CONTEXT);
    return sharing_close(start);
}

EXPORT CUresult cuFlushGPUDirectRDMAWrites(int target, int scope) {
    enum { CURRENT_CONTEXT = 0, TO_OWNER = 100, TO_ALL_DEVICES = 200 };
    ENTER(NEED_CONTEXT);
    REQUIRE(target == CURRENT_CONTEXT && (scope == TO_OWNER || scope == TO_ALL_DEVICES));
    nic_flush();
    return CUDA_SUCCESS;
}
