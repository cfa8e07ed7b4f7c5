//! The origin's end of the notes: what it has sent to each target, and what it still waits for.
//!
//! Whatever is under way stays in its channel's queue until it has ended, whichever thread sees that. A call that
//! completes accesses waits for all that were queued before it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use canele::raw::{self, Buffer, Engine, Mode, Runtime};

use super::action::{Access, Source};
use super::layouts::Description;
use super::locks::LockKind;
use super::notes::{self, DATA, NOTE, Note, Order, SLOTS, Shape};
use super::{Window, advance};
use crate::{Error, Result};

/// The most data that goes in its note. For more, the copy costs more than a second message.
const CARRIED: usize = 2048;
/// While messages are under way, one access in so many makes progress.
const POLL_EVERY: u64 = 32;
/// With so many under way to one target, an access waits for half of them. That bounds the memory of an epoch of any length.
const MOST_UNDER_WAY: usize = 2048;

#[derive(Default)]
pub(super) struct Channels {
    by_rank: BTreeMap<u32, Channel>,
    /// Counts the calls that have used a channel.
    clock: u64,
    /// Under `MPI_Win_lock_all`, a target is locked when it is first accessed.
    locks_on_use: bool,
}

#[derive(Default)]
struct Channel {
    /// Oldest first, each with its time on the clock.
    under_way: VecDeque<(u64, Pending)>,
    /// Whether the target may still be storing something, though nothing is under way here.
    needs_flush: bool,
    is_locked: bool,
    /// The id of the layout in each of the target's slots.
    layouts: [u64; SLOTS],
    /// The first since the last call that completed accesses.
    failure: Option<Error>,
}

enum Pending {
    Message(Message),
    /// Messages that a [`Watch`] waits for.
    Watched(Arc<AtomicBool>),
}

#[derive(Clone, Copy)]
enum Message {
    Sent(raw::Request),
    Answer(raw::Request),
}

impl Message {
    fn request(self) -> raw::Request {
        let (Self::Sent(request) | Self::Answer(request)) = self;
        request
    }

    fn outcome(self, status: raw::Status, rank: u32) -> Result<()> {
        match self {
            Self::Sent(_) => Ok(status.into_result().map(drop)?),
            Self::Answer(_) => notes::verdict(status, rank),
        }
    }
}

/// The messages that use the buffers of an access which has a request.
pub(super) struct Watch {
    messages: [Option<Message>; 2],
    rank: u32,
    has_ended: Arc<AtomicBool>,
}

impl Watch {
    pub async fn ended(self, runtime: &Runtime) -> Result<()> {
        let mut outcome = Ok(());
        for message in self.messages.into_iter().flatten() {
            outcome = outcome.and(message.outcome(runtime.ended(message.request()).await, self.rank));
        }
        self.has_ended.store(true, Ordering::Release);
        outcome
    }
}

/// A channel, while it and the engine are locked.
struct Line<'a> {
    window: &'a Window,
    engine: &'a mut Engine,
    channel: &'a mut Channel,
    rank: u32,
    now: u64,
}

