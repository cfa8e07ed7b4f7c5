//! The info keys of a window. Most are promises by the program, which are kept on record and change nothing.

use canele::raw::Mapping;
use canele::raw::collective::Team;

use crate::Mpi;
use crate::info::{Assertion, Info, MEMORY_KINDS};

const NONCONTIGUOUS: &str = "alloc_shared_noncontig";
const ALIGNMENT: &str = "mpi_minimum_memory_alignment";

/// A key, its default, and the values that it may have.
type Key = (&'static str, &'static str, fn(&str) -> bool);

const KEYS: [Key; 7] = [
    ("no_locks", "false", is_flag),
    ("accumulate_ordering", "rar,raw,war,waw", is_ordering),
    ("accumulate_ops", "same_op_no_op", |value| ["same_op", "same_op_no_op"].contains(&value)),
    ("mpi_accumulate_granularity", "0", |value| value.parse::<u64>().is_ok()),
    ("same_size", "false", is_flag),
    ("same_disp_unit", "false", is_flag),
    (NONCONTIGUOUS, "false", is_flag),
];

fn is_flag(value: &str) -> bool {
    ["true", "false"].contains(&value)
}

fn is_ordering(value: &str) -> bool {
    value == "none" || value.split(',').all(|order| ["rar", "raw", "war", "waw"].contains(&order.trim()))
}

pub(super) struct Hints {
    info: Info,
    /// What the address of this process's part is a multiple of, if MPI allocates that. It is a page at least.
    pub alignment: usize,
}

impl Hints {
    pub fn new(given: &Info, memory_kinds: String) -> Self {
        let asked = given.number::<usize>(ALIGNMENT).filter(|asked| asked.is_power_of_two());
        let info = KEYS.iter().map(|&(key, default, _)| (key, default)).collect();
        let mut hints = Self { info, alignment: asked.unwrap_or(1).max(Mapping::ALIGNMENT) };
        hints.info.set(MEMORY_KINDS, memory_kinds);
        hints.update(given);
        hints
    }

    /// Takes the known keys that have good values.
    pub fn update(&mut self, given: &Info) {
        for (key, _, is_good) in KEYS {
            if let Some(value) = given.get(key).map(str::trim).filter(|value| is_good(value)) {
                self.info.set(key, value);
            }
        }
    }

    /// Takes an assertion of the kinds of memory, if one is given, and tells the window's team of it.
    pub fn narrow(&mut self, mpi: &Mpi, given: &Info, team: &Team) {
        if let Some(kinds) = Assertion::of(mpi, given) {
            kinds.narrow(&mut self.info);
            team.promise_host_memory(kinds.is_host_only);
        }
    }

    /// Records that this process's part has that alignment.
    pub fn note_alignment(&mut self) {
        self.info.set(ALIGNMENT, self.alignment.to_string());
    }

    pub fn allows_gaps(&self) -> bool {
        self.info.flag(NONCONTIGUOUS) == Some(true)
    }

    pub fn info(&self) -> Info {
        self.info.clone()
    }
}
