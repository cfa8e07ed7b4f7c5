//! How connections begin and end.
//!
//! A rank calls a peer when it first has something for it, and writes at once. If both call at the same time,
//! the higher rank moves to the lower one's connection as soon as it sees it: acknowledgements then ride on
//! the replies. Its greeting says how many bytes went the old way, so that they are read first.

use std::io::{self, ErrorKind::*};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use canele_base::{Error, ErrorKind, Rank, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, Shutdown, recv, send, shutdown};

use super::endpoint::Family;
use super::frame::{FAREWELL, Frame, Greeting};
use super::peer::Peer;
use super::table::{Party, Role};
use super::{Sockets, health};

/// How many callers that have not greeted are kept, beyond one for each rank.
pub(super) const STRANGERS: usize = 64;
/// A launcher that sees a rank die names the true cause, so it is given time to do that first.
const GRACE: Duration = Duration::from_millis(500);

impl Sockets {
    pub(super) fn dial(&mut self, peer: Rank) -> Result<()> {
        let record = self.book.record(peer, self.family.key())?;
        let called = self.family.dial(peer, &record.places, self.timeout).and_then(|socket| {
            self.greet(&socket, self.book.knock(&self.record, &record), 0)?;
            self.table.add(socket, Role::awaiting(Party::Callee(peer, record.answer)))
        });
        let key = called.map_err(|cause| {
            if let Family::Relayed(_) = self.family {
                return Error::new(
                    ErrorKind::Peer,
                    format!("cannot reach rank {peer} through mpiexec: {cause}"),
                );
            }
            let (whom, places, cure) = (self.book.describe(peer), record.places.join(" or "), cure(&cause));
            Error::new(ErrorKind::Peer, format!("cannot reach {whom} at {places}: {cause}; {cure}"))
        })?;
        let socket = self.table.sockets[key].file.clone();
        self.peers[peer as usize] = Some(Peer::new(key, socket, &mut self.spare_blocks));
        Ok(())
    }

    /// Makes ready to write to a socket. It is new, so it has room.
    fn greet(&self, socket: &OwnedFd, secret: u128, offset: u64) -> io::Result<()> {
        if let Family::Internet(_) = self.family {
            health::tune(socket, self.timeout)?;
        }
        let greeting = Greeting { secret, rank: self.book.own_rank(), offset }.encode();
        if send(socket, &greeting, SendFlags::NOSIGNAL)? < greeting.len() {
            Err(WriteZero.into())
        } else {
            Ok(())
        }
    }

    pub(super) fn accept(&mut self, listener: usize) -> Result<()> {
        let added = match self.family.accept(&self.table.sockets[listener].file) {
            Ok(socket) => self.table.add(socket, Role::awaiting(Party::Caller(Instant::now()))),
            Err(cause @ (Errno::MFILE | Errno::NFILE)) => Err(cause.into()),
            // The caller has given up.
            Err(_) => return Ok(()),
        };
        let has_failed = added.map(|key| self.hear_greeting(key)).err();
        let most = if has_failed.is_some() { 0 } else { STRANGERS + self.peers.len() };
        let excess = self.strangers().nth(most).and_then(|_| self.strangers().min());
        match (excess, has_failed) {
            (Some((_, oldest)), _) => self.turn_away(oldest),
            (None, None) => {}
            (None, Some(cause)) => {
                let message = format!("cannot accept a connection: {cause}; raise `ulimit -n`");
                return Err(Error::new(ErrorKind::Resource, message));
            }
        }
        Ok(())
    }

    /// When each caller that has not greeted came, and its key.
    fn strangers(&self) -> impl Iterator<Item = (Instant, usize)> {
        self.table.sockets.iter().filter_map(|(key, socket)| match socket.role {
            Role::Greeting { with: Party::Caller(since), .. } => Some((since, key)),
            _ => None,
        })
    }

    /// Drops a caller, unless its greeting has come after all.
    fn turn_away(&mut self, key: usize) {
        self.hear_greeting(key);
        if self.table.sockets.get(key).is_some_and(|socket| matches!(socket.role, Role::Greeting { .. })) {
            self.table.remove(key);
        }
    }

    /// Reads no further than the greeting, so nothing that a stranger sends is ever parsed.
    pub(super) fn hear_greeting(&mut self, key: usize) {
        let socket = &mut self.table.sockets[key];
        let Role::Greeting { with, bytes, len } = &mut socket.role else { return };
        let heard = match recv(&socket.file, &mut bytes[*len..], RecvFlags::empty()) {
            Err(Errno::AGAIN | Errno::INTR) => return,
            Err(cause) => Err(cause.into()),
            Ok((0, _)) => Err(UnexpectedEof.into()),
            Ok((count, _)) if *len + count < Greeting::SIZE => return *len += count,
            Ok(_) => Ok(Greeting::decode(*bytes)),
        };
        match (*with, heard) {
            (Party::Callee(peer, answer), Ok(Greeting { secret, offset, .. })) if secret == answer => {
                socket.role = Role::Stream { peer, offset };
            }
            (Party::Callee(peer, _), heard) => {
                self.hang_up(key, peer, heard.err().unwrap_or(InvalidData.into()))
            }
            (Party::Caller(_), Ok(greeting)) => match self.book.caller(&self.record, greeting) {
                Some(rank) => {
                    socket.role = Role::Stream { peer: rank, offset: greeting.offset };
                    self.admit(key, rank);
                }
                None => self.table.remove(key),
            },
            (Party::Caller(_), Err(_)) => self.table.remove(key),
        }
    }

