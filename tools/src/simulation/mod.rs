//! The simulator behind `nm_simgrid_run`, and the launcher's hold on it.
//!
//! It is a process of its own, since SimGrid aborts on what it dislikes. The launcher sends it the [`Model`] and hears
//! the platform's hosts, then sends each rank's host and hears the address for the ranks. It ends when they have all
//! left, or else when the launcher hangs up.

mod clock;
mod cluster;
mod deadlock;
mod memory_file;
mod network;
mod options;
mod server;
mod simgrid;
mod stage;

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode};

use canele_base::{Error, Result};
use canele_launch::launcher::Program;
use canele_transports::simgrid::{ADDRESS, Channel};
use memory_file::MemoryFile;
use options::Model;
pub(crate) use options::Options;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub(crate) use server::serve;

use crate::{failure, tree, usage};

/// The option that makes `mpiexec` simulate.
pub(crate) const OPTION: &str = "--simulate";
/// The command that makes this executable the simulator. People have no use for it.
pub(crate) const SERVER: &str = "--simulator";
pub(crate) const HELP: &str = include_str!("help.txt");

/// A simulator that has been started.
pub(crate) struct Simulator {
    process: Child,
    channel: Channel,
    /// Those whose clocks are simulated, as the program's is; `None` if not even that is.
    libraries: Option<Vec<OsString>>,
    /// The preloaded library that does so.
    clock: Option<MemoryFile>,
}

/// What the simulator answers, or why it cannot.
type Reply<T> = Result<T, String>;

impl Simulator {
    /// Also gives the names of the platform's hosts, of which there is one at least. Unless the `options` name a
    /// platform, it is a cluster of so many `hosts`, with so many `cores` each.
    pub(crate) fn start(options: Options, (hosts, cores): (usize, usize)) -> Result<(Self, Vec<String>)> {
        let Options { mut model, cluster, keeps_real_clock, libraries } = options;
        let (name, generated) = match (model.platform.is_empty(), cluster) {
            (true, cluster) => {
                let text = cluster.unwrap_or_default().describe(hosts, cores);
                ("the generated cluster".into(), Some(MemoryFile::new("platform", text.as_bytes())?))
            }
            (false, None) => (format!("the platform {}", model.platform.display()), None),
            (false, Some(_)) => {
                return Err(usage(
                    "--latency, --bandwidth and --speed describe a generated cluster; with --platform, set them in its file",
                ));
            }
        };
        model.platform = generated.as_ref().map_or(model.platform, MemoryFile::path);
        let (process, channel) = Self::spawn()?;
        let libraries = (!keeps_real_clock).then_some(libraries);
        let mut simulator = Self { process, channel, libraries, clock: None };
        let hosts = simulator.ask(&model, || {
            let options = if model.configuration.is_empty() { "" } else { " or a --cfg option" };
            usage(format!("SimGrid refuses {name}{options}; mend what its message above names"))
        })?;
        Ok((simulator, hosts))
    }

    fn spawn() -> Result<(Child, Channel)> {
        let unable = |cause| failure(format!("cannot start the simulator: {cause}"));
        let (ours, theirs) = UnixStream::pair().map_err(unable)?;
        // The terminal's signals are for the ranks, which may have a last word to exchange.
        let process = Command::new(tree::executable()?)
            .arg0("canele")
            .arg(SERVER)
            .stdin(OwnedFd::from(theirs))
            .process_group(0)
            .spawn();
        Ok((process.map_err(unable)?, ours.into()))
    }

    /// Names the host of each rank, and tells the `programs` where they are awaited.
    pub(crate) fn expect(&mut self, hosts: Vec<String>, programs: &mut [Program]) -> Result<()> {
        let address: String = self.ask(&hosts, stopped)?;
        programs
            .iter_mut()
            .for_each(|program| program.environment.push((ADDRESS.into(), address.clone().into())));
        self.clock =
            self.libraries.as_ref().map(|libraries| clock::preload(programs, libraries)).transpose()?;
        Ok(())
    }

    fn ask<T: DeserializeOwned>(
        &mut self,
        question: &impl Serialize,
        death: impl FnOnce() -> Error,
    ) -> Result<T> {
        let reply: io::Result<Reply<T>> = self.channel.send(question).and_then(|()| self.channel.receive());
        reply.map_err(|_| death())?.map_err(failure)
    }

    /// Waits for it to end, once the job has with this `status`.
    pub(crate) fn finish(self, status: ExitCode) -> Result<ExitCode> {
        let Self { mut process, channel, .. } = self;
        drop(channel);
        if process.wait().is_ok_and(|ended| ended.success()) { Ok(status) } else { Err(stopped()) }
    }
}

fn stopped() -> Error {
    failure(
        "the simulator has stopped, for the reason above; every two hosts need a route, and none may fail",
    )
}
