//! Host memory for data on its way through a collective.

use canele_base::{Error, ErrorKind, Result};

use super::algorithm::SEGMENT;
use crate::buffer::{Address, Buffer};

/// The most that is kept from one call to the next. A segment of a reduction needs up to twice its own size.
const KEPT: usize = 2 * SEGMENT as usize;

/// Uninitialised bytes.
#[derive(Default)]
pub(super) struct Scratch(Vec<Line>);

/// Some processors copy many times slower to a place that is a few bytes out of step with the source.
#[repr(C, align(64))]
struct Line([u8; 64]);

impl Scratch {
    pub const ALIGNMENT: usize = align_of::<Line>();

    /// Room for `bytes`.
    ///
    /// # Safety
    /// The address serves only for so many bytes, and only until this is next used or dropped.
    #[inline(always)]
    pub unsafe fn reserve(&mut self, bytes: usize) -> Result<Address> {
        if bytes > self.len() {
            self.grow(bytes)?;
        }
        // SAFETY: the caller keeps within the vector's capacity, and within its life.
        Ok(unsafe { Address::new(self.0.as_mut_ptr().cast()) })
    }

    /// The first of so many `units`, of `unit` bytes each.
    ///
    /// # Safety
    /// As for [`reserve`](Self::reserve).
    #[inline(always)]
    pub unsafe fn units(&mut self, units: u64, unit: usize) -> Result<Buffer<'static>> {
        // SAFETY: the caller's promise.
        Ok(Buffer::bytes(unsafe { self.reserve(unit.saturating_mul(units as usize)) }?, unit))
    }

    /// Frees the memory if it is much.
    #[inline(always)]
    pub fn trim(&mut self) {
        if self.len() > KEPT {
            self.0 = Vec::new();
        }
    }

    #[inline(always)]
    fn len(&self) -> usize {
        self.0.capacity() * size_of::<Line>()
    }

    #[cold]
    fn grow(&mut self, bytes: usize) -> Result<()> {
        self.0 = Vec::new();
        self.0.try_reserve_exact(bytes.div_ceil(size_of::<Line>())).map_err(|_| {
            let message =
                format!("a collective cannot get {bytes} bytes of host memory; pass less data in each call");
            Error::new(ErrorKind::Resource, message)
        })
    }
}
