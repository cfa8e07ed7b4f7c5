//! What the report of a stall needs of the mail.

use super::{Arrival, Mail};
use crate::message::Pattern;

impl Mail {
    /// The receives that have no letter: the stamp of each, what it takes, and its room if it has a buffer.
    pub fn unmatched(&self) -> impl Iterator<Item = (u64, Pattern, Option<usize>)> {
        self.posted.iter().map(|&(pattern, key)| {
            let exchange = &self.exchanges[key];
            (exchange.stamp, pattern, exchange.target.as_ref().map(|target| target.end()))
        })
    }

    /// The letters that have no receive.
    pub fn unclaimed(&self) -> impl Iterator<Item = Arrival> {
        self.shelved.iter().filter_map(|&(_, key)| self.parcels[key].arrival())
    }

    /// The bytes that are kept of them.
    pub fn unclaimed_bytes(&self) -> usize {
        self.shelved.iter().map(|&(_, key)| self.parcels[key].kept()).sum()
    }
}
