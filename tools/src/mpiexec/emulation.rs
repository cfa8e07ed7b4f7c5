//! The variables that put a job on the emulated GPU, or on an emulated network.

use std::ffi::OsString;

use canele_base::Result;
use canele_launch::launcher::Plan;

use crate::emulator::{Face, Network};

/// Puts the emulator first among the places where libraries are looked for.
pub(super) fn gpu(plan: &mut Plan, face: Face) -> Result<()> {
    for program in &mut plan.programs {
        program.environment.extend(face.variables(program.variable("LD_LIBRARY_PATH"))?);
    }
    Ok(())
}

/// Puts the layer between the driver and its library. On one node, shared memory would take every message, so
/// the driver is also named, unless the user has chosen.
pub(super) fn network(plan: &mut Plan, network: &Network, is_one_node: bool) -> Result<()> {
    let layer = OsString::from(network.layer()?);
    for program in &mut plan.programs {
        let given = |name| program.variable(name).filter(|value| !value.is_empty());
        let mut added = vec![(network.setting, layer.clone())];
        added
            .extend(given(network.setting).filter(|real| *real != layer).map(|real| (network.beneath, real)));
        if is_one_node && given("NMAD_DRIVER").or(given("PADICO_NETSELECTOR_LIST")).is_none() {
            added.push(("NMAD_DRIVER", network.name.into()));
        }
        if is_one_node && network.name == "cxi" && given("FI_TCP_IFACE").is_none() {
            added.push(("FI_TCP_IFACE", "lo".into()));
        }
        program.environment.extend(added.into_iter().map(|(name, value)| (name.into(), value)));
    }
    Ok(())
}
