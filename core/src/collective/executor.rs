//! Runs a schedule on buffers.
//!
//! [`Execution::advance`] starts transfers under the engine's lock, and never waits. It hands copies and
//! reductions back to its caller, since they may be slow or run a program's own code.
//!
//! A member that meets a message of the wrong size still sees the schedule through, so that no other waits
//! for ever and no buffer is in use after the call.

use std::task::{Poll, Waker};

use canele_base::{Error, Rank, Result};
use canele_gpu::Residence;

use super::argument;
use super::operator::Combiner;
use super::parts::Parts;
use super::schedule::{LANES, Span, Step};
use super::scratch::Scratch;
use super::team::Team;
use crate::buffer::Buffer;
use crate::engine::Engine;
use crate::message::{Envelope, Mode, Request, Status};
use crate::runtime::Runtime;

/// Where a tag has its lane, above any count of collectives.
const LANE_SHIFT: u32 = 56;

/// The memory of an [`Area`](super::schedule::Area).
pub(super) trait Units<'a>: Copy {
    fn select(self, span: Span) -> Buffer<'a>;
}

impl<'a> Units<'a> for Parts<'a> {
    #[inline(always)]
    fn select(self, span: Span) -> Buffer<'a> {
        Parts::select(self, span)
    }
}

/// A transfer that has started, and the bytes that it must bring.
pub(super) struct Transfer {
    request: Request,
    least: usize,
}

pub(super) struct Execution<'a, U> {
    /// Those that have not started.
    pub steps: &'a [Step],
    /// Both by [`Area`](super::schedule::Area).
    pub areas: [U; 3],
    pub residences: &'a [Residence; 3],
    pub team: &'a Team,
    pub tag: u64,
    /// As in [`Schedule`](super::schedule::Schedule).
    pub is_relayed: bool,
    pub under_way: &'a mut Vec<Transfer>,
    pub error: Option<Error>,
    /// Whether steps were dropped, whose messages may still come.
    pub has_given_up: bool,
}

/// What the caller of [`Execution::advance`] is to do.
pub(super) enum Next {
    Copy { from: Span, into: Span },
    Reduce { from: Span, into: Span },
    Return,
}

impl<'a, U: Units<'a>> Execution<'a, U> {
    /// Runs to the end. `combiner` is for a schedule that reduces.
    pub fn run(
        &mut self,
        runtime: &Runtime,
        combiner: Option<&Combiner<'_>>,
        spare: &mut Scratch,
    ) -> Result<()> {
        while !self.has_ended() {
            let next = runtime.wait_until(
                #[inline(always)]
                |engine| self.advance(engine, None).or_else(|| engine.linger()),
            );
            self.perform(next, runtime, combiner, spare);
        }
        self.error.take().map_or(Ok(()), Err)
    }

    /// Runs to the end, or until a transfer must end first, which will wake `waker`.
    pub fn poll(
        &mut self,
        runtime: &Runtime,
        combiner: Option<&Combiner<'_>>,
        spare: &mut Scratch,
        waker: &Waker,
    ) -> Poll<Result<()>> {
        while !self.has_ended() {
            let mut engine = runtime.lock();
            let next = self.advance(&mut engine, Some(waker));
            engine.flush_links();
            drop(engine);
            let Some(next) = next else { return Poll::Pending };
            self.perform(next, runtime, combiner, spare);
        }
        Poll::Ready(self.error.take().map_or(Ok(()), Err))
    }

    #[inline(always)]
    fn has_ended(&self) -> bool {
        self.steps.is_empty() && self.under_way.is_empty()
    }

    #[inline(always)]
    fn perform(
        &mut self,
        next: Next,
        runtime: &Runtime,
        combiner: Option<&Combiner<'_>>,
        spare: &mut Scratch,
    ) {
        let outcome = match next {
            Next::Return => return,
            _ if self.is_spoilt() => return,
            Next::Copy { from, into } => runtime.copy(self.buffer(from), self.buffer(into)).map(drop),
            Next::Reduce { from, into } => {
                assert!(self.under_way.is_empty(), "an operator may panic, so no buffer may be in use");
                combiner.expect("only reductions reduce").apply(self.buffer(from), self.buffer(into), spare)
            }
        };
        outcome.unwrap_or_else(|error| self.fail(error));
    }

    /// Goes on as far as it can. `None` means that transfers must end first.
    #[inline(always)]
    pub fn advance(&mut self, engine: &mut Engine, waker: Option<&Waker>) -> Option<Next> {
        loop {
            let Some((&step, rest)) = self.steps.split_first() else {
                return self.settle(engine, waker).then_some(Next::Return);
            };
            if matches!(step, Step::Wait) && !self.settle(engine, waker) {
                return None;
            }
            self.steps = rest;
            let (started, least) = match step {
                Step::Wait => continue,
                Step::Lane { lane, .. } => {
                    self.tag = in_lane(self.tag, lane);
                    continue;
                }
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
    fn settle(&mut self, engine: &mut Engine, waker: Option<&Waker>) -> bool {
        while let Some(&Transfer { request, least }) = self.under_way.last() {
            let ended = match waker {
                None => engine.take(request).map_or(Poll::Pending, Poll::Ready),
                Some(waker) => engine.poll_ended(request, waker),
            };
            let Poll::Ready(status) = ended else { return false };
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
        self.abandon(engine);
    }

    /// Drops the steps that have not started, and takes back the transfers that can be.
    #[cold]
    pub fn abandon(&mut self, engine: &mut Engine) {
        (self.steps, self.has_given_up) = (&[], true);
        self.under_way.iter().for_each(|transfer| engine.cancel(transfer.request));
    }

    #[cold]
    pub fn fail(&mut self, error: Error) {
        self.error.get_or_insert(error);
    }

    #[inline(always)]
    pub fn is_spoilt(&self) -> bool {
        self.error.is_some() && self.is_relayed
    }

    #[inline(always)]
    pub fn buffer(&self, span: Span) -> Buffer<'a> {
        self.areas[span.area as usize].select(span).within(&self.residences[span.area as usize])
    }

    #[inline(always)]
    fn envelope(&self, member: u32) -> Envelope {
        let peer = if self.team.is_inter() {
            rank_in_either_group(self.team, member)
        } else {
            self.team.rank(member)
        };
        Envelope { space: self.team.spaces.collective(), peer, tag: self.tag }
    }
}

/// The tag of a collective's messages in a lane, given that in any.
#[inline(always)]
pub(super) fn in_lane(tag: u64, lane: u8) -> u64 {
    const MASK: u64 = (LANES.next_power_of_two() as u64 - 1) << LANE_SHIFT;
    tag & !MASK | u64::from(lane) << LANE_SHIFT
}

/// In a schedule, the other group of an inter-team follows this one.
#[inline(never)]
fn rank_in_either_group(team: &Team, member: u32) -> Rank {
    let local = team.local();
    member.checked_sub(local.size()).map_or_else(|| local.rank(member), |other| team.rank(other))
}

#[cold]
pub(super) fn too_short(source: u32, len: usize, wanted: usize) -> Error {
    let or_failed = if len == 0 { ", or met an error itself" } else { "" };
    argument(format!(
        "in a collective, rank {source} of the job sent {len} bytes where {wanted} were due{or_failed}; every \
         process must pass the same amount of data"
    ))
}
