//! The target's end of the notes: a task for each origin that has called, which obeys that origin in order.
//!
//! An origin that is slow, or waits for a lock, thus holds up no other. The data of puts and gets moves in the
//! background, any number at once. The tasks sleep on an inbox, so an idle window costs nothing.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::task::{Poll, Waker};

use canele::raw::{self, Buffer, Envelope, Mode, Runtime, pause, zeroed};
use canele_base::report;
use canele_datatype::Layout;
use parking_lot::Mutex;

use super::Window;
use super::action::{Action, Source};
use super::locks::LockKind;
use super::memory::Place;
use super::notes::{DATA, Fault, Note, Order, SLOTS, Shape, answer_tag};
use crate::{Class, Error, Mpi, Result};

/// The operands that a target holds at once, unless one alone is more. Many origins may accumulate much into one.
const MOST_STAGED: usize = 64 << 20;
/// An operand up to this size needs no room, which an origin that is computing may hold for long.
const SMALL_OPERAND: usize = 64 << 10;

/// What a window's tasks share with the program's calls.
#[derive(Default)]
pub(super) struct Service {
    /// The origins that have completed their part of the exposure epoch.
    completed: AtomicU32,
    /// What went wrong in it, which those origins do not wait to hear.
    failure: Mutex<Option<Error>>,
    /// The bytes of the operands that are on their way in.
    staged: AtomicUsize,
    /// The tasks that wait for room for theirs, or for the lock on this process's part.
    contenders: Mutex<Vec<Waker>>,
}

impl Service {
    /// The outcome of the exposure epoch, once so many origins have completed.
    pub fn end_exposure(&self, origins: u32) -> Option<Result<()>> {
        self.completed
            .fetch_update(Ordering::AcqRel, Ordering::Acquire, |count| count.checked_sub(origins))
            .ok()?;
        Some(self.failure.lock().take().map_or(Ok(()), Err))
    }

    /// To be called when the lock on this process's part has been taken or released.
    pub fn wake_contenders(&self) {
        self.contenders.lock().drain(..).for_each(Waker::wake);
    }

    /// Tries again each time that the contenders are woken.
    async fn contend(&self, mut succeeds: impl FnMut() -> bool) {
        poll_fn(|context| {
            let mut contenders = self.contenders.lock();
            if succeeds() {
                return Poll::Ready(());
            }
            contenders.push(context.waker().clone());
            Poll::Pending
        })
        .await;
    }

    /// Runs `work`, which holds an operand of `len` bytes, once there is room for that.
    async fn stage<T>(&self, len: usize, work: impl Future<Output = T>) -> T {
        if len <= SMALL_OPERAND {
            return work.await;
        }
        let grown = |staged| (staged == 0 || staged + len <= MOST_STAGED).then_some(staged + len);
        self.contend(|| self.staged.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grown).is_ok()).await;
        let value = work.await;
        self.staged.fetch_sub(len, Ordering::Relaxed);
        self.wake_contenders();
        value
    }
}

/// Serves a window until its inbox is closed and nothing uses its memory.
pub(super) async fn run(mpi: &'static Mpi, window: Arc<Window>) {
    let (runtime, mut tasks) = (&mpi.runtime, Vec::new());
    while let Some(caller) = runtime.next_caller(window.team.space()).await {
        let origin = window.team.index_of(caller).expect("only members know the space");
        let server = Server {
            runtime,
            window: window.clone(),
            origin,
            layouts: Default::default(),
            under_way: VecDeque::new(),
            fault: None,
            lock: None,
        };
        tasks.push(runtime.spawn(async move {
            // An origin that cannot be heard or answered would wait for ever.
            if let Err(error) = server.run().await {
                mpi.process
                    .abort(1, &format!("a window cannot serve its rank {origin}: {}", error.message()));
            }
        }));
    }
    for task in tasks {
        runtime.ended(task).await;
    }
}

