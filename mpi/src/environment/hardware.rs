//! Which parts of its node this process is confined to, as Linux describes them.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::thread::{CpuSet, sched_getaffinity};

/// A kind of part that several processors may share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Machine,
    Package,
    NumaNode,
    Cache(u8),
    Core,
    Processor,
}

/// Each kind, from the largest to the smallest, with the name that hwloc gives it.
pub(crate) const PARTS: [(Part, &str); 8] = [
    (Part::Machine, "Machine"),
    (Part::Package, "Package"),
    (Part::NumaNode, "NUMANode"),
    (Part::Cache(3), "L3Cache"),
    (Part::Cache(2), "L2Cache"),
    (Part::Cache(1), "L1Cache"),
    (Part::Core, "Core"),
    (Part::Processor, "PU"),
];

/// Where the kernel describes the processors, and those that a process may run on.
pub(crate) struct Binding {
    root: PathBuf,
    processors: Vec<u32>,
}

impl Binding {
    pub fn of_this_thread() -> Self {
        let allowed = sched_getaffinity(None).unwrap_or_default();
        let processors = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).map(|cpu| cpu as u32);
        Self { root: "/sys/devices/system/cpu".into(), processors: processors.collect() }
    }

    /// Whether the node has parts of this kind.
    pub fn has(&self, part: Part) -> bool {
        self.processors.first().and_then(|&processor| self.holder(part, processor)).is_some()
    }

    /// A number for the one part of this kind that has all the processors, if one does.
    pub fn within(&self, part: Part) -> Option<u32> {
        let mut holders = self.processors.iter().map(|&processor| self.holder(part, processor));
        holders.next()?.filter(|&first| holders.all(|holder| holder == Some(first)))
    }

    /// A number for the part that a processor belongs to.
    fn holder(&self, part: Part, processor: u32) -> Option<u32> {
        let folder = self.root.join(format!("cpu{processor}"));
        let numbered = |folder: &Path, prefix: &str| -> Vec<u32> {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            entries
                .filter_map(|entry| entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok())
                .collect()
        };
        match part {
            Part::Machine => Some(0),
            Part::Package => first_number(&folder.join("topology/core_siblings_list")),
            Part::NumaNode => numbered(&folder, "node").pop(),
            Part::Cache(level) => {
                let caches = numbered(&folder.join("cache"), "index").into_iter();
                let mut caches = caches.map(|index| folder.join(format!("cache/index{index}")));
                let cache = caches.find(|cache| {
                    first_number(&cache.join("level")) == Some(level.into())
                        && fs::read_to_string(cache.join("type"))
                            .is_ok_and(|kind| kind.trim() != "Instruction")
                })?;
                first_number(&cache.join("shared_cpu_list"))
            }
            Part::Core => first_number(&folder.join("topology/thread_siblings_list")),
            Part::Processor => Some(processor),
        }
    }
}

/// The first number in a file that holds a list such as `4-7,12`.
fn first_number(file: &Path) -> Option<u32> {
    fs::read_to_string(file).ok()?.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_within_a_part_only_if_all_its_processors_are() {
        // Two packages of two cores, whose second threads are numbered from 4. There is no L3 cache.
        let root = tempfile::tempdir().unwrap();
        for cpu in 0..8 {
            let (core, package) = (format!("{},{}\n", cpu % 4, cpu % 4 + 4), cpu % 4 / 2);
            for (file, text) in [
                ("topology/thread_siblings_list", &*core),
                ("topology/core_siblings_list", ["0-1,4-5\n", "2-3,6-7\n"][package]),
                (&format!("node{package}/cpulist"), ""),
                ("cache/index0/level", "2\n"),
                ("cache/index0/type", "Unified\n"),
                ("cache/index0/shared_cpu_list", &core),
                ("cache/index1/level", "1\n"),
                ("cache/index1/type", "Instruction\n"),
                ("cache/index1/shared_cpu_list", &core),
            ] {
                let path = root.path().join(format!("cpu{cpu}/{file}"));
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, text).unwrap();
            }
        }
        let places = |processors: &[u32]| {
            let binding = Binding { root: root.path().into(), processors: processors.into() };
            PARTS.map(|(part, _)| binding.within(part).map_or(-1, i64::from))
        };
        assert_eq!(places(&[7]), [0, 2, 1, -1, 3, -1, 3, 7]);
        assert_eq!(places(&[1, 5]), [0, 0, 0, -1, 1, -1, 1, -1]);
        assert_eq!(places(&[2, 3]), [0, 2, 1, -1, -1, -1, -1, -1]);
        assert_eq!(places(&[1, 2]), [0, -1, -1, -1, -1, -1, -1, -1]);
    }
}
