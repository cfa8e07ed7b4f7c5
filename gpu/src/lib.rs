//! Tells where a buffer lives, and moves device data to and from the host without ever waiting.
//!
//! [`Gpu::locate`] classifies a buffer. For one on a device, [`Gpu::start`] begins to pack or unpack any
//! range of it, by a copy or a kernel, and [`Gpu::poll`] tells when that has ended. For a network that takes
//! device memory, the packed bytes may stay on the device, in a [block](Gpu::take_block). Within a machine they may be
//! another process's buffer, which it has [exported](Gpu::export).
//!
//! Canelé is a guest in the program's use of CUDA or HIP:
//!
//! - It neither starts the driver nor makes a context, and creates nothing before the first device buffer.
//! - It works in the buffer's context, and leaves each thread's own as it found it.
//! - Its streams wait for no other, so a kernel that awaits a message cannot hold that message up. The
//!   program must have finished its own work on a buffer before it hands the buffer over.
//! - Calls that may wait for the whole device are made only when a context or its first pool or mapped
//!   memory is seen, when another process's memory is unmapped, and at the end; never while one of
//!   the program's streams waits at a [`Gate`] of that context.
//!
//! Internal to Canelé: programs use the crate `canele`.

mod arithmetic;
mod batch;
mod blocks;
mod buffer;
mod classify;
mod contexts;
mod cuda;
mod driver;
mod entries;
mod flushes;
mod gates;
mod gdrcopy;
mod hip;
mod host;
mod islands;
mod kernels;
mod pinned;
mod residence;
mod sharing;
#[doc(hidden)]
pub mod simulated;
mod sources;
mod survey;
mod tables;
mod transfers;
mod vendors;
mod visible;
mod workshop;

use std::sync::Arc;
use std::task::{Poll, ready};

use canele_base::{Backing, Devices, Error, ErrorKind, MemoryKind, PciAddress, Region, Result, Settings};
use canele_datatype::Layout;

pub use arithmetic::Arithmetic;
pub use blocks::{BLOCK, SLAB};
pub use buffer::{DeviceBuffer, Location};
pub use canele_base::Vendor;
use contexts::{ContextState, Contexts, EVENTS};
use driver::{Driver, within};
pub use flushes::without_flushes;
pub use gates::{Awaited, Gate, Presence, Stream, in_stream_order};
use gdrcopy::GdrCopy;
pub use hip::{compile_for_hip, open_hip, path_of_hip};
use islands::Islands;
pub use residence::Residence;
use sharing::{Bounds, Exports};
pub use sharing::{Export, Neighbour};
pub use survey::{Device, Survey, survey, survey_of};
pub use transfers::{Direction, Ticket};
use transfers::{Far, Transfers};
pub use vendors::warning;
pub use workshop::{DeviceScratch, Mark, Site};

/// A process's use of its GPUs. Any thread may call it.
///
/// Dropping it makes no driver call, as the driver may have gone by then: see [`finalize`](Self::finalize).
pub struct Gpu(Option<Box<On>>);

struct On {
    contexts: Contexts,
    islands: Islands,
    transfers: Transfers,
    exports: Exports,
    gdrcopy: GdrCopy,
}

impl Gpu {
    /// Opens each vendor's driver whose memory is to be expected, if the settings allow it.
    pub fn new(settings: &Settings) -> Self {
        if settings.gpu_support == Some(false) {
            return Self(None);
        }
        let mut drivers = Vendor::ALL.into_iter().filter_map(|vendor| vendors::open(vendor, settings).ok());
        let Some(first) = drivers.next() else { return Self(None) };
        Self::on(first, drivers.next(), settings)
    }

    fn on(driver: Box<dyn Driver>, other: Option<Box<dyn Driver>>, settings: &Settings) -> Self {
        let bounds =
            Bounds { count: settings.gpu_ipc_cache.0, bytes: (settings.gpu_ipc_cache_mib.0 as u64) << 20 };
        Self(Some(Box::new(On {
            contexts: Contexts::new(driver, other, settings.gpu_pool_chunks.0, bounds),
            islands: Islands::default(),
            transfers: Transfers::default(),
            exports: Exports::default(),
            gdrcopy: GdrCopy::new(&settings.gdrcopy_library),
        })))
    }

