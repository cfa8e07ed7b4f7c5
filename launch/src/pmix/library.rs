//! `libpmix`, opened at run time, behind safe calls.

use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;
use std::{mem, ptr, thread};

use canele_base::{Rank, Result, VendorLibrary, politely, report};

use super::sys::{self, pmix_info, pmix_proc, pmix_value};
use crate::error;

/// How many seconds the server may look for a value. Some would wait for ever for one that nobody has put.
const GET_PATIENCE: c_int = 60;

canele_base::functions! {
    struct Functions from sys {
        init = PMIx_Init(*mut pmix_proc, *mut pmix_info, usize) -> c_int;
        finalize = PMIx_Finalize(*const pmix_info, usize) -> c_int;
        abort = PMIx_Abort(c_int, *const c_char, *mut pmix_proc, usize) -> c_int;
        put = PMIx_Put(sys::pmix_scope_t, *const c_char, *mut pmix_value) -> c_int;
        commit = PMIx_Commit() -> c_int;
        fence = PMIx_Fence(*const pmix_proc, usize, *const pmix_info, usize) -> c_int;
        get = PMIx_Get(*const pmix_proc, *const c_char, *const pmix_info, usize, *mut *mut pmix_value) -> c_int;
        error_string = PMIx_Error_string(c_int) -> *const c_char;
    }
}

/// A value that the server holds.
#[derive(Debug)]
pub(super) enum Value {
    Number(u32),
    Text(String),
    Other,
}

/// The library, connected to the launcher's server.
#[derive(Debug)]
pub(super) struct Library {
    functions: Functions,
    namespace: Box<sys::pmix_nspace_t>,
    rank: Rank,
    /// How long a fence may take. Nothing interrupts one, so the process then ends.
    pub(super) patience: Option<Duration>,
}

impl Library {
    /// Opens `name`, a soname or a path, and connects.
    pub(super) fn connect(name: &str) -> Result<Self> {
        // SAFETY: it is the system's PMIx, or the one that the user named.
        let opened =
            politely(|| unsafe { VendorLibrary::open(name) }).and_then(|library| Functions::find(&library));
        let functions = opened.map_err(|cause| {
            error(format!(
                "{name} cannot be used ({cause}); set CANELE_PMIX_LIBRARY to the path of the launcher's \
                 libpmix.so.2"
            ))
        })?;
        let mut this = pmix_proc { nspace: [0; _], rank: 0 };
        // SAFETY: `this` is ours to write, and no directive is given.
        let status = politely(|| unsafe { (functions.init)(&mut this, ptr::null_mut(), 0) });
        let library = Self { functions, namespace: Box::new(this.nspace), rank: this.rank, patience: None };
        library.check("PMIx_Init", status).map_err(|cause| {
            error(format!(
                "{cause}: {name} cannot reach the launcher's server; set CANELE_PMIX_LIBRARY to the path \
                 of the launcher's own libpmix.so.2, and unset the PMIX_ variables for a program that a \
                 rank starts"
            ))
        })?;
        Ok(library)
    }

    pub(super) fn rank(&self) -> Rank {
        self.rank
    }

    /// The name of the job.
    pub(super) fn namespace(&self) -> String {
        let bytes = self.namespace.map(|each| each.to_ne_bytes()[0]);
        CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().into()
    }

    pub(super) fn put(&mut self, key: &str, text: &str) -> Result<()> {
        let (key, text) = (terminated(key)?, terminated(text)?);
        let mut value = value(sys::PMIX_STRING, text.as_ptr());
        // SAFETY: both strings outlive the call, which copies them.
        let status = unsafe { (self.functions.put)(sys::PMIX_GLOBAL as _, key.as_ptr(), &mut value) };
        self.check("PMIx_Put", status)
    }

    /// Waits for every rank, and brings all that they have put to this node.
    pub(super) fn fence(&mut self) -> Result<()> {
        // SAFETY: the library is connected.
        self.check("PMIx_Commit", unsafe { (self.functions.commit)() })?;
        let everyone = self.process(sys::PMIX_RANK_WILDCARD);
        let collect = directive(sys::PMIX_COLLECT_DATA, value(sys::PMIX_BOOL, true));
        let _watch = self.patience.map(end_unless_dropped_within);
        // SAFETY: each array has one element.
        self.check("PMIx_Fence", unsafe { (self.functions.fence)(&everyone, 1, &collect, 1) })
    }

