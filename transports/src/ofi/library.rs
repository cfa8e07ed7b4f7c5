//! `libfabric`, opened at run time, and the descriptions that it allocates.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Deref;
use std::{io, ptr};

use canele_base::{Error, ErrorKind, PciAddress, VendorLibrary};

use super::object::Object;
use super::sys::{self, fi_fabric_attr, fi_info, fid_fabric};

/// The interface that we ask for: 1.15, which Slingshot systems have. Later libraries keep it.
const VERSION: u32 = 1 << 16 | 15;

canele_base::functions! {
    /// The few functions that are symbols. The others are in the tables of [objects](Object).
    pub(super) struct Library from sys {
        getinfo = fi_getinfo(u32, *const c_char, *const c_char, u64, *const fi_info, *mut *mut fi_info) -> c_int;
        dupinfo = fi_dupinfo(*const fi_info) -> *mut fi_info;
        freeinfo = fi_freeinfo(*mut fi_info);
        fabric = fi_fabric(*mut fi_fabric_attr, *mut *mut fid_fabric, *mut c_void) -> c_int;
        strerror = fi_strerror(c_int) -> *const c_char;
    }
}

impl Library {
    /// Opens `name`, a soname or a path.
    pub fn open(name: &str) -> io::Result<Self> {
        // SAFETY: it is the system's libfabric, or the one that the user named.
        let library = unsafe { VendorLibrary::open(name) };
        library.and_then(|library| Self::find(&library)).and_then(Self::answering).map_err(|cause| {
            let cure = "install libfabric, or set CANELE_OFI_LIBRARY to the path of libfabric.so.1";
            io::Error::other(format!("{name} cannot be loaded ({cause}); {cure}"))
        })
    }

    /// Refuses one that allocates nothing, as the emulated network does when it finds no library to go beneath it.
    fn answering(self) -> canele_base::Result<Self> {
        // SAFETY: null asks for an empty description.
        let empty = unsafe { (self.dupinfo)(ptr::null()) };
        if empty.is_null() {
            return Err(Error::new(ErrorKind::Resource, "fi_dupinfo fails"));
        }
        // SAFETY: the library has just given it away.
        drop(unsafe { Info::own(self, empty) });
        Ok(self)
    }

    /// A description that asks for nothing. The library allocates it, since later ones have more fields.
    pub fn hints(self) -> Info {
        // SAFETY: null asks for an empty one.
        unsafe { Info::own(self, (self.dupinfo)(ptr::null())) }
    }

    /// The kinds of endpoint that match `hints`, the best first.
    pub fn offers(self, hints: &Info) -> io::Result<Vec<Info>> {
        let mut first = ptr::null_mut();
        // SAFETY: `hints` is the library's, and `first` is ours to write. The first call loads the providers.
        match unsafe { (self.getinfo)(VERSION, ptr::null(), ptr::null(), 0, hints.raw, &mut first) } {
            status if status == -libc::ENODATA => return Ok(Vec::new()),
            status => self.check("fi_getinfo", status)?,
        }
        let next = || {
            // SAFETY: the list is ours, and each is cut from it as it is taken.
            (!first.is_null()).then(|| unsafe {
                let info = Info::own(self, first);
                first = std::mem::take(&mut (*first).next);
                info
            })
        };
        Ok(std::iter::from_fn(next).collect())
    }

    pub fn fabric(self, info: &Info) -> io::Result<Object<fid_fabric>> {
        // SAFETY: the attributes are the library's own, and it writes a fabric.
        unsafe {
            Object::open(self, "fi_fabric", |out| (self.fabric)(info.fabric_attr, out, ptr::null_mut()))
        }
    }

    /// Turns the status of `call` into a result.
    pub fn check(self, call: &str, status: c_int) -> io::Result<()> {
        if status < 0 { Err(io::Error::other(format!("{call}: {}", self.meaning(status)))) } else { Ok(()) }
    }

    /// What an error number of either sign means.
    pub fn meaning(self, code: c_int) -> String {
        // SAFETY: it gives a static string for any number.
        unsafe { text((self.strerror)(code.abs())) }.into()
    }
}

/// # Safety
/// `pointer` must be null, or a C string that lasts for `'a`.
pub(super) unsafe fn text<'a>(pointer: *const c_char) -> &'a str {
    // SAFETY: the caller vouches for it.
    if pointer.is_null() { "" } else { unsafe { CStr::from_ptr(pointer) }.to_str().unwrap_or_default() }
}

