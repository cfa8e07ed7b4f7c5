//! `nm_public.h`, `nm_launcher_interface.h` and `nm_session_interface.h`.

use std::ffi::c_char;

use canele_base::Rank;

use super::{Gate, NATIVE, Out, Session, Text, close_session, invalid, runtime, status, value};
use crate::arguments::keep_own_arguments;

/// `NM_ABI_VERSION`
const ABI_VERSION: i32 = 1;

#[unsafe(no_mangle)]
extern "C" fn nm_abi_version_check(version: i32) {
    if version != ABI_VERSION {
        NATIVE.abort(&format!(
            "this program has version {version} of the native headers, and the library {ABI_VERSION}; build it again"
        ));
    }
    NATIVE.expect();
}

#[unsafe(no_mangle)]
extern "C" fn nm_trace_add_synchro_point() {
    status(|| runtime().map(|runtime| runtime.mark_trace()));
}

fn join(argc: *mut i32, mut argv: *mut *mut c_char) -> canele_mpi::Result<()> {
    NATIVE.join()?;
    // SAFETY: the module's condition: they are those of `main`.
    unsafe { keep_own_arguments(argc, &raw mut argv) };
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn nm_launcher_init(argc: *mut i32, argv: *mut *mut c_char) -> i32 {
    // A program that went on alone would leave the others waiting.
    if status(|| join(argc, argv)) != 0 {
        NATIVE.abort("the job cannot start");
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn nm_launcher_exit() -> i32 {
    status(|| NATIVE.leave())
}

#[unsafe(no_mangle)]
extern "C" fn nm_launcher_abort() -> ! {
    NATIVE.abort("nm_launcher_abort was called")
}

#[unsafe(no_mangle)]
extern "C" fn nm_launcher_get_rank(rank: Out<i32>) -> i32 {
    status(|| rank.set(|| Ok(runtime()?.rank() as i32)))
}

#[unsafe(no_mangle)]
extern "C" fn nm_launcher_get_size(size: Out<i32>) -> i32 {
    status(|| size.set(|| Ok(runtime()?.size() as i32)))
}

fn of_job(rank: Rank) -> canele_mpi::Result<Rank> {
    let size = runtime()?.size();
    let refusal = || invalid(format!("the job has no rank {}; use one from 0 to {}", rank as i32, size - 1));
    (rank < size).then_some(rank).ok_or_else(refusal)
}

#[unsafe(no_mangle)]
extern "C" fn nm_launcher_get_gate(rank: i32, gate: Out<Gate>) -> i32 {
    status(|| gate.set(|| of_job(rank as Rank).map(Gate::new)))
}

#[unsafe(no_mangle)]
extern "C" fn nm_launcher_get_dest(gate: Gate, rank: Out<i32>) -> i32 {
    status(|| rank.set(|| Ok(of_job(gate.number()?)? as i32)))
}

#[unsafe(no_mangle)]
extern "C" fn nm_launcher_self_gate() -> Gate {
    value(Gate::NULL, || Ok(Gate::new(runtime()?.rank())))
}

#[unsafe(no_mangle)]
extern "C" fn nm_session_open(session: Out<Session>, label: Text) -> i32 {
    status(|| session.set(|| NATIVE.open_session(label.bytes("label")?).map(Session::new)))
}

/// The sessions that have joined the job, as `nm_launcher_init` does, and leave it when they are destroyed.
static WIRED: parking_lot::Mutex<Vec<Session>> = parking_lot::Mutex::new(Vec::new());

#[unsafe(no_mangle)]
extern "C" fn nm_session_init(
    session: Session,
    argc: *mut i32,
    argv: *mut *mut c_char,
    url: Out<*const c_char>,
) -> i32 {
    status(|| {
        url.set(|| {
            session.number()?;
            join(argc, argv)?;
            WIRED.lock().push(session);
            Ok(NATIVE.url()?.as_ptr())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_session_connect(session: Session, gate: Out<Gate>, url: Text) -> i32 {
    status(|| gate.set(|| session.number().and_then(|_| NATIVE.connect(url.bytes("url")?)).map(Gate::new)))
}

#[unsafe(no_mangle)]
extern "C" fn nm_session_destroy(session: Session) -> i32 {
    status(|| {
        close_session(session.number()?)?;
        let joins = WIRED.lock().extract_if(.., |wired| *wired == session).count();
        (0..joins).try_for_each(|_| NATIVE.leave())
    })
}
