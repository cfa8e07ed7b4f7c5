//! A driver that fails on request, and that lets the ranks of a simulation share one process.
//!
//! It stands before a CUDA driver. A process can neither map its own allocations nor pin a page twice, so this does
//! both in name only. It keeps a ledger of what has been made, by which a leak shows.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use canele_base::{Error, ErrorKind, PciAddress, Result, Settings, Vendor};

use crate::driver::{Allocation, Context, Driver, Event, Handle, Kernel, Module, Outside, Stream};
use crate::sources::Source;
use crate::{Gpu, vendors};

/// What may befall a call of the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// No memory, stream or event is to be had.
    Allocation,
    /// Kernels do not load.
    Module,
    /// Host memory is not pinned.
    Registration,
    /// An allocation is not exported, or not opened.
    Sharing,
    /// A copy, a kernel or an event fails.
    Work,
    /// An event has not passed yet.
    Delay,
}

/// The driver of one simulated machine.
pub struct Fickle {
    strikes: Box<dyn Fn(Mishap) -> bool + Send + Sync>,
    ledger: Mutex<Ledger>,
}

/// How many users each thing has, by its kind and its handle or address.
type Ledger = BTreeMap<(&'static str, u64), usize>;

impl Fickle {
    /// One that asks at each call whether a mishap `strikes`. The text of its errors names the mishap.
    pub fn new(strikes: impl Fn(Mishap) -> bool + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { strikes: Box::new(strikes), ledger: Mutex::default() })
    }

    /// A rank's use of it, and so of the CUDA driver that the settings name.
    pub fn gpu(self: &Arc<Self>, settings: &Settings) -> Result<Gpu> {
        let real = vendors::open(Vendor::Cuda, settings)?;
        Ok(Gpu::on(Box::new(Client { real, machine: self.clone() }), None, settings))
    }

    /// The kind of each thing that has been made and not given back.
    pub fn holdings(&self) -> Vec<&'static str> {
        self.ledger().keys().map(|&(kind, _)| kind).collect()
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Client {
    real: Box<dyn Driver>,
    machine: Arc<Fickle>,
}

impl Client {
    fn risk(&self, mishap: Mishap) -> Result<()> {
        if (self.machine.strikes)(mishap) {
            return Err(Error::new(ErrorKind::Device, format!("a simulated mishap: {mishap:?}")));
        }
        Ok(())
    }

    /// Notes a user of a thing, and tells whether it is the first.
    fn hold(&self, kind: &'static str, name: u64) -> bool {
        *self.machine.ledger().entry((kind, name)).and_modify(|users| *users += 1).or_insert(1) == 1
    }

    /// Notes that one has gone, and tells whether it was the last.
    fn let_go(&self, kind: &'static str, name: u64) -> bool {
        let mut ledger = self.machine.ledger();
        let users = ledger.remove(&(kind, name)).unwrap_or_else(|| panic!("{kind} was given back twice"));
        ledger.extend((users > 1).then_some(((kind, name), users - 1)));
        users == 1
    }
}

impl Driver for Client {
    fn vendor(&self) -> Vendor {
        self.real.vendor()
    }

    fn allocation(&self, address: u64) -> Result<Option<Allocation>> {
        self.real.allocation(address)
    }

    fn context_on(&self, device: i32) -> Option<Context> {
        self.real.context_on(device)
    }

    fn has_context(&self) -> bool {
        self.real.has_context()
    }

    fn pci_address(&self) -> Option<PciAddress> {
        self.real.pci_address()
    }

    fn context_id(&self, context: Context) -> Option<u64> {
        self.real.context_id(context)
    }

    fn enter(&self, context: Context) -> Result<Outside> {
        self.real.enter(context)
    }

    fn leave(&self, outside: Outside) {
        self.real.leave(outside);
    }

    fn synchronise_allocation(&self, address: u64) -> bool {
        self.real.synchronise_allocation(address)
    }

    fn synchronise_context(&self) -> bool {
        self.real.synchronise_context()
    }

    fn order_remote_writes(&self) {
        self.real.order_remote_writes();
    }

    fn create_stream(&self) -> Result<Stream> {
        self.risk(Mishap::Allocation)?;
        self.real.create_stream().inspect(|stream| _ = self.hold("a stream", stream.0 as u64))
    }

    fn drain(&self, stream: Stream) {
        self.real.drain(stream);
    }

    fn destroy_stream(&self, stream: Stream) {
        self.let_go("a stream", stream.0 as u64);
        self.real.destroy_stream(stream);
    }

    fn create_event(&self) -> Result<Event> {
        self.risk(Mishap::Allocation)?;
        self.real.create_event().inspect(|event| _ = self.hold("an event", event.0 as u64))
    }

    fn record(&self, event: Event, stream: Stream) -> Result<()> {
        self.risk(Mishap::Work)?;
        self.real.record(event, stream)
    }

    fn has_passed(&self, event: Event) -> Result<bool> {
        self.risk(Mishap::Work)?;
        Ok(!(self.machine.strikes)(Mishap::Delay) && self.real.has_passed(event)?)
    }

    fn destroy_event(&self, event: Event) {
        self.let_go("an event", event.0 as u64);
        self.real.destroy_event(event);
    }

    fn load_module(&self, source: Source) -> Result<Module> {
        self.risk(Mishap::Module)?;
        self.real.load_module(source).inspect(|module| _ = self.hold("a module", module.0 as u64))
    }

    fn kernel(&self, module: Module, name: &CStr) -> Result<Kernel> {
        self.real.kernel(module, name)
    }

    fn unload_module(&self, module: Module) {
        self.let_go("a module", module.0 as u64);
        self.real.unload_module(module);
    }

    fn allocate(&self, len: u64) -> Result<u64> {
        self.risk(Mishap::Allocation)?;
        self.real.allocate(len).inspect(|&address| _ = self.hold("an allocation", address))
    }

    fn free(&self, address: u64) {
        self.let_go("an allocation", address);
        self.real.free(address);
    }

    fn export(&self, start: u64) -> Result<Handle> {
        self.risk(Mishap::Sharing).map(|()| bytemuck::cast([start; 8]))
    }

    fn import(&self, handle: Handle) -> Result<u64> {
        self.risk(Mishap::Sharing)?;
        let [start, ..]: [u64; 8] = bytemuck::cast(handle);
        self.hold("a mapping", start);
        Ok(start)
    }

    fn close_import(&self, start: u64) {
        self.let_go("a mapping", start);
    }

    unsafe fn register(&self, host: Range<u64>) -> Result<()> {
        self.risk(Mishap::Registration)?;
        let start = host.start;
        if self.hold("a registration", start) {
            // SAFETY: the contract is the same, and the memory stays until its last user has let go.
            unsafe { self.real.register(host) }.inspect_err(|_| _ = self.let_go("a registration", start))?;
        }
        Ok(())
    }

    fn device_address(&self, host: u64) -> Result<u64> {
        self.real.device_address(host)
    }

    fn unregister(&self, host: u64) {
        if self.let_go("a registration", host) {
            self.real.unregister(host);
        }
    }

    unsafe fn copy(&self, to: u64, from: u64, len: u64, stream: Stream) -> Result<()> {
        self.risk(Mishap::Work)?;
        // SAFETY: the contract is the same.
        unsafe { self.real.copy(to, from, len, stream) }
    }

    unsafe fn launch(&self, kernel: Kernel, args: &[u64], turns: u64, stream: Stream) -> Result<()> {
        self.risk(Mishap::Work)?;
        // SAFETY: the contract is the same.
        unsafe { self.real.launch(kernel, args, turns, stream) }
    }
}
