//! A file that has a path for as long as it is held, and that no exit can leave behind.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::process;

use canele_base::Result;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::failure;

pub(super) struct MemoryFile(File);

impl MemoryFile {
    pub fn new(what: &str, contents: &[u8]) -> Result<Self> {
        let make = || -> io::Result<_> {
            let mut file = File::from(memfd_create(what, MemfdFlags::CLOEXEC)?);
            file.write_all(contents).map(|()| Self(file))
        };
        make().map_err(|cause| failure(format!("cannot make a file for the simulated {what}: {cause}")))
    }

    /// By which any process of this user opens it.
    pub fn path(&self) -> OsString {
        format!("/proc/{}/fd/{}", process::id(), self.0.as_raw_fd()).into()
    }
}