impl Line<'_> {
    fn keep(&mut self, message: Message) {
        if message.request() != raw::Request::DONE {
            self.channel.under_way.push_back((self.now, Pending::Message(message)));
        }
    }

    fn post(&mut self, note: Vec<u8>) -> Result<()> {
        let send =
            self.engine.start_owned_send(note, self.window.envelope(self.rank, NOTE), Mode::Standard)?;
        self.keep(Message::Sent(send));
        Ok(())
    }

    fn expect(&mut self, result: Buffer) -> Result<Message> {
        let from = notes::answers(self.window.envelope(self.rank, NOTE));
        self.engine.start_receive(result, from).map(Message::Answer).map_err(Error::of_buffer)
    }

    /// Sends a note whose answer is empty.
    fn ask(&mut self, note: Note) -> Result<()> {
        self.post(note.encode(0))?;
        self.expect(Buffer::EMPTY).map(|answer| self.keep(answer))
    }

    fn flush(&mut self) -> Result<()> {
        if std::mem::take(&mut self.channel.needs_flush) { self.ask(Note::Flush) } else { Ok(()) }
    }

    /// Gives the messages that use the origin's buffers. If one of those is refused, nothing is sent.
    fn order(&mut self, access: &Access) -> Result<[Option<Message>; 2]> {
        let Access { action, place, source, result } = *access;
        let slot = place.layout.map(|layout| (layout.id() as usize % SLOTS, layout));
        let shape = match slot {
            None => Shape::Contiguous,
            Some((slot, layout)) if self.channel.layouts[slot] == layout.id() => Shape::Known(slot),
            Some((slot, layout)) => Shape::New(slot, Box::new(Description::of(layout))),
        };
        let (len, fetches) = (source.len(), result.is_some());
        let order = Order { action, offset: place.offset, count: place.count, shape, len, fetches };
        let mut note = Note::Access(order).encode(if len <= CARRIED { len } else { 0 });

        let answer = result.map(|result| self.expect(result)).transpose()?;
        let data = self.supply(source, &mut note).and_then(|data| self.post(note).map(|()| data));
        if let (Err(_), Some(answer)) = (&data, answer) {
            self.engine.cancel(answer.request());
            self.engine.forget(answer.request());
        }
        let messages = [data?, answer];
        if let Some((slot, layout)) = slot {
            self.channel.layouts[slot] = layout.id();
        }
        self.channel.needs_flush |= !fetches;
        Ok(messages)
    }

    /// Adds the data to its note, or else sends it. Gives the send, unless that has ended.
    fn supply(&mut self, source: Source, note: &mut Vec<u8>) -> Result<Option<Message>> {
        let buffer = match source {
            Source::Buffer(buffer) => buffer,
            Source::Bytes(bytes) => {
                note.extend_from_slice(bytes);
                return Ok(None);
            }
        };
        let residence = self.engine.residence(&[buffer]).map_err(Error::of_buffer)?;
        let buffer = buffer.within(&residence);
        if buffer.len() <= CARRIED && self.engine.append_from_host(buffer, note).map_err(Error::of_buffer)? {
            return Ok(None);
        }
        let to = self.window.envelope(self.rank, DATA);
        let send = self.engine.start_send(buffer, to, Mode::Standard).map_err(Error::of_buffer)?;
        Ok((send != raw::Request::DONE).then_some(Message::Sent(send)))
    }
}

impl Channel {
    /// Drops what has ended from the front of the queue.
    fn retire(&mut self, engine: &mut Engine, rank: u32) {
        while let Some((_, pending)) = self.under_way.front() {
            match pending {
                Pending::Watched(has_ended) if has_ended.load(Ordering::Acquire) => {}
                Pending::Watched(_) => return,
                Pending::Message(message) => {
                    let Some(status) = engine.take(message.request()) else { return };
                    self.failure = self.failure.take().or(message.outcome(status, rank).err());
                }
            }
            self.under_way.pop_front();
        }
    }
}

impl Window {
    /// Uses the channel to `rank`, which is opened if need be.
    fn with_line<T>(&self, runtime: &Runtime, rank: u32, act: impl FnOnce(Line, bool) -> T) -> T {
        let (engine, channels) = (&mut *runtime.lock(), &mut *self.channels.lock());
        channels.clock += 1;
        let channel = channels.by_rank.entry(rank).or_default();
        act(Line { window: self, engine, channel, rank, now: channels.clock }, channels.locks_on_use)
    }

    /// Sends an access on its way. If it `has_request`, the caller must await the watch that this may give.
    pub(super) fn send(
        &self,
        runtime: &Runtime,
        rank: u32,
        access: &Access,
        has_request: bool,
    ) -> Result<Option<Watch>> {
        self.make_room(runtime, rank);
        self.with_line(runtime, rank, |mut line, locks_on_use| {
            if locks_on_use && !line.channel.is_locked {
                line.post(Note::Lock { kind: LockKind::Shared, is_answered: false }.encode(0))?;
                line.channel.is_locked = true;
            }
            let messages = line.order(access)?;
            if !has_request || messages.iter().all(Option::is_none) {
                messages.into_iter().flatten().for_each(|message| line.keep(message));
                return Ok(None);
            }
            let has_ended = Arc::<AtomicBool>::default();
            line.channel.under_way.push_back((line.now, Pending::Watched(has_ended.clone())));
            Ok(Some(Watch { messages, rank, has_ended }))
        })
    }

