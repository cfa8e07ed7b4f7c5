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

/// Whose GPUs, by the interface through which programs use them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    /// NVIDIA's.
    Cuda,
    /// AMD's.
    Hip,
}

impl Vendor {
    /// Each of them.
    pub const ALL: [Self; 2] = [Self::Cuda, Self::Hip];

    /// What the vendor calls the library that Canelé uses.
    pub fn library(self) -> &'static str {
        match self {
            Self::Cuda => "CUDA driver",
            Self::Hip => "HIP runtime",
        }
    }
}

impl fmt::Display for Vendor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Cuda => "CUDA",
            Self::Hip => "HIP",
        })
    }
}

/// A run of bytes that a network is to read or write, and what it must know to register them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// Its first byte.
    pub address: usize,
    /// Its length.
    pub len: usize,
    /// What it lies in.
    pub backing: Backing,
}

impl Region {
    /// Whether the CPU must not touch it.
    pub fn is_on_device(self) -> bool {
        matches!(self.backing, Backing::Device { .. })
    }

    /// The bytes in all of `regions`.
    pub fn total(regions: &[Self]) -> usize {
        regions.iter().map(|region| region.len).sum()
    }
}

/// The memory around a [`Region`], which decides how long a registration may be kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
    /// The program's host memory, which may be unmapped as soon as the transfer has ended.
    Host,
    /// Host memory of Canelé's own, which stays mapped until the links are closed.
    Pool {
        /// Its first byte.
        start: usize,
        /// Its length.
        len: usize,
    },
    /// One allocation on a device, all of it mapped. It is never managed memory.
    Device {
        /// Its first byte.
        start: usize,
        /// Its length.
        len: usize,
        /// A number that no other allocation of this process has or will have, even at the same address.
        id: u64,
        /// The ordinal of its device.
        device: i32,
        /// Whose device that is.
        vendor: Vendor,
    },
}

/// What the program has done with GPUs by the time that the networks open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Devices {
    /// GPU support is off: no buffer will be on a device.
    Off,
    /// It is on, but this thread has no context yet.
    Unchosen,
    /// It is on, and this thread has a current context.
    Chosen,
}
