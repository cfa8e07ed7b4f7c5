//! The emulated GPU and networks: their names, and where their libraries and headers are.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use canele_base::Result;

use crate::tree::{self, CURE};
use crate::{failure, usage};

/// Checks the value of `--emulate-gpu`.
pub(crate) fn check_kind(kind: &str) -> Result<()> {
    match kind {
        "cuda" => Ok(()),
        _ => Err(usage(format!("--emulate-gpu needs the kind of GPU, which must be cuda, not `{kind}`"))),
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
