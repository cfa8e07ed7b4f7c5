//! What goes over a connection: a greeting, and then frames. Words are little-endian.

use crate::{Header, Limits};

pub(super) const LIMITS: Limits = Limits { short: 48, packet: 1 << 20, block: 512 << 10, is_network: true };

/// The bytes of the block whose number is in `narrow`.
pub(super) const BLOCK: u8 = 128;
/// The block whose number is in `narrow` may be used again.
pub(super) const RELEASE: u8 = 129;
/// The sender has left the job in good order.
pub(super) const FAREWELL: u8 = 130;
/// Bytes that mean nothing.
pub(super) const PADDING: u8 = 131;

/// The kernel copies up to twice as fast between addresses that are equal modulo this, so long payloads keep
/// their place within a line from one end to the other.
pub(super) const LINE: usize = 64;

/// A frame, or nothing, whose length is `len` modulo [`LINE`]; and that length.
pub(super) fn padding(len: usize) -> ([u8; LINE + Frame::SIZE], usize) {
    let mut bytes = [0; LINE + Frame::SIZE];
    let payload = len.wrapping_sub(Frame::SIZE) % LINE;
    bytes[..Frame::SIZE].copy_from_slice(&Frame::own(PADDING, 0, payload).encode());
    (bytes, if len.is_multiple_of(LINE) { 0 } else { Frame::SIZE + payload })
}

/// What precedes a payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Frame {
    pub header: Header,
    pub len: usize,
}

impl Frame {
    pub const SIZE: usize = 16;

    /// One of the link's own.
    pub fn own(kind: u8, block: u8, len: usize) -> Self {
        Self { header: Header { kind, narrow: block.into(), wide: 0 }, len }
    }

    pub fn encode(self) -> [u8; Self::SIZE] {
        let Header { kind, narrow, wide } = self.header;
        let word = u128::from(kind) | (self.len as u128) << 8 | u128::from(narrow) << 32;
        (word | u128::from(wide) << 64).to_le_bytes()
    }

    /// `None` if no link would send it.
    pub fn decode(bytes: [u8; Self::SIZE]) -> Option<Self> {
        let word = u128::from_le_bytes(bytes);
        let header = Header { kind: word as u8, narrow: (word >> 32) as u32, wide: (word >> 64) as u64 };
        let (len, is_block) = ((word as u32 >> 8) as usize, (header.narrow as usize) < super::blocks::COUNT);
        let is_sound = match header.kind {
            ..BLOCK => len <= LIMITS.packet,
            BLOCK => is_block && len <= LIMITS.block,
            RELEASE | FAREWELL => is_block && len == 0,
            PADDING => len < LINE,
            _ => false,
        };
        is_sound.then_some(Self { header, len })
    }
}

/// The first bytes in each direction of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Greeting {
    /// Shows that the sender has read the directory. As one number, it is compared in constant time.
    pub secret: u128,
    pub rank: u32,
    /// How many bytes of frames the sender has written to an earlier connection.
    pub offset: u64,
}

impl Greeting {
    pub const SIZE: usize = 32;

    pub fn encode(self) -> [u8; Self::SIZE] {
        let rest = u128::from(self.rank) | u128::from(self.offset) << 64;
        bytemuck::cast([self.secret, rest].map(u128::to_le_bytes))
    }

    pub fn decode(bytes: [u8; Self::SIZE]) -> Self {
        let [secret, rest] = bytemuck::cast::<_, [[u8; 16]; 2]>(bytes).map(u128::from_le_bytes);
        Self { secret, rank: rest as u32, offset: (rest >> 64) as u64 }
    }
}
