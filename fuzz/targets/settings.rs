//! Every setting. An input is `=NAME=VALUE`, or else a byte that chooses a setting and then its value.

#![no_main]

use std::sync::LazyLock;

use canele_base::settings::{Entry, Form};
use canele_base::{Counters, Settings, matches};
use canele_fuzz::{assert_says, read_setting};

static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| Settings::default().entries());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // A longer one would only be slower.
    let Some((&choice, rest)) = input.split_first().filter(|_| input.len() <= 80) else { return };
    let text = String::from_utf8_lossy(rest);
    match text.split_once('=').filter(|_| choice == b'=') {
        Some((name, value)) => any_name(name, value),
        None => known_name(&ENTRIES[usize::from(choice) % ENTRIES.len()], &text),
    }
});

/// A name that is no setting changes nothing, and is refused to a program.
fn any_name(name: &str, value: &str) {
    if let Some(entry) = ENTRIES.iter().find(|entry| entry.name == name) {
        return known_name(entry, value);
    }
    let (settings, warnings) = Settings::parse([(name, value)]).expect("it is only warned of");
    assert_eq!(settings, Settings::default());
    warnings.iter().for_each(|warning| assert_says(warning, &[name, "did you mean"]));
    assert_says(&Settings::check(name, value).expect_err("it is no setting"), &[name, "did you mean"]);
}

/// A value has the form that the tool interface promises for it.
fn known_name(&Entry { name, form, .. }: &Entry, value: &str) {
    let Some(settings) = read_setting(name, value).filter(|read| *read != Settings::default()) else {
        return;
    };
    let shown = settings.entries().into_iter().find(|entry| entry.name == name).expect("it is listed").value;
    match form {
        Form::Number => assert!(shown.parse::<i32>().is_ok(), "{name}={shown}"),
        Form::Bytes => assert!(shown.parse::<u64>().is_ok(), "{name}={shown}"),
        Form::Choice(words) => assert!(words.contains(&&*shown), "{name}={shown}"),
        Form::Text => {}
    }
    if let Some(patterns) = &settings.profile {
        let wider = Counters::default().matching(&format!("{patterns};*")).count();
        assert!(Counters::default().matching(patterns).count() <= wider);
        assert!(matches(patterns, patterns));
    }
}
