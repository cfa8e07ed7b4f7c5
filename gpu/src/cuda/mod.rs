//! NVIDIA's driver, from version 11.8 on.
//!
//! Only the survey calls `cuInit`: it costs time and memory, and leaves forked children unable to use
//! CUDA. Until the program calls it, every address is host memory.

mod signals;
mod survey;
mod table;

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::ops::Range;
use std::ptr::null_mut;

use canele_base::{MemoryKind, PciAddress, Result, Vendor};
use cudarc::driver::sys::{
    self, CUevent_flags, CUmemLocationType, CUmemorytype, CUpointer_attribute as Attribute, CUresult,
    CUstream_flags, CUstreamCaptureMode,
};

use crate::driver::{Allocation, Context, Driver, Event, Handle, Kernel, Module, Outside, Stream};
use crate::entries::{Code, call, geometry, output};
use crate::gates::Signals;
use crate::host;
use crate::sources::Source;
pub(crate) use survey::survey;
use table::{MemoryLocation, Table};

/// `CU_CTX_SYNC_MEMOPS`, which cudarc has only when built for CUDA 12.1 or later.
const CONTEXT_SYNC_MEMOPS: c_uint = 0x80;

/// Answers to a pointer query that say no more than "not mine": CUDA has not started, has ended,
/// or has no device.
const NOT_MINE: [Code; 6] = [
    CUresult::CUDA_ERROR_NOT_INITIALIZED as Code,
    CUresult::CUDA_ERROR_INVALID_VALUE as Code,
    CUresult::CUDA_ERROR_DEINITIALIZED as Code,
    CUresult::CUDA_ERROR_STUB_LIBRARY as Code,
    CUresult::CUDA_ERROR_NO_DEVICE as Code,
    CUresult::CUDA_ERROR_INVALID_CONTEXT as Code,
];

/// An open CUDA driver.
#[derive(Clone)]
pub(crate) struct Cuda(Table);

impl Cuda {
    /// Opens the driver called `name`, without starting it.
    pub fn open(name: &str) -> Result<Self> {
        let cuda = Self(Table::open(name)?);
        // The toolkit's stub refuses even this.
        cuda.version()?;
        Ok(cuda)
    }

    fn version(&self) -> Result<c_int> {
        // SAFETY: the driver writes one `int`.
        output(|version| unsafe { call!(self.0, cuDriverGetVersion(version)) })
    }

    fn device(&self, ordinal: c_int) -> Result<sys::CUdevice> {
        // SAFETY: the driver writes one handle.
        output(|device| unsafe { call!(self.0, cuDeviceGet(device, ordinal)) })
    }

    /// The device's primary context, if the program has made it active.
    fn primary(&self, device: sys::CUdevice) -> Result<Option<Context>> {
        let (mut flags, mut active, mut context) = (0, 0, Context::default());
        // SAFETY: each pointer is to a local of the right type. The context is active, so the program
        // holds a reference to it, and releasing ours leaves it so.
        unsafe {
            call!(self.0, cuDevicePrimaryCtxGetState(device, &mut flags, &mut active))?;
            if active == 0 {
                return Ok(None);
            }
            call!(self.0, cuDevicePrimaryCtxRetain(&mut context, device))?;
            call!(self.0, cuDevicePrimaryCtxRelease_v2(device))?;
        }
        Ok(Some(context))
    }

    /// This thread's context and its device.
    fn current(&self) -> Result<(Context, sys::CUdevice)> {
        // SAFETY: the driver writes one handle.
        let context = output(|context| unsafe { call!(self.0, cuCtxGetCurrent(context)) })?;
        // SAFETY: as above.
        Ok((context, output(|device| unsafe { call!(self.0, cuCtxGetDevice(device)) })?))
    }

