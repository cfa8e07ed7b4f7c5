//! Says what we need of a provider and what we can put up with, and chooses among the answers.

use std::ffi::c_int;
use std::io;

use canele_base::Devices;

use super::library::{Info, Library};
use super::sys::*;
use crate::selector::{Opening, Pick};

/// The ways of registering memory that we follow. A provider that needs another, such as raw keys, is not
/// offered.
const MR_MODES: u64 = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_HMEM;

/// `FI_SHARED_CONTEXT`, which bindgen cannot evaluate.
pub(super) const SHARED_CONTEXT: usize = usize::MAX;

/// The endpoint of `kind` to open. It takes device memory if that is wanted and its provider can.
pub(super) fn choose(
    library: Library,
    kind: fi_ep_type,
    provider: Option<&str>,
    opening: &Opening<'_>,
) -> io::Result<Info> {
    let is_basic = is_set(opening, "mr_mode", "basic")?;
    let wants_devices = !is_set(opening, "hmem", "off")? && opening.devices != Devices::Off;
    let reach = if opening.is_one_machine { 0 } else { FI_LOCAL_COMM | FI_REMOTE_COMM };
    let ask = |caps| library.offers(&hints(library, kind, caps | reach, provider, is_basic));
    let mut caps = FI_RMA | if kind == FI_EP_RDM { FI_TAGGED } else { FI_MSG };
    let mut offers = ask(caps)?;
    // With tags, long messages need no RMA.
    if offers.is_empty() && kind == FI_EP_RDM {
        caps = FI_TAGGED;
        offers = ask(caps)?;
    }
    if offers.is_empty() {
        return Err(nothing_offered(kind, provider, opening));
    }
    let chosen = offers.swap_remove(best(&offers, opening)?);
    // Device memory is asked for last, so that it never decides which network is used.
    if !wants_devices {
        return Ok(chosen);
    }
    let is_same = |offer: &Info| {
        (offer.provider(), offer.domain_name(), offer.addr_format)
            == (chosen.provider(), chosen.domain_name(), chosen.addr_format)
    };
    Ok(ask(caps | FI_HMEM).unwrap_or_default().into_iter().find(is_same).unwrap_or(chosen))
}

/// Whether an attribute that has only one value is given.
fn is_set(opening: &Opening<'_>, name: &str, only: &str) -> io::Result<bool> {
    match opening.attribute(name) {
        Some(value) if value != only => {
            Err(io::Error::other(format!("{name}={value} is not known; it may be {only}")))
        }
        value => Ok(value.is_some()),
    }
}

/// The names of a provider's domains.
pub(super) fn domains_of(library: Library, provider: &str) -> Vec<String> {
    let offers = library.offers(&hints(library, FI_EP_RDM, FI_TAGGED, Some(provider), false));
    domains(offers.unwrap_or_default().iter()).into_iter().map(String::from).collect()
}

fn hints(library: Library, kind: fi_ep_type, caps: u64, provider: Option<&str>, is_basic: bool) -> Info {
    let mut hints = library.hints();
    hints.ask(caps, FI_CONTEXT | FI_CONTEXT2);
    provider.inspect(|name| hints.ask_provider(name));
    hints.endpoint_mut().type_ = kind;
    // Without this, cxi also offers a protocol that cannot inject.
    (hints.tx_mut().msg_order, hints.rx_mut().msg_order) = (FI_ORDER_SAS, FI_ORDER_SAS);
    let mut mr_mode = MR_MODES;
    if kind == FI_EP_RDM {
        mr_mode |= FI_MR_ENDPOINT;
    } else {
        hints.endpoint_mut().rx_ctx_cnt = SHARED_CONTEXT;
    }
    let domain = hints.domain_mut();
    domain.mr_mode = if is_basic { FI_MR_BASIC as c_int } else { mr_mode as c_int };
    (domain.threading, domain.resource_mgmt) = (FI_THREAD_DOMAIN, FI_RM_ENABLED);
    hints
}

/// The place of the offer to take.
fn best(offers: &[Info], opening: &Opening<'_>) -> io::Result<usize> {
    let on = |domain: &str| offers.iter().position(|offer| offer.domain_name() == domain);
    if let Some(domain) = opening.attribute("domain") {
        return on(domain).ok_or_else(|| {
            let known = domains(offers.iter()).join(", ");
            io::Error::other(format!("libfabric offers no domain {domain}; it has {known}"))
        });
    }
    let first = &offers[0];
    let of_provider = || offers.iter().filter(|offer| offer.provider() == first.provider());
    let place_of = |domain: &str| {
        offers.iter().position(|offer| (offer.provider(), offer.domain_name()) == (first.provider(), domain))
    };
    let domains = if first.provider() == "cxi" {
        // Each NIC is a domain, and all are on one network.
        domains(of_provider())
    } else if let Some(loopback) = place_of("lo").filter(|_| opening.is_one_machine) {
        return Ok(loopback);
    } else if matches!(opening.pick, Pick::Near(..)) && first.pci_address().is_some() {
        let is_like = |offer: &&Info| {
            offer.pci_address().is_some()
                && (offer.fabric_name(), offer.addr_format, offer.endpoint().protocol)
                    == (first.fabric_name(), first.addr_format, first.endpoint().protocol)
        };
        domains(of_provider().filter(is_like))
    } else {
        return Ok(0);
    };
    let places: Vec<_> = domains.into_iter().filter_map(place_of).collect();
    let cards = places.iter().map(|&place| offers[place].pci_address());
    Ok(opening.pick.among(cards).map_or(0, |card| places[card]))
}

fn domains<'a>(offers: impl Iterator<Item = &'a Info>) -> Vec<&'a str> {
    let mut names: Vec<_> = offers.map(Info::domain_name).collect();
    names.sort_unstable();
    names.dedup();
    names
}

fn nothing_offered(kind: fi_ep_type, provider: Option<&str>, opening: &Opening<'_>) -> io::Error {
    let what = if kind == FI_EP_RDM { "tagged RDM endpoint" } else { "MSG endpoint with shared receives" };
    let whose = provider.map(|name| format!(" of the provider {name}")).unwrap_or_default();
    let reach = if opening.is_one_machine { "" } else { " that joins machines" };
    let filter =
        std::env::var("FI_PROVIDER").map(|list| format!(" under FI_PROVIDER={list}")).unwrap_or_default();
    io::Error::other(format!("libfabric offers no {what}{whose}{reach}{filter}; fi_info lists what it has"))
}
