//! Splitting a communicator by the hardware or the process set that its members share.

use canele::raw::collective::Team;

use super::{hints, split};
use crate::constants::*;
use crate::environment::hardware::{Binding, PARTS, Part};
use crate::info::Info;
use crate::sessions::{SELF_SET, WORLD_SET};
use crate::{Class, CommHandle, Error, InfoHandle, Mpi, Result};

const RESOURCE_TYPE: &str = "mpi_hw_resource_type";
const SCHEME: &str = "hwloc://";

/// What some processes of one job share.
#[derive(Clone, Copy)]
enum Resource {
    /// A part of a node, or all of it.
    Hardware(Part),
    Job,
    Process,
}

/// The resource that the hints name, if there is such a thing.
fn named(info: &Info, kind: i32) -> Result<Option<Resource>> {
    let pset = info.get("mpi_pset_name").filter(|_| kind == COMM_TYPE_RESOURCE_GUIDED);
    Ok(match (info.get(RESOURCE_TYPE), pset) {
        (Some(_), Some(_)) => {
            return Err(Error::new(Class::Info, format!("info has both {RESOURCE_TYPE} and mpi_pset_name")));
        }
        (Some("mpi_shared_memory"), _) => Some(Resource::Hardware(Part::Machine)),
        (Some(name), _) => {
            let name = name.strip_prefix(SCHEME).unwrap_or(name);
            let found = PARTS.iter().find(|(_, known)| known.eq_ignore_ascii_case(name));
            found.map(|&(part, _)| Resource::Hardware(part))
        }
        (_, Some(name)) if name.eq_ignore_ascii_case(WORLD_SET) => Some(Resource::Job),
        (_, Some(name)) if name.eq_ignore_ascii_case(SELF_SET) => Some(Resource::Process),
        _ => None,
    })
}

/// For each resource, the members who share one with this process, by their places in the team's meetings. There
/// are none if this process spans several. It is collective, and a member that names no resource shares none.
fn fellows(mpi: &Mpi, team: &Team, resources: &[Resource]) -> Result<Vec<Vec<u32>>> {
    let (runtime, binding) = (&mpi.runtime, Binding::of_this_thread());
    let instance = |resource: &Resource| match *resource {
        Resource::Hardware(part) => binding.within(part),
        Resource::Job | Resource::Process => Some(0),
    };
    let own: Vec<_> = resources.iter().map(instance).collect();
    let all = runtime.block_on(team.meeting().allgather(runtime, own.clone()))?;

    let groups = if team.is_low() { [team.local(), team] } else { [team, team.local()] };
    let sharing = |(i, resource): (usize, &Resource)| {
        let is_near = |process| match resource {
            Resource::Hardware(_) => runtime.shares_node_with(process),
            Resource::Job => process < runtime.size(),
            Resource::Process => process == runtime.rank(),
        };
        let members = (0..).zip(groups.into_iter().flat_map(Team::ranks).zip(&all));
        let alike = members.filter(|(_, (_, theirs))| own[i].is_some() && theirs.get(i) == Some(&own[i]));
        alike.filter(|&(_, (process, _))| is_near(process)).map(|(place, _)| place).collect()
    };
    Ok(resources.iter().enumerate().map(sharing).collect())
}

/// `MPI_Comm_split_type`
pub fn comm_split_type(
    mpi: &Mpi,
    comm: CommHandle,
    kind: i32,
    key: i32,
    info: InfoHandle,
) -> Result<CommHandle> {
    let (team, given) = (mpi.share_team(comm)?, mpi.info(info)?);
    let resources: Vec<_> = match kind {
        UNDEFINED => Vec::new(),
        COMM_TYPE_SHARED => vec![Resource::Hardware(Part::Machine)],
        COMM_TYPE_HW_GUIDED | COMM_TYPE_RESOURCE_GUIDED => named(&given, kind)?.into_iter().collect(),
        COMM_TYPE_HW_UNGUIDED => PARTS.map(|(part, _)| Resource::Hardware(part)).into(),
        _ => {
            let allowed = "an MPI_COMM_TYPE_ constant or MPI_UNDEFINED";
            return Err(Error::argument(Class::Arg, "split_type", kind, allowed));
        }
    };
    let (fellows, is_unguided) = (fellows(mpi, &team, &resources)?, kind == COMM_TYPE_HW_UNGUIDED);
    // Unguided, it is the largest part that leaves somebody out.
    let everybody = (team.size() + if team.is_inter() { team.local().size() } else { 0 }) as usize;
    let chosen = fellows.iter().position(|some| !some.is_empty() && (!is_unguided || some.len() < everybody));
    // Parts of different kinds may overlap, so the first member alone does not tell them apart.
    let color = chosen.map(|chosen| fellows[chosen][0] * PARTS.len() as u32 + chosen as u32);
    let child = split(mpi, comm, color, key, None)?;
    if let Some(chosen) = chosen.filter(|_| child != CommHandle::NULL) {
        hints::give(mpi, child, &given)?;
        if is_unguided {
            mpi.process.set_hint(info, RESOURCE_TYPE, &format!("{SCHEME}{}", PARTS[chosen].1));
        }
    }
    Ok(child)
}

/// `MPI_Get_hw_resource_info`
pub fn get_hw_resource_info(mpi: &Mpi) -> Result<InfoHandle> {
    let binding = Binding::of_this_thread();
    let entry = |&(part, name): &(Part, &str)| {
        (format!("{SCHEME}{name}"), binding.within(part).is_some().to_string())
    };
    mpi.add_info(PARTS.iter().filter(|(part, _)| binding.has(*part)).map(entry).collect())
}
