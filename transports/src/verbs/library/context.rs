//! The library's functions, and an open device.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::{offset_of, zeroed};
use std::path::PathBuf;
use std::{io, ptr};

use canele_base::{VendorLibrary, politely};

use super::sys::{self, *};

canele_base::functions! {
    pub(super) struct Functions from sys {
        fork_init = ibv_fork_init() -> c_int;
        get_device_list = ibv_get_device_list(*mut c_int) -> *mut *mut ibv_device;
        free_device_list = ibv_free_device_list(*mut *mut ibv_device);
        open_device = ibv_open_device(*mut ibv_device) -> *mut ibv_context;
        close_device = ibv_close_device(*mut ibv_context) -> c_int;
        query_device = ibv_query_device(*mut ibv_context, *mut ibv_device_attr) -> c_int;
        query_port = ibv_query_port(*mut ibv_context, u8, *mut _compat_ibv_port_attr) -> c_int;
        query_gid = ibv_query_gid(*mut ibv_context, u8, c_int, *mut ibv_gid) -> c_int;
        alloc_pd = ibv_alloc_pd(*mut ibv_context) -> *mut ibv_pd;
        dealloc_pd = ibv_dealloc_pd(*mut ibv_pd) -> c_int;
        reg_mr = ibv_reg_mr(*mut ibv_pd, *mut c_void, usize, c_int) -> *mut ibv_mr;
        dereg_mr = ibv_dereg_mr(*mut ibv_mr) -> c_int;
        create_channel = ibv_create_comp_channel(*mut ibv_context) -> *mut ibv_comp_channel;
        destroy_channel = ibv_destroy_comp_channel(*mut ibv_comp_channel) -> c_int;
        create_cq = ibv_create_cq(*mut ibv_context, c_int, *mut c_void, *mut ibv_comp_channel, c_int) -> *mut ibv_cq;
        destroy_cq = ibv_destroy_cq(*mut ibv_cq) -> c_int;
        get_cq_event = ibv_get_cq_event(*mut ibv_comp_channel, *mut *mut ibv_cq, *mut *mut c_void) -> c_int;
        ack_cq_events = ibv_ack_cq_events(*mut ibv_cq, u32);
        create_srq = ibv_create_srq(*mut ibv_pd, *mut ibv_srq_init_attr) -> *mut ibv_srq;
        destroy_srq = ibv_destroy_srq(*mut ibv_srq) -> c_int;
        create_qp = ibv_create_qp(*mut ibv_pd, *mut ibv_qp_init_attr) -> *mut ibv_qp;
        modify_qp = ibv_modify_qp(*mut ibv_qp, *mut ibv_qp_attr, c_int) -> c_int;
        destroy_qp = ibv_destroy_qp(*mut ibv_qp) -> c_int;
        create_ah = ibv_create_ah(*mut ibv_pd, *mut ibv_ah_attr) -> *mut ibv_ah;
        destroy_ah = ibv_destroy_ah(*mut ibv_ah) -> c_int;
        status_text = ibv_wc_status_str(ibv_wc_status) -> *const c_char;
    }
}

canele_base::functions! {
    /// What libraries before rdma-core 36 may lack.
    pub(super) struct Recent from sys {
        data_in_order = ibv_query_qp_data_in_order(*mut ibv_qp, ibv_wr_opcode, u32) -> c_int;
    }
}

/// An open device.
pub(super) struct Context {
    pub functions: Functions,
    pub recent: Option<Recent>,
    pub raw: *mut ibv_context,
    pub name: String,
    /// Its folder in sysfs.
    pub path: PathBuf,
    pub limits: ibv_device_attr,
}

/// A device's name, and the outcome of opening it if it was wanted.
pub(super) type Listed = (String, Option<io::Result<Context>>);

impl Context {
    /// Loads `library`, a soname or a path, and opens the devices whose names are wanted.
    pub fn list(library: &str, is_wanted: impl Fn(&str) -> bool) -> io::Result<Vec<Listed>> {
        // SAFETY: it is the system's libibverbs, or the one that the user named.
        let loaded = politely(|| unsafe { VendorLibrary::open(library) });
        let found = loaded.and_then(|loaded| Ok((Functions::find(&loaded)?, Recent::find(&loaded).ok())));
        let (functions, recent) = found.map_err(|cause| {
            let cure = "install rdma-core, or set CANELE_VERBS_LIBRARY to the path of libibverbs.so.1";
            io::Error::other(format!("{cause}; {cure}"))
        })?;
        let mut count = 0;
        // SAFETY: the first call takes nothing. It fails only if the program has registered memory already,
        // and has thereby chosen for itself. The list has `count` devices, and an open one outlives it.
        unsafe {
            (functions.fork_init)();
            let list = (functions.get_device_list)(&mut count);
            if list.is_null() {
                return Ok(Vec::new());
            }
            let listed = std::slice::from_raw_parts(list, count as usize).iter().map(|&device| {
                let name = text(&(*device).name);
                let opened = is_wanted(&name).then(|| Self::open(functions, recent, device));
                (name, opened)
            });
            let listed = listed.collect();
            (functions.free_device_list)(list);
            Ok(listed)
        }
    }

