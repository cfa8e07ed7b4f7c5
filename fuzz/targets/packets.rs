//! The engine's records and letters. An input is a header of 13 bytes, and then the payload.

#![no_main]

use canele_transports::Header;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&[kind, a, b, c, d, ref wide @ ..], payload)) = input.split_first_chunk::<13>() else { return };
    let header = Header { kind, narrow: u32::from_le_bytes([a, b, c, d]), wide: u64::from_le_bytes(*wide) };
    canele::fuzzing::packet(header, payload);
});
