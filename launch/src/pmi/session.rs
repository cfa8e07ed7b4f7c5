//! Joins a job over PMI-1, which our launcher, Hydra and Slurm's `pmi2` plug-in all serve.

use std::env;
use std::os::fd::OwnedFd;
use std::str::FromStr;
use std::time::Duration;

use canele_base::{Rank, Result, Settings};

use super::client::{self, Client};
use super::mapping;
use super::vigil::Vigil;
use crate::error;
use crate::session::{Place, Session, no_relay};

/// The variable by which such a launcher is known.
pub(crate) const SIGN: &str = "PMI_FD";

/// The most of a value that goes in one request, all of which Slurm reads into 1,024 bytes.
const PIECE: usize = 512;
/// What a piece begins with if another follows, and if none does.
const MORE: char = '+';
const LAST: char = '.';

/// Which launchers will do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Host {
    Ours,
    Any,
}

#[derive(Debug)]
struct Member {
    client: Client,
    rank: Rank,
    vigil: Option<Vigil>,
}

/// Whether the descriptor that the environment names is a socket still.
pub(crate) fn is_connected() -> bool {
    number(SIGN).is_ok_and(|descriptor| client::inherited(descriptor).is_ok())
}

pub(crate) fn join(host: Host, settings: &Settings) -> Result<(Place, Box<dyn Session>)> {
    if env::var_os(SIGN).is_none() {
        let others = if host == Host::Any { ", srun --mpi=pmi2 or Hydra" } else { "" };
        return Err(error(format!("{SIGN} is unset; start this process with Canelé's mpiexec{others}")));
    }
    let (rank, size) = (number("PMI_RANK")?, number("PMI_SIZE")?);
    if rank >= size {
        return Err(error(format!("PMI_RANK={rank} is not allowed; it must be below PMI_SIZE={size}")));
    }
    let mut client = Client::connect(number(SIGN)?)?;
    if host == Host::Ours && !client.is_ours() {
        return Err(error("another launcher started this process; use Canelé's mpiexec, or set it to pmi2"));
    }
    // A launcher leaves the mapping out if it is too long for a value, and Hydra has forms of its own.
    let local_ranks = match size {
        1 => Some(vec![0]),
        _ => client.get(mapping::KEY).ok().and_then(|text| mapping::neighbours(&text, rank, size)),
    };
    let place = Place { rank, size, local_ranks, launcher: client.launcher() };
    let mut member = Member { client, rank, vigil: None };
    if size > 1 && member.client.is_slurm() {
        // Slurm lets the others wait for ever for a rank that has died before it joined.
        member.client.set_patience(Duration::from_secs(settings.srun_timeout.0 as u64))?;
        let socket = member.client.socket()?;
        member.vigil = Some(Vigil::keep(&mut member, &place, socket)?);
    }
    Ok((place, Box::new(member)))
}

fn number<T: FromStr>(name: &str) -> Result<T> {
    let text = env::var(name).unwrap_or_default();
    text.parse().map_err(|_| error(format!("{name}={text} is not allowed; the launcher must set a number")))
}

impl Session for Member {
    fn publish(&mut self, key: &str, value: &str) -> Result<()> {
        let mut pieces = pieces(value).into_iter().enumerate();
        pieces.try_for_each(|(index, piece)| self.client.put(&format!("{key}-{}-{index}", self.rank), &piece))
    }

    fn fence(&mut self) -> Result<()> {
        self.client.barrier()
    }

    fn lookup(&mut self, rank: Rank, key: &str) -> Result<String> {
        whole(|index| self.client.get(&format!("{key}-{rank}-{index}")))
    }

    fn relay(&mut self, peer: Option<Rank>, socket: OwnedFd) -> Result<()> {
        if self.client.is_ours() { self.client.relay(peer, socket) } else { Err(no_relay()) }
    }

    fn outlives_deaths(&self) -> bool {
        self.client.is_slurm()
    }

    fn program(&mut self) -> Option<i32> {
        self.client.appnum().ok()?.parse().ok().filter(|&number| number >= 0)
    }

    fn universe_size(&mut self) -> Option<u32> {
        // Ours would answer with the job's size.
        (!self.client.is_ours()).then(|| self.client.universe_size().ok()?.parse().ok())?
    }

    fn name(&self) -> String {
        self.client.store().into()
    }

    fn finalize(mut self: Box<Self>) -> Result<()> {
        if let Some(vigil) = self.vigil.take() {
            vigil.end();
            // No rank exits while another still watches it.
            self.client.barrier()?;
        }
        self.client.finalize()
    }

    fn abort(self: Box<Self>, code: i32) {
        self.client.abort(code);
    }
}

pub(super) fn pieces(value: &str) -> Vec<String> {
    let (mut pieces, mut rest) = (Vec::new(), value);
    while let Some((piece, after)) = (PIECE..rest.len()).find_map(|at| rest.split_at_checked(at)) {
        pieces.push(format!("{MORE}{piece}"));
        rest = after;
    }
    pieces.push(format!("{LAST}{rest}"));
    pieces
}

/// Puts a value together again, given a way to get each of its pieces.
pub(super) fn whole(mut get: impl FnMut(usize) -> Result<String>) -> Result<String> {
    let (mut value, mut index) = (String::new(), 0);
    loop {
        let piece = get(index)?;
        value.extend(piece.chars().skip(1));
        if !piece.starts_with(MORE) {
            return Ok(value);
        }
        index += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_of_any_length_goes_in_short_pieces() {
        for length in [0, 1, PIECE - 1, PIECE, PIECE + 1, 5000] {
            let value: String = "+.é".chars().cycle().take(length).collect();
            let pieces = pieces(&value);
            assert!(pieces.iter().all(|piece| (1..PIECE + 8).contains(&piece.len())));
            assert_eq!(whole(|index| Ok(pieces[index].clone())).unwrap(), value);
        }
    }
}
