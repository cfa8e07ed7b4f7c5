//! The entry points, constants and structs of `libamdhip64.so` that Canelé uses, as ROCm 5, 6 and 7 have them.
//!
//! `ci/hip` holds all of them to AMD's headers. The `hsa_` entries are those of the library beneath HIP.

#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use canele_base::{Error, ErrorKind, Result};

use crate::driver::{Event, Handle, Kernel, Module, Stream};
use crate::entries::Code;

/// A `void *` that may point to a device.
pub(super) type Address = u64;
/// The same for `const void *`.
pub(super) type ConstAddress = u64;

macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(pub(super) const $name: $type = $value;)*
        #[cfg(test)]
        pub(super) const CONSTANTS: &[(&str, i128)] = &[$((stringify!($name), $name as i128)),*];
    };
}

constants! {
    hipErrorInvalidValue: Code = 1;
    hipErrorNotInitialized: Code = 3;
    hipErrorDeinitialized: Code = 4;
    hipErrorNoDevice: Code = 100;
    hipErrorInvalidDevice: Code = 101;
    hipErrorNotReady: Code = 600;
    HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS: c_uint = 6;
    HIP_POINTER_ATTRIBUTE_BUFFER_ID: c_uint = 7;
    HIP_POINTER_ATTRIBUTE_IS_LEGACY_HIP_IPC_CAPABLE: c_uint = 10;
    hipStreamCaptureModeRelaxed: c_uint = 2;
    hipStreamCaptureStatusNone: c_uint = 0;
    hipStreamWaitValueGte: c_uint = 0;
    hipStreamNonBlocking: c_uint = 1;
    hipEventDisableTiming: c_uint = 2;
    hipEventReleaseToSystem: c_uint = 0x8000_0000;
    hipHostRegisterPortable: c_uint = 1;
    hipHostRegisterMapped: c_uint = 2;
    hipMemcpyDefault: c_uint = 4;
    HSA_SYSTEM_INFO_VERSION_MAJOR: c_uint = 0;
    HSA_EXT_POINTER_TYPE_UNKNOWN: c_uint = 0;
    HSA_EXT_POINTER_TYPE_LOCKED: c_uint = 2;
    HSA_STATUS_ERROR_NOT_INITIALIZED: Code = 0x100B;
}

/// A release of HIP, as `hipRuntimeGetVersion` gives it.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub(super) struct Version(pub c_int);

impl Version {
    pub fn major(self) -> i32 {
        self.0 / 10_000_000
    }

    pub fn minor(self) -> i32 {
        self.0 / 100_000 % 100
    }

    /// `hipMemoryTypeHost` and `hipMemoryTypeDevice`. ROCm 6 put a kind for unknown memory before them.
    pub fn memory_types(self) -> (c_uint, c_uint) {
        if self.major() < 6 { (0, 1) } else { (1, 2) }
    }

    /// What `hipIpcMemLazyEnablePeerAccess` may be. It changed in the course of ROCm 5, and only the one is taken.
    pub fn import_flags(self) -> &'static [c_uint] {
        if self.major() < 6 { &[1, 0] } else { &[1] }
    }
}

#[derive(Default)]
#[repr(C)]
pub(super) struct hipPointerAttribute_t {
    /// `memoryType` in ROCm 5, and later `type`.
    pub kind: c_uint,
    pub device: c_int,
    pub devicePointer: Address,
    pub hostPointer: Address,
    pub isManaged: c_int,
    pub allocationFlags: c_uint,
}

/// The fields that every release has. The runtime writes no more than `size` bytes.
#[derive(Default)]
#[repr(C)]
pub(super) struct hsa_amd_pointer_info_t {
    pub size: u32,
    pub kind: c_uint,
    pub agentBaseAddress: Address,
    pub hostBaseAddress: Address,
    pub sizeInBytes: usize,
    pub userData: Address,
    pub agentOwner: u64,
}

/// Room for either layout of `hipDeviceProp_t`.
#[repr(C, align(8))]
pub(super) struct Properties(pub [u8; 2048]);

impl Properties {
    /// The offset of `gcnArchName` in what `hipGetDeviceProperties` writes.
    pub const ARCHITECTURE: usize = 396;
    /// The same for `hipGetDevicePropertiesR0600`.
    pub const ARCHITECTURE_R0600: usize = 1160;
}

