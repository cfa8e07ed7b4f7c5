//! Asks HIP what lies at an address.
//!
//! No one call tells all. `hipPointerGetAttributes` lacks the id and the range, and in ROCm 5 fails on ordinary
//! memory. `hipDrvPointerGetAttributes` cuts sizes to 32 bits, searches once for each attribute, and in ROCm 5
//! reads through an unknown pointer if asked for its type. But it tells the id without ever failing, and an id is
//! not given again. So a buffer costs that one query, and the rest is asked once for each id.

use std::collections::HashMap;
use std::ffi::{c_uint, c_void};
use std::sync::{Mutex, PoisonError};

use canele_base::{Error, ErrorKind, MemoryKind, Result, Vendor};

use super::context_of;
use super::table::*;
use crate::driver::Allocation;
use crate::entries::{Code, call, output};
use crate::host;

/// The most allocations remembered. To forget one costs four calls, no more.
const REMEMBERED: usize = 4096;

/// Answers to a pointer query that say no more than "not mine": HIP could not start, has ended, or has no device.
const NOT_MINE: [Code; 5] = [
    hipErrorInvalidValue,
    hipErrorNotInitialized,
    hipErrorDeinitialized,
    hipErrorNoDevice,
    hipErrorInvalidDevice,
];

/// What an id stands for.
enum Known {
    /// HIP does not know where registered memory begins, and gives its device addresses the same id. So the range
    /// of pinned memory spans only the addresses that have proved to be the host's.
    One(Allocation),
    /// One endless allocation, in which HIP counts all that was allocated beneath it, as OpenMP's memory is.
    /// With `HSA_XNACK=1`, ROCm 5.6 counts ordinary memory in it too.
    Arena,
}

/// The ids that have been seen.
#[derive(Default)]
pub(super) struct Pointers(Mutex<HashMap<u32, Known>>);

impl Pointers {
    #[inline]
    pub fn allocation(&self, hip: &Table, address: u64) -> Result<Option<Allocation>> {
        // To ask about null is an error, which would replace the program's own.
        if address == 0 {
            return Ok(None);
        }
        match attribute(hip, address, HIP_POINTER_ATTRIBUTE_BUFFER_ID, 0) {
            Ok(0) => Ok(None),
            Ok(id) => self.with_id(hip, address, id),
            Err(code) => {
                let error = hip.error("hipDrvPointerGetAttributes", code);
                // A runtime that has met a fault must not stop host messages.
                if NOT_MINE.contains(&code) || host::is_readable(address) { Ok(None) } else { Err(error) }
            }
        }
    }

    fn with_id(&self, hip: &Table, address: u64, id: u32) -> Result<Option<Allocation>> {
        let mut seen = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let before = match seen.get(&id) {
            Some(Known::Arena) => return beneath(hip, address, id),
            Some(Known::One(known)) if known.range.contains(&address) => return Ok(Some(known.clone())),
            Some(Known::One(known)) => known.range.clone(),
            None => address..address + 1,
        };
        if seen.len() == REMEMBERED {
            seen.clear();
        }
        // SAFETY: the runtime writes one `int`.
        let version = output(|version| unsafe { call!(hip, hipRuntimeGetVersion(version)) })?;
        // SAFETY: the runtime only looks `address` up, and writes one struct.
        let facts = output(|facts| unsafe { call!(hip, hipPointerGetAttributes(facts, address)) })?;
        let Some(kind) = kind(version, &facts) else { return Ok(None) };
        let (device, range) = (facts.device, before.start.min(address)..before.end.max(address + 1));
        let mut allocation =
            Allocation { vendor: Vendor::Hip, kind, range, id: id.into(), device, context: None };
        if !kind.is_host() {
            let (mut start, mut len) = (0, 0);
            // SAFETY: the runtime only looks `address` up, and writes one address and one size.
            unsafe { call!(hip, hipMemGetAddressRange(&mut start, &mut len, address)) }?;
            if len == usize::MAX {
                seen.insert(id, Known::Arena);
                return beneath(hip, address, id);
            }
            allocation.range = start..start + len as u64;
            allocation.context =
                (kind == MemoryKind::Managed || is_plain(hip, address)).then(|| context_of(device));
        } else if facts.hostPointer != address {
            return if host::is_readable(address) {
                Ok(None)
            } else {
                Err(alias(address, facts.hostPointer))
            };
        }
        seen.insert(id, Known::One(allocation.clone()));
        Ok(Some(allocation))
    }
}

/// An attribute of 32 bits, or `unanswered` if the runtime does not know it.
#[inline]
fn attribute(hip: &Table, address: u64, mut which: c_uint, unanswered: u32) -> Result<u32, Code> {
    // There is room for 64 bits, which the header promises of an id. Every host of ROCm is little-endian.
    let mut answer = u64::from(unanswered);
    let mut place = (&raw mut answer).cast::<c_void>();
    // SAFETY: there is one attribute and one place, which has room for it.
    match unsafe { (hip.hipDrvPointerGetAttributes)(1, &mut which, &mut place, address) } {
        0 => Ok(answer as u32),
        code => Err(code),
    }
}