/// What a target keeps for one origin.
struct Server {
    runtime: &'static Runtime,
    window: Arc<Window>,
    origin: u32,
    layouts: [Option<Arc<Layout>>; SLOTS],
    /// The messages that use the window's memory, oldest first.
    under_way: VecDeque<raw::Request>,
    /// The first that the origin has not heard of.
    fault: Option<Fault>,
    lock: Option<LockKind>,
}

impl Server {
    async fn run(mut self) -> Result<()> {
        let Envelope { space, peer, .. } = self.envelope(DATA);
        while let Some(bytes) = self.runtime.next_note(space, peer).await? {
            match Note::decode(&bytes)? {
                (Note::Access(order), carried) => self.obey(order, carried).await?,
                (Note::Lock { kind, is_answered }, _) => {
                    self.acquire(kind).await;
                    if is_answered {
                        self.answer(Ok(Vec::new()))?;
                    }
                }
                (Note::Flush, _) => self.flush().await?,
                (Note::Unlock, _) => {
                    self.flush().await?;
                    self.release();
                }
                (Note::Complete, _) => self.complete().await,
            }
        }
        self.settle().await;
        Ok(())
    }

    fn envelope(&self, tag: u64) -> Envelope {
        self.window.envelope(self.origin, tag)
    }

    async fn acquire(&mut self, kind: LockKind) {
        let (mut attempt, service) = (self.window.memory.own_locks().attempt(kind), &self.window.service);
        while attempt.stands_back() {
            pause().await;
        }
        service.contend(|| attempt.succeeds()).await;
        service.wake_contenders();
        self.lock = Some(kind);
    }

    fn release(&mut self) {
        self.window.memory.own_locks().unlock(self.lock.take().expect("the origin has locked"));
        self.window.service.wake_contenders();
    }

    async fn flush(&mut self) -> Result<()> {
        let fault = self.settle().await;
        self.answer(fault.map_or(Ok(Vec::new()), Err))
    }

    async fn complete(&mut self) {
        let fault = self.settle().await;
        let Service { completed, failure, .. } = &self.window.service;
        if let Some(fault) = fault {
            failure.lock().get_or_insert(fault.error(&format!("an access from rank {}", self.origin)));
        }
        completed.fetch_add(1, Ordering::AcqRel);
        self.runtime.lock().wake();
    }

    /// Waits for all that is under way, and gives the fault that the origin has not heard of.
    async fn settle(&mut self) -> Option<Fault> {
        while let Some(request) = self.under_way.pop_front() {
            let status = self.runtime.ended(request).await;
            self.note_outcome(status);
        }
        self.fault.take()
    }

    /// Lets a message go on in the background.
    fn keep(&mut self, request: raw::Request) {
        self.under_way.push_back(request);
        while let Some(status) = self.under_way.front().and_then(|&oldest| self.runtime.lock().take(oldest)) {
            self.under_way.pop_front();
            self.note_outcome(status);
        }
    }

    fn note_outcome(&mut self, status: raw::Status) {
        self.fault = self.fault.or(status.error.map(|error| self.blame(error)));
    }

    /// Only a code reaches the origin, so an unusual cause is told here.
    #[cold]
    fn blame(&self, error: impl Into<Error>) -> Fault {
        let (error, rank) = (error.into(), self.runtime.rank());
        if error.class() == Class::NoMem {
            return Fault::NoMemory;
        }
        report(format_args!(
            "rank {rank}: an access from rank {} of a window: {}",
            self.origin,
            error.message()
        ));
        Fault::Other
    }

    fn answer(&self, fetched: Result<Vec<u8>, Fault>) -> Result<()> {
        let (to, mut engine) =
            (self.envelope(answer_tag(fetched.as_ref().err().copied())), self.runtime.lock());
        let send = engine.start_owned_send(fetched.unwrap_or_default(), to, Mode::Standard)?;
        engine.forget(send);
        Ok(())
    }

