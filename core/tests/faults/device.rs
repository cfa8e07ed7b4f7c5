//! The emulated GPU, as the program and a network card use it.

use std::borrow::Cow;
use std::ffi::{c_char, c_int, c_uint};
use std::path::Path;
use std::sync::LazyLock;

use canele_base::{Backing, Region, VendorLibrary};
use parking_lot::{Mutex, MutexGuard};

use crate::areas::Memory;

/// The path of the emulated driver.
pub static DRIVER: LazyLock<String> = LazyLock::new(|| {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("emulator");
    canele_emulator::unpack(&directory).unwrap();
    directory.join("libcuda.so.1").to_str().unwrap().into()
});

// SAFETY: it is the emulator's.
static LIBRARY: LazyLock<VendorLibrary> = LazyLock::new(|| unsafe { VendorLibrary::open(&DRIVER) }.unwrap());

macro_rules! call {
    ($name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {{
        static FUNCTION: LazyLock<unsafe extern "C" fn($($type),*) -> $result> =
            // SAFETY: the type is the header's.
            LazyLock::new(|| unsafe { LIBRARY.function(stringify!($name)) }.unwrap());
        // SAFETY: the emulator checks each handle and device address, and host pointers are to live values.
        unsafe { FUNCTION($($argument),*) }
    }};
}

macro_rules! cu {
    ($name:ident($($arguments:tt)*)) => { assert_eq!(call!($name($($arguments)*) -> c_int), 0) };
}

/// Makes the first device this thread's alone, since any other's calls would run its work.
pub fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let (turn, mut context) = (TURN.lock(), 0);
    cu!(cuInit(0 => c_uint));
    cu!(cuDevicePrimaryCtxRetain(&mut context => *mut usize, 0 => c_int));
    cu!(cuCtxSetCurrent(context => usize));
    turn
}

pub fn synchronise() {
    cu!(cuCtxSynchronize());
}

/// The allocations and registrations that the emulator has, and the work that it has not run.
pub fn holdings() -> [i64; 3] {
    [c"live.allocations", c"live.registrations", c"in_flight"]
        .map(|name| call!(canele_emulator_counter(name.as_ptr() => *const c_char) -> i64))
}

/// Reads device memory as a card does. The emulator aborts if queued work is yet to write it.
pub fn read(region: Region, to: &mut [u8]) {
    let (id, at, len) = (id_of(region), region.address, to.len());
    call!(canele_emulator_nic_read(id => u64, at => usize, to.as_mut_ptr() => *mut u8, len => usize) -> ());
}

/// Writes it in that way. The emulator aborts if queued work is yet to use it.
pub fn write(region: Region, from: &[u8]) {
    let (id, at, len) = (id_of(region), region.address, from.len());
    call!(canele_emulator_nic_write(id => u64, at => usize, from.as_ptr() => *const u8, len => usize) -> ());
}

fn id_of(region: Region) -> u64 {
    let Backing::Device { id, .. } = region.backing else { panic!("{region:?} is not on a device") };
    id
}

/// A buffer of the program's. It is read and written as by a card, so that to look at it runs no queued work.
pub struct Allocation(Region);

impl Allocation {
    pub fn of(bytes: &[u8]) -> Self {
        const BUFFER_ID: c_int = 7;
        let (mut start, mut id, len) = (0, 0, bytes.len());
        cu!(cuMemAlloc_v2(&mut start => *mut usize, len => usize));
        cu!(cuPointerGetAttribute(&mut id => *mut u64, BUFFER_ID => c_int, start => usize));
        let backing = Backing::Device { start, len, id, device: 0, vendor: canele_base::Vendor::Cuda };
        let region = Region { address: start, len, backing };
        write(region, bytes);
        Self(region)
    }
}

impl Memory for Allocation {
    fn start(&mut self) -> *mut u8 {
        self.0.address as *mut u8
    }

    fn load(&self) -> Cow<'_, [u8]> {
        let mut bytes = vec![0; self.0.len];
        read(self.0, &mut bytes);
        bytes.into()
    }

    fn store(&mut self, bytes: &[u8]) {
        write(self.0, bytes);
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        cu!(cuMemFree_v2(self.0.address => usize));
    }
}
