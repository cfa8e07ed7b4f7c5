/* The calls of CUDA 13.0 that are not emulated. They are exported, since a program that names one must still
 * load, and return CUDA_ERROR_NOT_SUPPORTED whatever their arguments. */
#include "../device/device.h"

static status refuse(struct entry *entry, bool says_so) {
    bool locked __attribute__((cleanup(leave))) = false;
    TRY(enter(entry, NEED_DRIVER, &locked));
    if (says_so && entry->seen == 1) say("%s is not emulated, and returns 801 (not supported)", entry->name);
    return NOT_SUPPORTED;
}

#define REFUSE(name, says_so) \
    EXPORT status name(void) { \
        LIST_ENTRY(); \
        return refuse(&entry, says_so); \
    }
#define QUIET(name) REFUSE(name, false)
#define NO(name) REFUSE(name, true)

/* Sharing with other processes and devices. Libraries try these, and fall back when they fail. */
QUIET(cuIpcGetEventHandle) QUIET(cuIpcOpenEventHandle)
QUIET(cuMemExportToShareableHandle) QUIET(cuMemGetHandleForAddressRange)
QUIET(cuMemImportFromShareableHandle) QUIET(cuMemPoolExportPointer) QUIET(cuMemPoolExportToShareableHandle)
QUIET(cuMemPoolImportFromShareableHandle) QUIET(cuMemPoolImportPointer)

/* Graphs and capture */
NO(cuDeviceGetGraphMemAttribute) NO(cuDeviceGraphMemTrim) NO(cuDeviceSetGraphMemAttribute)
NO(cuGraphAddBatchMemOpNode) NO(cuGraphAddChildGraphNode) NO(cuGraphAddDependencies) NO(cuGraphAddDependencies_v2)
NO(cuGraphAddEmptyNode) NO(cuGraphAddEventRecordNode) NO(cuGraphAddEventWaitNode)
NO(cuGraphAddExternalSemaphoresSignalNode) NO(cuGraphAddExternalSemaphoresWaitNode) NO(cuGraphAddHostNode)
NO(cuGraphAddKernelNode) NO(cuGraphAddKernelNode_v2) NO(cuGraphAddMemAllocNode) NO(cuGraphAddMemFreeNode)
NO(cuGraphAddMemcpyNode) NO(cuGraphAddMemsetNode) NO(cuGraphAddNode) NO(cuGraphAddNode_v2) NO(cuGraphAddNode_v3)
NO(cuGraphBatchMemOpNodeGetParams) NO(cuGraphBatchMemOpNodeSetParams) NO(cuGraphChildGraphNodeGetGraph)
NO(cuGraphClone) NO(cuGraphConditionalHandleCreate) NO(cuGraphCreate) NO(cuGraphDebugDotPrint) NO(cuGraphDestroy)
NO(cuGraphDestroyNode) NO(cuGraphEventRecordNodeGetEvent) NO(cuGraphEventRecordNodeSetEvent)
NO(cuGraphEventWaitNodeGetEvent) NO(cuGraphEventWaitNodeSetEvent) NO(cuGraphExecBatchMemOpNodeSetParams)
NO(cuGraphExecChildGraphNodeSetParams) NO(cuGraphExecDestroy) NO(cuGraphExecEventRecordNodeSetEvent)
NO(cuGraphExecEventWaitNodeSetEvent) NO(cuGraphExecExternalSemaphoresSignalNodeSetParams)
NO(cuGraphExecExternalSemaphoresWaitNodeSetParams) NO(cuGraphExecGetFlags) NO(cuGraphExecHostNodeSetParams)
NO(cuGraphExecKernelNodeSetParams) NO(cuGraphExecKernelNodeSetParams_v2) NO(cuGraphExecMemcpyNodeSetParams)
NO(cuGraphExecMemsetNodeSetParams) NO(cuGraphExecNodeSetParams) NO(cuGraphExecUpdate) NO(cuGraphExecUpdate_v2)
NO(cuGraphExternalSemaphoresSignalNodeGetParams) NO(cuGraphExternalSemaphoresSignalNodeSetParams)
NO(cuGraphExternalSemaphoresWaitNodeGetParams) NO(cuGraphExternalSemaphoresWaitNodeSetParams) NO(cuGraphGetEdges)
NO(cuGraphGetEdges_v2) NO(cuGraphGetNodes) NO(cuGraphGetRootNodes) NO(cuGraphHostNodeGetParams)
NO(cuGraphHostNodeSetParams) NO(cuGraphInstantiate) NO(cuGraphInstantiateWithFlags) NO(cuGraphInstantiateWithParams)
NO(cuGraphInstantiate_v2) NO(cuGraphKernelNodeCopyAttributes) NO(cuGraphKernelNodeGetAttribute)
NO(cuGraphKernelNodeGetParams) NO(cuGraphKernelNodeGetParams_v2) NO(cuGraphKernelNodeSetAttribute)
NO(cuGraphKernelNodeSetParams) NO(cuGraphKernelNodeSetParams_v2) NO(cuGraphLaunch) NO(cuGraphMemAllocNodeGetParams)
NO(cuGraphMemFreeNodeGetParams) NO(cuGraphMemcpyNodeGetParams) NO(cuGraphMemcpyNodeSetParams)
NO(cuGraphMemsetNodeGetParams) NO(cuGraphMemsetNodeSetParams) NO(cuGraphNodeFindInClone)
NO(cuGraphNodeGetDependencies) NO(cuGraphNodeGetDependencies_v2) NO(cuGraphNodeGetDependentNodes)
NO(cuGraphNodeGetDependentNodes_v2) NO(cuGraphNodeGetEnabled) NO(cuGraphNodeGetType) NO(cuGraphNodeSetEnabled)
NO(cuGraphNodeSetParams) NO(cuGraphNodeSetParams_v2) NO(cuGraphReleaseUserObject) NO(cuGraphRemoveDependencies)
NO(cuGraphRemoveDependencies_v2) NO(cuGraphRetainUserObject) NO(cuGraphUpload) NO(cuStreamBeginCaptureToGraph)
NO(cuStreamBeginCapture_v2) NO(cuStreamEndCapture) NO(cuStreamUpdateCaptureDependencies)
NO(cuStreamUpdateCaptureDependencies_v2) NO(cuUserObjectCreate) NO(cuUserObjectRelease) NO(cuUserObjectRetain)

