//! Runs a schedule on buffers.
//!
//! [`Execution::advance`] starts transfers under the engine's lock, and never waits. It hands copies and
//! reductions back to its caller, since they may be slow or run a program's own code.
//!
//! A member that meets a message of the wrong size still sees the schedule through, so that no other waits
//! for ever and no buffer is in use after the call.

use canele_base::{Error, Result};

use super::argument;
use super::combine::Combiner;
use super::parts::Parts;
use super::schedule::{Span, Step};
use super::scratch::Scratch;
use super::team::Members;
use crate::buffer::Buffer;
use crate::engine::Engine;
use crate::message::{Envelope, Mode, Request, Status};
use crate::runtime::Runtime;

/// A transfer that has started, and the bytes that it must bring.
pub(super) struct Transfer {
    request: Request,
    least: usize,
}

pub(super) struct Execution<'a> {
    /// Those that have not started.
    pub steps: &'a [Step],
    /// By [`Area`](super::schedule::Area).
    pub areas: [Parts<'a>; 3],
    pub members: &'a Members,
    pub space: u32,
    pub tag: u64,
    /// Whether what arrives is passed on or combined. A short message is then an error, and a member that has
    /// failed sends empty ones, so that the failure reaches all who depend on it.
    pub is_relayed: bool,
    pub under_way: &'a mut Vec<Transfer>,
    pub error: Option<Error>,
}

/// What the caller of [`Execution::advance`] is to do.
enum Next {
    Copy { from: Span, into: Span },
    Reduce { from: Span, into: Span },
    Return,
}

impl<'a> Execution<'a> {
    /// Runs to the end. `combiner` is for a schedule that reduces.
    pub fn run(
        &mut self,
        runtime: &Runtime,
        combiner: Option<&Combiner<'_>>,
        spare: &mut Scratch,
    ) -> Result<()> {
        while !(self.steps.is_empty() && self.under_way.is_empty()) {
            let outcome = match runtime.wait_until(
                #[inline(always)]
                |engine| self.advance(engine),
            ) {
                Next::Return => break,
                _ if self.is_spoilt() => continue,
                Next::Copy { from, into } => runtime.copy(self.buffer(from), self.buffer(into)).map(drop),
                Next::Reduce { from, into } => {
                    assert!(self.under_way.is_empty(), "an operator may panic, so no buffer may be in use");
                    combiner.expect("only reductions reduce").apply(
                        self.buffer(from),
                        self.buffer(into),
                        spare,
                    )
                }
            };
            outcome.unwrap_or_else(|error| self.fail(error));
        }
        self.error.take().map_or(Ok(()), Err)
    }

    /// Goes on as far as it can. `None` means that transfers must end first.
    #[inline(always)]
    fn advance(&mut self, engine: &mut Engine) -> Option<Next> {
        loop {
            let Some((&step, rest)) = self.steps.split_first() else {
                return self.settle(engine).then_some(Next::Return);
            };
            if matches!(step, Step::Wait) && !self.settle(engine) {
                return None;
            }
            self.steps = rest;
            let (started, least) = match step {
                Step::Wait => continue,
                Step::Copy { from, into } => return Some(Next::Copy { from, into }),
                Step::Reduce { from, into } => return Some(Next::Reduce { from, into }),
                Step::Send { to, data } => {
                    let data = if self.is_spoilt() { Buffer::EMPTY } else { self.buffer(data) };
                    (engine.start_send(data, self.envelope(to), Mode::Standard), 0)
                }
                Step::Receive { from, data } => {
                    let data = self.buffer(data);
                    let least = if self.is_relayed { data.len() } else { 0 };
                    let from = self.envelope(from).into();
                    if self.under_way.is_empty()
                        && let Some(status) = engine.receive_at_once(data, from)
                    {
                        self.check(status, least);
                        continue;
                    }
                    (engine.start_receive(data, from), least)
                }
            };
            match started {
                Ok(Request::DONE) => {}
                Ok(request) => self.under_way.push(Transfer { request, least }),
                Err(error) => self.give_up(engine, error),
            }
        }
    }

    /// Retires the transfers that have ended, and tells whether all have.
    #[inline(always)]
    fn settle(&mut self, engine: &mut Engine) -> bool {
        while let Some(&Transfer { request, least }) = self.under_way.last() {
            let Some(status) = engine.take(request) else { return false };
            self.under_way.pop();
            self.check(status, least);
        }
        true
    }

    #[inline(always)]
    fn check(&mut self, status: Status, least: usize) {
        if let Some(error) = status.error {
            self.fail(error);
        } else if status.len < least {
            self.fail(too_short(status.source, status.len, least));
        }
    }

    /// The engine refuses a buffer, so the schedule cannot be followed.
    #[cold]
    fn give_up(&mut self, engine: &mut Engine, error: Error) {
        self.fail(error);
        self.steps = &[];
        self.under_way.iter().for_each(|transfer| engine.cancel(transfer.request));
    }

    #[cold]
    fn fail(&mut self, error: Error) {
        self.error.get_or_insert(error);
    }

    #[inline(always)]
    fn is_spoilt(&self) -> bool {
        self.error.is_some() && self.is_relayed
    }

    #[inline(always)]
    fn buffer(&self, span: Span) -> Buffer<'a> {
        self.areas[span.area as usize].select(span)
    }

    #[inline(always)]
    fn envelope(&self, member: u32) -> Envelope {
        Envelope { space: self.space, peer: self.members.rank(member), tag: self.tag }
    }
}

#[cold]
fn too_short(source: u32, len: usize, wanted: usize) -> Error {
    let or_failed = if len == 0 { ", or met an error itself" } else { "" };
    argument(format!(
        "in a collective, rank {source} of the job sent {len} bytes where {wanted} were due{or_failed}; every \
         process must pass the same amount of data"
    ))
}
