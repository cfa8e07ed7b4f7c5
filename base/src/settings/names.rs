//! What to say about a variable that is no setting, or a value that is no more.

/// The emulator and people's scripts have `CANELE_` variables too, so only a near miss is a mistake.
const NEAR_MISS: usize = 2;

/// The warning for `name`, which is not among `settings`, if it seems meant for us.
pub(super) fn warning(name: &str, settings: &[&str]) -> Option<String> {
    let tolerance = match name.split_once('_')?.0 {
        "NMAD" => usize::MAX,
        "CANELE" | "PADICO" | "PIOM" | "PUK" => NEAR_MISS,
        _ => return None,
    };
    let (distance, nearest) = nearest(name, settings);
    (distance <= tolerance)
        .then(|| format!("{name} is not a setting and is ignored; did you mean {nearest}?"))
}

/// The error for a `name` that a program sets, and that is not among `settings`.
pub(super) fn refusal(name: &str, settings: &[&str]) -> String {
    let (_, nearest) = nearest(name, settings);
    format!("{name} is not a setting; did you mean {nearest}?")
}

fn nearest<'a>(name: &str, settings: &[&'a str]) -> (usize, &'a str) {
    settings.iter().map(|&real| (strsim::osa_distance(name, real), real)).min().expect("there are some")
}

/// A clause that says so, if the setting `name` is given a driver or a strategy that NewMadeleine has deprecated.
pub(super) fn deprecation(name: &str, text: &str) -> Option<String> {
    let deprecated: &[_] = match name {
        "NMAD_DRIVER" | "PADICO_NETSELECTOR_LIST" => &["mx", "sisci", "cci", "dcfa", "qsnet"],
        "NMAD_STRATEGY" => &["split_all", "qos"],
        _ => return None,
    };
    let word = text.split(['+', ',', ':', '^', ' ']).find(|word| deprecated.contains(word))?;
    Some(format!(", since NewMadeleine has deprecated {word} and Canelé does not have it"))
}
