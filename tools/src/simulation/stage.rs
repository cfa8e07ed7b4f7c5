//! The actors: one that stands for each rank and plays its turns, and couriers that carry its parcels.
//!
//! The whole model stands still while an actor waits for its rank's next turn, so only that rank runs.

use std::collections::HashMap;
use std::ffi::CStr;
use std::io;
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use canele_base::Rank;
use canele_transports::simgrid::{Answer, Channel, Step, Turn, Welcome, Wish};

use super::Model;
use super::deadlock::{self, Stance};
use super::network::Network;
use super::server::await_end;
use super::simgrid::{self, Bell, Host, Role};

/// SimGrid takes times that are closer than this to be the same.
const PRECISION: Duration = Duration::from_nanos(1);
/// Unless `--patience` says.
const PATIENCE: u64 = 1_000_000;

static STAGE: OnceLock<Stage> = OnceLock::new();

struct Stage {
    model: Model,
    hosts: Vec<Host>,
    /// The first rank of each rank's host.
    homes: Vec<Rank>,
    bells: Vec<Bell>,
    state: Mutex<State>,
}

struct State {
    network: Network,
    channels: Vec<Channel>,
    stances: Vec<Stance>,
    /// For each rank whose actor sleeps, until when, and whether a departure is news to it.
    sleeps: Vec<Option<(Duration, bool)>>,
    /// The polls since anything last moved.
    spins: u64,
}

/// Simulates the job of these `ranks`, until all have left.
pub(super) fn run(model: Model, ranks: Vec<(Host, Channel)>) -> io::Result<()> {
    let (hosts, channels): (Vec<_>, Vec<_>) = ranks.into_iter().unzip();
    let (size, mut firsts) = (hosts.len(), HashMap::new());
    let homes = (0..).zip(&hosts).map(|(rank, host)| *firsts.entry(host.name()).or_insert(rank)).collect();
    let (network, stances, sleeps) = (Network::new(size), vec![Stance::Busy; size], vec![None; size]);
    let state = Mutex::new(State { network, channels, stances, sleeps, spins: 0 });
    let stage = STAGE.get_or_init(|| Stage {
        model,
        homes,
        bells: hosts.iter().map(|_| Bell::new()).collect(),
        hosts,
        state,
    });
    (0..).zip(&stage.hosts).for_each(|(rank, host)| host.start::<Proxy>(rank));
    simgrid::run();
    match stage.state().stances.iter().position(|&stance| stance != Stance::Gone) {
        Some(rank) => Err(io::Error::other(format!("the host of rank {rank} has failed"))),
        None => Ok(()),
    }
}

struct Proxy;

impl Role for Proxy {
    const NAME: &CStr = c"rank";

    fn play(rank: Rank) {
        // A rank that has died is the launcher's business.
        stage().stand_for(rank).unwrap_or_else(|_| await_end());
    }
}

struct Courier;

impl Role for Courier {
    const NAME: &CStr = c"courier";

    fn play(rank: Rank) {
        while stage().carry_one(rank).is_some() {}
    }
}

fn stage() -> &'static Stage {
    STAGE.get().expect("actors start on a stage")
}

fn now() -> Duration {
    seconds(simgrid::now())
}

fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
}

