//! AMD's runtime, HIP, from ROCm 5.2 on.
//!
//! Any call starts the runtime, which takes time and fixes the devices that the process sees. So only the survey
//! calls it before the program has, and until then every address is host memory.
//!
//! HIP has no contexts: a thread has a current device, which stands in for one. Nothing numbers a device's resets,
//! but a reset frees its memory, and so the [witness](crate::contexts) tells.

mod compiler;
#[cfg(test)]
mod genuine;
mod library;
mod pointers;
mod signals;
mod survey;
mod table;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::{CStr, c_int, c_uint, c_void};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, PoisonError};

use canele_base::{PciAddress, Result, Settings, Vendor, VendorLibrary};

use crate::driver::{Allocation, Context, Driver, Event, Handle, Kernel, Module, Outside, Stream};
use crate::entries::{call, geometry, output};
use crate::gates::Signals;
use crate::sources::Source;
use compiler::Compiler;
use library::{Runtime, Watch};
use pointers::Pointers;
pub(crate) use survey::survey;
use table::*;

/// HIP shares a few hardware queues among all streams of one priority. At this one, the highest, ours do not
/// queue behind an ordinary stream's kernel that awaits a message.
const PRIORITY: c_int = -1;

/// The program's HIP runtime, once it has one.
#[derive(Clone)]
pub(crate) struct Hip(Arc<Shared>);

/// A source, and the architecture that it is compiled for.
type Build = (Source, Option<String>);

struct Shared {
    watch: Watch,
    pointers: Pointers,
    compiled: Mutex<HashMap<Build, Vec<u8>>>,
}

impl Hip {
    /// Loads and starts nothing. The error says why no HIP memory is to be expected.
    pub fn expect(settings: &Settings) -> Result<Self> {
        let watch = Watch::new(settings)?;
        Ok(Self(Arc::new(Shared { watch, pointers: Pointers::default(), compiled: Mutex::default() })))
    }

    /// The entry points, if the program has loaded and started the runtime.
    #[inline]
    fn running(&self) -> Option<&Table> {
        self.0.watch.runtime().map(|runtime| &runtime.table).filter(|table| table.is_running())
    }

    fn runtime(&self) -> &Runtime {
        self.0.watch.runtime().expect("a vendor is chosen only once its library is loaded")
    }

    fn table(&self) -> &Table {
        &self.runtime().table
    }

    fn exchange_capture_mode(&self, mut mode: c_uint) -> c_uint {
        // SAFETY: the runtime reads and writes one mode.
        let _ = unsafe { call!(self.table(), hipThreadExchangeStreamCaptureMode(&mut mode)) };
        mode
    }
}

impl Runtime {
    fn version(&self) -> Result<Version> {
        // SAFETY: the runtime writes one `int`.
        output(|version| unsafe { call!(self.table, hipRuntimeGetVersion(version)) })
    }

    /// This thread's device.
    fn device(&self) -> Result<c_int> {
        // SAFETY: the runtime writes one `int`.
        output(|device| unsafe { call!(self.table, hipGetDevice(device)) })
    }
}

fn context_of(device: c_int) -> Context {
    Context(device as usize + 1)
}

fn device_of(context: Context) -> c_int {
    context.0 as c_int - 1
}

/// The HIP runtime, for a tool that is its own program: the one that is loaded, or else an installed one.
pub fn open_hip(settings: &Settings) -> Result<VendorLibrary> {
    Runtime::open(settings).map(|runtime| runtime.library)
}

/// The file that [`open_hip`] opens.
pub fn path_of_hip(settings: &Settings) -> Result<String> {
    Runtime::open(settings).map(|runtime| runtime.path)
}

/// Compiles a tool's own kernels for this thread's device, as Canelé's are compiled.
pub fn compile_for_hip(settings: &Settings, source: &CStr) -> Result<Vec<u8>> {
    let runtime = Runtime::open(settings)?;
    Compiler::of(&runtime)?.compile(source, runtime.current_architecture()?.as_deref())
}

impl Driver for Hip {
    fn vendor(&self) -> Vendor {
        Vendor::Hip
    }

    fn is_loaded(&self) -> bool {
        self.0.watch.runtime().is_some()
    }

    fn allocation(&self, address: u64) -> Result<Option<Allocation>> {
        self.running().map_or(Ok(None), |table| self.0.pointers.allocation(table, address))
    }

