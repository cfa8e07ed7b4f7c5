//! What the targets share. No target resolves a name, opens a file or a connection, or starts a process.

use std::fmt::Display;

use canele_base::{Error, ErrorKind, Settings};

/// Cuts `bytes` into parts, each of which follows a byte with its length.
pub fn parts(mut bytes: &[u8]) -> Vec<&[u8]> {
    let part = || {
        let len = usize::from(*bytes.split_off_first()?);
        bytes.split_off(..len.min(bytes.len()))
    };
    std::iter::from_fn(part).collect()
}

/// The message of a refusal has these words, which name its cause or its cure.
#[track_caller]
pub fn assert_says(refusal: &impl Display, words: &[&str]) {
    let message = refusal.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "`{message}` lacks some of {words:?}");
}

/// The settings with one variable set. A refusal must quote it and give a cure, and what is shown of an accepted
/// value must mean the same.
pub fn read_setting(name: &str, value: &str) -> Option<Settings> {
    let read = |value: &str| Settings::parse([(name, value)]).map(|(settings, _)| settings);
    let refused = |error: &Error| {
        assert_eq!(error.kind(), ErrorKind::Setting);
        assert_says(error, &[&format!("{name}={}", value.trim()), "; set it to "]);
    };
    let settings = read(value).inspect_err(refused).ok()?;
    if settings != Settings::default() {
        let entry = settings.entries().into_iter().find(|entry| entry.name == name);
        assert_eq!(read(&entry.expect("it is a setting").value).as_ref(), Ok(&settings), "{name}={value}");
    }
    Some(settings)
}
