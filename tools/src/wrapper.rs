//! `mpicc`, `mpicxx` and `mpifort`: the system's compiler, with the flags that find Canelé.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use canele_base::{Result, report};

use crate::lists::words;
use crate::{VERSION, emulator, failure, modules, print, sanitizer, tree, usage};

pub(crate) const HELP: &str = include_str!("wrapper_help.txt");

/// The compiler's flags with which it does not link.
const WITHOUT_LINKING: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

/// The flag that selects the standard ABI of MPI 5.
pub(crate) const STANDARD_ABI: &str = "-mpi-abi";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Language {
    C,
    Cxx,
    Fortran,
    /// The same, with allowance for the habits of `mpif.h`.
    Fortran77,
}

impl Language {
    /// The compiler's command, which may have several words, as `ccache gcc` does.
    fn compiler(self, root: &Path) -> Vec<OsString> {
        let (suffixes, default): (&[_], _) = match self {
            Self::C => (&["CC"], vec!["cc".into()]),
            Self::Cxx => (&["CXX"], vec!["c++".into()]),
            Self::Fortran => (&["FC", "F90"], modules::installed_compiler(root)),
            Self::Fortran77 => (&["F77", "FC"], modules::installed_compiler(root)),
        };
        let names =
            suffixes.iter().flat_map(|suffix| ["MPICH", "OMPI"].map(|family| format!("{family}_{suffix}")));
        names
            .filter_map(env::var_os)
            .map(|choice| words(&choice))
            .find(|words| !words.is_empty())
            .unwrap_or(default)
    }

    /// How the argument that chooses the compiler begins.
    fn option(self) -> &'static str {
        match self {
            Self::C => "-cc=",
            Self::Cxx => "-cxx=",
            Self::Fortran | Self::Fortran77 => "-fc=",
        }
    }

    fn missing(self, compiler: &[OsString], cause: std::io::Error) -> canele_base::Error {
        let (compiler, option) = (compiler[0].display(), self.option());
        failure(format!("cannot run {compiler}: {cause}; install it, or name another with {option}NAME"))
    }

    /// The flags for this language that `compiler` needs.
    fn flags(self, root: &Path, compiler: &[OsString], is_standard: bool) -> Result<Flags> {
        let (mut flags, mut libraries) =
            (Flags::default(), vec![if is_standard { "mpi_abi" } else { "mpi" }]);
        flags.compile.extend(is_standard.then(|| "-DMPI_ABI".into()));
        if matches!(self, Self::Fortran | Self::Fortran77) {
            if is_standard {
                return Err(usage(format!(
                    "the standard ABI has no Fortran bindings; leave out {STANDARD_ABI}"
                )));
            }
            let found = modules::Compiler::new(compiler).map_err(|cause| self.missing(compiler, cause))?;
            libraries.insert(0, "mpifort");
            match found.modules(root) {
                Ok(folder) if folder == root => libraries.insert(0, modules::LIBRARY),
                Ok(folder) => flags.find(&folder.join("include"), &folder.join("lib"), &[modules::LIBRARY]),
                // A program that includes `mpif.h` needs none.
                Err(error) => report(&error),
            }
            let is_lenient = self == Self::Fortran77 && found.needs_leniency();
            flags.compile.extend(is_lenient.then(|| "-fallow-argument-mismatch".into()));
        }
        flags.add(&root.join("include"), &root.join("lib"), &libraries);
        if sanitizer::is_on() {
            flags.compile.push(sanitizer::FLAG.into());
            flags.link.push(sanitizer::FLAG.into());
        }
        Ok(flags)
    }
}

/// What a build tool asks of a wrapper, in MPICH's or Open MPI's spelling.
#[derive(Clone, Copy, PartialEq)]
enum Query {
    Command,
    CompileCommand,
    Compiler,
    CompileFlags,
    LinkFlags,
    IncludeDirectories,
    LibraryDirectories,
    Libraries,
    Version,
    Help,
}

impl Query {
    fn parse(argument: &str) -> Result<Option<Self>> {
        let Some(name) = argument.strip_prefix("--").or(argument.strip_prefix('-')) else { return Ok(None) };
        Ok(Some(match name {
            "show" | "showme" | "link-info" | "link_info" => Self::Command,
            "compile-info" | "compile_info" => Self::CompileCommand,
            "showme:command" => Self::Compiler,
            "showme:compile" | "show-compile-info" => Self::CompileFlags,
            "showme:link" | "show-link-info" => Self::LinkFlags,
            "showme:incdirs" => Self::IncludeDirectories,
            "showme:libdirs" => Self::LibraryDirectories,
            "showme:libs" => Self::Libraries,
            "showme:version" => Self::Version,
            "showme:help" => Self::Help,
            "help" if argument == "-help" => Self::Help,
            _ if name.starts_with("showme") => {
                return Err(usage(format!("{argument} is not a query; try -show")));
            }
            _ => return Ok(None),
        }))
    }
}

/// The flags that the wrapper adds.
#[derive(Default)]
struct Flags {
    compile: Vec<OsString>,
    link: Vec<OsString>,
}

