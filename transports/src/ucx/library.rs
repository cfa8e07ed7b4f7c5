//! `libucp`, opened at run time, and a context of it.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::{io, ptr};

use canele_base::VendorLibrary;

use super::sys::{self, *};
use crate::fabric::adapter::Ticket;

canele_base::functions! {
    pub(super) struct Functions from sys {
        status_string = ucs_status_string(ucs_status_t) -> *const c_char;
        config_read = ucp_config_read(*const c_char, *const c_char, *mut *mut ucp_config_t) -> ucs_status_t;
        config_modify = ucp_config_modify(*mut ucp_config_t, *const c_char, *const c_char) -> ucs_status_t;
        config_release = ucp_config_release(*mut ucp_config_t);
        init = ucp_init_version(c_uint, c_uint, *const ucp_params_t, *const ucp_config_t, *mut ucp_context_h)
            -> ucs_status_t;
        query = ucp_context_query(ucp_context_h, *mut ucp_context_attr_t) -> ucs_status_t;
        cleanup = ucp_cleanup(ucp_context_h);
        worker_create = ucp_worker_create(ucp_context_h, *const ucp_worker_params_t, *mut ucp_worker_h)
            -> ucs_status_t;
        worker_destroy = ucp_worker_destroy(ucp_worker_h);
        get_address = ucp_worker_get_address(ucp_worker_h, *mut *mut ucp_address_t, *mut usize) -> ucs_status_t;
        release_address = ucp_worker_release_address(ucp_worker_h, *mut ucp_address_t);
        get_efd = ucp_worker_get_efd(ucp_worker_h, *mut c_int) -> ucs_status_t;
        arm = ucp_worker_arm(ucp_worker_h) -> ucs_status_t;
        progress = ucp_worker_progress(ucp_worker_h) -> c_uint;
        ep_create = ucp_ep_create(ucp_worker_h, *const ucp_ep_params_t, *mut ucp_ep_h) -> ucs_status_t;
        send = ucp_tag_send_nbx(ucp_ep_h, *const c_void, usize, ucp_tag_t, *const ucp_request_param_t)
            -> ucs_status_ptr_t;
        receive = ucp_tag_recv_nbx(ucp_worker_h, *mut c_void, usize, ucp_tag_t, ucp_tag_t, *const ucp_request_param_t)
            -> ucs_status_ptr_t;
        cancel = ucp_request_cancel(ucp_worker_h, *mut c_void);
        free = ucp_request_free(*mut c_void);
    }
}

impl Functions {
    /// Opens `name`, a soname or a path.
    pub fn load(name: &str) -> io::Result<Self> {
        // SAFETY: it is the system's UCX, or the one that the user named.
        let library = unsafe { VendorLibrary::open(name) };
        library.and_then(|library| Self::find(&library)).map_err(|cause| {
            io::Error::other(format!("{cause}; install UCX, or set CANELE_UCX_LIBRARY to the path of libucp"))
        })
    }

    #[inline]
    pub fn check(&self, what: &str, status: ucs_status_t) -> io::Result<()> {
        if status == UCS_OK { Ok(()) } else { Err(self.error(what, status)) }
    }

    #[cold]
    pub fn error(&self, what: &str, status: ucs_status_t) -> io::Error {
        // SAFETY: every status has a static string.
        let cause = unsafe { CStr::from_ptr((self.status_string)(status)) };
        io::Error::other(format!("UCX cannot {what}: {}", cause.to_string_lossy()))
    }
}

/// A structure of parameters, none of which is given.
macro_rules! blank {
    ($type:ty) => {
        // SAFETY: UCX's parameters are numbers, pointers and optional functions, for which zeros are valid.
        unsafe { std::mem::zeroed::<$type>() }
    };
}
pub(super) use blank;

pub(super) struct Context {
    pub functions: Functions,
    pub handle: ucp_context_h,
}

impl Context {
    /// For tagged messages among `size` ranks. Each request has room for a ticket. `overrides` take the place
    /// of UCX's variables.
    pub fn new(functions: Functions, size: u32, overrides: &[(&CStr, &str)]) -> io::Result<Self> {
        let (mut config, mut handle) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the prefix and the file may be null.
        let status = unsafe { (functions.config_read)(ptr::null(), ptr::null(), &mut config) };
        functions.check("read its variables", status)?;
        let modify = |&(name, value): &(&CStr, &str)| {
            let text = CString::new(value)?;
            // SAFETY: the configuration is live, and both strings are terminated.
            let status = unsafe { (functions.config_modify)(config, name.as_ptr(), text.as_ptr()) };
            functions.check(&format!("use {value}"), status)
        };
        let outcome = overrides.iter().try_for_each(modify).and_then(|()| {
            let fields =
                UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_REQUEST_SIZE | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS;
            let parameters = ucp_params_t {
                field_mask: fields.into(),
                features: (UCP_FEATURE_TAG | UCP_FEATURE_WAKEUP).into(),
                request_size: size_of::<Ticket>().next_multiple_of(8),
                estimated_num_eps: size as usize,
                ..blank!(ucp_params_t)
            };
            // SAFETY: the mask names the fields that are set.
            let status =
                unsafe { (functions.init)(UCP_API_MAJOR, UCP_API_MINOR, &parameters, config, &mut handle) };
            functions.check("start (see UCX_TLS and UCX_NET_DEVICES)", status)
        });
        // SAFETY: a context keeps its own copy.
        unsafe { (functions.config_release)(config) };
        outcome.map(|()| Self { functions, handle })
    }

    /// The kinds of memory that it takes, one bit each.
    pub fn memory_types(&self) -> u64 {
        let mut answer = ucp_context_attr_t {
            field_mask: UCP_ATTR_FIELD_MEMORY_TYPES.into(),
            ..blank!(ucp_context_attr_t)
        };
        // SAFETY: the context is live, and only the field in the mask is written.
        let status = unsafe { (self.functions.query)(self.handle, &mut answer) };
        if status == UCS_OK { answer.memory_types } else { 0 }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: its worker is gone.
        unsafe { (self.functions.cleanup)(self.handle) };
    }
}
