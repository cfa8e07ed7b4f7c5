//! Which networks are a job's rails. Each is then opened as if it were the only one.

use std::sync::Arc;

use canele_base::settings::{Driver, DriverChoice};
use canele_base::{Directory, Error, ErrorKind, Rank, Result, Settings, report};
use parking_lot::Mutex;

use super::cards::{self, Pick};
use super::{NETWORKS, Opening, SharedDirectory, open_networks};
use crate::Link;
use crate::rails::Rails;

/// The rails that `NMAD_DRIVER` names or that `multirail` finds. There are none, or several.
pub(super) fn choose(opening: &Opening<'_>) -> Result<Vec<DriverChoice>> {
    let settings = opening.settings;
    let needs_network = !opening.is_one_machine || !settings.shares_memory();
    match &settings.driver {
        Some(choice) if choice.later_rails.is_empty() => Ok(Vec::new()),
        Some(choice) => choice.rails().map(|rail| check(rail, choice)).collect(),
        None if needs_network && settings.netselector.has_multirail() => find(opening),
        None => Ok(Vec::new()),
    }
}

fn check(rail: DriverChoice, all: &DriverChoice) -> Result<DriverChoice> {
    let why = match rail.driver {
        Driver::Control => "goes through mpiexec",
        driver if NETWORKS.iter().any(|each| each.driver == driver.network()) => return Ok(rail),
        _ => "is no network",
    };
    let cure = "name only networks, or unset it and set PADICO_NETSELECTOR_LIST=multirail,defaults";
    let message = format!("NMAD_DRIVER={all}: {} {why}, so it cannot be a rail; {cure}", rail.driver);
    Err(Error::new(ErrorKind::Setting, message))
}

/// The networks that match the patterns: of each driver, as many as every rank has. It passes two fences.
fn find(opening: &Opening<'_>) -> Result<Vec<DriverChoice>> {
    let found = cards::list(opening).into_iter().filter(|each| each.is_rail);
    let found: Vec<_> = found.map(|each| each.choice).collect();
    let of = |driver| found.iter().filter(move |each| each.driver == driver);
    let own: Vec<_> = NETWORKS.iter().map(|each| of(each.driver).count()).collect();

    let mut directory = opening.directory.lock();
    let common = least_counts(&mut *directory, &own)?;
    let rails = NETWORKS.iter().zip(&common).flat_map(|(each, &count)| of(each.driver).take(count));
    let rails: Vec<_> = rails.cloned().collect();
    if directory.rank() == 0 && directory.size() > 1 && (rails.len() < 2 || common != own) {
        let (count, patterns) = (rails.len().max(1), opening.settings.multirail_networks.join(","));
        report(format_args!(
            "rank 0: multirail uses only {count} network, since no more match {patterns} on every machine; \
             see padico-topo-print, and set PADICO_NETSELECTOR_MULTIRAIL_NETWORKS"
        ));
    }
    Ok(if rails.len() > 1 { rails } else { Vec::new() })
}

/// The least of each count over all ranks. Rank 0 works it out, so the job's lookups grow only with its size.
fn least_counts(directory: &mut dyn Directory, own: &[usize]) -> Result<Vec<usize>> {
    let encode = |counts: &[usize]| counts.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
    let decode =
        |text: String| text.split(',').map(|count| count.parse().unwrap_or(0)).collect::<Vec<usize>>();
    directory.publish("cards", &encode(own))?;
    directory.fence()?;
    if directory.rank() == 0 {
        let mut least = own.to_vec();
        for rank in 1..directory.size() {
            let theirs = decode(directory.lookup(rank, "cards")?);
            least.iter_mut().zip(theirs).for_each(|(least, theirs)| *least = theirs.min(*least));
        }
        directory.publish("rails", &encode(&least))?;
    }
    directory.fence()?;
    directory.lookup(0, "rails").map(decode)
}

/// Opens every rail, and joins them. A process that is alone only checks that it can.
pub(super) fn open(opening: &Opening<'_>, rails: &[DriverChoice]) -> Result<Option<Box<dyn Link>>> {
    let mut links = Vec::new();
    for (place, rail) in rails.iter().enumerate() {
        let alike = |rails: &[DriverChoice]| {
            rails.iter().filter(|each| each.driver.network() == rail.driver.network()).count()
        };
        let pick = if alike(rails) > 1 { Pick::Rail(alike(&rails[..place])) } else { opening.pick };
        let settings = &Settings { driver: Some(rail.clone()), ..opening.settings.clone() };
        let directory = &Shelf::of(opening.directory, place);
        let name = |error: Error| Error::new(error.kind(), format!("rail {} ({rail}): {error}", place + 1));
        links.extend(open_networks(&Opening { directory, settings, pick, ..*opening }).map_err(name)?);
    }
    Ok((!links.is_empty()).then(|| Box::new(Rails::new(links, opening.settings)) as _))
}

/// A link that has only packets becomes a lone rail, which makes long transfers of them.
pub(super) fn complete(link: Box<dyn Link>, settings: &Settings) -> Box<dyn Link> {
    if link.has_only_packets() { Box::new(Rails::new(vec![link], settings)) } else { link }
}

/// The job's directory, with keys of one rail's own.
struct Shelf {
    whole: SharedDirectory,
    prefix: String,
    local_ranks: Vec<Rank>,
}

impl Shelf {
    fn of(whole: &SharedDirectory, place: usize) -> SharedDirectory {
        let local_ranks = whole.lock().local_ranks().into();
        Arc::new(Mutex::new(Self { whole: whole.clone(), prefix: format!("rail{place}"), local_ranks }))
    }
}

impl Directory for Shelf {
    fn name(&self) -> String {
        self.whole.lock().name()
    }

    fn rank(&self) -> Rank {
        self.whole.lock().rank()
    }

    fn size(&self) -> u32 {
        self.whole.lock().size()
    }

    fn local_ranks(&self) -> &[Rank] {
        &self.local_ranks
    }

    fn publish(&mut self, key: &str, value: &str) -> Result<()> {
        self.whole.lock().publish(&format!("{}{key}", self.prefix), value)
    }

    fn fence(&mut self) -> Result<()> {
        self.whole.lock().fence()
    }

    fn lookup(&mut self, rank: Rank, key: &str) -> Result<String> {
        self.whole.lock().lookup(rank, &format!("{}{key}", self.prefix))
    }
}
