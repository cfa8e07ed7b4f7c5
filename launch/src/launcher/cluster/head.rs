//! The keeper of the launcher that the user started, when the job has other nodes.
//!
//! Like a node's keeper, it blocks nowhere but in `poll`.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::Child;
use std::time::{Duration, Instant};
use std::{env, mem, thread};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::process::Signal;

use super::link::Loss;
use super::node::Remote;
use super::tunnel::Tunnel;
use super::{Assignment, Cluster, Order, Report};
use crate::launcher::fault::Fault;
use crate::launcher::output::{Forwarding, Output, Source};
use crate::launcher::signals::{self, Blocked, Received, SAME_REQUEST, STOPPING};
use crate::launcher::{Failure, Plan, family, poll_until, spawn};
use crate::pmi::{Entries, Roster, mapping};

/// How long nodes have to end their ranks once the user insists, and remote shells have to exit.
const LAST_CHANCE: Duration = Duration::from_secs(2);

/// How often a job in the background looks whether it may read the terminal again.
const BACKGROUND_PAUSE: Duration = Duration::from_millis(200);

pub(super) fn lead(
    plan: &Plan,
    cluster: &Cluster,
    blocked: Blocked,
    notices: &PipeReader,
) -> Result<(), Failure> {
    // Ctrl-Z stops the front and the ranks. The head goes on, lest the nodes take it for lost.
    signals::block(&[Signal::TSTP, Signal::CONT, Signal::TTIN]);
    let job_control = signals::watch(&[Signal::TSTP, Signal::CONT])
        .map_err(|cause| Failure::cannot("watch signals", cause))?;
    let mut head = Head {
        remotes: Vec::new(),
        homes: &cluster.homes,
        notices,
        job_control,
        ready: 0,
        barrier: Barrier::default(),
        gone: None,
        limit: plan.timeout.and_then(|limit| Some((Instant::now().checked_add(limit)?, limit))),
        first_stop: None,
        leave_at: None,
        fault: None,
    };
    let forwarding = head.start(plan, cluster, blocked);
    if forwarding.is_ok() {
        head.watch();
    }
    let Head { remotes, fault, leave_at, .. } = head;
    await_shells(remotes.into_iter().map(|remote| remote.shell).collect());
    family::kill_descendants(&[]);
    // Whoever asked for the job to be left has asked once and for all.
    let (closed, _) = io::pipe().map_err(|cause| Failure::cannot("end the job", cause))?;
    let written = forwarding?.finish(if leave_at.is_some() { closed.as_fd() } else { notices.as_fd() });
    let Some((fault, node)) = fault else { return written };
    let failure = Failure::from(fault);
    Err(match node {
        Some(node) => {
            Failure::new(failure.status, format!("on node {}, {}", cluster.nodes[node].name, failure.message))
        }
        None => failure,
    })
}

struct Head<'a> {
    remotes: Vec<Remote<'a>>,
    /// The node of each rank.
    homes: &'a [usize],
    notices: &'a PipeReader,
    job_control: OwnedFd,
    /// How many nodes are ready. The ranks start when all are.
    ready: usize,
    barrier: Barrier,
    /// A rank that has exited, and its node.
    gone: Option<(usize, usize)>,
    /// When the job's time runs out, and how long it had.
    limit: Option<(Instant, Duration)>,
    first_stop: Option<Instant>,
    /// When to stop waiting for the nodes.
    leave_at: Option<Instant>,
    /// What to report, and the node that it happened on.
    fault: Option<(Fault, Option<usize>)>,
}

#[derive(Default)]
struct Barrier {
    has_waiters: bool,
    /// How many nodes have all their ranks in it.
    gathered: usize,
    entries: Entries,
}

