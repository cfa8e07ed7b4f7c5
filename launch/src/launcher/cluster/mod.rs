//! Runs a job on several nodes.
//!
//! The head starts one daemon on each node, through a remote shell, and speaks to it over that shell's
//! standard streams. So nothing listens on a port, and no argument or variable of the job is on a command
//! line or passes through a shell. Head and daemon are each a front and a keeper, as on one machine.
//!
//! A daemon serves its own ranks. The head joins the daemons' barriers, hands round what was put, writes
//! the output, passes on the traffic of the driver `control`, and decides how the job ended.

mod bridge;
mod daemon;
mod head;
mod link;
mod node;
mod tunnel;

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::bridge::Parcel;
use super::fault::Fault;
use super::{Plan, front};
use crate::pmi::{Entries, Roster};

pub(super) use daemon::Uplink;

/// How long a node or the head may be silent, unless the user says otherwise.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Where a job runs.
#[derive(Clone, Debug)]
pub struct Cluster {
    /// The nodes, each of which has a rank.
    pub nodes: Vec<Node>,
    /// For each rank, the index of its node.
    pub homes: Vec<usize>,
    /// The variables that ranks have on top of their daemon's, and beneath their program's.
    pub environment: Vec<(OsString, OsString)>,
    /// How long a node may take to answer, or stay silent, before it counts as lost.
    pub patience: Option<Duration>,
}

/// A node, and the way to it.
#[derive(Clone, Debug)]
pub struct Node {
    /// What the user calls it.
    pub name: String,
    /// A command, with its arguments, that runs [`serve`] there.
    pub command: Vec<OsString>,
}

/// Runs a job on `cluster`, says on standard error why if it failed, and returns the status to exit with.
///
/// # Safety
/// The process must have one thread, since a fork of it goes on running.
pub unsafe fn run(plan: &Plan, cluster: &Cluster) -> u8 {
    // SAFETY: the caller vouches for it.
    unsafe { front::run(|blocked, notices| head::lead(plan, cluster, blocked, &notices)) }
}

/// Is a node's daemon, for the head that is on the standard streams. Returns the status to exit with.
///
/// # Safety
/// As for [`run`].
pub unsafe fn serve() -> u8 {
    // SAFETY: the caller vouches for it.
    unsafe { front::run(|blocked, notices| daemon::serve(blocked, &notices)) }
}

/// What the head tells a daemon.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Order {
    Prepare(Box<Assignment>),
    /// Every node is ready.
    Start,
    /// Every rank is in the barrier, and has put these.
    Release(Entries),
    /// A signal for the ranks, encoded.
    Signal([u8; 2]),
    /// The job has failed.
    End,
    /// Traffic of the driver `control`.
    Relay(Parcel),
}

/// A node's part of the job.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Assignment {
    plan: Plan,
    roster: Roster,
    environment: Vec<(OsString, OsString)>,
    /// The head's working directory.
    directory: OsString,
    /// How long the start of a line of output waits for its end.
    pause: Duration,
    patience: Option<Duration>,
}

/// What a daemon tells the head.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Report {
    /// It has found the programs.
    Ready,
    /// Some of its ranks are in the barrier.
    Waiting,
    /// All of them are, and have put these.
    Gathered(Entries),
    /// This rank, the first to do so, has exited, and so will enter no barrier.
    Gone(usize),
    Fault(Fault),
    /// Traffic of the driver `control`, for another node.
    Relay(Parcel),
    /// Its ranks have gone, and their output has been sent.
    Done,
}
