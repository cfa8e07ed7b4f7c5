//! Says in words which route a buffer takes, and why.

use std::collections::HashSet;

use canele_base::{Rank, report};
use canele_datatype::{Method, Thresholds};
use canele_transports::Links;

use crate::memory::Memory;
use crate::route::{Cause, Route};

/// The drivers that lead to a peer.
#[derive(Clone, Copy)]
pub(crate) struct Drivers {
    pub link: &'static str,
    pub bulk: Option<&'static str>,
    pub span_limit: usize,
}

impl Drivers {
    pub const TO_A_GUEST: Self = Self { link: "a socket", bulk: None, span_limit: usize::MAX };

    pub fn to(peer: Rank, links: &mut Links) -> Self {
        let bulk = links.bulk(peer).map(|bulk| (bulk.name(), bulk.span_limit()));
        let link = links.link(peer);
        let span_limit = bulk.map(|(_, limit)| limit).or_else(|| Some(link.direct()?.span_limit()));
        // On a link that takes no blocks as they lie, density is judged as if any number would do.
        let span_limit = span_limit.unwrap_or(usize::MAX);
        Self { link: link.name(peer), bulk: bulk.map(|(name, _)| name), span_limit }
    }

    /// What people call a route, and the driver that it goes through.
    pub fn of(&self, route: Route) -> (&'static str, &'static str) {
        match route {
            Route::Short => ("short", self.link),
            Route::Eager => ("eager", self.link),
            Route::Iovec => ("iovec", self.bulk.unwrap_or(self.link)),
            Route::Copy(_) => ("pipelined copy", self.link),
            Route::Staged => ("staged", self.link),
            Route::Direct => ("GPU Direct", self.link),
            Route::Ipc => ("device to device", "ipc"),
        }
    }
}

/// What a buffer is, then what is done with it: "device, contiguous: copy, staged through shm".
pub(crate) fn describe(memory: &Memory, route: Route, drivers: Drivers, thresholds: &Thresholds) -> String {
    let plan = memory.plan(thresholds, drivers.span_limit);
    let is_sparse = plan.is_some_and(|plan| matches!(plan.method, Method::Copy { .. }));
    let shape = plan.map_or("contiguous".into(), |plan| plan.to_string());
    let reason = match route {
        Route::Short | Route::Eager => ", small".into(),
        Route::Copy(Cause::Small) => format!(", under {} B in all", thresholds.large),
        Route::Copy(Cause::Sparse) if !is_sparse => ", the other end is sparse".into(),
        Route::Copy(Cause::Unreachable) => ", cma is off or denied".into(),
        Route::Copy(Cause::Faster) => ", cma is not known to be faster".into(),
        Route::Staged | Route::Direct if memory.device().is_none() => ", the other end is on a device".into(),
        _ => String::new(),
    };
    let method = match memory.device() {
        Some(device) if route == Route::Direct && !is_sparse && device.can_be_registered() => String::new(),
        Some(device) => format!("{}, ", device.method()),
        None if is_sparse || (plan.is_some() && !matches!(route, Route::Iovec | Route::Direct)) => {
            "pack loop, ".into()
        }
        None => String::new(),
    };
    let (way, driver) = drivers.of(route);
    format!("{}, {shape}{reason}: {method}{way} through {driver}", memory.kind)
}

/// Prints each distinct route once, for `CANELE_EXPLAIN`.
pub(crate) struct Explainer {
    rank: Rank,
    drivers: Vec<Drivers>,
    thresholds: Thresholds,
    said: HashSet<String>,
}

impl Explainer {
    pub fn new(rank: Rank, size: u32, links: &mut Links, thresholds: Thresholds) -> Self {
        let drivers = (0..size).map(|peer| Drivers::to(peer, links)).collect();
        Self { rank, drivers, thresholds, said: HashSet::new() }
    }

    /// Learns the way to one more peer.
    pub fn add_peer(&mut self, links: &mut Links) {
        self.drivers.push(Drivers::to(self.drivers.len() as Rank, links));
    }

    #[cold]
    pub fn note(&mut self, verb: &str, memory: &Memory, route: Route, peer: Rank) {
        let route = describe(memory, route, self.drivers[peer as usize], &self.thresholds);
        let line = format!("rank {} {verb} {route}", self.rank);
        if !self.said.contains(&line) {
            report(&line);
            self.said.insert(line);
        }
    }
}
