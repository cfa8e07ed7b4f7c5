//! The faces of the emulated GPU, so that one test runs on each vendor's.

use std::env;
use std::path::PathBuf;

use crate::tree;

/// A face of the emulated GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gpu {
    /// NVIDIA's driver.
    Cuda,
    /// AMD's runtime, of this major version of ROCm.
    Hip(u32),
}

impl Gpu {
    /// The newest ROCm.
    pub const HIP: Self = Self::Hip(7);
    /// One face of each vendor.
    pub const BOTH: [Self; 2] = [Self::Cuda, Self::HIP];
    /// Every face.
    pub const ALL: [Self; 4] = [Self::Cuda, Self::Hip(5), Self::Hip(6), Self::Hip(7)];

    /// The face for a test that takes too long to run on several: CUDA's, or the one that `TEST_GPU` names.
    pub fn chosen() -> Self {
        let Ok(name) = env::var("TEST_GPU") else { return Self::Cuda };
        Self::ALL.into_iter().find(|gpu| gpu.name() == name).expect("TEST_GPU is cuda, hip5, hip6 or hip7")
    }

    /// Its value of `--emulate-gpu`.
    pub fn name(self) -> String {
        match self {
            Self::Cuda => "cuda".into(),
            Self::Hip(release) => format!("hip{release}"),
        }
    }

    /// This vendor's name for a call of CUDA. What follows the name is kept, as in `cuMemAlloc=2@3`, and a list
    /// may have commas.
    #[track_caller]
    pub fn call(self, cuda: &str) -> String {
        const NAMES: &str = include_str!("../../gpu/emulator/tests/c/cuda_on_hip.names.h");
        let in_hip = |item: &str| {
            let (name, rest) = item.split_at(item.find('=').unwrap_or(item.len()));
            let pair = NAMES.split_once(&format!("SAME({name}, ")).and_then(|(_, hip)| hip.split_once(')'));
            format!("{}{rest}", pair.unwrap_or_else(|| panic!("cuda_on_hip.names.h lacks {name}")).0)
        };
        if self == Self::Cuda {
            cuda.into()
        } else {
            cuda.split(',').map(in_hip).collect::<Vec<_>>().join(",")
        }
    }

    /// The variables that put a process on it without `mpiexec`.
    pub(crate) fn variables(self) -> Vec<(&'static str, PathBuf)> {
        let emulator = tree().join("lib/canele/emulator");
        let Self::Hip(release) = self else { return vec![("LD_LIBRARY_PATH", emulator)] };
        let folder = emulator.join(self.name());
        vec![
            ("CANELE_HIP_LIBRARY", folder.join(format!("libamdhip64.so.{release}"))),
            ("LD_LIBRARY_PATH", folder),
        ]
    }
}
