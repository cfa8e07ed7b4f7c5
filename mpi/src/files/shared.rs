//! The shared file pointer, which counts bytes of the view.
//!
//! It is the first eight bytes of a small file, changed under a lock, so no process needs another's help. That file
//! is made in the first directory where all processes see it and one another's locks, and its name is removed as soon
//! as they have it open. Only a network file system, which would then drop the file, keeps the name until the close.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::agreement::Agreement;
use super::disk::{Disk, Name, System, random};
use crate::constants::{MODE_CREATE, MODE_EXCL, MODE_RDWR};
use crate::{Class, Error, Result};

pub(super) enum SharedPointer {
    /// The file has one process.
    Private(Mutex<u64>),
    Stored(Store),
    /// There was no place for it. Each process has a copy, which only collective calls can move.
    Copied(Mutex<u64>),
}

pub(super) struct Store {
    disk: Disk,
    /// Whether this process must remove the name.
    owns_name: AtomicBool,
}

impl Store {
    fn create(directory: &Path) -> Result<Self> {
        let name = Name::plain(directory.join(format!(".canele-pointer-{:016x}", random())));
        let store = Self {
            disk: Disk::open(&name, MODE_CREATE | MODE_EXCL | MODE_RDWR, 0o600)?,
            owns_name: true.into(),
        };
        store.disk.write(0, &[0; 8]).map(|()| store)
    }

    /// Collective. Only the first process's `directory` counts.
    fn try_in(agreement: &mut Agreement, directory: Option<&Path>) -> Result<Option<Self>> {
        let made =
            directory.filter(|_| agreement.rank == 0).and_then(|directory| Self::create(directory).ok());
        let beacon = made.as_ref().and_then(|store| store.disk.beacon());
        let offer = made
            .as_ref()
            .zip(beacon.as_ref())
            .map(|(store, (byte, _))| (store.disk.path.clone().into(), *byte));
        let Some((path, byte)): Option<(OsString, u64)> = agreement.delegate(|| Ok(offer))? else {
            return Ok(None);
        };
        let open = || Disk::open(&Name::plain(path.into()), MODE_RDWR, 0).ok().filter(|disk| disk.sees(byte));
        let opened =
            if made.is_some() { None } else { open().map(|disk| Self { disk, owns_name: false.into() }) };
        let is_seen =
            agreement.gather(Ok(made.is_some() || opened.is_some()))?.iter().all(|&is_seen| is_seen);
        drop(beacon);
        let store = made.or(opened).filter(|_| is_seen);
        store.iter().filter(|store| store.disk.system != System::Network).for_each(Self::remove_name);
        // Nobody goes on, and perhaps ends the job, while the name is there.
        agreement.settle(Ok(store))
    }

    fn remove_name(&self) {
        if self.owns_name.swap(false, Ordering::Relaxed) {
            let _ = self.disk.delete();
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.remove_name();
    }
}

impl SharedPointer {
    /// A pointer at 0, for `size` processes that have opened `file`. Collective.
    pub fn new(agreement: &mut Agreement, size: usize, file: &Path) -> Result<Self> {
        if size == 1 {
            return Ok(Self::Private(Mutex::new(0)));
        }
        let (beside, home) = (file.parent().map(PathBuf::from), env::var_os("HOME").map(PathBuf::from));
        for directory in
            [Some("/dev/shm".into()), beside, env::current_dir().ok(), home, Some(env::temp_dir())]
        {
            if let Some(store) = Store::try_in(agreement, directory.as_deref())? {
                return Ok(Self::Stored(store));
            }
        }
        Ok(Self::Copied(Mutex::new(0)))
    }

    /// Removes its file's name, if that is still there. No process may use it afterwards.
    pub fn close(&self) {
        if let Self::Stored(store) = self {
            store.remove_name();
        }
    }

    pub fn get(&self) -> Result<u64> {
        self.change(Ok)
    }

    /// Moves it to where `to` says, in one step, and gives its old value. No other process takes part.
    pub fn shift(&self, to: impl FnOnce(u64) -> Result<u64>) -> Result<u64> {
        if let Self::Copied(_) = self {
            let message = "the shared file pointer needs a directory that all processes share, can write and can \
                           lock files in; run in one, or use the ordered calls";
            return Err(Error::new(Class::UnsupportedOperation, message));
        }
        self.change(to)
    }

    /// The same, once for all processes, which must all have arrived already. Collective.
    pub fn shift_together(
        &self,
        agreement: &mut Agreement,
        to: impl FnOnce(u64) -> Result<u64>,
    ) -> Result<u64> {
        match self {
            Self::Private(_) | Self::Copied(_) => agreement.settle(self.change(to)),
            Self::Stored(_) => agreement.delegate(|| self.change(to)),
        }
    }

    fn change(&self, to: impl FnOnce(u64) -> Result<u64>) -> Result<u64> {
        match self {
            Self::Private(value) | Self::Copied(value) => {
                let mut value = value.lock();
                let new = to(*value)?;
                Ok(std::mem::replace(&mut *value, new))
            }
            Self::Stored(Store { disk, .. }) => {
                let (_hold, mut bytes) = (disk.hold_private(0..8)?, [0; 8]);
                disk.read(0, &mut bytes)?;
                let old = u64::from_le_bytes(bytes);
                let new = to(old)?;
                if new != old {
                    disk.write(0, &new.to_le_bytes())?;
                }
                Ok(old)
            }
        }
    }
}
