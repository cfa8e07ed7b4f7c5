//! How drivers learn of their peers without knowing the launcher.

use std::os::fd::OwnedFd;

use crate::{Error, ErrorKind, Rank, Result};

/// The members of a job, and a store in which they leave their addresses.
///
/// Keys and values are short and hold no white space and no `=`.
pub trait Directory {
    /// The launcher's name for the job, which every rank has with no exchange. It is no secret, and it is empty if
    /// there is no launcher.
    fn name(&self) -> String {
        String::new()
    }

    /// This process's rank.
    fn rank(&self) -> Rank;

    /// How many processes the job has.
    fn size(&self) -> u32;

    /// The ranks that run on this machine, this one included, in increasing order.
    fn local_ranks(&self) -> &[Rank];

    /// Stores a value of this rank's. Others see it after the next [`fence`](Self::fence).
    fn publish(&mut self, key: &str, value: &str) -> Result<()>;

    /// Returns once every rank has called it.
    fn fence(&mut self) -> Result<()>;

    /// The value that `rank` published under `key`.
    fn lookup(&mut self, rank: Rank, key: &str) -> Result<String>;

    /// Gives the launcher one end of a pair of stream sockets that never block, to connect to `peer`. With no peer,
    /// it is where this rank takes such calls: each comes as a socket, attached to one byte.
    fn relay(&mut self, _peer: Option<Rank>, _socket: OwnedFd) -> Result<()> {
        Err(Error::new(ErrorKind::Launch, "this job has no launcher to relay its messages"))
    }

    /// Whether the launcher may let the job go on when all the ranks of a machine have died.
    fn outlives_deaths(&self) -> bool {
        false
    }
}
