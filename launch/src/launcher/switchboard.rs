//! Hands each rank of this node the calls that it gets over the driver `control`.
//!
//! A call is a socket. It goes into the callee's inbox with one byte, or waits here while that is full.

use std::collections::{HashMap, VecDeque};
use std::os::fd::{AsFd, OwnedFd};

use canele_base::attachment;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::net::sockopt::set_socket_send_buffer_size;

/// By rank.
#[derive(Default)]
pub(super) struct Switchboard(HashMap<usize, Inbox>);

struct Inbox {
    socket: OwnedFd,
    calls: VecDeque<OwnedFd>,
}

impl Switchboard {
    /// Notes the `socket`, which never blocks, on which `rank` takes calls.
    pub(super) fn listen(&mut self, rank: usize, socket: OwnedFd) {
        // Descriptors in transit count against the user's limit on open files, so few are let into each inbox.
        let _ = set_socket_send_buffer_size(&socket, 0);
        self.0.insert(rank, Inbox { socket, calls: VecDeque::new() });
    }

    /// Takes a call for `rank`. If it cannot be put through it is closed, which the caller reports.
    pub(super) fn ring(&mut self, rank: usize, call: OwnedFd) {
        if let Some(inbox) = self.0.get_mut(&rank) {
            inbox.calls.push_back(call);
        }
    }

    /// What to poll before the next [`advance`](Self::advance).
    pub(super) fn watched(&self) -> impl Iterator<Item = PollFd<'_>> {
        let behind = self.0.values().filter(|inbox| !inbox.calls.is_empty());
        behind.map(|inbox| PollFd::new(&inbox.socket, PollFlags::OUT))
    }

    /// Puts through the calls for which there is room.
    pub(super) fn advance(&mut self) {
        for Inbox { socket, calls } in self.0.values_mut() {
            while calls
                .front()
                .is_some_and(|call| attachment::send(socket.as_fd(), &[0], call.as_fd()) != Err(Errno::AGAIN))
            {
                calls.pop_front();
            }
        }
    }
}
