//! The entry points of `libcuda.so.1` that Canelé calls, all resolved when it is opened.
//!
//! The names are those of CUDA 11, with their suffix; drivers 12 and 13 export them unchanged.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use canele_base::{Error, ErrorKind, Result, VendorLibrary};
use cudarc::driver::sys::{CUdevice, CUdeviceptr};

use crate::driver::{Context, Event, Handle, Kernel, Module, Stream};
use crate::entries::Code;

/// A `CUmemLocation`, whose fields cudarc names differently from one version to the next.
#[repr(C)]
pub(super) struct MemoryLocation {
    pub kind: c_int,
    pub id: c_int,
}

canele_base::entries! {
    /// Opening them starts nothing.
    pub(super) struct Table {
        cuDriverGetVersion(*mut c_int);
        cuGetErrorName(Code, *mut *const c_char);
        cuInit(c_uint);
        cuDeviceGetCount(*mut c_int);
        cuDeviceGet(*mut CUdevice, c_int);
        cuDeviceGetName(*mut c_char, c_int, CUdevice);
        cuDeviceGetAttribute(*mut c_int, c_int, CUdevice);
        cuDeviceTotalMem_v2(*mut usize, CUdevice);
        cuDevicePrimaryCtxGetState(CUdevice, *mut c_uint, *mut c_int);
        cuDevicePrimaryCtxRetain(*mut Context, CUdevice);
        cuDevicePrimaryCtxRelease_v2(CUdevice);
        cuCtxGetCurrent(*mut Context);
        cuCtxGetDevice(*mut CUdevice);
        cuCtxGetFlags(*mut c_uint);
        cuCtxPushCurrent_v2(Context);
        cuCtxPopCurrent_v2(*mut Context);
        cuCtxSynchronize();
        cuPointerGetAttributes(c_uint, *mut c_int, *mut *mut c_void, CUdeviceptr);
        cuPointerSetAttribute(*const c_void, c_int, CUdeviceptr);
        cuStreamCreate(*mut Stream, c_uint);
        cuStreamGetCtx(Stream, *mut Context);
        cuStreamIsCapturing(Stream, *mut c_int);
        cuStreamSynchronize(Stream);
        cuStreamDestroy_v2(Stream);
        cuEventCreate(*mut Event, c_uint);
        cuEventRecord(Event, Stream);
        cuEventQuery(Event);
        cuEventDestroy_v2(Event);
        cuModuleLoadData(*mut Module, *const c_void);
        cuModuleGetFunction(*mut Kernel, Module, *const c_char);
        cuModuleUnload(Module);
        cuMemAlloc_v2(*mut CUdeviceptr, usize);
        cuMemFree_v2(CUdeviceptr);
        cuIpcGetMemHandle(*mut Handle, CUdeviceptr);
        cuIpcOpenMemHandle_v2(*mut CUdeviceptr, Handle, c_uint);
        cuIpcCloseMemHandle(CUdeviceptr);
        cuMemHostRegister_v2(*mut c_void, usize, c_uint);
        cuMemHostGetDevicePointer_v2(*mut CUdeviceptr, *mut c_void, c_uint);
        cuMemHostUnregister(*mut c_void);
        cuMemcpyAsync(CUdeviceptr, CUdeviceptr, usize, Stream);
        cuLaunchKernel(
            Kernel, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Stream, *mut *mut c_void,
            *mut *mut c_void
        );
    }
    optional {
        cuCtxGetId(Context, *mut u64);
        cuCtxSetFlags(c_uint);
        cuFlushGPUDirectRDMAWrites(c_int, c_int);
        cuMemGetAccess(*mut u64, *const MemoryLocation, CUdeviceptr);
        cuStreamWaitValue64_v2(Stream, CUdeviceptr, u64, c_uint);
        cuStreamWriteValue64_v2(Stream, CUdeviceptr, u64, c_uint);
        cuThreadExchangeStreamCaptureMode(*mut c_int);
    }
}

impl Table {
    /// Opens the driver called `name`.
    pub fn open(name: &str) -> Result<Self> {
        // SAFETY: the name is the CUDA driver's, or one that the user gave for it.
        unsafe { Self::find(&VendorLibrary::open(name)?, name) }
    }

    /// Turns what `call` returned into a result.
    #[inline]
    pub fn check(&self, call: &str, code: Code) -> Result<()> {
        if code == 0 { Ok(()) } else { Err(self.error(call, code)) }
    }

    /// The failure of `call`, under the driver's own name for it.
    #[cold]
    pub fn error(&self, call: &str, code: Code) -> Error {
        let mut name = std::ptr::null();
        // SAFETY: on success the driver stores the address of a static C string.
        let known = unsafe { (self.cuGetErrorName)(code, &mut name) } == 0 && !name.is_null();
        // SAFETY: as above.
        let name = if known { unsafe { CStr::from_ptr(name) } } else { c"an error" };
        Error::new(ErrorKind::Device, format!("{call} failed with {} ({code})", name.to_string_lossy()))
    }
}
