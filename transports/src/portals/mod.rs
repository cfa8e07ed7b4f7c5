//! The driver `portals4`, for BXI: the fabric link over Portals' puts.

mod endpoint;
mod installation;
mod puts;
mod seal;
mod shim;
mod slabs;
#[cfg(all(test, not(loom)))]
pub(crate) mod tests;

use std::path::Path;
use std::{fs, io};

use canele_base::settings::{Driver, DriverChoice};
use canele_base::{PciAddress, report};

use self::endpoint::Endpoint;
use self::installation::Installation;
use self::shim::Table;
use crate::fabric;
use crate::selector::{Opened, Opening};

/// Where the kernel lists the cards. `bxi1` is Portals' interface 1.
const CLASS: &str = "/sys/class/bxi";

pub(crate) fn open(opening: &Opening<'_>) -> io::Result<Opened> {
    let cards = cards();
    let is_named = opening.settings.driver.as_ref().is_some_and(|choice| choice.driver == Driver::Portals4);
    if cards.is_empty() && !is_named {
        return Err(io::Error::other(format!("this machine has no BXI card ({CLASS} lists none)")));
    }
    let (rank, size) = {
        let directory = opening.directory.lock();
        (directory.rank(), directory.size())
    };
    let endpoint = start(opening, &cards, size).inspect_err(|cause| {
        // Or else the job would go on over a slower network, and nobody would know.
        if !is_named && rank == 0 && size > 1 {
            report(format_args!("rank 0: this machine has a BXI card, but portals4 cannot be used: {cause}"));
        }
    })?;
    fabric::open("portals4", "portals4", endpoint, opening)
}

/// The name of each card, and how it is asked for.
pub(crate) fn networks() -> Vec<(String, DriverChoice)> {
    let describe = |card| ("BXI".into(), DriverChoice::from(Driver::Portals4).with("iface", card));
    cards().into_iter().map(describe).collect()
}

fn start(opening: &Opening<'_>, cards: &[u8], size: u32) -> io::Result<Endpoint> {
    let card = choose(opening, cards)?;
    // Left to itself, the library is taken to open the first.
    opening.locate_card(|| address(card.or(cards.first().copied())?));
    let installation = Installation::find(opening.settings)?;
    let shim = installation.shim(opening.settings)?;
    let table = Table::load(&installation.library, &shim)?;
    let mut endpoint = Endpoint::open(table, card, size, cards.is_empty())?;
    endpoint.rehearse().map_err(|cause| {
        let [library, header, shim] =
            [&installation.library, &installation.header, &shim].map(|path| path.display());
        io::Error::other(format!(
            "{cause}; if {header} is not the header of {library}, mend that and delete {shim}"
        ))
    })?;
    Ok(endpoint)
}

fn cards() -> Vec<u8> {
    let number = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_prefix("bxi")?.parse().ok();
    let mut cards: Vec<_> = fs::read_dir(CLASS).into_iter().flatten().flatten().filter_map(number).collect();
    cards.sort_unstable();
    cards
}

/// Where a card is plugged in.
fn address(card: u8) -> Option<PciAddress> {
    PciAddress::of_class_member(&Path::new(CLASS).join(format!("bxi{card}")))
}

/// The card that the attribute or the policy asks for. With none, the library chooses.
fn choose(opening: &Opening<'_>, cards: &[u8]) -> io::Result<Option<u8>> {
    let Some(text) = opening.attribute("iface") else {
        let card = opening.pick.among(cards.iter().copied().map(address)).map(|place| cards[place]);
        return Ok(card.inspect(|card| opening.display_card(&format!("bxi{card}"))));
    };
    let refusal = |_| io::Error::other(format!("iface={text} is not allowed; cards are numbered from 0"));
    text.parse().map(Some).map_err(refusal)
}