    /// What a pointer query means that has failed, or found an allocation.
    #[inline(never)]
    fn interpret(&self, address: u64, code: Code, answers: &[u64; 7]) -> Result<Option<Allocation>> {
        if code != 0 {
            // A driver that failed to start, or has met a fault, must not stop host messages.
            let is_host = NOT_MINE.contains(&code) || host::is_readable(address);
            return if is_host { Ok(None) } else { Err(self.0.error("cuPointerGetAttributes", code)) };
        }

        let [memory_type, managed, device, context, id, start, len] = *answers;
        let context = (context != 0).then_some(Context(context as usize));
        let (kind, device) = if managed != 0 {
            (MemoryKind::Managed, device as c_int)
        } else if memory_type != CUmemorytype::CU_MEMORYTYPE_HOST as u64 {
            (MemoryKind::Device, device as c_int)
        } else if context.is_none()
            && let Some(device) = self.device_with_access(address)
        {
            (MemoryKind::Device, device)
        } else {
            (MemoryKind::Pinned, device as c_int)
        };
        Ok(Some(Allocation {
            vendor: Vendor::Cuda,
            kind,
            range: start..start.saturating_add(len),
            id,
            device,
            context,
        }))
    }

    /// The device that may use `address`, which lies in the host's memory yet has no context. Such
    /// memory comes from a pool or is mapped, and may be closed to the CPU.
    #[cold]
    fn device_with_access(&self, address: u64) -> Option<c_int> {
        let get_access = self.0.cuMemGetAccess?;
        // SAFETY: the driver writes one `int`.
        let devices = output(|count| unsafe { call!(self.0, cuDeviceGetCount(count)) }).ok()?;
        (0..devices).filter(|&id| self.context_on(id).is_some()).find(|&id| {
            let location =
                MemoryLocation { kind: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as c_int, id };
            let mut flags = 0;
            // SAFETY: both pointers are to locals of the right type.
            let code = unsafe { get_access(&mut flags, &location, address) };
            // Only mapped memory has an answer. A pool's is for the devices unless the CPU can read it.
            if code == 0 { flags != 0 } else { !host::is_readable(address) }
        })
    }

    fn exchange_capture_mode(&self, mut mode: c_int) -> c_int {
        if let Some(exchange) = self.0.cuThreadExchangeStreamCaptureMode {
            // SAFETY: the driver reads and writes one `int`.
            unsafe { exchange(&mut mode) };
        }
        mode
    }
}

impl Driver for Cuda {
    fn vendor(&self) -> Vendor {
        Vendor::Cuda
    }

    fn allocation(&self, address: u64) -> Result<Option<Allocation>> {
        let mut attributes = [
            Attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            Attribute::CU_POINTER_ATTRIBUTE_IS_MANAGED,
            Attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            Attribute::CU_POINTER_ATTRIBUTE_CONTEXT,
            Attribute::CU_POINTER_ATTRIBUTE_BUFFER_ID,
            Attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            Attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        ]
        .map(|attribute| attribute as c_int);
        // The driver writes from 1 to 8 bytes of each answer. Every host of CUDA is little-endian.
        let mut answers = [0_u64; 7];
        let mut places = answers.each_mut().map(|answer| (&raw mut *answer).cast::<c_void>());
        // SAFETY: there are as many places as attributes, and each has room for any of these.
        let code = unsafe {
            (self.0.cuPointerGetAttributes)(7, attributes.as_mut_ptr(), places.as_mut_ptr(), address)
        };
        let [memory_type, managed, ..] = answers;
        if code == 0 && memory_type == 0 && managed == 0 {
            return Ok(None);
        }
        self.interpret(address, code, &answers)
    }

    fn context_on(&self, ordinal: i32) -> Option<Context> {
        // Managed memory from a pool may belong to no device.
        let device = if ordinal < 0 { None } else { Some(self.device(ordinal).ok()?) };
        let primary = device.and_then(|device| self.primary(device).ok().flatten());
        primary.or_else(|| {
            let (context, its_device) = self.current().ok()?;
            device.is_none_or(|device| device == its_device).then_some(context)
        })
    }

    fn has_context(&self) -> bool {
        // SAFETY: the driver writes one handle.
        let context = output(|context| unsafe { call!(self.0, cuCtxGetCurrent(context)) });
        context.is_ok_and(|context| context != Context::default())
    }

