//! The `canele` command, which is also `mpiexec`, `mpicc` and the rest by the name that it is run under.

mod check;
mod consoles;
mod demo;
mod emulator;
mod info;
mod lists;
mod manual;
mod memory_series;
mod modules;
mod mpiexec;
mod pukabi;
mod reference;
mod report;
mod sanitizer;
mod simulation;
mod swap;
mod topology;
mod tree;
mod tune;
mod wrapper;

use std::env;
use std::ffi::OsString;
use std::io::{ErrorKind as IoErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use canele_base::{Error, ErrorKind, Result, report};
use canele_launch::spawning;

use wrapper::Language;

const VERSION: &str = env!("CARGO_PKG_VERSION");

const HELP: &str = "\
Usage: canele COMMAND [ARGUMENTS]

Commands:
  mpiexec              Start a job (see canele mpiexec --help)
  run                  Start a job on Canelé even if it was built for another MPI; the same as mpiexec --swap
  swap PROGRAM         Likewise under another launcher, as in srun canele swap ./program
  simulate             Start a job on a simulated platform; the same as nm_simgrid_run and mpiexec --simulate
  cc, c++, fort, f77   Compile an MPI program; the same as mpicc, mpicxx, mpifort and mpif77
  check [DRIVER...] [answers] [--brief] [--patience SECONDS]
                       Verify and time every usable driver with every kind of memory, alone or under a launcher
  completions bash|zsh|fish [PROGRAM]
                       Print the script by which that shell completes canele, or mpiexec or another of its names
  demo [-n RANKS] [-H HOSTS] [--emulate-gpu cuda|hip] [--emulate-network cxi|psm2]
                       Run a 3-D stencil: on a GPU if there is one, else on the emulator
  info                 List the drivers and GPUs, and why any is unusable
  install-modules      Build the Fortran modules of this tree, with $FC or gfortran
  man [PROGRAM]        Print the man page of canele, or of mpiexec or another of its names
  report TRACE [--perfetto] [-o FILE]
                       Turn a trace of NMAD_TRACE into a web page, or into a timeline for Perfetto
  memory [FILE]...     Tabulate or chart what -iload-MemMonitor printed; the same as padico-mem-monitor-extract
  settings             Print the reference page of settings and counters
  topo                 List the networks by the names that multirail matches; the same as padico-topo-print
  tune                 Measure this machine's links and keep the figures for later jobs; alone or under a launcher
  unpack-emulator DIR  Write the libraries and headers of the emulated GPU and networks in DIR
  unpack-pukabi DIR    Write the library that NMAD_RCACHE_POLICY=pukabi preloads in DIR
  version              Print the version
";

fn main() -> ExitCode {
    let mut arguments = env::args_os().peekable();
    let path = PathBuf::from(arguments.next().unwrap_or_default());
    if arguments.peek().is_some_and(|first| first == mpiexec::DAEMON) {
        return mpiexec::daemon();
    }
    let is_standard = path.file_stem().is_some_and(|name| name.as_encoded_bytes().ends_with(b"_abi"));
    let abi = is_standard.then(|| wrapper::STANDARD_ABI.into());
    let command = arguments
        .next_if(|first| first == spawning::OPTION)
        .or_else(|| command_named(&path).map(Into::into))
        .or_else(|| arguments.next())
        .unwrap_or_else(|| "help".into());
    dispatch(&command.to_string_lossy(), abi.into_iter().chain(arguments).collect()).unwrap_or_else(|error| {
        report(&error);
        ExitCode::from(if matches!(error.kind(), ErrorKind::Argument | ErrorKind::Setting) { 2 } else { 1 })
    })
}

/// The command that this executable is when it is run as `program`, unless that is plain `canele`.
fn command_named(program: &Path) -> Option<&'static str> {
    // Systems with several MPIs add a suffix, as in `mpicc.canele`.
    Some(match program.file_stem()?.to_str()?.trim_end_matches("_abi") {
        "mpiexec" | "mpirun" | "padico-launch" | "scrun" => "mpiexec",
        "nm_simgrid_run" => "simulate",
        "padico-mem-monitor-extract" => "memory",
        "padico-topo-print" => "topo",
        "mpicc" => "cc",
        "mpicxx" | "mpic++" => "c++",
        "mpifort" | "mpif90" => "fort",
        "mpif77" => "f77",
        _ => return None,
    })
}

fn dispatch(command: &str, arguments: Vec<OsString>) -> Result<ExitCode> {
    match (command, &arguments[..]) {
        (spawning::OPTION, []) => mpiexec::spawned::run(),
        ("mpiexec", _) => mpiexec::run(arguments),
        ("run", _) => {
            mpiexec::run(swap::is_possible().then(|| "--swap".into()).into_iter().chain(arguments).collect())
        }
        ("simulate", _) => mpiexec::run([simulation::OPTION.into()].into_iter().chain(arguments).collect()),
        (simulation::SERVER, []) => simulation::serve(),
        ("swap", [first, ..]) if first == "--help" || first == "-h" => print(HELP),
        ("swap", _) => swap::exec(&arguments),
        ("cc", _) => wrapper::run(Language::C, arguments),
        ("c++", _) => wrapper::run(Language::Cxx, arguments),
        ("memory", _) => memory_series::run(&arguments),
        (consoles::HOLDER, [address]) => consoles::hold(address),
        ("fort", _) => wrapper::run(Language::Fortran, arguments),
        ("f77", _) => wrapper::run(Language::Fortran77, arguments),
        ("install-modules", []) => modules::install(),
        ("topo", []) => topology::run(),
        ("tune", []) => tune::run(),
        ("info", []) => info::run(),
        (demo::RANK, []) => demo::rank(),
        (check::worker::COMMAND, _) => check::worker::run(&arguments),
        (manual::COMPLETE, [line]) => manual::complete(&line.to_string_lossy()),
        ("settings", []) => print(reference::page()),
        ("unpack-emulator", [directory]) if !directory.as_encoded_bytes().starts_with(b"-") => {
            emulator::unpack(directory.as_ref())
        }
        ("unpack-pukabi", [directory]) if !directory.as_encoded_bytes().starts_with(b"-") => {
            pukabi::unpack(directory.as_ref()).map(|_| ExitCode::SUCCESS)
        }
        ("version" | "--version" | "-V", []) => print(format!("canele {VERSION}\n")),
        ("help" | "--help" | "-h", _) => print(HELP),
        (_, [.., last]) if last == "--help" || last == "-h" => print(HELP),
        ("check", _) => check::run(&arguments),
        ("completions", [shell]) => manual::script(&shell.to_string_lossy(), "canele"),
        ("completions", [shell, name]) => manual::script(&shell.to_string_lossy(), &name.to_string_lossy()),
        ("man", []) => manual::man("canele"),
        ("man", [name]) => manual::man(&name.to_string_lossy()),
        ("demo", _) => demo::run(&arguments),
        ("report", _) => report::run(&arguments),
        _ => {
            let words = arguments.iter().map(|word| format!(" {}", word.display())).collect::<String>();
            Err(usage(format!("`canele {command}{words}` is not a command; see canele --help")))
        }
    }
}

/// Prints a command's answer. A reader that stops early, as `head` does, is no failure.
fn print(text: impl AsRef<[u8]>) -> Result<ExitCode> {
    match std::io::stdout().write_all(text.as_ref()) {
        Err(cause) if cause.kind() != IoErrorKind::BrokenPipe => {
            Err(failure(format!("cannot print: {cause}")))
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// A mistake on the command line.
fn usage(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Argument, message)
}

/// Something that the system refused or lacks.
fn failure(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Resource, message)
}