impl Stage {
    /// It must be dropped before another actor may run.
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.try_lock().expect("one actor runs at a time")
    }

    fn stand_for(&self, rank: Rank) -> io::Result<()> {
        let place = rank as usize;
        let welcome =
            Welcome { host: self.hosts[place].name(), homes: self.homes.clone(), rules: self.model.rules };
        self.state().channels[place].send(&welcome)?;
        loop {
            let Turn { steps, wish, wants_room } = self.state().channels[place].receive()?;
            steps.into_iter().for_each(|step| self.play(rank, step));
            match wish {
                Wish::Look => {}
                Wish::Poll { limit, is_spin } => {
                    let stance = if is_spin { Stance::Polling } else { Stance::Busy };
                    self.await_news(rank, stance, now().saturating_add(limit), wants_room);
                }
                Wish::Wait => self.await_news(rank, Stance::Waiting, Duration::MAX, wants_room),
                Wish::Leave => break,
            }
            let (now, state) = (now(), &mut *self.state());
            let (arrivals, departures) = state.network.collect(rank, now.saturating_add(PRECISION));
            state.channels[place].send(&Answer::News { now, arrivals, departures })?;
        }
        let state = &mut *self.state();
        state.network.close(rank);
        state.stances[place] = Stance::Gone;
        self.rule_out_deadlock(state);
        Ok(())
    }

    fn play(&self, rank: Rank, step: Step) {
        let host = self.hosts[rank as usize];
        match step {
            Step::Compute(time) => {
                simgrid::execute(time.as_secs_f64() * self.model.own_speed.unwrap_or_else(|| host.speed()))
            }
            Step::Idle(time) => simgrid::sleep(time.as_secs_f64()),
            Step::Send(parcel) => {
                self.state().spins = 0;
                let needs_courier = self.state().network.post(parcel);
                if needs_courier {
                    host.start::<Courier>(rank);
                }
            }
        }
    }

    /// Sleeps until a parcel comes for `rank`, or one leaves if it `wants_room`, or the `deadline` has come.
    fn await_news(&self, rank: Rank, stance: Stance, deadline: Duration, wants_room: bool) {
        let place = rank as usize;
        if stance == Stance::Busy {
            self.state().spins = 0;
        }
        loop {
            let (now, mut state) = (now(), self.state());
            let until = state.network.next_arrival(rank).map_or(deadline, |due| due.min(deadline));
            if until <= now.saturating_add(PRECISION) || (wants_room && state.network.has_departures(rank)) {
                return;
            }
            (state.stances[place], state.sleeps[place]) = (stance, Some((until, wants_room)));
            self.rule_out_deadlock(&mut state);
            drop(state);
            self.bells[place].hear(if until == Duration::MAX {
                f64::INFINITY
            } else {
                (until - now).as_secs_f64()
            });
            let state = &mut *self.state();
            (state.stances[place], state.sleeps[place]) = (Stance::Busy, None);
        }
    }

    /// Carries the next parcel of `rank`, if there is one.
    fn carry_one(&self, rank: Rank) -> Option<()> {
        let parcel = self.state().network.fetch(rank)?;
        let (source, target) = (rank as usize, parcel.target as usize);
        self.hosts[source].send_to(self.hosts[target], parcel.size());
        let due = seconds(simgrid::now() + self.hosts[source].latency_to(self.hosts[target]));

        let mut state = self.state();
        state.network.land(parcel, due);
        let sleepers = [
            state.sleeps[source].take_if(|&mut (_, wants_room)| wants_room).map(|_| source),
            state.sleeps[target].take_if(|&mut (until, _)| due < until).map(|_| target),
        ];
        sleepers.into_iter().flatten().for_each(|place| state.stances[place] = Stance::Busy);
        self.rule_out_deadlock(&mut state);
        drop(state);
        sleepers.into_iter().flatten().for_each(|place| self.bells[place].ring());
        Some(())
    }

    /// Ends the job if no rank can go on, or if those that can have only polled for too long.
    fn rule_out_deadlock(&self, State { network, channels, stances, spins, .. }: &mut State) {
        if !network.is_empty() || stances.contains(&Stance::Busy) {
            return;
        }
        let is_polled = stances.contains(&Stance::Polling);
        *spins += u64::from(is_polled);
        let is_stuck = if is_polled {
            *spins >= self.model.patience.unwrap_or(PATIENCE)
        } else {
            stances.contains(&Stance::Waiting)
        };
        if is_stuck {
            // As with any rank that has died, the launcher ends the job.
            let _ = deadlock::end_job(channels, stances, now(), *spins);
            await_end();
        }
    }
}
