//! The density plan: whether a message's blocks go as they lie, or are packed first.

use std::fmt;

use crate::Layout;

/// The settings that the plan follows, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thresholds {
    /// `NMAD_DATA_LARGE_THRESHOLD`: the least that a piece of a divided iovec message may hold.
    pub large: usize,
    /// `NMAD_DATA_IOV_THRESHOLD`: the least mean block size that goes by iovec.
    pub iov: usize,
    /// `NMAD_DATA_COPY_BLOCKSIZE`: the most that is packed at a time; 0 for no limit.
    pub copy_block: usize,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self { large: 4096, iov: 512, copy_block: 4 << 20 }
    }
}

/// How a message's bytes reach a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// They are one run.
    Contiguous {
        /// Where the run begins.
        offset: isize,
    },
    /// The blocks go as they lie.
    Iovec {
        /// The pieces that the link's iov limit divides the message into.
        chunks: usize,
    },
    /// They are packed.
    Copy {
        /// The most to pack at a time. Never 0, nor more than the message.
        block: usize,
    },
}

/// A method, and the facts that chose it. It displays as the explanation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    /// What to do.
    pub method: Method,
    /// The runs in the message.
    pub blocks: usize,
    /// Their mean size in bytes, rounded down.
    pub mean_block: usize,
    thresholds: Thresholds,
    iov_limit: usize,
}

impl Plan {
    /// Plans `count` elements of `layout` for a link that takes `iov_limit` blocks at a time; 0 if it
    /// cannot send blocks as they lie.
    #[inline]
    pub fn new(layout: &Layout, count: usize, thresholds: &Thresholds, iov_limit: usize) -> Self {
        let (len, blocks) = (layout.size().saturating_mul(count), layout.blocks(count));
        let mean_block = len / blocks.max(1);
        let large_pieces = blocks <= iov_limit || mean_block.saturating_mul(iov_limit) >= thresholds.large;
        let method = match layout.contiguous(count) {
            Some(offset) => Method::Contiguous { offset },
            None if iov_limit > 0 && mean_block >= thresholds.iov && large_pieces => {
                Method::Iovec { chunks: blocks.div_ceil(iov_limit) }
            }
            None if thresholds.copy_block == 0 => Method::Copy { block: len },
            None => Method::Copy { block: thresholds.copy_block.min(len) },
        };
        Self { method, blocks, mean_block, thresholds: *thresholds, iov_limit }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { method, blocks, mean_block, thresholds: Thresholds { large, iov, .. }, iov_limit } = *self;
        if let Method::Contiguous { .. } = method {
            return f.write_str("contiguous");
        }
        write!(f, "{blocks} blocks of {mean_block} B, ")?;
        match method {
            Method::Iovec { .. } => write!(f, "at least {iov}"),
            _ if mean_block < iov => write!(f, "under {iov}"),
            _ if iov_limit == 0 => f.write_str("on a link without iovecs"),
            _ => write!(f, "{iov_limit} at a time, under {large} B a piece"),
        }
    }
}
