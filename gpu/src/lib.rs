//! Tells where a buffer lives, and moves device data to and from the host without ever waiting.
//!
//! [`Gpu::locate`] classifies a buffer. For one on a device, [`Gpu::start`] begins to pack or unpack any
//! range of it, by a copy or a kernel, and [`Gpu::poll`] tells when that has ended. For a network that takes
//! device memory, the packed bytes may stay on the device, in a [block](Gpu::take_block).
//!
//! Canelé is a guest in the program's use of CUDA:
//!
//! - It neither starts the driver nor makes a context, and creates nothing before the first device buffer.
//! - It works in the buffer's context, and leaves each thread's own as it found it.
//! - Its streams wait for no other, so a kernel that awaits a message cannot hold that message up. The
//!   program must have finished its own work on a buffer before it hands the buffer over.
//! - Calls that may wait for the whole device are made only when a context is first seen, and at the end.
//!
//! Internal to Canelé: programs use the crate `canele`.

mod blocks;
mod buffer;
mod classify;
mod clocked;
mod contexts;
mod cuda;
mod driver;
mod host;
mod islands;
mod kernels;
mod pinned;
mod tables;
mod transfers;

use std::sync::Arc;
use std::task::Poll;

use canele_base::{Backing, Devices, Error, ErrorKind, MemoryKind, Region, Result, Settings};
use canele_datatype::Layout;

pub use blocks::{BLOCK, SLAB};
pub use buffer::{DeviceBuffer, Location};
pub use clocked::Clocked;
use contexts::Contexts;
pub use cuda::{Device, Survey, survey};
use driver::{Driver, within};
use islands::Islands;
use transfers::Transfers;
pub use transfers::{Direction, Ticket};

/// A process's use of its GPUs. Any thread may call it.
///
/// Dropping it makes no driver call, as the driver may have gone by then: see [`finalize`](Self::finalize).
pub struct Gpu(Option<Box<On>>);

struct On {
    contexts: Contexts,
    islands: Islands,
    transfers: Transfers,
}

impl Gpu {
    /// Opens the driver, if there is one and the settings allow it.
    pub fn new(settings: &Settings) -> Self {
        if settings.gpu_support == Some(false) {
            return Self(None);
        }
        let on = |driver| Self::on(Box::new(driver), settings.gpu_pool_chunks.0);
        cuda::Cuda::open(&settings.cuda_library).map_or(Self(None), on)
    }

    fn on(driver: Box<dyn Driver>, pool_chunks: usize) -> Self {
        let contexts = Contexts::new(driver, pool_chunks);
        Self(Some(Box::new(On { contexts, islands: Islands::default(), transfers: Transfers::default() })))
    }

    /// Whether a buffer can be anywhere but in host memory.
    #[inline]
    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// What a network must know as it opens. It neither starts the driver nor makes a context.
    pub fn devices(&self) -> Devices {
        match &self.0 {
            None => Devices::Off,
            Some(on) if on.contexts.driver.has_context() => Devices::Chosen,
            Some(_) => Devices::Unchosen,
        }
    }

    /// Where `count` elements of `layout` at `base` live; with no layout, `count` contiguous bytes.
    ///
    /// The answer holds until the memory is freed. An empty buffer is in host memory.
    ///
    /// # Errors
    /// If the buffer overruns a device allocation, or the driver fails.
    #[inline]
    pub fn locate(&mut self, base: *mut u8, count: usize, layout: Option<&Arc<Layout>>) -> Result<Location> {
        match &mut self.0 {
            None => Ok(Location::Host(MemoryKind::Host)),
            Some(on) => classify::locate(&mut on.contexts, &mut on.islands, base, count, layout),
        }
    }

    /// Lets transfers go straight to and from these pages, where the driver agrees to pin them. Calling it
    /// again is cheap. An area that overlaps another is ignored.
    ///
    /// # Safety
    /// The pages must stay mapped until [`finalize`](Self::finalize) returns.
    pub unsafe fn pin(&mut self, start: *mut u8, len: usize) {
        if let Some(on) = &mut self.0 {
            // SAFETY: the caller keeps the pages mapped.
            unsafe { on.contexts.pinned.add(start as u64..start as u64 + len as u64) };
        }
    }

