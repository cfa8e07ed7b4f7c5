//! What a rank and the simulator say to each other. The rank gives its number, and gets a [`Welcome`] when it may
//! first run. From then on each [`Turn`] has one [`Answer`].

use std::time::Duration;

use canele_base::Rank;
use serde::{Deserialize, Serialize};

use crate::Header;

/// What takes simulated time, besides the network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    /// Whether the processor time that a rank uses does.
    pub counts_computation: bool,
    /// What a fruitless poll takes, if that is fixed.
    pub poll_time: Option<Duration>,
}

/// What a rank is told at the start.
#[derive(Debug, Serialize, Deserialize)]
pub struct Welcome {
    /// The name of its host.
    pub host: String,
    /// The first rank of each rank's host.
    pub homes: Vec<Rank>,
    /// The job's rules.
    pub rules: Rules,
}

/// A packet on its way.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Parcel {
    /// Its sender.
    pub source: Rank,
    /// Its receiver.
    pub target: Rank,
    header: (u8, u32, u64),
    #[serde(with = "serde_bytes")]
    pub(super) payload: Vec<u8>,
}

impl Parcel {
    /// A parcel from `source` to `target`.
    pub fn new(source: Rank, target: Rank, Header { kind, narrow, wide }: Header, payload: Vec<u8>) -> Self {
        Self { source, target, header: (kind, narrow, wide), payload }
    }

    pub(super) fn header(&self) -> Header {
        let (kind, narrow, wide) = self.header;
        Header { kind, narrow, wide }
    }

    /// The bytes that it takes on the wire.
    pub fn size(&self) -> usize {
        size_of::<Header>() + self.payload.len()
    }
}

/// What a rank has done since its last answer, and what it needs now.
#[derive(Debug, Serialize, Deserialize)]
pub struct Turn {
    /// In order. None depends on the other ranks, so they can be played afterwards.
    pub steps: Vec<Step>,
    /// When the answer is to come.
    pub wish: Wish,
    /// Whether a departure is news, as an arrival is.
    pub wants_room: bool,
}

/// Something that a rank has done.
#[derive(Debug, Serialize, Deserialize)]
pub enum Step {
    /// It used this much time of a real processor.
    Compute(Duration),
    /// It let this much simulated time pass.
    Idle(Duration),
    /// It sent a packet.
    Send(Parcel),
}

/// When a rank wants its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wish {
    /// At once.
    Look,
    /// When there is news, or after a time.
    Poll {
        /// That time.
        limit: Duration,
        /// Whether the rank has shown no other sign of life since it last polled.
        is_spin: bool,
    },
    /// When there is news.
    Wait,
    /// Never: it has left the job.
    Leave,
}

/// What lets a rank run again.
#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    /// The simulation goes on.
    News {
        /// The simulated time.
        now: Duration,
        /// What has come since the last answer.
        arrivals: Vec<Parcel>,
        /// The target and size of each parcel of the rank's that has left its host since.
        departures: Vec<(Rank, usize)>,
    },
    /// The job is deadlocked. The rank must list in a `Vec<String>` what it waits for, and await another answer.
    Inquest,
    /// The rank must end the job.
    Abort,
}
