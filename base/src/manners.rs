//! Keeps vendors' libraries, and threads of our own, from changing the process that Canelé is a guest in.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::{Mutex, PoisonError};
use std::{fs, mem, ptr};

/// Those of the libraries that leave their descriptors to children. They are copies, whose numbers stay ours.
static EPOLLS: Mutex<Vec<OwnedFd>> = Mutex::new(Vec::new());

/// Runs `start`, so that the threads which it starts take none of the program's signals, but for their own faults.
pub fn without_signals<R>(start: impl FnOnce() -> R) -> R {
    // SAFETY: zeros are a valid set, and the calls only fill the two.
    let before = unsafe {
        let (mut most, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut most);
        // Blocked, they would kill a program that handles them, as one that tracks its writes does.
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
            libc::sigdelset(&mut most, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &most, &mut before);
        before
    };
    let outcome = start();
    // SAFETY: it is the thread's own mask.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut()) };
    outcome
}

/// Runs `start`, which loads or starts a vendor's library, and then undoes what such libraries do to a process.
///
/// Some take SIGSEGV, SIGINT and others, and the thread's signal stack, to print a backtrace. Some open descriptors
/// that every child would inherit, or start threads that take any signal. What another thread of the program does
/// meanwhile cannot be told from the library's doing, so this is only for the start of a job. Calls do not nest.
pub fn politely<R>(start: impl FnOnce() -> R) -> R {
    // Otherwise one thread could save what another is about to undo.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // A signal that comes meanwhile waits for the program's own handler.
    without_signals(|| {
        let (handlers, open) = (Handlers::now(), descriptors());
        let outcome = start();
        handlers.restore();
        for new in descriptors().into_iter().filter(|each| open.binary_search(each).is_err()) {
            close_on_exec(new);
            EPOLLS.lock().unwrap_or_else(PoisonError::into_inner).extend(copy_of_epoll(new));
        }
        outcome
    })
}

/// Keeps from children the sockets that such libraries have opened since their start. They are known by being
/// watched, since the program's own descriptors must be left alone.
pub fn keep_connections_from_children() {
    for epoll in EPOLLS.lock().unwrap_or_else(PoisonError::into_inner).iter() {
        let list = fs::read_to_string(format!("/proc/self/fdinfo/{}", epoll.as_raw_fd())).unwrap_or_default();
        let number = |line: &str| line.strip_prefix("tfd:")?.split_whitespace().next()?.parse().ok();
        list.lines().filter_map(number).for_each(close_on_exec);
    }
}

/// What each signal does, and the stack on which this thread's handlers run.
struct Handlers {
    actions: Vec<libc::sigaction>,
    stack: libc::stack_t,
}

impl Handlers {
    fn now() -> Self {
        let mut stack = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
        // SAFETY: the call only fills `stack`.
        unsafe { libc::sigaltstack(ptr::null(), &mut stack) };
        Self { actions: (1..=libc::SIGRTMAX()).map(action).collect(), stack }
    }

    fn restore(self) {
        for (signal, before) in (1..).zip(&self.actions) {
            if action(signal).sa_sigaction != before.sa_sigaction {
                // SAFETY: it is the program's own action.
                unsafe { libc::sigaction(signal, before, ptr::null_mut()) };
            }
        }
        // SAFETY: it is the thread's own stack, or none.
        unsafe { libc::sigaltstack(&self.stack, ptr::null_mut()) };
    }
}

fn action(signal: c_int) -> libc::sigaction {
    // SAFETY: zeros are a valid action, and the call only fills it.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

/// The open descriptors that a new program would inherit, in increasing order.
fn descriptors() -> Vec<c_int> {
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let numbers = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    // SAFETY: the call takes any number, and changes nothing.
    let mut open: Vec<_> = numbers.filter(|&each| unsafe { libc::fcntl(each, libc::F_GETFD) } == 0).collect();
    open.sort_unstable();
    open
}

fn close_on_exec(descriptor: c_int) {
    // SAFETY: the call takes any number, and the descriptor stays as usable as it was.
    unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
}

fn copy_of_epoll(descriptor: c_int) -> Option<OwnedFd> {
    fs::read_link(format!("/proc/self/fd/{descriptor}"))
        .ok()
        .filter(|kind| kind.ends_with("anon_inode:[eventpoll]"))?;
    // SAFETY: the call takes any number, and nothing else owns the descriptor that it makes.
    unsafe {
        let copy = libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 0);
        (copy >= 0).then(|| OwnedFd::from_raw_fd(copy))
    }
}