    /// Begins to move the `len` packed bytes from `offset` on between `buffer` and `host`.
    ///
    /// It never waits: what cannot begin yet is queued. Transfers end in any order. A driver's failure
    /// comes from [`poll`](Self::poll).
    ///
    /// # Errors
    /// If the range is not within the buffer, or after `finalize`.
    ///
    /// # Safety
    /// Until the ticket is retired or `finalize` returns, the buffer and the `len` bytes at `host` must stay
    /// valid, the source must not be written, and the destination must not be touched.
    pub unsafe fn start(
        &mut self,
        direction: Direction,
        buffer: &DeviceBuffer,
        offset: u64,
        host: *mut u8,
        len: usize,
    ) -> Result<Ticket> {
        let packed = Region { address: host.expose_provenance(), len, backing: Backing::Host };
        // SAFETY: the caller vouches for both sides.
        unsafe { self.start_with(direction, buffer, offset, packed) }
    }

    /// [`start`](Self::start), where the packed bytes may also be in a block of the buffer's device.
    ///
    /// # Safety
    /// As for `start`. A pool must stay mapped until `finalize` returns, since it is pinned.
    pub unsafe fn start_with(
        &mut self,
        direction: Direction,
        buffer: &DeviceBuffer,
        offset: u64,
        packed: Region,
    ) -> Result<Ticket> {
        if let Backing::Pool { start, len } = packed.backing {
            // SAFETY: the caller keeps it mapped.
            unsafe { self.pin(start as *mut u8, len) };
        }
        let (on, len) = (self.0.as_mut().ok_or_else(finalized)?, packed.len);
        if offset.checked_add(len as u64).is_none_or(|end| end > buffer.len() as u64) {
            let message =
                format!("{len} bytes at offset {offset} are not within a buffer of {}", buffer.len());
            return Err(Error::new(ErrorKind::Argument, message));
        }
        // SAFETY: the range is within the buffer, and the caller vouches for the rest.
        Ok(unsafe { on.transfers.start(&mut on.contexts, direction, buffer, offset, packed) })
    }

    /// [`BLOCK`] bytes of the memory of the [device](DeviceBuffer::device) that holds `buffer`, which must have one.
    pub fn take_block(&mut self, buffer: &DeviceBuffer) -> Result<Region> {
        let (driver, state) = self.0.as_mut().ok_or_else(finalized)?.contexts.home_of(buffer)?;
        if state.blocks.free.is_empty() {
            within(driver, state.context, || state.blocks.grow(driver))?;
        }
        Ok(state.blocks.free.pop().expect("it has just grown"))
    }

    /// Gives back a block that was taken for `buffer`, and that nothing uses any more.
    pub fn give_block(&mut self, buffer: &DeviceBuffer, block: Region) {
        if let Some(Ok((_, state))) = self.0.as_mut().map(|on| on.contexts.home_of(buffer)) {
            state.blocks.free.push(block);
        }
    }

    /// Lets later kernels see what a network has written to the device that holds `buffer`.
    pub fn order_writes(&mut self, buffer: &DeviceBuffer) {
        if let Some(Ok((driver, state))) = self.0.as_mut().map(|on| on.contexts.home_of(buffer)) {
            // A context that cannot be entered runs no more kernels.
            let _ = within(driver, state.context, || {
                driver.order_remote_writes();
                Ok(())
            });
        }
    }

    /// Whether a transfer has ended, which retires its ticket. If it has not, advances all of them.
    /// Once it has, even by a failure, its memory is no longer in use.
    pub fn poll(&mut self, ticket: Ticket) -> Poll<Result<()>> {
        match &mut self.0 {
            Some(on) => on.transfers.poll(&mut on.contexts, ticket),
            None => Poll::Ready(Err(finalized())),
        }
    }

    /// Waits for what the devices have begun, drops what they have not, and gives everything back.
    /// It is quiet if a context or the driver has already gone. Afterwards all memory counts as the host's.
    pub fn finalize(&mut self) {
        if let Some(on) = self.0.take() {
            on.contexts.close();
        }
    }
}

/// What to tell the user if the settings ask for a driver in vain.
pub fn warning(settings: &Settings) -> Option<String> {
    let wish = match settings.gpu_support {
        Some(true) => "NMAD_GPU_SUPPORT is on",
        None if settings.cuda_library.contains('/') => "CANELE_CUDA_LIBRARY names a path",
        _ => return None,
    };
    let cause = cuda::Cuda::open(&settings.cuda_library).err()?;
    Some(format!("{wish}, but only host memory will work: {}", no_driver(&cause)))
}

#[cold]
fn finalized() -> Error {
    Error::new(ErrorKind::Device, "GPU support has been finalized")
}

fn no_driver(cause: &Error) -> String {
    format!(
        "no usable CUDA driver ({cause}); install NVIDIA's driver, or emulate one with mpiexec --emulate-gpu cuda"
    )
}
