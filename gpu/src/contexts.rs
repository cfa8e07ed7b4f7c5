//! What Canelé keeps in each of the program's contexts, made when a buffer of that context is first seen.
//!
//! The program may reset or destroy a context at any quiet moment, and then even to ask about its handles
//! is undefined. So each state has a *witness*: an allocation of ours, which dies with the context and
//! whose id is never given again. Asking about an address is always safe.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use canele_base::{Error, ErrorKind, Result, Vendor};

use crate::blocks::{Blocks, disowned};
use crate::buffer::{DeviceBuffer, Home};
use crate::driver::{Allocation, Context, Driver, Event, Module, Stream, within};
use crate::gates::{Pages, is_in_stream_order};
use crate::kernels::Kernels;
use crate::pinned::Pinned;
use crate::sharing::{Bounds, Imports};
use crate::sources::Source;
use crate::tables::Tables;
use crate::workshop::Workshop;

/// The most pieces that one context has in flight. Further ones queue.
pub(crate) const EVENTS: usize = 32;

/// The most allocations remembered as synchronised. To forget one costs a driver call, no more.
const REMEMBERED: usize = 4096;

/// Names a [`ContextState`]. Unlike a context's handle, it is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct ContextKey(u64);

/// The driver, and all that Canelé holds of it.
pub(crate) struct Contexts {
    pub driver: Box<dyn Driver>,
    /// The other vendor's, which is only asked about addresses. The two may [change places](Self::choose).
    pub other: Option<Box<dyn Driver>>,
    /// Whether they no longer may.
    pub is_settled: bool,
    pub states: Vec<ContextState>,
    pub pinned: Pinned,
    /// On each context's [`Imports`].
    pub import_bounds: Bounds,
    /// Each [`Awaited`](crate::Awaited) shares it.
    pub awaited: Arc<()>,
    /// The context of the gate that was last [attended](crate::Gpu::attend), or else one that has held a buffer.
    pub attended: Option<ContextKey>,
    next_key: u64,
    /// The process that made the pool and the states.
    process: u32,
}

pub(crate) struct ContextState {
    pub key: ContextKey,
    pub context: Context,
    id: Option<u64>,
    /// Its address and id.
    witness: (u64, u64),
    /// One for each direction, so that the two overlap.
    pub streams: Vec<Stream>,
    events: Vec<Event>,
    pub idle_events: Vec<Event>,
    module: Option<Module>,
    /// A driver that cannot load them still copies contiguous buffers.
    pub kernels: Result<Kernels>,
    pub tables: Tables,
    pub blocks: Blocks,
    pub imports: Imports,
    pub pages: Pages,
    pub workshop: Workshop,
    /// The allocations to which the program's synchronous copies are truly so, and whether that holds for all.
    synchronised: BTreeSet<u64>,
    is_all_synchronised: bool,
}

impl Contexts {
    pub fn new(
        driver: Box<dyn Driver>,
        other: Option<Box<dyn Driver>>,
        pool_chunks: usize,
        import_bounds: Bounds,
    ) -> Self {
        Self {
            driver,
            other,
            is_settled: false,
            states: Vec::new(),
            pinned: Pinned::new(pool_chunks),
            import_bounds,
            awaited: Arc::default(),
            attended: None,
            next_key: 0,
            process: 0,
        }
    }

    /// Gets ready to move the bytes of a device allocation, and names the state that will.
    pub fn adopt(&mut self, allocation: &Allocation) -> Result<ContextKey> {
        let driver = &*self.driver;
        let context = allocation.context.or_else(|| driver.context_on(allocation.device));
        let context = context.ok_or_else(|| no_context(allocation))?;
        // A reset would have freed such an allocation, so if a state has met it, the state lives.
        let has_met = |state: &ContextState| {
            state.context == context
                && allocation.backing().is_some()
                && state.synchronised.contains(&allocation.id)
        };
        if let Some(state) = self.states.iter().find(|state| has_met(state)) {
            return Ok(state.key);
        }
        let index = self.find_or_open(context)?;
        // CUDA would wait for synchronous copies, which may be queued behind a gate.
        if !(is_in_stream_order() && self.is_awaited() && self.driver.vendor() == Vendor::Cuda) {
            self.states[index].synchronise(&*self.driver, allocation)?;
        }
        Ok(self.states[index].key)
    }

