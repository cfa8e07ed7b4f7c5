//! The library itself: loading it, and starting it so that it leaves the program alone.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::{env, io, mem, ptr};

use canele_base::settings::Driver;
use canele_base::{Devices, VendorLibrary, report};

use super::Generation;
use super::context::Context;
use super::sys::{self, *};
use crate::selector::{Opening, Pick};

/// `PSM2_ERRHANDLER_NO_HANDLER`, with which errors are returned. The default handler ends the process.
pub(super) const NO_HANDLER: isize = -2;

/// Without it, PSM2 opens only one endpoint in a process.
const SEVERAL_ENDPOINTS: &str = "PSM2_MULTI_EP";

canele_base::functions! {
    pub(super) struct Functions from sys {
        init = psm2_init(*mut c_int, *mut c_int) -> psm2_error_t;
        register_handler = psm2_error_register_handler(psm2_ep_t, psm2_ep_errhandler_t) -> psm2_error_t;
        error_string = psm2_error_get_string(psm2_error_t) -> *const c_char;
        default_options = psm2_ep_open_opts_get_defaults(*mut psm2_ep_open_opts) -> psm2_error_t;
        open = psm2_ep_open(*mut u8, *const psm2_ep_open_opts, *mut psm2_ep_t, *mut psm2_epid_t) -> psm2_error_t;
        connect = psm2_ep_connect(
            psm2_ep_t, c_int, *const psm2_epid_t, *const c_int, *mut psm2_error_t, *mut psm2_epaddr_t, i64
        ) -> psm2_error_t;
        close = psm2_ep_close(psm2_ep_t, c_int, i64) -> psm2_error_t;
        open_queue = psm2_mq_init(psm2_ep_t, u64, *const psm2_optkey, c_int, *mut psm2_mq_t) -> psm2_error_t;
        option = psm2_mq_getopt(psm2_mq_t, c_int, *mut c_void) -> psm2_error_t;
        send = psm2_mq_send(psm2_mq_t, psm2_epaddr_t, u32, u64, *const c_void, u32) -> psm2_error_t;
        isend = psm2_mq_isend(
            psm2_mq_t, psm2_epaddr_t, u32, u64, *const c_void, u32, *mut c_void, *mut psm2_mq_req_t
        ) -> psm2_error_t;
        irecv = psm2_mq_irecv(
            psm2_mq_t, u64, u64, u32, *mut c_void, u32, *mut c_void, *mut psm2_mq_req_t
        ) -> psm2_error_t;
        ipeek = psm2_mq_ipeek(psm2_mq_t, *mut psm2_mq_req_t, *mut psm2_mq_status_t) -> psm2_error_t;
        test = psm2_mq_test(*mut psm2_mq_req_t, *mut psm2_mq_status_t) -> psm2_error_t;
    }
}

canele_base::functions! {
    /// PSM lacks it, and so does an old PSM2.
    struct Queries from sys {
        query = psm2_info_query(psm2_info_query_t, *mut c_void, usize, *mut psm2_info_query_arg_t) -> psm2_error_t;
    }
}

/// A library that has started. It is never finalized, since it could not start again.
pub(super) struct Library {
    pub functions: Functions,
    prefix: &'static str,
    /// The context in which it reaches device memory, if it does.
    pub context: Option<Context>,
}

impl Library {
    pub fn start(generation: &Generation, path: &str, opening: &Opening<'_>) -> Result<Self, String> {
        let unusable = |cause| {
            format!(
                "{path} cannot be loaded ({cause}); install it, or set {} to its path",
                generation.setting
            )
        };
        // SAFETY: it is the system's library, or the one that the user named.
        let loaded = unsafe { VendorLibrary::open(path) }.map_err(unusable)?;
        let rename = |name: &str| name.replacen("psm2", generation.name, 1);
        // SAFETY: `layouts` holds PSM's header to the same signatures.
        let functions = unsafe { Functions::find_renamed(&loaded, rename) }.map_err(unusable)?;
        let context = if generation.driver == Driver::Psm2 { gpu_direct(&loaded, opening) } else { None };
        let library = Self { functions, prefix: generation.name, context };

        settle_affinity(generation.no_affinity);
        if matches!(opening.pick, Pick::Rail(_)) && env::var_os(SEVERAL_ENDPOINTS).is_none() {
            // SAFETY: as in `settle_affinity`.
            unsafe { env::set_var(SEVERAL_ENDPOINTS, "1") };
        }
        let [mut major, mut minor] = generation.version;
        // SAFETY: the library compares this handler, and never calls it. Both calls may come first.
        let started = unsafe {
            let handler = mem::transmute::<isize, psm2_ep_errhandler_t>(NO_HANDLER);
            library
                .check("error_register_handler", (functions.register_handler)(ptr::null_mut(), handler))
                .and_then(|()| library.check("init", (functions.init)(&mut major, &mut minor)))
        };
        started.map(|()| library).map_err(|cause| cause.to_string())
    }

    /// Turns what `call`, named without its prefix, returned into a result.
    #[inline]
    pub fn check(&self, call: &str, code: psm2_error_t) -> io::Result<()> {
        if code == PSM2_OK { Ok(()) } else { Err(self.error(call, code)) }
    }

    #[cold]
    fn error(&self, call: &str, code: psm2_error_t) -> io::Error {
        // SAFETY: every code, known or not, has a static string.
        let meaning = unsafe { CStr::from_ptr((self.functions.error_string)(code)) }.to_string_lossy();
        io::Error::other(format!("{}_{call} failed: {meaning} ({code})", self.prefix))
    }
}

/// Keeps the library from undoing the launcher's binding, unless the user has set `variable` to 0.
fn settle_affinity(variable: &str) {
    // SAFETY: this is done once, as the job starts, and no thread of ours reads the environment from C.
    unsafe {
        match env::var_os(variable) {
            None => env::set_var(variable, "1"),
            // The library asks only whether it is set.
            Some(value) if value == "0" => env::remove_var(variable),
            Some(_) => {}
        }
    }
}

/// The context that PSM2 is about to take for its own, if it will then move device memory by GPU Direct.
fn gpu_direct(library: &VendorLibrary, opening: &Opening<'_>) -> Option<Context> {
    let is_on = |variable| env::var_os(variable).is_some_and(|value| value == "1");
    if !(is_on("PSM2_CUDA") && is_on("PSM2_GPUDIRECT") && is_cuda_build(library)) {
        return None;
    }
    match opening.devices {
        Devices::Chosen => Context::current(&opening.settings.cuda_library),
        Devices::Off => None,
        Devices::Unchosen => {
            report(format_args!(
                "rank {} stages device memory in spite of PSM2_GPUDIRECT=1, since it had no CUDA context when \
                 PSM2 started; call cudaSetDevice and cudaFree(0) before MPI_Init",
                opening.directory.lock().rank()
            ));
            None
        }
    }
}

fn is_cuda_build(library: &VendorLibrary) -> bool {
    let Ok(Queries { query }) = Queries::find(library) else { return false };
    let mut features = 0u32;
    // SAFETY: this query has no argument, needs no `psm2_init`, and answers in 32 bits.
    let code = unsafe { query(PSM2_INFO_QUERY_FEATURE_MASK, (&raw mut features).cast(), 0, ptr::null_mut()) };
    code == PSM2_OK && features & PSM2_INFO_QUERY_FEATURE_CUDA != 0
}
