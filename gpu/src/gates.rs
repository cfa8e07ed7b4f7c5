//! Lets one of the program's streams tell the host where it is, and wait for the host.
//!
//! A gate is two counters in pinned memory: the stream writes one, and waits on the other. So the host needs no call
//! of the driver to learn of an arrival or to let the stream go, and no callback blocks the driver's thread.
//!
//! While a stream may wait at a gate, a call that waits for the whole device would never return. Those that can be
//! made beforehand are made as the gate opens; the others ask [`Contexts::is_awaited`].

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use canele_base::{Error, ErrorKind, Result};
use memmap2::{Advice, MmapMut};

use crate::contexts::{ContextKey, Contexts, find};
use crate::driver::{self, Context, Driver, Outside, within};
use crate::{Gpu, Vendor, finalized};

/// One of the program's own GPU streams.
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    vendor: Vendor,
    handle: driver::Stream,
}

/// Both vendors' name for whichever stream is the calling thread's own.
const PER_THREAD: driver::Stream = driver::Stream(2);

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

/// A page of these is never unmapped, since a stream may read it at any later time. The counters only rise, so
/// another stream can have it meanwhile.
#[repr(C)]
struct Counters {
    reached: AtomicU64,
    released: AtomicU64,
    is_taken: AtomicBool,
}

/// Counters, and their address for the device.
type Page = (&'static Counters, u64);

/// Those of one context.
#[derive(Default)]
pub(crate) struct Pages(Vec<Page>);

impl Pages {
    /// One that no stream will write again, or else a new one, pinned in the current context.
    fn take(&mut self, driver: &dyn Driver) -> Result<Page> {
        let is_idle = |(Counters { reached, released, is_taken }, _): &Page| {
            !is_taken.load(Ordering::Acquire)
                && reached.load(Ordering::Acquire) == released.load(Ordering::Acquire)
        };
        let page = self.0.iter().copied().find(is_idle).map_or_else(|| self.grow(driver), Ok)?;
        page.0.is_taken.store(true, Ordering::Relaxed);
        Ok(page)
    }

    fn grow(&mut self, driver: &dyn Driver) -> Result<Page> {
        let mut map = MmapMut::map_anon(size_of::<Counters>()).map_err(|cause| {
            Error::new(ErrorKind::Resource, format!("cannot map a page for a stream: {cause}"))
        })?;
        // After a fork, copy-on-write could leave the device with the child's page.
        let _ = map.advise(Advice::DontFork);
        let start = map.as_mut_ptr() as u64;
        // SAFETY: the page stays mapped for ever, unless it is unregistered first.
        unsafe { driver.register(start..start + map.len() as u64) }?;
        let address = driver.device_address(start).inspect_err(|_| driver.unregister(start))?;
        std::mem::forget(map);
        // SAFETY: the page is aligned, zeroed and never unmapped.
        let page = (unsafe { &*(start as *const Counters) }, address);
        self.0.push(page);
        Ok(page)
    }

    /// Unpins them in the current context, once its streams have gone past their last wait.
    pub fn close(&self, driver: &dyn Driver) {
        if !self.0.is_empty() {
            driver.signals().iter().for_each(|signals| signals.drain_context());
        }
        self.0.iter().for_each(|&(counters, _)| driver.unregister(&raw const *counters as u64));
    }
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

/// The context that a thread of Canelé's has entered to [follow](Gpu::follow) the gates, and what it had before.
#[derive(Default)]
pub struct Presence {
    key: Option<ContextKey>,
    outside: Option<Outside>,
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

    /// Makes the gate's context the one to [follow](Self::follow).
    pub fn attend(&mut self, gate: &Gate) {
        self.0.iter_mut().for_each(|on| on.contexts.attended = Some(gate.key));
    }

    /// Has this thread stay in the context that was last attended, until it [withdraws](Self::withdraw). With none
    /// current, a network's library that calls the GPU's runtime would make a context on the first device.
    pub fn follow(&mut self, presence: &mut Presence) {
        let attended = self.0.as_ref().and_then(|on| on.contexts.attended);
        if attended == presence.key {
            return;
        }
        self.withdraw(std::mem::take(presence));
        let (Some(on), Some(key)) = (&mut self.0, attended) else { return };
        let driver = &*on.contexts.driver;
        let state = find(&mut on.contexts.states, key).ok().filter(|state| state.is_alive(driver));
        *presence =
            Presence { key: attended, outside: state.and_then(|state| driver.enter(state.context).ok()) };
    }

    /// Leaves the context that this thread has followed.
    pub fn withdraw(&self, presence: Presence) {
        if let (Some(on), Some(outside)) = (&self.0, presence.outside) {
            on.contexts.driver.leave(outside);
        }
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
