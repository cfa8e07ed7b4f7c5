//! Sparse files of shared memory that have no name, and so go with their last user.

use std::fs::File;
use std::io;
use std::os::unix::net::{UnixListener, UnixStream};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Resource, getrlimit};

use super::handover;
use crate::secret;

pub(super) fn nameless(len: u64) -> io::Result<File> {
    // Going past the limit would raise a fatal signal.
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < len) {
        let message = format!("it is a sparse file of {len} bytes; raise `ulimit -f` to allow that");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    let file = File::from(memfd_create("canele", MemfdFlags::CLOEXEC)?);
    file.set_len(len)?;
    Ok(file)
}

/// One process's end of the handing over of a new file to others of its machine.
pub struct SharedFile {
    key: u64,
    end: End,
}

enum End {
    Maker(File, UnixListener),
    Caller(UnixStream),
}

impl SharedFile {
    /// Makes a file of `len` zeros.
    pub fn create(len: u64) -> io::Result<Self> {
        let key = secret::draw()?;
        Ok(Self { key, end: End::Maker(nameless(len)?, handover::listen(&socket_name(key))?) })
    }

    /// What the others call it by.
    pub fn key(&self) -> u64 {
        self.key
    }

    /// Asks for another process's file, without waiting for that process.
    pub fn call(key: u64) -> io::Result<Self> {
        Ok(Self { key, end: End::Caller(handover::call(&socket_name(key))?) })
    }

    /// Gives the file at every end. Its maker waits for so many `callers`, and they for it.
    pub fn hand_over(self, callers: usize) -> io::Result<File> {
        match self.end {
            End::Maker(file, listener) => handover::give(&listener, &file, callers).map(|()| file),
            End::Caller(maker) => handover::receive(&maker),
        }
    }
}

fn socket_name(key: u64) -> String {
    format!("canele-{key:016x}")
}