    /// Whether a buffer may be in `vendor`'s memory.
    pub fn supports(&self, vendor: Vendor) -> bool {
        self.0.as_ref().is_some_and(|on| on.contexts.driver_of(vendor).is_some())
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

    /// Where this process's GPU is plugged in: the one that it has chosen, or else the only one that it can. It neither
    /// starts the driver nor makes a context.
    pub fn pci_address(&self) -> Option<PciAddress> {
        let contexts = &self.0.as_ref()?.contexts;
        let chosen = Vendor::ALL.into_iter().find_map(|vendor| contexts.driver_of(vendor)?.pci_address());
        chosen.or_else(|| visible::only_gpu("/".as_ref(), &|name| std::env::var(name).ok()))
    }

    /// Where `count` elements of `layout` at `base` live; with no layout, `count` contiguous bytes.
    ///
    /// The answer holds until the memory is freed. An empty buffer is in host memory.
    ///
    /// # Errors
    /// If the buffer overruns a device allocation, or the driver fails.
    #[inline]
    pub fn locate(&mut self, base: *mut u8, count: usize, layout: Option<&Arc<Layout>>) -> Result<Location> {
        self.locate_within(&Residence::UNKNOWN, base, count, layout)
    }

    /// [`locate`](Self::locate), for a part of a buffer whose residence may spare the query.
    #[inline]
    pub fn locate_within(
        &mut self,
        residence: &Residence,
        base: *mut u8,
        count: usize,
        layout: Option<&Arc<Layout>>,
    ) -> Result<Location> {
        let Some(on) = self.0.as_mut().filter(|_| !residence.is_host()) else {
            return Ok(Location::Host(MemoryKind::Host));
        };
        let find = |contexts: &mut Contexts, first| residence.find(contexts, first);
        classify::locate(&mut on.contexts, &mut on.islands, base, count, layout, find)
    }

    /// Where the contiguous bytes that begin at `first` live, by one query; `None` if that is on the host.
    #[inline(always)]
    pub fn device_residence_at(&mut self, first: *mut u8) -> Result<Option<Residence>> {
        let Some(on) = &mut self.0 else { return Ok(None) };
        classify::glance(&mut on.contexts, first as u64)
    }

    /// Where a buffer of these parts lives. Each is given as to [`locate`](Self::locate).
    pub fn residence<'a>(
        &mut self,
        parts: impl Iterator<Item = residence::Elements<'a>>,
    ) -> Result<Residence> {
        self.0.as_mut().map_or(Ok(Residence::HOST), |on| Residence::of(on, parts))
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

    /// Queues a move of as many packed bytes as `packed` holds, from `offset` on, between it and `buffer`. It is in
    /// host memory, or a block of the buffer's device.
    ///
    /// It begins at the next [`launch`](Self::launch) or [`poll`](Self::poll). Transfers end in any order. A driver's
    /// failure comes from `poll`.
    ///
    /// # Errors
    /// If the range is not within the buffer, or after `finalize`.
    ///
    /// # Safety
    /// Until the ticket is retired or `finalize` returns, both sides must stay valid, the source must not be
    /// written, and the destination must not be touched. A pool must stay mapped until `finalize` returns, since
    /// it is pinned.
    pub unsafe fn start(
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
        let far = if matches!(packed.backing, Backing::Device { .. }) { Far::Block } else { Far::Host };
        let (range, address) = (offset..offset + len as u64, packed.address as u64);
        // SAFETY: the range is within the buffer, and the caller vouches for the rest.
        Ok(unsafe { on.transfers.start(&mut on.contexts, direction, buffer, range, address, far) })
    }

    /// Hands the devices what is queued, without waiting. Neighbours in the queue that have one context and one
    /// direction share a kernel, and end together.
    pub fn launch(&mut self) {
        if let Some(on) = &mut self.0 {
            on.transfers.feed(&mut on.contexts);
        }
    }

    /// Fills `to` with the first bytes of `buffer`, if the CPU can do that sooner than its device. Tells whether it has.
    pub fn read_at_once(&mut self, buffer: &DeviceBuffer, to: &mut [u8]) -> bool {
        self.0.as_mut().is_some_and(|on| on.gdrcopy.read(&mut on.contexts, buffer, to))
    }

    /// The same, the other way.
    ///
    /// # Safety
    /// Nothing else may be using those bytes of the buffer.
    pub unsafe fn write_at_once(&mut self, buffer: &DeviceBuffer, from: &[u8]) -> bool {
        // SAFETY: the caller's promise.
        self.0.as_mut().is_some_and(|on| unsafe { on.gdrcopy.write(&mut on.contexts, buffer, from) })
    }

    /// Describes a buffer that [can be lent](DeviceBuffer::can_be_lent_to), once any table of it is on its device.
    pub fn export(&mut self, buffer: &DeviceBuffer, borrower: Neighbour) -> Poll<Result<Export>> {
        let On { contexts, transfers, exports, .. } = &mut **self.0.as_mut().ok_or_else(finalized)?;
        let table = ready!(transfers.table(contexts, buffer))?;
        Poll::Ready(exports.describe(contexts, buffer, table, borrower))
    }

    /// Whether a table is on its way to a device, so that an [`export`](Self::export) may need polling.
    pub fn is_uploading(&self) -> bool {
        self.0.as_ref().is_some_and(|on| on.transfers.is_uploading())
    }

    /// [`start`](Self::start), between the first `len` bytes of a buffer that [can borrow](DeviceBuffer::can_borrow)
    /// and those of one that `owner` has exported.
    ///
    /// # Errors
    /// If that one is out of reach.
    ///
    /// # Safety
    /// As for `start`, for both buffers. Each must have `len` bytes.
    pub unsafe fn start_with_loan(
        &mut self,
        direction: Direction,
        buffer: &DeviceBuffer,
        len: usize,
        owner: Neighbour,
        export: &Export,
    ) -> Result<Ticket> {
        let On { contexts, transfers, .. } = &mut **self.0.as_mut().ok_or_else(finalized)?;
        let loan = export.reach(contexts, buffer, owner)?;
        // SAFETY: the mappings are held until the transfer ends, and the caller vouches for the rest.
        Ok(unsafe {
            transfers.start(contexts, direction, buffer, 0..len as u64, loan.first, Far::Loan(loan))
        })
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
        if flushes::leave_out() {
            return;
        }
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

    /// How many of each thing are in use for transfers and collectives.
    pub fn holdings(&self) -> Vec<(&'static str, usize)> {
        let Some(on) = &self.0 else { return Vec::new() };
        let in_contexts = |count: fn(&ContextState) -> usize| on.contexts.states.iter().map(count).sum();
        vec![
            ("GPU transfers", on.transfers.len()),
            ("pieces in the pinned pool", on.contexts.pinned.pieces()),
            ("events", in_contexts(|state| EVENTS - state.idle_events.len())),
            ("blocks on devices", in_contexts(|state| state.blocks.in_use())),
            ("holds on other ranks' device memory", in_contexts(|state| state.imports.holds())),
            ("scratches and marks of collectives", in_contexts(|state| state.workshop.in_use())),
        ]
    }

    /// Waits for what the devices have begun, drops what they have not, and gives everything back.
    /// It is quiet if a context or the driver has already gone. Afterwards all memory counts as the host's.
    pub fn finalize(&mut self) {
        if let Some(on) = self.0.take() {
            on.gdrcopy.close();
            on.contexts.close();
        }
    }
}

#[cold]
fn finalized() -> Error {
    Error::new(ErrorKind::Device, "GPU support has been finalized")
}
