//! The ranks' parent: it starts them, serves PMI, and watches them until the last has gone.
//!
//! Its loop blocks nowhere but in `poll`, so a death is seen whatever the ranks or the reader of their
//! output do.

use std::io::{PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, getpgid, getpgrp, kill_process, wait};

use super::connection::Connection;
use super::ending::Ending;
use super::fault::Fault;
use super::output::{Forwarding, Output};
use super::signals::{Blocked, Received, STOPPING};
use super::spawn::{self, Spawner};
use super::{Failure, Plan, family, poll_until};
use crate::pmi::{Effect, Server, Standing};

/// How long a wrapper has to exit after its rank has died. Its status tells more than the death alone.
const WRAPPER_PATIENCE: Duration = Duration::from_millis(500);

/// Signals closer together than this are one request: `timeout` sends each twice.
const SAME_REQUEST: Duration = Duration::from_millis(500);

/// Runs the job. `notices` brings the signals that the front receives, and ends if the front dies.
pub(super) fn keep(plan: &Plan, blocked: Blocked, notices: PipeReader) -> Result<(), Failure> {
    // With a name of its own, it survives `killall -9 mpiexec` and cleans up.
    let _ = rustix::thread::set_name(c"canele-keeper");
    family::adopt_orphans();
    let deaths = blocked.watch_children().map_err(|cause| Failure::cannot("watch the ranks", cause))?;
    let programs = plan.programs.iter().enumerate().flat_map(|(index, each)| vec![index; each.ranks]);
    let mut keeper = Keeper {
        ranks: Vec::new(),
        server: Server::new(programs.collect()),
        notices,
        deaths,
        alarms: plan
            .timeout
            .and_then(|limit| Some((Instant::now().checked_add(limit)?, Fault::TimedOut(limit))))
            .into_iter()
            .collect(),
        first_stop: None,
        fault: None,
        ending: Ending::default(),
        done: false,
    };
    let forwarding = keeper.start(plan, blocked);
    if forwarding.is_ok() {
        keeper.watch();
    }
    keeper.signal_ranks(Received { signal: Signal::KILL, typed: false });
    family::kill_descendants(&[]);
    let written = forwarding?.finish(keeper.notices.as_fd());
    keeper.fault.map_or(written, |fault| Err(fault.into()))
}

struct Rank {
    /// `None` once it has ended and been waited for.
    process: Option<Pid>,
    connection: Connection,
}

struct Keeper {
    ranks: Vec<Rank>,
    server: Server,
    notices: PipeReader,
    deaths: OwnedFd,
    /// Faults that come about at a time, unless the job ends first.
    alarms: Vec<(Instant, Fault)>,
    /// When the launcher was first asked to stop.
    first_stop: Option<Instant>,
    fault: Option<Fault>,
    ending: Ending,
    /// Whether there is no more to wait for.
    done: bool,
}

#[derive(Clone, Copy)]
enum Event {
    Request(usize),
    BrokenTether(usize),
    Death,
    Notice,
}

impl Keeper {
    fn start(&mut self, plan: &Plan, blocked: Blocked) -> Result<Forwarding, Failure> {
        let executables = plan.programs.iter().map(spawn::locate).collect::<Result<Vec<_>, _>>()?;
        let mut processors = plan.placement.assign(plan.size()).into_iter();
        let spawner = Spawner::new(plan.size(), blocked);
        let mut output = Output::new(plan)?;
        for (program, executable) in plan.programs.iter().zip(&executables) {
            for _ in 0..program.ranks {
                let rank = self.ranks.len();
                let started = spawner.spawn(rank, (program, executable), processors.next())?;
                self.ranks
                    .push(Rank { process: Some(started.process), connection: Connection::new(started.pmi) });
                output.add(rank, started.output);
            }
        }
        output.forward()
    }

    fn watch(&mut self) {
        while !self.done && !self.ending.is_overdue() {
            let deadline = self.ending.advance().or_else(|| self.alarms.iter().map(|alarm| alarm.0).min());
            for event in self.wait(deadline) {
                match event {
                    Event::Request(rank) => self.serve(rank),
                    Event::BrokenTether(rank) => self.lose(rank),
                    Event::Death => self.reap(),
                    Event::Notice => self.take_notice(),
                }
            }
            if let Some(due) = self.alarms.iter().position(|alarm| alarm.0 <= Instant::now()) {
                let (_, fault) = self.alarms.swap_remove(due);
                self.fail(fault);
            }
            if let Some(rank) = self.absentee() {
                self.fail(Fault::Absent { rank });
            }
        }
    }

