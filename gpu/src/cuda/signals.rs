//! Stream memory operations, which every driver for CUDA 11.7 or later has switched on.

use std::ffi::c_int;

use canele_base::{Error, ErrorKind, Result};
use cudarc::driver::sys::{CUstreamCaptureStatus, CUstreamWaitValue_flags, CUstreamWriteValue_flags};

use super::Cuda;
use crate::driver::{Context, Stream};
use crate::entries::{call, output};
use crate::gates::Signals;

impl Signals for Cuda {
    fn context_of(&self, stream: Stream) -> Result<Context> {
        // SAFETY: the program vouches for the stream, and the driver writes one handle.
        output(|context| unsafe { call!(self.0, cuStreamGetCtx(stream, context)) })
    }

    fn is_capturing(&self, stream: Stream) -> Result<bool> {
        // SAFETY: the program vouches for the stream, and the driver writes one `int`.
        let status = output(|status| unsafe { call!(self.0, cuStreamIsCapturing(stream, status)) })?;
        Ok(status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE as c_int)
    }

    fn write(&self, stream: Stream, address: u64, value: u64) -> Result<()> {
        let write = self.0.cuStreamWriteValue64_v2.ok_or_else(too_old)?;
        let with_barrier = CUstreamWriteValue_flags::CU_STREAM_WRITE_VALUE_DEFAULT as _;
        // SAFETY: the program vouches for the stream, and the driver checks the address.
        self.0.check("cuStreamWriteValue64", unsafe { write(stream, address, value, with_barrier) })
    }

    fn wait(&self, stream: Stream, address: u64, value: u64) -> Result<()> {
        let wait = self.0.cuStreamWaitValue64_v2.ok_or_else(too_old)?;
        let at_least = CUstreamWaitValue_flags::CU_STREAM_WAIT_VALUE_GEQ as _;
        // SAFETY: as above.
        self.0.check("cuStreamWaitValue64", unsafe { wait(stream, address, value, at_least) })
    }

    fn drain_context(&self) {
        // SAFETY: the call takes no pointer. After an error nothing runs any more.
        unsafe { (self.0.cuCtxSynchronize)() };
    }
}

fn too_old() -> Error {
    Error::new(
        ErrorKind::Device,
        "the driver has no stream memory operations; install one for CUDA 11.8 or later",
    )
}
