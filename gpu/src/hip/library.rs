//! Finds the HIP runtime that the program has loaded, whenever it does so.
//!
//! A program may bring its own copy, as Python's wheels do, and a second copy would not know the first one's
//! memory. So communication never loads one. Until the program has, each buffer costs a look at the dynamic
//! loader's count of loads, and the loaded files are searched only when that has changed.

use std::ffi::{CStr, CString, c_int, c_void};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use canele_base::{Error, ErrorKind, Result, Settings, VendorLibrary, report};
use rustix::fs::{Access, access};

use super::table::Table;

/// How the name of every copy of the runtime begins.
const STEM: &str = "libamdhip64";

/// The device file through which ROCm reaches its GPUs.
const KERNEL_DRIVER: &str = "/dev/kfd";

/// A loaded runtime, which may not have started.
pub(super) struct Runtime {
    pub table: Table,
    pub library: VendorLibrary,
    /// Its file, as the dynamic loader knows it.
    pub path: String,
}

impl Runtime {
    /// The program's copy, or else an installed one, which this loads.
    pub fn open(settings: &Settings) -> Result<Self> {
        let named = settings.hip_library.as_deref();
        if let Some(name) = loaded(named).as_deref().or(named) {
            return Self::named(name);
        }
        let rocm = std::env::var("ROCM_PATH").unwrap_or_else(|_| "/opt/rocm".into());
        let files = [7, 6, 5].map(|major| format!("{STEM}.so.{major}"));
        let mut names = files.iter().cloned().chain(files.iter().map(|file| format!("{rocm}/lib/{file}")));
        // SAFETY: these are the runtime's names.
        let name = names.find(|name| unsafe { VendorLibrary::open(name) }.is_ok()).ok_or_else(|| {
            Error::new(ErrorKind::Device, format!("no {STEM}.so.7, .6 or .5 loads, from {rocm}/lib either"))
        })?;
        Self::named(&name)
    }

    fn named(name: &str) -> Result<Self> {
        // SAFETY: the name is the runtime's, or one that the user gave for it.
        let library = unsafe { VendorLibrary::open(name) }?;
        // SAFETY: as above.
        let table = unsafe { Table::find(&library, name) }?;
        let path = file_of(table.hipGetLastError as *const c_void).unwrap_or_else(|| name.into());
        Ok(Self { table, library, path })
    }
}

/// Waits for the program to load a runtime.
pub(super) struct Watch {
    named: Option<String>,
    /// The count of loads at the last search.
    loads: AtomicU64,
    found: OnceLock<Option<Runtime>>,
}

impl Watch {
    /// The error says why no HIP memory is to be expected.
    pub fn new(settings: &Settings) -> Result<Self> {
        let named = settings.hip_library.clone();
        let watch = Self { loads: loads().into(), found: OnceLock::new(), named };
        let unusable = |why: String| Err(Error::new(ErrorKind::Device, why));
        match (loaded(watch.named.as_deref()), &watch.named) {
            (Some(name), _) => Ok(Self { found: Some(Runtime::named(&name)?).into(), ..watch }),
            (None, Some(path)) if path.contains('/') && !Path::new(path).exists() => {
                unusable(format!("{path} does not exist"))
            }
            (None, None) if access(KERNEL_DRIVER, Access::READ_OK | Access::WRITE_OK).is_err() => {
                unusable(format!("the program has not loaded it, and cannot open {KERNEL_DRIVER}"))
            }
            _ => Ok(watch),
        }
    }

    /// The runtime, if the program has loaded one by now.
    #[inline]
    pub fn runtime(&self) -> Option<&Runtime> {
        match self.found.get() {
            Some(found) => found.as_ref(),
            None => self.search(),
        }
    }

    fn search(&self) -> Option<&Runtime> {
        let loads = loads();
        if self.loads.load(Ordering::Relaxed) == loads {
            return None;
        }
        let Some(name) = loaded(self.named.as_deref()) else {
            self.loads.store(loads, Ordering::Relaxed);
            return None;
        };
        let warn =
            |cause: &Error| report(format!("HIP memory will not work: {cause}; use ROCm 5.2 or later"));
        self.found.get_or_init(|| Runtime::named(&name).inspect_err(warn).ok()).as_ref()
    }
}

/// The name of a runtime that is loaded, and now stays so. The one that is `named` comes first.
#[cold]
fn loaded(named: Option<&str>) -> Option<String> {
    let mut names = Vec::from_iter(named.map(String::from));
    each_loaded_file(|file| {
        // SAFETY: the loader gives each file a C string for its name.
        let path = unsafe { CStr::from_ptr(file.dlpi_name) }.to_string_lossy();
        if path.rsplit('/').next().is_some_and(|name| name.starts_with(STEM)) {
            names.push(path.into());
        }
        true
    });
    names.into_iter().find(|name| {
        let Ok(name) = CString::new(name.as_str()) else { return false };
        // SAFETY: with this flag nothing is loaded, so no initialiser runs.
        !unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.is_null()
    })
}

/// How many files this process has ever loaded.
fn loads() -> u64 {
    let mut loads = 0;
    each_loaded_file(|file| {
        loads = file.dlpi_adds;
        false
    });
    loads
}

/// Calls `visit`, which must not load anything, for as long as it returns true.
fn each_loaded_file<F: FnMut(&libc::dl_phdr_info) -> bool>(mut visit: F) {
    unsafe extern "C" fn step<F: FnMut(&libc::dl_phdr_info) -> bool>(
        file: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a description that is valid for this call, and the closure below.
        c_int::from(!unsafe { (*visit.cast::<F>())(&*file) })
    }
    // SAFETY: `step` takes the pointer for what it is, and does not keep it.
    unsafe { libc::dl_iterate_phdr(Some(step::<F>), (&raw mut visit).cast()) };
}

/// The loaded file that holds `address`.
fn file_of(address: *const c_void) -> Option<String> {
    // SAFETY: null is a value of each field, and on success the loader gives a C string that it keeps.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut found) != 0)
            .then(|| CStr::from_ptr(found.dli_fname).to_string_lossy().into())
    }
}