    fn context_on(&self, device: i32) -> Option<Context> {
        if device < 0 { self.runtime().device().ok().map(context_of) } else { Some(context_of(device)) }
    }

    fn has_context(&self) -> bool {
        self.running().is_some()
    }

    fn pci_address(&self) -> Option<PciAddress> {
        let (table, mut text) = (self.running()?, [0_u8; 32]);
        let device = self.runtime().device().ok()?;
        // SAFETY: the runtime writes one `int`.
        let count = output(|count| unsafe { call!(table, hipGetDeviceCount(count)) }).ok()?;
        // A thread that has yet to choose has device 0 too.
        if device == 0 && count > 1 {
            return None;
        }
        // SAFETY: the runtime writes at most 31 bytes, so the last one stays NUL.
        unsafe { call!(table, hipDeviceGetPCIBusId(text.as_mut_ptr().cast(), 31, device)) }.ok()?;
        PciAddress::parse(CStr::from_bytes_until_nul(&text).ok()?.to_str().ok()?)
    }

    fn context_id(&self, _: Context) -> Option<u64> {
        None
    }

    fn enter(&self, context: Context) -> Result<Outside> {
        let before = Some(context_of(self.runtime().device()?)).filter(|&before| before != context);
        if before.is_some() {
            // SAFETY: the call takes no pointer.
            unsafe { call!(self.table(), hipSetDevice(device_of(context))) }?;
        }
        Ok(Outside { before, capture_mode: self.exchange_capture_mode(hipStreamCaptureModeRelaxed) as i32 })
    }

    fn leave(&self, Outside { before, capture_mode }: Outside) {
        self.exchange_capture_mode(capture_mode as c_uint);
        if let Some(before) = before {
            // SAFETY: the call takes no pointer.
            let _ = unsafe { call!(self.table(), hipSetDevice(device_of(before))) };
        }
    }

    fn relax_capture(&self) {
        if self.running().is_some() {
            self.exchange_capture_mode(hipStreamCaptureModeRelaxed);
        }
    }

    fn signals(&self) -> Option<Box<dyn Signals>> {
        Some(Box::new(self.clone()))
    }

    /// This covers `hipMemset`, and a copy on the device only if its other end has been seen too.
    fn synchronise_allocation(&self, address: u64) -> bool {
        let (table, yes): (_, c_uint) = (self.table(), 1);
        let Some(set) = table.hipPointerSetAttribute else { return false };
        // SAFETY: this attribute's value is an `unsigned int`.
        let code = unsafe { set((&raw const yes).cast(), HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS, address) };
        table.check("hipPointerSetAttribute", code).is_ok()
    }

    fn synchronise_context(&self) -> bool {
        false
    }

    /// HIP has no call for it, and promises that a kernel sees what was written before its launch.
    fn order_remote_writes(&self) {}

    fn create_stream(&self) -> Result<Stream> {
        // SAFETY: the runtime writes one handle.
        output(|stream| unsafe {
            call!(self.table(), hipStreamCreateWithPriority(stream, hipStreamNonBlocking, PRIORITY))
        })
    }

    fn drain(&self, stream: Stream) {
        // SAFETY: the stream is the current device's. After an error nothing in it runs any more.
        let _ = unsafe { call!(self.table(), hipStreamSynchronize(stream)) };
    }

    fn destroy_stream(&self, stream: Stream) {
        // SAFETY: the stream is the current device's.
        let _ = unsafe { call!(self.table(), hipStreamDestroy(stream)) };
    }

    fn create_event(&self) -> Result<Event> {
        // What the work before it has written must reach the host and other devices, not just this one.
        let flags = hipEventDisableTiming | hipEventReleaseToSystem;
        // SAFETY: the runtime writes one handle.
        output(|event| unsafe { call!(self.table(), hipEventCreateWithFlags(event, flags)) })
    }

    fn record(&self, event: Event, stream: Stream) -> Result<()> {
        // SAFETY: both are the current device's.
        unsafe { call!(self.table(), hipEventRecord(event, stream)) }
    }

    fn has_passed(&self, event: Event) -> Result<bool> {
        // SAFETY: the event is the current device's.
        match unsafe { (self.table().hipEventQuery)(event) } {
            0 => Ok(true),
            // ROCm 7 does not keep this as the last error. In 5 and 6, `leave` replaces it with its own success.
            code if code == hipErrorNotReady => Ok(false),
            code => Err(self.table().error("hipEventQuery", code)),
        }
    }

