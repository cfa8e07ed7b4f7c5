//! `nm_sendrecv_interface.h`, whose one-call forms are inline.

use canele::raw::mail::{Arrival, Data, Events, Outgoing, Target, Wanted, Watch};
use canele::raw::{Envelope, Mode, Pattern};
use canele_mpi::Result;
use parking_lot::Mutex;

use super::data::{Descriptor, described};
use super::request::{
    COMPLETED, EventInfo, FINALIZED, Link, Monitor, Notifier, RECV_UNEXPECTED, Request, Role, State,
    Unexpected,
};
use super::{Code, Gate, Out, Session, answer, given, invalid, runtime, status};

pub fn pattern(session: Session, gate: Gate, tag: u64, mask: u64) -> Result<Pattern> {
    Ok(Pattern { space: session.number()?, source: gate.source()?, tag, mask })
}

/// Changes a request that has yet to be posted.
fn prepare(request: Link, role: Role, change: impl FnOnce(&mut State)) -> Result<()> {
    request.lock()?.unposted(role).map(change)
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_send_init(_: Session, request: Out<Request>) -> i32 {
    status(|| request.set(|| Ok(Request::new(Role::Send))))
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_send_pack_data(_: Session, request: Link, data: Option<&Descriptor>) -> i32 {
    status(|| {
        given(data, "the descriptor")
            .and_then(|data| prepare(request, Role::Send, |it| it.data = Some(*data)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_send_set_priority(_: Session, request: Link, priority: i32) -> i32 {
    status(|| prepare(request, Role::Send, |it| it.priority = priority))
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_send_header(_: Session, request: Link, len: usize) -> i32 {
    status(|| prepare(request, Role::Send, |it| it.head = len))
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_send_dest(_: Session, request: Link, gate: Gate, tag: u64) -> i32 {
    status(|| prepare(request, Role::Send, |it| it.address = Some((gate, tag, !0))))
}

fn submit(session: Session, request: Link, address: Option<(Gate, u64)>, mode: Mode) -> Result<()> {
    let mut state = request.lock()?;
    let State { data, head, priority, address: earlier, .. } = *state.unposted(Role::Send)?;
    let address = address.or(earlier.map(|(gate, tag, _)| (gate, tag)));
    let (gate, tag) = address.ok_or_else(|| invalid("the send has no destination; call nm_sr_send_dest"))?;
    state.address = Some((gate, tag, !0));
    let asked = state.asked();
    drop(state);
    let to = Envelope { space: session.number()?, peer: gate.number()?, tag };
    let letter = Outgoing::cut(data.map_or(Ok(Data::EMPTY), |data| data.data())?, head)?;
    runtime()?.send_letter(&letter, to, (priority, mode), (request, asked))?;
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_send_submit(session: Session, request: Link) -> i32 {
    status(|| submit(session, request, None, Mode::Standard))
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_send_isend(session: Session, request: Link, gate: Gate, tag: u64) -> i32 {
    status(|| submit(session, request, Some((gate, tag)), Mode::Standard))
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_send_issend(session: Session, request: Link, gate: Gate, tag: u64) -> i32 {
    status(|| submit(session, request, Some((gate, tag)), Mode::Synchronous))
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_recv_init(_: Session, request: Out<Request>) -> i32 {
    status(|| request.set(|| Ok(Request::new(Role::Receive))))
}

/// A descriptor spans the bytes that have been read already, which are left as they are.
fn target(descriptor: &Descriptor, read: usize) -> Result<Target> {
    let data = descriptor.data()?;
    Ok(Target { start: read, data: if read == 0 { data } else { data.part(read..data.len()) } })
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_recv_unpack_data(_: Session, request: Link, data: Option<&Descriptor>) -> i32 {
    status(|| {
        let (data, mut state) = (given(data, "the descriptor")?, request.lock()?);
        let State { ticket: Some(ticket), head, .. } = *state.check(Role::Receive)? else {
            state.data = Some(*data);
            return Ok(());
        };
        drop(state);
        let target = target(data, head)?;
        Ok(runtime()?.lock().give_target(ticket, target)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_recv_offset(_: Session, request: Link, len: usize) -> i32 {
    status(|| request.lock()?.check(Role::Receive).map(|state| state.head = len))
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_recv_match(_: Session, request: Link, gate: Gate, tag: u64, mask: u64) -> i32 {
    status(|| prepare(request, Role::Receive, |it| it.address = Some((gate, tag, mask))))
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_recv_match_event(_: Session, request: Link, info: Option<&EventInfo>) -> i32 {
    status(|| {
        let Unexpected { gate, tag, len, session, stamp } = given(info, "the event")?.unexpected;
        let from = Envelope { space: session.number()?, peer: gate.number()?, tag };
        prepare(request, Role::Receive, |it| it.bound = Some(Arrival { from, len, head: 0, stamp }))
    })
}

fn post(session: Session, request: Link, address: Option<(Gate, u64, u64)>) -> Result<()> {
    let mut state = request.lock()?;
    let State { data, head, bound, address: earlier, .. } = *state.unposted(Role::Receive)?;
    let asked = state.asked();
    drop(state);
    let wanted = match (bound.filter(|_| address.is_none()), address.or(earlier)) {
        (Some(arrival), _) => Wanted::This(arrival),
        (None, Some((gate, tag, mask))) => Wanted::Any(pattern(session, gate, tag, mask)?),
        (None, None) => return Err(invalid("the receive has no source; call nm_sr_recv_match")),
    };
    let target = data.map(|data| target(&data, head)).transpose()?;
    runtime()?.lock().receive_letter(wanted, target, (request, asked))?;
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_recv_post(session: Session, request: Link) -> i32 {
    status(|| post(session, request, None))
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_recv_irecv(session: Session, request: Link, gate: Gate, tag: u64, mask: u64) -> i32 {
    status(|| post(session, request, Some((gate, tag, mask))))
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_recv_peek(_: Session, request: Link, data: Option<&Descriptor>) -> i32 {
    answer(|| {
        let (runtime, ticket, data) = (runtime()?, request.ticket(Role::Receive)?, described(data)?);
        if request.lock()?.happened.is_empty() {
            runtime.poll_mail(|_| None::<()>);
            return Ok(Code::Again);
        }
        let bytes = runtime.peek_letter(ticket, data.len())?;
        data.with_buffer(|buffer| runtime.unpack(&bytes, buffer))?;
        Ok(Code::Success)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_swait(_: Session, request: Link) -> i32 {
    answer(|| request.wait(Role::Send))
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_rwait(_: Session, request: Link) -> i32 {
    answer(|| request.wait(Role::Receive))
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_stest(_: Session, request: Link) -> i32 {
    answer(|| request.test(Role::Send))
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_rtest(_: Session, request: Link) -> i32 {
    answer(|| request.test(Role::Receive))
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_rcancel(_: Session, request: Link) -> i32 {
    answer(|| {
        let (ticket, mut engine) = (request.ticket(Role::Receive)?, runtime()?.lock());
        Ok(match engine.cancel_letter(ticket) {
            true => Code::Success,
            false if engine.is_over(ticket) => Code::Already,
            false => Code::InProgress,
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_scancel(_: Session, request: Link) -> i32 {
    answer(|| {
        let ticket = request.ticket(Role::Send)?;
        Ok(if runtime()?.lock().is_over(ticket) { Code::Already } else { Code::NotImplemented })
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_progress(_: Session) -> i32 {
    status(|| runtime().map(|runtime| _ = runtime.poll_mail(|_| None::<()>)))
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_probe(
    session: Session,
    gate: Gate,
    sender: Out<Gate>,
    tag: u64,
    mask: u64,
    its_tag: Out<u64>,
    its_len: Out<usize>,
) -> i32 {
    answer(|| {
        let pattern = pattern(session, gate, tag, mask)?;
        let Some(Arrival { from, len, .. }) = runtime()?.poll_mail(|engine| engine.probe_letter(pattern))
        else {
            sender.offer(Gate::NULL);
            return Ok(Code::Again);
        };
        sender.offer(Gate::new(from.peer));
        its_tag.offer(from.tag);
        its_len.offer(len);
        Ok(Code::Success)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_request_set_ref(request: Link, reference: usize) -> i32 {
    answer(|| {
        let mut state = request.lock()?;
        if state.reference != 0 {
            return Ok(Code::Already);
        }
        state.reference = reference;
        Ok(Code::Success)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_request_get_ref(request: Link, reference: Out<usize>) -> i32 {
    status(|| reference.set(|| Ok(request.lock()?.reference)))
}

/// Reads what a send has once it is posted, and a receive once it has met its message.
fn result<T>(request: Link, place: Out<T>, read: impl FnOnce(Gate, u64, usize) -> T) -> Result<Code> {
    let State { role, ticket, happened, address, len, .. } = *request.lock()?;
    match address.filter(|_| ticket.is_some() && (role == Role::Send || happened.contains(Events::MATCHED))) {
        Some((gate, tag, _)) => place.set(|| Ok(read(gate, tag, len))).map(|()| Code::Success),
        None => Ok(Code::Again),
    }
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_request_get_tag(request: Link, place: Out<u64>) -> i32 {
    answer(|| result(request, place, |_, tag, _| tag))
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_request_get_size(request: Link, place: Out<usize>) -> i32 {
    answer(|| result(request, place, |_, _, len| len))
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_request_get_gate(request: Link, place: Out<Gate>) -> i32 {
    answer(|| result(request, place, |gate, _, _| gate))
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_request_monitor(_: Session, request: Link, mask: u32, notifier: Option<Notifier>) -> i32 {
    status(|| request.monitor(Monitor::Program(given(notifier, "the notifier")?), mask))
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_request_set_completion_queue(session: Session, request: Link) -> i32 {
    status(|| request.monitor(Monitor::Queue(session.number()?), FINALIZED))
}

fn pop_completed(session: Session, role: Role, place: Out<Link>) -> Result<Code> {
    let (key, mut found) = ((session.number()?, role), None);
    place.set(|| {
        let pop = || COMPLETED.lock().get_mut(&key)?.pop_front();
        found = runtime()?.poll_mail(|_| pop());
        Ok(found.unwrap_or(Link(std::ptr::null())))
    })?;
    Ok(if found.is_some() { Code::Success } else { Code::Again })
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_recv_success(session: Session, request: Out<Link>) -> i32 {
    answer(|| pop_completed(session, Role::Receive, request))
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_send_success(session: Session, request: Out<Link>) -> i32 {
    answer(|| pop_completed(session, Role::Send, request))
}

/// `struct nm_sr_monitor_s`
#[derive(Clone, Copy)]
#[repr(C)]
struct SessionMonitor {
    notifier: Option<Notifier>,
    events: u32,
    gate: Gate,
    tag: u64,
    mask: u64,
    reference: usize,
}

/// Each with its session, and the address by which the program knows it.
static WATCHES: Mutex<Vec<((Session, usize), Watch)>> = Mutex::new(Vec::new());

#[unsafe(no_mangle)]
extern "C" fn nm_sr_session_monitor_set(session: Session, monitor: Option<&SessionMonitor>) -> i32 {
    status(|| {
        let monitor = given(monitor, "the monitor")?;
        let SessionMonitor { notifier, events, gate, tag, mask, reference } = *monitor;
        if events != RECV_UNEXPECTED {
            return Err(invalid(
                "a session's monitor has only NM_SR_EVENT_RECV_UNEXPECTED; monitor requests for the rest",
            ));
        }
        let (notify, pattern) = (given(notifier, "p_notifier")?, pattern(session, gate, tag, mask)?);
        // The notifier may remove its monitor at once, on another thread.
        let mut watches = WATCHES.lock();
        let watch = runtime()?.lock().watch_mail(pattern, move |Arrival { from, len, stamp, .. }| {
            let unexpected = Unexpected { gate: Gate::new(from.peer), tag: from.tag, len, session, stamp };
            notify(RECV_UNEXPECTED, &EventInfo { request: std::ptr::null(), unexpected }, reference);
        });
        watches.push(((session, std::ptr::from_ref(monitor).addr()), watch));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_sr_session_monitor_remove(session: Session, monitor: usize) -> i32 {
    status(|| {
        let found = WATCHES.lock().extract_if(.., |(key, _)| *key == (session, monitor)).next();
        let (_, watch) = found.ok_or_else(|| invalid("the session has no such monitor"))?;
        runtime()?.unwatch_mail(watch);
        Ok(())
    })
}

/// Drops the monitors and completion queues of a session that is destroyed.
pub fn forget(session: Session) {
    let watches = Vec::from_iter(WATCHES.lock().extract_if(.., |((its, _), _)| *its == session));
    if let Ok(runtime) = runtime() {
        watches.into_iter().for_each(|(_, watch)| runtime.unwatch_mail(watch));
    }
    COMPLETED.lock().retain(|&(its, _), _| Session::new(its) != session);
}
