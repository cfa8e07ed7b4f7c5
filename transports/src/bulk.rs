//! What a driver may offer for large ranges.

use bytemuck::{Pod, Zeroable};
use canele_base::Rank;

/// A run of bytes in some process. It is laid out as an `iovec`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Span {
    /// Its first byte.
    pub address: usize,
    /// Its length.
    pub len: usize,
}

impl Span {
    /// The `len` bytes at `start`.
    pub fn new(start: *const u8, len: usize) -> Self {
        Self { address: start.expose_provenance(), len }
    }

    /// Its first byte, if it is in this process.
    pub fn start(self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address)
    }
}

/// Which way the bytes go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the peer's memory to ours.
    Pull,
    /// From our memory to the peer's.
    Push,
}

/// The driver cannot copy this range, which must then go in packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refused;

/// Copies between the host memory of two processes, with no buffer between them.
pub trait Bulk: Send {
    /// The name by which people know it.
    fn name(&self) -> &'static str;

    /// The most spans that either side of a copy may have.
    fn span_limit(&self) -> usize;

    /// Whether copies with `peer` may work. It turns false once they are known not to.
    fn reaches(&self, peer: Rank) -> bool;

    /// Finds out whether they do, if that is not yet known. A packet must have come from `peer`.
    fn try_to_reach(&mut self, peer: Rank) -> bool {
        self.reaches(peer)
    }

    /// Copies a prefix, never empty, of the shorter side, and returns its length.
    ///
    /// # Safety
    /// `local` must be valid for the copy here, and `remote` must be lent for it by `peer`.
    unsafe fn copy(
        &mut self,
        peer: Rank,
        direction: Direction,
        local: &[Span],
        remote: &[Span],
    ) -> Result<usize, Refused>;
}