/* Arrays, textures, surfaces and graphics */
NO(cuArray3DCreate_v2) NO(cuArray3DGetDescriptor_v2) NO(cuArrayCreate_v2) NO(cuArrayDestroy)
NO(cuArrayGetDescriptor_v2) NO(cuArrayGetMemoryRequirements) NO(cuArrayGetPlane) NO(cuArrayGetSparseProperties)
NO(cuDestroyExternalMemory) NO(cuDestroyExternalSemaphore) NO(cuDeviceGetLuid) NO(cuDeviceGetNvSciSyncAttributes)
NO(cuDeviceGetTexture1DLinearMaxWidth) NO(cuExternalMemoryGetMappedBuffer)
NO(cuExternalMemoryGetMappedMipmappedArray) NO(cuGraphicsMapResources) NO(cuGraphicsResourceGetMappedMipmappedArray)
NO(cuGraphicsResourceGetMappedPointer_v2) NO(cuGraphicsResourceSetMapFlags_v2)
NO(cuGraphicsSubResourceGetMappedArray) NO(cuGraphicsUnmapResources) NO(cuGraphicsUnregisterResource)
NO(cuImportExternalMemory) NO(cuImportExternalSemaphore) NO(cuMemMapArrayAsync) NO(cuMemcpyAtoA_v2)
NO(cuMemcpyAtoD_v2) NO(cuMemcpyAtoHAsync_v2) NO(cuMemcpyAtoH_v2) NO(cuMemcpyDtoA_v2) NO(cuMemcpyHtoAAsync_v2)
NO(cuMemcpyHtoA_v2) NO(cuMipmappedArrayCreate) NO(cuMipmappedArrayDestroy) NO(cuMipmappedArrayGetLevel)
NO(cuMipmappedArrayGetMemoryRequirements) NO(cuMipmappedArrayGetSparseProperties) NO(cuModuleGetSurfRef)
NO(cuModuleGetTexRef) NO(cuParamSetTexRef) NO(cuSignalExternalSemaphoresAsync) NO(cuSurfObjectCreate)
NO(cuSurfObjectDestroy) NO(cuSurfObjectGetResourceDesc) NO(cuSurfRefGetArray) NO(cuSurfRefSetArray)
NO(cuTensorMapEncodeIm2col) NO(cuTensorMapEncodeIm2colWide) NO(cuTensorMapEncodeTiled) NO(cuTensorMapReplaceAddress)
NO(cuTexObjectCreate) NO(cuTexObjectDestroy) NO(cuTexObjectGetResourceDesc) NO(cuTexObjectGetResourceViewDesc)
NO(cuTexObjectGetTextureDesc) NO(cuTexRefCreate) NO(cuTexRefDestroy) NO(cuTexRefGetAddressMode)
NO(cuTexRefGetAddress_v2) NO(cuTexRefGetArray) NO(cuTexRefGetBorderColor) NO(cuTexRefGetFilterMode)
NO(cuTexRefGetFlags) NO(cuTexRefGetFormat) NO(cuTexRefGetMaxAnisotropy) NO(cuTexRefGetMipmapFilterMode)
NO(cuTexRefGetMipmapLevelBias) NO(cuTexRefGetMipmapLevelClamp) NO(cuTexRefGetMipmappedArray)
NO(cuTexRefSetAddress2D_v3) NO(cuTexRefSetAddressMode) NO(cuTexRefSetAddress_v2) NO(cuTexRefSetArray)
NO(cuTexRefSetBorderColor) NO(cuTexRefSetFilterMode) NO(cuTexRefSetFlags) NO(cuTexRefSetFormat)
NO(cuTexRefSetMaxAnisotropy) NO(cuTexRefSetMipmapFilterMode) NO(cuTexRefSetMipmapLevelBias)
NO(cuTexRefSetMipmapLevelClamp) NO(cuTexRefSetMipmappedArray) NO(cuWaitExternalSemaphoresAsync)