    fn destroy_event(&self, event: Event) {
        // SAFETY: the event is the current device's.
        let _ = unsafe { call!(self.table(), hipEventDestroy(event)) };
    }

    fn load_module(&self, source: Source) -> Result<Module> {
        let (runtime, mut compiled) =
            (self.runtime(), self.0.compiled.lock().unwrap_or_else(PoisonError::into_inner));
        let code = match compiled.entry((source, runtime.current_architecture()?)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let code = Compiler::of(runtime)?.compile(source.text(), new.key().1.as_deref())?;
                new.insert(code)
            }
        };
        // SAFETY: the code is hipRTC's, and outlives the module. The runtime writes one handle.
        output(|module| unsafe { call!(runtime.table, hipModuleLoadData(module, code.as_ptr().cast())) })
    }

    fn kernel(&self, module: Module, name: &CStr) -> Result<Kernel> {
        // SAFETY: the module is the current device's, and the runtime writes one handle.
        output(|kernel| unsafe { call!(self.table(), hipModuleGetFunction(kernel, module, name.as_ptr())) })
    }

    fn unload_module(&self, module: Module) {
        // SAFETY: the module is the current device's.
        let _ = unsafe { call!(self.table(), hipModuleUnload(module)) };
    }

    fn allocate(&self, len: u64) -> Result<u64> {
        // SAFETY: the runtime writes one address.
        output(|address| unsafe { call!(self.table(), hipMalloc(address, len as usize)) })
    }

    fn free(&self, address: u64) {
        // SAFETY: the address came from `allocate`.
        let _ = unsafe { call!(self.table(), hipFree(address)) };
    }

    fn export(&self, start: u64) -> Result<Handle> {
        let mut handle = bytemuck::Zeroable::zeroed();
        // SAFETY: the runtime only looks `start` up, and writes 64 bytes.
        unsafe { call!(self.table(), hipIpcGetMemHandle(&mut handle, start)) }.map(|()| handle)
    }

    fn import(&self, handle: Handle) -> Result<u64> {
        // SAFETY: the runtime checks the handle, and writes one address.
        let open =
            |flags| output(|start| unsafe { call!(self.table(), hipIpcOpenMemHandle(start, handle, flags)) });
        let (&first, others) =
            self.runtime().version()?.import_flags().split_first().expect("there is a flag");
        others.iter().fold(open(first), |outcome, &flags| outcome.or_else(|_| open(flags)))
    }

    fn close_import(&self, start: u64) {
        // SAFETY: the address came from `import`.
        let _ = unsafe { call!(self.table(), hipIpcCloseMemHandle(start)) };
    }

    unsafe fn register(&self, host: Range<u64>) -> Result<()> {
        let (len, flags) =
            ((host.end - host.start) as usize, hipHostRegisterPortable | hipHostRegisterMapped);
        // SAFETY: the caller keeps the memory mapped.
        unsafe { call!(self.table(), hipHostRegister(host.start, len, flags)) }
    }

    fn device_address(&self, host: u64) -> Result<u64> {
        // SAFETY: the runtime only looks `host` up, and writes one address.
        output(|address| unsafe { call!(self.table(), hipHostGetDevicePointer(address, host, 0)) })
    }

    fn unregister(&self, host: u64) {
        // SAFETY: the runtime only looks `host` up.
        let _ = unsafe { call!(self.table(), hipHostUnregister(host)) };
    }

    unsafe fn copy(&self, to: u64, from: u64, len: u64, stream: Stream) -> Result<()> {
        // SAFETY: the caller vouches for both ranges.
        unsafe { call!(self.table(), hipMemcpyAsync(to, from, len as usize, hipMemcpyDefault, stream)) }
    }

    unsafe fn launch(&self, kernel: Kernel, args: &[u64], turns: u64, stream: Stream) -> Result<()> {
        let (blocks, threads) = geometry(turns);
        let mut parameters = [args.as_ptr().cast_mut().cast::<c_void>()];
        let parameters = parameters.as_mut_ptr();
        // SAFETY: the caller vouches for `args`, which the runtime copies before it returns.
        unsafe {
            call!(
                self.table(),
                hipModuleLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, parameters, null_mut())
            )
        }
    }
}
