//! A node's daemon: it takes its assignment from the head, and runs a keeper for it.

use std::collections::VecDeque;
use std::env;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::event::{PollFd, PollFlags};
use rustix::process::{Signal, setpgid};

use super::bridge::{Bridges, Parcel};
use super::link::Link;
use super::tunnel::Tunnel;
use super::{Assignment, Order, PATIENCE, Report};
use crate::launcher::fault::Fault;
use crate::launcher::keeper::Keeper;
use crate::launcher::output::Output;
use crate::launcher::signals::{self, Blocked, Received};
use crate::launcher::{Failure, poll_until, spawn};
use crate::pmi::Entries;

/// The way to the head.
pub(in crate::launcher) struct Uplink {
    pub(in crate::launcher) link: Link<Report, Order>,
    /// Whether the daemon's front has died. The daemon then leaves without a word, as a lost node.
    pub(in crate::launcher) is_orphan: bool,
    /// Orders that have come and not been taken.
    orders: VecDeque<Order>,
    bridges: Bridges,
    has_told_waiting: bool,
    has_told_gone: bool,
}

/// A rank of this node, and the socket of a call to it.
type Call = io::Result<(usize, OwnedFd)>;

pub(super) fn serve(blocked: Blocked, notices: &PipeReader) -> Result<(), Failure> {
    // The ranks get a group of their own, to which the keeper sends what is typed at the head's terminal.
    setpgid(None, None).map_err(|cause| Failure::cannot("make a process group", cause))?;
    signals::block(&[Signal::TSTP]);
    let (mut uplink, outputs) =
        Uplink::open().map_err(|cause| Failure::cannot("answer the launcher", cause))?;
    if let Some(Order::Prepare(assignment)) = uplink.next_order(notices)
        && let Err(failure) = work(*assignment, &mut uplink, outputs, blocked, notices)
    {
        uplink.link.send(&Report::Fault(Fault::Unable(failure)));
    }
    let last_words = uplink.bridges.drain();
    uplink.forward(last_words);
    while uplink.is_open() && !uplink.link.tunnels[1..].iter().all(Tunnel::is_closed) {
        uplink.wait(notices);
    }
    uplink.link.send(&Report::Done);
    // The head hangs up once it has read that.
    while uplink.is_open() {
        uplink.wait(notices);
    }
    Ok(())
}

fn work(
    assignment: Assignment,
    uplink: &mut Uplink,
    outputs: [PipeWriter; 2],
    blocked: Blocked,
    notices: &PipeReader,
) -> Result<(), Failure> {
    let Assignment { mut plan, roster, environment, directory, pause, patience } = assignment;
    uplink.link.patience = patience;
    for program in &mut plan.programs {
        program.environment.splice(..0, environment.iter().cloned());
    }
    let has_own_directory = |&(_, program): &(usize, usize)| {
        plan.programs[program].directory.as_ref().is_some_and(|own| Path::new(own).is_absolute())
    };
    if let Err(cause) = env::set_current_dir(&directory)
        && !roster.ranks.iter().all(has_own_directory)
    {
        let cure = "start from a directory that every node has, or name one with -wdir";
        return Err(Failure::new(1, format!("cannot work in {}: {cause}; {cure}", directory.display())));
    }
    spawn::locate_all(&plan.programs, &roster)?;
    uplink.link.send(&Report::Ready);
    if let Some(Order::Start) = uplink.next_order(notices) {
        let output = || Ok(Output::relayed(outputs, pause));
        Keeper::new(&roster, notices, Some(uplink))?.run(&plan, &roster, blocked, output)?.wind_up();
    }
    Ok(())
}

impl Uplink {
    /// Takes over the standard streams, and leaves the job's input in place of this process's. Also
    /// returns the pipes for the job's output and errors.
    fn open() -> io::Result<(Self, [PipeWriter; 2])> {
        let (reader, writer) =
            (io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?);
        let mut link = Link::new(reader, writer, Some(PATIENCE))?.greeting();
        let (input, output, errors) = (Tunnel::outlet()?, Tunnel::intake()?, Tunnel::intake()?);
        rustix::stdio::dup2_stdin(input.1)?;
        link.tunnels = [input.0, output.0, errors.0];
        let uplink = Self {
            link,
            is_orphan: false,
            orders: VecDeque::new(),
            bridges: Bridges::default(),
            has_told_waiting: false,
            has_told_gone: false,
        };
        Ok((uplink, [output.1, errors.1]))
    }

    /// Tells the head that all the node's ranks are in the barrier. Nothing more may be said of that
    /// barrier, for the head would take it as said of the next.
    pub(in crate::launcher) fn gather(&mut self, entries: Entries) {
        self.has_told_waiting = true;
        self.link.send(&Report::Gathered(entries));
    }

    /// Tells the head, if it is news, that ranks wait in the barrier or that one has `gone`.
    pub(in crate::launcher) fn update(&mut self, is_waiting: bool, gone: Option<usize>) {
        if is_waiting && !std::mem::replace(&mut self.has_told_waiting, true) {
            self.link.send(&Report::Waiting);
        }
        if let Some(rank) = gone
            && !std::mem::replace(&mut self.has_told_gone, true)
        {
            self.link.send(&Report::Gone(rank));
        }
    }

    /// Carries the `socket` by which `rank` calls `peer` to that one's node.
    pub(in crate::launcher) fn call(&mut self, rank: usize, peer: usize, socket: OwnedFd) {
        let call = self.bridges.call(rank, peer, socket);
        self.forward([call]);
    }

    /// What to poll before the next [`orders`](Self::orders).
    pub(in crate::launcher) fn watched(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.link.watched().chain(self.bridges.watched())
    }

    /// Relays what it can, and returns the orders and the calls that have come. It does not wait.
    pub(in crate::launcher) fn orders(&mut self) -> (Vec<Order>, Vec<Call>) {
        let (mut orders, mut calls) = (Vec::new(), Vec::new());
        for order in self.orders.drain(..).chain(self.link.exchange()) {
            self.has_told_waiting &= !matches!(order, Order::Release(_));
            match order {
                Order::Relay(parcel) => calls.extend(self.bridges.hear(parcel).transpose()),
                order => orders.push(order),
            }
        }
        let parcels = self.bridges.advance();
        self.forward(parcels);
        (orders, calls)
    }

    fn forward(&mut self, parcels: impl IntoIterator<Item = Parcel>) {
        parcels.into_iter().for_each(|parcel| self.link.send(&Report::Relay(parcel)));
    }

    fn is_open(&self) -> bool {
        !self.is_orphan && self.link.loss().is_none()
    }

    fn next_order(&mut self, notices: &PipeReader) -> Option<Order> {
        while self.is_open() && self.orders.is_empty() {
            self.wait(notices);
        }
        self.orders.pop_front()
    }

    /// Waits for the link while there are no ranks. A signal then has nobody to go to, and ends the daemon.
    fn wait(&mut self, notices: &PipeReader) {
        let mut polled: Vec<_> =
            [PollFd::new(notices, PollFlags::IN)].into_iter().chain(self.link.watched()).collect();
        poll_until(&mut polled, self.link.deadline());
        if !polled[0].revents().is_empty() {
            self.is_orphan =
                Received::read(notices).is_none_or(|received| signals::STOPPING.contains(&received.signal));
        }
        self.orders.extend(self.link.exchange());
    }
}
