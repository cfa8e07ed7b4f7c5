//! `nm_mcast_interface.h`

use std::sync::atomic::{AtomicI32, Ordering};

use canele::raw::mail::{Outgoing, Tree};
use canele_mpi::Result;

use super::data::{Descriptor, described};
use super::request::{FINALIZED, Link, Monitor, Request, Role};
use super::{Comm, List, NATIVE, Out, Owned, answer, given, invalid, runtime, status, value};

/// In the order of `nm_coll_tree_kind_t`.
const TREES: [Tree; 13] = {
    use Tree::*;
    [Default, Flat, Chain, Binary, Ary3, Ary4, Ary8, Binomial, Nomial3, Nomial4, Nomial8, Ladder, Bitree]
};

fn tree(kind: i32) -> Result<Tree> {
    TREES
        .get(kind as usize)
        .copied()
        .ok_or_else(|| invalid(format!("{kind} is not an NM_COLL_TREE_ constant")))
}

/// Every process relays, so a service is only its default kind of tree.
struct Service(AtomicI32);

/// `nm_mcast_t`
#[repr(C)]
struct Multicast {
    request: Request,
    default_kind: i32,
}

#[unsafe(no_mangle)]
extern "C" fn nm_mcast_init(comm: Comm) -> Owned<Service> {
    value(Owned::NULL, || NATIVE.comm(comm.number()?).map(|_| Owned::new(Service(0.into()))))
}

#[unsafe(no_mangle)]
extern "C" fn nm_mcast_finalize(service: Owned<Service>) -> i32 {
    status(|| service.take("the service").map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn nm_mcast_set_default_tree_kind(service: Option<&Service>, kind: i32) -> i32 {
    status(|| {
        tree(kind).and(given(service, "the service")).map(|service| service.0.store(kind, Ordering::Relaxed))
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_mcast_send_init(service: Option<&Service>, multicast: Out<Multicast>) -> i32 {
    status(|| {
        let default_kind = given(service, "the service")?.0.load(Ordering::Relaxed);
        multicast.set(|| Ok(Multicast { request: Request::new(Role::Send), default_kind }))
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_mcast_send_set_notifier(
    multicast: Link,
    notifier: Option<extern "C" fn(usize)>,
    reference: usize,
) -> i32 {
    status(|| {
        let notifier = given(notifier, "the notifier")?;
        multicast.lock()?.reference = reference;
        multicast.monitor(Monitor::Multicast(notifier), FINALIZED)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_mcast_isend(
    multicast: Link,
    comm: Comm,
    ranks: List<i32>,
    priorities: List<i32>,
    count: i32,
    tag: u64,
    data: Option<&Descriptor>,
    head: usize,
    kind: i32,
) -> i32 {
    status(|| {
        let (comm, asked) = (NATIVE.comm(comm.number()?)?, multicast.lock()?.unposted(Role::Send)?.asked());
        // SAFETY: the module's condition: the request, which has been initialised, begins a multicast.
        let kind = if kind == 0 { unsafe { (*multicast.0.cast::<Multicast>()).default_kind } } else { kind };
        let priorities = if priorities.0.is_null() { &[] } else { priorities.first(count, "prios")? };
        let priorities = priorities.iter().copied().chain(std::iter::repeat(0));
        let recipient = |(&rank, priority)| Ok((comm.group.member(rank)?, priority));
        let recipients =
            ranks.first(count, "dests")?.iter().zip(priorities).map(recipient).collect::<Result<_>>()?;
        let letter = Outgoing::cut(described(data)?, head)?;
        runtime()?.multicast(&letter, (comm.session, tag), (recipients, tree(kind)?), (multicast, asked))?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_mcast_wait(multicast: Link) -> i32 {
    answer(|| multicast.wait(Role::Send))
}

#[unsafe(no_mangle)]
extern "C" fn nm_mcast_send_destroy(multicast: Link) -> i32 {
    status(|| {
        let ticket = multicast.lock()?.ticket;
        let is_in_use =
            ticket.is_some() && !multicast.lock()?.happened.contains(canele::raw::mail::Events::FINALIZED);
        if is_in_use { Err(invalid("the multicast has not ended; wait for it first")) } else { Ok(()) }
    })
}
