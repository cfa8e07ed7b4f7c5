//! `nm_rpc_interface.h`

use std::cell::Cell;
use std::sync::Arc;

use canele::raw::mail::{Call, Data, Outgoing, Reception};
use canele::raw::{Envelope, Mode, mail};
use canele_mpi::{Address, Result};
use parking_lot::Mutex;

use super::data::{Descriptor, described, run};
use super::request::{FINALIZED, Link, Monitor, Request, Role};
use super::sendrecv::pattern;
use super::{Code, Gate, Owned, Session, answer, given, invalid, runtime, status, value};

type Handler = extern "C" fn(&Token);

/// The program's handle holds it, and so does each token.
struct Service {
    session: Session,
    reference: usize,
}

/// Those that take calls.
static SERVING: Mutex<Vec<(Arc<Service>, mail::Service)>> = Mutex::new(Vec::new());

/// Has the services that are `meant` take no more calls, and waits for their handlers.
fn stop(meant: impl Fn(&Arc<Service>) -> bool) {
    let stopped = Vec::from_iter(SERVING.lock().extract_if(.., |(service, _)| meant(service)));
    drop(stopped);
}

/// Stops the services of a session that is destroyed.
pub fn forget(session: Session) {
    stop(|service| service.session == session);
}

/// A call that has come. It lasts from its handler until its finalizer returns.
struct Token {
    call: Call,
    service: Arc<Service>,
    reference: Cell<usize>,
    /// How much of the header has been read.
    read: Cell<usize>,
    /// Where the body goes; absent once the handler has returned.
    pieces: Mutex<Option<Vec<Data>>>,
}

/// A call that goes out.
#[repr(C)]
struct Outcall {
    request: Request,
    to: Envelope,
    /// Of its header, and of its body.
    pieces: Mutex<[Vec<Data>; 2]>,
}

impl Outcall {
    fn link(&self) -> Link {
        Link(std::ptr::from_ref(self).cast())
    }
}

/// Frees a call whose notifier has returned.
pub fn free(call: Link) {
    _ = Owned(call.0.cast::<Outcall>().cast_mut()).take("the request");
}

