//! How a message crosses a connection: in fragments that each fit a slot, be it of a ring or of a shared queue.
//!
//! A fragment is its bytes, padding, and a trailer. While one is on the wire the receiver copies out another.

use std::io;

use bytemuck::{Pod, Zeroable};

use super::fault;
use super::inbox::{Assembly, Inbox};

pub(super) const SLOT: usize = 16 << 10;
pub(super) const FRAGMENT: usize = SLOT - Trailer::SIZE;
/// No message is longer, which bounds what a damaged trailer can make us allocate.
const LONGEST: usize = 8 * FRAGMENT;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Trailer {
    /// Of the fragment's bytes, and of this trailer with 0 here.
    checksum: u32,
    /// The length of the whole message. With 0 there is none, and the trailer only brings credit.
    total: u32,
    len: u16,
    /// How many slots of its ring the source has ever emptied.
    pub emptied: u16,
    padding: u16,
    is_checked: u8,
    /// The last byte of a slot. It is never 0.
    flag: u8,
}

impl Trailer {
    pub const SIZE: usize = size_of::<Self>();

    pub fn new(bytes: &[u8], total: usize, emptied: u16, alignment: usize, is_checked: bool) -> Self {
        let padding = (padded(bytes.len(), alignment) - bytes.len() - Self::SIZE) as u16;
        let (total, len, is_checked) = (total as u32, bytes.len() as u16, u8::from(is_checked));
        let trailer = Self { checksum: 0, total, len, emptied, padding, is_checked, flag: 1 };
        if is_checked == 0 { trailer } else { Self { checksum: trailer.sum(bytes), ..trailer } }
    }

    fn sum(self, bytes: &[u8]) -> u32 {
        checksum([bytes, bytemuck::bytes_of(&Self { checksum: 0, ..self })])
    }

    /// The trailer that ends `slot`, and the bytes of its fragment.
    pub fn split(slot: &[u8]) -> io::Result<(Self, &[u8])> {
        let (rest, trailer) = slot.split_last_chunk::<{ Self::SIZE }>().ok_or_else(fault::malformed)?;
        let trailer: Self = bytemuck::pod_read_unaligned(trailer);
        let start = rest.len().checked_sub(usize::from(trailer.len) + usize::from(trailer.padding));
        let bytes = &rest[start.ok_or_else(fault::malformed)?..][..trailer.len.into()];
        if (trailer.is_checked, trailer.checksum) != (0, 0) && trailer.checksum != trailer.sum(bytes) {
            return Err(fault::mismatch());
        }
        Ok((trailer, bytes))
    }
}

/// How many bytes a fragment of `len` takes on the wire.
pub(super) fn padded(len: usize, alignment: usize) -> usize {
    (len + Trailer::SIZE).next_multiple_of(alignment)
}

pub(super) fn checksum<'a>(runs: impl IntoIterator<Item = &'a [u8]>) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    runs.into_iter().for_each(|run| hasher.update(run));
    hasher.finalize()
}

/// Joins the fragments of one channel from one peer, which come in order.
#[derive(Default)]
pub(super) struct Joiner(Option<(Assembly, usize)>);

impl Joiner {
    pub fn add(&mut self, trailer: Trailer, bytes: &[u8], inbox: &mut Inbox) -> io::Result<()> {
        let total = trailer.total as usize;
        match total {
            0 => return Ok(()),
            1..=LONGEST => {}
            _ => return Err(fault::malformed()),
        }
        let (mut assembly, at) = self.0.take().unwrap_or_else(|| (inbox.begin(total), 0));
        let end = at + bytes.len();
        if assembly.len() != total || end > total {
            return Err(fault::malformed());
        }
        assembly.write(at, bytes);
        if end == total {
            inbox.finish(assembly);
        } else {
            self.0 = Some((assembly, end));
        }
        Ok(())
    }
}