    fn pci_address(&self) -> Option<PciAddress> {
        use sys::CUdevice_attribute::*;
        let (_, device) = self.current().ok()?;
        let [domain, bus, slot] = [
            CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID,
            CU_DEVICE_ATTRIBUTE_PCI_BUS_ID,
            CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID,
        ]
        .map(|attribute| {
            // SAFETY: the driver writes one `int`.
            output(|value| unsafe { call!(self.0, cuDeviceGetAttribute(value, attribute as c_int, device)) })
                .ok()
        });
        Some(PciAddress { domain: domain? as u32, bus: bus? as u8, device: slot? as u8, function: 0 })
    }

    fn context_id(&self, context: Context) -> Option<u64> {
        let mut id = 0;
        // SAFETY: the context is alive, and the driver writes one 64-bit number.
        (unsafe { self.0.cuCtxGetId?(context, &mut id) } == 0).then_some(id)
    }

    fn enter(&self, context: Context) -> Result<Outside> {
        // SAFETY: the driver writes one handle.
        let current = output(|current| unsafe { call!(self.0, cuCtxGetCurrent(current)) })?;
        let before = (current != context).then_some(current);
        if before.is_some() {
            // SAFETY: the handle came from the driver.
            unsafe { call!(self.0, cuCtxPushCurrent_v2(context)) }?;
        }
        let relaxed = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED as c_int;
        Ok(Outside { before, capture_mode: self.exchange_capture_mode(relaxed) })
    }

    fn leave(&self, Outside { before, capture_mode }: Outside) {
        self.exchange_capture_mode(capture_mode);
        if before.is_some() {
            // SAFETY: the driver writes one handle, and `enter` has pushed a context.
            unsafe { (self.0.cuCtxPopCurrent_v2)(&mut Context::default()) };
        }
    }

    fn relax_capture(&self) {
        self.exchange_capture_mode(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED as c_int);
    }

    fn signals(&self) -> Option<Box<dyn Signals>> {
        Some(Box::new(self.clone()))
    }

    fn synchronise_allocation(&self, address: u64) -> bool {
        let (yes, attribute): (c_uint, _) = (1, Attribute::CU_POINTER_ATTRIBUTE_SYNC_MEMOPS as c_int);
        // SAFETY: this attribute's value is an `unsigned int`.
        unsafe { (self.0.cuPointerSetAttribute)((&raw const yes).cast(), attribute, address) == 0 }
    }

    fn synchronise_context(&self) -> bool {
        let Some(set_flags) = self.0.cuCtxSetFlags else { return false };
        // SAFETY: the driver writes one `unsigned int`.
        let flags = output(|flags| unsafe { call!(self.0, cuCtxGetFlags(flags)) });
        let Ok(old) = flags else { return false };
        // Setting flags takes a lock that a waiting thread may hold, so it is done only if needed.
        // SAFETY: the call takes no pointer.
        old & CONTEXT_SYNC_MEMOPS != 0 || unsafe { set_flags(old | CONTEXT_SYNC_MEMOPS) } == 0
    }

    fn order_remote_writes(&self) {
        const CURRENT_CONTEXT: c_int = 0;
        const TO_OWNER: c_int = 100;
        if let Some(flush) = self.0.cuFlushGPUDirectRDMAWrites {
            // A device that does not support it orders the writes before any later launch.
            // SAFETY: the call takes no pointer.
            unsafe { flush(CURRENT_CONTEXT, TO_OWNER) };
        }
    }

    fn create_stream(&self) -> Result<Stream> {
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as c_uint;
        // SAFETY: the driver writes one handle.
        output(|stream| unsafe { call!(self.0, cuStreamCreate(stream, flags)) })
    }

    fn drain(&self, stream: Stream) {
        // SAFETY: the stream is the current context's. After an error nothing in it runs any more.
        unsafe { (self.0.cuStreamSynchronize)(stream) };
    }

    fn destroy_stream(&self, stream: Stream) {
        // SAFETY: the stream is the current context's.
        unsafe { (self.0.cuStreamDestroy_v2)(stream) };
    }

    fn create_event(&self) -> Result<Event> {
        let flags = CUevent_flags::CU_EVENT_DISABLE_TIMING as c_uint;
        // SAFETY: the driver writes one handle.
        output(|event| unsafe { call!(self.0, cuEventCreate(event, flags)) })
    }

