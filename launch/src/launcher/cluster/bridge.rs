//! Carries the connections of the driver `control` between nodes, as a tunnel in each direction.
//!
//! The head passes each parcel to the node of its rank, and keeps nothing else. The tunnels' windows bound what
//! it and the daemons hold for a connection.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use rustix::event::PollFd;
use rustix::net::{Shutdown, shutdown};
use serde::{Deserialize, Serialize};

use super::tunnel::{Flow, Tunnel};

/// One end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct End {
    rank: usize,
    peer: usize,
    /// How many calls the caller's node had made before.
    serial: u64,
    is_caller: bool,
}

/// What one end says to the other.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::launcher) struct Parcel {
    to: End,
    word: Word,
}

#[derive(Debug, Serialize, Deserialize)]
enum Word {
    Call,
    ToOutlet(Flow),
    ToIntake(Flow),
}

/// This node's ends of its connections.
#[derive(Default)]
pub(super) struct Bridges {
    open: HashMap<End, Bridge>,
    calls: u64,
}

struct Bridge {
    socket: Arc<File>,
    intake: Tunnel,
    outlet: Tunnel,
}

impl End {
    fn tell_other(self, word: Word) -> Parcel {
        Parcel { to: Self { rank: self.peer, peer: self.rank, is_caller: !self.is_caller, ..self }, word }
    }
}

impl Parcel {
    /// The rank whose node it is for.
    pub(super) fn rank(&self) -> usize {
        self.to.rank
    }
}

impl Bridges {
    /// Takes the `socket`, which never blocks, by which `rank` calls `peer`.
    pub(super) fn call(&mut self, rank: usize, peer: usize, socket: OwnedFd) -> Parcel {
        let end = End { rank, peer, serial: self.calls, is_caller: true };
        self.calls += 1;
        self.open.insert(end, Bridge::new(socket));
        end.tell_other(Word::Call)
    }

    /// Acts on a parcel. If it is a call, returns the callee and its socket.
    pub(super) fn hear(&mut self, Parcel { to, word }: Parcel) -> std::io::Result<Option<(usize, OwnedFd)>> {
        match (word, self.open.get_mut(&to)) {
            (Word::Call, _) => {
                let (ours, theirs) = UnixStream::pair()?;
                [&ours, &theirs].iter().try_for_each(|socket| socket.set_nonblocking(true))?;
                self.open.insert(to, Bridge::new(ours.into()));
                return Ok(Some((to.rank, theirs.into())));
            }
            (Word::ToOutlet(flow), Some(bridge)) => bridge.outlet.hear(flow),
            (Word::ToIntake(flow), Some(bridge)) => bridge.intake.hear(flow),
            (_, None) => {}
        }
        Ok(None)
    }

    /// What to poll before the next [`advance`](Self::advance).
    pub(super) fn watched(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.open.values().flat_map(|bridge| [&bridge.intake, &bridge.outlet]).filter_map(Tunnel::watched)
    }

    /// Moves what can move without waiting, and returns what to tell other nodes.
    pub(super) fn advance(&mut self) -> Vec<Parcel> {
        let (mut parcels, mut buffer) = (Vec::new(), [0; 1 << 16]);
        self.open.retain(|end, Bridge { socket, intake, outlet }| {
            let words = [
                intake.advance(&mut buffer).map(Word::ToOutlet),
                outlet.advance(&mut buffer).map(Word::ToIntake),
            ];
            parcels.extend(words.into_iter().flatten().map(|word| end.tell_other(word)));
            if outlet.is_closed() {
                let _ = shutdown(&*socket, Shutdown::Write);
            }
            !(intake.is_closed() && outlet.is_closed())
        });
        parcels
    }

    /// Returns all that the ranks, which have gone, left in their sockets.
    pub(super) fn drain(&mut self) -> Vec<Parcel> {
        self.open.values_mut().for_each(|bridge| bridge.intake.hear(Flow::Room(usize::MAX)));
        let rounds = std::iter::repeat_with(|| self.advance()).take_while(|parcels| !parcels.is_empty());
        rounds.flatten().collect()
    }
}

impl Bridge {
    fn new(socket: OwnedFd) -> Self {
        let socket = Arc::new(File::from(socket));
        Self { intake: Tunnel::reading(socket.clone()), outlet: Tunnel::writing(socket.clone()), socket }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;

    #[test]
    fn a_callee_that_does_not_read_holds_the_caller_back_and_then_gets_everything() {
        let (mut near, mut far) = (Bridges::default(), Bridges::default());
        let (mut caller, handed) = UnixStream::pair().unwrap();
        [&caller, &handed].iter().for_each(|socket| socket.set_nonblocking(true).unwrap());
        let (rank, callee) = far.hear(near.call(3, 5, handed.into())).unwrap().unwrap();
        assert_eq!(rank, 5);

        let (text, mut sent): (Vec<_>, _) = ((0..16 << 20).map(|index| (index % 251) as u8).collect(), 0);
        for _ in 0..1000 {
            sent += caller.write(&text[sent..]).unwrap_or(0);
            near.advance().into_iter().for_each(|parcel| drop(far.hear(parcel)));
            far.advance().into_iter().for_each(|parcel| drop(near.hear(parcel)));
        }
        assert!((1..text.len()).contains(&sent), "{sent}");

        // Another test's child may hold a copy of any socket for a moment, which delays a mere close.
        caller.shutdown(std::net::Shutdown::Both).unwrap();
        near.drain().into_iter().for_each(|parcel| drop(far.hear(parcel)));
        let (mut callee, mut heard) = (UnixStream::from(callee), Vec::new());
        let has_ended = (0..10_000).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(1));
            far.advance();
            callee.read_to_end(&mut heard).is_ok()
        });
        assert!(has_ended && heard == text[..sent]);
    }
}
