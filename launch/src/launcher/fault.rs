//! The ways in which a job fails, with the status and the message of each.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Failure, signals};
use crate::job::abort_status;
use crate::pmi::Standing;

/// The status that `timeout` gives.
const TIMED_OUT: u8 = 124;

/// Something that fails a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Fault {
    Killed {
        rank: usize,
        signal: i32,
    },
    Exited {
        rank: usize,
        status: u8,
        standing: Standing,
    },
    Aborted {
        rank: usize,
        code: i32,
    },
    /// The rank exited, and the others wait for it to join.
    Absent {
        rank: usize,
    },
    /// The rank's process died under a wrapper that goes on.
    Vanished {
        rank: usize,
    },
    Misspoke {
        rank: usize,
        request: String,
    },
    TimedOut(Duration),
    /// The launcher was told a second time to stop.
    Interrupted {
        signal: i32,
    },
    /// The launcher could not do its own part on some node.
    Unable(Failure),
    /// A node went out of reach. The text says which, and how.
    Lost(String),
}

impl Fault {
    /// Whether the other ranks must be ended. They need nothing more of one that has finalized.
    pub(super) fn is_fatal(&self) -> bool {
        !matches!(self, Self::Exited { standing: Standing::Finalized, .. })
    }

    /// Whether this fault, though seen after `earlier`, is the one to report.
    pub(super) fn outranks(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            // A rank may miss a dying peer, and abort, before the kernel tells the launcher of the death.
            (Self::Killed { rank, signal }, Self::Aborted { rank: aborted, .. }) => {
                rank != aborted && *signal != libc::SIGTERM
            }
            // Ranks may miss the lost node's before the launcher does.
            (Self::Lost(_), Self::Aborted { .. } | Self::Exited { .. } | Self::Killed { .. }) => true,
            _ => self.is_fatal() && !earlier.is_fatal(),
        }
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        let (status, message) = match fault {
            Fault::Killed { rank, signal } => {
                (signals::status(signal), format!("rank {rank} was killed by {}", signals::describe(signal)))
            }
            Fault::Exited { rank, status, standing: Standing::Outside | Standing::Finalized } => {
                (status, format!("rank {rank} exited with status {status}"))
            }
            Fault::Exited { rank, status, .. } => (
                status.max(1),
                format!("rank {rank} exited with status {status} without calling MPI_Finalize"),
            ),
            Fault::Aborted { rank, code } => {
                (abort_status(code), format!("rank {rank} aborted the job with code {code}"))
            }
            Fault::Absent { rank } => {
                (1, format!("rank {rank} exited while others wait for it in MPI_Init or MPI_Finalize"))
            }
            Fault::Vanished { rank } => {
                (1, format!("rank {rank} ended under its wrapper without calling MPI_Finalize"))
            }
            Fault::Misspoke { rank, request } => (
                1,
                format!("rank {rank} sent a PMI request that this launcher does not serve: {request:.80}"),
            ),
            Fault::TimedOut(limit) => (TIMED_OUT, format!("the job ran past its time limit of {limit:?}")),
            Fault::Interrupted { signal } => (
                signals::status(signal),
                format!("the job was ended by a second {}", signals::describe(signal)),
            ),
            Fault::Unable(failure) => return failure,
            Fault::Lost(message) => (1, message),
        };
        Self::new(status, message)
    }
}