    /// Writes to a peer's own call from now on, unless the peer is to move to ours.
    fn admit(&mut self, key: usize, rank: Rank) {
        let socket = self.table.sockets[key].file.clone();
        let outgoing = match &mut self.peers[rank as usize] {
            Some(_) if self.book.precedes(&self.record, rank) => return,
            Some(peer) => {
                peer.line = Some(key);
                peer.outgoing.clone()
            }
            none => none.insert(Peer::new(key, socket.clone(), &mut self.spare_blocks)).outgoing.clone(),
        };
        let mut outgoing = outgoing.lock();
        if !std::sync::Arc::ptr_eq(&outgoing.socket, &socket) {
            let _ = shutdown(std::mem::replace(&mut outgoing.socket, socket), Shutdown::Write);
        }
        if let Err(cause) = self.greet(&outgoing.socket, self.record.answer, outgoing.written) {
            self.hang_up(key, rank, cause);
        }
    }

    /// Closes a connection that has ended. That is a failure, unless the peer has moved or either has said farewell.
    pub(super) fn hang_up(&mut self, key: usize, rank: Rank, cause: io::Error) {
        let file = &self.table.sockets[key].file;
        let address = rustix::net::getpeername(file).ok().flatten();
        let address = address.and_then(|address| std::net::SocketAddr::try_from(address).ok());
        self.table.remove(key);
        let peer = self.peer(rank);
        let is_line = peer.line.take_if(|line| *line == key).is_some();
        if peer.heard.has_left || peer.heard.is_dismissed || (!is_line && cause.kind() == UnexpectedEof) {
            return;
        }
        let at = address.map_or(String::new(), |address| format!(" at {}", address.ip()));
        let what = match cause.kind() {
            UnexpectedEof => "its connection closed before it had left the job".into(),
            InvalidData => "it sent something malformed".into(),
            _ => cause.to_string(),
        };
        let (whom, cure) = (self.book.describe(rank), cure(&cause));
        let error = Error::new(ErrorKind::Peer, format!("lost {whom}{at}: {what}; {cure}"));
        self.failure.get_or_insert((Instant::now() + GRACE, error));
    }

    /// Drops callers that never greet, and peers whose machines are silent twice in a row.
    pub(super) fn check_health(&mut self, now: Instant) {
        let overdue: Vec<_> = self.strangers().filter(|&(since, _)| now > since + self.timeout).collect();
        overdue.into_iter().for_each(|(_, key)| self.turn_away(key));
        let Family::Internet(_) = self.family else { return };
        for rank in 0..self.peers.len() {
            let Some(peer) = &mut self.peers[rank] else { continue };
            let Some(line) = peer.line else { continue };
            let is_silent = health::is_silent(&self.table.sockets[line].file, self.timeout);
            if std::mem::replace(&mut peer.was_silent, is_silent) && is_silent {
                self.hang_up(line, rank as Rank, health::silence(self.timeout));
            }
        }
    }

    /// Says farewell, and waits for each peer to close too. To close a socket that has unread bytes would
    /// reset it, which may lose what we wrote last.
    pub(super) fn part(&mut self) {
        let deadline = Instant::now() + self.timeout;
        let mut parting: Vec<_> = self
            .peers
            .iter()
            .flatten()
            .filter(|peer| peer.line.is_some())
            .map(|peer| &peer.outgoing)
            .collect();
        parting.iter().for_each(|outgoing| outgoing.lock().append(&Frame::own(FAREWELL, 0, 0).encode()));
        while Instant::now() < deadline {
            parting.retain(|outgoing| {
                let mut outgoing = outgoing.lock();
                if outgoing.flush() {
                    let _ = shutdown(&outgoing.socket, Shutdown::Write);
                }
                let read = recv(&outgoing.socket, &mut [0; 4096], RecvFlags::empty());
                matches!(read, Ok((1.., _)) | Err(Errno::AGAIN | Errno::INTR))
            });
            let Some(first) = parting.first().map(|outgoing| outgoing.lock().socket.clone()) else { break };
            let moment = Timespec { tv_sec: 0, tv_nsec: 2_000_000 };
            let _ = poll(&mut [PollFd::new(&first, PollFlags::IN)], Some(&moment));
        }
        self.peers.iter_mut().flatten().for_each(|peer| peer.line = None);
        let keys: Vec<_> = self.table.sockets.iter().map(|(key, _)| key).collect();
        keys.into_iter().for_each(|key| self.table.remove(key));
        (self.courier, self.failure) = (None, None);
    }
}

pub(super) fn cure(cause: &io::Error) -> &'static str {
    match cause.kind() {
        _ if cause.raw_os_error() == Some(libc::EMFILE) => "raise `ulimit -n`",
        UnexpectedEof | ConnectionReset | BrokenPipe => "see that rank's own messages for why it ended",
        InvalidData => "run the same version of Canelé on every machine",
        _ => {
            "check that it is running and that no firewall is between, or set CANELE_TCP_INTERFACES; \
             NMAD_DRIVER=control needs no direct connection"
        }
    }
}