    fn wait(&self, deadline: Option<Instant>) -> Vec<Event> {
        let mut sources: Vec<(BorrowedFd<'_>, Event)> = vec![(self.deaths.as_fd(), Event::Death)];
        for (rank, Rank { connection, .. }) in self.ranks.iter().enumerate() {
            // A broken tether comes first, for the next request may bring a new one.
            sources.extend(connection.tether.as_ref().map(|pipe| (pipe.as_fd(), Event::BrokenTether(rank))));
            sources.extend(connection.socket.as_ref().map(|socket| (socket.as_fd(), Event::Request(rank))));
        }
        sources.push((self.notices.as_fd(), Event::Notice));
        let mut polled: Vec<_> = sources.iter().map(|source| PollFd::new(&source.0, PollFlags::IN)).collect();
        poll_until(&mut polled, deadline);
        polled
            .iter()
            .zip(&sources)
            .filter(|(each, _)| !each.revents().is_empty())
            .map(|(_, source)| source.1)
            .collect()
    }

    fn serve(&mut self, rank: usize) {
        for request in self.ranks[rank].connection.requests().lines() {
            match self.server.serve(rank, request) {
                Effect::Nothing => {}
                Effect::Reply(reply) => self.ranks[rank].connection.send(&reply),
                Effect::Broadcast(reply) => {
                    self.ranks.iter_mut().for_each(|each| each.connection.send(reply))
                }
                Effect::Abort(code) => self.fail(Fault::Aborted { rank, code }),
                Effect::Unknown => self.fail(Fault::Misspoke { rank, request: request.into() }),
            }
        }
    }

    fn lose(&mut self, rank: usize) {
        self.ranks[rank].connection.tether = None;
        if self.server.standing(rank) != Standing::Finalized {
            self.alarms.push((Instant::now() + WRAPPER_PATIENCE, Fault::Vanished { rank }));
        }
    }

    fn reap(&mut self) {
        // One notice stands for any number of deaths.
        let _ = rustix::io::read(&self.deaths, &mut [0; size_of::<libc::signalfd_siginfo>()]);
        self.done |= loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((process, status))) => self.bury(process, status),
                Ok(None) => break false,
                Err(_) => break true,
            }
        };
        if self.ranks.iter().all(|rank| rank.process.is_none()) {
            self.ending.begin();
        }
    }

    fn bury(&mut self, process: Pid, ended: WaitStatus) {
        let Some(rank) = self.ranks.iter().position(|rank| rank.process == Some(process)) else { return };
        self.ranks[rank].process = None;
        // It may have aborted and exited without waiting.
        self.serve(rank);
        let (status, standing) = (ended.exit_status().unwrap_or(0) as u8, self.server.standing(rank));
        if let Some(signal) = ended.terminating_signal() {
            self.fail(Fault::Killed { rank, signal });
        } else if status != 0 || matches!(standing, Standing::Joined | Standing::Waiting) {
            self.fail(Fault::Exited { rank, status, standing });
        }
    }

    /// A rank that has gone for good, while others wait for it in the barrier.
    fn absentee(&self) -> Option<usize> {
        self.server.is_waiting().then(|| self.ranks.iter().position(|rank| rank.process.is_none()))?
    }

    fn take_notice(&mut self) {
        let mut bytes = [0; 2];
        let Some(received) = self.notices.read_exact(&mut bytes).ok().and_then(|()| Received::decode(bytes))
        else {
            self.done = true;
            return;
        };
        if STOPPING.contains(&received.signal) {
            if let Some(first) = self.first_stop {
                if first.elapsed() > SAME_REQUEST {
                    self.fail(Fault::Interrupted { signal: received.signal.as_raw() });
                }
                return;
            }
            self.first_stop = Some(Instant::now());
            self.ranks.iter().filter_map(|rank| rank.process).for_each(|each| self.ending.note_warned(each));
        }
        self.signal_ranks(received);
    }

    fn signal_ranks(&self, Received { signal, typed }: Received) {
        for process in self.ranks.iter().filter_map(|rank| rank.process) {
            let has_had_it = typed && getpgid(Some(process)) == Ok(getpgrp());
            if !has_had_it {
                let _ = kill_process(process, signal);
            }
        }
    }

    fn fail(&mut self, fault: Fault) {
        if fault.is_fatal() {
            self.ending.begin();
        }
        if self.fault.as_ref().is_none_or(|earlier| fault.outranks(earlier)) {
            self.fault = Some(fault);
        }
    }
}
