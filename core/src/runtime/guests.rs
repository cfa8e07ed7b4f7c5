//! Meeting the processes of other jobs, and parting from them.

use std::sync::atomic::Ordering;
use std::time::Duration;

use canele_base::{Error, ErrorKind, Rank, Result, report};
use canele_launch::Job;
use canele_launch::spawning::{Part, Spawned};
use canele_transports::Watch;

use super::Runtime;
use crate::collective::{Hold, Team};
use crate::engine::Name;

/// While a process waits for a descriptor, its messages wait for no longer than this.
const LONGEST_NAP: Duration = Duration::from_millis(4);
const SHORTEST_NAP: Duration = Duration::from_micros(50);

/// How to reach a process of another job.
pub struct Introduction<'a> {
    /// Who it is.
    pub name: Name,
    /// Whether it is on this machine.
    pub is_near: bool,
    /// Its address for such as this process, which has given it its own.
    pub address: &'a str,
}

impl Runtime {
    /// Asks something of the job. `ask` must not use the runtime.
    pub fn with_job<T>(&self, ask: impl FnOnce(&mut Job) -> Result<T>) -> Result<T> {
        let job =
            self.job.as_ref().ok_or_else(|| Error::new(ErrorKind::Launch, "a simulation has no job"))?;
        ask(&mut job.lock())
    }

    /// What every job calls `peers`.
    pub fn names(&self, peers: impl Iterator<Item = Rank>) -> Result<Vec<Name>> {
        let (job, engine) = (self.with_job(Job::identity)?, self.lock());
        Ok(peers.map(|rank| engine.guest_name(rank).unwrap_or(Name { job, rank })).collect())
    }

    /// Makes peers of the processes of other jobs, and gives their ranks. Each must have admitted this process too
    /// before either sends. They stay for as long as the hold, or any team that descends from `any` and has them.
    pub fn admit(&self, any: &Team, guests: &[Introduction<'_>]) -> Result<(Vec<Rank>, Hold)> {
        self.must_flush.store(true, Ordering::Relaxed);
        let mut engine = self.lock();
        let ranks: Vec<_> = guests.iter().map(|guest| engine.guest_rank(guest.name, guest.is_near)).collect();
        any.holds().begin(self.size);
        let hold = any.holds().hold(ranks.iter().copied());
        drop(engine);
        for (guest, &rank) in guests.iter().zip(&ranks) {
            self.wait_until(|engine| engine.introduce(rank, guest.address))?;
        }
        self.count_neighbours();
        Ok((ranks, hold))
    }

    /// Sees every matched message between the members of `team` to its end, even if both ends were forgotten. It is
    /// collective, over both groups of an inter-team.
    pub fn drain(&self, team: &Team) -> Result<()> {
        let (meeting, mut peers) = (team.meeting(), Vec::from_iter(team.ranks()));
        peers.sort_unstable();
        // After the first round every message has met its receive.
        self.await_arrivals(|peer| peers.binary_search(&peer).is_ok())?;
        self.block_on(meeting.highest(self, 0))?;
        self.wait_until(|engine| (!engine.is_moving_with(&peers)).then_some(()));
        self.block_on(meeting.highest(self, 0)).map(drop)
    }

    /// Parts from those of `peers` that are guests, and are in no team. Each must make progress meanwhile.
    pub fn release(&self, any: &Team, peers: &[Rank]) {
        let mut guests: Vec<_> = peers.iter().copied().filter(|&peer| peer >= self.size).collect();
        if !guests.is_empty() {
            self.wait_until(|engine| {
                guests.retain(|&guest| !any.holds().is_held(guest) && !engine.dismiss(guest));
                guests.is_empty().then_some(())
            });
            self.count_neighbours();
        }
    }

    /// Parts from every guest.
    pub(super) fn release_all(&self) {
        let mut guests = Vec::from_iter(self.lock().guests());
        self.wait_until(|engine| {
            guests.retain(|&guest| !engine.dismiss(guest));
            guests.is_empty().then_some(())
        });
    }

    /// Guests on this machine need processors too.
    fn count_neighbours(&self) {
        let guests = self.lock().near_guests();
        if let Some(job) = &self.job {
            self.crowded.store(job.lock().is_crowded_with(guests), Ordering::Relaxed);
        }
    }

    /// Starts a job. If that ends while it is [tied](Spawned::tie), so does this one.
    pub fn spawn_job(&self, parts: Vec<Part>) -> Result<Spawned> {
        let (job, rank) = (self.job.clone(), self.rank);
        let on_loss = move |status: u8| {
            report(format_args!(
                "rank {rank}: a job that it spawned has ended with status {status} while connected"
            ));
            job.inspect(|job| job.lock().abort(status.into()));
        };
        self.with_job(|job| job.spawn(parts, on_loss))
    }

    /// A way to wait for descriptors, by which messages and tasks advance meanwhile. Each call may return early,
    /// and fails if `give_up` gives a reason to.
    pub fn pauser(&self, give_up: impl Fn() -> Option<String>) -> impl FnMut(&[Watch]) -> Result<()> {
        let mut nap = SHORTEST_NAP;
        move |watches| {
            if let Some(reason) = give_up() {
                return Err(Error::new(ErrorKind::Peer, reason));
            }
            let worked = self.progress(&mut self.lock());
            if (self.tasks.are_due() && self.run_tasks()) || worked {
                nap = SHORTEST_NAP;
            } else {
                Watch::wait_for_any(watches, nap);
                nap = LONGEST_NAP.min(nap * 2);
            }
            self.flush();
            Ok(())
        }
    }
}
