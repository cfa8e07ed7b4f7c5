//! Runs a schedule on a device, with all [lanes](super::lanes) at once.
//!
//! Each strand has an [`Execution`], as a schedule on the host does. But its copies and reductions are only
//! started here, and while they run the other strands go on. So one segment is reduced while others travel.

use std::task::{Poll, Waker, ready};

use canele_base::Result;
use canele_gpu::{Mark, Site};

use super::executor::{Execution, Next, Transfer, in_lane};
use super::kept::KeptParts;
use super::lanes::{self, Phase};
use super::operator::Combiner;
use super::schedule::{LANES, Schedule, Span, Step};
use crate::engine::Engine;
use crate::message::{Envelope, Mode, Request};
use crate::runtime::Runtime;

type Run<'a> = Execution<'a, &'a KeptParts>;

pub(super) struct Overlap {
    pub site: Site,
    /// In units.
    pub scratch_needed: u64,
    phases: Vec<Phase>,
    /// How many phases of this run have ended.
    ended: usize,
    /// One for each strand of the next.
    cursors: [Cursor; LANES as usize],
}

/// How far a strand has come.
#[derive(Default)]
struct Cursor {
    started: usize,
    under_way: Vec<Transfer>,
    local: Local,
    has_given_up: bool,
}

/// The copy or the reductions that must end before a strand's next step.
#[derive(Default)]
struct Local {
    /// The ends of a message to this process.
    copy: Vec<Request>,
    reductions: Option<Mark>,
}

/// All that the strands of a run share, but for its [`Execution`].
#[derive(Clone, Copy)]
struct Tools<'a> {
    runtime: &'a Runtime,
    site: Site,
    combiner: Option<&'a Combiner<'a>>,
    waker: &'a Waker,
}

impl Overlap {
    pub fn new(site: Site, schedule: &Schedule) -> Self {
        let (phases, scratch_needed) = lanes::split(schedule);
        Self { site, scratch_needed, phases, ended: 0, cursors: Default::default() }
    }

    /// [`Execution::poll`], with its own steps in place of those of `whole`.
    pub fn poll(
        &mut self,
        whole: &mut Run<'_>,
        runtime: &Runtime,
        combiner: Option<&Combiner<'_>>,
        waker: &Waker,
    ) -> Poll<Result<()>> {
        let tools = Tools { runtime, site: self.site, combiner, waker };
        while let Some(phase) = self.phases.get(self.ended) {
            let mut is_pending = false;
            for (strand, cursor) in phase.iter().zip(&mut self.cursors) {
                let mut run = Execution {
                    steps: &strand.steps[cursor.started..],
                    tag: in_lane(whole.tag, strand.lane),
                    under_way: &mut cursor.under_way,
                    error: whole.error.take(),
                    has_given_up: cursor.has_given_up,
                    ..*whole
                };
                if whole.has_given_up && !run.has_given_up {
                    run.abandon(&mut runtime.lock());
                }
                is_pending |= cursor.local.follow(&mut run, tools).is_pending();
                if run.has_given_up && !whole.has_given_up {
                    // The strands before this one must hear of it.
                    waker.wake_by_ref();
                }
                (cursor.started, cursor.has_given_up) =
                    (strand.steps.len() - run.steps.len(), run.has_given_up);
                (whole.error, whole.has_given_up) = (run.error, run.has_given_up);
            }
            if is_pending {
                return Poll::Pending;
            }
            self.cursors.iter_mut().for_each(|cursor| (cursor.started, cursor.has_given_up) = (0, false));
            self.ended += 1;
        }
        self.ended = 0;
        Poll::Ready(whole.error.take().map_or(Ok(()), Err))
    }
}

impl Local {
    /// Takes a strand as far as it can go.
    fn follow(&mut self, run: &mut Run<'_>, tools: Tools<'_>) -> Poll<()> {
        loop {
            let mut engine = tools.runtime.lock();
            ready!(self.settle(run, &mut engine, tools.waker));
            let next = run.advance(&mut engine, Some(tools.waker));
            engine.flush_links();
            drop(engine);
            let started = match next {
                None => return Poll::Pending,
                Some(Next::Return) => return Poll::Ready(()),
                _ if run.is_spoilt() => continue,
                Some(Next::Copy { from, into }) => self.start_copy(run, tools.runtime, from, into),
                Some(Next::Reduce { from, into }) => self.start_reductions(run, tools, from, into),
            };
            started.unwrap_or_else(|error| run.fail(error));
        }
    }

    fn settle(&mut self, run: &mut Run<'_>, engine: &mut Engine, waker: &Waker) -> Poll<()> {
        while let Some(&request) = self.copy.last() {
            ready!(engine.poll_ended(request, waker)).error.into_iter().for_each(|error| run.fail(error));
            self.copy.pop();
        }
        if let Some(mark) = self.reductions {
            let Poll::Ready(outcome) = engine.gpu().poll_mark(mark) else {
                // Nothing tells when a kernel has ended.
                waker.wake_by_ref();
                return Poll::Pending;
            };
            self.reductions = None;
            outcome.unwrap_or_else(|error| run.fail(error));
        }
        Poll::Ready(())
    }

    fn start_copy(&mut self, run: &Run<'_>, runtime: &Runtime, from: Span, into: Span) -> Result<()> {
        let own = Envelope { space: run.team.spaces.collective(), peer: runtime.rank(), tag: run.tag };
        let mut engine = runtime.lock();
        let receive = engine.start_receive(run.buffer(into), own.into())?;
        self.copy.push(receive);
        // An eager message would pass through the host.
        let send = engine.start_send(run.buffer(from), own, Mode::Synchronous);
        self.copy.push(send.inspect_err(|_| engine.cancel(receive))?);
        Ok(())
    }

    /// Queues a reduction and those that follow it at once. The host does any that the device cannot.
    fn start_reductions(
        &mut self,
        run: &mut Run<'_>,
        tools: Tools<'_>,
        from: Span,
        into: Span,
    ) -> Result<()> {
        let Tools { runtime, site, .. } = tools;
        let combiner = tools.combiner.expect("only reductions reduce");
        let arithmetic = combiner.arithmetic().expect("it was checked");
        let (mut next, mut are_queued) = (Some((from, into)), false);
        while let Some((from, into)) = next {
            let (from, into) = (run.buffer(from), run.buffer(into));
            let are_there = from.residence().is_device() && into.residence().is_device();
            // SAFETY: a reduction's units are plain bytes, which the schedule keeps apart from each other and from
            // transfers. All its device memory is at the site, and the strand awaits a mark before it goes on.
            if are_there && unsafe { runtime.lock().queue_reduction(site, arithmetic, from, into) } {
                are_queued = true;
            } else {
                if std::mem::take(&mut are_queued) {
                    runtime.await_reductions(site)?;
                }
                combiner.apply_by_host(runtime, from, into)?;
            }
            next = match *run.steps {
                [Step::Reduce { from, into }, ..] => Some((from, into)),
                _ => None,
            };
            run.steps = &run.steps[usize::from(next.is_some())..];
        }
        self.reductions = are_queued.then(|| runtime.lock().gpu().mark(site)).transpose()?;
        Ok(())
    }
}
