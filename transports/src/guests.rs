//! Processes of other jobs. They get the ranks that follow the job's own, and a link opens for them on first need.

use canele_base::{Rank, Result};

/// What a link for guests offers besides packets.
pub trait Host {
    /// What a guest needs in order to call this process. It holds secrets.
    fn address(&self) -> String;

    /// Lets `guest` call and be called. Its `address` is what its own host gave.
    fn introduce(&mut self, guest: Rank, address: &str, rank_at_home: Rank) -> Result<()>;

    /// Whether either has called the other, and they have not parted since.
    fn is_connected(&self, guest: Rank) -> bool;

    /// Whether either has said farewell, and the connection is still open.
    fn is_parting(&self, guest: Rank) -> bool;

    /// Says farewell, and takes no more packets from `guest`. [`Taker::parted`](crate::Taker::parted) follows if
    /// they were connected. If this `forgets` the guest, it must be introduced again before any further call.
    fn dismiss(&mut self, guest: Rank, forgets: bool);
}

/// Which of a process's networks lead to its guests.
pub(crate) struct Ways {
    /// The rank of the first guest.
    first: Rank,
    /// The network of each guest.
    networks: Vec<u8>,
    /// The network for other machines and the one for this, once they are open.
    pub opened: [Option<u8>; 2],
}

impl Ways {
    pub fn after(size: u32) -> Self {
        Self { first: size, networks: Vec::new(), opened: [None; 2] }
    }

    /// The network of `peer`, if that is a guest.
    pub fn of(&self, peer: Rank) -> Option<usize> {
        peer.checked_sub(self.first).map(|guest| self.networks[guest as usize].into())
    }

    /// Makes room for one more guest, and returns its rank.
    pub fn add(&mut self, is_near: bool) -> Rank {
        self.networks.push(self.opened[usize::from(is_near)].expect("its link is open"));
        self.first + self.networks.len() as Rank - 1
    }
}
