//! The drivers over libfabric: `ofi`, `ofi_msg`, and `cxi` for Slingshot.
//!
//! A provider's answer decides how memory is registered and how large things may be. All of that is settled
//! here: the link above sees an [`Adapter`](crate::fabric::adapter::Adapter).

mod domain;
mod endpoint;
mod events;
#[cfg(all(test, not(loom)))]
mod layouts;
mod library;
mod memory;
mod msg;
mod object;
mod offer;
mod queue;
mod rdm;
#[allow(
    dead_code,
    non_camel_case_types,
    unsafe_op_in_unsafe_fn,
    clippy::all,
    clippy::undocumented_unsafe_blocks
)]
mod sys;
#[cfg(all(test, not(loom)))]
pub(crate) mod tests;

use std::io;
use std::path::Path;

use canele_base::Settings;

use self::endpoint::{Endpoint, Wiring};
use self::library::Library;
use self::msg::Msg;
use self::rdm::Rdm;
use crate::fabric;
use crate::selector::{Opened, Opening};

pub(crate) const ATTRIBUTES: &[&str] = &["provider", "domain", "mr_mode", "hmem"];

pub(crate) fn rdm(opening: &Opening<'_>) -> io::Result<Opened> {
    fabric::open("ofi", "ofi", adapter::<Rdm>(opening.attribute("provider"), opening)?, opening)
}

pub(crate) fn msg(opening: &Opening<'_>) -> io::Result<Opened> {
    fabric::open("ofi_msg", "ofi_msg", adapter::<Msg>(opening.attribute("provider"), opening)?, opening)
}

pub(crate) fn cxi(opening: &Opening<'_>) -> io::Result<Opened> {
    // It is tried in every job on several machines, and libfabric can take long to load.
    let Settings { driver, ofi_library, .. } = opening.settings;
    let is_asked_for = driver.is_some() || *ofi_library != Settings::default().ofi_library;
    if !is_asked_for && !["/sys/class/cxi", "/dev/cxi0"].iter().any(|path| Path::new(path).exists()) {
        return Err(io::Error::other("this machine has no Slingshot device"));
    }
    fabric::open("cxi", "cxi", adapter::<Rdm>(Some("cxi"), opening)?, opening)
}

fn adapter<W: Wiring>(provider: Option<&str>, opening: &Opening<'_>) -> io::Result<Endpoint<W>> {
    let library = Library::open(&opening.settings.ofi_library)?;
    let info = offer::choose(library, W::KIND, provider, opening)?;
    let place = format!("provider {}, domain {}", info.provider(), info.domain_name());
    Endpoint::open(info, opening).map_err(|cause| io::Error::other(format!("{cause} ({place})")))
}