    /// Makes now the calls that wait for the whole device, and that some later buffer of `context` would need.
    pub fn warm(&mut self, context: Context, scratch_limit: u64) -> Result<&mut ContextState> {
        let index = self.find_or_open(context)?;
        let (driver, state) = (&*self.driver, &mut self.states[index]);
        state.is_all_synchronised = within(driver, context, || {
            state.workshop.warm(driver, scratch_limit);
            Ok(state.is_all_synchronised || driver.synchronise_context())
        })?;
        self.catch_up();
        Ok(&mut self.states[index])
    }

    /// Makes the calls that were put off because a stream might be at a gate, unless one still may.
    pub fn catch_up(&mut self) {
        if self.is_awaited() {
            return;
        }
        let driver = &*self.driver;
        for state in &mut self.states {
            if (state.imports.has_due() || state.workshop.want.is_some()) && state.is_alive(driver) {
                let _ = within(driver, state.context, || {
                    state.imports.close_due(driver);
                    Ok(())
                });
                state.workshop.catch_up(driver, state.context);
            }
        }
    }

    /// Fails if a context has met a fault, or has gone.
    pub fn check(&mut self, key: ContextKey) -> Result<()> {
        let driver = &*self.driver;
        self.states.retain(|state| state.key != key || state.is_alive(driver));
        let state = find(&mut self.states, key)?;
        within(driver, state.context, || driver.has_passed(state.events[0]).map(drop))
    }

    fn find_or_open(&mut self, context: Context) -> Result<usize> {
        let driver = &*self.driver;
        let id = driver.context_id(context);
        let is_its = |state: &ContextState| {
            state.context == context && if id.is_some() { state.id == id } else { state.is_alive(driver) }
        };
        self.states.iter().position(is_its).map_or_else(|| self.open(context, id), Ok)
    }

    /// The state of the one context that holds `buffer`.
    pub fn home_of(&mut self, buffer: &DeviceBuffer) -> Result<(&dyn Driver, &mut ContextState)> {
        let Home::One(key) = buffer.home else { panic!("the buffer is in several contexts") };
        Ok((&*self.driver, find(&mut self.states, key)?))
    }

    #[cold]
    fn open(&mut self, context: Context, id: Option<u64>) -> Result<usize> {
        let driver = &*self.driver;
        self.states.retain(|state| state.is_alive(driver));
        // The driver may have failed to give an id just once.
        if let Some(index) = self.states.iter().position(|state| state.context == context) {
            self.states[index].id = id;
            return Ok(index);
        }
        let key = ContextKey(self.next_key);
        // The pool outlasts a failure.
        (self.is_settled, self.process) = (true, std::process::id());
        let state = within(driver, context, || {
            self.pinned.open_pool(driver, key)?;
            ContextState::open(driver, key, context, id).inspect_err(|_| {
                // With no state left, `close` would have no context in which to do this.
                if self.states.is_empty() {
                    self.pinned.unregister(driver);
                }
            })
        })?;
        self.next_key += 1;
        if self.states.iter().all(|state| Some(state.key) != self.attended) {
            self.attended = Some(key);
        }
        self.states.push(state);
        Ok(self.states.len() - 1)
    }

    /// Drains, unregisters and frees, in that order, in each context that still lives.
    pub fn close(mut self) {
        // A forked child has neither the contexts nor the pool.
        if self.process != std::process::id() {
            return;
        }
        let driver = &*self.driver;
        self.states.retain(|state| state.is_alive(driver));
        // A context that cannot be entered has nothing left to give back.
        for state in &self.states {
            let _ = within(driver, state.context, || {
                state.streams.iter().for_each(|&stream| driver.drain(stream));
                Ok(())
            });
        }
        for state in &self.states {
            let _ = within(driver, state.context, || {
                self.pinned.unregister(driver);
                state.close(driver);
                Ok(())
            });
        }
        self.pinned.close();
    }
}

