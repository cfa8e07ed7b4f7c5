//! The drivers `psm2`, for Omni-Path, and `psm`, for InfiniPath and True Scale.
//!
//! PSM2 kept PSM's calls with 64-bit tags, changing only their prefix. So both are driven through PSM2's
//! declarations, and differ by a [`Generation`].

mod context;
mod endpoint;
#[cfg(all(test, not(loom)))]
mod layouts;
mod library;
#[allow(dead_code, non_camel_case_types)]
mod sys;
mod units;

use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use canele_base::settings::{Driver, DriverChoice};
use canele_base::{PciAddress, Rank, politely};

use self::endpoint::Endpoint;
use self::library::Library;
use crate::selector::{Opened, Opening};
use crate::{Links, fabric};

/// What tells one of the two libraries from the other.
struct Generation {
    driver: Driver,
    /// The driver's name, which is also the prefix of the library's functions.
    name: &'static str,
    hardware: &'static str,
    /// What the library opens to reach the first card.
    device: &'static str,
    /// How the kernel's name for a card begins. Its unit follows.
    card: &'static str,
    soname: &'static str,
    /// The setting that names another library.
    setting: &'static str,
    /// The version of the interface that we were written for.
    version: [c_int; 2],
    /// The variable without which the library binds the process to a core of its choice.
    no_affinity: &'static str,
    /// A library starts once in the life of a process.
    library: OnceLock<Result<Library, String>>,
}

static PSM2: Generation = Generation {
    driver: Driver::Psm2,
    name: "psm2",
    hardware: "Omni-Path",
    device: "/dev/hfi1_0",
    card: "hfi1_",
    soname: "libpsm2.so.2",
    setting: "CANELE_PSM2_LIBRARY",
    version: [sys::PSM2_VERNO_MAJOR as _, sys::PSM2_VERNO_MINOR as _],
    no_affinity: "HFI_NO_CPUAFFINITY",
    library: OnceLock::new(),
};

static PSM: Generation = Generation {
    driver: Driver::Psm,
    name: "psm",
    hardware: "InfiniPath",
    device: "/dev/ipath",
    card: "qib",
    soname: "libpsm_infinipath.so.1",
    setting: "CANELE_PSM_LIBRARY",
    version: [1, 16],
    no_affinity: "IPATH_NO_CPUAFFINITY",
    library: OnceLock::new(),
};

pub(crate) fn psm2(opening: &Opening<'_>) -> io::Result<Opened> {
    PSM2.open(opening.settings.psm2_library.as_deref(), opening)
}

pub(crate) fn psm(opening: &Opening<'_>) -> io::Result<Opened> {
    PSM.open(opening.settings.psm_library.as_deref(), opening)
}

/// Connects now to those of this machine's ranks that these libraries lead to. They find each other by files, which
/// an exit handler removes, even in a child that the program has forked.
pub(crate) fn connect_within_machine(links: &mut Links, ranks: &[Rank]) -> canele_base::Result<()> {
    for &peer in ranks {
        let link = links.link(peer);
        if link.name(peer).split('+').any(|name| [PSM2.name, PSM.name].contains(&name)) {
            link.connect(peer)?;
        }
    }
    Ok(())
}

/// The names of the Omni-Path cards, and how each is asked for.
pub(crate) fn networks() -> Vec<(String, DriverChoice)> {
    let describe =
        |unit| (format!("PSM2-{}{unit}", PSM2.card), DriverChoice::from(Driver::Psm2).with("unit", unit));
    units::active(Path::new(units::CLASS), PSM2.card).into_iter().map(describe).collect()
}

impl Generation {
    fn open(&'static self, path: Option<&str>, opening: &Opening<'_>) -> io::Result<Opened> {
        let port = opening.attribute("port").map_or(Ok(0), port)?;
        let unit = units::choose(self.card, opening)?;
        opening.locate_card(|| {
            PciAddress::of_device("infiniband", &format!("{}{}", self.card, unit.unwrap_or(0)))
        });
        let is_named = opening.settings.driver.as_ref().is_some_and(|choice| choice.driver == self.driver);
        let absence = (!Path::new(self.device).exists())
            .then(|| format!("this machine has no {} card ({} is missing)", self.hardware, self.device));
        if let Some(absence) = absence.as_deref().filter(|_| !is_named && path.is_none()) {
            return Err(io::Error::other(absence));
        }
        // The library's own word for a missing card is "internal error".
        let explain = |cause: &str| match &absence {
            Some(absence) => io::Error::other(format!("{cause}; {absence}")),
            None => io::Error::other(cause),
        };
        // PSM takes six signals as it loads, to write backtraces in the working directory.
        let start = || politely(|| Library::start(self, path.unwrap_or(self.soname), opening));
        let library = self.library.get_or_init(start).as_ref().map_err(|cause| explain(cause))?;
        let patience = Duration::from_secs(opening.settings.tcp_timeout.0 as u64);
        let key = job_key(&opening.directory.lock().name());
        let endpoint = politely(|| Endpoint::open(library, key, unit, port, patience))
            .map_err(|cause| explain(&cause.to_string()))?;
        unit.inspect(|unit| opening.display_card(&format!("{}{unit}", self.card)));
        fabric::open(self.name, self.name, endpoint, opening)
    }
}

fn port(text: &str) -> io::Result<u8> {
    text.parse().map_err(|_| {
        io::Error::other(format!("port={text} is not allowed; ports are numbered from 1, and 0 means any"))
    })
}

/// The UUID by which the library tells jobs apart. Every rank needs it before it has an address to publish,
/// so it comes from what all know already. It is no secret: the link has its own.
fn job_key(job: &str) -> sys::psm2_uuid_t {
    let half = |which: u8| {
        let mut hasher = DefaultHasher::new();
        (which, job, rustix::process::getuid().as_raw()).hash(&mut hasher);
        u128::from(hasher.finish())
    };
    (half(0) << 64 | half(1)).to_le_bytes()
}
