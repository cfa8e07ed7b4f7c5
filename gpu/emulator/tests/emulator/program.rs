//! Builds a program against the unpacked emulator, and runs it there.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;

static EMULATOR: LazyLock<PathBuf> = LazyLock::new(|| {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("emulator");
    canele_emulator::unpack(&directory).unwrap();
    directory
});

/// Says that `test` is skipped for want of `needed`, which CI must have.
pub fn skip(test: &str, needed: &str) {
    assert!(env::var_os("CI").is_none(), "{test} needs {needed}");
    // Unlike `eprintln!`, this is shown for a test that passes.
    let _ = writeln!(std::io::stderr(), "{test} is skipped: it needs {needed}");
}

/// The major versions of ROCm that the HIP face is built as.
pub const RELEASES: [u32; 3] = [5, 6, 7];

pub struct Program {
    binary: PathBuf,
    /// The folder of its face's libraries.
    libraries: PathBuf,
}

impl Program {
    /// Builds a file of `tests/c` for CUDA.
    pub fn build(source: &str) -> Self {
        Self::build_with("cc", "c", source, None, None)
    }

    /// The same for a release of ROCm.
    pub fn build_for_hip(release: u32, source: &str) -> Self {
        Self::build_with("cc", "c", source, None, Some(release))
    }

    /// The same for either, linked with a network's layer, such as `cxi/libfabric.so.1`.
    pub fn build_on(layer: &str, source: &str, rocm: Option<u32>) -> Self {
        Self::build_with("cc", "c", source, Some(layer), rocm)
    }

    /// The same as C++, unless there is no compiler for it.
    pub fn build_as_cxx(source: &str, rocm: Option<u32>) -> Option<Self> {
        if Command::new("c++").arg("--version").output().is_err() {
            skip(&format!("{source} as C++"), "a C++ compiler");
            return None;
        }
        Some(Self::build_with("c++", "c++", source, None, rocm))
    }

    pub fn this_test() -> Self {
        Self { binary: env::current_exe().unwrap(), libraries: EMULATOR.clone() }
    }

    fn build_with(
        compiler: &str,
        language: &str,
        source: &str,
        layer: Option<&str>,
        rocm: Option<u32>,
    ) -> Self {
        let face = rocm.map_or(String::new(), |release| format!("hip{release}"));
        let binary = EMULATOR.with_file_name(format!("emulator-{face}-{source}-as-{language}"));
        let libraries = EMULATOR.join(face);
        let mut command = Command::new(compiler);
        command.args(["-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", "-pthread", "-x", language]);
        command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/c").join(source));
        command.args(["-x", "none"]).args(layer.map(|layer| EMULATOR.join(layer)));
        command.arg("-I").arg(EMULATOR.join("include")).arg("-L").arg(&libraries);
        match rocm {
            None => command.args(["-lcudart", "-lcuda"]),
            Some(release) => command
                .args(["-D__HIP_PLATFORM_AMD__", &format!("-DCANELE_ROCM={release}"), "-lamdhip64"])
                .args((release > 5).then_some("-lhiprtc")),
        };
        command.args(["-ldl", "-Wl,-z,lazy", "-o"]).arg(&binary);
        Outcome::of(&mut command).succeeded_quietly();
        Self { binary, libraries }
    }

    /// The names of the program's cases.
    pub fn cases(&self) -> Vec<String> {
        let cases: Vec<_> = self.run(&[], &[]).succeeded_quietly().lines().map(String::from).collect();
        assert!(!cases.is_empty());
        cases
    }

    /// Runs it with only these `CANELE_EMULATOR_` variables, which are named without that prefix.
    pub fn run(&self, arguments: &[&str], variables: &[(&str, &str)]) -> Outcome {
        let mut command = Command::new(&self.binary);
        command.args(arguments).env_clear().env("LD_LIBRARY_PATH", &self.libraries).env("FI_TCP_IFACE", "lo");
        // With its usual pools, libfabric 1.17 takes twice as long to open an endpoint.
        command.env("FI_OFI_RXM_MSG_RX_SIZE", "32").env("FI_OFI_RXM_BUFFER_SIZE", "1024");
        command.envs(env::vars_os().filter(|(name, _)| name == "CANELE_EMULATOR_OFI_LIBRARY"));
        command.envs(variables.iter().map(|(name, value)| (format!("CANELE_EMULATOR_{name}"), value)));
        Outcome::of(&mut command)
    }
}

#[derive(Debug)]
pub struct Outcome {
    #[expect(dead_code, reason = "a failed assertion prints it")]
    command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        Self { command: format!("{command:?}"), status: output.status, stdout, stderr }
    }

    /// Checks that the program succeeded with nothing on stderr, and gives its output.
    #[track_caller]
    pub fn succeeded_quietly(self) -> String {
        assert!(self.status.success() && self.stderr.is_empty(), "{self:#?}");
        self.stdout
    }
}
