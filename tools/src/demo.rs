//! `canele demo`: starts the stencil example as a job of this executable.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use canele_base::{Error, ErrorKind, Result, Settings};

use crate::{emulator, failure, print, tree, usage};

/// The command that each rank runs. People have no use for it.
pub(crate) const RANK: &str = "demo-rank";

pub(crate) fn run(arguments: &[OsString]) -> Result<ExitCode> {
    let (mut ranks, mut emulate, mut network) = ("4".into(), false, None);
    let mut words = arguments.iter().map(|word| word.to_string_lossy());
    while let Some(option) = words.next() {
        match (&*option, words.next()) {
            ("-n" | "-np", value) => ranks = value.ok_or_else(|| usage("-n needs a number of ranks"))?,
            ("--emulate-gpu", kind) => {
                emulate = emulator::check_kind(&kind.unwrap_or_default()).map(|()| true)?
            }
            ("--emulate-network", name) => {
                network = Some(emulator::Network::named(&name.unwrap_or_default())?)
            }
            _ => {
                let known = "-n RANKS, --emulate-gpu cuda and --emulate-network cxi|psm2";
                return Err(usage(format!("the demo takes {known}, not `{option}`")));
            }
        }
    }
    let (settings, _) = Settings::from_env()?;
    if settings.gpu_support == Some(false) {
        let message = "NMAD_GPU_SUPPORT is off, but the demo's grid is in GPU memory; unset it";
        return Err(Error::new(ErrorKind::Setting, message));
    }

    let this = tree::executable()?;
    let mut job = Command::new(&this);
    job.arg0("canele").args(["run", "-n", &ranks]);
    if let Some(network) = network {
        job.args(["--emulate-network", network.name]);
    }
    if emulate || canele_gpu::survey(&settings).is_err() {
        let why = if emulate { "As asked," } else { "There is no usable GPU (canele info says why), so" };
        print(format!("{why} the demo runs on the emulator.\n"))?;
        job.args(["--emulate-gpu", "cuda"]).env_remove("CANELE_CUDA_LIBRARY");
    }
    // The launcher needs a process with no other thread, and the survey has started the driver's.
    let cause = job.arg(&this).arg(RANK).exec();
    Err(failure(format!("cannot run {}: {cause}", this.display())))
}

pub(crate) fn rank() -> Result<ExitCode> {
    canele_examples::stencil::run().map_err(|cause| failure(format!("the demo failed: {cause}")))?;
    Ok(ExitCode::SUCCESS)
}
