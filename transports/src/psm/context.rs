//! The CUDA context that PSM2 started in.
//!
//! PSM2 copies device memory in whatever context its caller has, and ends the process if there is none. Any
//! thread may poll, so each call is made inside this one.

use std::ffi::{c_int, c_void};
use std::ptr;

use canele_base::VendorLibrary;

type Handle = *mut c_void;

#[derive(Clone, Copy)]
pub(super) struct Context {
    handle: usize,
    /// The ordinal of its device.
    pub device: c_int,
    push: unsafe extern "C" fn(Handle) -> c_int,
    pop: unsafe extern "C" fn(*mut Handle) -> c_int,
}

impl Context {
    /// This thread's context, by the CUDA driver called `driver`.
    pub fn current(driver: &str) -> Option<Self> {
        let (mut handle, mut device) = (ptr::null_mut(), 0);
        // SAFETY: the driver is the one that GPU support has opened, and the signatures are those of cuda.h.
        unsafe {
            let driver = VendorLibrary::open(driver).ok()?;
            let get: unsafe extern "C" fn(*mut Handle) -> c_int = driver.function("cuCtxGetCurrent")?;
            let locate: unsafe extern "C" fn(*mut c_int) -> c_int = driver.function("cuCtxGetDevice")?;
            let (push, pop) =
                (driver.function("cuCtxPushCurrent_v2")?, driver.function("cuCtxPopCurrent_v2")?);
            let is_found = get(&mut handle) == 0 && locate(&mut device) == 0;
            is_found.then_some(Self { handle: handle as usize, device, push, pop })
        }
    }

    /// Makes it current for as long as the answer lives. One that the program has destroyed cannot be.
    pub fn enter(&self) -> Option<Entered<'_>> {
        // SAFETY: the driver checks the handle.
        (unsafe { (self.push)(self.handle as Handle) } == 0).then(|| Entered(self))
    }
}

pub(super) struct Entered<'a>(&'a Context);

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        // SAFETY: it undoes the push of `enter`.
        unsafe { (self.0.pop)(&mut ptr::null_mut()) };
    }
}
