//! SimGrid's C interface, opened at run time.
//!
//! SimGrid runs one actor at a time, each on a stack of its own. Any call here that an actor makes, but for a mere
//! question, may let the others run first, so no lock may be held across one.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::{io, process, slice};

use canele_base::{Rank, Result, VendorLibrary};

use crate::failure;

const SONAMES: [&str; 2] = ["libsimgrid.so", "libsimgrid.so.3.32"];

type Handle = NonNull<c_void>;
type Main = unsafe extern "C-unwind" fn(c_int, *mut *mut c_char);

/// SimGrid throws C++ exceptions, which the usual tables of functions do not allow.
macro_rules! api {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        struct Api {
            $($name: unsafe extern "C-unwind" fn($($argument),*) $(-> $result)?,)*
        }

        fn find(library: &VendorLibrary) -> Result<Api> {
            let lacks = |name| failure(format!("it has no function {name}"));
            // SAFETY: each signature is that of SimGrid's headers.
            unsafe { Ok(Api { $($name: library.function(stringify!($name)).ok_or_else(|| lacks(stringify!($name)))?,)* }) }
        }
    };
}

api! {
    simgrid_init(*mut c_int, *mut *mut c_char);
    simgrid_load_platform(*const c_char);
    simgrid_run();
    simgrid_get_clock() -> f64;
    sg_host_count() -> usize;
    sg_host_list() -> *const Handle;
    sg_host_get_name(Handle) -> *const c_char;
    sg_host_get_speed(Handle) -> f64;
    sg_host_get_route_latency(Handle, Handle) -> f64;
    sg_host_sendto(Handle, Handle, f64);
    sg_actor_create_(*const c_char, Handle, Main, c_int, *const *const c_char) -> *mut c_void;
    sg_actor_execute(f64);
    sg_actor_sleep_for(f64);
    sg_sem_init(c_int) -> Handle;
    sg_sem_acquire(Handle);
    sg_sem_acquire_timeout(Handle, f64) -> c_int;
    sg_sem_release(Handle);
}

static API: OnceLock<Api> = OnceLock::new();

/// Calls a function of the table. Its handles must be SimGrid's, and its strings must outlive the call.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => {{
        let function = API.get().expect("SimGrid is open").$name;
        // SAFETY: this module makes handles only from what SimGrid gives, which lives as long as the process, and
        // lends only strings that it holds.
        unsafe { function($($argument),*) }
    }};
}

/// Runs `work` where no frame would catch an exception, and then ends the process with its status. SimGrid explains an
/// exception only if it finds no handler, and every thread that Rust starts has one.
pub(super) fn run_uncaught(work: fn() -> u8) -> io::Error {
    extern "C-unwind" fn start(work: *mut c_void) -> *mut c_void {
        // SAFETY: it is the function that was cast below.
        let work = unsafe { std::mem::transmute::<*mut c_void, fn() -> u8>(work) };
        process::exit(work().into())
    }
    unsafe extern "C" {
        /// The usual declaration would forbid `start` to unwind.
        fn pthread_create(
            thread: *mut libc::pthread_t,
            attributes: *const libc::pthread_attr_t,
            start: extern "C-unwind" fn(*mut c_void) -> *mut c_void,
            argument: *mut c_void,
        ) -> c_int;
    }
    let mut thread = MaybeUninit::uninit();
    // SAFETY: there is room for the thread's id, null stands for the default attributes, and `start` expects this argument.
    match unsafe { pthread_create(thread.as_mut_ptr(), ptr::null(), start, work as *mut c_void) } {
        0 => loop {
            std::thread::park();
        },
        error => io::Error::from_raw_os_error(error),
    }
}

