//! The calls that make a communicator from another, or from groups.

use std::hash::Hash;
use std::sync::Arc;

use canele::raw::collective::Team;

use super::hints::Hints;
use super::inter::{self, bridge, leader};
use super::{Comm, add, group_of, require_intra, split};
use crate::abi::standard::MAX_STRINGTAG_LEN;
use crate::constants::UNDEFINED;
use crate::errors::Handler;
use crate::groups::{self, Group};
use crate::{
    Class, CommHandle, Error, GroupHandle, HandlerHandle, InfoHandle, Mpi, RequestHandle, Result, Status,
    attributes,
};

/// A duplicate that is pending, and the work that gives it its team.
fn begin_dup(
    mpi: &Mpi,
    comm: CommHandle,
    info: InfoHandle,
) -> Result<(CommHandle, impl Future<Output = canele_base::Result<()>> + Send + use<>)> {
    let (mpi, given) = (mpi.forever(), Hints::of(mpi, &mpi.info(info)?));
    let comms = &mut mpi.objects().comms;
    comms.derived.reserve()?;
    let parent = comms.get(comm, "comm")?;
    let mut child = parent.child(parent.team.clone(), parent.topology.clone());
    (child.is_pending, child.stream) = (true, parent.stream.clone());
    child.adopt(given);
    let team = parent.team.start_duplicate(&mpi.runtime);
    let handle = comms.derived.insert(child)?;
    Ok((handle, async move {
        let team = team.await?;
        if let Some(child) = mpi.objects().comms.derived.get_mut(handle) {
            (child.team, child.is_pending) = (team.into(), false);
            child.adopt(Hints::default());
        }
        Ok(())
    }))
}

/// Frees a duplicate that has failed.
fn give_up(mpi: &Mpi, handle: CommHandle) {
    attributes::discard_all(mpi, handle.into());
    mpi.objects().comms.derived.remove(handle);
}

/// `MPI_Comm_dup`
pub fn comm_dup(mpi: &Mpi, comm: CommHandle) -> Result<CommHandle> {
    comm_dup_with_info(mpi, comm, InfoHandle::NULL)
}

/// `MPI_Comm_dup_with_info`. The callbacks run last, so one that fails leaves no other process waiting.
pub fn comm_dup_with_info(mpi: &Mpi, comm: CommHandle, info: InfoHandle) -> Result<CommHandle> {
    let (handle, work) = begin_dup(mpi, comm, info)?;
    let made = mpi.runtime.block_on(work).map_err(Error::from);
    made.and_then(|()| attributes::copy_all(mpi, comm.into(), handle.into()))
        .inspect_err(|_| give_up(mpi, handle))?;
    Ok(handle)
}

/// `MPI_Comm_idup`
pub fn comm_idup(mpi: &Mpi, comm: CommHandle) -> Result<(CommHandle, RequestHandle)> {
    comm_idup_with_info(mpi, comm, InfoHandle::NULL)
}

/// `MPI_Comm_idup_with_info`
pub fn comm_idup_with_info(
    mpi: &Mpi,
    comm: CommHandle,
    info: InfoHandle,
) -> Result<(CommHandle, RequestHandle)> {
    mpi.reserve_request()?;
    let (handle, work) = begin_dup(mpi, comm, info)?;
    let work = async move { Ok(work.await.map(|()| Status::EMPTY)?) };
    if let Err(error) = attributes::copy_all(mpi, comm.into(), handle.into()) {
        give_up(mpi, handle);
        // The other processes still need this one's part.
        mpi.runtime.detach(async move { drop::<Result<_>>(work.await) });
        return Err(error);
    }
    Ok((handle, mpi.spawn(comm, work)?))
}

/// The local group of `comm`, and `group`, which must be part of it.
fn subgroup(mpi: &Mpi, comm: CommHandle, group: GroupHandle) -> Result<(Group, Arc<Group>)> {
    let (whole, part) = (group_of(mpi, comm, "comm")?, groups::find(mpi, group, "group")?);
    if let Some(stranger) = part.members.iter().position(|&process| whole.rank_of(process).is_none()) {
        return Err(Error::new(Class::Group, format!("rank {stranger} of group is not in comm")));
    }
    Ok((whole, part))
}

/// `MPI_Comm_create`
pub fn comm_create(mpi: &Mpi, comm: CommHandle, group: GroupHandle) -> Result<CommHandle> {
    let (whole, part) = subgroup(mpi, comm, group)?;
    let (rank, is_inter) = (part.rank_of(mpi.runtime.rank()), inter::comm_test_inter(mpi, comm)?);
    // Different groups of an intra-communicator must be disjoint, so their first members tell them apart.
    let color = rank.and_then(|_| if is_inter { Some(0) } else { whole.rank_of(part.members[0]) });
    split(mpi, comm, color.map(|color| color as u32), rank.unwrap_or(0), None)
}

