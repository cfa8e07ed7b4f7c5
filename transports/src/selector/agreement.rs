//! Tells whether the ranks of several machines have all opened the same network.
//!
//! Rank 0 reads every rank's bid and publishes the outcome, so the job's lookups grow only with its size.

use canele_base::{Directory, Error, ErrorKind, Rank, Result};

/// How the ranks' networks differ. A network is known by its place in the order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Dissent {
    /// The earliest that a rank has opened.
    pub best: usize,
    /// The latest, and the first rank that has opened it.
    pub worst: usize,
    pub rank: Rank,
}

/// Compares this rank's network with the others'. Those with one `key` can talk to each other.
///
/// Every rank calls it with the same `round`, and it passes two fences.
pub(super) fn compare(
    directory: &mut dyn Directory,
    round: usize,
    (place, key): (usize, &str),
) -> Result<Option<Dissent>> {
    let (bid, outcome) = (format!("bid{round}"), format!("outcome{round}"));
    directory.publish(&bid, &format!("{place},{key}"))?;
    directory.fence()?;
    if directory.rank() == 0 {
        let (mut dissent, mut is_unanimous) = (Dissent { best: place, worst: place, rank: 0 }, true);
        for rank in 1..directory.size() {
            let text = directory.lookup(rank, &bid)?;
            let (theirs, their_key) = text.split_once(',').ok_or_else(|| malformed(rank))?;
            let theirs = theirs.parse().map_err(|_| malformed(rank))?;
            is_unanimous &= their_key == key;
            dissent.best = dissent.best.min(theirs);
            if theirs > dissent.worst {
                (dissent.worst, dissent.rank) = (theirs, rank);
            }
        }
        let Dissent { best, worst, rank } = dissent;
        directory.publish(
            &outcome,
            &if is_unanimous { "same".into() } else { format!("{best},{worst},{rank}") },
        )?;
    }
    directory.fence()?;
    let text = directory.lookup(0, &outcome)?;
    match text.split(',').filter_map(|number| number.parse().ok()).collect::<Vec<usize>>()[..] {
        [] => Ok(None),
        [best, worst, rank] if best < worst => Ok(Some(Dissent { best, worst, rank: rank as Rank })),
        _ => Err(malformed(0)),
    }
}

fn malformed(rank: Rank) -> Error {
    let cure = "run the same version of Canelé on every machine";
    Error::new(ErrorKind::Peer, format!("what rank {rank} says of the job's networks makes no sense; {cure}"))
}
