//! The launcher's signals. They are blocked and read, so it has no handlers.

use std::io::{self, PipeReader, Read};
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use libc::c_int;
use rustix::process::Signal;

/// The signals that ask a job to stop, and are passed on to its ranks.
pub(super) const STOPPING: [Signal; 4] = [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT];

/// The signals that are passed on, and mean nothing to the launcher.
const USER: [Signal; 2] = [Signal::USR1, Signal::USR2];

/// Signals closer together than this are one request: `timeout` sends each twice.
pub(super) const SAME_REQUEST: Duration = Duration::from_millis(500);

/// A signal that the launcher received.
#[derive(Clone, Copy, Debug)]
pub(super) struct Received {
    pub(super) signal: Signal,
    /// Whether it came from the terminal's keyboard, which signals the whole process group.
    pub(super) typed: bool,
}

impl Received {
    pub(super) fn encode(self) -> [u8; 2] {
        [self.signal.as_raw() as u8, self.typed.into()]
    }

    pub(super) fn decode([signal, typed]: [u8; 2]) -> Option<Self> {
        Some(Self { signal: Signal::from_named_raw(signal.into())?, typed: typed != 0 })
    }

    /// The next one from the front, or `None` if that has died.
    pub(super) fn read(mut notices: &PipeReader) -> Option<Self> {
        let mut bytes = [0; 2];
        notices.read_exact(&mut bytes).ok().and_then(|()| Self::decode(bytes))
    }
}

/// The signals that this process has blocked, and the mask that it had before.
#[derive(Clone, Copy)]
pub(super) struct Blocked {
    signals: libc::sigset_t,
    before: libc::sigset_t,
}

impl Blocked {
    /// Blocks SIGCHLD and the signals that are passed on, and gives each its default action for the ranks
    /// to inherit. An ignored SIGHUP stays ignored, as `nohup` means it to.
    pub(super) fn new() -> Self {
        let all = STOPPING.into_iter().chain(USER).chain([Signal::CHILD]);
        let wanted: Vec<_> = all.filter(|&signal| signal != Signal::HUP || !is_ignored(signal)).collect();
        let mut blocked = Self { signals: set_of(&wanted), before: set_of(&[]) };
        // SAFETY: both sets are initialised.
        unsafe { libc::sigprocmask(libc::SIG_BLOCK, &blocked.signals, &mut blocked.before) };
        for signal in wanted {
            // SAFETY: no handler is installed.
            unsafe { libc::signal(signal.as_raw(), libc::SIG_DFL) };
        }
        blocked
    }

    /// Waits for one of them.
    pub(super) fn wait(&self) -> Received {
        loop {
            let mut details = MaybeUninit::uninit();
            // SAFETY: the set is initialised, and `details` has room for what is written.
            let number = unsafe { libc::sigwaitinfo(&self.signals, details.as_mut_ptr()) };
            if let Some(signal) = Signal::from_named_raw(number) {
                // SAFETY: the call succeeded, so it filled `details`.
                let by_kernel = unsafe { details.assume_init() }.si_code == libc::SI_KERNEL;
                return Received {
                    signal,
                    typed: by_kernel && [Signal::INT, Signal::QUIT].contains(&signal),
                };
            }
        }
    }

    /// Restores the earlier mask. It may be called between `fork` and `exec`.
    pub(super) fn restore(&self) {
        // SAFETY: the set is initialised.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &self.before, std::ptr::null_mut()) };
    }
}

/// Blocks `signals` in this thread and in those that it starts.
pub(super) fn block(signals: &[Signal]) {
    // SAFETY: the set is initialised.
    unsafe { libc::sigprocmask(libc::SIG_BLOCK, &set_of(signals), std::ptr::null_mut()) };
}

/// Leaves every signal to the other threads.
pub(crate) fn block_all() {
    let mut all = MaybeUninit::uninit();
    // SAFETY: `sigfillset` initialises the set.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), std::ptr::null_mut());
    }
}

/// A descriptor that becomes readable when one of `signals`, which are blocked, arrives.
pub(super) fn watch(signals: &[Signal]) -> io::Result<OwnedFd> {
    // SAFETY: the set is initialised.
    match unsafe { libc::signalfd(-1, &set_of(signals), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        descriptor => Ok(unsafe { OwnedFd::from_raw_fd(descriptor) }),
    }
}

/// Takes a signal that has arrived from a descriptor that [`watch`] made.
pub(super) fn take(watched: &OwnedFd) -> Option<Signal> {
    let mut details = [0; size_of::<libc::signalfd_siginfo>()];
    rustix::io::read(watched, &mut details).ok()?;
    Signal::from_named_raw(i32::from_ne_bytes(*details.first_chunk()?))
}

/// A signal as people know it, such as `signal 11 (SIGSEGV)`.
pub(super) fn describe(number: c_int) -> String {
    let name = match number {
        libc::SIGABRT => "SIGABRT",
        libc::SIGALRM => "SIGALRM",
        libc::SIGBUS => "SIGBUS",
        libc::SIGFPE => "SIGFPE",
        libc::SIGHUP => "SIGHUP",
        libc::SIGILL => "SIGILL",
        libc::SIGINT => "SIGINT",
        libc::SIGKILL => "SIGKILL",
        libc::SIGPIPE => "SIGPIPE",
        libc::SIGQUIT => "SIGQUIT",
        libc::SIGSEGV => "SIGSEGV",
        libc::SIGSYS => "SIGSYS",
        libc::SIGTERM => "SIGTERM",
        libc::SIGTRAP => "SIGTRAP",
        libc::SIGUSR1 => "SIGUSR1",
        libc::SIGUSR2 => "SIGUSR2",
        libc::SIGXCPU => "SIGXCPU",
        libc::SIGXFSZ => "SIGXFSZ",
        _ => return format!("signal {number}"),
    };
    format!("signal {number} ({name})")
}

/// The exit status by which shells tell of a death by signal `number`.
pub(super) fn status(number: c_int) -> u8 {
    (128 + number) as u8
}

/// The exit status by which shells tell of any end.
pub(crate) fn status_of(ended: ExitStatus) -> u8 {
    ended.signal().map_or_else(|| ended.code().unwrap_or(1) as u8, status)
}

fn set_of(signals: &[Signal]) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: the set is emptied, and so initialised, before anything reads it.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal.as_raw());
        }
        set.assume_init()
    }
}

fn is_ignored(signal: Signal) -> bool {
    let mut action = MaybeUninit::zeroed();
    // SAFETY: the call only reads the action, and all zeroes are a valid one should it fail.
    unsafe {
        libc::sigaction(signal.as_raw(), std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
