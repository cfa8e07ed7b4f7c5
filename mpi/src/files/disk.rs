//! One process's descriptor for a file: the system calls, their errors, and locks.

use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use canele::raw::{Exclusion, RangeLock};
use parking_lot::{Mutex, MutexGuard};
use rustix::fs::{
    Advice, AtFlags, FallocateFlags, OFlags, StatxFlags, fadvise, fallocate, fcntl_setfl, fstatfs, statx,
};
use rustix::io::Errno;

use crate::constants::{MODE_CREATE, MODE_EXCL, MODE_RDONLY, MODE_WRONLY};
use crate::{Class, Error, Result};

/// No data lies at or past this offset. The lock for a byte is this far after it, clear of those that a program takes
/// on its data.
pub(super) const LIMIT: u64 = 1 << 62;

/// What a file system is like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum System {
    /// Calls and locks are cheap.
    Local,
    /// Every node sees each write at once, but a lock is a message to a server.
    Parallel,
    /// A node's cache is brought up to date only by a lock, and a failed write may be reported late.
    Network,
}

impl System {
    fn of(file: &fs::File) -> Self {
        match fstatfs(file).map(|system| system.f_type as u32) {
            // Lustre, GPFS, PanFS, BeeGFS, Ceph and OrangeFS.
            Ok(0x0bd0_0bd0 | 0x4750_4653 | 0xaad7_aaea | 0x1983_0326 | 0x00c3_6400 | 0x2003_0528) => {
                Self::Parallel
            }
            // NFS, CIFS, SMB2, 9P and FUSE.
            Ok(0x6969 | 0xff53_4d42 | 0xfe53_4d42 | 0x0102_1997 | 0x6573_5546) => Self::Network,
            _ => Self::Local,
        }
    }
}

/// A file's name, and the kind of system that its prefix names, if that tells any.
pub(super) struct Name {
    pub path: PathBuf,
    system: Option<System>,
}

impl Name {
    /// A colon that follows anything but one of MPICH's prefixes is part of the name.
    pub fn parse(filename: &[u8]) -> Result<Self> {
        let mut parts = filename.splitn(2, |&byte| byte == b':');
        let (prefix, rest) = (parts.next().unwrap_or_default().to_ascii_lowercase(), parts.next());
        let (path, system) = match (&*prefix, rest) {
            (b"ufs" | b"xfs", Some(path)) => (path, None),
            (b"nfs", Some(path)) => (path, Some(System::Network)),
            (b"lustre" | b"gpfs" | b"panfs" | b"pvfs2" | b"daos", Some(path)) => {
                (path, Some(System::Parallel))
            }
            _ => (filename, None),
        };
        if path.is_empty() {
            let message = format!("filename is \"{}\", which names no file", filename.escape_ascii());
            return Err(Error::new(Class::BadFile, message));
        }
        Ok(Self { path: OsStr::from_bytes(path).into(), system })
    }

    pub fn plain(path: PathBuf) -> Self {
        Self { path, system: None }
    }
}

/// The error for a failure to `act` on a file.
pub(super) fn failure(act: &str, path: &Path, error: impl Into<io::Error>) -> Error {
    let error = error.into();
    let class = match Errno::from_io_error(&error) {
        Some(Errno::NOENT) => Class::NoSuchFile,
        Some(Errno::EXIST) => Class::FileExists,
        Some(Errno::ACCESS | Errno::PERM) => Class::Access,
        Some(Errno::ROFS) => Class::ReadOnly,
        Some(Errno::NOSPC) => Class::NoSpace,
        Some(Errno::DQUOT) => Class::Quota,
        Some(Errno::BUSY | Errno::TXTBSY) => Class::FileInUse,
        Some(Errno::NAMETOOLONG | Errno::NOTDIR | Errno::ISDIR | Errno::LOOP) => Class::BadFile,
        Some(Errno::NOMEM) => Class::NoMem,
        _ => Class::Io,
    };
    Error::new(class, format!("cannot {act} {}: {error}", path.display()))
}

