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

use canele_base::settings::{Driver, DriverChoice};
use canele_base::{Settings, politely, report};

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
    if opening.settings.driver.is_none() && !may_have_cxi(opening.settings) {
        return Err(io::Error::other("this machine has no Slingshot device"));
    }
    let opened =
        adapter::<Rdm>(Some("cxi"), opening).and_then(|cxi| fabric::open("cxi", "cxi", cxi, opening));
    opened.inspect_err(|cause| {
        // Nobody expects a job to run by TCP beside a card.
        let is_unasked = opening.settings.driver.is_none() && !opening.is_one_machine;
        if is_unasked && has_card() && opening.directory.lock().rank() == 0 {
            report(format_args!("rank 0: Slingshot is not used: {cause}"));
        }
    })
}

/// It is asked in every job on several machines, and libfabric can take long to load.
fn may_have_cxi(settings: &Settings) -> bool {
    settings.ofi_library != Settings::default().ofi_library || has_card()
}

fn has_card() -> bool {
    ["/sys/class/cxi", "/dev/cxi0"].iter().any(|path| Path::new(path).exists())
}

/// The names of the Slingshot cards, and how each is asked for.
pub(crate) fn networks(settings: &Settings) -> Vec<(String, DriverChoice)> {
    let list = || Some(offer::domains_of(Library::open(&settings.ofi_library).ok()?, "cxi"));
    let domains = may_have_cxi(settings).then(|| politely(list)).flatten().unwrap_or_default();
    domains
        .into_iter()
        .map(|name| (format!("CXI-{name}"), DriverChoice::from(Driver::Cxi).with("domain", name)))
        .collect()
}

fn adapter<W: Wiring>(provider: Option<&str>, opening: &Opening<'_>) -> io::Result<Endpoint<W>> {
    let choose = || offer::choose(Library::open(&opening.settings.ofi_library)?, W::KIND, provider, opening);
    let info = politely(choose)?;
    opening.display_card(info.domain_name());
    opening.locate_card(|| info.pci_address());
    let place = format!("provider {}, domain {}", info.provider(), info.domain_name());
    politely(|| Endpoint::open(info, opening)).map_err(|cause| io::Error::other(format!("{cause} ({place})")))
}
