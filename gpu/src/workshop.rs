//! What collectives use in a context: scratch memory, and the kernel that reduces.
//!
//! The kernel has a stream of its own, so it overlaps transfers. To free memory waits for the whole device, so
//! scratch is kept until the end, and a bound on it protects the program's own allocations. To allocate may
//! wait too, so while a stream may be at a gate the scratch does not grow: a want is noted, and met later.

use std::task::Poll;

use canele_base::Result;

use crate::arithmetic::Arithmetic;
use crate::blocks::disowned;
use crate::buffer::{DeviceBuffer, Home};
use crate::classify::Resident;
use crate::contexts::{ContextKey, find};
use crate::driver::{Allocation, Context, Driver, Event, Kernel, Module, Stream, within};
use crate::sources::Source;
use crate::{Gpu, Residence, finalized};

/// The least scratch that is allocated. Drivers give no less to an allocation that other processes may map.
const LEAST_SCRATCH: u64 = 2 << 20;

/// The scratch that is made with a context's first gate, for the segments of one collective.
const FIRST_SCRATCH: u64 = 16 << 20;

/// A context in which a collective can work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site(ContextKey);

/// Device memory that is lent until it is [given back](Gpu::give_scratch).
#[derive(Debug)]
#[must_use]
pub struct DeviceScratch(Site, Allocation);

/// Follows some reductions, until [`Gpu::poll_mark`] says that they have ended.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Mark(Site, Event);

/// That of one context.
pub(crate) struct Workshop {
    module: Option<Module>,
    kernel: Result<Kernel>,
    /// Made on first need, as are the events.
    stream: Option<Stream>,
    events: Vec<Event>,
    idle_events: Vec<Event>,
    scratch: Vec<Allocation>,
    idle_scratch: Vec<Allocation>,
    /// The length and limit of the largest scratch that could not be allocated because of a gate.
    pub want: Option<(u64, u64)>,
}

impl DeviceBuffer {
    /// The context that holds all of it, if one allocation does.
    pub fn site(&self) -> Option<Site> {
        if let Home::One(key) = self.home { Some(Site(key)) } else { None }
    }
}

impl DeviceScratch {
    /// Its first byte.
    pub fn start(&self) -> *mut u8 {
        self.1.range.start as *mut u8
    }

    /// Where it lives.
    pub fn residence(&self) -> Residence {
        Residence::within(Resident { allocation: self.1.clone(), context: self.0.0 })
    }
}

impl Gpu {
    /// At least `len` bytes, unless the device is full or the context would then hold more than `limit` in all.
    /// While a stream may be at a gate, only idle scratch is given.
    pub fn take_scratch(&mut self, site: Site, len: usize, limit: u64) -> Option<DeviceScratch> {
        let is_awaited = self.is_awaited();
        let (driver, context, workshop) = self.workshop(site).ok()?;
        let fitting = workshop.idle_scratch.iter().enumerate().filter(|(_, idle)| size(idle) >= len as u64);
        let allocation = match fitting.min_by_key(|(_, idle)| size(idle)) {
            Some((index, _)) => workshop.idle_scratch.swap_remove(index),
            None if is_awaited => {
                let want = (len as u64 <= workshop.room(limit)).then_some((len as u64, limit));
                workshop.want = workshop.want.max(want);
                return None;
            }
            None => workshop.grow(driver, context, len as u64, limit)?,
        };
        Some(DeviceScratch(site, allocation))
    }

    /// Gives back scratch that nothing uses any more.
    pub fn give_scratch(&mut self, DeviceScratch(site, allocation): DeviceScratch) {
        if let Ok((.., workshop)) = self.workshop(site) {
            workshop.idle_scratch.push(allocation);
        }
    }

    /// Whether the kernel that reduces has loaded there.
    pub fn can_reduce(&mut self, site: Site) -> bool {
        self.workshop(site).is_ok_and(|(.., workshop)| workshop.kernel.is_ok())
    }

    /// Queues `into = from ⊕ into` on `len` bytes of whole, packed elements, after the site's earlier reductions.
    ///
    /// # Errors
    /// If the driver refuses, in which case `into` will not be touched.
    ///
    /// # Safety
    /// Both ranges must be the site's memory, and apart. Until a later [mark](Self::mark) has ended or `finalize`
    /// returns, they must stay valid, `from` must not be written, and only reductions may touch `into`.
    pub unsafe fn reduce(
        &mut self,
        site: Site,
        arithmetic: Arithmetic,
        from: *const u8,
        into: *mut u8,
        len: usize,
    ) -> Result<()> {
        let (driver, context, workshop) = self.workshop(site)?;
        let (kernel, (args, turns)) =
            (workshop.kernel.clone()?, arithmetic.args(from as u64, into as u64, len as u64));
        // SAFETY: these are the fields of the kernel's struct, and the caller vouches for the memory.
        within(driver, context, || unsafe { driver.launch(kernel, &args, turns, workshop.stream(driver)?) })
    }

