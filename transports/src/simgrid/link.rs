//! The link to every other rank of a simulation.

use std::mem::MaybeUninit;

use canele_base::{Error, ErrorKind, Rank, Result};

use super::{Over, Parcel, member};
use crate::link::filled;
use crate::{Costs, Header, Limits, Link, Packet, Taker};

const LIMITS: Limits = Limits { short: 0, packet: 128 << 10, block: 0, is_network: true };

pub(crate) struct Simulated {
    pub rank: Rank,
}

impl Link for Simulated {
    fn name(&self, _: Rank) -> &'static str {
        "simgrid"
    }

    fn costs(&self) -> Costs {
        Costs::FABRIC
    }

    fn connect(&mut self, _: Rank) -> Result<Limits> {
        Ok(LIMITS)
    }

    fn send(
        &mut self,
        peer: Rank,
        header: Header,
        len: usize,
        fill: &mut dyn FnMut(&mut [MaybeUninit<u8>]),
    ) -> bool {
        if !member().has_room_for(peer) {
            return false;
        }
        let payload = filled(len, fill);
        member().send(Parcel::new(self.rank, peer, header, payload));
        true
    }

    fn poll(&mut self, taker: &mut dyn Taker) -> Result<bool> {
        let arrivals =
            member().look().map_err(|Over| Error::new(ErrorKind::Peer, "the simulation has ended"))?;
        for parcel in &arrivals {
            taker.take(Packet { source: parcel.source, header: parcel.header(), payload: &parcel.payload });
        }
        Ok(!arrivals.is_empty())
    }

    fn close(&mut self) {
        member().leave();
    }

    fn has_only_packets(&self) -> bool {
        true
    }
}
