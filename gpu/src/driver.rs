//! What Canelé asks of a GPU vendor's driver.
//!
//! Streams, events, modules and memory belong to the context that was current when they were made.
//! They are used only while it is current ([`within`]), and die with it.

use std::ffi::CStr;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use canele_base::{Backing, MemoryKind, PciAddress, Result, Vendor};

use crate::gates::Signals;
use crate::sources::Source;

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[repr(transparent)]
        pub(crate) struct $name(pub usize);
    )*};
}

handles! {
    /// A context, or on HIP a device. The handle of a primary context outlives a reset; what it held does not.
    Context,
    /// A queue of work that waits for no other stream.
    Stream,
    /// A mark in a stream.
    Event,
    /// Loaded kernels.
    Module,
    /// One kernel of a module.
    Kernel,
}

/// Names an allocation to the other processes of this machine.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Handle([u64; 8]);

/// An allocation that the driver knows.
#[derive(Clone, Debug)]
pub(crate) struct Allocation {
    pub vendor: Vendor,
    /// Pinned, device or managed.
    pub kind: MemoryKind,
    /// Its addresses. For mapped memory, all that were reserved on CUDA, and one segment on HIP.
    pub range: Range<u64>,
    /// A number that no other allocation of this process has or will have.
    pub id: u64,
    /// The ordinal of its device.
    pub device: i32,
    /// Absent for memory that is known to be from a pool, or mapped by the virtual-memory calls.
    pub context: Option<Context>,
}

impl Allocation {
    /// What a network may register. Memory of a pool, or mapped piece by piece, can lose pages and keep its id.
    pub fn backing(&self) -> Option<Backing> {
        let &Self { vendor, kind, range: Range { start, end }, id, device, context } = self;
        let backing =
            Backing::Device { start: start as usize, len: (end - start) as usize, id, device, vendor };
        (kind == MemoryKind::Device && context.is_some()).then_some(backing)
    }
}

/// What a thread had before it entered a context.
pub(crate) struct Outside {
    /// Its context, unless that is the one that it entered.
    pub before: Option<Context>,
    pub capture_mode: i32,
}

/// One vendor's driver. No call waits for a stream unless it says so.
pub(crate) trait Driver: Send {
    fn vendor(&self) -> Vendor;
    /// Whether its library is in this process. Until it is, only the calls that need no context may be made.
    fn is_loaded(&self) -> bool {
        true
    }
    /// The allocation at `address`, if any. Needs no context, and does not start the driver.
    fn allocation(&self, address: u64) -> Result<Option<Allocation>>;
    /// A context that the program already has on `device`.
    fn context_on(&self, device: i32) -> Option<Context>;
    /// Whether this thread has a current context.
    fn has_context(&self) -> bool;
    /// Where the device of that context is plugged in. It neither starts the driver nor makes a context.
    fn pci_address(&self) -> Option<PciAddress>;
    /// A number that changes when a live context is reset, if the driver keeps one.
    fn context_id(&self, context: Context) -> Option<u64>;
    /// Makes `context` current, and lets this thread work while another captures a graph.
    fn enter(&self, context: Context) -> Result<Outside>;
    /// Undoes `enter`.
    fn leave(&self, outside: Outside);
    /// Lets this thread work while another captures a graph, for good.
    fn relax_capture(&self) {}
    /// The same driver, for the program's own streams, if it has any.
    fn signals(&self) -> Option<Box<dyn Signals>> {
        None
    }

    /// Makes the program's synchronous copies to this allocation end before they return.
    /// Tells whether it can be done.
    fn synchronise_allocation(&self, address: u64) -> bool;
    /// The same for all memory of the current context. May wait for the whole device.
    fn synchronise_context(&self) -> bool;

    /// Waits until what a network has written to the current context's device is visible to its kernels.
    fn order_remote_writes(&self);

    fn create_stream(&self) -> Result<Stream>;
    /// Waits for all work in `stream`.
    fn drain(&self, stream: Stream);
    fn destroy_stream(&self, stream: Stream);

    fn create_event(&self) -> Result<Event>;
    fn record(&self, event: Event, stream: Stream) -> Result<()>;
    /// Whether the work before `event` has ended.
    fn has_passed(&self, event: Event) -> Result<bool>;
    fn destroy_event(&self, event: Event);

    /// Loads some of Canelé's kernels. May wait for the whole device.
    fn load_module(&self, source: Source) -> Result<Module>;
    fn kernel(&self, module: Module, name: &CStr) -> Result<Kernel>;
    fn unload_module(&self, module: Module);

    fn allocate(&self, len: u64) -> Result<u64>;
    /// May wait for the whole device.
    fn free(&self, address: u64);

    /// The handle of the allocation that begins at `start`, which has a [backing](Allocation::backing).
    fn export(&self, start: u64) -> Result<Handle>;
    /// Maps another process's allocation, and returns its start.
    fn import(&self, handle: Handle) -> Result<u64>;
    /// Waits for the whole device.
    fn close_import(&self, start: u64);

    /// Pins host memory for every context, until the current one dies.
    ///
    /// # Safety
    /// The memory must stay mapped until it is unregistered.
    unsafe fn register(&self, host: Range<u64>) -> Result<()>;
    /// The address by which kernels of the current context reach `host`, while it is pinned.
    fn device_address(&self, host: u64) -> Result<u64>;
    fn unregister(&self, host: u64);

    /// Queues a copy between device memory and pinned or other device memory, each within one allocation.
    ///
    /// # Safety
    /// Both ranges must be valid, and left alone, until the copy ends.
    unsafe fn copy(&self, to: u64, from: u64, len: u64, stream: Stream) -> Result<()>;
    /// Queues a kernel whose loop has `turns` turns.
    ///
    /// # Safety
    /// `args` must be the kernel's parameter, and describe memory that is valid until it ends.
    unsafe fn launch(&self, kernel: Kernel, args: &[u64], turns: u64, stream: Stream) -> Result<()>;
}

/// Runs `work` with `context` current, and leaves the thread as it was found.
pub(crate) fn within<T>(
    driver: &dyn Driver,
    context: Context,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let outside = driver.enter(context)?;
    let result = work();
    driver.leave(outside);
    result
}