    /// Marks the end of the reductions that have been queued.
    ///
    /// # Errors
    /// If the driver refuses. They have then ended, well or not.
    pub fn mark(&mut self, site: Site) -> Result<Mark> {
        let (driver, context, workshop) = self.workshop(site)?;
        within(driver, context, || {
            let stream = workshop.stream(driver)?;
            workshop
                .record(driver, stream)
                .map(|event| Mark(site, event))
                .inspect_err(|_| driver.drain(stream))
        })
    }

    /// Whether the reductions before a mark have ended, which retires it. Even after a failure, their memory is no
    /// longer in use.
    pub fn poll_mark(&mut self, Mark(site, event): Mark) -> Poll<Result<()>> {
        let (driver, context, workshop) = self.workshop(site)?;
        let drain = |_: &_| workshop.stream.into_iter().for_each(|stream| driver.drain(stream));
        let passed = within(driver, context, || driver.has_passed(event).inspect_err(drain));
        if passed == Ok(false) {
            return Poll::Pending;
        }
        workshop.idle_events.push(event);
        Poll::Ready(passed.map(drop))
    }

    fn workshop(&mut self, Site(key): Site) -> Result<(&dyn Driver, Context, &mut Workshop)> {
        let contexts = &mut self.0.as_mut().ok_or_else(finalized)?.contexts;
        let state = find(&mut contexts.states, key)?;
        Ok((&*contexts.driver, state.context, &mut state.workshop))
    }
}

impl Workshop {
    /// Loads the kernel in the current context. Without it, reductions go by the host.
    pub fn open(driver: &dyn Driver) -> Self {
        let module = driver.load_module(Source::Reducing);
        Self {
            module: module.as_ref().ok().copied(),
            kernel: module.and_then(|module| driver.kernel(module, c"canele_reduce")),
            stream: None,
            events: Vec::new(),
            idle_events: Vec::new(),
            scratch: Vec::new(),
            idle_scratch: Vec::new(),
            want: None,
        }
    }

    /// Makes, in the current context, what a collective in a stream needs. Whatever is refused, it can do without.
    pub fn warm(&mut self, driver: &dyn Driver, scratch_limit: u64) {
        let _ = self.stream(driver);
        if self.scratch.is_empty() && scratch_limit > 0 {
            self.want.get_or_insert((FIRST_SCRATCH.min(scratch_limit), scratch_limit));
        }
    }

    /// Allocates the scratch that has been wanted. No stream may be at a gate.
    pub fn catch_up(&mut self, driver: &dyn Driver, context: Context) {
        let grown = self.want.take().and_then(|(len, limit)| self.grow(driver, context, len, limit));
        self.idle_scratch.extend(grown);
    }

    /// How many scratches and marks are out.
    pub fn in_use(&self) -> usize {
        self.scratch.len() - self.idle_scratch.len() + self.events.len() - self.idle_events.len()
    }

    /// Waits for its reductions and gives everything back, in the current context.
    pub fn close(&self, driver: &dyn Driver) {
        if let Some(stream) = self.stream {
            driver.drain(stream);
            driver.destroy_stream(stream);
        }
        self.events.iter().for_each(|&event| driver.destroy_event(event));
        self.module.into_iter().for_each(|module| driver.unload_module(module));
        self.scratch.iter().for_each(|allocation| driver.free(allocation.range.start));
    }

    fn stream(&mut self, driver: &dyn Driver) -> Result<Stream> {
        self.stream.map_or_else(|| driver.create_stream(), Ok).inspect(|&stream| self.stream = Some(stream))
    }

    fn record(&mut self, driver: &dyn Driver, stream: Stream) -> Result<Event> {
        let event = match self.idle_events.pop() {
            Some(event) => event,
            None => driver.create_event().inspect(|&event| self.events.push(event))?,
        };
        driver.record(event, stream).map(|()| event).inspect_err(|_| self.idle_events.push(event))
    }

    fn room(&self, limit: u64) -> u64 {
        limit.saturating_sub(self.scratch.iter().map(size).sum())
    }

    /// Powers of two keep the allocations few where each call is a little larger than the last.
    #[cold]
    fn grow(&mut self, driver: &dyn Driver, context: Context, len: u64, limit: u64) -> Option<Allocation> {
        let room = self.room(limit);
        let sizes = [len.checked_next_power_of_two()?.max(LEAST_SCRATCH), len];
        let allocate = |len| {
            let start = driver.allocate(len)?;
            let allocation = driver.allocation(start).and_then(|found| found.ok_or_else(disowned));
            allocation.inspect_err(|_| driver.free(start))
        };
        let mut allowed = sizes.into_iter().filter(|&len| len <= room);
        let allocation = allowed.find_map(|len| within(driver, context, || allocate(len)).ok())?;
        self.scratch.push(allocation.clone());
        Some(allocation)
    }
}

fn size(allocation: &Allocation) -> u64 {
    allocation.range.end - allocation.range.start
}
