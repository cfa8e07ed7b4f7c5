//! What every launcher gives a rank, whatever its protocol.

use std::collections::HashMap;
use std::fmt::Debug;
use std::os::fd::OwnedFd;

use canele_base::{Rank, Result};
use rustix::process::Pid;

use crate::error;

/// Where a launcher has put this process.
#[derive(Debug)]
pub(crate) struct Place {
    pub(crate) rank: Rank,
    pub(crate) size: u32,
    /// The ranks of this node in increasing order, if the launcher says.
    pub(crate) local_ranks: Option<Vec<Rank>>,
    /// The launcher's process on this node.
    pub(crate) launcher: Option<Pid>,
}

/// A conversation with a launcher. The first five methods are those of [`canele_base::Directory`].
pub(crate) trait Session: Debug + Send {
    fn publish(&mut self, key: &str, value: &str) -> Result<()>;

    fn fence(&mut self) -> Result<()>;

    fn lookup(&mut self, rank: Rank, key: &str) -> Result<String>;

    fn relay(&mut self, _peer: Option<Rank>, _socket: OwnedFd) -> Result<()> {
        Err(no_relay())
    }

    fn outlives_deaths(&self) -> bool {
        false
    }

    /// The number of this process's program among those that the launcher has started, if it says.
    fn program(&mut self) -> Option<i32> {
        None
    }

    /// How many processes the launcher has room for, if it says.
    fn universe_size(&mut self) -> Option<u32> {
        None
    }

    /// As [`canele_base::Directory::name`].
    fn name(&self) -> String;

    /// Tells the launcher that this process may exit.
    fn finalize(self: Box<Self>) -> Result<()>;

    /// Has the other ranks ended. The caller then exits.
    fn abort(self: Box<Self>, code: i32);
}

pub(crate) fn no_relay() -> canele_base::Error {
    error("only Canelé's mpiexec relays messages, and it did not start this process")
}

/// A job of one, which has no launcher.
#[derive(Debug, Default)]
struct Single(HashMap<String, String>);

pub(crate) fn single() -> (Place, Box<dyn Session>) {
    (Place { rank: 0, size: 1, local_ranks: Some(vec![0]), launcher: None }, Box::<Single>::default())
}

impl Session for Single {
    fn publish(&mut self, key: &str, value: &str) -> Result<()> {
        self.0.insert(key.into(), value.into());
        Ok(())
    }

    fn fence(&mut self) -> Result<()> {
        Ok(())
    }

    fn lookup(&mut self, _: Rank, key: &str) -> Result<String> {
        self.0.get(key).cloned().ok_or_else(|| error(format!("{key} is unpublished")))
    }

    fn name(&self) -> String {
        String::new()
    }

    fn finalize(self: Box<Self>) -> Result<()> {
        Ok(())
    }

    fn abort(self: Box<Self>, _: i32) {}
}
