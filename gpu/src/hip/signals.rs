//! Stream memory operations. AMD's runtime carries them out with small kernels, which reach any pinned memory.

use canele_base::{Error, ErrorKind, Result};

use super::table::{hipStreamCaptureStatusNone, hipStreamWaitValueGte};
use super::{Hip, context_of};
use crate::driver::{Context, Stream};
use crate::entries::{call, output};
use crate::gates::Signals;

impl Signals for Hip {
    fn context_of(&self, stream: Stream) -> Result<Context> {
        let absent =
            || Error::new(ErrorKind::Device, "the program has not started HIP, so it has no hipStream_t");
        let table = self.running().ok_or_else(absent)?;
        // SAFETY: the program vouches for the stream.
        match unsafe { (table.hipGetStreamDeviceId)(stream) } {
            device @ 0.. => Ok(context_of(device)),
            _ => Err(Error::new(ErrorKind::Argument, "HIP does not know the stream; pass one that exists")),
        }
    }

    fn is_capturing(&self, stream: Stream) -> Result<bool> {
        // SAFETY: the program vouches for the stream, and the runtime writes one status.
        let status = output(|status| unsafe { call!(self.table(), hipStreamIsCapturing(stream, status)) })?;
        Ok(status != hipStreamCaptureStatusNone)
    }

    fn write(&self, stream: Stream, address: u64, value: u64) -> Result<()> {
        // SAFETY: the program vouches for the stream, and the runtime checks the address.
        unsafe { call!(self.table(), hipStreamWriteValue64(stream, address, value, 0)) }
    }

    fn wait(&self, stream: Stream, address: u64, value: u64) -> Result<()> {
        // SAFETY: as above.
        unsafe {
            call!(self.table(), hipStreamWaitValue64(stream, address, value, hipStreamWaitValueGte, u64::MAX))
        }
    }

    fn drain_context(&self) {
        // SAFETY: the call takes no pointer. After an error nothing runs any more.
        let _ = unsafe { call!(self.table(), hipDeviceSynchronize()) };
    }
}
