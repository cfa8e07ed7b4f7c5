//! Registers memory as the provider's `mr_mode` demands.

use std::ffi::c_void;
use std::ptr::null_mut;

use canele_base::{Backing, Region, Settings, Vendor};

use super::domain::Domain;
use super::library::Library;
use super::object::{Object, Roomy, call};
use super::sys::*;
use crate::Target;
use crate::fabric::adapter::{Exposed, Snag};
use crate::registrations::{self, Access, Lease, Registrations};

/// Stands for an empty region, which cannot be registered, though some providers want its descriptor.
static mut NOTHING: [u8; 64] = [0; 64];

/// How many keys of ours are tried. Short ones come round again, and may still be in use.
const KEY_TRIES: u32 = 1024;

/// The registrations of one domain.
pub(super) struct Memory {
    registrations: Registrations<Registrar>,
}

struct Registration {
    region: Object<fid_mr>,
    start: usize,
}

struct Registrar {
    library: Library,
    domain: *mut fid_domain,
    /// Where regions are bound, under `FI_MR_ENDPOINT`.
    endpoint: *mut fid_ep,
    mode: u64,
    takes_devices: bool,
    last_key: u64,
    key_mask: u64,
}

// SAFETY: as for `Object`.
unsafe impl Send for Registrar {}

/// A region as a call of the library takes it.
pub(super) struct Buffer {
    pub start: *mut c_void,
    pub len: usize,
    pub descriptor: *mut c_void,
    /// To be released when the operation ends.
    pub lease: Option<Lease>,
}

impl Memory {
    /// # Safety
    /// The domain must outlive it, and so must `endpoint` if it [is bound](Self::is_bound) to that.
    pub unsafe fn new(domain: &Domain, endpoint: *mut fid_ep, settings: &Settings) -> Self {
        let attributes = domain.info.domain();
        let mode = match attributes.mr_mode as u32 {
            FI_MR_BASIC => FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY,
            bits => bits.into(),
        };
        let key_bytes = if (1..8).contains(&attributes.mr_key_size) { attributes.mr_key_size } else { 8 };
        let registrar = Registrar {
            library: domain.library,
            domain: domain.domain.raw(),
            endpoint,
            mode,
            takes_devices: domain.info.caps & FI_HMEM != 0,
            // A stray peer is unlikely to hit on a key.
            last_key: fastrand::u64(..),
            key_mask: u64::MAX >> (64 - 8 * key_bytes),
        };
        let capacity = if attributes.mr_cnt == 0 { usize::MAX } else { attributes.mr_cnt };
        let mut registrations = Registrations::new(registrar, capacity);
        registrations.start_policy(settings);
        Self { registrations }
    }

    pub fn takes_devices(&self) -> bool {
        self.registrations.registrar().takes_devices
    }

    /// Whether regions are bound to the endpoint, which cannot be closed before they are.
    pub fn is_bound(&self) -> bool {
        self.registrations.registrar().mode & FI_MR_ENDPOINT != 0
    }

    /// Readies `region` for an operation of this process.
    #[inline]
    pub fn buffer(&mut self, region: Region, access: Access) -> Result<Buffer, Snag> {
        let (mut region, mut lease, mut descriptor) = (region, None, null_mut());
        if self.registrations.registrar().mode & FI_MR_LOCAL != 0 || region.is_on_device() {
            region = or_nothing(region);
            let lease = lease.insert(self.lease(region, access)?);
            // SAFETY: the region is open while it is lent.
            descriptor = unsafe { (*self.registrations.get(lease).region.raw()).mem_desc };
        }
        Ok(Buffer { start: region.address as *mut c_void, len: region.len, descriptor, lease })
    }

    pub fn expose(&mut self, region: Region) -> Result<Exposed, Snag> {
        let region = or_nothing(region);
        let lease = self.lease(region, Access::Remote)?;
        let registration = self.registrations.get(&lease);
        let origin =
            if self.registrations.registrar().mode & FI_MR_VIRT_ADDR == 0 { registration.start } else { 0 };
        // SAFETY: the region is open while it is lent, and is enabled.
        let key = unsafe { (*registration.region.raw()).key };
        Ok(Exposed { target: Target { key, address: (region.address - origin) as u64 }, handle: lease.0 })
    }

    #[inline]
    pub fn release(&mut self, lease: Option<Lease>) {
        if let Some(lease) = lease {
            self.registrations.release(lease);
        }
    }

    /// As [`Registrations::tidy`].
    #[inline]
    pub fn tidy(&mut self) {
        self.registrations.tidy();
    }

    /// Ends every registration, lent or not.
    pub fn clear(&mut self) {
        self.registrations.clear();
    }

    fn lease(&mut self, region: Region, access: Access) -> Result<Lease, Snag> {
        self.registrations.lease(region, access).ok_or(Snag::Refused)
    }
}

impl registrations::Registrar for Registrar {
    type Registration = Registration;

    fn register(&mut self, extent: Region, access: Access) -> Option<Registration> {
        let run = libc::iovec { iov_base: extent.address as *mut c_void, iov_len: extent.len };
        // SAFETY: it is a structure of `sys`.
        let (mut attributes, mut flags) = (unsafe { Roomy::<fi_mr_attr>::zeroed() }, 0);
        (attributes.0.mr_iov, attributes.0.iov_count) = (&run, 1);
        attributes.0.access = match access {
            Access::Send => FI_SEND | FI_WRITE,
            Access::Receive => FI_SEND | FI_WRITE | FI_RECV | FI_READ,
            Access::Remote => FI_SEND | FI_WRITE | FI_RECV | FI_READ | FI_REMOTE_WRITE,
        };
        if let Backing::Device { device, vendor, .. } = extent.backing {
            if !self.takes_devices {
                return None;
            }
            flags = FI_HMEM_DEVICE_ONLY;
            attributes.0.iface = match vendor {
                Vendor::Cuda => {
                    // SAFETY: the union's member for CUDA is an int.
                    unsafe { (&raw mut attributes.0.device).cast::<i32>().write(device) };
                    FI_HMEM_CUDA
                }
                Vendor::Hip => FI_HMEM_ROCR,
            };
        }
        let (library, domain, mut tries) = (self.library, self.domain, 0);
        let open = |out| loop {
            if self.mode & FI_MR_PROV_KEY == 0 {
                self.last_key = self.last_key.wrapping_add(1);
                // All ones would mean that there is no key.
                attributes.0.requested_key = self.last_key % self.key_mask;
            }
            // SAFETY: the domain is open, and the library checks the memory.
            let status = unsafe { call!(domain, mr => regattr(domain.cast(), attributes.raw(), flags, out)) };
            tries += 1;
            if status != -(FI_ENOKEY as i32) || tries == KEY_TRIES {
                break status;
            }
        };
        // SAFETY: `open` writes a region.
        let region = unsafe { Object::open(library, "fi_mr_regattr", open) }.ok()?;
        if self.mode & FI_MR_ENDPOINT != 0 {
            // SAFETY: the maker of this registrar vouches for the endpoint.
            unsafe { region.bind(library, self.endpoint.cast(), 0) }
                .and_then(|()| region.enable(library))
                .ok()?;
        }
        Some(Registration { region, start: extent.address })
    }
}

fn or_nothing(region: Region) -> Region {
    let start = &raw mut NOTHING as usize;
    if region.len > 0 {
        region
    } else {
        Region { address: start, len: 0, backing: Backing::Pool { start, len: 64 } }
    }
}