/// A description of an endpoint: what we ask for, or what a provider offers.
pub(super) struct Info {
    pub library: Library,
    raw: *mut fi_info,
}

// SAFETY: it is plain data that we own.
unsafe impl Send for Info {}

macro_rules! parts {
    ($($get:ident, $edit:ident: $field:ident -> $type:ident;)*) => {$(
        pub fn $get(&self) -> &sys::$type {
            // SAFETY: every description has all its parts, and owns them.
            unsafe { &*self.$field }
        }

        pub fn $edit(&mut self) -> &mut sys::$type {
            // SAFETY: as above, and `self` is exclusive.
            unsafe { &mut *self.$field }
        }
    )*};
}

impl Info {
    /// # Safety
    /// `raw` must be a description that the library has given away, or null if it had no memory.
    pub unsafe fn own(library: Library, raw: *mut fi_info) -> Self {
        assert!(!raw.is_null(), "libfabric is out of memory");
        Self { library, raw }
    }

    parts! {
        tx, tx_mut: tx_attr -> fi_tx_attr;
        rx, rx_mut: rx_attr -> fi_rx_attr;
        endpoint, endpoint_mut: ep_attr -> fi_ep_attr;
        domain, domain_mut: domain_attr -> fi_domain_attr;
    }

    pub fn raw(&self) -> *mut fi_info {
        self.raw
    }

    pub fn provider(&self) -> &str {
        // SAFETY: the description owns its parts and their strings.
        unsafe { text((*self.fabric_attr).prov_name) }
    }

    pub fn domain_name(&self) -> &str {
        // SAFETY: the description owns the string.
        unsafe { text(self.domain().name) }
    }

    /// Domains of one fabric can reach each other.
    pub fn fabric_name(&self) -> &str {
        // SAFETY: the description owns its parts and their strings.
        unsafe { text((*self.fabric_attr).name) }
    }

    /// Where its card is plugged in, if the provider tells.
    pub fn pci_address(&self) -> Option<PciAddress> {
        // SAFETY: the description owns its card and that one's parts, any of which may be null.
        let bus =
            unsafe { self.nic.as_ref()?.bus_attr.as_ref() }.filter(|bus| bus.bus_type == sys::FI_BUS_PCI)?;
        // SAFETY: the type of the bus says which member of the union it has.
        let &sys::fi_pci_attr { domain_id, bus_id, device_id, function_id } =
            unsafe { bus.attr.pci.as_ref() };
        Some(PciAddress { domain: domain_id.into(), bus: bus_id, device: device_id, function: function_id })
    }

    /// Asks for capabilities, and says which modes we can work in.
    pub fn ask(&mut self, caps: u64, mode: u64) {
        // SAFETY: the description is ours.
        unsafe { ((*self.raw).caps, (*self.raw).mode) = (caps, mode) };
    }

    pub fn ask_provider(&mut self, name: &str) {
        // SAFETY: the description is ours, and frees the name with `free`.
        unsafe { (*self.fabric_attr).prov_name = c_copy(name.as_bytes()).cast() };
    }

    /// The same, for an endpoint that is to connect to `address`.
    pub fn towards(&self, address: &[u8]) -> Self {
        // SAFETY: the copy is ours, and frees its address with `free`.
        unsafe {
            let copy = Self::own(self.library, (self.library.dupinfo)(self.raw));
            libc::free(copy.dest_addr);
            ((*copy.raw).dest_addr, (*copy.raw).dest_addrlen) = (c_copy(address), address.len());
            copy
        }
    }
}

/// `bytes` and a zero, from `malloc`.
fn c_copy(bytes: &[u8]) -> *mut c_void {
    // SAFETY: the block is checked, and is longer than `bytes`.
    unsafe {
        let block = libc::calloc(bytes.len() + 1, 1);
        assert!(!block.is_null(), "out of memory");
        block.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        block
    }
}

impl Deref for Info {
    type Target = fi_info;

    fn deref(&self) -> &fi_info {
        // SAFETY: it is ours until it is dropped.
        unsafe { &*self.raw }
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: it is ours, and in no list.
        unsafe { (self.library.freeinfo)(self.raw) }
    }
}
