//! `canele demo`: starts the stencil example as a job of this executable, or as a rank of a launcher's job.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use canele_base::{Error, ErrorKind, Result, Settings};

use crate::emulator::Face;
use crate::{failure, print, tree, usage};

/// The command that each rank runs. People have no use for it.
pub(crate) const RANK: &str = "demo-rank";

/// The options of `mpiexec` that say where ranks run. Each has a value.
const PLACING: [&str; 16] = [
    "n",
    "np",
    "N",
    "ppn",
    "H",
    "host",
    "hosts",
    "nodelist",
    "f",
    "hostfile",
    "machinefile",
    "launcher",
    "launcher-exec",
    "node-timeout",
    "map-by",
    "bind-to",
];
/// Those that leave the number of ranks to the demo.
const UNCOUNTED: [&str; 2] = ["map-by", "bind-to"];

pub(crate) fn run(arguments: &[OsString]) -> Result<ExitCode> {
    let (mut options, mut is_counted, mut emulate) = (Vec::new(), false, None);
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        let option = word.to_string_lossy();
        let (name, attached) =
            option.split_once('=').map_or((&*option, None), |(name, value)| (name, Some(value)));
        let mut value = || attached.map(OsString::from).or_else(|| words.next().cloned());
        match name.strip_prefix("--").or(name.strip_prefix('-')).unwrap_or_default() {
            "emulate-gpu" => emulate = Some(Face::named(&value().unwrap_or_default().to_string_lossy())?),
            bare if PLACING.contains(&bare) || bare == "emulate-network" => {
                let what = if matches!(bare, "n" | "np") { "a number of ranks" } else { "a value" };
                options.extend([name.into(), value().ok_or_else(|| usage(format!("{name} needs {what}")))?]);
                is_counted |= PLACING.contains(&bare) && !UNCOUNTED.contains(&bare);
            }
            _ if option.starts_with("-D") && attached.is_some() => options.push(word.clone()),
            _ => {
                return Err(usage(format!(
                    "the demo takes --emulate-gpu, -DNAME=VALUE and mpiexec's options for ranks and hosts, such as \
                     -n and -H, not `{option}`"
                )));
            }
        }
    }
    let (settings, _) = Settings::from_env()?;
    if settings.gpu_support == Some(false) {
        let message = "NMAD_GPU_SUPPORT is off, but the demo's grid is in GPU memory; unset it";
        return Err(Error::new(ErrorKind::Setting, message));
    }

    // Under a launcher, this process is one of the ranks, unless it is told to place ranks of its own.
    let (this, rank) = (tree::executable()?, canele_launch::given_rank().filter(|_| options.is_empty()));
    let mut job = Command::new(&this);
    job.arg0("canele");
    if rank.is_none() {
        job.arg("mpiexec").args(if is_counted { &[][..] } else { &["-n", "4"] }).args(options);
    }
    if emulate.is_some() || canele_gpu::survey(&settings).is_err() {
        let why =
            if emulate.is_some() { "As asked," } else { "There is no usable GPU (canele info says why), so" };
        if rank.is_none_or(|rank| rank == 0) {
            print(format!("{why} the demo runs on the emulator.\n"))?;
        }
        let face = emulate.unwrap_or(Face::Cuda);
        // A rank takes NVIDIA's driver if it finds one, so for HIP it must find none.
        job.env("CANELE_CUDA_LIBRARY", if face == Face::Cuda { "libcuda.so.1" } else { "libcuda-unused.so" });
        if rank.is_none() {
            job.args(["--emulate-gpu", &face.name()]);
        } else {
            job.envs(face.variables(env::var_os("LD_LIBRARY_PATH"))?);
        }
    }
    // The launcher needs a process with no other thread, and the survey has started the driver's.
    let cause = job.args(rank.is_none().then_some(&this)).arg(RANK).exec();
    Err(failure(format!("cannot run {}: {cause}", this.display())))
}

pub(crate) fn rank() -> Result<ExitCode> {
    canele_examples::stencil::run().map_err(|cause| failure(format!("the demo failed: {cause}")))?;
    Ok(ExitCode::SUCCESS)
}
