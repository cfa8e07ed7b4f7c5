//! Where a buffer lives.

use std::fmt;

/// The kind of memory that holds a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemoryKind {
    /// Ordinary memory.
    Host,
    /// Host memory that a GPU driver has allocated or registered.
    Pinned,
    /// A GPU's memory, which the CPU must not touch.
    Device,
    /// Memory that the GPU driver migrates. It is copied through the driver.
    Managed,
    /// Blocks of several kinds, or of several devices, joined by absolute addresses.
    Mixed,
}

impl MemoryKind {
    /// Whether the CPU may copy these bytes itself.
    pub fn is_host(self) -> bool {
        matches!(self, Self::Host | Self::Pinned)
    }
}

impl fmt::Display for MemoryKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Host => "host",
            Self::Pinned => "pinned",
            Self::Device => "device",
            Self::Managed => "managed",
            Self::Mixed => "mixed memory",
        })
    }
}