/// `MPI_Comm_create_group`
pub fn comm_create_group(mpi: &Mpi, comm: CommHandle, group: GroupHandle, tag: i32) -> Result<CommHandle> {
    require_intra(mpi, comm)?;
    let (_, part) = subgroup(mpi, comm, group)?;
    if tag < 0 {
        return Err(Error::argument(Class::Tag, "tag", tag, "0 or more"));
    }
    match mpi.with_team(comm, |parent| team_of(mpi, parent, &part, ("group", tag)))? {
        Some(team) => add(mpi, comm, team, None),
        None => Ok(CommHandle::NULL),
    }
}

/// A new team of a group, unless this process is not in it. Its members meet in the space of `host`.
fn team_of(mpi: &Mpi, host: &Team, group: &Group, label: impl Hash) -> Result<Option<Team>> {
    let Some(rank) = group.rank_of(mpi.runtime.rank()) else { return Ok(None) };
    Ok(Some(host.found(&mpi.runtime, host.meeting_of(group.members.to_vec(), rank as u32, label))?))
}

/// `MPI_Comm_split`
pub fn comm_split(mpi: &Mpi, comm: CommHandle, color: i32, key: i32) -> Result<CommHandle> {
    if color < 0 && color != UNDEFINED {
        return Err(Error::argument(Class::Arg, "color", color, "0 or more, or MPI_UNDEFINED"));
    }
    split(mpi, comm, color.try_into().ok(), key, None)
}

/// Makes a communicator that has no parent, of the team that `make` gives. Errors go to `errhandler`.
fn from_nothing(
    mpi: &Mpi,
    (group, argument): (GroupHandle, &str),
    stringtag: &[u8],
    info: InfoHandle,
    errhandler: HandlerHandle,
    make: impl FnOnce(&Group) -> Result<Option<Team>>,
) -> Result<CommHandle> {
    let attempt = |handler: Handler| {
        let (group, given) = (groups::find(mpi, group, argument)?, mpi.info(info)?);
        if stringtag.len() > MAX_STRINGTAG_LEN as usize {
            let allowed = format_args!("at most {MAX_STRINGTAG_LEN}");
            return Err(Error::argument(
                Class::Arg,
                "the length of stringtag",
                stringtag.len() as i64,
                allowed,
            ));
        }
        let Some(team) = make(&group)? else { return Ok(CommHandle::NULL) };
        let mut comm = Comm { handler: Some(handler), session: group.session, ..Comm::new(team.into(), "") };
        comm.adopt(Hints::of(mpi, &given));
        mpi.objects().comms.derived.insert(comm)
    };
    let handler = mpi.process.handlers.lock().find(errhandler, CommHandle::NULL.into())?;
    attempt(handler).map_err(|error| error.to(errhandler, CommHandle::NULL))
}

/// `MPI_Comm_create_from_group`
pub fn comm_create_from_group(
    mpi: &Mpi,
    group: GroupHandle,
    stringtag: &[u8],
    info: InfoHandle,
    errhandler: HandlerHandle,
) -> Result<CommHandle> {
    from_nothing(mpi, (group, "group"), stringtag, info, errhandler, |group| {
        team_of(mpi, &mpi.world, group, ("string", stringtag))
    })
}

/// `MPI_Intercomm_create_from_groups`
#[expect(clippy::too_many_arguments, reason = "they are the standard's")]
pub fn intercomm_create_from_groups(
    mpi: &Mpi,
    local_group: GroupHandle,
    local_leader: i32,
    remote_group: GroupHandle,
    remote_leader: i32,
    stringtag: &[u8],
    info: InfoHandle,
    errhandler: HandlerHandle,
) -> Result<CommHandle> {
    from_nothing(mpi, (local_group, "local_group"), stringtag, info, errhandler, |local| {
        if local.size() == 0 || remote_group == GroupHandle::EMPTY {
            return Ok(None);
        }
        let local_leader = leader(local_leader, "local_leader", local.size() as u32)?;
        let Some(local) = team_of(mpi, &mpi.world, local, ("side", stringtag))? else { return Ok(None) };
        // These arguments matter only to the leader.
        let swap = |ours| {
            let remote = groups::find(mpi, remote_group, "remote_group")?;
            let other =
                remote.members[leader(remote_leader, "remote_leader", remote.size() as u32)? as usize];
            inter::swap(
                mpi,
                &mpi.world.meeting_of(vec![mpi.runtime.rank(), other], 0, ("sides", stringtag)),
                ours,
            )
        };
        bridge(mpi, &local, local_leader, swap).map(Some)
    })
}
