//! A thread that writes what a full socket has left over, while the program is not in the library.
//!
//! The kernel may take part of a frame. Without a courier, the send would either have to wait for the peer,
//! or leave the peer waiting for the sender's next call.

use std::io;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::outgoing::Outgoing;
use crate::background::Background;

/// It naps instead of polling, so that it seldom takes the core from a program that is writing itself.
const SHORTEST_NAP: Duration = Duration::from_millis(2);
const LONGEST_NAP: Duration = Duration::from_millis(32);

pub(super) struct Courier {
    errands: Sender<Weak<Mutex<Outgoing>>>,
    _thread: Background,
}

impl Courier {
    pub fn start() -> io::Result<Self> {
        let (errands, inbox) = channel::<Weak<Mutex<Outgoing>>>();
        let run = move || {
            let (mut round, mut nap) = (Vec::new(), Duration::MAX);
            loop {
                match inbox.recv_timeout(nap) {
                    Ok(errand) => {
                        round.push(errand);
                        nap = SHORTEST_NAP;
                    }
                    Err(RecvTimeoutError::Timeout) => {
                        round.retain(|errand| errand.upgrade().is_some_and(|outgoing| !finish(&outgoing)));
                        nap = if round.is_empty() { Duration::MAX } else { LONGEST_NAP.min(nap * 2) };
                    }
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        };
        Ok(Self { errands, _thread: Background::spawn("canele-courier", run)? })
    }

    pub fn entrust(&self, outgoing: &Arc<Mutex<Outgoing>>) {
        self.errands.send(Arc::downgrade(outgoing)).expect("the courier outlives its handle");
    }
}

/// Tells whether nothing is left over.
fn finish(outgoing: &Mutex<Outgoing>) -> bool {
    outgoing.try_lock().is_some_and(|mut outgoing| {
        outgoing.has_courier = outgoing.is_backed_up && !outgoing.flush();
        !outgoing.has_courier
    })
}
