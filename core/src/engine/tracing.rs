//! The hooks by which the engine tells a [`Recorder`] what it does. With none, each is one branch.
//!
//! None is on the small-message path. A traced engine is not quiet, so it takes no shortcut; and a traced operation's
//! [heir](Heir::Trace) has its end noted.

use canele_base::{Counters, Rank, Result};
use canele_trace::Activity;

use super::copies::Far;
use super::operation::{Heir, Operations, Role, Stage};
use super::receive::route_of;
use super::{Engine, State};
use crate::buffer::Buffer;
use crate::explain::{Drivers, Explainer};
use crate::memory::Memory;
use crate::message::{Envelope, Request, Status};
use crate::route::{self, Route};
use crate::trace::{Flight, Recorder, Start};

impl Engine {
    /// Explains nothing until [`record`](Self::record) is given what this returns.
    pub(crate) fn hush(&mut self) -> Option<Explainer> {
        self.state.explainer.take()
    }

    /// Starts to trace. What has been sent so far was not the program's, and is not counted.
    pub(crate) fn record(
        &mut self,
        recorder: impl FnOnce(Vec<Drivers>) -> Recorder,
        explainer: Option<Explainer>,
    ) {
        let drivers = (0..self.size()).map(|peer| Drivers::to(peer, &mut self.links)).collect();
        let state = &mut self.state;
        state.operations.recorder = Some(Box::new(recorder(drivers)));
        (state.is_plain, state.is_quiet) = (false, false);
        (state.explainer, state.counters) = (explainer, Counters::default());
    }

    pub(crate) fn stop_recording(&mut self) -> Option<Box<Recorder>> {
        self.state.operations.recorder.take()
    }

    pub(crate) fn recorder(&mut self) -> Option<&mut Recorder> {
        self.state.operations.recorder.as_deref_mut()
    }

    /// The time, for [`trace_state`](Self::trace_state).
    #[inline(always)]
    pub(crate) fn trace_time(&self) -> Option<u64> {
        self.state.operations.recorder.as_deref().map(Recorder::now)
    }

    /// Notes a state that has lasted from `start` until now.
    #[inline(always)]
    pub(crate) fn trace_state(&mut self, activity: Activity, start: Option<u64>) {
        if let Some(start) = start {
            self.state.trace(|recorder| recorder.state(activity, start));
        }
    }

    /// Lets `start` start an operation on `buffer`, whose datatype the trace then knows.
    #[inline(always)]
    pub(super) fn traced(
        &mut self,
        buffer: Buffer<'_>,
        start: impl FnOnce(&mut Self) -> Result<Request>,
    ) -> Result<Request> {
        self.state.trace(|recorder| recorder.layout = buffer.layout().cloned());
        let started = start(self);
        if self.state.operations.recorder.is_some() {
            self.state.operations.trace_started(*started.as_ref().unwrap_or(&Request::DONE));
        }
        started
    }
}

impl State {
    #[inline(always)]
    fn trace(&mut self, note: impl FnOnce(&mut Recorder)) {
        #[cold]
        #[inline(never)]
        fn apart(recorder: &mut Recorder, note: impl FnOnce(&mut Recorder)) {
            note(recorder);
        }
        if let Some(recorder) = &mut self.operations.recorder {
            apart(recorder, note);
        }
    }

    /// A send is about to start.
    #[inline(always)]
    pub(super) fn trace_departure(&mut self, memory: &Memory) -> Option<Start> {
        self.operations.recorder.as_mut().map(|recorder| recorder.start(memory, true))
    }

    /// It has started, with `len` bytes.
    #[inline(always)]
    pub(super) fn trace_send(
        &mut self,
        send: Request,
        start: Option<Start>,
        to: Envelope,
        len: usize,
    ) -> Request {
        if let Some(start) = start {
            self.note_send(send, start, to, len);
        }
        send
    }

    #[cold]
    fn note_send(&mut self, send: Request, start: Start, to: Envelope, len: usize) {
        let route = route::eager(len, &self.peers[to.peer as usize].limits);
        let mut head = 0;
        if send != Request::DONE {
            // The answer to an offer brings another route.
            let operation = &mut self.operations[send];
            (operation.heir, operation.status.route, head) = (Heir::Trace, route, operation.status.len);
        }
        self.trace(|recorder| recorder.send(send, start, to, route, head));
    }

    /// A receive takes a message that has come whole, while the engine is not quiet.
    #[cold]
    pub(super) fn observe_delivery(&mut self, receive: Request, from: Envelope, len: usize) {
        if let Some(explainer) = &mut self.explainer {
            explainer.note("receives", &self.operations[receive].memory, route_of(len), from.peer);
        }
        self.operations.trace_match(receive, from, len, true);
    }

    /// An inbox has given out a note that came whole.
    pub(super) fn trace_note(&mut self, from: Envelope, len: usize) {
        self.trace(|recorder| {
            recorder.receive(Request::DONE, &Memory::stand_in(len), from, len, false);
            recorder.end(Request::DONE, &Status { route: route_of(len), ..Status::default() });
        });
    }

    /// The processor begins to move bytes.
    #[inline(always)]
    pub(super) fn trace_start(&mut self) {
        self.trace(|recorder| _ = recorder.start_step());
    }

    /// It has moved `len` bytes of an operation since then, or since the last step.
    #[inline(always)]
    pub(super) fn trace_step(&mut self, request: Request, activity: Activity, len: usize) {
        self.trace(move |recorder| recorder.step(request, activity, len));
    }

    /// The link begins to move bytes by itself.
    #[inline(always)]
    pub(super) fn trace_flight(&mut self, flight: Flight, activity: Activity, peer: Rank) {
        self.trace(move |recorder| recorder.take_off(flight, activity, peer));
    }

    /// It has moved `len` of them.
    #[inline(always)]
    pub(super) fn trace_landing(&mut self, flight: Flight, len: usize) {
        self.trace(move |recorder| recorder.land(flight, len));
    }

    /// A device is given a copy.
    pub(super) fn trace_copy(&mut self, far: &Far) {
        self.trace(|recorder| match *far {
            Far::Packed(_, packed) => recorder.start_copy(packed.len),
            Far::Loan(len, _) => recorder.start_copy(len),
        });
    }

    /// The oldest has ended.
    pub(super) fn trace_copied(&mut self, request: Request) {
        let (peer, role) = (self.operations[request].peer(), self.operations[request].role);
        self.trace(|recorder| recorder.end_copy(request, peer, role == Role::Send));
    }
}

impl Operations {
    #[cold]
    fn trace_started(&mut self, request: Request) {
        let is_posted = request != Request::DONE && self[request].stage == Stage::Posted;
        if is_posted && let Some((recorder, receive)) = self.traced(request) {
            receive.heir = Heir::Trace;
            recorder.post(request, &receive.memory);
        } else if let Some(recorder) = &mut self.recorder {
            recorder.layout = None;
        }
    }

    /// A receive takes a message of `len` bytes, which `is_whole` or else only offered.
    #[inline(always)]
    pub(super) fn trace_match(&mut self, request: Request, from: Envelope, len: usize, is_whole: bool) {
        if let Some((recorder, receive)) = self.traced(request) {
            if receive.heir == Heir::Caller {
                receive.heir = Heir::Trace;
            }
            // What was lost has no route of its own.
            receive.status.route = Route::default();
            recorder.receive(request, &receive.memory, from, len, is_whole);
        }
    }

    pub(super) fn trace_end(&mut self, request: Request) {
        if let Some((recorder, operation)) = self.traced(request) {
            recorder.end(request, &operation.status);
        }
    }
}
