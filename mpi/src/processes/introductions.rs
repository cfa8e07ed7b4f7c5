//! How two groups learn who is in the other. Nothing else sends a list of processes, since each numbers those of
//! other jobs in its own way.
//!
//! They swap names, and within one job that is all. Otherwise they also swap the machines that they are on, so that
//! each process listens only where it will be called, and then their addresses.

use canele::raw::collective::{Hold, Meeting, Team};
use canele::raw::jobs::{Introduction, Job, Name};
use canele_base::Rank;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Class, Error, Mpi, Result};

/// The other group, as this process knows it.
pub(crate) struct Remote {
    pub ranks: Vec<Rank>,
    /// Whether the local group comes first, which holds in exactly one of the two.
    pub is_low: bool,
    /// It must be kept until a team has the ranks.
    pub _hold: Hold,
}

/// A process's addresses for other machines and for its own, where it needs them; or why it cannot listen.
type Addresses = Result<[String; 2], String>;

/// Makes the other group's processes peers of this one. It is collective over both groups, and no message may cross
/// between them until all have returned.
///
/// `meeting` is of `local`. Every member gives `cross` the same bytes, and gets those of the other group.
pub(crate) fn introduce(
    mpi: &Mpi,
    local: &Team,
    meeting: &Meeting,
    cross: &mut dyn FnMut(Vec<u8>) -> Result<Vec<u8>>,
) -> Result<Remote> {
    let runtime = &mpi.runtime;
    let ours = runtime.names(local.ranks())?;
    let theirs: Vec<Name> = swap(cross, &ours)?;
    let (job, is_low) = (ours[local.index() as usize].job, ours < theirs);
    if ours.iter().chain(&theirs).all(|name| name.job == job) {
        return Ok(Remote {
            ranks: theirs.iter().map(|name| name.rank).collect(),
            is_low,
            _hold: Hold::default(),
        });
    }

    let here = Job::machine();
    let machines: Vec<u64> = swap(cross, &runtime.block_on(meeting.allgather(runtime, here))?)?;
    let guests = || (0..theirs.len()).filter(|&index| theirs[index].job != job);
    let is_near = |index: usize| machines[index] == here;
    let address = |near| match guests().any(|index| is_near(index) == near) {
        true => runtime.lock().address_for_guests(near).map_err(|error| error.to_string()),
        false => Ok(String::new()),
    };
    let own: Addresses = address(false).and_then(|far| Ok([far, address(true)?]));
    let local_addresses = runtime.block_on(meeting.allgather(runtime, own))?;
    let addresses: Vec<Addresses> = swap(cross, &local_addresses)?;
    if let Some(cause) = local_addresses.iter().chain(&addresses).find_map(|each| each.as_ref().err()) {
        return Err(Error::new(Class::Other, format!("a process {cause}")));
    }

    let addresses: Vec<_> = addresses.into_iter().flatten().collect();
    let introduction = |index: usize| Introduction {
        name: theirs[index],
        is_near: is_near(index),
        address: &addresses[index][usize::from(is_near(index))],
    };
    let (admitted, hold) = runtime.admit(local, &guests().map(introduction).collect::<Vec<_>>())?;
    let mut ranks: Vec<_> = theirs.iter().map(|name| name.rank).collect();
    guests().zip(admitted).for_each(|(index, rank)| ranks[index] = rank);
    Ok(Remote { ranks, is_low, _hold: hold })
}

fn swap<T>(cross: &mut dyn FnMut(Vec<u8>) -> Result<Vec<u8>>, ours: &[T]) -> Result<Vec<T>>
where
    T: Serialize + DeserializeOwned,
{
    let theirs = cross(postcard::to_allocvec(ours).expect("plain values have an encoding"))?;
    match postcard::take_from_bytes(&theirs) {
        Ok((values, [])) => Ok(values),
        _ => Err(Error::new(Class::Other, "the remote leader is in a different call")),
    }
}
