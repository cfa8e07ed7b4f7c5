//! What a program does with CUDA: contexts, and memory of each kind.

use std::mem::zeroed;
use std::ptr::null_mut;

use canele_base::MemoryKind;
use cudarc::driver::sys::{self, CUcontext};

/// Calls the driver, which must succeed.
macro_rules! cu {
    ($name:ident($($argument:expr),*)) => {
        // SAFETY: the emulator checks each handle and device address, and host pointers are to live values.
        unsafe { cudarc::driver::sys::$name($($argument),*) }.result().expect(stringify!($name))
    };
}
pub(crate) use cu;

/// The unit of the virtual-memory calls.
const GRANULE: usize = 2 << 20;

/// Starts the driver, and makes the primary context of `device` current.
pub fn use_device(device: i32) -> CUcontext {
    let mut context = null_mut();
    cu!(cuInit(0));
    cu!(cuDevicePrimaryCtxRetain(&mut context, device));
    cu!(cuCtxSetCurrent(context));
    context
}

pub fn current_context() -> CUcontext {
    let mut context = null_mut();
    cu!(cuCtxGetCurrent(&mut context));
    context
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
        cu!(cuMemcpy(address, bytes.as_ptr() as u64, len));
        cu!(cuCtxSynchronize());
        Self { address, len }
    }

    pub fn start(self) -> *mut u8 {
        self.address as *mut u8
    }

    pub fn read(self) -> Vec<u8> {
        let mut bytes = vec![0; self.len];
        cu!(cuMemcpy(bytes.as_mut_ptr() as u64, self.address, self.len));
        bytes
    }

    /// Frees memory from [`Source::Device`] or [`Source::Managed`].
    pub fn free(self) {
        cu!(cuMemFree_v2(self.address));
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
