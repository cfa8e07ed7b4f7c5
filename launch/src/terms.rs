//! What the ranks of a job must have in common, lest they hang or misread each other.
//!
//! Rank 0 publishes its terms, and each other rank compares its own once the first fence is passed. So it costs one
//! lookup, and nothing has yet been done that depends on them. Every other setting may differ from rank to rank.

use canele_base::settings::{Driver, DriverChoice, TraceFilters};
use canele_base::{Error, ErrorKind, Rank, Result, Settings};

pub(crate) const KEY: &str = "terms";

/// What a term is called in messages, and its value. The version comes first in every version.
#[derive(Debug)]
pub(crate) struct Terms([(&'static str, String); 5]);

impl Terms {
    pub(crate) fn of(settings: &Settings) -> Self {
        let switch = |is_on| if is_on { "on" } else { "off" }.into();
        Self([
            ("the version of Canelé", env!("CARGO_PKG_VERSION").into()),
            ("the choice of drivers (NMAD_DRIVER or PADICO_NETSELECTOR_LIST)", drivers(settings)),
            // A trace is gathered by all ranks together.
            ("NMAD_TRACE", switch(settings.trace != TraceFilters::NONE)),
            // A datagram does not say whether it has one.
            ("NMAD_IBVERBS_CHECKSUM", switch(settings.ibverbs_checksum)),
            // A rank that computes answers probes at its own pace, which a hastier peer would take for death.
            ("CANELE_TCP_TIMEOUT", settings.tcp_timeout.0.to_string()),
        ])
    }

    /// A word that a directory can hold.
    pub(crate) fn encode(&self) -> String {
        self.0.each_ref().map(|(_, value)| word(value)).join("/")
    }

    /// Refuses to have `rank` in a job whose rank 0 has published `theirs`.
    pub(crate) fn compare(&self, rank: Rank, theirs: &str) -> Result<()> {
        let theirs = theirs.split('/').chain(std::iter::repeat("unknown"));
        let mut pairs = self.0.iter().zip(theirs).map(|((name, ours), theirs)| (name, word(ours), theirs));
        let Some((name, ours, theirs)) = pairs.find(|(_, ours, theirs)| ours != theirs) else {
            return Ok(());
        };
        let message = format!(
            "rank {rank} cannot join its job: {name} is {ours} here, but {theirs} at rank 0; give every rank the same"
        );
        Err(Error::new(ErrorKind::Setting, message))
    }
}

fn word(value: &str) -> String {
    value.replace(|letter: char| !letter.is_ascii_graphic() || "=/".contains(letter), "_")
}

/// As much of the choice as must agree. Machines settle among themselves which of the allowed networks joins them,
/// and each rank may name its own card and InfiniBand protocols.
fn drivers(settings: &Settings) -> String {
    let rail = |DriverChoice { driver, attributes, .. }| {
        let network = if driver == Driver::TcpPosix { Driver::Tcp } else { driver.network() };
        match attributes.iter().rfind(|(name, _)| name == "provider") {
            Some((_, provider)) => format!("{network}({provider})"),
            None => network.to_string(),
        }
    };
    match &settings.driver {
        Some(choice) if !settings.shares_memory() => choice.rails().map(rail).collect::<Vec<_>>().join("+"),
        None if !settings.shares_memory() => settings.netselector.to_string(),
        None if settings.netselector.has_multirail() => "shm,multirail".into(),
        _ => "shm".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn terms(variable: &str) -> Terms {
        Terms::of(&Settings::parse(variable.split_once('=')).unwrap().0)
    }

    #[test]
    fn drivers_may_differ_only_in_what_each_rank_settles_alone() {
        for (one, other, agree) in [
            ("NMAD_DRIVER=cma", "", true),
            ("NMAD_DRIVER=tcp:interface=lo", "NMAD_DRIVER=tcp_posix", true),
            ("NMAD_DRIVER=ibsrq:ibv_port=1", "NMAD_DRIVER=ibrcache:ibv_port=2", true),
            ("PADICO_NETSELECTOR_LIST=^cxi,defaults", "", true),
            ("NMAD_DRIVER=tcp", "", false),
            ("NMAD_DRIVER=tcp", "NMAD_DRIVER=local", false),
            ("NMAD_DRIVER=tcp+tcp", "NMAD_DRIVER=tcp", false),
            ("NMAD_DRIVER=ofi:provider=tcp", "NMAD_DRIVER=ofi:provider=a b/c=d", false),
            ("PADICO_NETSELECTOR_LIST=^shm,defaults", "", false),
            ("PADICO_NETSELECTOR_LIST=multirail,defaults", "", false),
        ] {
            let published = terms(other).encode();
            assert!(!published.contains([' ', '=']) && terms(other).compare(1, &published).is_ok());
            assert_eq!(terms(one).compare(1, &published).is_ok(), agree, "{one} and {other}");
        }
    }
}
