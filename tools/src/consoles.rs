//! `mpiexec -c`: a terminal for each rank, on the user's machine.
//!
//! A window does not run its rank, which stays the launcher's child. It runs a *holder*, which tells the launcher the
//! name of its terminal, gives that up, and keeps the window open until the launcher has gone. So any terminal program
//! will do, and a window can outlast its job.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use canele_base::Result;
use canele_launch::launcher;

use crate::{failure, tree};

/// The command of `canele` that is a holder. People have no use for it.
pub(crate) const HOLDER: &str = "--hold-console";

const PATIENCE: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(5);

/// The windows of a job.
pub(crate) struct Consoles {
    /// The device of each.
    pub(crate) terminals: Vec<OsString>,
    holders: Vec<UnixStream>,
}

impl Consoles {
    /// Opens so many, unless there is no way to. One that `pauses` stays after the job, until Enter is pressed in it.
    pub(crate) fn open(count: usize, pauses: bool) -> Result<Option<Self>> {
        let Some(opener) = opener() else { return Ok(None) };
        let cannot =
            |cause| failure(format!("cannot open a console by `{opener}`: {cause}; set CANELE_CONSOLE"));
        let (folder, this) = (tempfile::tempdir().map_err(cannot)?, tree::executable()?);
        let address = folder.path().join("consoles");
        let listener = UnixListener::bind(&address).map_err(cannot)?;
        listener.set_nonblocking(true).map_err(cannot)?;
        let mut consoles = Self { terminals: Vec::new(), holders: Vec::new() };
        for rank in 0..count {
            let mut words = opener.split_whitespace().map(|word| word.replace("{rank}", &rank.to_string()));
            let mut command = Command::new(words.next().expect("it is not blank"));
            command.args(words).args([this.as_os_str(), HOLDER.as_ref(), address.as_ref()]);
            consoles.add(command, &listener).map_err(cannot)?;
        }
        // Until now, a failure would have closed them all.
        if pauses {
            consoles
                .holders
                .iter()
                .try_for_each(|mut holder| holder.write_all(b"pause\n"))
                .map_err(cannot)?;
        }
        Ok(Some(consoles))
    }

    fn add(&mut self, mut command: Command, listener: &UnixListener) -> io::Result<()> {
        // A window has neither the job's Ctrl-C nor its streams, whose readers would wait for it.
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let (mut window, deadline) = (command.spawn()?, Instant::now() + PATIENCE);
        let holder = loop {
            match listener.accept() {
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
                accepted => break accepted?.0,
            }
            // Some hand the work to a server, and succeed at once.
            if let Some(status) = window.try_wait()?.filter(|status| !status.success()) {
                return Err(io::Error::other(format!("it ended with {status}")));
            } else if Instant::now() > deadline {
                return Err(io::Error::other(format!("it has not run its command in {PATIENCE:?}")));
            }
            thread::sleep(LOOK_EVERY);
        };
        let name = BufReader::new(&holder).lines().next().transpose()?;
        self.terminals.push(name.ok_or_else(|| io::Error::other("it gives its command no terminal"))?.into());
        self.holders.push(holder);
        Ok(())
    }
}

/// The words that, followed by a command, run that in a new window.
fn opener() -> Option<String> {
    let given = |name| env::var(name).ok().filter(|value| !value.trim().is_empty());
    let has_xterm = || env::split_paths(&env::var_os("PATH")?).find(|folder| folder.join("xterm").is_file());
    let xterm = || given("DISPLAY").and_then(|_| has_xterm()).map(|_| "xterm -T rank-{rank} -e".into());
    given("CANELE_CONSOLE")
        .or_else(xterm)
        .or_else(|| given("TMUX").map(|_| "tmux new-window -d -n rank-{rank}".into()))
}

/// Is a holder, for the launcher that listens at `address`.
pub(crate) fn hold(address: &OsStr) -> Result<ExitCode> {
    let run = || {
        let mut launcher = UnixStream::connect(Path::new(address))?;
        launcher::give_up_terminal()?;
        writeln!(launcher, "{}", fs::read_link("/proc/self/fd/0")?.display())?;
        if !io::read_to_string(launcher)?.is_empty() {
            writeln!(io::stdout(), "\nThe job has ended. Press Enter to close this console.")?;
            io::stdin().read_line(&mut String::new())?;
        }
        io::Result::Ok(ExitCode::SUCCESS)
    };
    run().map_err(|cause| failure(format!("cannot hold this console: {cause}")))
}
