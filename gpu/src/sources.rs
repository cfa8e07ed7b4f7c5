//! The files of `kernels/`. Each stands alone, and is loaded as a module of its own.

use std::ffi::CStr;

/// One of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Packing,
    Reducing,
}

impl Source {
    #[cfg(test)]
    pub const ALL: [Self; 2] = [Self::Packing, Self::Reducing];

    /// What hipRTC compiles.
    pub fn text(self) -> &'static CStr {
        let text = match self {
            Self::Packing => concat!(include_str!("../kernels/kernels.c"), "\0"),
            Self::Reducing => concat!(include_str!("../kernels/reductions.c"), "\0"),
        };
        CStr::from_bytes_with_nul(text.as_bytes()).expect("it has one NUL")
    }

    /// What `ci/ptx` compiles it to, and then a NUL.
    pub fn ptx(self) -> &'static str {
        match self {
            Self::Packing => concat!(include_str!("../kernels/kernels.ptx"), "\0"),
            Self::Reducing => concat!(include_str!("../kernels/reductions.ptx"), "\0"),
        }
    }
}