/// A number that no other process is likely to draw.
pub(super) fn random() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

pub(super) struct Disk {
    file: fs::File,
    /// Absolute, since the program may change its directory.
    pub path: PathBuf,
    pub system: System,
    pub is_readable: bool,
    is_writable: bool,
    /// Whether anything was changed since the last [`sync`](Self::sync).
    is_dirty: AtomicBool,
    /// Held with any lock, since the system's locks do not tell one descriptor's threads apart.
    turn: Mutex<()>,
}

/// A locked range. Whoever holds one must not call the runtime, which could run a task that wants another.
pub(super) struct Hold<'a> {
    range: Option<RangeLock<'a>>,
    _turn: MutexGuard<'a, ()>,
}

impl Hold<'_> {
    /// Whether it keeps other processes out.
    pub fn is_firm(&self) -> bool {
        self.range.is_some()
    }
}

impl Disk {
    pub fn open(name: &Name, amode: i32, permissions: u32) -> Result<Self> {
        let (is_writable, failed) = (amode & MODE_RDONLY == 0, |error| failure("open", &name.path, error));
        let open = |is_readable| {
            let mut options = OpenOptions::new();
            options.read(is_readable).write(is_writable).create(amode & MODE_CREATE != 0).mode(permissions);
            options.create_new(amode & (MODE_CREATE | MODE_EXCL) == MODE_CREATE | MODE_EXCL);
            // Or else a pipe would wait for its other end.
            options
                .custom_flags(OFlags::NONBLOCK.bits() as i32)
                .open(&name.path)
                .map(|file| (file, is_readable))
        };
        // Writing a sparse view is faster if the gaps can be read.
        let opened =
            open(true).or_else(|error| if amode & MODE_WRONLY != 0 { open(false) } else { Err(error) });
        let (file, is_readable) = opened.map_err(failed)?;
        let kind = file.metadata().map_err(failed)?.file_type();
        if kind.is_dir() || kind.is_fifo() {
            let (path, kind) = (name.path.display(), if kind.is_dir() { "directory" } else { "pipe" });
            return Err(Error::new(Class::BadFile, format!("{path} is a {kind}, but must be a file")));
        }
        fcntl_setfl(&file, OFlags::empty()).map_err(|error| failed(error.into()))?;
        Ok(Self {
            path: std::path::absolute(&name.path).unwrap_or_else(|_| name.path.clone()),
            system: name.system.unwrap_or_else(|| System::of(&file)),
            file,
            is_readable,
            is_writable,
            is_dirty: AtomicBool::new(false),
            turn: Mutex::new(()),
        })
    }

    /// Locks a byte far past any real file's locks, and tells which. The others who [`see`](Self::sees) it share our locks.
    pub fn beacon(&self) -> Option<(u64, RangeLock<'_>)> {
        let byte = LIMIT + LIMIT / 2 + (random() >> 3);
        let exclusion = if self.is_writable { Exclusion::All } else { Exclusion::Writers };
        Some((byte, RangeLock::try_take(&self.file, byte..byte + 1, exclusion).ok()??))
    }

    pub fn sees(&self, beacon: u64) -> bool {
        RangeLock::obstacle(&self.file, beacon..beacon + 1, Exclusion::All).is_ok_and(|found| found.is_some())
    }