    async fn obey(&mut self, order: Order, carried: &[u8]) -> Result<()> {
        let Order { action, offset, count, shape, len, fetches } = order;
        let layout = match shape {
            Shape::Contiguous => None,
            Shape::Known(slot) => self.layouts[slot].clone(),
            Shape::New(slot, description) => Some(self.layouts[slot].insert(description.layout()?).clone()),
        };
        let place = Place { offset, count, layout: layout.as_ref() };
        let residence = &mut None;
        let target =
            self.window.memory.buffer(self.window.team.index(), place, residence).ok_or(Fault::OutOfRange);
        let outcome = match action {
            Action::Get => match target.and_then(|target| self.send(target)) {
                Ok(()) => return Ok(()),
                Err(fault) => Err(fault),
            },
            _ if carried.len() == len => self.change(action, carried, target, fetches).await,
            Action::Put => self.receive(target).map(|()| Vec::new()),
            _ => {
                let work =
                    async { self.change(action, &self.receive_operand(len).await?, target, fetches).await };
                self.window.service.stage(len, work).await
            }
        };
        if fetches {
            return self.answer(outcome);
        }
        self.fault = self.fault.or(outcome.err());
        Ok(())
    }

    /// Starts to answer with the window's own bytes.
    fn send(&mut self, target: Buffer) -> Result<(), Fault> {
        let send = self.runtime.lock().start_send(target, self.envelope(answer_tag(None)), Mode::Standard);
        send.map_err(|error| self.blame(error)).map(|send| self.keep(send))
    }

    /// Starts to receive the data of a put into the window.
    fn receive(&mut self, target: Result<Buffer, Fault>) -> Result<(), Fault> {
        let start = |target| self.runtime.lock().start_receive(target, self.envelope(DATA).into());
        let receive = target.and_then(|target| start(target).map_err(|error| self.blame(error)));
        receive.inspect_err(|_| self.discard_data()).map(|receive| self.keep(receive))
    }

    async fn receive_operand(&self, len: usize) -> Result<Vec<u8>, Fault> {
        let start = |room| self.runtime.lock().start_owned_receive(room, self.envelope(DATA).into());
        let receive = zeroed(len).and_then(start).inspect_err(|_| self.discard_data());
        let (status, operand) = self.runtime.received(receive.map_err(|error| self.blame(error))?).await;
        status.into_result().map(|_| operand).map_err(|error| self.blame(error))
    }

    /// Takes the origin's next data, so that its send ends and the data after it meets its own note.
    fn discard_data(&self) {
        let mut engine = self.runtime.lock();
        if let Ok(receive) = engine.start_receive(Buffer::EMPTY, self.envelope(DATA).into()) {
            engine.forget(receive);
        }
    }

    /// Gives the target's earlier bytes if the origin `fetches` them.
    async fn change(
        &self,
        action: Action,
        operand: &[u8],
        target: Result<Buffer<'_>, Fault>,
        fetches: bool,
    ) -> Result<Vec<u8>, Fault> {
        let target = target?;
        let _updating = loop {
            match action.is_atomic().then(|| self.window.memory.own_locks().try_update()) {
                Some(None) => pause().await,
                right => break right,
            }
        };
        let earlier = if fetches { self.runtime.packed(target) } else { Ok(Vec::new()) };
        let earlier = earlier.map_err(|error| self.blame(error))?;
        action.apply(self.runtime, Source::Bytes(operand), target).map_err(|error| self.blame(error))?;
        Ok(earlier)
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};
    use std::pin::pin;
    use std::task::Context;

    use super::*;

    #[test]
    fn a_stalled_operand_holds_up_only_large_ones() {
        let (service, context) = (Service::default(), &mut Context::from_waker(Waker::noop()));
        let mut stalled = pin!(service.stage(MOST_STAGED, pending::<()>()));
        assert!(stalled.as_mut().poll(context).is_pending());
        assert!(pin!(service.stage(SMALL_OPERAND, ready(()))).poll(context).is_ready());
        assert!(pin!(service.stage(SMALL_OPERAND + 1, ready(()))).poll(context).is_pending());
    }
}
