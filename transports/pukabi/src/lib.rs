//! The library that the policy `pukabi` needs in `LD_PRELOAD`. It is C, and this crate carries it built.
//!
//! Internal to Canelé: programs use the crate `canele`.

/// Its file's name.
pub const NAME: &str = "libcanele-pukabi.so";

/// Its file's contents.
pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libcanele-pukabi.so"));