impl Flags {
    /// Adds the headers in `include` and the `libraries` in `directory`.
    fn find(&mut self, include: &Path, directory: &Path, libraries: &[&str]) {
        self.compile.push(joined("-I", include));
        self.link.push(joined("-L", directory));
        self.link.extend(libraries.iter().map(|name| format!("-l{name}").into()));
    }

    /// The same, for libraries that programs must also find as they start.
    fn add(&mut self, include: &Path, directory: &Path, libraries: &[&str]) {
        self.find(include, directory, &[]);
        if directory.as_os_str().as_bytes().contains(&b',') {
            self.link.extend(["-Xlinker".into(), joined("-rpath=", directory)]);
        } else {
            self.link.push(joined("-Wl,-rpath,", directory));
        }
        self.link.extend(libraries.iter().map(|name| format!("-l{name}").into()));
    }
}

fn joined(flag: &str, path: &Path) -> OsString {
    [flag.as_ref(), path.as_os_str()].into_iter().collect()
}

/// Answers a query, or else becomes the compiler.
pub(crate) fn run(language: Language, mut arguments: Vec<OsString>) -> Result<ExitCode> {
    let root = tree::with("include/mpi.h")?;
    let (mut compiler, mut query, mut passed) = (language.compiler(&root), None, Vec::new());
    let is_standard = arguments.extract_if(.., |argument| argument == STANDARD_ABI).count() > 0;
    let mut faces = Vec::new();
    let mut arguments = arguments.into_iter();
    while let Some(argument) = arguments.next() {
        let text = argument.to_string_lossy();
        if let Some(asked) = Query::parse(&text)? {
            query = Some(asked);
        } else if let Some(choice) =
            text.strip_prefix(language.option()).filter(|name| !name.trim().is_empty())
        {
            compiler = words(choice.as_ref());
        } else if text == "--emulate-gpu" || text.starts_with("--emulate-gpu=") {
            let kind = text.split_once('=').map(|(_, kind)| kind.into()).or_else(|| arguments.next());
            faces.push(emulator::Face::named(&kind.unwrap_or_default().to_string_lossy())?);
        } else {
            passed.push(argument);
        }
    }
    let mut flags = language.flags(&root, &compiler, is_standard)?;
    for face in faces {
        flags.add(&emulator::directory()?.join("include"), &face.folder()?, face.libraries());
        flags.compile.extend(face.macros());
    }
    // Flags alone, such as `-v`, ask about the compiler. With a library to link, it would miss a `main`.
    let has_input = passed
        .iter()
        .any(|word| word == "-" || word.as_bytes().starts_with(b"-l") || !word.as_bytes().starts_with(b"-"));
    let stops_early = passed.iter().any(|word| WITHOUT_LINKING.iter().any(|flag| word == flag));
    let links = !stops_early && query.map_or(has_input, |query| query != Query::CompileCommand);
    let command = [&compiler[..], &flags.compile, &passed, if links { &flags.link } else { &[] }].concat();
    let version = format!("Canelé {VERSION}\n");
    match query {
        Some(Query::Command | Query::CompileCommand) => show(&command, ""),
        Some(Query::Compiler) => show(&compiler, ""),
        Some(Query::CompileFlags) => show(&flags.compile, ""),
        Some(Query::LinkFlags) => show(&flags.link, ""),
        Some(Query::IncludeDirectories) => show(&flags.compile, "-I"),
        Some(Query::LibraryDirectories) => show(&flags.link, "-L"),
        Some(Query::Libraries) => show(&flags.link, "-l"),
        Some(Query::Version) => print(version),
        Some(Query::Help) => print(HELP),
        None => {
            if passed == ["-v"] {
                print(version)?;
            } else if passed == ["--help"] {
                print(format!("{HELP}\n"))?;
            }
            Err(language.missing(&command, Command::new(&command[0]).args(&command[1..]).exec()))
        }
    }
}

/// Prints on one line what follows `prefix` in those of `words` that have it.
fn show(words: &[OsString], prefix: &str) -> Result<ExitCode> {
    let words = words.iter().filter_map(|word| word.as_bytes().strip_prefix(prefix.as_bytes()));
    let mut line = words.map(quote).collect::<Vec<_>>().join(&b' ');
    line.push(b'\n');
    print(line)
}

/// `word` as a shell must be given it. CMake wants the quotes of a path after its flag.
fn quote(word: &[u8]) -> Vec<u8> {
    let is_plain =
        |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"+,-./:=@_%".contains(byte);
    if !word.is_empty() && word.iter().all(is_plain) {
        return word.into();
    }
    let flag = [&b"-I"[..], b"-L"].into_iter().find(|flag| word.starts_with(flag)).unwrap_or_default();
    let mut quoted = [flag, b"\""].concat();
    for &byte in &word[flag.len()..] {
        quoted.extend(b"\"$`\\".contains(&byte).then_some(b'\\'));
        quoted.push(byte);
    }
    quoted.push(b'"');
    quoted
}