    /// # Safety
    /// The device must be from a list that has not been freed.
    unsafe fn open(
        functions: Functions,
        recent: Option<Recent>,
        device: *mut ibv_device,
    ) -> io::Result<Self> {
        // SAFETY: the caller vouches for the device, and zeroes are valid limits.
        unsafe {
            if (*device).transport_type != IBV_TRANSPORT_IB {
                return Err(io::Error::other("it is neither InfiniBand nor RoCE"));
            }
            let raw = made("ibv_open_device", (functions.open_device)(device))?;
            let (name, path) = (text(&(*device).name), text(&(*device).ibdev_path).into());
            let mut context = Self { functions, recent, raw, name, path, limits: zeroed() };
            check("ibv_query_device", (functions.query_device)(raw, &mut context.limits))?;
            Ok(context)
        }
    }

    /// The calls that the header has inline.
    #[inline]
    pub fn operations(&self) -> &ibv_context_ops {
        // SAFETY: the context is open, and its table does not change.
        unsafe { &(*self.raw).ops }
    }

    /// The call at `offset` in the `verbs_context` around this context, if the library's has it.
    ///
    /// # Safety
    /// `F` must be the type of that field.
    pub unsafe fn extension<F: Copy>(&self, offset: usize) -> Option<F> {
        // SAFETY: an extended context ends the last `sz` bytes of a `verbs_context`, which include `sz`.
        unsafe {
            if (*self.raw).abi_compat as usize != usize::MAX {
                return None;
            }
            let start = self.raw.wrapping_byte_sub(offset_of!(verbs_context, context));
            let size = start.wrapping_byte_add(offset_of!(verbs_context, sz)).cast::<usize>().read();
            let field = start.wrapping_byte_add(offset).cast::<Option<F>>();
            if size >= size_of::<verbs_context>() - offset { field.read() } else { None }
        }
    }

    pub fn port(&self, number: u8) -> io::Result<ibv_port_attr> {
        // SAFETY: zeroes are valid attributes, of which the library fills the older ones.
        unsafe {
            let mut port: ibv_port_attr = zeroed();
            check("ibv_query_port", (self.functions.query_port)(self.raw, number, (&raw mut port).cast()))?;
            Ok(port)
        }
    }

    /// Zeroes for an empty entry.
    pub fn gid(&self, port: u8, index: u8) -> [u8; 16] {
        let mut gid = ibv_gid { raw: [0; 16] };
        // SAFETY: the library checks the numbers, and all bytes are a valid GID.
        unsafe {
            if (self.functions.query_gid)(self.raw, port, index.into(), &mut gid) == 0 {
                gid.raw
            } else {
                [0; 16]
            }
        }
    }

    pub fn paging(&self) -> Option<ibv_odp_caps> {
        type Query =
            unsafe extern "C" fn(*mut ibv_context, *const c_void, *mut ibv_device_attr_ex, usize) -> c_int;
        const _: fn(verbs_context) -> Option<Query> = |context| context.query_device_ex;
        // SAFETY: that proves the type. Zeroes are valid attributes, and their size is passed on.
        unsafe {
            let query = self.extension::<Query>(offset_of!(verbs_context, query_device_ex))?;
            let mut limits: ibv_device_attr_ex = zeroed();
            (query(self.raw, ptr::null(), &mut limits, size_of_val(&limits)) == 0).then_some(limits.odp_caps)
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: it is open, and what was made of it has been destroyed.
        unsafe { (self.functions.close_device)(self.raw) };
    }
}

fn text(field: &[c_char]) -> String {
    let bytes = CStr::from_bytes_until_nul(bytemuck::cast_slice(field)).unwrap_or_default();
    bytes.to_string_lossy().into()
}

/// Judges a call that returns an error number, or else -1 with `errno` set.
#[inline]
pub(super) fn check(call: &str, status: c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(failure(call, status)) }
}

/// Judges a call that returns null on failure.
pub(super) fn made<T>(call: &str, object: *mut T) -> io::Result<*mut T> {
    if object.is_null() { Err(failure(call, -1)) } else { Ok(object) }
}

#[cold]
fn failure(call: &str, status: c_int) -> io::Error {
    let cause = if status > 0 { io::Error::from_raw_os_error(status) } else { io::Error::last_os_error() };
    io::Error::new(cause.kind(), format!("{call}: {cause}"))
}