impl<'a> Head<'a> {
    fn start(&mut self, plan: &Plan, cluster: &'a Cluster, blocked: Blocked) -> Result<Forwarding, Failure> {
        let open_files = spawn::allow_many_files();
        let directory =
            env::current_dir().map_err(|cause| Failure::cannot("find the working directory", cause))?;
        let mut output = Output::new(plan, |rank| &cluster.nodes[cluster.homes[rank]].name)?;
        let mut shares = vec![Vec::new(); cluster.nodes.len()];
        plan.ranks().for_each(|(rank, program)| shares[cluster.homes[rank]].push((rank, program)));
        let (job, size, mapping) = (std::process::id(), plan.size(), mapping::describe(&cluster.homes));
        for (node, ranks) in cluster.nodes.iter().zip(shares) {
            let (mut remote, pipes) =
                Remote::start(node, cluster.patience, (blocked, open_files)).map_err(|cause| {
                    Failure::cannot(
                        format_args!("run {} to reach node {}", node.command[0].display(), node.name),
                        cause,
                    )
                })?;
            remote.link.send(&Order::Prepare(Box::new(Assignment {
                plan: plan.clone(),
                roster: Roster { job, size, mapping: mapping.clone(), ranks },
                environment: cluster.environment.clone(),
                directory: directory.clone().into(),
                pause: output.pause(),
                patience: cluster.patience,
            })));
            self.remotes.push(remote);
            output.add(Source::Node, pipes);
        }
        output.forward()
    }

    fn watch(&mut self) {
        let is_past = |time: Instant| time <= Instant::now();
        while !self.leave_at.is_some_and(is_past) && !self.remotes.iter().all(Remote::is_finished) {
            let (has_notice, due) = self.wait();
            due.into_iter().for_each(|node| self.attend(node));
            if has_notice {
                self.take_notice();
            }
            while let Some(signal) = signals::take(&self.job_control) {
                self.pass_on(Received { signal, typed: true });
            }
            if let Some((_, limit)) = self.limit.take_if(|limit| is_past(limit.0)) {
                self.fail(Fault::TimedOut(limit), None);
            }
            if let Some((rank, node)) = self.gone.filter(|_| self.barrier.has_waiters) {
                self.fail(Fault::Absent { rank }, Some(node));
            }
        }
    }