/// The callback of `hsa_amd_pointer_info` that gives it memory.
pub(super) type Allocator = Option<unsafe extern "C" fn(usize) -> *mut c_void>;

canele_base::entries! {
    /// Every `hip` call but `hipGetErrorName` starts the runtime.
    pub(super) struct Table {
        hipRuntimeGetVersion(*mut Version);
        hipGetErrorName(Code) -> *const c_char;
        hipGetLastError();
        hipGetDeviceCount(*mut c_int);
        hipGetDevice(*mut c_int);
        hipSetDevice(c_int);
        hipDeviceSynchronize();
        hipDeviceGetName(*mut c_char, c_int, c_int);
        hipDeviceGetPCIBusId(*mut c_char, c_int, c_int);
        hipDeviceTotalMem(*mut usize, c_int);
        hipThreadExchangeStreamCaptureMode(*mut c_uint);
        hipDrvPointerGetAttributes(c_uint, *mut c_uint, *mut *mut c_void, Address);
        hipPointerGetAttributes(*mut hipPointerAttribute_t, ConstAddress);
        hipMemGetAddressRange(*mut Address, *mut usize, Address);
        hipStreamCreateWithPriority(*mut Stream, c_uint, c_int);
        hipGetStreamDeviceId(Stream) -> c_int;
        hipStreamIsCapturing(Stream, *mut c_uint);
        hipStreamWaitValue64(Stream, Address, u64, c_uint, u64);
        hipStreamWriteValue64(Stream, Address, u64, c_uint);
        hipStreamSynchronize(Stream);
        hipStreamDestroy(Stream);
        hipEventCreateWithFlags(*mut Event, c_uint);
        hipEventRecord(Event, Stream);
        hipEventQuery(Event);
        hipEventDestroy(Event);
        hipModuleLoadData(*mut Module, *const c_void);
        hipModuleGetFunction(*mut Kernel, Module, *const c_char);
        hipModuleUnload(Module);
        hipMalloc(*mut Address, usize);
        hipFree(Address);
        hipIpcGetMemHandle(*mut Handle, Address);
        hipIpcOpenMemHandle(*mut Address, Handle, c_uint);
        hipIpcCloseMemHandle(Address);
        hipHostRegister(Address, usize, c_uint);
        hipHostGetDevicePointer(*mut Address, Address, c_uint);
        hipHostUnregister(Address);
        hipMemcpyAsync(Address, ConstAddress, usize, c_uint, Stream);
        hipModuleLaunchKernel(
            Kernel, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Stream, *mut *mut c_void,
            *mut *mut c_void
        );
    }
    optional {
        hipPointerSetAttribute(*const c_void, c_uint, Address);
        hipGetDeviceProperties(*mut Properties, c_int);
        hipGetDevicePropertiesR0600(*mut Properties, c_int);
        hsa_system_get_info(c_uint, *mut c_void);
        hsa_amd_pointer_info(ConstAddress, *mut hsa_amd_pointer_info_t, Allocator, *mut u32, *mut *mut Agent);
    }
}

/// An `hsa_agent_t`.
pub(super) type Agent = u64;

impl Table {
    /// Turns what `call` returned into a result.
    #[inline]
    pub fn check(&self, call: &str, code: Code) -> Result<()> {
        if code == 0 { Ok(()) } else { Err(self.error(call, code)) }
    }

    /// The failure of `call`, under the runtime's own name for it.
    ///
    /// The runtime also keeps it as the thread's last error, where the program would take it for its own.
    /// This clears it, so every failure must come here.
    #[cold]
    pub fn error(&self, call: &str, code: Code) -> Error {
        // SAFETY: neither call takes a pointer, and a name is a static C string.
        let name = unsafe {
            (self.hipGetLastError)();
            (self.hipGetErrorName)(code).as_ref().map_or(c"an error", |name| CStr::from_ptr(name))
        };
        Error::new(ErrorKind::Device, format!("{call} failed with {} ({code})", name.to_string_lossy()))
    }

    /// Whether something has started the runtime, and it has not ended. To ask does not start it.
    #[inline]
    pub fn is_running(&self) -> bool {
        let mut major = 0_u16;
        self.hsa_system_get_info.is_none_or(|ask| {
            // SAFETY: this attribute has 16 bits.
            let code = unsafe { ask(HSA_SYSTEM_INFO_VERSION_MAJOR, (&raw mut major).cast()) };
            code != HSA_STATUS_ERROR_NOT_INITIALIZED
        })
    }
}
