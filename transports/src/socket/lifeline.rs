//! Lets each machine notice that the next has lost its ranks, under a launcher that lets the job go on.
//!
//! A rank calls its successor if that is on another machine. The call is left in the listener's queue, and
//! nothing is ever read or written. If the successor dies, its kernel resets the call; if it leaves in good
//! order, it accepts and closes. So it works beside any network, and needs no thread.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use canele_base::{Directory, Error, ErrorKind, Rank, Result, Settings, report};
use rustix::io::Errno;
use rustix::net::{RecvFlags, accept_with, recv};

use super::endpoint::{Endpoint, FLAGS};

const DIRECTORY_KEY: &str = "lifeline";
/// A death is reported at the check after the one that finds it, so that the launcher can name the cause first.
const CHECK_EVERY: Duration = Duration::from_millis(500);
/// The job can do without the call, so a firewall must not hold it up for long.
const PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct Lifeline {
    endpoint: io::Result<Endpoint>,
    /// The successor, and the call to it.
    call: Option<(Rank, OwnedFd)>,
    dead: Option<Rank>,
    next_check: Instant,
}

impl Lifeline {
    /// Listens, if this rank needs a lifeline. A fence must follow.
    pub fn open(directory: &mut dyn Directory, settings: &Settings) -> Result<Option<Self>> {
        let is_needed = directory.outlives_deaths()
            && [1, directory.size() - 1].iter().any(|&step| far(directory, step).is_some());
        if !is_needed {
            return Ok(None);
        }
        let endpoint = Endpoint::internet(settings.tcp_interfaces.as_deref().unwrap_or(""), false);
        let places = endpoint.as_ref().map_or(String::new(), |endpoint| endpoint.record.places.join(","));
        directory.publish(DIRECTORY_KEY, &format!(",{places}"))?;
        Ok(Some(Self { endpoint, call: None, dead: None, next_check: Instant::now() }))
    }

    /// Calls the successor. A fence must follow, so that it cannot have left.
    pub fn tie(&mut self, directory: &mut dyn Directory) -> Result<()> {
        let Some(successor) = far(directory, 1) else { return Ok(()) };
        let places: Vec<_> =
            directory.lookup(successor, DIRECTORY_KEY)?.split(',').map(String::from).collect();
        let called = self.endpoint.as_ref().map_err(ToString::to_string).and_then(|endpoint| {
            endpoint.family.dial(successor, &places, PATIENCE).map_err(|cause| cause.kind().to_string())
        });
        match called {
            Ok(socket) => self.call = Some((successor, socket)),
            Err(cause) => report(format_args!(
                "rank {} cannot watch rank {successor} by TCP ({cause}); give srun -K, or its death may go unnoticed",
                directory.rank()
            )),
        }
        Ok(())
    }

    /// Fails once the successor has died.
    pub fn check(&mut self) -> Result<()> {
        let now = Instant::now();
        if now < self.next_check {
            return Ok(());
        }
        if let Some(rank) = self.dead {
            let cure = "see that rank's own messages for why";
            return Err(Error::new(ErrorKind::Peer, format!("rank {rank} ended without finalizing; {cure}")));
        }
        self.next_check = now + CHECK_EVERY;
        if let Some((rank, socket)) = &self.call {
            self.dead =
                (recv(socket, &mut [0], RecvFlags::empty()) == Err(Errno::CONNRESET)).then_some(*rank);
        }
        Ok(())
    }

    /// Tells the predecessor that this rank has left in good order.
    pub fn close(self) {
        for listener in self.endpoint.iter().flat_map(|endpoint| &endpoint.listeners) {
            while let Ok(_) | Err(Errno::CONNABORTED | Errno::INTR) = accept_with(listener, FLAGS) {}
        }
    }
}

/// The rank that is `step` further round the job, if it is on another machine.
fn far(directory: &dyn Directory, step: u32) -> Option<Rank> {
    let rank = (directory.rank() + step) % directory.size();
    directory.local_ranks().binary_search(&rank).is_err().then_some(rank)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::testing::until;

    fn lifeline(endpoint: Endpoint, call: Option<(Rank, OwnedFd)>) -> Lifeline {
        Lifeline { endpoint: Ok(endpoint), call, dead: None, next_check: Instant::now() }
    }

    #[test]
    fn a_successor_that_dies_is_named_and_one_that_leaves_is_not() {
        for dies in [true, false] {
            let [ours, theirs] = [(); 2].map(|()| Endpoint::internet("lo", false).unwrap());
            let call = ours.family.dial(1, &theirs.record.places, PATIENCE).unwrap();
            let (mut watcher, successor) = (lifeline(ours, Some((1, call))), lifeline(theirs, None));
            if dies {
                drop(successor);
                until(|| watcher.check().is_err());
                assert!(watcher.check().unwrap_err().to_string().starts_with("rank 1 ended"));
            } else {
                successor.close();
                std::thread::sleep(Duration::from_millis(20));
                assert_eq!((watcher.check(), watcher.dead), (Ok(()), None));
            }
        }
    }
}
