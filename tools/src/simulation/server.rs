//! The simulator's process: it loads the platform, lets the ranks in, and runs the model.

use std::collections::HashMap;
use std::ffi::CString;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use canele_base::{Error, Rank, Result, Settings, report};
use canele_transports::simgrid::{Channel, Door};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::Serialize;

use super::simgrid::{self, Host};
use super::{Model, Reply, network, stage};
use crate::failure;

/// An actor only passes packets on, and a large job has thousands.
const OPTIONS: [&str; 3] =
    ["--log=xbt_cfg.thres:warning", "--log=root.fmt:SimGrid:%e%m%n", "--cfg=contexts/stack-size:256"];

/// `canele --simulator`. Its standard input is the channel to the launcher.
pub(crate) fn serve() -> Result<ExitCode> {
    // SimGrid aborts on a mere mistake in a file, and each rank takes a descriptor.
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), ..getrlimit(Resource::Core) });
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let cause = simgrid::run_uncaught(|| {
        simulate().map_or_else(
            |cause| {
                report(format_args!("the simulator cannot go on: {cause}"));
                1
            },
            |()| 0,
        )
    });
    Err(failure(format!("cannot start the simulator's thread: {cause}")))
}

/// Does nothing more until the launcher, which ends the job, hangs up.
pub(super) fn await_end() -> ! {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    // SAFETY: `_exit` has no preconditions. SimGrid's exit handler would complain of the actors that are left.
    unsafe { libc::_exit(0) }
}

fn simulate() -> io::Result<()> {
    let mut launcher = Channel::from(UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?));
    let model: Model = launcher.receive()?;
    let mut hosts = load(&model).unwrap_or_else(|error| refuse(&mut launcher, error));
    hosts.sort_by_cached_key(|(name, _)| natural_order(name));
    reply(&mut launcher, Vec::from_iter(hosts.iter().map(|(name, _)| name)));

    let homes: Vec<String> = launcher.receive().unwrap_or_else(|_| await_end());
    let door = Door::open()?;
    reply(&mut launcher, door.address());
    let hosts = HashMap::<_, _>::from_iter(hosts);
    let channels = admit(door, &launcher, homes.len())?;
    stage::run(model, homes.iter().map(|name| hosts[name]).zip(channels).collect())
}

fn reply(launcher: &mut Channel, answer: impl Serialize) {
    launcher.send(&Reply::Ok(answer)).unwrap_or_else(|_| await_end());
}

fn refuse(launcher: &mut Channel, error: Error) -> ! {
    let _ = launcher.send(&Reply::<()>::Err(error.to_string()));
    await_end()
}

/// Gives the hosts, each with its name.
fn load(model: &Model) -> Result<Vec<(String, Host)>> {
    let own = model.configuration.iter().map(String::as_str);
    let configuration = network::CONFIGURATION.into_iter().chain(own).map(|each| format!("--cfg={each}"));
    let library = Settings::from_env()?.0.simgrid_library;
    simgrid::open(library.as_deref(), OPTIONS.into_iter().map(String::from).chain(configuration))?;
    let hosts = simgrid::load(&CString::new(model.platform.as_bytes()).expect("a path has no zero byte"));
    if hosts.is_empty() {
        return Err(failure("the platform has no host; give it a <host> or a <cluster>"));
    }
    Ok(hosts.into_iter().map(|host| (host.name(), host)).collect())
}

/// A key by which `node-2` comes before `node-10`.
fn natural_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run.into())).collect()
}

/// Waits for every rank to call, and gives their channels in order.
fn admit(door: Door, launcher: &Channel, size: usize) -> io::Result<Vec<Channel>> {
    let (mut channels, mut absent) = (Vec::from_iter((0..size).map(|_| None)), size);
    while absent > 0 {
        let mut polled = [PollFd::new(&door, PollFlags::IN), PollFd::new(launcher, PollFlags::IN)];
        retry_on_intr(|| poll(&mut polled, None))?;
        if !polled[1].revents().is_empty() {
            await_end();
        }
        if let Some(mut channel) = door.answer()?
            && let Ok(rank) = channel.receive::<Rank>()
            && let Some(place @ None) = channels.get_mut(rank as usize)
        {
            (*place, absent) = (Some(channel), absent - 1);
        }
    }
    Ok(channels.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_are_in_the_order_of_their_numbers() {
        let mut names = ["n10.b", "n2.b", "alpha", "n10.a", "n1"];
        names.sort_by_key(|name| natural_order(name));
        assert_eq!(names, ["alpha", "n1", "n2.b", "n10.a", "n10.b"]);
    }
}
