//! `MPI_INFO_ENV`: how this process was started.

use std::env;
use std::os::unix::ffi::OsStringExt;

use super::{Info, MEMORY_KINDS, memory_kinds};
use crate::constants::*;
use crate::{InfoHandle, Process, Result};

/// The names of the levels of thread support, each at its level's value.
pub(crate) const THREAD_LEVELS: [&str; THREAD_MULTIPLE as usize + 1] =
    ["MPI_THREAD_SINGLE", "MPI_THREAD_FUNNELED", "MPI_THREAD_SERIALIZED", "MPI_THREAD_MULTIPLE"];

/// `MPI_INFO_ENV`, which also has what starting MPI has settled.
pub(super) fn of_this_process(process: &Process) -> Info {
    let mut info = describe(&command_line());
    if let Some(mpi) = process.started() {
        let level = process.world.get().map_or(mpi.thread_level, |world| world.thread_level);
        info.set("maxprocs", mpi.world.size().to_string());
        info.set("thread_level", THREAD_LEVELS[level as usize]);
        info.set(MEMORY_KINDS, memory_kinds(mpi, None));
    }
    info
}

fn command_line() -> Vec<Vec<u8>> {
    env::args_os().map(OsStringExt::into_vec).collect()
}

/// What is the same whether or not MPI has started.
fn describe(command_line: &[Vec<u8>]) -> Info {
    let (mut info, system) = (Info::default(), rustix::system::uname());
    if let [command, arguments @ ..] = command_line {
        info.set("command", command);
        if !arguments.is_empty() {
            info.set("argv", arguments.join(&b' '));
        }
    }
    info.set("host", system.nodename().to_bytes());
    info.set("arch", system.machine().to_bytes());
    if let Ok(folder) = env::current_dir() {
        info.set("wdir", folder.into_os_string().into_vec());
    }
    info.set("mpi_initial_errhandler", "mpi_errors_are_fatal");
    if let Ok(size) = env::var("PMI_SIZE") {
        info.set("maxprocs", size);
    }
    info.0.iter_mut().for_each(|(_, value)| value.truncate(MAX_INFO_VAL as usize));
    info
}

/// `MPI_Info_create_env`. Given no command line, it takes that of the process.
pub fn info_create_env(process: &Process, argv: Vec<&[u8]>) -> Result<InfoHandle> {
    let given: Vec<Vec<u8>> = argv.into_iter().map(Vec::from).collect();
    process.add_info(describe(&if given.is_empty() { command_line() } else { given }))
}
