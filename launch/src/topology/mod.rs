//! The parts of this machine, and which of them a thread is to have.
//!
//! hwloc numbers them, as it does for the programs that name them. Without it, the kernel's files stand in.

mod hwloc;
pub(crate) mod kernel;
mod processors;

use canele_base::settings::{Distribution, Level};
use canele_base::{Error, ErrorKind, Result};
pub use kernel::core_count;
pub use processors::Processors;

use self::hwloc::Hwloc;

/// How an index names a part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numbering {
    /// By its place in hwloc's order, from 0.
    Logical,
    /// By the operating system's number for it.
    Os,
}

struct Part {
    os_index: Option<usize>,
    processors: Processors,
}

/// The parts of one level of this machine.
pub struct Parts {
    level: Level,
    parts: Vec<Part>,
    /// Why hwloc was not asked, if it was not.
    pub absence: Option<Error>,
}

impl Parts {
    /// Finds them, by the hwloc that `library` names if that opens.
    pub fn find(level: Level, library: &str) -> Result<Self> {
        let absence = match Hwloc::load(library) {
            Ok(hwloc) => return Ok(Self { level, parts: hwloc.parts(level), absence: None }),
            Err(absence) => absence,
        };
        let parts = kernel::parts(level).ok_or_else(|| {
            refusal(format!(
                "the level {level} needs hwloc 2 ({absence}); install it, or name it in CANELE_HWLOC_LIBRARY"
            ))
        })?;
        Ok(Self { level, parts, absence: Some(absence) })
    }

    /// The processors of the parts that have these indexes.
    pub fn named(&self, numbering: Numbering, indexes: &[usize]) -> Result<Processors> {
        let (Self { level, parts, .. }, mut processors) = (self, Vec::new());
        for &index in indexes {
            let (part, which) = match numbering {
                Numbering::Logical => (parts.get(index), "logical"),
                Numbering::Os => (parts.iter().find(|part| part.os_index == Some(index)), "OS"),
            };
            let count = parts.len();
            let absent = || refusal(format!("no {level} has the {which} index {index}; there are {count}"));
            processors.extend(part.ok_or_else(absent)?.processors.iter());
        }
        Ok(processors.into_iter().collect())
    }

    /// What `distribution` gives a process among the parts in `pool`. Where it names one, each of the `turn` processes
    /// before this one has had one, so this takes the next.
    pub fn dealt(&self, distribution: Distribution, pool: &Processors, turn: usize) -> Result<Processors> {
        let parts: Vec<_> = self.parts.iter().filter_map(|part| part.processors.within(pool)).collect();
        let count = parts.len();
        let is_meant = |index: usize| match distribution {
            Distribution::After(before) => before < count && index == (before + turn) % count,
            Distribution::Last => index == count - 1 - turn % count,
            Distribution::All => true,
            Distribution::Even => index.is_multiple_of(2),
            Distribution::Odd => !index.is_multiple_of(2),
        };
        let meant = (0..count).filter(|&index| is_meant(index)).flat_map(|index| parts[index].iter());
        meant.collect::<Processors>().within(pool).ok_or_else(|| {
            refusal(format!(
                "PIOM_DEDICATED_DISTRIB names none of the {count} parts of level {} on the processors {pool}; \
                 change it, or PIOM_DEDICATED_LEVEL",
                self.level
            ))
        })
    }
}

fn refusal(message: String) -> Error {
    Error::new(ErrorKind::Setting, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Four cores, whose second threads are numbered from 4, and whose OS indexes are even.
    fn cores() -> Parts {
        let core = |n| Part { os_index: Some(2 * n), processors: [n, n + 4].into_iter().collect() };
        Parts { level: Level::Core, parts: (0..4).map(core).collect(), absence: None }
    }

    #[test]
    fn the_ranks_of_a_machine_take_its_parts_in_turn() {
        let dealt = |distribution, pool, turn| {
            cores()
                .dealt(distribution, &Processors::parse(pool).unwrap(), turn)
                .ok()
                .map(|set| set.to_string())
        };
        assert_eq!(
            [0, 1, 4].map(|turn| dealt(Distribution::Last, "0-7", turn).unwrap()),
            ["3,7", "2,6", "3,7"]
        );
        assert_eq!(
            [0, 1, 2].map(|turn| dealt(Distribution::After(0), "2-3", turn).unwrap()),
            ["2", "3", "2"]
        );
        assert_eq!(dealt(Distribution::Odd, "0-7", 1).unwrap(), "1,3,5,7");
        assert_eq!(dealt(Distribution::Even, "0-3", 1).unwrap(), "0,2");
        assert_eq!(dealt(Distribution::All, "1-5", 1).unwrap(), "1-5");
        assert_eq!(
            [dealt(Distribution::After(2), "2-3", 0), dealt(Distribution::Last, "9", 0)],
            [None, None]
        );
    }

    #[test]
    fn indexes_are_logical_or_the_systems() {
        assert_eq!(cores().named(Numbering::Logical, &[2, 0]).unwrap().to_string(), "0,2,4,6");
        assert_eq!(cores().named(Numbering::Os, &[2]).unwrap().to_string(), "1,5");
        let refusal = cores().named(Numbering::Os, &[0, 1]).unwrap_err().to_string();
        assert_eq!(refusal, "no core has the OS index 1; there are 4");
    }

    #[test]
    fn the_kernel_stands_in_for_hwloc_but_not_for_caches() {
        let pool = Processors::of_job();
        for level in [Level::Machine, Level::Package, Level::NumaNode, Level::Core, Level::Pu] {
            let [hwloc, kernel] = ["libhwloc.so.15", "none"].map(|library| {
                let found = Parts::find(level, library).unwrap().parts.into_iter();
                found
                    .filter_map(|part| Some((part.os_index, part.processors.within(&pool)?)))
                    .collect::<Vec<_>>()
            });
            assert_eq!(hwloc, kernel, "{level}");
        }
        let refusal = Parts::find(Level::L3Cache, "none").err().unwrap().to_string();
        assert!(refusal.contains("needs hwloc 2") && refusal.contains("CANELE_HWLOC_LIBRARY"), "{refusal}");
    }
}
