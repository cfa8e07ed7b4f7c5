//! The blocks of one direction of a link. The sender's are copied into the receiver's, which have the same numbers.

use std::io::{self, ErrorKind::OutOfMemory};

use memmap2::{MmapOptions, MmapRaw};

use super::frame::LIMITS;
use crate::{Block, Span};

/// Enough for the faces of a box, which then share their launches.
pub(super) const COUNT: usize = 6;

/// They are mapped on first use.
#[derive(Default)]
pub(super) struct Blocks(Option<MmapRaw>);

impl Blocks {
    pub fn is_mapped(&self) -> bool {
        self.0.is_some()
    }

    /// Fails, as [`OutOfMemory`], if they cannot be mapped.
    pub fn get(&mut self, number: u8) -> io::Result<Block> {
        if self.0.is_none() {
            let pages = MmapOptions::new().len(COUNT * LIMITS.block).map_anon();
            self.0 = Some(pages.map_err(|cause| io::Error::new(OutOfMemory, cause))?.into());
        }
        Ok(self.find(number))
    }

    /// A block that has been used.
    pub fn find(&self, number: u8) -> Block {
        assert!(usize::from(number) < COUNT);
        let pages = self.0.as_ref().expect("a block is filled before it is named");
        let first = pages.as_mut_ptr().wrapping_add(usize::from(number) * LIMITS.block);
        Block { number, memory: Span::new(first, LIMITS.block), area: Span::new(pages.as_ptr(), pages.len()) }
    }
}