impl ContextState {
    /// Makes, in the current context, everything that a warm transfer needs.
    fn open(driver: &dyn Driver, key: ContextKey, context: Context, id: Option<u64>) -> Result<Self> {
        let module = driver.load_module(Source::Packing);
        let mut state = Self {
            key,
            context,
            id,
            witness: (0, 0),
            streams: Vec::new(),
            events: Vec::new(),
            idle_events: Vec::new(),
            module: module.as_ref().ok().copied(),
            kernels: module
                .and_then(|module| Kernels::find(driver, module))
                .map_err(|cause| no_kernels(driver.vendor(), cause)),
            tables: Tables::default(),
            blocks: Blocks::default(),
            imports: Imports::default(),
            pages: Pages::default(),
            workshop: Workshop::open(driver),
            synchronised: BTreeSet::new(),
            is_all_synchronised: false,
        };
        state.furnish(driver).inspect_err(|_| state.close(driver))?;
        Ok(state)
    }

    fn furnish(&mut self, driver: &dyn Driver) -> Result<()> {
        let address = self.tables.open(driver)?;
        self.witness = (address, driver.allocation(address)?.ok_or_else(disowned)?.id);
        for _direction in 0..2 {
            self.streams.push(driver.create_stream()?);
        }
        for _ in 0..EVENTS {
            self.events.push(driver.create_event()?);
        }
        self.idle_events.clone_from(&self.events);
        Ok(())
    }

    fn close(&self, driver: &dyn Driver) {
        self.pages.close(driver);
        self.events.iter().for_each(|&event| driver.destroy_event(event));
        self.streams.iter().for_each(|&stream| driver.destroy_stream(stream));
        self.module.into_iter().for_each(|module| driver.unload_module(module));
        self.workshop.close(driver);
        self.tables.close(driver);
        self.blocks.close(driver);
        self.imports.close(driver);
    }

    /// A context that has met a fault answers with an error, and lives on.
    pub fn is_alive(&self, driver: &dyn Driver) -> bool {
        let (address, id) = self.witness;
        driver.allocation(address).map_or(true, |found| found.is_some_and(|found| found.id == id))
    }

    /// `cudaMemcpy` may return before its bytes have arrived, and our streams would not wait for them.
    /// This waits for such copies, and forbids them from now on. Mapped memory refuses that, and pool
    /// memory accepts it to no effect, so for those it is done to the whole context.
    fn synchronise(&mut self, driver: &dyn Driver, allocation: &Allocation) -> Result<()> {
        if self.synchronised.contains(&allocation.id) {
            return Ok(());
        }
        if !self.is_all_synchronised {
            self.is_all_synchronised = within(driver, self.context, || {
                let is_done =
                    allocation.context.is_some() && driver.synchronise_allocation(allocation.range.start);
                Ok(!is_done && driver.synchronise_context())
            })?;
        }
        if self.synchronised.len() == REMEMBERED {
            self.synchronised.pop_first();
        }
        self.synchronised.insert(allocation.id);
        Ok(())
    }
}

pub(crate) fn find(states: &mut [ContextState], key: ContextKey) -> Result<&mut ContextState> {
    states.iter_mut().find(|state| state.key == key).ok_or_else(|| {
        let message = "the buffer's GPU context was reset or destroyed; complete its requests before that";
        Error::new(ErrorKind::Device, message)
    })
}

#[cold]
fn no_context(allocation: &Allocation) -> Error {
    let (start, device) = (allocation.range.start, allocation.device);
    let message = format!(
        "the memory at {start:#x} is on GPU {device}, where this thread has no context; \
         call cudaSetDevice({device}), or make a context of that GPU current"
    );
    Error::new(ErrorKind::Device, message)
}

fn no_kernels(vendor: Vendor, cause: Error) -> Error {
    let need = match vendor {
        Vendor::Cuda => "driver 11.8 and compute capability 6.0 or later",
        Vendor::Hip => "the hipRTC of the program's ROCm",
    };
    Error::new(ErrorKind::Device, format!("the pack kernels did not load: {cause}; they need {need}"))
}