fn kind(version: Version, facts: &hipPointerAttribute_t) -> Option<MemoryKind> {
    let (host, device) = version.memory_types();
    match facts.kind {
        _ if facts.isManaged != 0 => Some(MemoryKind::Managed),
        kind if kind == device => Some(MemoryKind::Device),
        kind if kind == host => Some(MemoryKind::Pinned),
        _ => None,
    }
}

/// Whether device memory is from `hipMalloc`, as far as the runtime tells: ROCm 7.2 is the first that does.
/// Before it, pool and mapped memory pass for such. That is safe, since their ids end with their pages.
fn is_plain(hip: &Table, address: u64) -> bool {
    let answer = attribute(hip, address, HIP_POINTER_ATTRIBUTE_IS_LEGACY_HIP_IPC_CAPABLE, 1);
    answer.map_err(|code| hip.error("hipDrvPointerGetAttributes", code)) != Ok(0)
}

/// What lies at an address of the [arena](Known::Arena), as the library beneath HIP tells.
#[cold]
fn beneath(hip: &Table, address: u64, id: u32) -> Result<Option<Allocation>> {
    let mut info =
        hsa_amd_pointer_info_t { size: size_of::<hsa_amd_pointer_info_t>() as u32, ..Default::default() };
    if let Some(ask) = hip.hsa_amd_pointer_info {
        // SAFETY: the runtime only looks `address` up, and writes `size` bytes. The other answers are optional.
        unsafe { ask(address, &mut info, None, std::ptr::null_mut(), std::ptr::null_mut()) };
    }
    if matches!(info.kind, HSA_EXT_POINTER_TYPE_UNKNOWN | HSA_EXT_POINTER_TYPE_LOCKED)
        && host::is_readable(address)
    {
        return Ok(None);
    }
    let range = info.agentBaseAddress..info.agentBaseAddress + info.sizeInBytes as u64;
    if !range.contains(&address) {
        let message =
            format!("ROCm cannot tell where the memory at {address:#x} ends; allocate it with hipMalloc");
        return Err(Error::new(ErrorKind::Device, message));
    }
    // SAFETY: the runtime writes one `int`.
    let device = output(|device| unsafe { call!(hip, hipGetDevice(device)) })?;
    let kind = MemoryKind::Device;
    Ok(Some(Allocation { vendor: Vendor::Hip, kind, range, id: id.into(), device, context: None }))
}

#[cold]
fn alias(address: u64, on_host: u64) -> Error {
    let message = format!(
        "{address:#x} is the address that hipHostGetDevicePointer gives to registered host memory, and only \
         kernels can use it; pass the host's address, {on_host:#x}"
    );
    Error::new(ErrorKind::Argument, message)
}

#[cfg(test)]
mod tests {
    use canele_base::VendorLibrary;

    use super::*;

    extern "C" fn endless(start: *mut Address, len: *mut usize, _: Address) -> Code {
        // SAFETY: the caller gives a place for each.
        unsafe { (*start, *len) = (0, usize::MAX) };
        0
    }

    extern "C" fn its_page(
        address: Address,
        info: *mut hsa_amd_pointer_info_t,
        _: Allocator,
        _: *mut u32,
        _: *mut *mut Agent,
    ) -> Code {
        const ALLOCATED_BY_HSA: c_uint = 1;
        // SAFETY: the caller gives a whole struct.
        let info = unsafe { &mut *info };
        (info.kind, info.agentBaseAddress, info.sizeInBytes) = (ALLOCATED_BY_HSA, address & !4095, 4096);
        0
    }

    #[test]
    fn memory_from_beneath_hip_has_its_own_range_and_is_never_lent() {
        let directory = std::env::current_exe().unwrap().with_file_name("emulator");
        canele_emulator::unpack(&directory).unwrap();
        let path = directory.join("hip6/libamdhip64.so.6");
        let (path, pointers, mut start) = (path.to_str().unwrap(), Pointers::default(), 0);
        // SAFETY: it is the emulated runtime, which writes one address.
        let emulated = unsafe {
            let hip = Table::find(&VendorLibrary::open(path).unwrap(), path).unwrap();
            call!(hip, hipMalloc(&mut start, 3 * 4096)).and(call!(hip, hipSetDevice(1))).unwrap();
            hip
        };
        let hip = Table { hipMemGetAddressRange: endless, hsa_amd_pointer_info: Some(its_page), ..emulated };
        for page in [1, 2].map(|index| (start & !4095) + index * 4096) {
            let found = pointers.allocation(&hip, page + 7).unwrap().unwrap();
            assert_eq!((found.kind, found.device, found.backing()), (MemoryKind::Device, 1, None));
            assert_eq!(found.range, page..page + 4096);
        }
        let error = pointers.allocation(&Table { hsa_amd_pointer_info: None, ..hip }, start).unwrap_err();
        assert!(error.to_string().contains("hipMalloc"), "{error}");
    }
}
