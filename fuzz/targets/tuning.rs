//! The profile that `canele tune` writes.

#![no_main]

use canele::raw::Tuning;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    let tuning = match text.parse::<Tuning>() {
        Ok(tuning) => tuning,
        Err(cause) => return assert!(cause.starts_with("it") || cause.starts_with("line "), "{cause}"),
    };
    assert_eq!(tuning.to_string().parse().as_ref(), Ok(&tuning));
    // Or else `canele tune` would take it for somebody else's file.
    assert!(Tuning::is_meant_by(&text));
    for costs in tuning.links.values() {
        assert!((1..=1 << 30).contains(&costs.eager()));
        let slices = [0, 1 << 20, 1 << 40, isize::MAX as usize].map(|len| costs.slice(len));
        assert!(slices.is_sorted() && (1 << 10..=512 << 10).contains(&slices[0]) && slices[3] < 1 << 41);
    }
});
