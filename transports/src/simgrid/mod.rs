//! The driver `simgrid`: a rank's end of a job on a simulated platform.
//!
//! Each rank is a real process, and one more, the simulator, owns the SimGrid model. They go in lock-step: a rank runs
//! only between the simulator's [`Answer`] and its own next [`Turn`], and no other runs meanwhile. Time is what the
//! simulator says, so, like real time, it is kept for the whole process.

mod channel;
mod link;
mod member;
mod pace;
mod preloaded;
mod protocol;

use std::env;
use std::sync::LazyLock;
use std::time::Duration;

use canele_base::{Error, ErrorKind, Rank, Result};
pub use channel::{Channel, Door};
pub(crate) use link::Simulated;
use member::Member;
pub use member::Over;
use parking_lot::{Mutex, MutexGuard};
pub use protocol::{Answer, Parcel, Rules, Step, Turn, Welcome, Wish};

/// The variable that gives a rank the simulator's address.
pub const ADDRESS: &str = "CANELE_SIMULATOR";

static MEMBER: LazyLock<Option<Mutex<Member>>> =
    LazyLock::new(|| env::var(ADDRESS).ok().map(|address| Mutex::new(Member::new(address))));

fn member() -> MutexGuard<'static, Member> {
    MEMBER.as_ref().expect("this process is simulated").lock()
}

/// Whether this process was started as a rank of a simulation. If not, only what returns an `Option` may be called.
#[inline]
pub fn is_on() -> bool {
    MEMBER.is_some()
}

/// Waits for the first turn of `rank`, and gives the first rank of each rank's host. Every rank must have passed a
/// fence, and must pass no other until its link is closed: one that waited there would keep the rest from running.
pub fn join(rank: Rank, has_concurrent_callers: bool) -> Result<Vec<Rank>> {
    let joined = member().join(rank, has_concurrent_callers);
    joined.inspect(|_| preloaded::attach()).map_err(|cause| {
        Error::new(
            ErrorKind::Launch,
            format!("cannot join the simulation: {cause}; unset {ADDRESS} unless nm_simgrid_run starts this process"),
        )
    })
}

/// The name of this rank's simulated host, once it has joined.
pub fn host() -> Option<String> {
    MEMBER.as_ref()?.lock().host()
}

/// The simulated time, as far as this rank has heard.
pub fn now() -> Option<Duration> {
    Some(MEMBER.as_ref()?.lock().now())
}

/// The simulated time, for the program. Reading it takes a moment, so that a loop on it ends.
pub fn read_clock() -> Option<Duration> {
    Some(MEMBER.as_ref()?.lock().read_clock())
}

/// Lets the moment pass that a fruitless poll takes. In a deadlock, `describe` says what this rank waits for.
pub fn pause(describe: impl FnOnce() -> Vec<String>) -> Result<(), Over> {
    member().pause(describe)
}

/// The same, until a packet comes or a full link has room.
pub fn wait(describe: impl FnOnce() -> Vec<String>) -> Result<(), Over> {
    member().wait(describe)
}