    fn record(&self, event: Event, stream: Stream) -> Result<()> {
        // SAFETY: both are the current context's.
        unsafe { call!(self.0, cuEventRecord(event, stream)) }
    }

    fn has_passed(&self, event: Event) -> Result<bool> {
        const NOT_READY: Code = CUresult::CUDA_ERROR_NOT_READY as Code;
        // SAFETY: the event is the current context's.
        match unsafe { (self.0.cuEventQuery)(event) } {
            0 => Ok(true),
            NOT_READY => Ok(false),
            code => Err(self.0.error("cuEventQuery", code)),
        }
    }

    fn destroy_event(&self, event: Event) {
        // SAFETY: the event is the current context's.
        unsafe { (self.0.cuEventDestroy_v2)(event) };
    }

    fn load_module(&self, source: Source) -> Result<Module> {
        // SAFETY: the text ends with a NUL, and the driver writes one handle.
        output(|module| unsafe { call!(self.0, cuModuleLoadData(module, source.ptx().as_ptr().cast())) })
    }

    fn kernel(&self, module: Module, name: &CStr) -> Result<Kernel> {
        // SAFETY: the module is the current context's, and the driver writes one handle.
        output(|kernel| unsafe { call!(self.0, cuModuleGetFunction(kernel, module, name.as_ptr())) })
    }

    fn unload_module(&self, module: Module) {
        // SAFETY: the module is the current context's.
        unsafe { (self.0.cuModuleUnload)(module) };
    }

    fn allocate(&self, len: u64) -> Result<u64> {
        // SAFETY: the driver writes one address.
        output(|address| unsafe { call!(self.0, cuMemAlloc_v2(address, len as usize)) })
    }

    fn free(&self, address: u64) {
        // SAFETY: the address came from `allocate`.
        unsafe { (self.0.cuMemFree_v2)(address) };
    }

    fn export(&self, start: u64) -> Result<Handle> {
        let mut handle = bytemuck::Zeroable::zeroed();
        // SAFETY: the driver only looks `start` up, and writes 64 bytes.
        unsafe { call!(self.0, cuIpcGetMemHandle(&mut handle, start)) }.map(|()| handle)
    }

    fn import(&self, handle: Handle) -> Result<u64> {
        let flags = sys::CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS as c_uint;
        // SAFETY: the driver checks the handle, and writes one address.
        output(|start| unsafe { call!(self.0, cuIpcOpenMemHandle_v2(start, handle, flags)) })
    }

    fn close_import(&self, start: u64) {
        // SAFETY: the address came from `import`.
        unsafe { (self.0.cuIpcCloseMemHandle)(start) };
    }

    unsafe fn register(&self, host: Range<u64>) -> Result<()> {
        let (start, len) = (host.start as *mut c_void, (host.end - host.start) as usize);
        let flags = sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_DEVICEMAP;
        // SAFETY: the caller keeps the memory mapped.
        unsafe { call!(self.0, cuMemHostRegister_v2(start, len, flags)) }
    }

    fn device_address(&self, host: u64) -> Result<u64> {
        // SAFETY: the driver only looks `host` up, and writes one address.
        output(|address| unsafe {
            call!(self.0, cuMemHostGetDevicePointer_v2(address, host as *mut c_void, 0))
        })
    }

    fn unregister(&self, host: u64) {
        // SAFETY: the driver only looks `host` up.
        unsafe { (self.0.cuMemHostUnregister)(host as *mut c_void) };
    }

    unsafe fn copy(&self, to: u64, from: u64, len: u64, stream: Stream) -> Result<()> {
        // SAFETY: the caller vouches for both ranges.
        unsafe { call!(self.0, cuMemcpyAsync(to, from, len as usize, stream)) }
    }

    unsafe fn launch(&self, kernel: Kernel, args: &[u64], turns: u64, stream: Stream) -> Result<()> {
        let (blocks, threads) = geometry(turns);
        let mut parameters = [args.as_ptr().cast_mut().cast::<c_void>()];
        let parameters = parameters.as_mut_ptr();
        // SAFETY: the caller vouches for `args`, which the driver copies before it returns.
        unsafe {
            call!(
                self.0,
                cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, parameters, null_mut())
            )
        }
    }
}