    /// Keeps out only this process's other threads.
    pub fn hold_turn(&self) -> Hold<'_> {
        Hold { range: None, _turn: self.turn.lock() }
    }

    /// Waits for the lock for a range. The program may never release a lock of its own that reaches so far, such as
    /// one on the whole file, so the hold is then not firm.
    pub fn hold(&self, range: Range<u64>, exclusion: Exclusion) -> Result<Hold<'_>> {
        let turn = self.turn.lock();
        let exclusion = if self.is_readable { exclusion } else { Exclusion::All };
        let (mirror, failed) = (LIMIT + range.start..LIMIT + range.end, |error| self.failure("lock", error));
        // The system's own wait would go on if the program's lock took the place of the one that it began with.
        let mut delay = Duration::from_micros(10);
        loop {
            let range = RangeLock::try_take(&self.file, mirror.clone(), exclusion).map_err(failed)?;
            let obstacle = || RangeLock::obstacle(&self.file, mirror.clone(), exclusion).map_err(failed);
            if range.is_some() || obstacle()?.is_some_and(|start| start < LIMIT) {
                return Ok(Hold { range, _turn: turn });
            }
            thread::sleep(delay);
            delay = (2 * delay).min(Duration::from_millis(if self.system == System::Local { 1 } else { 16 }));
        }
    }

    /// Waits for a lock on a range of a file that the program knows nothing of.
    pub fn hold_private(&self, range: Range<u64>) -> Result<Hold<'_>> {
        let turn = self.turn.lock();
        let range = RangeLock::take(&self.file, range, Exclusion::All)
            .map_err(|error| self.failure("lock", error))?;
        Ok(Hold { range: Some(range), _turn: turn })
    }

    /// Tells how many bytes were read, which is fewer only at the end of the file.
    pub fn read(&self, offset: u64, to: &mut [u8]) -> Result<usize> {
        let mut done = 0;
        while done < to.len() {
            match self.file.read_at(&mut to[done..], offset + done as u64) {
                Ok(0) => break,
                Ok(len) => done += len,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(self.failure("read", error)),
            }
        }
        Ok(done)
    }

    pub fn write(&self, offset: u64, from: &[u8]) -> Result<()> {
        self.change("write", self.file.write_all_at(from, offset))
    }

    pub fn size(&self) -> Result<u64> {
        Ok(self.file.metadata().map_err(|error| self.failure("measure", error))?.len())
    }

    pub fn resize(&self, size: u64) -> Result<()> {
        self.change("resize", self.file.set_len(size))
    }

    /// Sees that the first `size` bytes have their storage, and keeps what they hold.
    pub fn allocate(&self, size: u64) -> Result<()> {
        const STEP: u64 = 1 << 20;
        match rustix::io::retry_on_intr(|| fallocate(&self.file, FallocateFlags::empty(), 0, size)) {
            Err(_) if size == 0 => Ok(()),
            Err(Errno::OPNOTSUPP) => {
                let first = if self.is_readable { 0 } else { self.size()? };
                (first..size).step_by(STEP as usize).try_for_each(|offset| {
                    let mut bytes = vec![0; STEP.min(size - offset) as usize];
                    if self.is_readable {
                        self.read(offset, &mut bytes)?;
                    }
                    self.write(offset, &bytes)
                })
            }
            result => self.change("make room for", result.map_err(Into::into)),
        }
    }

    /// Sends this process's changes to the storage.
    pub fn sync(&self) -> Result<()> {
        if !self.is_dirty.swap(false, Ordering::AcqRel) {
            return Ok(());
        }
        match self.file.sync_data() {
            // A device such as /dev/null has no storage.
            Err(error) if Errno::from_io_error(&error) != Some(Errno::INVAL) => {
                self.change("store", Err(error))
            }
            _ => Ok(()),
        }
    }

    /// Makes this node forget the bytes and the size that it has cached, if other nodes' writes leave them stale.
    pub fn refresh(&self) -> Result<()> {
        if self.system != System::Network {
            return Ok(());
        }
        let measure =
            || statx(&self.file, "", AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC, StatxFlags::SIZE);
        match fadvise(&self.file, 0, None, Advice::DontNeed).and_then(|()| measure()) {
            Ok(_) | Err(Errno::NOSYS) => Ok(()),
            Err(error) => Err(self.failure("refresh", error.into())),
        }
    }

    pub fn delete(&self) -> Result<()> {
        fs::remove_file(&self.path).map_err(|error| self.failure("delete", error))
    }

    fn change(&self, act: &str, result: io::Result<()>) -> Result<()> {
        self.is_dirty.store(true, Ordering::Release);
        result.map_err(|error| self.failure(act, error))
    }

    fn failure(&self, act: &str, error: io::Error) -> Error {
        failure(act, &self.path, error)
    }
}
