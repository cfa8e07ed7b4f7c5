//! One link for every network library that carries messages between posted buffers.

#[expect(dead_code, reason = "no driver uses it yet")]
mod adapter;
