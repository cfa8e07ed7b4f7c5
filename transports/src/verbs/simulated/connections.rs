//! What becomes of work on a connection: it is done in order and once, or else it fails.

use std::time::Duration;

use super::Landing;
use super::memory::store;
use super::world::{Errand, Progress, Purpose, World};
use crate::verbs::device::Fault;

const RETRIES: u8 = 7;
const TIMEOUT: Duration = Duration::from_millis(1);
/// How soon a peer that had no receive is tried again.
const NOT_READY: Duration = Duration::from_micros(10);

impl World {
    /// Takes one step with the oldest errand of the connection `number`.
    pub fn carry(&mut self, number: u32, errand: &mut Errand, at: Duration) -> Result<Progress, Fault> {
        let here = self.pairs[&number].port;
        let Some((there, theirs)) = self.answerer(number) else {
            errand.retries += 1;
            let may_retry = errand.retries <= RETRIES;
            return may_retry.then_some(Progress::Again(at + TIMEOUT)).ok_or(Fault::RetriesExhausted);
        };
        let needs_receive = matches!(errand.purpose, Purpose::Send) || errand.immediate.is_some();
        if needs_receive && self.receives[&self.pairs[&theirs].receives].posted.is_empty() {
            return Ok(Progress::Again(self.now() + NOT_READY));
        }
        self.check_source(here, errand)?;
        if let Purpose::Write(remote) = errand.purpose {
            let to = self.resolve(there, remote, errand.len)?;
            if errand.pieces.is_empty() {
                errand.pieces = self.cut(errand.len, self.ports[there].card.landing);
            }
            if let Some(piece) = errand.pieces.pop() {
                // SAFETY: the peer has registered it for writes.
                unsafe { store(to.address + piece.start as u64, &errand.bytes[piece]) };
            }
            if !errand.pieces.is_empty() {
                return Ok(Progress::Again(self.now() + Duration::from_nanos(1)));
            }
        }
        if needs_receive {
            let (id, parts) = self.take_receive(theirs).expect("one is posted");
            let is_send = matches!(errand.purpose, Purpose::Send);
            let outcome = if is_send { self.scatter(there, &parts, &errand.bytes) } else { Ok(()) };
            self.end_receive(theirs, id, outcome.map(|()| (errand.len, errand.immediate)), at);
            outcome.map_err(|_| Fault::Other("remote invalid request error"))?;
        }
        Ok(Progress::Ended(Ok(())))
    }

    /// The port and the queue pair at the other end, if that is connected to this one and can be reached.
    fn answerer(&self, number: u32) -> Option<(usize, u32)> {
        let ours = &self.pairs[&number];
        let (there, theirs, sequence) = ours.peer?;
        let pair = self.pairs.get(&theirs).filter(|pair| pair.port == there && !pair.has_failed)?;
        let is_joined = pair.peer == Some((ours.port, number, sequence));
        (is_joined && self.ports[ours.port].is_up && self.ports[there].is_up).then_some((there, theirs))
    }

    /// The pieces of a write. The last of them lands first.
    fn cut(&mut self, len: usize, landing: Landing) -> Vec<std::ops::Range<usize>> {
        let mut cuts = [len, self.dice.usize(..=len), self.dice.usize(..=len), 0];
        cuts.sort_unstable_by(|one, other| other.cmp(one));
        let cuts = if landing == Landing::Whole { &[len, 0][..] } else { &cuts };
        let mut pieces: Vec<_> = cuts.windows(2).map(|pair| pair[1]..pair[0]).collect();
        pieces.retain(|piece| !piece.is_empty());
        if landing == Landing::Shuffled {
            self.dice.shuffle(&mut pieces);
        }
        pieces
    }
}
