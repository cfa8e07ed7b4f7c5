//! What to say about a variable that is no setting.

/// NewMadeleine's variables for features that Canelé does not have.
const WITHOUT_FEATURE: &[&str] = &["NMAD_PWSEND_TIMEOUT"];

/// The emulator and people's scripts have `CANELE_` variables too, so only a near miss is a mistake.
const NEAR_MISS: usize = 2;

/// The warning for `name`, which is not among `settings`, if it seems meant for us.
pub(super) fn warning(name: &str, settings: &[&str]) -> Option<String> {
    if WITHOUT_FEATURE.contains(&name) {
        return Some(format!("{name} is ignored: this version does not have the feature that it controls"));
    }
    let tolerance = match name.split_once('_')?.0 {
        "NMAD" => usize::MAX,
        "CANELE" | "PADICO" | "PIOM" | "PUK" => NEAR_MISS,
        _ => return None,
    };
    let candidates = settings.iter().chain(WITHOUT_FEATURE);
    let (distance, nearest) = candidates.map(|real| (strsim::osa_distance(name, real), real)).min()?;
    (distance <= tolerance)
        .then(|| format!("{name} is not a setting and is ignored; did you mean {nearest}?"))
}
