//! A program's side of a GPU: memory, copies and kernels, from either vendor.
//!
//! The two interfaces differ mostly in their names, so one table serves both. All work goes to one stream, and
//! each call waits for it. Nothing is freed before the process ends.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use canele_base::{Settings, VendorLibrary};
use canele_gpu::Survey;
pub use canele_gpu::Vendor;

use crate::Result;

type Handle = *mut c_void;

/// The kinds of memory that a driver allocates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allocator {
    /// As `cudaMallocHost`.
    Pinned,
    /// As `cudaMalloc`.
    Device,
    /// As `cudaMallocManaged`.
    Managed,
    /// As `cudaMallocAsync`.
    Pool,
}

/// One kernel in the three forms that CUDA, HIP and the emulator take. Each of its parameters has 8 bytes.
pub struct Source {
    /// The kernel's name.
    pub name: &'static CStr,
    /// How many parameters it has.
    pub parameters: usize,
    /// Its code, which HIP compiles.
    pub code: &'static str,
    /// What `ci/ptx` makes of that.
    pub ptx: &'static str,
    /// What the emulator runs in its place.
    pub twin: extern "C" fn(&Launch),
}

/// A kernel that is loaded.
pub struct Kernel {
    function: Handle,
    parameters: usize,
}

/// The GPU that this thread has chosen.
pub struct Gpu {
    /// Whose it is.
    pub vendor: Vendor,
    /// The vendor's name for it.
    pub name: String,
    /// How many this process may choose from.
    pub count: usize,
    ordinal: c_int,
    library: VendorLibrary,
    settings: Settings,
    stream: Handle,
}

/// Calls a function whose result is a code. Each argument is given with its type in the vendor's header.
macro_rules! call {
    ($gpu:expr, $name:expr $(, $argument:expr => $type:ty)*) => {
        $gpu.find::<unsafe extern "C" fn($($type),*) -> c_int>($name)
            .and_then(|function| $gpu.judge($name, function($($argument),*)))
    };
}

impl Gpu {
    /// Starts the first driver that has a GPU, and chooses one for this thread. Processes take them in `turn`.
    pub fn choose(turn: usize, settings: &Settings) -> Result<Self> {
        const NON_BLOCKING: c_uint = 1;
        let Survey { vendor, mut devices, .. } = canele_gpu::survey(settings)?;
        let library = match vendor {
            // SAFETY: the survey has loaded it already.
            Vendor::Cuda => unsafe { VendorLibrary::open(&settings.cuda_library) },
            Vendor::Hip => canele_gpu::open_hip(settings),
        }?;
        let (count, settings) = (devices.len(), settings.clone());
        let (name, ordinal) = (devices.swap_remove(turn % count).name, (turn % count) as c_int);
        let gpu = Self { vendor, name, count, ordinal, library, settings, stream: null_mut() };

        let (mut context, mut stream) = (null_mut(), null_mut());
        // SAFETY: the signatures are the headers', and each pointer is to a local of the type that is written.
        unsafe {
            match vendor {
                Vendor::Cuda => {
                    call!(gpu, "cuDevicePrimaryCtxRetain", &mut context => *mut Handle, ordinal => c_int)?;
                    call!(gpu, "cuCtxSetCurrent", context => Handle)?;
                }
                Vendor::Hip => call!(gpu, "hipSetDevice", ordinal => c_int)?,
            }
            let create = gpu.either("cuStreamCreate", "hipStreamCreateWithFlags");
            call!(gpu, create, &mut stream => *mut Handle, NON_BLOCKING => c_uint)?;
        }
        Ok(Self { stream, ..gpu })
    }

    /// Whether it is Canelé's emulator.
    pub fn is_emulated(&self) -> bool {
        // SAFETY: the function is not called.
        unsafe { self.find::<extern "C" fn()>("canele_emulator_counter") }.is_ok()
    }

    /// The value of a `CUdevice_attribute`.
    pub fn cuda_attribute(&self, attribute: c_int) -> Result<c_int> {
        let (mut value, get) = (0, "cuDeviceGetAttribute");
        // SAFETY: the signature is the header's, and one `int` is written.
        unsafe { call!(self, get, &mut value => *mut c_int, attribute => c_int, self.ordinal => c_int) }?;
        Ok(value)
    }

    /// `len` bytes, with any contents.
    pub fn allocate(&self, allocator: Allocator, len: usize) -> Result<*mut u8> {
        const ATTACH_GLOBAL: c_uint = 1;
        let name = match allocator {
            Allocator::Pinned => self.either("cuMemHostAlloc", "hipHostMalloc"),
            Allocator::Device => self.either("cuMemAlloc_v2", "hipMalloc"),
            Allocator::Managed => self.either("cuMemAllocManaged", "hipMallocManaged"),
            Allocator::Pool => self.either("cuMemAllocAsync", "hipMallocAsync"),
        };
        let mut start = null_mut();
        let at = &raw mut start;
        // SAFETY: the signatures are the headers', and each call writes one address.
        unsafe {
            match allocator {
                Allocator::Pinned => call!(self, name, at => _, len => usize, 0 => c_uint),
                Allocator::Device => call!(self, name, at => _, len => usize),
                Allocator::Managed => call!(self, name, at => _, len => usize, ATTACH_GLOBAL => c_uint),
                Allocator::Pool => call!(self, name, at => _, len => usize, self.stream => Handle),
            }
        }?;
        self.wait().map(|()| start)
    }

