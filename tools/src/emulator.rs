//! The emulated GPU and networks: their names, and where their libraries and headers are.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use canele_base::Result;

use crate::tree::{self, CURE};
use crate::{failure, lists, usage};

/// A face of the emulated GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Face {
    Cuda,
    /// HIP, as this major version of ROCm has it.
    Hip(u32),
}

impl Face {
    /// Reads the value of `--emulate-gpu`.
    pub(crate) fn named(kind: &str) -> Result<Self> {
        match kind {
            "cuda" => Ok(Self::Cuda),
            "hip5" => Ok(Self::Hip(5)),
            "hip6" => Ok(Self::Hip(6)),
            "hip7" | "hip" => Ok(Self::Hip(7)),
            _ => Err(usage(format!(
                "--emulate-gpu needs the kind of GPU, which must be cuda, hip, hip5, hip6 or hip7, not `{kind}`"
            ))),
        }
    }

    /// Its value of `--emulate-gpu`.
    pub(crate) fn name(self) -> String {
        match self {
            Self::Cuda => "cuda".into(),
            Self::Hip(release) => format!("hip{release}"),
        }
    }

    /// The folder of its libraries.
    pub(crate) fn folder(self) -> Result<PathBuf> {
        Ok(if self == Self::Cuda { directory()? } else { directory()?.join(self.name()) })
    }

    /// The name of the library that it stands in for.
    pub(crate) fn soname(self) -> String {
        match self {
            Self::Cuda => "libcuda.so.1".into(),
            Self::Hip(release) => format!("libamdhip64.so.{release}"),
        }
    }

    /// What a program links with.
    pub(crate) fn libraries(self) -> &'static [&'static str] {
        match self {
            Self::Cuda => &["cudart", "cuda"],
            Self::Hip(5) => &["amdhip64"],
            Self::Hip(_) => &["hiprtc", "amdhip64"],
        }
    }

    /// The macros that a program is compiled with, as options.
    pub(crate) fn macros(self) -> Vec<OsString> {
        let Self::Hip(release) = self else { return Vec::new() };
        vec!["-D__HIP_PLATFORM_AMD__".into(), format!("-DCANELE_ROCM={release}").into()]
    }

    /// The variables that put a process on it, given the `LD_LIBRARY_PATH` that it would have had.
    pub(crate) fn variables(self, library_path: Option<OsString>) -> Result<Vec<(OsString, OsString)>> {
        let folder = self.folder()?;
        let mut variables = vec![("LD_LIBRARY_PATH".into(), lists::joined([&folder], library_path))];
        if self != Self::Cuda {
            variables.push(("CANELE_HIP_LIBRARY".into(), folder.join(self.soname()).into()));
        }
        Ok(variables)
    }
}

/// An emulated network: a layer that checks each call, over the library that carries the traffic.
#[derive(Debug)]
pub(crate) struct Network {
    /// Its name, which is also that of its driver and of its folder.
    pub(crate) name: &'static str,
    file: &'static str,
    /// The setting that names the library for the driver.
    pub(crate) setting: &'static str,
    /// The variable that names the real library for the layer.
    pub(crate) beneath: &'static str,
}

const NETWORKS: &[Network] = &[
    Network {
        name: "cxi",
        file: "libfabric.so.1",
        setting: "CANELE_OFI_LIBRARY",
        beneath: "CANELE_EMULATOR_OFI_LIBRARY",
    },
    Network {
        name: "psm2",
        file: "libpsm2.so.2",
        setting: "CANELE_PSM2_LIBRARY",
        beneath: "CANELE_EMULATOR_PSM2_LIBRARY",
    },
];

impl Network {
    /// Reads the value of `--emulate-network`.
    pub(crate) fn named(name: &str) -> Result<&'static Self> {
        NETWORKS.iter().find(|network| network.name == name).ok_or_else(|| {
            usage(format!("--emulate-network needs the network, which must be cxi or psm2, not `{name}`"))
        })
    }

    /// The layer's path.
    pub(crate) fn layer(&self) -> Result<PathBuf> {
        Ok(directory()?.join(self.name).join(self.file))
    }
}

/// The directory of the libraries, whose `include` has the headers: the installed tree's, or else one
/// that is unpacked in the user's cache.
pub(crate) fn directory() -> Result<PathBuf> {
    let installed = tree::root()?.join("lib/canele/emulator");
    if installed.is_dir() {
        return Ok(installed);
    }
    let directory = tree::cache("emulator", canele_emulator::FILES)?;
    canele_emulator::unpack(&directory).map_err(|cause| failure(format!("{cause}; {CURE}")))?;
    Ok(directory)
}

/// `canele unpack-emulator DIR`.
pub(crate) fn unpack(directory: &Path) -> Result<ExitCode> {
    canele_emulator::unpack(directory).map_err(|cause| failure(cause.to_string()))?;
    Ok(ExitCode::SUCCESS)
}
