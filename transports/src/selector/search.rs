//! Tries the allowed networks in their order, and says why any was passed over.

use std::ops::Range;

use canele_base::settings::Driver;
use canele_base::{Error, ErrorKind, Rank, Result, Settings, report};

use super::agreement::{self, Dissent};
use super::{NETWORKS, Network, Opened, Opening, SAME_SETTINGS};

/// A network's place in [`NETWORKS`], and why it cannot be used.
type Problem = (usize, String);

/// Opens the first of the networks at `places` that is allowed, suits and works.
fn open_first(
    opening: &Opening<'_>,
    places: Range<usize>,
    is_far: bool,
    problems: &mut Vec<Problem>,
) -> Option<(usize, Opened)> {
    let suits = |each: &Network| opening.settings.allows(each.driver) && (each.joins_machines || !is_far);
    let card = opening.card.get();
    places.filter(|&place| suits(&NETWORKS[place])).find_map(|place| {
        let Network { driver, open, .. } = &NETWORKS[place];
        let note = |cause| problems.push((place, format!("{driver} cannot be used: {cause}")));
        Some((place, open(opening).inspect_err(|_| opening.card.set(card)).map_err(note).ok()?))
    })
}

/// Opens the first network between machines that every rank can. All ranks succeed, or all fail.
pub(super) fn open_far(opening: &Opening<'_>, rank: Rank, size: usize) -> Result<(usize, Opened)> {
    let (mut problems, mut last_dissent, mut round) = (Vec::new(), None, 0);
    let mut found = open_first(opening, 0..NETWORKS.len(), true, &mut problems);
    loop {
        let bid = found.as_ref().map_or((NETWORKS.len(), ""), |(place, network)| (*place, network.key));
        let dissent = agreement::compare(&mut *opening.directory.lock(), round, bid)?;
        let Some((place, network)) = found else {
            return Err(refusal(opening.settings, true, size, &problems));
        };
        let Some(Dissent { worst, rank: other, .. }) = dissent else {
            if rank == last_dissent.map_or(0, |dissent: Dissent| dissent.rank) {
                warn(opening.settings, rank, place, last_dissent.map(|dissent| dissent.best), &problems);
            }
            return Ok((place, network));
        };
        let lack = format!("rank {other} cannot use {}", NETWORKS[place].driver);
        if worst >= NETWORKS.len() {
            return Err(Error::new(
                ErrorKind::Peer,
                format!("{lack}, nor a later driver; see its own message"),
            ));
        }
        found = if place < worst {
            drop(network);
            opening.card.set(None);
            problems.push((place, format!("{lack}; {SAME_SETTINGS}")));
            open_first(opening, worst..NETWORKS.len(), true, &mut problems)
        } else {
            Some((place, network))
        };
        (last_dissent, round) = (dissent, round + 1);
    }
}

/// Opens the first network for the ranks of this machine, unless the `far` one comes before it and serves them too.
pub(super) fn open_near(
    opening: &Opening<'_>,
    rank: Rank,
    size: usize,
    far: Option<usize>,
) -> Result<Option<(usize, Opened)>> {
    let mut problems = Vec::new();
    let found = open_first(opening, 0..far.unwrap_or(NETWORKS.len()), false, &mut problems);
    match (&found, far) {
        (None, None) => return Err(refusal(opening.settings, false, size, &problems)),
        (Some((place, _)), None) if rank == 0 => warn(opening.settings, rank, *place, None, &problems),
        _ => {}
    }
    Ok(found)
}

/// Says why the job uses the network at `place`, if it is the last resort or other ranks had a `better` one.
fn warn(settings: &Settings, rank: Rank, place: usize, better: Option<usize>, problems: &[Problem]) {
    let driver = NETWORKS[place].driver;
    let problem = problems.iter().rfind(|&&(each, _)| better.is_none_or(|better| each == better));
    let why = problem.map_or("no faster driver is allowed", |(_, why)| why);
    if driver == Driver::Control && settings.driver.is_none() {
        report(format_args!(
            "rank {rank}: the job uses control, which goes through mpiexec and is slow, since {why}"
        ));
    } else if better.is_some() {
        report(format_args!("rank {rank}: the whole job uses {driver}, since here {why}"));
    }
}

fn refusal(settings: &Settings, is_far: bool, size: usize, problems: &[Problem]) -> Error {
    let (what, cure) =
        if is_far { ("several machines".into(), "tcp") } else { (format!("{size} processes"), "shm") };
    let list = &settings.netselector;
    let message = match (problems, &settings.driver) {
        ([_, ..], _) => problems.iter().map(|(_, problem)| &**problem).collect::<Vec<_>>().join(". "),
        ([], Some(choice)) => {
            format!("NMAD_DRIVER={choice} cannot join {what}; set it to {cure}, or unset it")
        }
        ([], None) => {
            format!(
                "PADICO_NETSELECTOR_LIST={list} allows no driver here that joins {what}; put {cure} first in it"
            )
        }
    };
    Error::new(ErrorKind::Setting, message)
}
