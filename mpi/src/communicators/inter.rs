//! Inter-communicators, whose teams address the remote group.

use canele::raw::collective::{Meeting, Team};

use super::{add, group_of, require_intra};
use crate::arguments::bad_rank;
use crate::errors::Codes;
use crate::groups::{self, Group};
use crate::processes::introduce;
use crate::{Class, CommHandle, Error, GroupHandle, Handle, Mpi, Result};

/// The inter-team of `local` and another group. It is collective over both.
///
/// Only the member `leader` calls `swap`, which sends bytes to the other group's leader and gives what that
/// sent. If it fails, so does every member of `local`.
pub(crate) fn bridge(
    mpi: &Mpi,
    local: &Team,
    leader: u32,
    mut swap: impl FnMut(Vec<u8>) -> Result<Vec<u8>>,
) -> Result<Team> {
    let (runtime, meeting) = (&mpi.runtime, local.meeting());
    // Gives every member the other leader's bytes.
    let mut cross = |ours: Vec<u8>| {
        let answer = (local.index() == leader)
            .then(|| swap(ours).map_err(|error| (error.class() as i32, error.message().to_owned())));
        let answer = runtime.block_on(meeting.broadcast(runtime, leader, answer))?;
        let failure = |(class, message)| Error::new(Codes::class(class).unwrap_or(Class::Other), message);
        answer.expect("the leader has an answer").map_err(failure)
    };
    let remote = introduce(mpi, local, &meeting, &mut cross)?;
    if let Some(rank) = remote.ranks.iter().find_map(|&process| local.index_of(process)) {
        let message =
            format!("rank {rank} of the local group is in the remote group too; they must be disjoint");
        return Err(Error::new(Class::Comm, message));
    }
    let spaces = local.agree(|own| {
        let ours = runtime.block_on(meeting.highest(runtime, own))?;
        let theirs = cross(ours.to_le_bytes().into())?.try_into();
        let theirs =
            theirs.map_err(|_| Error::new(Class::Other, "the remote leader is in a different call"))?;
        Ok::<_, Error>(ours.max(u64::from_le_bytes(theirs)))
    })?;
    Ok(local.facing(remote.ranks, remote.is_low, spaces))
}

/// What the other member of a meeting of two gives for `ours`. This process is the first member.
pub(super) fn swap(mpi: &Mpi, pair: &Meeting, ours: Vec<u8>) -> Result<Vec<u8>> {
    Ok(mpi.runtime.block_on(pair.allgather(&mpi.runtime, ours))?.swap_remove(1))
}

/// Checks that `rank` is one of `size`.
pub(super) fn leader(rank: i32, argument: &str, size: u32) -> Result<u32> {
    if (rank as u32) < size { Ok(rank as u32) } else { Err(bad_rank(Class::Rank, argument, rank, size)) }
}

fn require_inter(team: &Team, comm: CommHandle, argument: &str) -> Result<()> {
    if team.is_inter() {
        return Ok(());
    }
    Err(Error::new(
        Class::Comm,
        format!("{argument} is {}, which is not an inter-communicator", comm.describe()),
    ))
}

/// The remote group of an inter-communicator.
pub(crate) fn remote_group_of(mpi: &Mpi, comm: CommHandle, argument: &str) -> Result<Group> {
    let objects = mpi.objects();
    let found = objects.comms.get(comm, argument)?;
    require_inter(&found.team, comm, argument)?;
    Ok(Group::new(found.session, found.team.ranks()))
}

/// `MPI_Comm_test_inter`
pub fn comm_test_inter(mpi: &Mpi, comm: CommHandle) -> Result<bool> {
    mpi.read_team(comm, |team| Ok(team.is_inter()))
}

/// `MPI_Comm_remote_size`
pub fn comm_remote_size(mpi: &Mpi, comm: CommHandle) -> Result<i32> {
    mpi.read_team(comm, |team| require_inter(team, comm, "comm").map(|()| team.size() as i32))
}

/// `MPI_Comm_remote_group`
pub fn comm_remote_group(mpi: &Mpi, comm: CommHandle) -> Result<GroupHandle> {
    groups::add(mpi, remote_group_of(mpi, comm, "comm")?)
}

/// `MPI_Intercomm_create`. The leaders' messages never match the program's own on `peer_comm`.
pub fn intercomm_create(
    mpi: &Mpi,
    local_comm: CommHandle,
    local_leader: i32,
    peer_comm: CommHandle,
    remote_leader: i32,
    tag: i32,
) -> Result<CommHandle> {
    let local_leader =
        leader(local_leader, "local_leader", group_of(mpi, local_comm, "local_comm")?.size() as u32)?;
    require_intra(mpi, local_comm)?;
    // These arguments matter only to the leader.
    let pair = || {
        if tag < 0 {
            return Err(Error::argument(Class::Tag, "tag", tag, "0 or more"));
        }
        let objects = mpi.objects();
        let peers = &objects.comms.get(peer_comm, "peer_comm")?.team;
        let other = peers.rank(leader(remote_leader, "remote_leader", peers.size())?);
        Ok(peers.meeting_of(vec![mpi.runtime.rank(), other], 0, ("leaders", tag)))
    };
    let team = mpi
        .with_team(local_comm, |local| bridge(mpi, local, local_leader, |ours| swap(mpi, &pair()?, ours)))?;
    add(mpi, local_comm, team, None)
}

/// `MPI_Intercomm_merge`
pub fn intercomm_merge(mpi: &Mpi, intercomm: CommHandle, high: bool) -> Result<CommHandle> {
    remote_group_of(mpi, intercomm, "intercomm")?;
    add(mpi, intercomm, mpi.with_team(intercomm, |team| Ok(team.merge(&mpi.runtime, high)?))?, None)
}
