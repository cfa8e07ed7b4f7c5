//! Kinds of memory allocation: those that a run supports, and those to which a program narrows one object.

use super::Info;
use crate::Mpi;
use crate::environment::gpus::{query_cuda_support, query_hip_support};

/// The key whose value lists the kinds of memory that a buffer may be in.
pub(crate) const MEMORY_KINDS: &str = "mpi_memory_alloc_kinds";
const ASSERTED_KINDS: &str = "mpi_assert_memory_alloc_kinds";

/// A kind of allocation.
struct Kind {
    name: &'static str,
    /// The words that may follow it, each after a colon.
    restrictors: &'static [&'static str],
    is_of_gpu: bool,
}

const OF_GPU: &[&str] = &["host", "device", "managed"];

const MPI: Kind = Kind {
    name: "mpi",
    restrictors: &["alloc_mem", "win_allocate", "win_allocate_shared"],
    is_of_gpu: false,
};
const SYSTEM: Kind = Kind { name: "system", restrictors: &[], is_of_gpu: false };
const CUDA: Kind = Kind { name: "cuda", restrictors: OF_GPU, is_of_gpu: true };
const ROCM: Kind = Kind { name: "rocm", restrictors: OF_GPU, is_of_gpu: true };

fn supported(mpi: &Mpi) -> Vec<Kind> {
    let of_gpus =
        [query_cuda_support(mpi.process).then_some(CUDA), query_hip_support(mpi.process).then_some(ROCM)];
    [MPI, SYSTEM].into_iter().chain(of_gpus.into_iter().flatten()).collect()
}

fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

/// Whether an entry of a list, such as `cuda:device`, names host memory alone. `None` if it is not of `kinds`.
fn is_host(entry: &str, kinds: &[Kind]) -> Option<bool> {
    let words: Vec<_> = entry.split(':').collect();
    let (name, restrictors) = words.split_first()?;
    let kind = kinds.iter().find(|kind| kind.name == *name)?;
    let are_known = restrictors.iter().all(|word| kind.restrictors.contains(word));
    are_known.then(|| !kind.is_of_gpu || restrictors == ["host"])
}

/// The kinds of memory that this run supports, after those of the `requested` ones that it does. With no request,
/// the launcher's holds. Nothing may be locked.
pub(crate) fn memory_kinds(mpi: &Mpi, requested: Option<&str>) -> String {
    let (kinds, at_launch) = (supported(mpi), mpi.runtime.lock().settings().memory_alloc_kinds.clone());
    let requested = entries(requested.or(at_launch.as_deref()).unwrap_or_default());
    let granted = requested.filter(|entry| is_host(entry, &kinds).is_some());
    let mut listed = Vec::new();
    for entry in granted.chain(kinds.iter().map(|kind| kind.name)) {
        if !listed.contains(&entry) {
            listed.push(entry);
        }
    }
    listed.join(",")
}

/// A program's promise that one communicator, window or file is used with some kinds of memory only.
#[derive(Clone)]
pub(crate) struct Assertion {
    list: String,
    /// Whether no buffer is then on a device, so that the GPU's driver need not be asked.
    pub is_host_only: bool,
}

impl Assertion {
    /// That of `info`, unless it names a kind which this run does not support. Nothing may be locked.
    pub fn of(mpi: &Mpi, info: &Info) -> Option<Self> {
        let (list, kinds) = (info.get(ASSERTED_KINDS)?, supported(mpi));
        let is_host_only = entries(list).try_fold(true, |all, entry| Some(is_host(entry, &kinds)? && all))?;
        Some(Self { list: list.into(), is_host_only })
    }

    /// Adds it to an object's hints.
    pub fn report(&self, info: &mut Info) {
        info.set(ASSERTED_KINDS, &self.list);
    }

    /// The same, and makes its kinds the only ones that the object supports.
    pub fn narrow(&self, info: &mut Info) {
        self.report(info);
        info.set(MEMORY_KINDS, &self.list);
    }
}
