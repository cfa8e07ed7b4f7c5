//! One network interface, as libfabric opens it.

use std::io;
use std::ptr::null_mut;

use super::library::{Info, Library};
use super::object::{Object, call};
use super::sys::{fid, fid_domain, fid_ep, fid_fabric};

/// What every other object is made from. It must be dropped after them.
pub(super) struct Domain {
    pub domain: Object<fid_domain>,
    pub fabric: Object<fid_fabric>,
    pub info: Info,
    pub library: Library,
}

impl Domain {
    pub fn open(info: Info) -> io::Result<Self> {
        let library = info.library;
        let fabric = library.fabric(&info)?;
        // SAFETY: the fabric is open, and is dropped after the domain.
        let domain = unsafe {
            Object::open(
                library,
                "fi_domain",
                |out| call!(fabric.raw(), ops => domain(fabric.raw(), info.raw(), out, null_mut())),
            )
        }?;
        Ok(Self { domain, fabric, info, library })
    }

    /// Opens an endpoint, binds it to each object with its flags, and enables it.
    ///
    /// # Safety
    /// Those objects and this domain must outlive it.
    pub unsafe fn endpoint(&self, info: &Info, bindings: &[(*mut fid, u64)]) -> io::Result<Object<fid_ep>> {
        let (library, domain) = (self.library, self.domain.raw());
        // SAFETY: the domain is open, and the caller vouches for the rest.
        unsafe {
            let open = |out| call!(domain, ops => endpoint(domain, info.raw(), out, null_mut()));
            let endpoint = Object::open(library, "fi_endpoint", open)?;
            bindings.iter().try_for_each(|&(other, flags)| endpoint.bind(library, other, flags))?;
            endpoint.enable(library).map(|()| endpoint)
        }
    }

    /// Whether the descriptor of `queue` will become ready when it next has an entry.
    pub fn may_sleep_on<T>(&self, queue: &Object<T>) -> bool {
        // SAFETY: both are open, and the list has one entry.
        unsafe { call!(self.fabric.raw(), ops => trywait(self.fabric.raw(), &mut queue.fid(), 1)) == 0 }
    }
}
