//! `nm_coll_interface.h`, and the communicators of `nm_mpi_nmad.h`.

use std::sync::Arc;

use canele::raw::mail::Circle;
use canele_mpi::native::{self, Group};
use canele_mpi::{Address, CommHandle, Result};

use super::data::{Descriptor, described, run};
use super::{Comm, Gate, List, NATIVE, Out, Owned, Session, Text, given, invalid, runtime, status, value};

/// The rank of a process that is no member.
const NO_RANK: i32 = -1;

fn find(comm: Comm) -> Result<Arc<native::Comm>> {
    NATIVE.comm(comm.number()?)
}

fn group(group: Option<&Group>) -> Result<&Group> {
    given(group, "the group")
}

#[unsafe(no_mangle)]
extern "C" fn nm_comm_world(label: Text) -> Comm {
    value(Comm::NULL, || NATIVE.open_comm(label.bytes("label")?, false).map(Comm::new))
}

#[unsafe(no_mangle)]
extern "C" fn nm_comm_self(label: Text) -> Comm {
    value(Comm::NULL, || NATIVE.open_comm(label.bytes("label")?, true).map(Comm::new))
}

#[unsafe(no_mangle)]
extern "C" fn nm_comm_create(comm: Comm, members: Option<&Group>) -> Comm {
    value(Comm::NULL, || {
        Ok(NATIVE.create_comm(&*find(comm)?, group(members)?.clone())?.map_or(Comm::NULL, Comm::new))
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_comm_destroy(comm: Comm) -> i32 {
    status(|| super::close_session(comm.number()?))
}

#[unsafe(no_mangle)]
extern "C" fn nm_comm_rank(comm: Comm) -> i32 {
    value(NO_RANK, || Ok(find(comm)?.rank as i32))
}

#[unsafe(no_mangle)]
extern "C" fn nm_comm_get_session(comm: Comm) -> Session {
    value(Session::NULL, || comm.number().map(Session::new))
}

#[unsafe(no_mangle)]
extern "C" fn nm_comm_get_by_session(session: Session) -> Comm {
    value(Comm::NULL, || {
        Ok(NATIVE.comm(session.number()?).map_or(Comm::NULL, |comm| Comm::new(comm.session)))
    })
}

/// The group lives as long as its communicator.
#[unsafe(no_mangle)]
extern "C" fn nm_comm_group(comm: Comm) -> *const Group {
    value(std::ptr::null(), || Ok(&raw const find(comm)?.group))
}

#[unsafe(no_mangle)]
extern "C" fn nm_mpi_comm(comm: CommHandle) -> Comm {
    value(Comm::NULL, || Ok(Comm::new(NATIVE.comm_of(comm)?.session)))
}

#[unsafe(no_mangle)]
extern "C" fn nm_mpi_nmad_dest(session: Out<Session>, gate: Out<Gate>, comm: CommHandle, rank: i32) -> i32 {
    let mut found = (Session::NULL, Gate::NULL);
    let code = status(|| {
        let (session, peer) = NATIVE.destination(comm, rank)?;
        found = (Session::new(session), peer.map_or(Gate::NULL, Gate::new));
        Ok(())
    });
    session.offer(found.0);
    gate.offer(found.1);
    code
}

#[unsafe(no_mangle)]
extern "C" fn nm_group_new() -> Owned<Group> {
    Owned::new(Group::default())
}

#[unsafe(no_mangle)]
extern "C" fn nm_group_free(group: Owned<Group>) {
    _ = group.take("the group");
}

#[unsafe(no_mangle)]
extern "C" fn nm_group_add_node(members: Option<&mut Group>, gate: Gate) -> i32 {
    status(|| given(members, "the group")?.add(gate.number()?))
}

#[unsafe(no_mangle)]
extern "C" fn nm_group_size(members: Option<&Group>) -> i32 {
    value(0, || Ok(group(members)?.members().len() as i32))
}

#[unsafe(no_mangle)]
extern "C" fn nm_group_get_gate(members: Option<&Group>, rank: i32) -> Gate {
    value(Gate::NULL, || group(members)?.member(rank).map(Gate::new))
}

#[unsafe(no_mangle)]
extern "C" fn nm_group_get_dest(members: Option<&Group>, gate: Gate) -> i32 {
    value(NO_RANK, || Ok(group(members)?.rank_of(gate.number()?).map_or(NO_RANK, |rank| rank as i32)))
}

#[unsafe(no_mangle)]
extern "C" fn nm_group_compare(first: Option<&Group>, second: Option<&Group>) -> i32 {
    value(-1, || Ok(group(first)?.compare(group(second)?)))
}

#[unsafe(no_mangle)]
extern "C" fn nm_group_incl(members: Option<&Group>, count: i32, ranks: List<i32>) -> Owned<Group> {
    value(Owned::NULL, || {
        group(members)?.partition(ranks.first(count, "ranks")?).map(|[listed, _]| Owned::new(listed))
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_group_excl(members: Option<&Group>, count: i32, ranks: List<i32>) -> Owned<Group> {
    value(Owned::NULL, || {
        group(members)?.partition(ranks.first(count, "ranks")?).map(|[_, others]| Owned::new(others))
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_group_union(first: Option<&Group>, second: Option<&Group>) -> Owned<Group> {
    value(Owned::NULL, || Ok(Owned::new(group(first)?.union(group(second)?))))
}

#[unsafe(no_mangle)]
extern "C" fn nm_group_intersection(first: Option<&Group>, second: Option<&Group>) -> Owned<Group> {
    value(Owned::NULL, || Ok(Owned::new(group(first)?.intersection(group(second)?))))
}

#[unsafe(no_mangle)]
extern "C" fn nm_group_difference(first: Option<&Group>, second: Option<&Group>) -> Owned<Group> {
    value(Owned::NULL, || Ok(Owned::new(group(first)?.difference(group(second)?))))
}

fn circle(session: Session, members: Option<&Group>, own: i32, tag: u64) -> Result<Circle<'_>> {
    let (runtime, group) = (runtime()?, group(members)?);
    if group.member(own)? != runtime.rank() {
        return Err(invalid(format!("this process is not rank {own} of the group")));
    }
    Ok(Circle { runtime, members: group.members(), index: own as usize, space: session.number()?, tag })
}

/// What the root of a scatter or a gather has: `len` bytes for each member.
fn shares(circle: &Circle<'_>, root: i32, start: Address, len: usize) -> Result<canele::raw::mail::Data> {
    run(start, if circle.index == root as usize { len.saturating_mul(circle.members.len()) } else { 0 })
}

#[unsafe(no_mangle)]
extern "C" fn nm_coll_group_barrier(session: Session, members: Option<&Group>, own: i32, tag: u64) -> i32 {
    status(|| Ok(circle(session, members, own, tag)?.barrier()?))
}

#[unsafe(no_mangle)]
extern "C" fn nm_coll_group_data_bcast(
    session: Session,
    members: Option<&Group>,
    root: i32,
    own: i32,
    data: Option<&Descriptor>,
    tag: u64,
) -> i32 {
    status(|| Ok(circle(session, members, own, tag)?.broadcast(root as usize, &described(data)?)?))
}

#[unsafe(no_mangle)]
extern "C" fn nm_coll_group_scatter(
    session: Session,
    members: Option<&Group>,
    root: i32,
    own: i32,
    from: Address,
    from_len: usize,
    to: Address,
    to_len: usize,
    tag: u64,
) -> i32 {
    status(|| {
        let circle = circle(session, members, own, tag)?;
        Ok(circle.scatter(root as usize, &shares(&circle, root, from, from_len)?, &run(to, to_len)?)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_coll_group_gather(
    session: Session,
    members: Option<&Group>,
    root: i32,
    own: i32,
    from: Address,
    from_len: usize,
    to: Address,
    to_len: usize,
    tag: u64,
) -> i32 {
    status(|| {
        let circle = circle(session, members, own, tag)?;
        Ok(circle.gather(root as usize, &run(from, from_len)?, &shares(&circle, root, to, to_len)?)?)
    })
}
