//! Sets of processors, and binding threads to them.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fmt, fs, io};

use canele_base::PciAddress;
use rustix::process::{Pid, getppid};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Some hardware threads, by the kernel's numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Processors(BTreeSet<usize>);

impl Processors {
    /// Those on which a thread may run: by default, this one.
    pub fn of(thread: Option<Pid>) -> Self {
        let mask = sched_getaffinity(thread).unwrap_or_default();
        (0..CpuSet::MAX_CPU).filter(|&processor| mask.is_set(processor)).collect()
    }

    /// Those of this thread, and of the process that started this one. A launcher binds its ranks within its own.
    pub fn of_job() -> Self {
        Self::of(None).iter().chain(getppid().iter().flat_map(|&parent| Self::of(Some(parent)).0)).collect()
    }

    /// Those of the NUMA node to which a card is attached, if `sysfs` tells of one.
    pub fn near(card: PciAddress, sysfs: &Path) -> Option<Self> {
        let read = |path: String| fs::read_to_string(sysfs.join(path)).ok();
        // A device on no node has -1.
        let node: u32 = read(format!("bus/pci/devices/{card}/numa_node"))?.trim().parse().ok()?;
        Self::parse(&read(format!("devices/system/node/node{node}/cpulist"))?)
    }

    /// Reads a list such as `0-3,8`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut processors = BTreeSet::new();
        for range in text.trim().split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            processors.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
        }
        Some(Self(processors))
    }

    /// In ascending order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = usize> {
        self.0.iter().copied()
    }

    /// Those that are also among `others`, if any is.
    pub fn within(&self, others: &Self) -> Option<Self> {
        Some(Self(&self.0 & &others.0)).filter(|common| !common.0.is_empty())
    }

    /// Confines a thread to them: by default, this one.
    pub fn bind(&self, thread: Option<Pid>) -> io::Result<()> {
        Ok(sched_setaffinity(thread, &self.mask())?)
    }

    /// Confines each thread of this process to those of them that it has. One that has none gets all that the job has.
    pub fn gather_threads(&self) -> io::Result<()> {
        let shared = self.within(&Self::of_job()).ok_or_else(|| io::Error::other("the job may use none"))?;
        for entry in fs::read_dir("/proc/self/task")?.flatten() {
            let thread = entry.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?));
            match Self::of(thread).within(self).as_ref().unwrap_or(&shared).bind(thread) {
                Err(cause) if cause.raw_os_error() != Some(libc::ESRCH) => return Err(cause),
                _ => {}
            }
        }
        Ok(())
    }

    pub(crate) fn mask(&self) -> CpuSet {
        let mut mask = CpuSet::new();
        self.iter()
            .filter(|&processor| processor < CpuSet::MAX_CPU)
            .for_each(|processor| mask.set(processor));
        mask
    }
}

impl FromIterator<usize> for Processors {
    fn from_iter<I: IntoIterator<Item = usize>>(processors: I) -> Self {
        Self(processors.into_iter().collect())
    }
}

/// As the kernel lists them.
impl fmt::Display for Processors {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all: Vec<_> = self.iter().collect();
        let ranges = all.chunk_by(|one, next| one + 1 == *next).map(|range| match range {
            [first, .., last] => format!("{first}-{last}"),
            _ => range[0].to_string(),
        });
        out.write_str(&ranges.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_is_near_the_processors_of_its_numa_node() {
        let sysfs = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("bus/pci/devices/0000:81:00.0/numa_node", "1\n"),
            ("bus/pci/devices/0000:01:00.0/numa_node", "-1\n"),
            ("devices/system/node/node0/cpulist", "0-3\n"),
            ("devices/system/node/node1/cpulist", "4-6,12\n"),
        ] {
            let path = sysfs.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
        }
        let near = |card| Processors::near(PciAddress::parse(card).unwrap(), sysfs.path());
        assert_eq!(near("0000:81:00.0").unwrap().to_string(), "4-6,12");
        assert_eq!([near("0000:01:00.0"), near("0000:02:00.0")], [None, None]);
    }

    /// It binds every thread of the process, so it frees them again.
    #[test]
    fn threads_are_gathered_wherever_they_were() {
        let all = Processors::of(None);
        let [first, last] = [all.iter().min(), all.iter().max()].map(Processors::from_iter);
        first.bind(None).unwrap();
        last.gather_threads().unwrap();
        let main = Some(rustix::process::getpid());
        assert_eq!([Processors::of(None), Processors::of(main)], [last.clone(), last]);
        assert!(Processors::from_iter([CpuSet::MAX_CPU]).gather_threads().is_err());
        all.bind(main).unwrap();
    }
}
