//! The reference page of settings and counters, made from their registries.

use canele_base::{Counter, Settings};

const SETTINGS: &str = "\
# Settings

`canele settings` prints this page.

Each setting is an environment variable, which `mpiexec -DNAME=VALUE` sets for one job. An empty value counts
as unset. A bad value stops the start, and a misspelt name gets a warning.

| Variable | Default | Values | Meaning |
| --- | --- | --- | --- |
";

const COUNTERS: &str = "
## Counters

At its end, each rank prints on standard error the counters that `PUK_PROFILE` selects:

    mpiexec -n 2 -DPUK_PROFILE='nm_route.*;nm_gpu.*' ./program

| Counter | Meaning |
| --- | --- |
";

/// The page, in Markdown.
pub(crate) fn page() -> String {
    let mut page = String::from(SETTINGS);
    for entry in Settings::default().entries() {
        page += &format!("| `{}` | {} | {} | {} |\n", entry.name, entry.value, entry.allowed, entry.meaning);
    }
    page += COUNTERS;
    for counter in Counter::ALL {
        page += &format!("| `{}` | {} |\n", counter.name(), counter.meaning());
    }
    page
}