    /// Returns whether the front has something to say, and which nodes need attention.
    fn wait(&self) -> (bool, Vec<usize>) {
        let mut polled =
            vec![PollFd::new(self.notices, PollFlags::IN), PollFd::new(&self.job_control, PollFlags::IN)];
        let mut spans = Vec::new();
        for remote in &self.remotes {
            let start = polled.len();
            polled.extend(remote.link.watched());
            spans.push((start..polled.len(), remote.link.deadline()));
        }
        let deadlines =
            spans.iter().map(|span| span.1).chain([self.limit.map(|limit| limit.0), self.leave_at]);
        poll_until(&mut polled, deadlines.flatten().min());
        let (is_ready, now) = (|each: &PollFd<'_>| !each.revents().is_empty(), Instant::now());
        let due = spans.into_iter().enumerate().filter(|(_, (span, deadline))| {
            polled[span.clone()].iter().any(is_ready) || deadline.is_some_and(|deadline| deadline <= now)
        });
        (is_ready(&polled[0]), due.map(|(node, _)| node).collect())
    }

    fn attend(&mut self, node: usize) {
        for report in self.remotes[node].link.exchange() {
            match report {
                Report::Ready => self.note_ready(),
                Report::Waiting => self.barrier.has_waiters = true,
                Report::Gathered(entries) => self.gather(entries),
                Report::Gone(rank) => self.gone = self.gone.or(Some((rank, node))),
                Report::Fault(fault) => self.fail(fault, Some(node)),
                Report::Relay(parcel) => {
                    if let Some(&home) = self.homes.get(parcel.rank()) {
                        self.remotes[home].link.send(&Order::Relay(parcel));
                    }
                }
                Report::Done => {
                    self.remotes[node].is_over = true;
                    self.remotes[node].link.close(Loss::Closed);
                }
            }
        }
        if let Some(message) = self.remotes[node].take_loss() {
            self.fail(Fault::Lost(message), None);
        }
    }

    fn has_started(&self) -> bool {
        self.ready == self.remotes.len()
    }

    fn note_ready(&mut self) {
        self.ready += 1;
        if self.has_started() && self.leave_at.is_none() {
            match forward_input() {
                Ok(intake) => {
                    self.remotes[self.homes[0]].link.tunnels[0] = intake;
                    self.tell_all(&Order::Start);
                }
                Err(cause) => {
                    self.fail(Fault::Unable(Failure::cannot("forward standard input", cause)), None)
                }
            }
        }
    }

    fn gather(&mut self, entries: Entries) {
        self.barrier.has_waiters = true;
        self.barrier.entries.extend(entries);
        self.barrier.gathered += 1;
        if self.barrier.gathered == self.remotes.len() {
            let entries = mem::take(&mut self.barrier).entries;
            self.tell_all(&Order::Release(entries));
        }
    }

    fn take_notice(&mut self) {
        let Some(received) = Received::read(self.notices) else {
            self.leave_at = Some(Instant::now());
            return;
        };
        let signal = received.signal.as_raw();
        match (STOPPING.contains(&received.signal), self.first_stop) {
            (false, _) => self.pass_on(received),
            (true, _) if !self.has_started() => {
                let message = format!("{} came before the ranks had started", signals::describe(signal));
                self.fail(Fault::Unable(Failure::new(signals::status(signal), message)), None);
            }
            (true, None) => {
                self.first_stop = Some(Instant::now());
                self.pass_on(received);
            }
            (true, Some(first)) if first.elapsed() > SAME_REQUEST => {
                self.fail(Fault::Interrupted { signal }, None);
                self.leave_at.get_or_insert(Instant::now() + LAST_CHANCE);
            }
            (true, Some(_)) => {}
        }
    }

    fn pass_on(&mut self, received: Received) {
        if self.has_started() {
            self.tell_all(&Order::Signal(received.encode()));
        }
    }

    fn tell_all(&mut self, order: &Order) {
        self.remotes.iter_mut().for_each(|remote| remote.link.send(order));
    }

    fn fail(&mut self, fault: Fault, node: Option<usize>) {
        let earlier = self.fault.as_ref().map(|(earlier, _)| earlier);
        let is_news = earlier.is_none_or(|earlier| fault.outranks(earlier));
        if !self.has_started() {
            self.leave_at = Some(Instant::now());
        } else if fault.is_fatal() && !earlier.is_some_and(Fault::is_fatal) {
            self.tell_all(&Order::End);
        }
        if is_news {
            self.fault = Some((fault, node));
        }
    }
}

/// Gives the remote shells, whose pipes have closed, time to exit.
fn await_shells(mut shells: Vec<Child>) {
    let Ok(deaths) = signals::watch(&[Signal::CHILD]) else { return };
    let deadline = Instant::now() + LAST_CHANCE;
    loop {
        shells.retain_mut(|shell| matches!(shell.try_wait(), Ok(None)));
        if shells.is_empty() || Instant::now() >= deadline {
            return;
        }
        poll_until(&mut [PollFd::new(&deaths, PollFlags::IN)], Some(deadline));
        signals::take(&deaths);
    }
}

/// A tunnel that standard input flows into, on a thread of its own, since reading may block.
fn forward_input() -> io::Result<Tunnel> {
    let (intake, feed) = Tunnel::intake()?;
    thread::Builder::new().spawn(move || copy_input(feed))?;
    Ok(intake)
}

fn copy_input(mut feed: PipeWriter) -> io::Result<()> {
    let (input, mut buffer) = (io::stdin(), vec![0; 1 << 16]);
    loop {
        // A read that began in the foreground would take a line from the shell after Ctrl-Z.
        poll_until(&mut [PollFd::new(&input, PollFlags::IN)], None);
        match rustix::io::read(&input, &mut buffer[..]) {
            Ok(0) => return Ok(()),
            Ok(length) => feed.write_all(&buffer[..length])?,
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(Errno::IO) if io::IsTerminal::is_terminal(&input) => thread::sleep(BACKGROUND_PAUSE),
            Err(cause) => return Err(cause.into()),
        }
    }
}