#[unsafe(no_mangle)]
extern "C" fn nm_rpc_register(
    session: Session,
    tag: u64,
    mask: u64,
    handler: Option<Handler>,
    finalizer: Option<Handler>,
    reference: usize,
) -> *const Service {
    value(std::ptr::null(), || {
        let (runtime, handler) = (runtime()?, given(handler, "the handler")?);
        let pattern = pattern(session, Gate::NULL, tag, mask)?;
        let service = Arc::new(Service { session, reference });
        // The handler may unregister its service at once, on another thread.
        let (mut all, handle, listed) = (SERVING.lock(), Arc::into_raw(service.clone()), service.clone());
        let serving = runtime.serve_letters(pattern, move |call| {
            let (service, pieces) = (service.clone(), Mutex::new(Some(Vec::new())));
            let token =
                Box::new(Token { call, service, reference: reference.into(), read: 0.into(), pieces });
            handler(&token);
            let pieces = token.pieces.lock().take().filter(|pieces| !pieces.is_empty());
            let body = pieces.map(|pieces| value(Data::EMPTY, || Ok(Data::join(&pieces)?)));
            let then = Box::new(move |status: &canele::raw::Status| {
                // A finalizer cannot be told that its body is wrong.
                if let Some(error) = &status.error {
                    super::NATIVE.abort(&format!("a remote call with tag {}: {error}", status.tag));
                }
                finalizer.into_iter().for_each(|finalizer| finalizer(&token));
            });
            Reception { body, then }
        });
        all.push((listed, serving));
        Ok(handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_rpc_unregister(handle: *const Service) -> i32 {
    status(|| {
        // SAFETY: the module's condition: it is from `nm_rpc_register`, and is unregistered only once.
        let service = given((!handle.is_null()).then(|| unsafe { Arc::from_raw(handle) }), "the service")?;
        stop(|it| Arc::ptr_eq(it, &service));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_rpc_service_get_ref(service: Option<&Service>) -> usize {
    value(0, || Ok(given(service, "the service")?.reference))
}

#[unsafe(no_mangle)]
extern "C" fn nm_rpc_service_get_session(service: Option<&Service>) -> Session {
    value(Session::NULL, || Ok(given(service, "the service")?.session))
}

#[unsafe(no_mangle)]
extern "C" fn nm_rpc_req_create(session: Session, gate: Gate, tag: u64) -> Owned<Outcall> {
    value(Owned::NULL, || {
        let to = Envelope { space: session.number()?, peer: gate.number()?, tag };
        Ok(Owned::new(Outcall { request: Request::new(Role::Send), to, pieces: Mutex::default() }))
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_rpc_req_set_priority(call: Link, priority: i32) -> i32 {
    status(|| call.lock()?.unposted(Role::Send).map(|state| state.priority = priority))
}

fn pack(call: Option<&Outcall>, part: usize, piece: Data) -> Result<()> {
    let call = given(call, "the request")?;
    call.link().lock()?.unposted(Role::Send)?;
    call.pieces.lock()[part].push(piece);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn nm_rpc_req_pack_header(call: Option<&Outcall>, start: Address, len: usize) -> i32 {
    status(|| pack(call, 0, run(start, len)?))
}

#[unsafe(no_mangle)]
extern "C" fn nm_rpc_req_pack_body_data(call: Option<&Outcall>, data: Option<&Descriptor>) -> i32 {
    status(|| pack(call, 1, described(data)?))
}

#[unsafe(no_mangle)]
extern "C" fn nm_rpc_req_isend(call: Link) -> i32 {
    status(|| {
        let (priority, asked) =
            call.lock()?.unposted(Role::Send).map(|state| (state.priority, state.asked()))?;
        // SAFETY: the module's condition: the request begins a call, which lives at least until it is posted.
        let Outcall { to, pieces, .. } = unsafe { &*call.0.cast::<Outcall>() };
        let (to, [head, body]) = (*to, pieces.lock().clone());
        let letter = Outgoing { head: Data::join(&head)?, body: Data::join(&body)? };
        runtime()?.send_letter(&letter, to, (priority, Mode::Standard), (call, asked))?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_rpc_req_wait(call: Link) -> i32 {
    answer(|| {
        let (is_posted, has_notifier) =
            call.lock().map(|state| (state.ticket.is_some(), state.monitor.is_some()))?;
        if has_notifier {
            return Err(invalid("the request has a notifier, which frees it; do not wait for it too"));
        }
        let code = if is_posted { call.wait(Role::Send)? } else { Code::Invalid };
        free(call);
        Ok(code)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_rpc_req_set_notifier(
    call: Link,
    notifier: Option<extern "C" fn(*const Request, usize)>,
    reference: usize,
) -> i32 {
    status(|| {
        let notifier = given(notifier, "the notifier")?;
        call.lock()?.reference = reference;
        call.monitor(Monitor::Call(notifier), FINALIZED)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_rpc_get_header(token: Option<&Token>) -> *const u8 {
    value(std::ptr::null(), || Ok(given(token, "the token")?.call.head.as_ptr()))
}

#[unsafe(no_mangle)]
extern "C" fn nm_rpc_recv_header(token: Option<&Token>, to: Address, len: usize) -> i32 {
    status(|| {
        let Token { call, read, .. } = given(token, "the token")?;
        let rest = &call.head[read.get()..];
        let short = || invalid(format!("{len} bytes are asked for, and the header has {} left", rest.len()));
        let bytes = rest.get(..len).ok_or_else(short)?;
        run(to, len)?
            .with_buffer(|buffer| runtime().and_then(|runtime| Ok(runtime.unpack(bytes, buffer)?)))?;
        read.set(read.get() + len);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_rpc_irecv_data(token: Option<&Token>, data: Option<&Descriptor>) -> i32 {
    status(|| {
        let (data, mut pieces) = (described(data)?, given(token, "the token")?.pieces.lock());
        pieces.as_mut().ok_or_else(|| invalid("only the handler can say where the body goes"))?.push(data);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_rpc_get_source(token: Option<&Token>) -> Gate {
    value(Gate::NULL, || Ok(Gate::new(given(token, "the token")?.call.from.peer)))
}

#[unsafe(no_mangle)]
extern "C" fn nm_rpc_get_tag(token: Option<&Token>) -> u64 {
    value(0, || Ok(given(token, "the token")?.call.from.tag))
}

#[unsafe(no_mangle)]
extern "C" fn nm_rpc_get_size(token: Option<&Token>) -> usize {
    value(0, || Ok(given(token, "the token")?.call.body))
}

#[unsafe(no_mangle)]
extern "C" fn nm_rpc_get_service(token: Option<&Token>) -> *const Service {
    value(std::ptr::null(), || Ok(Arc::as_ptr(&given(token, "the token")?.service)))
}

#[unsafe(no_mangle)]
extern "C" fn nm_rpc_token_get_ref(token: Option<&Token>) -> usize {
    value(0, || Ok(given(token, "the token")?.reference.get()))
}

#[unsafe(no_mangle)]
extern "C" fn nm_rpc_token_set_ref(token: Option<&Token>, reference: usize) -> i32 {
    status(|| given(token, "the token").map(|token| token.reference.set(reference)))
}
