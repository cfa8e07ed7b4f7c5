//! Blocking collectives by letters, among any list of processes, under a tag that their caller picks.

use canele_base::{Rank, Result};

use super::{Data, Events, Outcome, Target, Ticket, Tree, Wanted, argument, tree};
use crate::message::{Envelope, Mode};
use crate::runtime::Runtime;

/// Those who take part in one collective.
pub struct Circle<'a> {
    /// This process's.
    pub runtime: &'a Runtime,
    /// Their ranks in the job.
    pub members: &'a [Rank],
    /// This process's place among them.
    pub index: usize,
    /// The session.
    pub space: u32,
    /// The tag of all its letters.
    pub tag: u64,
}

type Begun = Result<(Ticket, Outcome)>;

impl Circle<'_> {
    /// By dissemination.
    pub fn barrier(&self) -> Result<()> {
        let size = self.members.len();
        (0..size.next_power_of_two().ilog2()).map(|round| 1 << round).try_for_each(|distance| {
            let (to, from) = ((self.index + distance) % size, (self.index + size - distance) % size);
            self.finish([self.receive(Data::EMPTY, from), self.send(&Data::EMPTY, to)])
        })
    }

    /// Along a binomial tree.
    pub fn broadcast(&self, root: usize, data: &Data) -> Result<()> {
        let size = self.check(root)?;
        let own = (self.index + size - root) % size;
        let parent = |node| tree::parent(Tree::Binomial, node, 0);
        self.finish((own > 0).then(|| self.receive(data.clone(), (parent(own) + root) % size)))?;
        let children = (own + 1..size).filter(|&node| parent(node) == own);
        self.finish(children.map(|node| self.send(data, (node + root) % size)))
    }

    /// Gives each member its share of `all`, which only the root has.
    pub fn scatter(&self, root: usize, all: &Data, own: &Data) -> Result<()> {
        self.check(root)?;
        let sends = self.shares(root, all).map(|(index, share)| self.send(&share, index));
        self.finish([self.receive(own.clone(), root)].into_iter().chain(sends))
    }

    /// The other way.
    pub fn gather(&self, root: usize, own: &Data, all: &Data) -> Result<()> {
        self.check(root)?;
        let receives = self.shares(root, all).map(|(index, share)| self.receive(share, index));
        self.finish([self.send(own, root)].into_iter().chain(receives))
    }

    /// At the root, each member's equal part of `all`.
    fn shares(&self, root: usize, all: &Data) -> impl Iterator<Item = (usize, Data)> {
        let len = all.len() / self.members.len();
        let count = if self.index == root { self.members.len() } else { 0 };
        (0..count).map(move |index| (index, all.part(index * len..(index + 1) * len)))
    }

    /// Gives the size.
    fn check(&self, root: usize) -> Result<usize> {
        let size = self.members.len();
        let refusal = || argument(format!("the root must be from 0 to {}", size - 1));
        (root < size).then_some(size).ok_or_else(refusal)
    }

    fn envelope(&self, index: usize) -> Envelope {
        Envelope { space: self.space, peer: self.members[index], tag: self.tag }
    }

    fn send(&self, data: &Data, to: usize) -> Begun {
        let (letter, outcome) = (data.clone().into(), Outcome::default());
        let listener = (outcome.clone(), Events::empty());
        Ok((self.runtime.send_letter(&letter, self.envelope(to), (0, Mode::Standard), listener)?, outcome))
    }

    fn receive(&self, data: Data, from: usize) -> Begun {
        let (wanted, outcome) = (Wanted::Any(self.envelope(from).into()), Outcome::default());
        let listener = (outcome.clone(), Events::empty());
        Ok((self.runtime.lock().receive_letter(wanted, Some(Target { data, start: 0 }), listener)?, outcome))
    }

    /// Begins all, waits for all, and gives the first error.
    fn finish(&self, exchanges: impl IntoIterator<Item = Begun>) -> Result<()> {
        let end = |begun: Begun| {
            let (ticket, outcome) = begun?;
            self.runtime.wait_for_letter(ticket);
            outcome.0.lock().error.take().map_or(Ok(()), Err)
        };
        Vec::from_iter(exchanges).into_iter().map(end).fold(Ok(()), Result::and)
    }
}
