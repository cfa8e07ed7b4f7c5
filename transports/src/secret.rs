//! Values that no other process can foresee.

use std::io;

use bytemuck::Pod;
use rustix::rand::{GetRandomFlags, getrandom};

/// A `T` of the kernel's random bits.
pub(crate) fn draw<T: Pod>() -> io::Result<T> {
    const { assert!(size_of::<T>() <= 256, "the kernel may fill only a part of a longer one") };
    let mut value = T::zeroed();
    getrandom(bytemuck::bytes_of_mut(&mut value), GetRandomFlags::empty())?;
    Ok(value)
}
