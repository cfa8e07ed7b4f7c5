//! Which processors share a core, a NUMA node or a socket, by the kernel's files.

use std::fs;

use canele_base::settings::Level;
use serde::{Deserialize, Serialize};

use super::{Part, Processors};

/// A part of the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    /// A hardware thread.
    Thread,
    /// A core, with all its hardware threads.
    Core,
    /// A NUMA node.
    Numa,
    /// A socket.
    Package,
}

/// How many cores this process may use.
pub fn core_count() -> usize {
    let machine = Machine::of(&Processors::of(None));
    machine.split(&machine.allowed, Unit::Core).count().max(1)
}

/// `processors`, grouped by `unit`, and ordered by socket and then by core.
fn split_in_order(processors: &Processors, unit: Unit) -> Vec<Vec<usize>> {
    let machine = Machine::of(processors);
    let mut ordered = Vec::new();
    for package in machine.split(&machine.allowed, Unit::Package) {
        ordered.extend(machine.split(&package, Unit::Core).flatten());
    }
    machine.split(&ordered, unit).collect()
}

/// The processors that may be used, and how they are grouped.
pub(crate) struct Machine {
    pub allowed: Vec<usize>,
    /// The processors that share a unit with the given one. Only what a job needs is asked for.
    pub siblings: fn(usize, Unit) -> Option<Vec<usize>>,
}

impl Machine {
    /// This one, as far as the `allowed` processors go.
    pub fn of(allowed: &Processors) -> Self {
        Self { allowed: allowed.iter().collect(), siblings }
    }

    /// The allowed processors in the `unit` that holds `processor`.
    pub fn around(&self, processor: usize, unit: Unit) -> Vec<usize> {
        let siblings = match (self.siblings)(processor, unit) {
            Some(siblings) => siblings,
            None if matches!(unit, Unit::Numa | Unit::Package) => return self.allowed.clone(),
            None => Vec::new(),
        };
        self.allowed.iter().copied().filter(|each| *each == processor || siblings.contains(each)).collect()
    }

    /// `processors`, grouped by `unit`.
    pub fn split(&self, processors: &[usize], unit: Unit) -> impl Iterator<Item = Vec<usize>> {
        let mut left = processors.to_vec();
        std::iter::from_fn(move || {
            let first = *left.first()?;
            let group = self.around(first, unit);
            Some(left.extract_if(.., |each| group.contains(each)).collect())
        })
    }
}

fn siblings(processor: usize, unit: Unit) -> Option<Vec<usize>> {
    let directory = format!("/sys/devices/system/cpu/cpu{processor}");
    let file = match unit {
        Unit::Thread => return None,
        Unit::Core => format!("{directory}/topology/thread_siblings_list").into(),
        Unit::Package => format!("{directory}/topology/core_siblings_list").into(),
        Unit::Numa => {
            let mut entries = fs::read_dir(directory).ok()?.flatten();
            entries
                .find(|entry| entry.file_name().as_encoded_bytes().starts_with(b"node"))?
                .path()
                .join("cpulist")
        }
    };
    Some(Processors::parse(&fs::read_to_string(file).ok()?)?.iter().collect())
}

/// The job's parts of a level, if the files are read for that level.
pub(super) fn parts(level: Level) -> Option<Vec<Part>> {
    let unit = match level {
        Level::Machine => return Some(vec![Part { os_index: Some(0), processors: Processors::of_job() }]),
        Level::Package => Unit::Package,
        Level::NumaNode => Unit::Numa,
        Level::Core => Unit::Core,
        Level::Pu => Unit::Thread,
        Level::Die | Level::L3Cache | Level::L2Cache | Level::L1Cache => return None,
    };
    let describe = |processors: Vec<usize>| Part {
        os_index: os_index(processors[0], unit),
        processors: processors.into_iter().collect(),
    };
    Some(split_in_order(&Processors::of_job(), unit).into_iter().map(describe).collect())
}

/// The kernel's number for the unit that holds a processor.
fn os_index(processor: usize, unit: Unit) -> Option<usize> {
    let folder = format!("/sys/devices/system/cpu/cpu{processor}");
    let read = |name| fs::read_to_string(format!("{folder}/topology/{name}")).ok()?.trim().parse().ok();
    match unit {
        Unit::Thread => Some(processor),
        Unit::Core => read("core_id"),
        Unit::Package => read("physical_package_id"),
        Unit::Numa => fs::read_dir(&folder)
            .ok()?
            .find_map(|entry| entry.ok()?.file_name().to_str()?.strip_prefix("node")?.parse().ok()),
    }
}
