//! Compiles kernels with hipRTC, since AMD has no portable code that the library could embed.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::Path;
use std::ptr::null_mut;

use canele_base::{Error, ErrorKind, Result, VendorLibrary};

use super::library::Runtime;
use super::table::Properties;
use crate::entries::{Code, call, output};

/// With these, arithmetic rounds as the CPU's does.
const OPTIONS: [&CStr; 3] = [c"-O3", c"-ffp-contract=off", c"-fno-gpu-flush-denormals-to-zero"];

/// A `hiprtcProgram`.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub(super) struct Compilation(usize);

canele_base::entries! {
    /// hipRTC.
    pub(super) struct Compiler {
        hiprtcGetErrorString(Code) -> *const c_char;
        hiprtcCreateProgram(*mut Compilation, *const c_char, *const c_char, c_int, *mut *const c_char, *mut *const c_char);
        hiprtcCompileProgram(Compilation, c_int, *mut *const c_char);
        hiprtcGetProgramLogSize(Compilation, *mut usize);
        hiprtcGetProgramLog(Compilation, *mut c_char);
        hiprtcGetCodeSize(Compilation, *mut usize);
        hiprtcGetCode(Compilation, *mut c_char);
        hiprtcDestroyProgram(*mut Compilation);
    }
}

impl Compiler {
    /// The one that belongs to `runtime`, which holds it up to ROCm 6. Later it is a library of its own.
    pub fn of(runtime: &Runtime) -> Result<Self> {
        // SAFETY: the runtime has these entries as hipRTC does, or not at all.
        if let Ok(compiler) = unsafe { Self::find(&runtime.library, &runtime.path) } {
            return Ok(compiler);
        }
        let soname = format!("libhiprtc.so.{}", runtime.version()?.major());
        let beside =
            |file: &str| Path::new(&runtime.path).with_file_name(file).to_string_lossy().into_owned();
        // SAFETY: these are hipRTC's names.
        let open = |name: &str| unsafe { Self::find(&VendorLibrary::open(name)?, name) };
        open(&beside(&soname))
            .or_else(|cause| open(&beside("libhiprtc.so")).or_else(|_| open(&soname)).or(Err(cause)))
    }

    /// The machine code of `source`. With no architecture, hipRTC looks for the current device's.
    pub fn compile(&self, source: &CStr, architecture: Option<&str>) -> Result<Vec<u8>> {
        let target = architecture.and_then(|name| CString::new(format!("--offload-arch={name}")).ok());
        let mut options: Vec<_> = OPTIONS.into_iter().chain(target.as_deref()).map(CStr::as_ptr).collect();
        let (source, name) = (source.as_ptr(), c"canele.hip".as_ptr());
        // SAFETY: both texts are C strings, there are no headers, and hipRTC writes one handle.
        let mut compilation = output(|out| unsafe {
            call!(self, hiprtcCreateProgram(out, source, name, 0, null_mut(), null_mut()))
        })?;
        // SAFETY: there are that many options, each a C string.
        let compiled = unsafe {
            call!(self, hiprtcCompileProgram(compilation, options.len() as c_int, options.as_mut_ptr()))
        };
        let code =
            compiled.map_err(|cause| self.with_log(compilation, cause)).and_then(|()| self.code(compilation));
        // SAFETY: the compilation is not used again.
        unsafe { (self.hiprtcDestroyProgram)(&mut compilation) };
        code
    }

    fn code(&self, compilation: Compilation) -> Result<Vec<u8>> {
        // SAFETY: hipRTC writes one size.
        let mut code = vec![0; output(|len| unsafe { call!(self, hiprtcGetCodeSize(compilation, len)) })?];
        // SAFETY: it writes as many bytes as it has said.
        unsafe { call!(self, hiprtcGetCode(compilation, code.as_mut_ptr().cast())) }.map(|()| code)
    }

    /// Adds the compiler's first complaint to `cause`.
    #[cold]
    fn with_log(&self, compilation: Compilation, cause: Error) -> Error {
        // SAFETY: hipRTC writes one size.
        let len = output(|len| unsafe { call!(self, hiprtcGetProgramLogSize(compilation, len)) });
        let Ok(mut log) = len.map(|len| vec![0_u8; len + 1]) else { return cause };
        // SAFETY: it writes as many bytes as it has said, and perhaps a NUL.
        unsafe { (self.hiprtcGetProgramLog)(compilation, log.as_mut_ptr().cast()) };
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        match log.lines().find(|line| line.contains("error")).or(log.lines().next()) {
            Some(complaint) => Error::new(ErrorKind::Device, format!("{cause}: {complaint}")),
            None => cause,
        }
    }

    fn check(&self, call: &str, code: Code) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: a name is a static C string.
        let name = unsafe {
            (self.hiprtcGetErrorString)(code).as_ref().map_or(c"an error", |name| CStr::from_ptr(name))
        };
        Err(Error::new(ErrorKind::Device, format!("{call} failed with {} ({code})", name.to_string_lossy())))
    }
}

impl Runtime {
    /// What code for `device` is compiled for, such as `gfx90a:sramecc+:xnack-`.
    ///
    /// hipRTC can ask too, but does so through whichever runtime is called `libamdhip64.so`, if any is.
    pub fn architecture(&self, device: c_int) -> Option<String> {
        let newer = self.table.hipGetDevicePropertiesR0600.map(|ask| (ask, Properties::ARCHITECTURE_R0600));
        let (ask, offset) =
            newer.or(self.table.hipGetDeviceProperties.map(|ask| (ask, Properties::ARCHITECTURE)))?;
        let mut properties = Properties([0; _]);
        // SAFETY: there is room for what either call writes.
        self.table.check("hipGetDeviceProperties", unsafe { ask(&mut properties, device) }).ok()?;
        Some(CStr::from_bytes_until_nul(&properties.0[offset..]).ok()?.to_string_lossy().into())
    }

    /// [`architecture`](Self::architecture), for this thread's device.
    pub fn current_architecture(&self) -> Result<Option<String>> {
        self.device().map(|device| self.architecture(device))
    }
}
