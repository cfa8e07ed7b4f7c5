//! Advisory locks on ranges of a file, which belong to an open file and not to a process.
//!
//! So two opens within one process exclude each other, and closing one leaves the other's locks in place.
//! Threads that share an open file do not exclude each other. No range may be empty, or pass `i64::MAX`.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use libc::{F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW, F_RDLCK, F_UNLCK, F_WRLCK, c_int, c_short, flock};

/// Whom a lock keeps out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exclusion {
    /// Those who want it all to themselves. The file must be open for reading.
    Writers,
    /// Everyone. The file must be open for writing.
    All,
}

/// A lock, until it is dropped.
pub struct RangeLock<'a> {
    file: &'a File,
    range: Range<u64>,
}

impl<'a> RangeLock<'a> {
    /// Waits for a lock.
    pub fn take(file: &'a File, range: Range<u64>, exclusion: Exclusion) -> io::Result<Self> {
        control(file, F_OFD_SETLKW, exclusion.kind(), &range).map(|_| Self { file, range })
    }

    /// A lock, unless another is in its way.
    pub fn try_take(file: &'a File, range: Range<u64>, exclusion: Exclusion) -> io::Result<Option<Self>> {
        match control(file, F_OFD_SETLK, exclusion.kind(), &range) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(None),
            result => result.map(|_| Some(Self { file, range })),
        }
    }

    /// Where one of the locks begins that are in the way of such a lock.
    pub fn obstacle(file: &File, range: Range<u64>, exclusion: Exclusion) -> io::Result<Option<u64>> {
        let found = control(file, F_OFD_GETLK, exclusion.kind(), &range)?;
        Ok((c_int::from(found.l_type) != F_UNLCK).then_some(found.l_start as u64))
    }
}

impl Drop for RangeLock<'_> {
    fn drop(&mut self) {
        // Closing the file frees a lock that this cannot.
        let _ = control(self.file, F_OFD_SETLK, F_UNLCK, &self.range);
    }
}

impl Exclusion {
    fn kind(self) -> c_int {
        if self == Self::All { F_WRLCK } else { F_RDLCK }
    }
}

fn control(file: &File, command: c_int, kind: c_int, range: &Range<u64>) -> io::Result<flock> {
    assert!(!range.is_empty(), "to the system, a length of 0 means all the rest");
    let mut lock = flock {
        l_type: kind as c_short,
        l_whence: libc::SEEK_SET as c_short,
        l_start: range.start as i64,
        l_len: (range.end - range.start) as i64,
        l_pid: 0,
    };
    // SAFETY: the file is open, and each of these commands takes a pointer to one `flock`.
    while unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } != 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(lock)
}
