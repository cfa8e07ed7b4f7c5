//! `nm_sr_request_t`, which the program allocates and never destroys. It holds what is gathered before the posting, and
//! the results after; so it owns nothing. Multicasts and remote calls have one too.
//!
//! A callback may free it, so nothing touches a request once that may have run. Its lock is taken after the engine's.

use std::collections::{BTreeMap, VecDeque};
use std::mem::MaybeUninit;

use canele::raw::mail::{Arrival, Events, Listener, Ticket};
use canele::raw::{Runtime, Status};
use canele_mpi::Result;
use parking_lot::{Mutex, MutexGuard};

use super::data::Descriptor;
use super::{Code, Gate, Session, given, invalid, runtime};

const SEND_COMPLETED: u32 = 1 << 0;
pub const RECV_UNEXPECTED: u32 = 1 << 1;
const RECV_DATA: u32 = 1 << 2;
const RECV_COMPLETED: u32 = 1 << 3;
const RECV_CANCELLED: u32 = 1 << 4;
pub const FINALIZED: u32 = 1 << 5;

pub type Notifier = extern "C" fn(u32, &EventInfo, usize);

/// `nm_sr_event_info_t`
#[repr(C)]
pub struct EventInfo {
    pub request: *const Request,
    pub unexpected: Unexpected,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Unexpected {
    pub gate: Gate,
    pub tag: u64,
    pub len: usize,
    pub session: Session,
    pub stamp: u64,
}

impl Unexpected {
    const NONE: Self = Self { gate: Gate::NULL, tag: 0, len: 0, session: Session::NULL, stamp: 0 };
}

#[repr(C)]
pub struct Request {
    /// Tells one that has been initialised.
    mark: u64,
    state: MaybeUninit<Mutex<State>>,
}

const _: () = assert!(size_of::<Request>() <= 320 && align_of::<Request>() == 8, "see nm_sr_request_t");

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Send,
    Receive,
}

/// Who hears of events.
#[derive(Clone, Copy)]
pub enum Monitor {
    Program(Notifier),
    /// The completion queue of this session.
    Queue(u32),
    Multicast(extern "C" fn(usize)),
    /// It is given the request, which is then freed.
    Call(extern "C" fn(*const Request, usize)),
}

pub struct State {
    pub role: Role,
    pub data: Option<Descriptor>,
    /// The length of a send's header, or of what a receive has read already.
    pub head: usize,
    pub priority: i32,
    /// What it is addressed to, with a receive's mask; and then what it has met.
    pub address: Option<(Gate, u64, u64)>,
    /// The one message that a receive wants.
    pub bound: Option<Arrival>,
    pub reference: usize,
    pub monitor: Option<(Monitor, u32)>,
    /// Present once it is posted.
    pub ticket: Option<Ticket>,
    pub happened: Events,
    pub len: usize,
    pub code: Code,
}

impl State {
    /// Refuses a request that is of the other kind, or has been posted.
    pub fn unposted(&mut self, role: Role) -> Result<&mut Self> {
        if self.check(role)?.ticket.is_some() {
            return Err(invalid(
                "the request has been posted; make this call before that, or initialise it again",
            ));
        }
        Ok(self)
    }

    pub fn check(&mut self, role: Role) -> Result<&mut Self> {
        match self.role {
            own if own == role => Ok(self),
            Role::Send => Err(invalid("the request is a send, and this call is for a receive")),
            Role::Receive => Err(invalid("the request is a receive, and this call is for a send")),
        }
    }

    fn posted(&mut self, role: Role) -> Result<Ticket> {
        self.check(role)?.ticket.ok_or_else(|| invalid("the request has not been posted"))
    }

    /// The program's bit for each event.
    fn bits(&self) -> [(u32, Events); 4] {
        let completed = if self.role == Role::Send { SEND_COMPLETED } else { RECV_COMPLETED };
        [
            (RECV_DATA, Events::MATCHED),
            (completed, Events::COMPLETED),
            (RECV_CANCELLED, Events::CANCELLED),
            (FINALIZED, Events::FINALIZED),
        ]
    }

    pub fn asked(&self) -> Events {
        let mask = self.monitor.map_or(0, |(_, mask)| mask);
        self.bits().into_iter().filter(|(bit, _)| mask & bit != 0).map(|(_, event)| event).collect()
    }
}

/// The requests that have been finalized, by session and role.
pub static COMPLETED: Mutex<BTreeMap<(u32, Role), VecDeque<Link>>> = Mutex::new(BTreeMap::new());

/// The code so far of each request that a call is waiting for or testing.
static AWAITED: Mutex<Vec<(Ticket, Code)>> = Mutex::new(Vec::new());

impl Request {
    const MARK: u64 = 0x6e6d_5f73_725f_7265;