/* Device code: libraries, linking, globals, and other kinds of launch */
NO(cuFuncGetParamInfo) NO(cuFuncIsLoaded) NO(cuFuncLoad) NO(cuFuncSetBlockShape) NO(cuFuncSetSharedMemConfig)
NO(cuFuncSetSharedSize) NO(cuKernelGetAttribute) NO(cuKernelGetFunction) NO(cuKernelGetLibrary) NO(cuKernelGetName)
NO(cuKernelGetParamInfo) NO(cuKernelSetAttribute) NO(cuKernelSetCacheConfig) NO(cuLaunch)
NO(cuLaunchCooperativeKernel) NO(cuLaunchCooperativeKernelMultiDevice) NO(cuLaunchGrid) NO(cuLaunchGridAsync)
NO(cuLaunchHostFunc_v2) NO(cuLibraryEnumerateKernels) NO(cuLibraryGetGlobal) NO(cuLibraryGetKernel)
NO(cuLibraryGetKernelCount) NO(cuLibraryGetManaged) NO(cuLibraryGetModule) NO(cuLibraryGetUnifiedFunction)
NO(cuLibraryLoadData) NO(cuLibraryLoadFromFile) NO(cuLibraryUnload) NO(cuLinkAddData_v2) NO(cuLinkAddFile_v2)
NO(cuLinkComplete) NO(cuLinkCreate_v2) NO(cuLinkDestroy) NO(cuModuleEnumerateFunctions) NO(cuModuleGetFunctionCount)
NO(cuModuleGetGlobal_v2) NO(cuOccupancyAvailableDynamicSMemPerBlock)
NO(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags) NO(cuOccupancyMaxActiveClusters)
NO(cuOccupancyMaxPotentialBlockSizeWithFlags) NO(cuOccupancyMaxPotentialClusterSize) NO(cuParamSetSize)
NO(cuParamSetf) NO(cuParamSeti) NO(cuParamSetv)

/* The rest */
NO(cuCheckpointProcessCheckpoint) NO(cuCheckpointProcessGetRestoreThreadId) NO(cuCheckpointProcessGetState)
NO(cuCheckpointProcessLock) NO(cuCheckpointProcessRestore) NO(cuCheckpointProcessUnlock) NO(cuCoredumpGetAttribute)
NO(cuCoredumpGetAttributeGlobal) NO(cuCoredumpSetAttribute) NO(cuCoredumpSetAttributeGlobal) NO(cuCtxAttach)
NO(cuCtxDetach) NO(cuCtxFromGreenCtx) NO(cuCtxGetDevResource) NO(cuCtxGetExecAffinity) NO(cuDevResourceGenerateDesc)
NO(cuDevSmResourceSplitByCount) NO(cuDeviceGetDevResource) NO(cuDeviceGetExecAffinitySupport)
NO(cuDeviceGetHostAtomicCapabilities) NO(cuDeviceGetP2PAtomicCapabilities) NO(cuDeviceGetProperties)
NO(cuDeviceRegisterAsyncNotification) NO(cuDeviceUnregisterAsyncNotification) NO(cuGetExportTable)
NO(cuGreenCtxCreate) NO(cuGreenCtxDestroy) NO(cuGreenCtxGetDevResource) NO(cuGreenCtxGetId)
NO(cuGreenCtxRecordEvent) NO(cuGreenCtxStreamCreate) NO(cuGreenCtxWaitEvent) NO(cuLogsCurrent) NO(cuLogsDumpToFile)
NO(cuLogsDumpToMemory) NO(cuLogsRegisterCallback) NO(cuLogsUnregisterCallback) NO(cuMemBatchDecompressAsync)
NO(cuMemDiscardAndPrefetchBatchAsync) NO(cuMemDiscardBatchAsync) NO(cuMemGetDefaultMemPool) NO(cuMemGetMemPool)
NO(cuMemPrefetchBatchAsync) NO(cuMemRangeGetAttribute) NO(cuMemRangeGetAttributes) NO(cuMemSetMemPool)
NO(cuMemcpy3DBatchAsync) NO(cuMemcpy3DBatchAsync_v2) NO(cuMulticastAddDevice) NO(cuMulticastBindAddr)
NO(cuMulticastBindAddr_v2) NO(cuMulticastBindMem) NO(cuMulticastBindMem_v2) NO(cuMulticastCreate)
NO(cuMulticastGetGranularity) NO(cuMulticastUnbind) NO(cuStreamCopyAttributes) NO(cuStreamGetAttribute)
NO(cuStreamGetGreenCtx) NO(cuStreamSetAttribute)
