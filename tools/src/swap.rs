//! Starts on Canelé a program that was built for another MPI, with MPICH's ABI or the standard one.
//!
//! A program's RPATH holds over `LD_LIBRARY_PATH`, but the loader seeks no library whose soname it already has.
//! So our libraries are preloaded, and with them an empty one for each other soname that such programs ask for.
//! The two ABIs have the same names, so first comes one that leads each to the ABI that the process turns out to use.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{fs, io};

use canele_base::Result;
use canele_launch::launcher::Program;

use crate::{failure, lists, tree, usage};

const LIBRARY: &str = "lib/libmpi.so.12";
const STANDARD: &str = "lib/libmpi_abi.so.1";
const FORTRAN: &str = "lib/libmpifort.so.12";
const EITHER: &str = "lib/canele/libmpi_either.so";
const ALIASES: &str = "lib/canele/aliases";

/// Whether there is a library to swap in. After `cargo install` there is none.
pub(crate) fn is_possible() -> bool {
    tree::with(LIBRARY).is_ok()
}

/// Gives `program` the variables that make it load Canelé.
pub(crate) fn preload(program: &mut Program) -> Result<()> {
    let root = tree::with(ALIASES)?;
    let shown = root.display();
    let libraries =
        libraries(&root).map_err(|cause| failure(format!("cannot read {shown}/{ALIASES}: {cause}")))?;
    if root.to_string_lossy().contains([' ', ':']) {
        return Err(failure(format!(
            "Canelé cannot be swapped in from {shown}, since LD_PRELOAD takes no space or colon; move it"
        )));
    }
    // The user's own go first: they may be a sanitizer, or a profiler that wraps MPI's functions.
    lists::append(program, "LD_PRELOAD", libraries);
    Ok(())
}

fn libraries(root: &Path) -> io::Result<Vec<PathBuf>> {
    let aliases = fs::read_dir(root.join(ALIASES))?.map(|entry| Ok(entry?.path()));
    let own = [EITHER, LIBRARY, STANDARD, FORTRAN].map(|library| root.join(library));
    // Some processors have only MPICH's ABI.
    own.into_iter().filter(|library| library.exists()).map(Ok).chain(aliases).collect()
}

/// `canele swap PROGRAM`: becomes the program, as one rank of another launcher's job.
pub(crate) fn exec(arguments: &[OsString]) -> Result<ExitCode> {
    let Some((name, arguments)) = arguments.split_first() else {
        return Err(usage("no program is named; try srun canele swap ./program"));
    };
    let mut program = Program::default();
    preload(&mut program)?;
    let cause = Command::new(name).args(arguments).envs(program.environment).exec();
    Err(failure(format!("cannot run {}: {cause}", name.display())))
}