/// Opens the `library` that is named, or else the system's, and starts SimGrid with these `options`.
pub(super) fn open(library: Option<&str>, options: impl Iterator<Item = String>) -> Result<()> {
    // SAFETY: it is SimGrid, by its name or on the user's word.
    let open = |name| find(&unsafe { VendorLibrary::open(name) }?);
    let api = library.map_or_else(|| open(SONAMES[0]).or_else(|_| open(SONAMES[1])), open).map_err(|cause| {
        failure(format!(
            "cannot use SimGrid: {cause}; install it (libsimgrid-dev on Debian), or name it in CANELE_SIMGRID_LIBRARY"
        ))
    })?;
    API.get_or_init(|| api);
    let words = ["nm_simgrid_run".into()].into_iter().chain(options);
    let words = words.map(|word| CString::new(word).expect("an argument has no zero").into_raw());
    let words = Vec::leak(words.chain([ptr::null_mut()]).collect());
    let mut count = words.len() as c_int - 1;
    call!(simgrid_init(&raw mut count, words.as_mut_ptr()));
    Ok(())
}

/// Loads a platform, and gives its hosts.
pub(super) fn load(platform: &CStr) -> Vec<Host> {
    call!(simgrid_load_platform(platform.as_ptr()));
    let count = call!(sg_host_count());
    if count == 0 {
        return Vec::new();
    }
    let list = call!(sg_host_list());
    // SAFETY: the list has that many hosts.
    unsafe { slice::from_raw_parts(list, count) }.iter().copied().map(Host).collect()
}

/// Runs the actors to their end.
pub(super) fn run() {
    call!(simgrid_run())
}

/// The simulated time, in seconds.
pub(super) fn now() -> f64 {
    call!(simgrid_get_clock())
}

/// Has the calling actor take a share of its host's processor, until it has done so many `flops`.
pub(super) fn execute(flops: f64) {
    call!(sg_actor_execute(flops))
}

/// Has it sleep.
pub(super) fn sleep(seconds: f64) {
    call!(sg_actor_sleep_for(seconds))
}

/// What an actor does for a rank.
pub(super) trait Role {
    const NAME: &CStr;

    fn play(rank: Rank);
}

#[derive(Clone, Copy)]
pub(super) struct Host(Handle);

// SAFETY: only one actor runs at a time, on whatever thread.
unsafe impl Send for Host {}
// SAFETY: likewise.
unsafe impl Sync for Host {}

impl Host {
    pub fn name(self) -> String {
        let name = call!(sg_host_get_name(self.0));
        // SAFETY: it is a string that lives as long as the host.
        unsafe { CStr::from_ptr(name) }.to_string_lossy().into()
    }

    /// Of one core, in flops.
    pub fn speed(self) -> f64 {
        call!(sg_host_get_speed(self.0))
    }

    pub fn latency_to(self, other: Self) -> f64 {
        call!(sg_host_get_route_latency(self.0, other.0))
    }

    /// Has the calling actor wait for a flow of so many bytes to end.
    pub fn send_to(self, other: Self, bytes: usize) {
        call!(sg_host_sendto(self.0, other.0, bytes as f64))
    }

    /// Starts an actor here.
    pub fn start<R: Role>(self, rank: Rank) {
        unsafe extern "C-unwind" fn main<R: Role>(_: c_int, arguments: *mut *mut c_char) {
            // SAFETY: SimGrid passes a copy of the one argument below.
            let rank = unsafe { CStr::from_ptr(*arguments) };
            R::play(rank.to_string_lossy().parse().expect("it is a rank"));
        }
        let rank = CString::new(rank.to_string()).expect("a number has no zero byte");
        let arguments = [rank.as_ptr()];
        call!(sg_actor_create_(R::NAME.as_ptr(), self.0, main::<R>, 1, arguments.as_ptr()));
    }
}

/// A semaphore, by which one actor wakes another.
#[derive(Clone, Copy)]
pub(super) struct Bell(Handle);

// SAFETY: only one actor runs at a time, on whatever thread.
unsafe impl Send for Bell {}
// SAFETY: likewise.
unsafe impl Sync for Bell {}

impl Bell {
    pub fn new() -> Self {
        Self(call!(sg_sem_init(0)))
    }

    pub fn ring(self) {
        call!(sg_sem_release(self.0))
    }

    /// Waits for a ring, or for so many seconds, which may be infinite.
    pub fn hear(self, limit: f64) {
        if limit.is_finite() {
            call!(sg_sem_acquire_timeout(self.0, limit));
        } else {
            call!(sg_sem_acquire(self.0));
        }
    }
}
