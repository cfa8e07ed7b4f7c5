//! libfabric's objects. Each begins with a `fid`, and is called through tables of functions that it holds.

use std::ffi::{c_int, c_void};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::{io, ptr};

use super::library::Library;
use super::sys::{self, fid};

/// Calls a function of one of an object's tables, as the header's inline functions do. It is unsafe.
macro_rules! call {
    ($object:expr, $($table:ident).+ => $function:ident($($argument:expr),* $(,)?)) => {
        (*(*$object).$($table).+).$function.expect("a provider fills its tables")($($argument),*)
    };
}
pub(super) use call;

/// A call's answer when it must be made again after a poll.
pub(super) const AGAIN: isize = -libc::EAGAIN as isize;
/// A queue's answer when its next entry is an error.
pub(super) const ERROR_WAITS: isize = -(sys::FI_EAVAIL as isize);

/// The longest address of any provider (`FI_NAME_MAX` is less, and `shm` exceeds it).
pub(super) const LONGEST_NAME: usize = 256;

/// An open object, which is closed when dropped. It must be dropped before those that it was made from or
/// bound to.
pub(super) struct Object<T>(*mut T);

// SAFETY: we ask for FI_THREAD_DOMAIN, under which any one thread at a time may call.
unsafe impl<T> Send for Object<T> {}

impl<T> Object<T> {
    /// # Safety
    /// If `open` succeeds, it must have written a new object to its argument.
    pub unsafe fn open(
        library: Library,
        call: &str,
        open: impl FnOnce(*mut *mut T) -> c_int,
    ) -> io::Result<Self> {
        let mut object = ptr::null_mut();
        library.check(call, open(&mut object)).map(|()| Self(object))
    }

    pub fn raw(&self) -> *mut T {
        self.0
    }

    pub fn fid(&self) -> *mut fid {
        self.0.cast()
    }

    /// # Safety
    /// `other` must outlive this object.
    pub unsafe fn bind(&self, library: Library, other: *mut fid, flags: u64) -> io::Result<()> {
        // SAFETY: both are open.
        library.check("fi_bind", unsafe { call!(self.fid(), ops => bind(self.fid(), other, flags)) })
    }

    pub fn enable(&self, library: Library) -> io::Result<()> {
        // SAFETY: this command takes no argument.
        library.check("fi_enable", unsafe { self.control(sys::FI_ENABLE, ptr::null_mut()) })
    }

    /// The descriptor of a queue that was opened with `FI_WAIT_FD`.
    fn descriptor(&self) -> Option<Arc<OwnedFd>> {
        let mut file: c_int = -1;
        // SAFETY: for such a queue this command writes an int, which is open as long as the queue.
        unsafe {
            let is_given = self.control(sys::FI_GETWAIT, (&raw mut file).cast()) == 0 && file >= 0;
            is_given.then(|| BorrowedFd::borrow_raw(file).try_clone_to_owned().ok().map(Arc::new))?
        }
    }

    /// Opens a queue with a descriptor to sleep on, or else without.
    ///
    /// # Safety
    /// As for [`open`](Self::open). The first argument of `open` is the kind of wait object.
    pub unsafe fn open_queue(
        library: Library,
        call: &str,
        open: impl Fn(sys::fi_wait_obj, *mut *mut T) -> c_int,
    ) -> io::Result<(Self, Option<Arc<OwnedFd>>)> {
        // SAFETY: the caller vouches for `open`.
        let with = |wait| unsafe { Self::open(library, call, |out| open(wait, out)) };
        match with(sys::FI_WAIT_FD) {
            Ok(queue) => {
                let file = queue.descriptor();
                Ok((queue, file))
            }
            Err(_) => Ok((with(sys::FI_WAIT_NONE)?, None)),
        }
    }

    /// # Safety
    /// `argument` must be what `command` takes.
    unsafe fn control(&self, command: u32, argument: *mut c_void) -> c_int {
        // SAFETY: the object is open.
        unsafe { call!(self.fid(), ops => control(self.fid(), command as c_int, argument)) }
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: it is open, and is not used again.
        unsafe { call!(self.fid(), ops => close(self.fid())) };
    }
}

/// The address that `getname` writes, given room for it and that room's length.
pub(super) fn name(
    library: Library,
    getname: impl FnOnce(*mut c_void, *mut usize) -> c_int,
) -> io::Result<Vec<u8>> {
    let (mut name, mut len) = (vec![0; LONGEST_NAME], LONGEST_NAME);
    library.check("fi_getname", getname(name.as_mut_ptr().cast(), &mut len))?;
    name.truncate(len);
    Ok(name)
}

/// A structure that we allocate and the library reads or writes, with zeroes for the fields that later
/// versions add.
#[repr(C)]
pub(super) struct Roomy<T>(pub T, [u64; 16]);

impl<T> Roomy<T> {
    /// # Safety
    /// Zeroes must be a valid `T`, as they are for the structures of `sys`.
    pub unsafe fn zeroed() -> Self {
        // SAFETY: the caller vouches for it.
        unsafe { std::mem::zeroed() }
    }

    pub fn raw(&mut self) -> *mut T {
        ptr::from_mut(self).cast()
    }
}
