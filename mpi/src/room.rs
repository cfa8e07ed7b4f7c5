//! Buffers that are used again and again, at lengths that the system may refuse.

use bytemuck::Zeroable;
use canele::raw::zeroed;

use crate::Result;

/// Makes `room` that long. If it was empty, it then holds zeros; otherwise, anything.
pub(crate) fn fit<T: Zeroable + Copy>(room: &mut Vec<T>, len: usize) -> Result<()> {
    if len > room.capacity() {
        // Fresh pages cost nothing until they are touched.
        *room = zeroed(len)?;
    }
    room.resize(len, T::zeroed());
    Ok(())
}
