//! Chooses the processors of each rank, among those that the launcher may use.

use rustix::thread::CpuSet;
use serde::{Deserialize, Serialize};

use crate::topology::Processors;
use crate::topology::kernel::{Machine, Unit};

/// What each rank is confined to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Binding {
    /// A core, unless the job has one rank, which has no peer to stay clear of.
    #[default]
    Auto,
    /// Nothing.
    None,
    /// The unit that holds its core.
    To(Unit),
}

/// Where ranks run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    /// What each rank is confined to.
    pub binding: Binding,
    /// The units to deal ranks out to in turn. By default they fill the cores in order.
    pub spread: Option<Unit>,
    /// How many cores each rank has, if not one.
    pub width: Option<usize>,
}

impl Placement {
    /// The processors of each of `ranks`, or nothing if they are not to be bound or do not fit.
    pub(super) fn assign(&self, ranks: usize) -> Vec<CpuSet> {
        let as_set = |processors| Processors::from_iter(processors).mask();
        self.choose(ranks, &Machine::of(&Processors::of(None))).into_iter().map(as_set).collect()
    }

    fn choose(&self, ranks: usize, machine: &Machine) -> Vec<Vec<usize>> {
        let unit = match self.binding {
            Binding::To(unit) => unit,
            Binding::Auto if ranks > 1 => Unit::Core,
            Binding::Auto | Binding::None => return Vec::new(),
        };
        let width = self.width.unwrap_or(1);
        let grains: &[_] = if unit == Unit::Thread { &[Unit::Thread] } else { &[Unit::Core, Unit::Thread] };
        let mut choices = grains.iter().map(|&grain| self.seats(ranks, grain, width, machine));
        let seats = choices.find(|seats| seats.len() == ranks).unwrap_or_default();
        match unit {
            Unit::Thread | Unit::Core => seats,
            Unit::Numa | Unit::Package => seats.iter().map(|seat| machine.around(seat[0], unit)).collect(),
        }
    }

    /// Up to `ranks` disjoint sets of `width` units of kind `grain`.
    fn seats(&self, ranks: usize, grain: Unit, width: usize, machine: &Machine) -> Vec<Vec<usize>> {
        let domains = match self.spread {
            Some(unit @ (Unit::Numa | Unit::Package)) => machine.split(&machine.allowed, unit).collect(),
            _ => vec![machine.allowed.clone()],
        };
        let mut seats = Vec::new();
        for domain in &domains {
            // The threads of a core stay together, so that a wide rank has its cores to itself.
            let cores = machine.split(domain, Unit::Core);
            let units = cores.flat_map(|core| match grain {
                Unit::Thread => core.into_iter().map(|thread| vec![thread]).collect(),
                _ => vec![core],
            });
            let units: Vec<_> = units.take(ranks.saturating_mul(width)).collect();
            seats.extend(units.chunks_exact(width).map(<[_]>::concat).enumerate());
        }
        seats.sort_by_key(|&(turn, _)| turn);
        seats.into_iter().take(ranks).map(|(_, seat)| seat).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_list(text: &str) -> Option<Vec<usize>> {
        Some(Processors::parse(text)?.iter().collect())
    }

    /// Two sockets of two cores. Processors `n` and `n + 4` are the threads of one core.
    fn machine(allowed: &str) -> Machine {
        let siblings = |processor: usize, unit| match unit {
            Unit::Thread => None,
            Unit::Core => Some(vec![processor % 4, processor % 4 + 4]),
            Unit::Numa | Unit::Package => parse_list(["0-1,4-5", "2-3,6-7"][processor % 4 / 2]),
        };
        Machine { allowed: parse_list(allowed).unwrap(), siblings }
    }

    #[test]
    fn ranks_get_a_core_each_then_a_thread_each_then_are_left_free() {
        let choose = |ranks, allowed| Placement::default().choose(ranks, &machine(allowed));
        assert_eq!(choose(3, "0-7"), [[0, 4], [1, 5], [2, 6]]);
        assert_eq!(choose(2, "2-3"), [[2], [3]]);
        assert_eq!(choose(5, "0-7"), [[0], [4], [1], [5], [2]]);
        assert!(choose(9, "0-7").is_empty() && choose(1, "0-7").is_empty());
    }

    #[test]
    fn ranks_may_be_wide_or_dealt_out_to_sockets() {
        let choose = |placement: Placement, ranks| placement.choose(ranks, &machine("0-7"));
        let default = Placement::default();
        assert_eq!(choose(Placement { width: Some(2), ..default }, 2), [[0, 4, 1, 5], [2, 6, 3, 7]]);
        let spread = Placement { spread: Some(Unit::Package), ..default };
        assert_eq!(choose(spread, 3), [[0, 4], [2, 6], [1, 5]]);
        let binding = Binding::To(Unit::Package);
        assert_eq!(choose(Placement { binding, ..spread }, 2), [[0, 1, 4, 5], [2, 3, 6, 7]]);
    }
}
