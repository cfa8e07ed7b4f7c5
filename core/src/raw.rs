//! What Canelé's own crates build on. It is not public API, and changes without notice.

pub use canele_datatype::Stores;
pub use canele_gpu::{Residence, Vendor};
pub use canele_launch::topology::Numbering;
pub use canele_launch::{has_launcher_arguments, own_arguments};
pub use canele_transports::shm::SharedFile;
pub use canele_transports::{Costs, DriverReport, NetworkReport};

pub use crate::buffer::{Address, Buffer};
pub use crate::engine::{Claimed, Engine, Receipt};
pub use crate::host::{HostBytes, HostMemory};
pub use crate::lock::{Guard, Lock, Threads};
pub use crate::mapping::Mapping;
pub use crate::message::{Envelope, Mode, Pattern, Request, Status};
pub use crate::packed::zeroed;
pub use crate::range_lock::{Exclusion, RangeLock};
pub use crate::route::{Cause, Route};
pub use crate::runtime::{Runtime, uptime};
pub use crate::sectioned::Sectioned;
pub use crate::tasks::pause;
pub use crate::tuning::Tuning;
pub use crate::turns::{Deferred, Meanwhile, Turn, Turns};

/// Letters: the messages of the native interface.
pub mod mail {
    pub use crate::mail::{
        Arrival, Call, Circle, Data, Events, Listener, Outgoing, Reception, Service, Target, Ticket, Tree,
        Wanted, Watch,
    };
}

/// The matcher alone, for its benchmark.
pub mod matching {
    pub use crate::matching::{Arrived, Posted};
}

/// Whole jobs within one process.
pub mod simulation {
    pub use crate::simulation::{counters, leave, runtime_over, runtimes, runtimes_over};
}

/// What a rank of `nm_simgrid_run` knows of its simulated platform.
pub mod simgrid {
    pub use canele_transports::simgrid::{host, is_on, read_clock};
}

/// Teams of processes, and the operations in which all their members take part.
pub mod collective {
    pub use crate::collective::{
        Collective, Hold, Meeting, Neighbours, Operation, Operator, Parts, Prepared, Root, Scalar, Spaces,
        Team, reduce_bytes, reduce_local,
    };
}

/// Other jobs: how they are started, found and met.
pub mod jobs {
    pub use canele_launch::Job;
    pub use canele_launch::launcher::Program;
    pub use canele_launch::spawning::{Parent, Part, Spawned};
    pub use canele_transports::{Line, Port};

    pub use crate::engine::Name;
    pub use crate::runtime::Introduction;
}

/// Tries every driver on this machine.
pub fn survey_drivers(settings: &canele_base::Settings) -> Vec<DriverReport> {
    canele_transports::survey(&alone(), settings)
}

/// Lists the cards and interfaces of this machine.
pub fn survey_networks(settings: &canele_base::Settings) -> Vec<NetworkReport> {
    canele_transports::survey_networks(&alone(), settings)
}

fn alone() -> canele_transports::SharedDirectory {
    std::sync::Arc::new(parking_lot::Mutex::new(canele_launch::Job::alone()))
}
