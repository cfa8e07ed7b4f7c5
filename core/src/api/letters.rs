//! Letters: messages that have priorities, may have many recipients, and may be handed to a function.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytemuck::Pod;
use canele_base::{Rank, Result};
use parking_lot::Mutex;

use super::{Comm, Request, Scope, Status, View, ViewMut};
use crate::buffer::Address;
use crate::mail::{self, Call, Data, Events, Listener, Reception, Target, Ticket, Tree, Wanted};
use crate::message::{self, Mode};
use crate::packed::zeroed;
use crate::runtime::Runtime;

/// Hands letters to a function, until it is dropped. See [`Comm::serve`].
#[must_use = "it serves only while it is kept"]
pub struct Service<'comm> {
    _service: mail::Service,
    comm: PhantomData<&'comm ()>,
}

/// Ends a request with the status of an exchange.
struct Ending(&'static Runtime, message::Request);

impl Listener for Ending {
    fn notify(&self, _: Events, status: &message::Status) {
        self.0.lock().end_task_as(self.1, status.clone());
    }
}

/// Keeps each sender's letters in order, though a short one is whole before a long one. `None` is on its way.
struct Line<L>(Mutex<BTreeMap<(Rank, u64), Option<L>>>);

impl<L> Line<L> {
    /// Keeps a place behind the sender's other letters.
    fn reserve(&self, sender: Rank) -> (Rank, u64) {
        let mut places = self.0.lock();
        let last = places.range((sender, 0)..=(sender, u64::MAX)).next_back();
        let place = (sender, last.map_or(0, |((_, number), _)| number + 1));
        places.insert(place, None);
        place
    }

    fn fill(&self, place: (Rank, u64), letter: L) {
        self.0.lock().insert(place, Some(letter));
    }

    /// The sender's first letter, if that is whole.
    fn take(&self, sender: Rank) -> Option<L> {
        let mut places = self.0.lock();
        let (&place, first) = places.range_mut((sender, 0)..=(sender, u64::MAX)).next()?;
        first.take().inspect(|_| _ = places.remove(&place))
    }
}

impl<'a> Scope<'a> {
    /// Starts to send a *letter*: a message that only [`collect`](Self::collect) or [`Comm::serve`] takes.
    ///
    /// Letters are in order only for one sender and one tag. Under `NMAD_STRATEGY=prio`, those that wait for a link
    /// leave by `priority`, the highest first.
    ///
    /// # Errors
    /// If there is no such rank.
    pub fn post<T: Pod>(
        &self,
        data: impl Into<View<'a, T>>,
        to: usize,
        tag: u32,
        priority: i32,
    ) -> Result<Request<'_, 'a, ()>> {
        let (letter, to) = (Data::from(data.into().buffer()).into(), self.comm.envelope(to, tag)?);
        let begin =
            |listener| self.comm.runtime.send_letter(&letter, to, (priority, Mode::Standard), listener);
        self.keep_letter(begin, |_, _| ())
    }

    /// Starts to [`post`](Self::post) one letter to many ranks, each with a priority. They pass it on along a tree, in
    /// which the most urgent are nearest to this process, and take it as any other.
    ///
    /// ```
    /// canele::run(|world| {
    ///     let (ours, mut theirs) = ([2.5; 100], [0.0; 100]);
    ///     world.scope(|scope| {
    ///         if world.rank() == 0 {
    ///             scope.multicast(&ours, (0..world.size()).map(|rank| (rank, 0)), 7)?;
    ///         }
    ///         scope.collect(&mut theirs, 0, 7)?.wait()
    ///     })?;
    ///     assert_eq!(theirs, ours);
    ///     Ok::<(), canele::Error>(())
    /// })?;
    /// # Ok::<(), canele::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such rank.
    pub fn multicast<T: Pod>(
        &self,
        data: impl Into<View<'a, T>>,
        recipients: impl IntoIterator<Item = (usize, i32)>,
        tag: u32,
    ) -> Result<Request<'_, 'a, ()>> {
        let Comm { runtime, team, .. } = self.comm;
        let recipient = |(rank, priority)| Ok((team.rank(self.comm.index(rank)?), priority));
        let recipients = recipients.into_iter().map(recipient).collect::<Result<_>>()?;
        let (letter, at) = (Data::from(data.into().buffer()).into(), (team.space(), tag.into()));
        self.keep_letter(
            |listener| runtime.multicast(&letter, at, (recipients, Tree::Default), listener),
            |_, _| (),
        )
    }

    /// Starts to receive a letter, as [`receive`](Self::receive) does any other message.
    pub fn collect<T: Pod>(
        &self,
        data: impl Into<ViewMut<'a, T>>,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Request<'_, 'a, Status>> {
        let wanted = Wanted::Any(self.comm.pattern(from.into(), tag.into())?);
        let target = Some(Target { data: data.into().buffer().into(), start: 0 });
        let begin = |listener| self.comm.runtime.lock().receive_letter(wanted, target, listener);
        self.keep_letter(begin, |comm, status| comm.received(status))
    }

    fn keep_letter<T>(
        &self,
        begin: impl FnOnce((Ending, Events)) -> Result<Ticket>,
        outcome: fn(&Comm<'_>, message::Status) -> T,
    ) -> Result<Request<'_, 'a, T>> {
        let runtime = self.comm.runtime;
        let request = runtime.lock().begin_task();
        let ticket = begin((Ending(runtime, request), Events::FINALIZED)).inspect_err(|_| {
            let mut engine = runtime.lock();
            engine.forget(request);
            engine.end_task(request);
        })?;
        Ok(self.keep(request, ticket, outcome))
    }
}

impl Comm<'_> {
    /// Makes active messages of the [letters](Scope::post) that have `tag` and that nothing is waiting to collect:
    /// `handler` is given each once it has come whole, or else why it could not. One sender's come in order.
    ///
    /// It runs within any call that waits or tests, or on the progress thread, so it should be brief. If it panics,
    /// the job ends.
    pub fn serve<T: Pod + Send>(
        &self,
        tag: u32,
        handler: impl FnMut(Status, Result<Vec<T>>) + Send + 'static,
    ) -> Service<'_> {
        let (runtime, team, handler) = (self.runtime, self.team.clone(), Arc::new(Mutex::new(handler)));
        let pattern = self.pattern(None, Some(tag)).expect("it names no rank");
        let line = Arc::new(Line(Mutex::default()));
        let service = runtime.serve_letters(pattern, move |Call { from, body, .. }| {
            let (team, handler, line) = (team.clone(), handler.clone(), line.clone());
            let turn = line.reserve(from.peer);
            let mut room = zeroed::<T>(body.div_ceil(size_of::<T>()));
            // SAFETY: the sequel keeps the elements until they have come, and any bytes are valid for `T`.
            let start = room.as_mut().ok().map(|room| unsafe { Address::new(room.as_mut_ptr().cast()) });
            let then = move |status: &message::Status| {
                let told = Status::of(status, &team);
                room.iter_mut().for_each(|elements| elements.truncate(told.count::<T>()));
                line.fill(turn, (told, status.error.clone().map_or(room, Err)));
                let handle = || {
                    let mut handler = handler.lock();
                    while let Some((told, letter)) = line.take(from.peer) {
                        handler(told, letter);
                    }
                };
                // To unwind through the call that happens to be waiting would free a buffer that is in use.
                catch_unwind(AssertUnwindSafe(handle)).unwrap_or_else(|_| runtime.abort(1));
            };
            Reception { body: start.map(|start| Data::bytes(start, body)), then: Box::new(then) }
        });
        Service { _service: service, comm: PhantomData }
    }
}

impl fmt::Debug for Service<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Service").finish_non_exhaustive()
    }
}
