//! The program's own streams, and whether an operation takes its turn in one.

use std::cell::Cell;
use std::ffi::c_void;

use crate::{Vendor, driver};

/// One of the program's own GPU streams.
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    pub(super) vendor: Vendor,
    pub(super) handle: driver::Stream,
}

/// Both vendors' name for whichever stream is the calling thread's own.
pub(super) const PER_THREAD: driver::Stream = driver::Stream(2);

impl Stream {
    /// A `cudaStream_t` or `CUstream`. A null one is the legacy stream of the current context.
    ///
    /// # Safety
    /// The stream must exist whenever Canelé is asked to use it.
    pub unsafe fn cuda(handle: *mut c_void) -> Self {
        Self { vendor: Vendor::Cuda, handle: driver::Stream(handle.expose_provenance()) }
    }

    /// A `hipStream_t`. A null one is the legacy stream of the current device.
    ///
    /// # Safety
    /// As for [`cuda`](Self::cuda).
    pub unsafe fn hip(handle: *mut c_void) -> Self {
        Self { vendor: Vendor::Hip, handle: driver::Stream(handle.expose_provenance()) }
    }
}

thread_local! {
    static IS_IN_STREAM_ORDER: Cell<bool> = const { Cell::new(false) };
}

/// Runs `classify` for an operation that will take its turn in a stream. As for a kernel, it is the stream that orders
/// such an operation after the program's copies, so nothing need wait for those.
pub fn in_stream_order<T>(classify: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_IN_STREAM_ORDER.set(self.0);
        }
    }
    let _restore = Restore(IS_IN_STREAM_ORDER.replace(true));
    classify()
}

pub(crate) fn is_in_stream_order() -> bool {
    IS_IN_STREAM_ORDER.get()
}
