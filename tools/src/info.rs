//! `canele info`: what this machine offers, and why the rest cannot be used.

use std::process::ExitCode;

use canele_base::{Result, Settings, Vendor, report};

use crate::{VERSION, print};

pub(crate) fn run() -> Result<ExitCode> {
    let (settings, warnings) = Settings::from_env()?;
    warnings.iter().for_each(report);

    let mut lines = vec![format!("Canelé {VERSION}"), "\nDrivers:".into()];
    for driver in canele::raw::survey_drivers(&settings) {
        let state = driver.problem.map_or("usable".into(), |problem| format!("unusable: {problem}"));
        lines.push(format!("  {:<9} {}: {state}", driver.name, driver.purpose));
    }
    lines.push("\nGPUs:".into());
    for vendor in Vendor::ALL {
        let found = canele_gpu::survey_of(vendor, &settings);
        let gpus = found.map_or_else(|why| format!("none: {why}"), |found| found.to_string());
        lines.push(format!("  {vendor:<9} {}", gpus.replace('\n', &format!("\n  {:<9} ", ""))));
    }
    print(lines.join("\n") + "\n")
}
