//! `padico-topo-print`: this machine's networks, under the names that `multirail` matches.

use std::process::ExitCode;

use canele_base::{Result, Settings, report};

use crate::print;

pub(crate) fn run() -> Result<ExitCode> {
    let (settings, warnings) = Settings::from_env()?;
    warnings.iter().for_each(report);

    let mut rows = vec![["NETWORK", "MULTIRAIL", "NMAD_DRIVER"].map(String::from)];
    for network in canele::raw::survey_networks(&settings) {
        rows.push([
            network.name,
            if network.is_rail { "yes" } else { "no" }.into(),
            network.choice.to_string(),
        ]);
    }
    let width = rows.iter().map(|[name, ..]| name.len()).max().unwrap_or(0);
    let lines = rows.iter().map(|[name, is_rail, choice]| format!("{name:width$}  {is_rail:9}  {choice}\n"));
    print(lines.collect::<String>())
}
