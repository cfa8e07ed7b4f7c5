//! The ranks' parent: it starts them, serves PMI, and watches them until the last has gone.
//!
//! Its loop blocks nowhere but in `poll`, so a death is seen whatever the ranks or the reader of their
//! output do.
//!
//! On one node of several, it leaves the barrier and the verdict to the head, through an uplink.

use std::io::PipeReader;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitOptions, WaitStatus, getpgid, getpgrp, kill_current_process_group, kill_process, wait,
};

use super::cluster::{Order, Report, Uplink};
use super::connection::Connection;
use super::ending::Ending;
use super::fault::Fault;
use super::output::{Forwarding, Output, Source};
use super::signals::{self, Blocked, Received, SAME_REQUEST, STOPPING};
use super::spawn::{self, Spawner};
use super::switchboard::Switchboard;
use super::{Failure, Plan, family, poll_until};
use crate::pmi::{Effect, Entries, Roster, Server, Standing, mapping};

/// How long a wrapper has to exit after its rank has died. Its status tells more than the death alone.
const WRAPPER_PATIENCE: Duration = Duration::from_millis(500);

/// Runs the whole job on this machine.
pub(super) fn keep(plan: &Plan, blocked: Blocked, notices: PipeReader) -> Result<(), Failure> {
    let (size, ranks) = (plan.size(), plan.ranks().collect());
    let roster = Roster { job: std::process::id(), size, mapping: mapping::describe(&vec![0; size]), ranks };
    let mut keeper = Keeper::new(&roster, &notices, None)?;
    let limit =
        plan.timeout.and_then(|limit| Some((Instant::now().checked_add(limit)?, Fault::TimedOut(limit))));
    keeper.alarms.extend(limit);
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let written =
        keeper.run(plan, &roster, blocked, || Output::new(plan, |_| &host))?.finish(notices.as_fd());
    keeper.fault.map_or(written, |fault| Err(fault.into()))
}

struct Rank {
    /// Its number in the job. The keeper knows it by its place on the node.
    number: usize,
    /// `None` once it has ended and been waited for.
    process: Option<Pid>,
    connection: Connection,
}

pub(super) struct Keeper<'a> {
    ranks: Vec<Rank>,
    server: Server,
    switchboard: Switchboard,
    uplink: Option<&'a mut Uplink>,
    notices: &'a PipeReader,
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

impl<'a> Keeper<'a> {
    pub(super) fn new(
        roster: &Roster,
        notices: &'a PipeReader,
        uplink: Option<&'a mut Uplink>,
    ) -> Result<Self, Failure> {
        Ok(Self {
            ranks: Vec::new(),
            server: Server::new(roster.clone()),
            switchboard: Switchboard::default(),
            uplink,
            notices,
            deaths: signals::watch(&[Signal::CHILD])
                .map_err(|cause| Failure::cannot("watch the ranks", cause))?,
            alarms: Vec::new(),
            first_stop: None,
            fault: None,
            ending: Ending::default(),
            done: false,
        })
    }

    /// Starts the ranks, and returns when no process of theirs is left. Their output may be on its way.
    pub(super) fn run(
        &mut self,
        plan: &Plan,
        roster: &Roster,
        blocked: Blocked,
        output: impl FnOnce() -> Result<Output, Failure>,
    ) -> Result<Forwarding, Failure> {
        let forwarding = self.start(plan, roster, blocked, output);
        if forwarding.is_ok() {
            self.watch();
        }
        self.ranks
            .iter()
            .filter_map(|rank| rank.process)
            .for_each(|each| _ = kill_process(each, Signal::KILL));
        family::kill_descendants(&[]);
        forwarding
    }

