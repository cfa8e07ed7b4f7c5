//! The channels' own memory, which is registered for as long as it is mapped.

use std::io;
use std::sync::Arc;

use memmap2::{MmapOptions, MmapRaw};

use super::device::{Access, Device, Part, Registration, Remote};
use super::fault::unpinned;

/// Zeroed at first. Places in it are offsets.
pub(crate) struct Area {
    device: Arc<dyn Device>,
    registration: Registration,
    start: usize,
    len: usize,
    _mapping: MmapRaw,
}

impl Area {
    pub fn new(device: &Arc<dyn Device>, len: usize, alignment: usize) -> io::Result<Self> {
        let slack = if alignment > rustix::param::page_size() { alignment } else { 0 };
        let mapping = MmapRaw::from(MmapOptions::new().len(len + slack).map_anon()?);
        let start = (mapping.as_mut_ptr() as usize).next_multiple_of(alignment);
        // SAFETY: the mapping outlives the registration.
        let registration = unsafe { device.register(start, len, Access::Write, false) }
            .map_err(|cause| unpinned(len, &cause))?;
        Ok(Self { device: device.clone(), registration, start, len, _mapping: mapping })
    }

    pub fn pointer(&self, at: usize, len: usize) -> *mut u8 {
        assert!(at + len <= self.len);
        (self.start + at) as *mut u8
    }

    pub fn part(&self, at: usize, len: usize) -> Part {
        Part { address: self.pointer(at, len) as u64, len: len as u32, key: self.registration.local }
    }

    pub fn remote(&self) -> Remote {
        Remote { address: self.start as u64, key: self.registration.remote }
    }

    /// # Safety
    /// The device must not be writing those bytes.
    pub unsafe fn bytes(&self, at: usize, len: usize) -> &[u8] {
        // SAFETY: they are mapped, and the caller vouches for the device.
        unsafe { std::slice::from_raw_parts(self.pointer(at, len), len) }
    }

    /// # Safety
    /// The device must not be using those bytes.
    pub unsafe fn bytes_mut(&mut self, at: usize, len: usize) -> &mut [u8] {
        // SAFETY: they are mapped, and the caller vouches for the device.
        unsafe { std::slice::from_raw_parts_mut(self.pointer(at, len), len) }
    }
}

impl Drop for Area {
    fn drop(&mut self) {
        self.device.deregister(&self.registration);
    }
}
