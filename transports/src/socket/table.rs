//! A link's open sockets, and which of them have something to read.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use canele_base::{Rank, memcheck};
use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};
use slab::Slab;

use super::frame::Greeting;
use crate::Watch;

pub(super) struct Socket {
    pub file: Arc<OwnedFd>,
    pub role: Role,
}

pub(super) enum Role {
    Listener,
    /// Its first `len` bytes have come, which are not yet a whole greeting.
    Greeting {
        with: Party,
        bytes: [u8; Greeting::SIZE],
        len: usize,
    },
    /// It carries `peer`'s frames, from byte `offset` of them on.
    Stream {
        peer: Rank,
        offset: u64,
    },
}

impl Role {
    pub fn awaiting(with: Party) -> Self {
        Self::Greeting { with, bytes: [0; Greeting::SIZE], len: 0 }
    }
}

/// Who is at the other end of a new connection.
#[derive(Clone, Copy)]
pub(super) enum Party {
    /// Anyone at all, who called at this time.
    Caller(Instant),
    /// A rank that we called, and the secret by which it will be known.
    Callee(Rank, u128),
}

pub(super) struct Table {
    pub sockets: Slab<Socket>,
    /// Without it, `poll` is used.
    epoll: Option<Arc<OwnedFd>>,
}

impl Table {
    pub fn new(uses_epoll: bool) -> io::Result<Self> {
        let epoll = uses_epoll.then(|| epoll::create(epoll::CreateFlags::CLOEXEC)).transpose()?;
        Ok(Self { sockets: Slab::new(), epoll: epoll.map(Arc::new) })
    }

    pub fn add(&mut self, file: OwnedFd, role: Role) -> io::Result<usize> {
        if let Some(epoll) = &self.epoll {
            let key = epoll::EventData::new_u64(self.sockets.vacant_key() as u64);
            epoll::add(epoll, &file, key, epoll::EventFlags::IN)?;
        }
        Ok(self.sockets.insert(Socket { file: Arc::new(file), role }))
    }

    pub fn remove(&mut self, key: usize) {
        let Socket { file, .. } = self.sockets.remove(key);
        if let Some(epoll) = &self.epoll {
            let _ = epoll::delete(epoll, &file);
        }
        // Another thread, or a child of the program, may hold the descriptor for a while yet.
        let _ = rustix::net::shutdown(&file, rustix::net::Shutdown::Both);
    }

    /// Adds the keys of sockets that can be read. Only a signal makes a look fail, and another will follow.
    pub fn look(&self, ready: &mut Vec<usize>) {
        let now = Some(&Timespec { tv_sec: 0, tv_nsec: 0 });
        if let Some(epoll) = &self.epoll {
            let room = &mut [MaybeUninit::uninit(); 64];
            // rustix gives no signal mask, and leaves its size unset.
            if let Ok((events, _)) = memcheck::unreported(|| epoll::wait(epoll, room, now)) {
                ready.extend(events.iter().map(|event| { event.data }.u64() as usize));
            }
            return;
        }
        let mut all: Vec<_> =
            self.sockets.iter().map(|(_, each)| PollFd::new(&each.file, PollFlags::IN)).collect();
        let _ = poll(&mut all, now);
        let sockets = self.sockets.iter().zip(all);
        ready.extend(sockets.filter(|(_, polled)| !polled.revents().is_empty()).map(|((key, _), _)| key));
    }

    pub fn watch(&self, watches: &mut Vec<Watch>) {
        let readable = |file: &Arc<OwnedFd>| Watch { file: file.clone(), is_for_room: false };
        match &self.epoll {
            Some(epoll) => watches.push(readable(epoll)),
            None => watches.extend(self.sockets.iter().map(|(_, each)| readable(&each.file))),
        }
    }
}
