//! The Fortran modules, whose files belong to one compiler.
//!
//! The tree has those of the compiler that it was installed with. Any other's are built on first use, from the
//! sources in the tree, and kept in the user's cache.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use canele_base::Result;

use crate::lists::words;
use crate::{failure, tree};

/// Each uses only those before it.
const MODULES: [&str; 5] = ["mpi_f08_types", WITHOUT_OBJECT, "mpi_f08_compile_constants", "mpi_f08", "mpi"];
/// Its variables are `libmpifort`'s.
const WITHOUT_OBJECT: &str = "mpi_f08_link_constants";
const SOURCES: &str = "share/canele/fortran";
/// The library of the modules' own code and data.
pub(crate) const LIBRARY: &str = "mpi_modules";
/// Has a line with the command that built the modules beside it, and one with their [identity](Compiler::identity).
const RECORD: &str = "lib/canele/fortran-compiler";
const DEFAULT: &str = "gfortran";

/// A Fortran compiler that runs.
pub(crate) struct Compiler<'a> {
    command: &'a [OsString],
    /// What it says of itself.
    version: String,
}

impl<'a> Compiler<'a> {
    pub fn new(command: &'a [OsString]) -> io::Result<Self> {
        let said = start(command).arg("--version").env("LC_ALL", "C").output()?;
        Ok(Self { command, version: String::from_utf8_lossy(&[said.stdout, said.stderr].concat()).into() })
    }

    /// Whether it refuses a program that passes buffers of several types to one routine of `mpif.h`.
    pub fn needs_leniency(&self) -> bool {
        let version = self.version.strip_prefix("GNU Fortran").and_then(|rest| rest.split_once(") "));
        version
            .and_then(|(_, rest)| rest.split('.').next()?.parse::<u32>().ok())
            .is_some_and(|major| major >= 10)
    }

    /// A folder that has its modules in `include` and their library in `lib`: the tree, if that does.
    pub fn modules(&self, root: &Path) -> Result<PathBuf> {
        let identity = self.identity(root)?;
        if self.is_built_in(root, &identity) {
            return Ok(root.into());
        }
        let cache = tree::cache("fortran", &identity)?;
        let lock = fs::create_dir_all(&cache).and_then(|()| File::create(cache.join("lock")));
        let unwritable =
            |cause| failure(format!("cannot write in {}: {cause}; {}", cache.display(), tree::CURE));
        // `make -j` starts many at once.
        let _lock = lock.and_then(|lock| lock.lock().map(|()| lock)).map_err(unwritable)?;
        if !self.is_built_in(&cache, &identity) {
            self.build(root, &cache, &identity)?;
        }
        Ok(cache)
    }

    /// What differs whenever the modules would.
    fn identity(&self, root: &Path) -> Result<String> {
        let sources: io::Result<Vec<_>> = MODULES.iter().map(|name| fs::read(source(root, name))).collect();
        let missing = |cause| {
            failure(format!("cannot read {}/{SOURCES}: {cause}; `make install` installs it", root.display()))
        };
        Ok(tree::digest((&self.version, &self.command[1..], sources.map_err(missing)?)))
    }

    fn is_built_in(&self, folder: &Path, identity: &str) -> bool {
        recorded(folder, 1).is_some_and(|built| built == identity)
    }

    fn build(&self, root: &Path, folder: &Path, identity: &str) -> Result<()> {
        let unwritable =
            |cause| failure(format!("cannot put the Fortran modules in {}: {cause}", folder.display()));
        fs::create_dir_all(folder.join("lib/canele"))
            .and(fs::create_dir_all(folder.join("include")))
            .map_err(unwritable)?;
        let scratch = tempfile::tempdir_in(folder.join("lib")).map_err(unwritable)?;
        let mut compile = start(self.command);
        run(compile.args(["-c", "-fPIC"]).args(MODULES.map(|name| source(root, name))), scratch.path())?;
        let objects = MODULES.iter().filter(|&&name| name != WITHOUT_OBJECT).map(|name| format!("{name}.o"));
        run(Command::new("ar").arg("rcs").arg(archive()).args(objects), scratch.path())?;
        let keep = || {
            for made in fs::read_dir(&scratch)? {
                let name = made?.file_name();
                if Path::new(&name).extension().is_some_and(|extension| extension == "mod") {
                    fs::rename(scratch.path().join(&name), folder.join("include").join(name))?;
                }
            }
            fs::rename(scratch.path().join(archive()), folder.join("lib").join(archive()))?;
            fs::write(
                folder.join(RECORD),
                format!("{}\n{identity}\n", self.command.join(" ".as_ref()).display()),
            )
        };
        keep().map_err(unwritable)
    }
}

/// The compiler that the tree was installed with.
pub(crate) fn installed_compiler(root: &Path) -> Vec<OsString> {
    words(recorded(root, 0).as_deref().unwrap_or(DEFAULT).as_ref())
}

/// `canele install-modules`: builds the tree's own, with `FC`. Only if that is set must there be a compiler.
pub(crate) fn install() -> Result<ExitCode> {
    let root = tree::root()?;
    let chosen = std::env::var_os("FC").map(|command| words(&command)).filter(|command| !command.is_empty());
    let command = chosen.clone().unwrap_or_else(|| vec![DEFAULT.into()]);
    match Compiler::new(&command) {
        Ok(compiler) => {
            let identity = compiler.identity(&root)?;
            if !compiler.is_built_in(&root, &identity) {
                compiler.build(&root, &root, &identity)?;
            }
        }
        Err(cause) if chosen.is_some() => {
            return Err(failure(format!("cannot run {}, which FC names: {cause}", command[0].display())));
        }
        Err(_) => eprintln!(
            "There is no {DEFAULT} and FC is unset, so mpifort will build the Fortran modules on first use."
        ),
    }
    Ok(ExitCode::SUCCESS)
}

fn archive() -> String {
    format!("lib{LIBRARY}.a")
}

fn source(root: &Path, module: &str) -> PathBuf {
    root.join(SOURCES).join(format!("{module}.F90"))
}

fn recorded(folder: &Path, line: usize) -> Option<String> {
    fs::read_to_string(folder.join(RECORD)).ok()?.lines().nth(line).map(String::from)
}

fn start(command: &[OsString]) -> Command {
    // A relative path must also serve in another directory.
    let is_path = command[0].as_encoded_bytes().contains(&b'/');
    let program = is_path.then(|| std::path::absolute(&command[0]).ok()).flatten();
    let mut started = Command::new(program.map_or_else(|| command[0].clone(), Into::into));
    started.args(&command[1..]).stdin(Stdio::null());
    started
}

fn run(command: &mut Command, directory: &Path) -> Result<()> {
    let said = match command.current_dir(directory).output() {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).lines().take(12).collect::<Vec<_>>().join("\n"),
        Err(cause) => cause.to_string(),
    };
    let program = command.get_program().display();
    Err(failure(format!(
        "{program} cannot build the modules mpi and mpi_f08, which need Fortran 2018:\n{said}"
    )))
}
