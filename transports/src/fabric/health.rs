//! Telling a peer that is gone from one that is only computing, and leaving in good order.
//!
//! A library that nobody drives is as silent as a dead one: it does not even accept connections. So every
//! rank's courier patrols, whatever its program does. It probes the peers that have been silent, and answers
//! their probes.

use std::time::{Duration, Instant};

use canele_base::Rank;

use super::port::Port;
use super::wire::Signal;
use crate::SharedDirectory;

/// How many patrols the timeout lasts. They are counted, so a job that was suspended whole loses nobody.
pub(super) const PATROLS: u8 = 16;
const PROBE_AFTER: u8 = PATROLS / 4;
/// Ranks close at about the same time, but the last farewell of a pair may be lost as its sender closes.
const PARTING: Duration = Duration::from_secs(5);

impl Port {
    pub fn patrol(&mut self) {
        for rank in 0..self.setup.size {
            let peer = &mut self.peers[rank as usize];
            if !peer.is_in_touch || peer.is_gone {
                continue;
            }
            peer.silence += 1;
            if peer.silence == PROBE_AFTER {
                self.signal(rank, Signal::Probe);
            } else if peer.silence > PATROLS {
                let seconds = self.setup.timeout.as_secs();
                match self.adapter.check_port() {
                    Ok(()) => self.lose(rank, format_args!("no answer for {seconds} s (CANELE_TCP_TIMEOUT)")),
                    Err(cause) => self.lose(rank, cause),
                }
            }
        }
        self.dispatch_all();
    }

    pub fn heed(&mut self, source: Rank, signal: Signal) {
        match signal {
            Signal::Here => {}
            Signal::Probe => self.signal(source, Signal::Here),
            Signal::Farewell => self.peers[source as usize].is_gone = true,
        }
    }

    /// Goes on until every peer that is in touch has said farewell too. Until then it may need messages that
    /// closing the adapter would destroy.
    pub fn part(&mut self) {
        let deadline = Instant::now() + PARTING.min(self.setup.timeout);
        while Instant::now() < deadline {
            let mut is_awaited = false;
            for rank in 0..self.setup.size {
                let peer = &self.peers[rank as usize];
                is_awaited |=
                    peer.is_in_touch && !(peer.is_gone && peer.has_our_farewell && peer.in_flight == 0);
                if peer.is_in_touch && !peer.has_our_farewell {
                    self.signal(rank, Signal::Farewell);
                }
            }
            if !is_awaited {
                return;
            }
            self.inbox.set_aside();
            self.drive();
            std::thread::yield_now();
        }
    }

    /// Takes in what the library itself still sends after the farewells. Every rank must do so: they meet outside
    /// the network, since any message on it could cause another.
    pub fn await_silence(&mut self, directory: &SharedDirectory) {
        // A farewell may earn credit, and that credit some in return, but too little is then owed for a third.
        for _ in 0..2 {
            if directory.lock().fence().is_err() {
                return;
            }
            // Each poll takes at least one message.
            for _ in 0..self.peers.iter().filter(|peer| peer.is_in_touch).count() {
                self.drive();
            }
        }
    }
}
