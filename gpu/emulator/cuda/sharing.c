/* Device memory that other processes of this machine open. */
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
