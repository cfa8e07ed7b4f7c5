//! Deals ranks out to hosts.

use std::collections::HashMap;
use std::iter::repeat_n;

use canele_base::Result;
use canele_launch::MOST_RANKS;

use super::hosts::Host;
use crate::usage;

/// What the command line says of one program's ranks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Wish {
    pub(super) count: Option<Count>,
    /// The hosts for this program and those after it.
    pub(super) hosts: Option<Vec<Host>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Count {
    Ranks(usize),
    /// `-np 4x2`.
    Grid {
        nodes: usize,
        each: usize,
    },
}

/// What the command line says of where the job's ranks go.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Spread {
    /// One for each program.
    pub(super) wishes: Vec<Wish>,
    /// The slots of every node, whatever its list says.
    pub(super) per_node: Option<usize>,
    /// Whether nodes take one rank at a time, instead of filling their slots.
    pub(super) by_node: bool,
}

/// Where the ranks go.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Deal {
    /// How many ranks each program has.
    pub(super) counts: Vec<usize>,
    /// The nodes that have ranks, in the order of their first.
    pub(super) nodes: Vec<String>,
    /// For each rank, the index of its node.
    pub(super) homes: Vec<usize>,
}

impl Spread {
    /// Deals the ranks out to the hosts that were named, or else to the `default` ones. When the slots
    /// run out, the deal starts again from the first.
    pub(super) fn deal(&self, default: &[Host]) -> Result<Deal> {
        let first = self.wishes.iter().find_map(|wish| wish.hosts.as_deref());
        let (mut hosts, mut turn) = (first.unwrap_or(default), 0);
        let (mut deal, mut indexes) = (Deal::default(), HashMap::new());
        for wish in &self.wishes {
            if let Some(own) = wish.hosts.as_deref().filter(|&own| own != hosts) {
                (hosts, turn) = (own, 0);
            }
            let (slots, skipped, count) = match wish.count {
                Some(Count::Grid { nodes, each }) => {
                    (grid(hosts, nodes, each, turn / each)?, 0, nodes * each)
                }
                Some(Count::Ranks(count)) => (self.slots(hosts), turn, count),
                None if self.wishes.len() > 1 => (self.slots(hosts), turn, 1),
                None => {
                    let slots = self.slots(hosts);
                    let total = slots.iter().map(|&(_, slots)| slots).sum();
                    (slots, 0, total)
                }
            };
            if count > MOST_RANKS {
                return Err(usage(format!("{count} ranks are more than the {MOST_RANKS} allowed; give -n")));
            }
            for name in self.round(&slots).cycle().skip(skipped).take(count) {
                let index = *indexes.entry(name).or_insert(deal.nodes.len());
                if index == deal.nodes.len() {
                    deal.nodes.push(name.into());
                }
                deal.homes.push(index);
            }
            deal.counts.push(count);
            turn += count;
        }
        Ok(deal)
    }

    /// Each host that was named, once, with its slots.
    pub(super) fn universe(&self) -> Vec<Host> {
        let mut lists: Vec<_> = self.wishes.iter().filter_map(|wish| wish.hosts.as_deref()).collect();
        lists.dedup();
        let all = lists.concat();
        let host =
            |(name, slots): (&str, _)| Host { name: name.into(), slots: self.per_node.unwrap_or(slots) };
        merge(&all).into_iter().map(host).collect()
    }

    fn slots<'a>(&self, hosts: &'a [Host]) -> Slots<'a> {
        match self.per_node {
            Some(each) => merge(hosts).into_iter().map(|(name, _)| (name, each)).collect(),
            None if self.by_node => merge(hosts),
            None => hosts.iter().map(|host| (&*host.name, host.slots)).collect(),
        }
    }

    /// The host of each slot, in the order in which they are filled.
    fn round<'a>(&self, slots: &Slots<'a>) -> impl Iterator<Item = &'a str> + Clone {
        let most = slots.iter().map(|&(_, slots)| slots).max().unwrap_or(1);
        let at_once = if self.by_node { 1 } else { most };
        (0..most).step_by(at_once).flat_map(move |taken| {
            slots
                .iter()
                .flat_map(move |&(name, slots)| repeat_n(name, slots.saturating_sub(taken).min(at_once)))
        })
    }
}

type Slots<'a> = Vec<(&'a str, usize)>;

/// Each host once, with the slots of all its entries.
fn merge(hosts: &[Host]) -> Slots<'_> {
    let (mut merged, mut indexes) = (Slots::new(), HashMap::new());
    for host in hosts {
        let index = *indexes.entry(&host.name).or_insert(merged.len());
        match merged.get_mut(index) {
            Some((_, slots)) => *slots += host.slots,
            None => merged.push((&host.name, host.slots)),
        }
    }
    merged
}

/// So many `nodes` with `each` slots, after the ones that earlier programs have `taken`.
fn grid(hosts: &[Host], nodes: usize, each: usize, taken: usize) -> Result<Slots<'_>> {
    let all = merge(hosts);
    if nodes > all.len() {
        let known = all.len();
        return Err(usage(format!(
            "{nodes}x{each} needs {nodes} nodes and has {known}; name more with -nodelist"
        )));
    }
    Ok(all.iter().cycle().skip(taken).take(nodes).map(|&(name, _)| (name, each)).collect())
}
