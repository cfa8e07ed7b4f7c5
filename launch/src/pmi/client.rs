//! A rank's end of PMI-1.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use canele_base::{Rank, Result, attachment};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::sockopt;
use rustix::process::Pid;

use super::{OUR_STORE, field, tether};
use crate::error;

/// How long a rank that aborts waits to be ended by the launcher.
const ABORT_PATIENCE: Duration = Duration::from_secs(1);

/// An open conversation with the launcher.
#[derive(Debug)]
pub(crate) struct Client {
    socket: BufReader<UnixStream>,
    /// The name of the job's key-value store.
    store: String,
    tether: Option<OwnedFd>,
}

impl Client {
    /// Greets the launcher on the inherited socket `descriptor`.
    pub(crate) fn connect(descriptor: RawFd) -> Result<Self> {
        let socket = duplicate(descriptor).map_err(|cause| {
            error(format!(
                "PMI_FD={descriptor} is not a connection to the launcher ({cause}); a wrapper must leave \
                 it open, and a program that a rank starts must have the PMI_ variables unset"
            ))
        })?;
        let mut client =
            Self { socket: BufReader::with_capacity(256, socket), store: String::new(), tether: None };
        client.ask("cmd=init pmi_version=1 pmi_subversion=1\n", "response_to_init")?;
        client.store = client.ask_for("cmd=get_my_kvsname\n", "my_kvsname", "kvsname")?;
        // Memcheck takes the result of rustix's `getppid` for undefined, in a debug build.
        if client.is_ours() && client.launcher() != Pid::from_raw(std::os::unix::process::parent_id() as i32)
        {
            // The job works without it, so a sandbox that forbids it is no reason to stop.
            client.tether = tether::tie(client.socket.get_ref().as_fd()).ok();
        }
        Ok(client)
    }

    pub(crate) fn store(&self) -> &str {
        &self.store
    }

    /// Whether the launcher is Canelé's.
    pub(crate) fn is_ours(&self) -> bool {
        self.store.starts_with(OUR_STORE)
    }

    /// Whether the launcher is Slurm, which names its store `JOB.STEP`.
    pub(crate) fn is_slurm(&self) -> bool {
        self.store
            .split_once('.')
            .is_some_and(|(job, step)| [job, step].iter().all(|id| id.parse::<u32>().is_ok()))
    }

    /// Gives up any request that has no answer after `patience`.
    pub(crate) fn set_patience(&self, patience: Duration) -> Result<()> {
        self.socket
            .get_ref()
            .set_read_timeout(Some(patience))
            .map_err(|cause| error(format!("cannot set a time limit on PMI_FD: {cause}")))
    }

    /// Another handle on the connection.
    pub(crate) fn socket(&self) -> Result<UnixStream> {
        self.socket.get_ref().try_clone().map_err(|cause| error(format!("cannot copy PMI_FD: {cause}")))
    }

    /// The process that made the socket, if the kernel knows it.
    pub(crate) fn launcher(&self) -> Option<Pid> {
        // rustix's wrapper assumes a process id other than 0, which another namespace's launcher has.
        let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
        let mut length = size_of_val(&peer) as libc::socklen_t;
        let (socket, value) = (self.socket.get_ref().as_raw_fd(), (&raw mut peer).cast());
        // SAFETY: `value` points to the `length` bytes of `peer`. A failure leaves them as they are.
        unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, value, &mut length) };
        Pid::from_raw(peer.pid)
    }

    pub(crate) fn put(&mut self, key: &str, value: &str) -> Result<()> {
        let request = format!("cmd=put kvsname={} key={key} value={value}\n", self.store);
        self.ask(&request, "put_result").map(drop)
    }

    pub(crate) fn get(&mut self, key: &str) -> Result<String> {
        self.ask_for(&format!("cmd=get kvsname={} key={key}\n", self.store), "get_result", "value")
    }

    pub(crate) fn appnum(&mut self) -> Result<String> {
        self.ask_for("cmd=get_appnum\n", "appnum", "appnum")
    }

    pub(crate) fn universe_size(&mut self) -> Result<String> {
        self.ask_for("cmd=get_universe_size\n", "universe_size", "size")
    }

    pub(crate) fn barrier(&mut self) -> Result<()> {
        self.ask("cmd=barrier_in\n", "barrier_out").map(drop)
    }

    /// Hands `socket` to our launcher, as [`Directory::relay`](canele_base::Directory::relay) describes.
    pub(crate) fn relay(&mut self, peer: Option<Rank>, socket: OwnedFd) -> Result<()> {
        attachment::send(self.socket.get_ref(), b" ", socket.as_fd())
            .map_err(|cause| error(format!("cannot hand a socket to the launcher: {cause}")))?;
        let peer = peer.map_or(String::new(), |peer| format!(" peer={peer}"));
        self.ask(&format!("cmd=relay{peer}\n"), "relay_result").map(drop)
    }

    pub(crate) fn finalize(mut self) -> Result<()> {
        self.ask("cmd=finalize\n", "finalize_ack").map(drop)
    }

    /// Asks the launcher to end the job, and gives it time to: an exit that it saw first would be
    /// reported in place of `code`.
    pub(crate) fn abort(mut self, code: i32) {
        if self.socket.get_ref().set_read_timeout(Some(ABORT_PATIENCE)).is_ok() {
            // No answer comes, and the caller exits whatever happens.
            let _ = self.exchange(&format!("cmd=abort exitcode={code}\n"));
        }
    }

    fn ask_for(&mut self, request: &str, answer: &str, name: &str) -> Result<String> {
        let reply = self.ask(request, answer)?;
        field(&reply, name).map(String::from).ok_or_else(|| refusal(request, &reply))
    }

    fn ask(&mut self, request: &str, answer: &str) -> Result<String> {
        let reply = self.exchange(request).map_err(|cause| match self.socket.get_ref().read_timeout() {
            Ok(Some(patience)) if cause.kind() == io::ErrorKind::WouldBlock => crate::absent(patience),
            _ => error(format!("the connection to the launcher is lost ({cause})")),
        })?;
        let granted = field(&reply, "cmd") == Some(answer) && field(&reply, "rc").is_none_or(|rc| rc == "0");
        if granted { Ok(reply) } else { Err(refusal(request, &reply)) }
    }

    fn exchange(&mut self, request: &str) -> io::Result<String> {
        // The standard library sends on a socket without raising SIGPIPE.
        self.socket.get_ref().write_all(request.as_bytes())?;
        let mut reply = String::new();
        self.socket.read_line(&mut reply)?;
        if reply.ends_with('\n') { Ok(reply) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}

/// The socket that the launcher left open as `descriptor`.
pub(super) fn inherited(descriptor: RawFd) -> io::Result<BorrowedFd<'static>> {
    if descriptor < 0 {
        return Err(io::Error::from_raw_os_error(libc::EBADF));
    }
    // SAFETY: the launcher passed this descriptor for our use, and we never close it. If it is not
    // open, the first call fails and nothing else is done with it.
    let inherited = unsafe { BorrowedFd::borrow_raw(descriptor) };
    sockopt::socket_type(inherited)?;
    Ok(inherited)
}

/// Our own handle on an inherited socket. Programs that this rank starts will inherit neither.
fn duplicate(descriptor: RawFd) -> io::Result<UnixStream> {
    let inherited = inherited(descriptor)?;
    fcntl_setfd(inherited, FdFlags::CLOEXEC)?;
    Ok(inherited.try_clone_to_owned()?.into())
}

fn refusal(request: &str, reply: &str) -> canele_base::Error {
    error(format!("the launcher answered `{}` to `{}`", reply.trim(), request.trim()))
}