    fn make_room(&self, runtime: &Runtime, rank: u32) {
        let (now, under_way) = {
            let channels = self.channels.lock();
            (channels.clock, channels.by_rank.get(&rank).map_or(0, |channel| channel.under_way.len()))
        };
        let has_room = |engine: &mut Engine| {
            let mut channels = self.channels.lock();
            let channel = channels.by_rank.get_mut(&rank)?;
            channel.retire(engine, rank);
            (channel.under_way.len() <= MOST_UNDER_WAY / 2).then_some(())
        };
        if under_way >= MOST_UNDER_WAY {
            runtime.wait_until(has_room);
        } else if under_way > 0 && now.is_multiple_of(POLL_EVERY) {
            runtime.poll(has_room);
        }
    }

    /// Lets `close` send a last note down each open channel to `ranks`, and waits for all that is under way there.
    /// It makes progress even if nothing is.
    fn drain(
        &self,
        runtime: &Runtime,
        mut ranks: Range<u32>,
        close: impl Fn(&mut Line) -> Result<()>,
    ) -> Result<()> {
        let (mut outcome, mut is_idle) = (Ok(()), true);
        let now = {
            let (engine, channels) = (&mut *runtime.lock(), &mut *self.channels.lock());
            channels.clock += 1;
            for (&rank, channel) in channels.by_rank.range_mut(ranks.clone()) {
                outcome = outcome.and(close(&mut Line {
                    window: self,
                    engine,
                    channel,
                    rank,
                    now: channels.clock,
                }));
                is_idle &= channel.under_way.is_empty() && channel.failure.is_none();
            }
            channels.clock
        };
        if is_idle {
            advance(runtime);
            return outcome;
        }
        let mut failure = outcome.err();
        runtime.wait_until(|engine| {
            for (&rank, channel) in self.channels.lock().by_rank.range_mut(ranks.clone()) {
                ranks.start = rank;
                channel.retire(engine, rank);
                failure = failure.take().or(channel.failure.take());
                if channel.under_way.front().is_some_and(|&(time, _)| time <= now) {
                    return None;
                }
            }
            Some(())
        });
        failure.map_or(Ok(()), Err)
    }

    /// Waits until the buffers of the accesses to `ranks` may be used again.
    pub(super) fn complete_locally(&self, runtime: &Runtime, ranks: Range<u32>) -> Result<()> {
        self.drain(runtime, ranks, |_| Ok(()))
    }

    /// Waits until the accesses to `ranks` are complete at their targets too.
    pub(super) fn complete_remotely(&self, runtime: &Runtime, ranks: Range<u32>) -> Result<()> {
        self.drain(runtime, ranks, |line| line.flush())
    }

    /// Tells each target that this origin's epoch is over.
    pub(super) fn take_leave(&self, runtime: &Runtime, targets: &[u32]) -> Result<()> {
        for &rank in targets {
            self.with_line(runtime, rank, |mut line, _| {
                // Only the target can find an access out of range, and it is the origin that must hear of that.
                if self.memory.is_dynamic() {
                    line.flush()?;
                }
                line.channel.needs_flush = false;
                line.post(Note::Complete.encode(0))
            })?;
        }
        self.complete_locally(runtime, 0..self.team.size())
    }

    /// Waits until `rank` has granted the lock. The answer stays out of the queue, where it would hold up the
    /// flushes of other threads.
    pub(super) fn lock_remotely(&self, runtime: &Runtime, rank: u32, kind: LockKind) -> Result<()> {
        let grant = self.with_line(runtime, rank, |mut line, _| {
            line.post(Note::Lock { kind, is_answered: true }.encode(0))?;
            line.channel.is_locked = true;
            line.expect(Buffer::EMPTY)
        })?;
        grant.outcome(runtime.wait(grant.request()), rank)
    }

    pub(super) fn lock_on_use(&self) {
        self.channels.lock().locks_on_use = true;
    }

    /// Completes the accesses to `ranks`, and releases the locks that are held there.
    pub(super) fn unlock_remotely(&self, runtime: &Runtime, ranks: Range<u32>) -> Result<()> {
        self.channels.lock().locks_on_use = false;
        self.drain(runtime, ranks, |line| {
            if !std::mem::take(&mut line.channel.is_locked) {
                return line.flush();
            }
            line.channel.needs_flush = false;
            line.ask(Note::Unlock)
        })
    }
}
