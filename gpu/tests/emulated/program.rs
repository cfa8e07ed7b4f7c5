//! What a program does with CUDA or HIP: contexts, and memory of each kind.

use std::mem::zeroed;
use std::ptr::null_mut;

use canele_base::MemoryKind;
use cudarc::driver::sys;

use crate::emulator::Face;

/// Calls the driver, which must succeed.
macro_rules! cu {
    ($name:ident($($argument:expr),*)) => {
        // SAFETY: the emulator checks each handle and device address, and host pointers are to live values.
        unsafe { cudarc::driver::sys::$name($($argument),*) }.result().expect(stringify!($name))
    };
}
pub(crate) use cu;

/// The same for HIP. Each argument must have the size of its parameter.
macro_rules! hip {
    ($name:ident($($argument:expr),*)) => {{
        // SAFETY: as for `cu`.
        let call: extern "C" fn($(hip!(@type $argument)),*) -> i32 = unsafe { crate::emulator::function(stringify!($name)) };
        assert_eq!(call($($argument),*), 0, stringify!($name));
    }};
    (@type $argument:expr) => { _ };
}
pub(crate) use hip;

pub fn is_hip() -> bool {
    Face::present() != Face::Cuda
}

/// The unit of the virtual-memory calls.
const GRANULE: usize = 2 << 20;

/// Starts the driver, and makes `device` this thread's.
pub fn use_device(device: i32) {
    if is_hip() {
        return hip!(hipSetDevice(device));
    }
    let mut context = null_mut();
    cu!(cuInit(0));
    cu!(cuDevicePrimaryCtxRetain(&mut context, device));
    cu!(cuCtxSetCurrent(context));
}

/// This thread's context, or on HIP its device. A new thread has 0.
pub fn current_context() -> usize {
    let mut context = 0_usize;
    if is_hip() {
        hip!(hipGetDevice(&raw mut context));
    } else {
        cu!(cuCtxGetCurrent((&raw mut context).cast()));
    }
    context
}

pub fn reset_device(device: i32) {
    if is_hip() {
        use_device(device);
        hip!(hipDeviceReset());
    } else {
        cu!(cuDevicePrimaryCtxReset_v2(device));
    }
}

/// Pins host memory, or with no length unpins it.
pub fn register(start: *mut u8, len: Option<usize>) {
    match (is_hip(), len) {
        (true, Some(len)) => hip!(hipHostRegister(start, len, 0)),
        (true, None) => hip!(hipHostUnregister(start)),
        (false, Some(len)) => cu!(cuMemHostRegister_v2(start.cast(), len, 0)),
        (false, None) => cu!(cuMemHostUnregister(start.cast())),
    }
}

/// A copy that the vendor calls synchronous.
pub fn copy(to: u64, from: u64, len: usize) {
    const BY_THE_ADDRESSES: i32 = 4;
    if is_hip() { hip!(hipMemcpy(to, from, len, BY_THE_ADDRESSES)) } else { cu!(cuMemcpy(to, from, len)) }
}

/// The ways to come by memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Heap,
    Pinned,
    Device,
    Managed,
    Pool,
    /// Mapped in segments of one granule each.
    Mapped,
}

impl Source {
    pub const ON_DEVICE: [Self; 4] = [Self::Device, Self::Managed, Self::Pool, Self::Mapped];

    pub fn kind(self) -> MemoryKind {
        match self {
            Self::Heap => MemoryKind::Host,
            Self::Pinned => MemoryKind::Pinned,
            Self::Managed => MemoryKind::Managed,
            Self::Device | Self::Pool | Self::Mapped => MemoryKind::Device,
        }
    }
}

/// An allocation, which lasts until [`free`](Self::free) or the end of its context.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    pub address: u64,
    pub len: usize,
}

impl Memory {
    /// A copy of `bytes`, made in the current context.
    pub fn new(source: Source, bytes: &[u8]) -> Self {
        let (mut address, len) = (0, bytes.len());
        match source {
            Source::Heap => address = vec![0_u8; len].leak().as_mut_ptr() as u64,
            Source::Pinned if is_hip() => hip!(hipHostMalloc(&raw mut address, len, 0)),
            Source::Device if is_hip() => hip!(hipMalloc(&raw mut address, len)),
            Source::Managed if is_hip() => hip!(hipMallocManaged(&raw mut address, len, 1)),
            Source::Pool if is_hip() => hip!(hipMallocAsync(&raw mut address, len, 0_usize)),
            Source::Mapped if is_hip() => address = map_on_hip(len.next_multiple_of(GRANULE)),
            Source::Pinned => cu!(cuMemAllocHost_v2((&raw mut address).cast(), len)),
            Source::Device => cu!(cuMemAlloc_v2(&mut address, len)),
            Source::Managed => {
                cu!(cuMemAllocManaged(
                    &mut address,
                    len,
                    sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32
                ));
            }
            Source::Pool => cu!(cuMemAllocAsync(&mut address, len, null_mut())),
            Source::Mapped => address = map(len.next_multiple_of(GRANULE)),
        }
        copy(address, bytes.as_ptr() as u64, len);
        if is_hip() {
            hip!(hipDeviceSynchronize())
        } else {
            cu!(cuCtxSynchronize())
        }
        Self { address, len }
    }

    pub fn start(self) -> *mut u8 {
        self.address as *mut u8
    }

    pub fn read(self) -> Vec<u8> {
        let mut bytes = vec![0; self.len];
        copy(bytes.as_mut_ptr() as u64, self.address, self.len);
        bytes
    }

    /// Frees memory from [`Source::Device`] or [`Source::Managed`].
    pub fn free(self) {
        if is_hip() { hip!(hipFree(self.address)) } else { cu!(cuMemFree_v2(self.address)) }
    }
}

fn map(len: usize) -> u64 {
    let location = sys::CUmemLocation {
        type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
        // SAFETY: the rest is the device's ordinal.
        ..unsafe { zeroed() }
    };
    // SAFETY: zero is a value of each field.
    let mut properties: sys::CUmemAllocationProp = unsafe { zeroed() };
    properties.type_ = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = location;

    let (mut address, mut segment) = (0, 0);
    cu!(cuMemAddressReserve(&mut address, len, 0, 0, 0));
    for offset in (0..len as u64).step_by(GRANULE) {
        cu!(cuMemCreate(&mut segment, GRANULE, &properties, 0));
        cu!(cuMemMap(address + offset, GRANULE, 0, segment, 0));
    }
    let flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    cu!(cuMemSetAccess(address, len, &sys::CUmemAccessDesc { location, flags }, 1));
    address
}

fn map_on_hip(len: usize) -> u64 {
    let (pinned, on_device, read_write, device) = (1_u32, 1, 3, current_context() as u32);
    // A `hipMemAllocationProp`, whose fields ROCm 6 put in another order.
    let properties = match Face::present() {
        Face::Hip(5) => [0, on_device, device, 0, pinned, 0, 0, 0],
        _ => [pinned, 0, on_device, device, 0, 0, 0, 0],
    };
    let (mut address, mut segment) = (0_u64, 0_usize);
    hip!(hipMemAddressReserve(&raw mut address, len, 0_usize, 0_usize, 0_u64));
    for offset in (0..len as u64).step_by(GRANULE) {
        hip!(hipMemCreate(&raw mut segment, GRANULE, &raw const properties, 0_u64));
        hip!(hipMemMap(address + offset, GRANULE, 0_usize, segment, 0_u64));
    }
    let access = [on_device, device, read_write];
    hip!(hipMemSetAccess(address, len, &raw const access, 1_usize));
    address
}
