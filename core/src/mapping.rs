//! Zeroed pages for a program's data, which are this process's own or shared with others of its machine.

use std::fs::File;
use std::io;
use std::sync::atomic::AtomicU32;

use memmap2::{MmapMut, MmapRaw};

use crate::buffer::Address;

/// Some atomic words for the library, then the data. It is unmapped when dropped.
pub struct Mapping {
    pages: MmapRaw,
    words: usize,
}

impl Mapping {
    /// The data begins at a multiple of this.
    pub const ALIGNMENT: usize = 4096;

    /// The bytes that hold so many words and so much data.
    pub fn size_for(words: usize, data: usize) -> usize {
        Self::head(words).saturating_add(data)
    }

    /// This process's own pages, with no words.
    pub fn private(data: usize) -> io::Result<Self> {
        Ok(Self { pages: MmapMut::map_anon(data)?.into(), words: 0 })
    }

    /// All of a file, for which every process gives the same number of words.
    pub fn shared(file: &File, words: usize) -> io::Result<Self> {
        let pages = MmapRaw::map_raw(file)?;
        assert!(pages.len() >= Self::head(words));
        Ok(Self { pages, words })
    }

    /// The words, which begin a page.
    #[inline]
    pub fn words(&self) -> &[AtomicU32] {
        // SAFETY: they are mapped and aligned, lie before the data, and are only atomics to every process.
        unsafe { std::slice::from_raw_parts(self.pages.as_ptr().cast(), self.words) }
    }

    /// The data. Its owner keeps the mapping until every operation on that has ended.
    pub fn data(&self) -> Address {
        // SAFETY: the pages are readable and writable for as long as the owner keeps them.
        unsafe { Address::new(self.pages.as_mut_ptr().wrapping_add(Self::head(self.words))) }
    }

    fn head(words: usize) -> usize {
        (words * size_of::<AtomicU32>()).next_multiple_of(Self::ALIGNMENT)
    }
}