    /// The value of `key` for `rank`, or for the whole job if that is the wildcard.
    pub(super) fn get(&mut self, rank: Rank, key: &str) -> Result<Value> {
        let (owner, name, mut found) = (self.process(rank), terminated(key)?, ptr::null_mut());
        let patience = directive(sys::PMIX_TIMEOUT, value(sys::PMIX_INT, GET_PATIENCE));
        // SAFETY: the arguments outlive the call, and there is one directive.
        let status = unsafe { (self.functions.get)(&owner, name.as_ptr(), &patience, 1, &mut found) };
        self.check(&format!("PMIx_Get of {key}"), status)?;
        // SAFETY: after a success, `found` is null or a value that is ours to free.
        Ok(if found.is_null() { Value::Other } else { unsafe { take(found) } })
    }

    pub(super) fn finalize(self) -> Result<()> {
        // SAFETY: no directive is given, and `self` is consumed, so no call follows.
        self.check("PMIx_Finalize", unsafe { (self.functions.finalize)(ptr::null(), 0) })
    }

    /// Asks the launcher to end every rank.
    pub(super) fn abort(self, code: i32) {
        // SAFETY: no array of processes stands for the whole job.
        unsafe { (self.functions.abort)(code, c"the program aborted".as_ptr(), ptr::null_mut(), 0) };
    }

    fn process(&self, rank: Rank) -> pmix_proc {
        pmix_proc { nspace: *self.namespace, rank }
    }

    fn check(&self, call: &str, status: c_int) -> Result<()> {
        if status == sys::PMIX_SUCCESS as c_int {
            return Ok(());
        }
        // SAFETY: every status, known or not, has a static string.
        let meaning = unsafe { CStr::from_ptr((self.functions.error_string)(status)) };
        Err(error(format!("{call} failed with {} ({status})", meaning.to_string_lossy())))
    }
}

fn end_unless_dropped_within(patience: Duration) -> Sender<()> {
    let (watch, dropped) = channel();
    // With no thread to spare, the fence only lacks its limit.
    let _ = thread::Builder::new().spawn(move || {
        if dropped.recv_timeout(patience) == Err(RecvTimeoutError::Timeout) {
            report(crate::absent(patience));
            // SAFETY: it runs no exit handler, which could wait for the thread that is in the fence.
            unsafe { libc::_exit(1) };
        }
    });
    watch
}

fn terminated(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| error(format!("PMIx cannot carry {text:?}")))
}

/// A value of the PMIx type `kind`, whose union holds `member`.
fn value<T: Copy>(kind: u32, member: T) -> pmix_value {
    const { assert!(size_of::<T>() <= size_of::<u64>() && align_of::<T>() <= align_of::<u64>()) };
    // SAFETY: a value is made of integers.
    let mut value = pmix_value { type_: kind as _, ..unsafe { mem::zeroed() } };
    // SAFETY: every member lies at the union's start, which has the room and the alignment.
    unsafe { (&raw mut value.data).cast::<T>().write(member) };
    value
}

fn directive(name: &[u8], value: pmix_value) -> pmix_info {
    let key = std::array::from_fn(|at| name.get(at).map_or(0, |&byte| byte as c_char));
    pmix_info { key, flags: 0, value }
}

/// Copies a value, and frees it.
///
/// # Safety
/// `found` must come from `PMIx_Get`, which allocates it and its string with `malloc`.
unsafe fn take(found: *mut pmix_value) -> Value {
    // SAFETY: the type says which member the union holds, and nothing is used after it is freed.
    unsafe {
        let member = &raw const (*found).data;
        let value = match u32::from((*found).type_) {
            sys::PMIX_UINT32 => Value::Number(member.cast::<u32>().read()),
            sys::PMIX_STRING => {
                let start = member.cast::<*mut c_char>().read();
                let text = if start.is_null() { c"" } else { CStr::from_ptr(start) }.to_string_lossy().into();
                libc::free(start.cast());
                Value::Text(text)
            }
            _ => Value::Other,
        };
        libc::free(found.cast());
        value
    }
}
