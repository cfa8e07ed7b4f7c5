//! Lets one of the program's streams tell the host where it is, and wait for the host.
//!
//! A gate is two counters in pinned memory: the stream writes one, and waits on the other. So the host needs no call
//! of the driver to learn of an arrival or to let the stream go, and no callback blocks the driver's thread.
//!
//! While a stream may wait at a gate, a call that waits for the whole device would never return. Those that can be
//! made beforehand are made as the gate opens; the others ask [`Contexts::is_awaited`].

mod pages;
mod presence;
mod stream;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use canele_base::{Error, ErrorKind, Result};
use pages::Counters;
pub(crate) use pages::Pages;
pub use presence::Presence;
use stream::PER_THREAD;
pub(crate) use stream::is_in_stream_order;
pub use stream::{Stream, in_stream_order};

use crate::contexts::{ContextKey, Contexts};
use crate::driver::{self, Context, Driver, within};
use crate::{Gpu, finalized};

/// What a gate asks of a driver. Any thread may ask, with the engine unlocked.
pub(crate) trait Signals: Driver + Sync {
    /// The context of a stream of the program's. Needs none to be current, but for the legacy stream.
    fn context_of(&self, stream: driver::Stream) -> Result<Context>;
    /// Whether work that is given to `stream` would go into a graph.
    fn is_capturing(&self, stream: driver::Stream) -> Result<bool>;
    /// Queues a store to pinned memory, which the host sees after all that the stream did before. May wait for room.
    fn write(&self, stream: driver::Stream, address: u64, value: u64) -> Result<()>;
    /// Queues a wait until pinned memory holds `value` or more. May wait for room.
    fn wait(&self, stream: driver::Stream, address: u64, value: u64) -> Result<()>;
    /// Waits for all the current context's work.
    fn drain_context(&self);
}

/// The gate of one stream. Its marks have rising numbers, above what it has [reached](Self::reached) as it opens.
pub struct Gate {
    driver: Box<dyn Signals>,
    key: ContextKey,
    context: Context,
    stream: driver::Stream,
    counters: &'static Counters,
    address: u64,
}

/// Says that a stream may be waiting for this process, until it is dropped.
pub struct Awaited(#[expect(dead_code, reason = "it is counted")] Arc<()>);

impl Gate {
    /// Fails if a mark would go into a graph, which could be launched any number of times.
    pub fn refuse_capture(&self) -> Result<()> {
        if within(&*self.driver, self.context, || self.driver.is_capturing(self.stream))? {
            let message = "the stream is being captured into a graph, which cannot hold communication; \
                           end the capture first";
            return Err(Error::new(ErrorKind::Argument, message));
        }
        Ok(())
    }

    /// Has the stream tell when it has reached this point, and then, if it `waits`, stay until it is released.
    /// The caller must be [awaited](Gpu::be_awaited) until then.
    pub fn mark(&self, number: u64, waits: bool) -> Result<()> {
        let released = self.address + std::mem::offset_of!(Counters, released) as u64;
        within(&*self.driver, self.context, || {
            self.driver.write(self.stream, self.address, number)?;
            if waits { self.driver.wait(self.stream, released, number) } else { Ok(()) }
        })
    }

    /// The latest mark that the stream has reached.
    pub fn reached(&self) -> u64 {
        self.counters.reached.load(Ordering::Acquire)
    }

    /// Lets the stream past every mark up to `number`. The latest must be released before the gate is dropped.
    pub fn release(&self, number: u64) {
        self.counters.released.store(number, Ordering::Release);
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.counters.is_taken.store(false, Ordering::Release);
    }
}

impl Contexts {
    /// Whether a stream may be waiting at a gate, so that nothing must wait for a whole device.
    pub fn is_awaited(&self) -> bool {
        Arc::strong_count(&self.awaited) > 1
    }
}

impl Gpu {
    /// Makes a gate for a stream, and all else that its context will need. The first may wait for the whole device.
    pub fn open_gate(
        &mut self,
        Stream { vendor, handle: stream }: Stream,
        scratch_limit: u64,
    ) -> Result<Gate> {
        if stream == PER_THREAD {
            let message = "the per-thread stream is a different one on each thread; create a stream instead";
            return Err(Error::new(ErrorKind::Argument, message));
        }
        let contexts = &mut self.0.as_mut().ok_or_else(switched_off)?.contexts;
        contexts.choose(vendor)?;
        let driver = contexts.driver.signals().ok_or_else(switched_off)?;
        let context = driver.context_of(stream)?;
        let state = contexts.warm(context, scratch_limit)?;
        let (counters, address) = within(&*driver, context, || state.pages.take(&*driver))?;
        Ok(Gate { driver, key: state.key, context, stream, counters, address })
    }

    /// From now until the answer is dropped, no call waits for a whole device that has a gate. If no other
    /// answer lives, this first makes the calls that were put off, and so may itself wait.
    pub fn be_awaited(&mut self, gate: &Gate) -> Result<Awaited> {
        self.attend(gate);
        let contexts = &mut self.0.as_mut().ok_or_else(finalized)?.contexts;
        contexts.catch_up();
        Ok(Awaited(contexts.awaited.clone()))
    }

    /// Whether any [`Awaited`] lives.
    pub fn is_awaited(&self) -> bool {
        self.0.as_ref().is_some_and(|on| on.contexts.is_awaited())
    }

    /// Fails if the gate's context has met a fault or gone, so that its stream will go no further.
    pub fn check(&mut self, gate: &Gate) -> Result<()> {
        self.0.as_mut().ok_or_else(finalized)?.contexts.check(gate.key)
    }

    /// Lets this thread call the driver from now on while another captures a graph, even through a network's library.
    pub fn relax_capture(&self) {
        self.0.iter().for_each(|on| on.contexts.driver.relax_capture());
    }
}

fn switched_off() -> Error {
    let message = "a GPU stream needs GPU support, which is off; see NMAD_GPU_SUPPORT and `canele info`";
    Error::new(ErrorKind::Device, message)
}
