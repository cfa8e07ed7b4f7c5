//! A network that pins pages as a card does: it goes on reading them, whatever is mapped there later.
//!
//! `vmsplice` lends a pipe the pages themselves, and `tee` reads them and leaves them there.

use std::io::{PipeReader, PipeWriter, Read};
use std::os::fd::AsRawFd;
use std::sync::Arc;

use canele_base::{Backing, Region};

use super::Cache;
use crate::registrations::{Access, Lease, Registrar};

#[derive(Default)]
pub struct Card {
    /// All that it has registered.
    pub made: Vec<(Region, Access)>,
    pub prefetched: Vec<Region>,
    pub has_odp: bool,
    pub has_iodp: bool,
    /// How many registrations it allows at once.
    pub room: Option<usize>,
    tokens: Arc<()>,
}

pub struct Registration {
    extent: Region,
    /// Pages on demand have none.
    pages: Option<PipeReader>,
    _token: Arc<()>,
}

impl Card {
    pub fn live(&self) -> usize {
        Arc::strong_count(&self.tokens) - 1
    }

    fn make(&mut self, extent: Region, access: Access, pages: Option<PipeReader>) -> Registration {
        self.made.push((extent, access));
        Registration { extent, pages, _token: self.tokens.clone() }
    }
}

impl Registrar for Card {
    type Registration = Registration;

    fn register(&mut self, extent: Region, access: Access) -> Option<Registration> {
        if self.room == Some(self.live()) {
            return None;
        }
        let (pages, lender) = pipe(extent.len);
        let run = libc::iovec { iov_base: extent.address as _, iov_len: extent.len };
        // SAFETY: the kernel checks the memory, and only reads it.
        let lent = unsafe { libc::vmsplice(lender.as_raw_fd(), &run, 1, libc::SPLICE_F_NONBLOCK) };
        (lent == extent.len as isize).then(|| self.make(extent, access, Some(pages)))
    }

    fn register_on_demand(&mut self, extent: Region, access: Access) -> Option<Registration> {
        self.has_odp.then(|| self.make(extent, access, None))
    }

    fn register_everything(&mut self) -> Option<Registration> {
        self.has_iodp.then(|| self.make(host(0, usize::MAX), Access::Remote, None))
    }

    fn prefetch(&mut self, _: &Registration, region: Region, _: Access) {
        self.prefetched.push(region);
    }
}

fn pipe(len: usize) -> (PipeReader, PipeWriter) {
    let (reader, writer) = std::io::pipe().unwrap();
    assert!(
        // SAFETY: the command takes an int.
        unsafe { libc::fcntl(reader.as_raw_fd(), libc::F_SETPIPE_SZ, len + 2 * rustix::param::page_size()) }
            > 0
    );
    (reader, writer)
}

pub fn host(address: usize, len: usize) -> Region {
    Region { address, len, backing: Backing::Host }
}

impl Cache {
    /// Whether the card reads `value` in every byte of `region`.
    pub fn reads(&self, lease: &Lease, region: Region, value: u8) -> bool {
        let Registration { extent, pages, .. } = self.get(lease);
        let offset = region.address.checked_sub(extent.address).expect("it covers the region");
        assert!(offset + region.len <= extent.len, "it covers the region");
        let Some(pages) = pages else { return true };
        let (mut copy, writer) = pipe(extent.len);
        assert_eq!(
            // SAFETY: both are pipes of ours.
            unsafe { libc::tee(pages.as_raw_fd(), writer.as_raw_fd(), extent.len, 0) },
            extent.len as isize
        );
        // It allocates nothing, which would move the blocks that tests expect to get again.
        std::io::copy(&mut (&mut copy).take(offset as u64), &mut std::io::sink()).unwrap();
        let mut chunk = [0; 4096];
        (0..region.len).step_by(4096).all(|at| {
            let chunk = &mut chunk[..(region.len - at).min(4096)];
            copy.read_exact(chunk).unwrap();
            chunk.iter().all(|&byte| byte == value)
        })
    }

    /// Writes new contents and sends them. Tells whether it is they that left.
    pub fn sends_new(&mut self, address: usize, len: usize) -> bool {
        let value = (self.clock % 255 + 1) as u8;
        // SAFETY: tests pass memory of their own.
        unsafe { (address as *mut u8).write_bytes(value, len) };
        let lease = self.lease(host(address, len), Access::Send).expect("a registration");
        let is_new = self.reads(&lease, host(address, len), value);
        self.release(lease);
        is_new
    }

    /// Sends new contents, and tells how many registrations that took.
    #[track_caller]
    pub fn send(&mut self, address: usize, len: usize) -> usize {
        let before = self.registrar.made.len();
        assert!(self.sends_new(address, len), "old bytes were sent");
        self.registrar.made.len() - before
    }

    /// Sends a buffer that is not cached, and sees that it then is.
    #[track_caller]
    pub fn learn(&mut self, address: usize, len: usize) {
        assert_eq!([self.send(address, len), self.send(address, len)], [1, 0]);
    }
}
