//! Whom a link may talk to, where each is found, and how a caller shows who it is.
//!
//! Within a job, a caller gives the callee's secret and its own rank. Processes of different jobs number each
//! other differently, so there a caller mixes one of its own secrets into the callee's, and is known by that.

use std::collections::HashMap;
use std::io;

use canele_base::{Error, ErrorKind, Rank, Result};

use super::connections::cure;
use super::endpoint::Record;
use super::frame::Greeting;
use crate::SharedDirectory;
use crate::selector::look_up;

pub(super) enum Book {
    /// The other ranks of this process's job.
    Job {
        rank: Rank,
        size: u32,
        directory: SharedDirectory,
    },
    Guests(Roll),
}

/// The guests that have been introduced.
#[derive(Default)]
pub(super) struct Roll {
    /// Each one's record, and its rank in its own job.
    entries: HashMap<Rank, (Record, Rank)>,
    by_answer: HashMap<u128, Rank>,
}

impl Roll {
    pub fn add(&mut self, guest: Rank, record: Record, rank_at_home: Rank) {
        self.by_answer.insert(record.answer, guest);
        self.entries.insert(guest, (record, rank_at_home));
    }

    pub fn remove(&mut self, guest: Rank) {
        if let Some((record, _)) = self.entries.remove(&guest) {
            self.by_answer.remove(&record.answer);
        }
    }
}

impl Book {
    /// The record of `peer`, which a job keeps under `key`.
    pub fn record(&self, peer: Rank, key: &str) -> Result<Record> {
        let refusal = |message: String| Error::new(ErrorKind::Peer, message);
        match self {
            Self::Job { directory, .. } => Record::decode(&look_up(directory, peer, key)?).ok_or_else(|| {
                let cure = cure(&io::ErrorKind::InvalidData.into());
                refusal(format!("the address of rank {peer} is malformed; {cure}"))
            }),
            Self::Guests(roll) => roll.entries.get(&peer).map(|entry| entry.0.clone()).ok_or_else(parted),
        }
    }

    /// What this process says when it calls the owner of `theirs`.
    pub fn knock(&self, own: &Record, theirs: &Record) -> u128 {
        match self {
            Self::Job { .. } => theirs.knock,
            Self::Guests(_) => theirs.knock ^ own.answer,
        }
    }

    /// The rank that this process gives in a greeting.
    pub fn own_rank(&self) -> Rank {
        if let Self::Job { rank, .. } = self { *rank } else { 0 }
    }

    /// Who has called with `greeting`, if anyone who may.
    pub fn caller(&self, own: &Record, greeting: Greeting) -> Option<Rank> {
        match self {
            Self::Job { rank, size, .. } => {
                (greeting.secret == own.knock && greeting.rank != *rank && greeting.rank < *size)
                    .then_some(greeting.rank)
            }
            Self::Guests(roll) => roll.by_answer.get(&(greeting.secret ^ own.knock)).copied(),
        }
    }

    /// Whether this process's call is the one that is kept, if it and `peer` call each other at once.
    pub fn precedes(&self, own: &Record, peer: Rank) -> bool {
        match self {
            Self::Job { rank, .. } => *rank < peer,
            Self::Guests(roll) => {
                roll.entries.get(&peer).is_some_and(|(theirs, _)| own.answer < theirs.answer)
            }
        }
    }

    /// What to call `peer` in a message.
    pub fn describe(&self, peer: Rank) -> String {
        match self {
            Self::Job { .. } => format!("rank {peer}"),
            Self::Guests(roll) => match roll.entries.get(&peer) {
                Some((_, rank)) => format!("rank {rank} of a connected job"),
                None => "a process of another job".into(),
            },
        }
    }
}

pub(super) fn parted() -> Error {
    let message = "that process of another job has disconnected or finalized; connect to it again first";
    Error::new(ErrorKind::Peer, message)
}
