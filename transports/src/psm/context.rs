//! The CUDA context that PSM2 started in.
//!
//! PSM2 copies device memory in whatever context its caller has, and ends the process if there is none. Any
//! thread may poll, so each call is made inside this one.

use std::ffi::{c_int, c_void};
use std::ptr;

use canele_base::VendorLibrary;

type Handle = *mut c_void;

canele_base::entries! {
    struct Cuda {
        cuCtxGetCurrent(*mut Handle);
        cuCtxGetDevice(*mut c_int);
        cuCtxPushCurrent_v2(Handle);
        cuCtxPopCurrent_v2(*mut Handle);
    }
}

#[derive(Clone, Copy)]
pub(super) struct Context {
    handle: usize,
    /// The ordinal of its device.
    pub device: c_int,
    cuda: Cuda,
}

impl Context {
    /// This thread's context, by the CUDA driver called `driver`.
    pub fn current(driver: &str) -> Option<Self> {
        // SAFETY: the driver is the one that GPU support has opened.
        let cuda = unsafe { Cuda::find(&VendorLibrary::open(driver).ok()?, driver) }.ok()?;
        let (mut handle, mut device) = (ptr::null_mut(), 0);
        // SAFETY: each call writes one value.
        let is_found =
            unsafe { (cuda.cuCtxGetCurrent)(&mut handle) == 0 && (cuda.cuCtxGetDevice)(&mut device) == 0 };
        is_found.then_some(Self { handle: handle as usize, device, cuda })
    }

    /// Makes it current for as long as the answer lives. One that the program has destroyed cannot be.
    pub fn enter(&self) -> Option<Entered<'_>> {
        // SAFETY: the driver checks the handle.
        (unsafe { (self.cuda.cuCtxPushCurrent_v2)(self.handle as Handle) } == 0).then(|| Entered(self))
    }
}

pub(super) struct Entered<'a>(&'a Context);

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        // SAFETY: it undoes the push of `enter`.
        unsafe { (self.0.cuda.cuCtxPopCurrent_v2)(&mut ptr::null_mut()) };
    }
}