    /// Copies between any two kinds of memory.
    ///
    /// # Safety
    /// Both ranges must be allocated and apart, and nothing else may use `to`.
    pub unsafe fn copy(&self, to: *mut u8, from: *const u8, len: usize) -> Result<()> {
        const BY_ADDRESS: c_int = 4;
        // SAFETY: the signatures are the headers', and the caller vouches for the ranges.
        unsafe {
            match self.vendor {
                Vendor::Cuda => call!(self, "cuMemcpyAsync", to => _, from => _, len => _, self.stream => _),
                Vendor::Hip => {
                    call!(self, "hipMemcpyAsync", to => _, from => _, len => _, BY_ADDRESS => _, self.stream => _)
                }
            }
        }?;
        self.wait()
    }

    /// Loads a kernel.
    pub fn load(&self, source: &Source) -> Result<Kernel> {
        if self.is_emulated() {
            self.register_twin(source)?;
        }
        let image = match self.vendor {
            Vendor::Cuda => [source.ptx.as_bytes(), b"\0"].concat(),
            Vendor::Hip => canele_gpu::compile_for_hip(&self.settings, &CString::new(source.code)?)?,
        };
        let (mut module, mut function) = (null_mut(), null_mut());
        let load = self.either("cuModuleLoadData", "hipModuleLoadData");
        let find = self.either("cuModuleGetFunction", "hipModuleGetFunction");
        // SAFETY: the signatures are the headers'. The image is whole and is never freed, and the name ends in NUL.
        unsafe {
            call!(self, load, &mut module => *mut Handle, image.leak().as_ptr() => *const u8)?;
            call!(self, find, &mut function => *mut Handle, module => Handle, source.name.as_ptr() => _)?;
        }
        Ok(Kernel { function, parameters: source.parameters })
    }

    fn register_twin(&self, source: &Source) -> Result<()> {
        let (register, sizes) = ("canele_emulator_register_kernel", vec![8_usize; source.parameters]);
        // SAFETY: the signatures are those of `canele_emulator.h`, and the count is that of the sizes.
        unsafe {
            let translate = self.find("canele_emulator_translate")?;
            TRANSLATE.get_or_init(|| translate);
            call!(self, register, source.name.as_ptr() => _, source.twin => _, sizes.as_ptr() => _, sizes.len() => _)
        }
    }

    /// Runs a kernel on at least so many `threads`.
    ///
    /// # Safety
    /// With these `parameters`, it must use only memory that is allocated, and that nothing else uses.
    pub unsafe fn run(&self, kernel: &Kernel, threads: usize, parameters: &[usize]) -> Result<()> {
        const BLOCK: c_uint = 256;
        let blocks = c_uint::try_from(threads.div_ceil(BLOCK as usize))?;
        assert_eq!(parameters.len(), kernel.parameters);
        let parameters: Vec<*const usize> = parameters.iter().map(std::ptr::from_ref).collect();
        // SAFETY: the signature is the headers', there is a pointer for each parameter, and the caller vouches for
        // their values.
        unsafe {
            call!(self, self.either("cuLaunchKernel", "hipModuleLaunchKernel"), kernel.function => Handle,
                blocks => c_uint, 1 => c_uint, 1 => c_uint, BLOCK => c_uint, 1 => c_uint, 1 => c_uint, 0 => c_uint,
                self.stream => Handle, parameters.as_ptr() => _, null_mut() => Handle)
        }?;
        self.wait()
    }

    fn wait(&self) -> Result<()> {
        // SAFETY: the signature is the headers', and the stream is never destroyed.
        unsafe {
            call!(self, self.either("cuStreamSynchronize", "hipStreamSynchronize"), self.stream => Handle)
        }
    }

    fn either(&self, cuda: &'static str, hip: &'static str) -> &'static str {
        if self.vendor == Vendor::Cuda { cuda } else { hip }
    }

    /// # Safety
    /// `F` must be the function's signature.
    unsafe fn find<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: the caller vouches for it.
        Ok(unsafe { self.library.function(name) }.ok_or_else(|| format!("the driver lacks {name}"))?)
    }

    /// Turns the `code` that `call` returned into a result, with the driver's own name for it.
    fn judge(&self, call: &str, code: c_int) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        let mut name: *const c_char = null();
        // SAFETY: the signatures are the headers'. Each gives a static C string, or leaves `name` null.
        let name = unsafe {
            if self.vendor == Vendor::Cuda {
                self.find::<unsafe extern "C" fn(c_int, *mut _) -> c_int>("cuGetErrorName")?(code, &mut name);
            } else {
                name = self.find::<unsafe extern "C" fn(c_int) -> _>("hipGetErrorName")?(code);
            }
            if name.is_null() { c"an error" } else { CStr::from_ptr(name) }
        };
        Err(format!("{call} failed with {} ({code})", name.to_string_lossy()).into())
    }
}

static TRANSLATE: OnceLock<unsafe extern "C" fn(usize, usize, usize) -> *mut c_void> = OnceLock::new();

/// What the emulator gives a twin: a `canele_emulator_launch`.
#[repr(C)]
pub struct Launch {
    grid: [c_uint; 3],
    block: [c_uint; 3],
    parameters: *const *const usize,
}

impl Launch {
    /// The kernel's parameters.
    ///
    /// # Safety
    /// It must have `N` of them.
    pub unsafe fn parameters<const N: usize>(&self) -> [usize; N] {
        // SAFETY: the emulator has copied each, and the caller vouches for their number.
        std::array::from_fn(|n| unsafe { **self.parameters.add(n) })
    }

    /// Where the twin finds `len` elements at a device's `address`, if the kernel could reach them.
    pub fn translate<T>(&self, address: usize, len: usize) -> Option<*mut T> {
        // SAFETY: a twin is running, since only a twin is lent a launch. The emulator checks the range.
        let start = unsafe { TRANSLATE.get()?(address, len * size_of::<T>(), align_of::<T>()) };
        (!start.is_null()).then_some(start.cast())
    }
}
