//! Judges the sends and receives of a run, once it has ended.
//!
//! The rule of matching is that, taken in the order of posting, each receive has the oldest message of its sender
//! that fits its pattern and that no earlier receive took.

use canele::raw::{Claimed, Envelope, Pattern, Request, Status};
use canele_base::{Error, ErrorKind, Rank};

use crate::areas::Area;
use crate::buffers::Placed;
use crate::fate::Fate;

pub enum State {
    Pending(Request),
    Claimed(Claimed),
    Forgotten,
    Done(End),
}

pub struct End {
    pub status: Status,
    /// A copy of the memory as it was then.
    pub memory: Area,
    pub time: u64,
}

/// A send to an envelope, or a receive from a pattern. Its times are in the order of the program's acts.
pub struct Operation<A> {
    pub rank: Rank,
    pub address: A,
    pub buffer: Placed,
    pub state: State,
    pub started: u64,
    /// When the program first tried to take it back.
    pub cancelled: Option<u64>,
    pub is_synchronous: bool,
    /// What a probe said just before the receive.
    pub probed: Option<Status>,
}

pub type Send = Operation<Envelope>;
pub type Receive = Operation<Pattern>;

impl<A> Operation<A> {
    pub fn end(&self) -> Option<&End> {
        if let State::Done(end) = &self.state { Some(end) } else { None }
    }

    pub fn was_cancelled(&self) -> bool {
        self.end().is_some_and(|end| end.status.cancelled)
    }

    pub fn error(&self) -> Option<&Error> {
        self.end()?.status.error.as_ref()
    }

    fn len(&self) -> usize {
        self.buffer.area.buffer().len()
    }

    fn check_alone(&self) {
        let Some(End { status, memory, .. }) = self.end() else { return };
        assert!(self.buffer.area.is_as_reuse_left_it(), "a buffer was written after its operation had ended");
        let may_be_cancelled = || self.cancelled.is_some() && status.error.is_none() && memory.holds(&[]);
        assert!(!status.cancelled || may_be_cancelled(), "an operation was cancelled that cannot be");
    }
}

impl Send {
    /// Whether its device has failed it, or may have with nobody to hear.
    fn may_have_failed(&self, fate: &Fate) -> bool {
        let is_possible = self.buffer.is_on_device && fate.has_failed_a_device();
        is_possible && self.end().is_none_or(|end| end.status.error.is_some())
    }
}

impl Receive {
    fn fits(&self, send: &Send) -> bool {
        let (Pattern { space, source, tag, mask }, to) = (self.address, send.address);
        (to.peer, to.space, to.tag & mask) == (self.rank, space, tag & mask)
            && source.is_none_or(|source| source == send.rank)
    }

    /// What is wrong with it, if it was for `send`.
    fn flaw(&self, send: &Send, fate: &Fate) -> Option<&'static str> {
        let (message, room) = (send.buffer.area.message(), self.len());
        let Some(End { status, memory, .. }) = self.end() else {
            let may_have_failed =
                send.may_have_failed(fate) || self.buffer.is_on_device && fate.has_failed_a_device();
            let is_right = may_have_failed || self.buffer.area.holds(&message);
            return (!is_right).then_some("a forgotten receive has wrong bytes");
        };
        let (error, is_short) = (status.error.as_ref(), message.len() > room);
        let is_its = |status: &Status| (status.source, status.tag) == (send.rank, send.address.tag);
        // A message that its sender cannot read may be announced as an empty one.
        let is_probed =
            |probed: &Status| is_its(probed) && (probed.len == message.len() || send.may_have_failed(fate));
        if !is_its(status) || !self.probed.as_ref().is_none_or(is_probed) {
            return Some("a receive or its probe tells of the wrong message");
        }
        let is_excused = match error.map(Error::kind) {
            None | Some(ErrorKind::Truncated) => {
                if (status.len, error.is_some()) != (message.len().min(room), is_short) {
                    return Some("a receive has the wrong length, or is wrong about truncation");
                }
                return (!memory.holds(&message)).then_some("a receive has wrong bytes");
            }
            Some(ErrorKind::Peer) => send.may_have_failed(fate),
            Some(_) => {
                self.buffer.is_on_device && error.is_some_and(|error| fate.explains(&error.to_string()))
            }
        };
        if !is_excused {
            return Some("a receive has failed for no cause");
        }
        (!memory.is_intact_beyond(message.len())).then_some("a receive that failed wrote beyond its message")
    }
}

/// For a job that has run to its end.
pub fn judge_whole(sends: &[Send], receives: &[Receive], fate: &Fate) {
    let mut untaken = check_each(sends, receives, fate);
    for (index, receive) in receives.iter().enumerate().filter(|(_, receive)| !receive.was_cancelled()) {
        let status = receive.end().map(|end| &end.status);
        let source = status.map(|status| status.source).or(receive.address.source);
        let place = untaken.iter().position(|send| Some(send.rank) == source && receive.fits(send));
        let send = untaken.remove(place.unwrap_or_else(|| panic!("a message was made up: {status:?}")));
        if let Some(flaw) = receive.flaw(send, fate) {
            panic!("{flaw}: {status:?}, of {} bytes whose send had {:?}", send.len(), send.error());
        }
        let is_early = |end: &End| send.is_synchronous && end.time < receive.started;
        assert!(!send.end().is_some_and(is_early), "a synchronous send ended before its receive began");

        // A receive that was then cancelled was unmatched for all of that time.
        let was_waiting = |older: &Receive| {
            older.was_cancelled() && receive.end().is_some_and(|end| older.cancelled > Some(end.time))
        };
        let is_passed_over = |older: &Receive| was_waiting(older) && older.fits(send);
        assert!(!receives[..index].iter().any(is_passed_over), "a message passed over an older receive");
    }
    assert!(untaken.is_empty(), "{} messages were lost", untaken.len());
}

/// For one that an error has ended. What the pending receives have matched is unknown, so order is not judged.
pub fn judge_part(sends: &[Send], receives: &[Receive], fate: &Fate) {
    let sent = check_each(sends, receives, fate);
    for receive in receives.iter().filter(|receive| !receive.was_cancelled()) {
        let Some(End { status, .. }) = receive.end() else { continue };
        let is_its = |send: &&Send| receive.fits(send) && receive.flaw(send, fate).is_none();
        assert!(sent.iter().any(is_its), "a receive has what nobody sent: {status:?}");
    }
}

/// Checks what needs no pairing, and returns the sends that were not cancelled.
fn check_each<'a>(sends: &'a [Send], receives: &[Receive], fate: &Fate) -> Vec<&'a Send> {
    receives.iter().for_each(Operation::check_alone);
    for send in sends {
        send.check_alone();
        assert!(send.end().is_none_or(|end| end.memory.holds(&[])), "a send wrote to its buffer");
        if let Some(error) = send.error() {
            assert!(send.buffer.is_on_device, "a send from host memory has failed: {error}");
            fate.must_explain(error);
        }
    }
    sends.iter().filter(|send| !send.was_cancelled()).collect()
}