    fn start(
        &mut self,
        plan: &Plan,
        roster: &Roster,
        blocked: Blocked,
        output: impl FnOnce() -> Result<Output, Failure>,
    ) -> Result<Forwarding, Failure> {
        spawn::check_room(roster.ranks.len())?;
        let executables = spawn::locate_all(&plan.programs, roster)?;
        let mut processors = plan.placement.assign(roster.ranks.len()).into_iter();
        // Consoles are on the head's machine.
        let consoles = if self.uplink.is_none() { &plan.consoles[..] } else { &[] };
        let spawner = Spawner::new(roster, &plan.wrapper, consoles, blocked);
        let mut output = output()?;
        for (place, &(number, program)) in roster.ranks.iter().enumerate() {
            let started =
                spawner.spawn(place, (&plan.programs[program], &executables[&program]), processors.next())?;
            let connection = Connection::new(started.pmi);
            self.ranks.push(Rank { number, process: Some(started.process), connection });
            output.add(Source::Rank(number), started.output);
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
            let gone = self.ranks.iter().find(|rank| rank.process.is_none()).map(|rank| rank.number);
            match (&mut self.uplink, gone) {
                (Some(uplink), _) => uplink.update(self.server.is_waiting(), gone),
                (None, Some(rank)) if self.server.is_waiting() => self.fail(Fault::Absent { rank }),
                (None, _) => {}
            }
            self.take_orders();
            self.switchboard.advance();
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
        let link = self.uplink.as_ref().map(|uplink| &uplink.link);
        polled
            .extend(self.uplink.iter().flat_map(|uplink| uplink.watched()).chain(self.switchboard.watched()));
        poll_until(&mut polled, deadline.into_iter().chain(link.and_then(|link| link.deadline())).min());
        polled
            .iter()
            .zip(&sources)
            .filter(|(each, _)| !each.revents().is_empty())
            .map(|(_, source)| source.1)
            .collect()
    }

    fn serve(&mut self, place: usize) {
        let rank = self.ranks[place].number;
        for request in self.ranks[place].connection.requests().lines() {
            match self.server.serve(place, request) {
                Effect::Nothing => {}
                Effect::Reply(reply) => self.ranks[place].connection.send(&reply),
                Effect::Gathered(entries) => match &mut self.uplink {
                    Some(uplink) => uplink.gather(entries),
                    None => self.release(Vec::new()),
                },
                Effect::Tether => {
                    let connection = &mut self.ranks[place].connection;
                    connection.tether = connection.attached.take();
                }
                Effect::Relay(peer) => self.relay(place, peer),
                Effect::Abort(code) => self.fail(Fault::Aborted { rank, code }),
                Effect::Unknown => self.fail(Fault::Misspoke { rank, request: request.into() }),
            }
        }
    }

    fn relay(&mut self, place: usize, peer: Option<usize>) {
        let Rank { number, connection, .. } = &mut self.ranks[place];
        // The kernel drops a descriptor for which this process has no room.
        let (rank, Some(socket)) = (*number, connection.attached.take()) else {
            return self.fail(Fault::Unable(Failure::cannot("relay a connection", Errno::MFILE)));
        };
        connection.send("cmd=relay_result rc=0\n");
        match (peer, &mut self.uplink) {
            (None, _) => self.switchboard.listen(rank, socket),
            (Some(peer), Some(uplink)) if self.ranks.iter().all(|each| each.number != peer) => {
                uplink.call(rank, peer, socket)
            }
            (Some(peer), _) => self.switchboard.ring(peer, socket),
        }
    }

    fn release(&mut self, entries: Entries) {
        let reply = self.server.release(entries);
        self.ranks.iter_mut().for_each(|each| each.connection.send(reply));
    }

    fn lose(&mut self, place: usize) {
        self.ranks[place].connection.tether = None;
        if self.server.standing(place) != Standing::Finalized {
            let rank = self.ranks[place].number;
            self.alarms.push((Instant::now() + WRAPPER_PATIENCE, Fault::Vanished { rank }));
        }
    }

    fn reap(&mut self) {
        // One notice stands for any number of deaths.
        signals::take(&self.deaths);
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
        let Some(place) = self.ranks.iter().position(|rank| rank.process == Some(process)) else { return };
        self.ranks[place].process = None;
        // It may have aborted and exited without waiting.
        self.serve(place);
        let rank = self.ranks[place].number;
        let (status, standing) = (ended.exit_status().unwrap_or(0) as u8, self.server.standing(place));
        if let Some(signal) = ended.terminating_signal() {
            self.fail(Fault::Killed { rank, signal });
        } else if status != 0 || matches!(standing, Standing::Joined | Standing::Waiting) {
            self.fail(Fault::Exited { rank, status, standing });
        }
    }

    fn take_orders(&mut self) {
        let Some(uplink) = &mut self.uplink else { return };
        let (orders, calls) = uplink.orders();
        self.done |= uplink.link.loss().is_some();
        for call in calls {
            match call {
                Ok((rank, socket)) => self.switchboard.ring(rank, socket),
                Err(cause) => self.fail(Fault::Unable(Failure::cannot("relay a connection", cause))),
            }
        }
        for order in orders {
            match order {
                Order::Release(entries) => self.release(entries),
                Order::Signal(bytes) => {
                    let Some(received) = Received::decode(bytes) else { continue };
                    if received.typed {
                        // As the terminal would. The keeper leads the group, and has the signal blocked.
                        let _ = kill_current_process_group(received.signal);
                    }
                    self.pass_on(received);
                }
                Order::End => self.ending.begin(),
                Order::Prepare(_) | Order::Start | Order::Relay(_) => {}
            }
        }
    }

    fn take_notice(&mut self) {
        match Received::read(self.notices) {
            Some(received) => self.pass_on(received),
            None => {
                if let Some(uplink) = &mut self.uplink {
                    uplink.is_orphan = true;
                }
                self.done = true;
            }
        }
    }

    fn pass_on(&mut self, received: Received) {
        if STOPPING.contains(&received.signal) {
            if let Some(first) = self.first_stop {
                if first.elapsed() > SAME_REQUEST {
                    self.fail(Fault::Interrupted { signal: received.signal.as_raw() });
                }
                return;
            }
            self.first_stop = Some(Instant::now());
        }
        self.signal_ranks(received);
    }

    /// A shell passes no signal on, so a request to stop goes to all that a rank has started, as from a terminal.
    /// Another signal does so only if the rank is known to be a wrapper, lest it kill a program's helpers.
    fn signal_ranks(&mut self, Received { signal, typed }: Received) {
        let (is_stopping, census) = (STOPPING.contains(&signal), family::Census::take());
        for Rank { process, connection, .. } in &self.ranks {
            let Some(process) = *process else { continue };
            let reaches_all = is_stopping || connection.tether.is_some();
            for each in if reaches_all { census.line_of(process) } else { vec![process] } {
                if is_stopping {
                    self.ending.note_warned(each);
                }
                let has_had_it = typed && getpgid(Some(each)) == Ok(getpgrp());
                if !has_had_it {
                    let _ = kill_process(each, signal);
                }
            }
        }
    }

    fn fail(&mut self, fault: Fault) {
        if fault.is_fatal() {
            self.ending.begin();
        }
        if self.fault.as_ref().is_none_or(|earlier| fault.outranks(earlier)) {
            if let Some(uplink) = &mut self.uplink {
                uplink.link.send(&Report::Fault(fault.clone()));
            }
            self.fault = Some(fault);
        }
    }
}
