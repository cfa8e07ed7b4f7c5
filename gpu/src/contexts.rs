//! What Canelé keeps in each of the program's contexts, made when a buffer of that context is first seen.
//!
//! The program may reset or destroy a context at any quiet moment, and then even to ask about its handles
//! is undefined. So each state has a *witness*: an allocation of ours, which dies with the context and
//! whose id is never given again. Asking about an address is always safe.

use std::collections::BTreeSet;

use canele_base::{Error, ErrorKind, Result};

use crate::blocks::{Blocks, disowned};
use crate::buffer::{DeviceBuffer, Home};
use crate::driver::{Allocation, Context, Driver, Event, Module, Stream, within};
use crate::kernels::Kernels;
use crate::pinned::Pinned;
use crate::tables::Tables;

/// The most pieces that one context has in flight. Further ones queue.
pub(crate) const EVENTS: usize = 32;

/// The most allocations remembered as synchronised. To forget one costs a driver call, no more.
const REMEMBERED: usize = 4096;

/// Names a [`ContextState`]. Unlike a context's handle, it is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ContextKey(u64);

/// The driver, and all that Canelé holds of it.
pub(crate) struct Contexts {
    pub driver: Box<dyn Driver>,
    pub states: Vec<ContextState>,
    pub pinned: Pinned,
    next_key: u64,
    /// The process that made the states.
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
    /// The allocations to which the program's synchronous copies are truly so; absent if that is all.
    synchronised: Option<BTreeSet<u64>>,
}

impl Contexts {
    pub fn new(driver: Box<dyn Driver>, pool_chunks: usize) -> Self {
        Self { driver, states: Vec::new(), pinned: Pinned::new(pool_chunks), next_key: 0, process: 0 }
    }

    /// Gets ready to move the bytes of a device allocation, and names the state that will.
    pub fn adopt(&mut self, allocation: &Allocation) -> Result<ContextKey> {
        let driver = &*self.driver;
        let context = allocation.context.or_else(|| driver.context_on(allocation.device));
        let context = context.ok_or_else(|| no_context(allocation))?;
        let id = driver.context_id(context);
        let is_its = |state: &ContextState| {
            state.context == context && if id.is_some() { state.id == id } else { state.is_alive(driver) }
        };
        let index = match self.states.iter().position(is_its) {
            Some(index) => index,
            None => self.open(context, id)?,
        };
        self.states[index].synchronise(&*self.driver, allocation)?;
        Ok(self.states[index].key)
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
        let state = within(driver, context, || {
            self.pinned.open_pool(driver)?;
            ContextState::open(driver, key, context, id).inspect_err(|_| {
                // With no state left, `close` would have no context in which to do this.
                if self.states.is_empty() {
                    self.pinned.unregister(driver);
                }
            })
        })?;
        (self.next_key, self.process) = (self.next_key + 1, std::process::id());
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
        let module = driver.load_module();
        let mut state = Self {
            key,
            context,
            id,
            witness: (0, 0),
            streams: Vec::new(),
            events: Vec::new(),
            idle_events: Vec::new(),
            module: module.as_ref().ok().copied(),
            kernels: module.and_then(|module| Kernels::find(driver, module)).map_err(no_kernels),
            tables: Tables::default(),
            blocks: Blocks::default(),
            synchronised: Some(BTreeSet::new()),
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
        self.events.iter().for_each(|&event| driver.destroy_event(event));
        self.streams.iter().for_each(|&stream| driver.destroy_stream(stream));
        self.module.into_iter().for_each(|module| driver.unload_module(module));
        self.tables.close(driver);
        self.blocks.close(driver);
    }

    /// A context that has met a fault answers with an error, and lives on.
    fn is_alive(&self, driver: &dyn Driver) -> bool {
        let (address, id) = self.witness;
        driver.allocation(address).map_or(true, |found| found.is_some_and(|found| found.id == id))
    }

    /// `cudaMemcpy` may return before its bytes have arrived, and our streams would not wait for them.
    /// This waits for such copies, and forbids them from now on. Mapped memory allows only the latter, for
    /// the whole context.
    fn synchronise(&mut self, driver: &dyn Driver, allocation: &Allocation) -> Result<()> {
        let Some(ids) = self.synchronised.as_mut().filter(|ids| !ids.contains(&allocation.id)) else {
            return Ok(());
        };
        let all = within(driver, self.context, || {
            Ok(!driver.synchronise_allocation(allocation.range.start) && driver.synchronise_context())
        })?;
        if ids.len() == REMEMBERED {
            ids.pop_first();
        }
        ids.insert(allocation.id);
        if all {
            self.synchronised = None;
        }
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

fn no_kernels(cause: Error) -> Error {
    let message = format!(
        "the pack kernels did not load: {cause}; they need driver 11.8 and compute capability 6.0 or later"
    );
    Error::new(ErrorKind::Device, message)
}
