//! PMI's requests, its process mapping, and the pieces of its values.

#![no_main]

use canele_launch::fuzzing::{process_mapping, requests, value};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // The launcher reads them so too.
    let text = String::from_utf8_lossy(input);
    requests(&text);
    process_mapping(&text);
    value(&text);
});
