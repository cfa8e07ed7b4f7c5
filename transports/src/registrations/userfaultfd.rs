//! Has the kernel report what is unmapped, moved or discarded, whoever makes the system call.
//!
//! Mappings are registered for write protection, but never protected, so no page fault comes here. A thread
//! that changes one sleeps until the monitor has read its event, perhaps with the allocator's lock held. So the
//! monitor never allocates, unmaps or locks, and it lasts as long as the process.
//!
//! The kernel has no event for the pages that `SHM_REMAP` or `MADV_GUARD_INSTALL` replace.

use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use linux_raw_sys::general::*;
use linux_raw_sys::ioctl::{UFFDIO_API, UFFDIO_REGISTER, UFFDIO_WRITEPROTECT};
use memmap2::MmapMut;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::mappings;
use super::watched::{self, Watched};
use crate::background::Background;

/// The last is of no use in itself. It shows a kernel from 5.18 on, which counts the changes under way: one
/// before 5.15 has a flag, which the first of two threads to finish would clear.
const FEATURES: u32 = UFFD_FEATURE_EVENT_UNMAP
    | UFFD_FEATURE_EVENT_REMOVE
    | UFFD_FEATURE_EVENT_REMAP
    | UFFD_FEATURE_EXACT_ADDRESS;

pub(super) struct Monitor {
    file: OwnedFd,
    is_listening: AtomicBool,
}

/// The process's one monitor. A mapping can have no more.
pub(super) fn start() -> Result<&'static Monitor, String> {
    static MONITOR: OnceLock<Result<&Monitor, String>> = OnceLock::new();
    let start = || {
        mappings::check()?;
        let monitor = Monitor::start().map_err(|cause| match cause.raw_os_error() {
            Some(libc::EINVAL) => "it needs Linux 5.18, with write protection by userfaultfd".into(),
            _ => format!("the system denies it: {cause}"),
        })?;
        monitor.works().then_some(monitor).ok_or("the kernel does not report a trial unmapping".into())
    };
    MONITOR.get_or_init(start).clone()
}

impl Monitor {
    fn start() -> io::Result<&'static Self> {
        // With the last flag it needs no privilege.
        let flags = O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY;
        // SAFETY: the call takes flags alone, and what it returns is ours.
        let file = unsafe {
            match libc::syscall(libc::SYS_userfaultfd, flags) {
                -1 => return Err(io::Error::last_os_error()),
                file => OwnedFd::from_raw_fd(file as i32),
            }
        };
        let monitor = Self { file, is_listening: AtomicBool::new(false) };
        let api = uffdio_api { api: UFFD_API.into(), features: FEATURES.into(), ioctls: 0 };
        // SAFETY: the request takes this structure.
        unsafe { monitor.control(UFFDIO_API, api) }?;
        let monitor: &Self = Box::leak(Box::new(monitor));
        std::mem::forget(Background::spawn("canele-rcache", || monitor.listen())?);
        // A thread allocates as it starts, which must be over before anything is watched.
        while !monitor.is_listening.load(SeqCst) {
            std::thread::yield_now();
        }
        Ok(monitor)
    }

    fn works(&self) -> bool {
        let Ok(page) = MmapMut::map_anon(rustix::param::page_size()) else { return false };
        let range = page.as_ptr().addr()..page.as_ptr().addr() + page.len();
        let Some(trial) = Watched::new(range.clone()).filter(|_| self.watch(range)) else { return false };
        drop(page);
        !self.is_changing() && watched::await_reports() && trial.is_stale()
    }

    /// Asks for the events of whole mappings. To ask for a part would split one, which `mremap` then refuses.
    pub fn watch(&self, whole: Range<usize>) -> bool {
        let range = uffdio_range { start: whole.start as u64, len: whole.len() as u64 };
        let register = uffdio_register { range, mode: UFFDIO_REGISTER_MODE_WP.into(), ioctls: 0 };
        // SAFETY: the request takes this structure, and changes no page.
        unsafe { self.control(UFFDIO_REGISTER, register) }.is_ok()
    }

    /// Whether a change has begun whose event the monitor has not read.
    ///
    /// The kernel unmaps first and reports afterwards. In between, another thread can map the same addresses
    /// and send from them, and only the kernel knows. It then answers EAGAIN before it looks at a request.
    pub fn is_changing(&self) -> bool {
        let nothing = uffdio_writeprotect { range: uffdio_range { start: 0, len: 0 }, mode: 0 };
        // SAFETY: the request takes this structure, and an empty range is refused.
        let answer = unsafe { self.control(UFFDIO_WRITEPROTECT, nothing) };
        !answer.is_err_and(|cause| cause.raw_os_error() == Some(libc::EINVAL))
    }

    /// # Safety
    /// `request` must take a `T`.
    unsafe fn control<T>(&self, request: u32, mut argument: T) -> io::Result<()> {
        // SAFETY: the caller vouches for the argument.
        let status = unsafe { libc::ioctl(self.file.as_raw_fd(), request as _, &raw mut argument) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    fn listen(&self) {
        self.is_listening.store(true, SeqCst);
        loop {
            let _ = poll(&mut [PollFd::new(&self.file, PollFlags::IN)], None);
            // The read lets the other thread go on.
            watched::owe_report();
            let mut event = [MaybeUninit::uninit(); size_of::<uffd_msg>()];
            match rustix::io::read(&self.file, &mut event) {
                Ok((event, [])) => {
                    // SAFETY: the kernel has filled a whole message.
                    let lost = lost(unsafe { event.as_ptr().cast::<uffd_msg>().read_unaligned() });
                    watched::report(lost.start as usize, lost.end as usize);
                }
                Err(Errno::AGAIN | Errno::INTR) => (),
                // The program has closed the descriptor.
                _ => return watched::abandon(),
            }
            watched::reported();
        }
    }
}

fn lost(message: uffd_msg) -> Range<u64> {
    // SAFETY: the event says which member of the union is filled.
    unsafe {
        match message.event.into() {
            UFFD_EVENT_UNMAP | UFFD_EVENT_REMOVE => message.arg.remove.start..message.arg.remove.end,
            UFFD_EVENT_REMAP => message.arg.remap.from..message.arg.remap.from + message.arg.remap.len,
            _ => 0..u64::MAX,
        }
    }
}
