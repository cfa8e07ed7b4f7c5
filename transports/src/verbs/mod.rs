//! InfiniBand and RoCE, by the verbs.
//!
//! An [`Endpoint`] offers the fabric link three channels to each peer: reliable datagrams, a connection to the
//! peer's shared queue, and writes to a ring. The link restores the order of messages, so each may take any.

mod area;
mod channel;
mod connection;
mod datagram;
pub(crate) mod device;
mod endpoint;
mod fault;
mod fragment;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod inbox;
mod keys;
mod ladder;
mod library;
mod messages;
mod pair;
mod ring;
pub(crate) mod simulated;
mod slots;
#[cfg(all(test, not(loom)))]
mod tests;
mod transfers;
mod work;

use std::io;
use std::path::Path;
use std::sync::Arc;

use canele_base::settings::{Driver, DriverChoice};
use canele_base::{PciAddress, Result, Settings, report};
pub(crate) use endpoint::Endpoint;
use library::{Card, Wanted, shows_an_active_port};
pub(crate) use pair::Pair;

use crate::selector::{Opened, Opening};
use crate::{Links, fabric};

pub(crate) fn open(opening: &Opening<'_>) -> io::Result<Opened> {
    let Settings { driver, verbs_library, .. } = opening.settings;
    // It is tried in every job on several machines, and the library loads every provider.
    let is_named = driver.is_some() && opening.settings.allows(Driver::Ibverbs);
    let is_asked_for = is_named || *verbs_library != Settings::default().verbs_library;
    if !is_asked_for && !shows_an_active_port(Path::new("/sys/class/infiniband")) {
        return Err(io::Error::other("this machine has no InfiniBand or RoCE device with an active port"));
    }
    open_port(opening).inspect_err(|cause| {
        // Nobody expects a job to run by TCP beside a working card.
        if driver.is_none() && !opening.is_one_machine && opening.directory.lock().rank() == 0 {
            report(format_args!("rank 0: InfiniBand is not used: {cause}"));
        }
    })
}

fn open_port(opening: &Opening<'_>) -> io::Result<Opened> {
    let number = |name| {
        let refusal =
            |text| io::Error::other(format!("{name}={text} is not allowed; set it to a number under 256"));
        opening.attribute(name).map(|text| text.parse().map_err(|_| refusal(text))).transpose()
    };
    let wanted = Wanted {
        device: opening.attribute("ibv_device"),
        port: number("ibv_port")?,
        gid_index: number("ibv_gid_index")?,
        pick: opening.pick,
    };
    let card: Arc<dyn device::Device> = Arc::new(Card::open(wanted, opening.settings)?);
    opening.display_card(&card.traits().name);
    opening.locate_card(|| PciAddress::of_device("infiniband", &card.traits().name));
    let (rank, size, neighbours) = {
        let directory = opening.directory.lock();
        (directory.rank(), directory.size(), directory.local_ranks().len())
    };
    // A rank knows only its own node, and takes the others to be like it.
    let pair = Pair::choose(opening.settings, (size as usize).div_ceil(neighbours), card.traits().gigabits)?;
    let endpoint = Endpoint::new(card.clone(), rank, size, pair, opening.settings)?;
    if opening.settings.driver.is_none() {
        // Pools are pinned on first use, when it is too late to give way to another driver.
        area::Area::new(&card, keys::RESERVE, 1)?;
    }
    fabric::open(pair.name(), "ib", endpoint, opening)
}

/// The names of the active ports, the best first, and how each is asked for.
pub(crate) fn networks(settings: &Settings) -> Vec<(String, DriverChoice)> {
    let may_have_any = settings.verbs_library != Settings::default().verbs_library
        || shows_an_active_port(Path::new("/sys/class/infiniband"));
    let describe = |(device, port)| {
        let choice = DriverChoice::from(Driver::Ibverbs).with("ibv_device", &device).with("ibv_port", port);
        (format!("Infiniband-{device}-{port}"), choice)
    };
    let ports = if may_have_any { library::active_ports(&settings.verbs_library) } else { Vec::new() };
    ports.into_iter().map(describe).collect()
}

/// Under `NMAD_IBVERBS_LAZY_CONNECT=0`, begins a connection to each peer that InfiniBand leads to.
pub(crate) fn connect_unless_lazy(links: &mut Links, size: u32, settings: &Settings) -> Result<()> {
    for peer in if settings.ibverbs_lazy_connect { 0..0 } else { 0..size } {
        let link = links.link(peer);
        if link.name(peer).split('+').any(Pair::is_named) {
            link.connect(peer)?;
        }
    }
    Ok(())
}
