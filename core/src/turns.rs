//! Gives tasks their turns in one of the program's GPU streams.
//!
//! A task's [`Turn`] comes when the stream has done all that was queued before it, and the earlier turns have ended.
//! It ends when it is dropped, so no failure can leave a stream waiting.
//!
//! Invariant: the stream's gate is open up to the oldest turn that has not ended.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use canele_base::{Error, Result};
use canele_gpu::{Awaited, Gate, Stream, in_stream_order};
use parking_lot::Mutex;

use crate::buffer::Buffer;
use crate::memory::Memory;
use crate::message::{Envelope, Mode, Pattern, Request};
use crate::progress::Demand;
use crate::runtime::Runtime;

/// A stream whose context has failed never arrives, so the driver is asked this often.
const CHECK_EVERY: Duration = Duration::from_millis(20);

/// The turns of one stream.
pub struct Turns {
    runtime: &'static Runtime,
    gate: Gate,
    /// Held while a turn is put into the stream. That may wait for room there, so no task takes it.
    queueing: Mutex<()>,
    line: Mutex<Line>,
}

struct Line {
    /// The number of the latest turn.
    latest: u64,
    /// The turns that have not ended, oldest first, each with the task that waits to be first.
    waiting: VecDeque<(u64, Option<Waker>)>,
}

/// What a stream does during a turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meanwhile {
    /// It goes on.
    Runs,
    /// It waits for the turn's end.
    Waits,
}

/// A place in a stream.
pub struct Turn {
    turns: Arc<Turns>,
    number: u64,
    _awaited: Awaited,
    demand: Demand,
}

/// A send or a receive that has not started. Its buffer has been classified, on the thread that gave it and before a
/// later stream-ordered free could make the driver forget it.
pub struct Deferred(Memory, Partner);

enum Partner {
    To(Envelope),
    From(Pattern),
}

impl Turns {
    /// Gets ready for a stream. The first in its context waits for the whole device.
    pub fn open(runtime: &'static Runtime, stream: Stream) -> Result<Arc<Self>> {
        let scratch_limit = runtime.lock().settings().gpu_scratch;
        let gate = runtime.lock().gpu().open_gate(stream, scratch_limit)?;
        runtime.start_progress_thread()?;
        let line = Line { latest: gate.reached(), waiting: VecDeque::new() }.into();
        Ok(Arc::new(Self { runtime, gate, queueing: Mutex::new(()), line }))
    }

    /// Prepares a collective, which classifies its buffers, and then takes a turn for which the stream waits.
    pub fn take_for<T, E: From<Error>>(
        self: &Arc<Self>,
        prepare: impl FnOnce() -> Result<T, E>,
    ) -> Result<(Turn, T), E> {
        // A collective that is refused must not use up its tag.
        self.gate.refuse_capture()?;
        let prepared = in_stream_order(prepare)?;
        Ok((self.take(Meanwhile::Waits)?, prepared))
    }

    /// Puts a turn at the end of the stream. Nothing may be locked.
    pub fn take(self: &Arc<Self>, meanwhile: Meanwhile) -> Result<Turn> {
        let _queueing = self.queueing.lock();
        self.gate.refuse_capture()?;
        let awaited = self.runtime.lock().gpu().be_awaited(&self.gate)?;
        let mut line = self.line.lock();
        let number = line.latest + 1;
        line.latest = number;
        line.waiting.push_back((number, None));
        drop(line);
        let demand = self.runtime.progress_thread.demand();
        let turn = Turn { turns: self.clone(), number, _awaited: awaited, demand };
        self.gate.mark(number, meanwhile == Meanwhile::Waits).map(|()| turn)
    }
}

impl Line {
    fn place(&self, number: u64) -> usize {
        self.waiting.partition_point(|&(other, _)| other < number)
    }
}

impl Turn {
    /// Waits for it to come.
    ///
    /// # Errors
    /// If it never will, since the stream's context has failed or gone.
    pub async fn comes(&self) -> Result<()> {
        let (turns, number) = (self.turns.clone(), self.number);
        poll_fn(|context| {
            let mut line = turns.line.lock();
            let place @ 1.. = line.place(number) else { return Poll::Ready(()) };
            line.waiting[place].1 = Some(context.waker().clone());
            Poll::Pending
        })
        .await;
        let mut checked = Instant::now();
        let arrival = self.turns.runtime.watch(move |engine| {
            if turns.gate.reached() >= number {
                engine.gpu().attend(&turns.gate);
                return Some(Ok(()));
            }
            if checked.elapsed() < CHECK_EVERY {
                return None;
            }
            checked = Instant::now();
            engine.gpu().check(&turns.gate).err().map(Err)
        });
        arrival.await
    }

    /// Ends it, and keeps the progress thread at work on what it has started.
    pub fn end(self) -> Demand {
        self.demand.clone()
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let line = &mut *self.turns.line.lock();
        line.waiting.remove(line.place(self.number));
        let Some((first, waker)) = line.waiting.front_mut() else {
            return self.turns.gate.release(line.latest);
        };
        self.turns.gate.release(*first - 1);
        waker.take().into_iter().for_each(Waker::wake);
    }
}

impl Deferred {
    /// A standard send.
    pub fn send(runtime: &Runtime, buffer: Buffer<'_>, to: Envelope) -> Result<Self> {
        Ok(Self(in_stream_order(|| runtime.lock().locate(buffer))?, Partner::To(to)))
    }

    /// A receive.
    pub fn receive(runtime: &Runtime, buffer: Buffer<'_>, from: Pattern) -> Result<Self> {
        Ok(Self(in_stream_order(|| runtime.lock().locate(buffer))?, Partner::From(from)))
    }

    /// Starts it, in its turn.
    pub fn start(self, runtime: &Runtime) -> Result<Request> {
        let (Self(memory, partner), mut engine) = (self, runtime.lock());
        let started = match partner {
            Partner::To(to) => engine.send_located(memory, to, Mode::Standard),
            Partner::From(from) => Ok(engine.receive_located(memory, from)),
        };
        engine.flush_links();
        started
    }
}