    pub fn new(role: Role) -> Self {
        let state = State {
            role,
            data: None,
            head: 0,
            priority: 0,
            address: None,
            bound: None,
            reference: 0,
            monitor: None,
            ticket: None,
            happened: Events::empty(),
            len: 0,
            code: Code::Success,
        };
        Self { mark: Self::MARK, state: MaybeUninit::new(Mutex::new(state)) }
    }

    fn state(&self) -> Option<MutexGuard<'_, State>> {
        // SAFETY: only `new` writes the mark.
        (self.mark == Self::MARK).then(|| unsafe { self.state.assume_init_ref() }.lock())
    }
}

/// The program's pointer to a request.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Link(pub *const Request);

// SAFETY: a request is behind its lock, and the module's condition holds on any thread.
unsafe impl Send for Link {}
// SAFETY: as above.
unsafe impl Sync for Link {}

impl Link {
    pub fn lock(&self) -> Result<MutexGuard<'_, State>> {
        // SAFETY: the module's condition: a request lives until it is finalized, and while a call has it.
        let request = given(unsafe { self.0.as_ref() }, "the request")?;
        request.state().ok_or_else(|| invalid("the request has not been initialised"))
    }

    /// Sets its one monitor, and tells that of the events that are past.
    pub fn monitor(self, monitor: Monitor, mask: u32) -> Result<()> {
        let mut state = self.lock()?;
        if state.monitor.is_some() {
            return Err(invalid("the request has a monitor or a completion queue, and can have only one"));
        }
        state.monitor = Some((monitor, mask));
        let (ticket, asked) = (state.ticket, state.asked());
        drop(state);
        let Some(ticket) = ticket else { return Ok(()) };
        if !runtime()?.ask_for_events(ticket, asked) {
            let past = self.lock()?.happened & asked;
            [past.first(), past - past.first()]
                .into_iter()
                .filter(|it| !it.is_empty())
                .for_each(|it| self.tell(it));
        }
        Ok(())
    }

    fn tell(self, events: Events) {
        let Ok(state) = self.lock() else { return };
        let bits =
            state.bits().into_iter().filter(|&(_, event)| events.contains(event)).map(|(bit, _)| bit).sum();
        let State { monitor: Some((monitor, _)), reference, role, .. } = *state else { return };
        drop(state);
        match monitor {
            Monitor::Program(notify) => {
                notify(bits, &EventInfo { request: self.0, unexpected: Unexpected::NONE }, reference)
            }
            Monitor::Queue(session) => COMPLETED.lock().entry((session, role)).or_default().push_back(self),
            Monitor::Multicast(notify) => notify(reference),
            Monitor::Call(notify) => {
                notify(self.0, reference);
                super::rpc::free(self);
            }
        }
    }

    pub fn ticket(self, role: Role) -> Result<Ticket> {
        self.lock()?.posted(role)
    }

    pub fn wait(self, role: Role) -> Result<Code> {
        Ok(self.code_after(role, Runtime::wait_for_letter)?.0)
    }

    pub fn test(self, role: Role) -> Result<Code> {
        let (code, is_over) = self.code_after(role, Runtime::test_letter)?;
        Ok(if is_over { code } else { Code::Again })
    }

    /// Its code once `progress` has run, in which a callback may free it or post it again.
    fn code_after<T>(self, role: Role, progress: impl FnOnce(&Runtime, Ticket) -> T) -> Result<(Code, T)> {
        let (runtime, mut state) = (runtime()?, self.lock()?);
        let ticket = state.posted(role)?;
        AWAITED.lock().push((ticket, state.code));
        drop(state);
        let found = progress(runtime, ticket);
        let mut awaited = AWAITED.lock();
        let place = awaited.iter().rposition(|&(it, _)| it == ticket).expect("it was put there");
        Ok((awaited.swap_remove(place).1, found))
    }
}

impl Listener for Link {
    fn record(&self, ticket: Ticket, happened: Events, status: &Status) {
        let Ok(mut state) = self.lock() else { return };
        (state.ticket, state.happened, state.len) = (Some(ticket), happened, status.len);
        if happened.contains(Events::MATCHED) {
            state.address = Some((Gate::new(status.source), status.tag, !0));
        }
        if status.cancelled {
            state.code = Code::Cancelled;
        } else if let (Code::Success, Some(error)) = (state.code, &status.error) {
            let kind = if state.role == Role::Send { "send" } else { "receive" };
            state.code = Code::of(&error.clone().into(), &format!("a {kind} with tag {}", status.tag));
        }
        if state.code != Code::Success {
            AWAITED
                .lock()
                .iter_mut()
                .filter(|(it, _)| *it == ticket)
                .for_each(|(_, code)| *code = state.code);
        }
    }

    fn notify(&self, events: Events, _: &Status) {
        self.tell(events);
    }
}
