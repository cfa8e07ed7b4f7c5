//! Whole jobs over simulated devices: the real channels, under the real link.

use std::io;

use canele_base::{Rank, Settings};

use super::{Card, Switch};
use crate::Links;
use crate::fabric::roster::Roster;
use crate::verbs::{Endpoint, Pair};

/// A job whose ranks join one by one, each on a node of its own. `NMAD_DRIVER` may name their pair of protocols.
pub struct Cluster {
    switch: Switch,
    size: u32,
    settings: Settings,
    roster: Roster,
    has_couriers: bool,
}

impl Cluster {
    /// No thread works for its ranks, so each must go on polling until the others are done.
    pub fn new(switch: &Switch, size: u32, settings: &Settings) -> Self {
        Self {
            switch: switch.clone(),
            size,
            settings: settings.clone(),
            roster: Roster::new(size),
            has_couriers: false,
        }
    }

    /// Gives each rank the thread that it has in a real job. A run then no longer repeats.
    pub fn with_couriers(self) -> Self {
        Self { has_couriers: true, ..self }
    }

    /// The drivers of `rank`, on the switch's next device.
    pub fn join(&self, rank: Rank, card: Card) -> io::Result<Links> {
        let device = self.switch.device(card);
        let pair = Pair::choose(&self.settings, self.size as usize, device.traits().gigabits)?;
        let endpoint = Endpoint::new(device, rank, self.size, pair, &self.settings)?;
        let link = self.roster.join(pair.name(), rank, endpoint, &self.settings, self.has_couriers)?;
        Ok(Links::over(rank, link, None))
    }

    /// The drivers of every rank, all with such a card.
    pub fn join_all(&self, card: Card) -> io::Result<Vec<Links>> {
        (0..self.size).map(|rank| self.join(rank, card)).collect()
    }
}
