//! What the drivers wrap around packets, and the records that they publish. An input's first byte says which.

#![no_main]

use std::sync::LazyLock;

use canele_fuzz::parts;
use canele_transports::fuzzing::*;

/// It is longer than any frame, and no two of its neighbouring bytes are alike.
static FILLER: LazyLock<Vec<u8>> = LazyLock::new(|| (0..1 << 21).map(|at| (at % 251) as u8).collect());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match input {
        [b's', rest @ ..] => socket_stream(&writes(rest)),
        [b'f', rest @ ..] => fabric_message(rest),
        [b'v', rest @ ..] => verbs_slots(&parts(rest)),
        [b'd', rest @ ..] => verbs_datagrams(&parts(rest)),
        [b'p', rest @ ..] => rails_plan(rest),
        [b'r', rest @ ..] => {
            let text = String::from_utf8_lossy(rest);
            socket_record(&text);
            fabric_record(&text);
        }
        _ => {}
    }
});

/// A part of three bytes stands for a write of that length, up to 4 MiB in all, so that a short input has long frames.
fn writes(input: &[u8]) -> Vec<&[u8]> {
    let mut left = 4 << 20;
    let mut writes = parts(input);
    for write in &mut writes {
        if let [a, b, c] = **write {
            let len = (u32::from_le_bytes([a, b, c, 0]) as usize % FILLER.len()).min(left);
            (*write, left) = (&FILLER[..len], left - len);
        }
    }
    writes
}
