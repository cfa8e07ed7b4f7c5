//! Which protocol carries small packets, and which carries long messages.

use std::io;

use canele_base::Settings;
use canele_base::settings::Driver;

/// Past this many nodes, rings cost too much memory and polling.
const FEW_NODES: usize = 16;
/// From this rate on, a copy is slower than the wire.
const FAST_GIGABITS: u32 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Small {
    /// Written to the peer's ring from the registered buffer in which they were built.
    ByBuf,
    /// Copied, and then written to the peer's ring.
    ByCopy,
    /// Sent to the one queue that the peer has for all.
    Srq,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Large {
    /// Written from pool to pool. The engine makes the copies.
    Lr2,
    /// Written from the program's memory to the program's memory.
    Rcache,
    /// Sent from several runs of the program's memory, to a receive of several more.
    SendRecv,
}

/// The ranks of a job need not have the same: each sends packets, and expects transfers, in its own way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pair(pub Small, pub Large);

const NAMED: [(Driver, &str, Pair); 7] = [
    (Driver::IbLr2, "iblr2", Pair(Small::ByBuf, Large::Lr2)),
    (Driver::IbSrq, "ibsrq", Pair(Small::Srq, Large::Lr2)),
    (Driver::IbSrqRcache, "ibsrqrcache", Pair(Small::Srq, Large::Rcache)),
    (Driver::IbCopy, "ibcopy", Pair(Small::ByCopy, Large::Lr2)),
    (Driver::IbRcache, "ibrcache", Pair(Small::ByBuf, Large::Rcache)),
    (Driver::IbCopyRcache, "ibcopyrcache", Pair(Small::ByCopy, Large::Rcache)),
    (Driver::IbSendrecv, "ibsendrecv", Pair(Small::ByBuf, Large::SendRecv)),
];
/// Only the list can ask for this pair.
const UNNAMED: &str = "ibsrq,ibsendrecv";

impl Pair {
    pub fn choose(settings: &Settings, nodes: usize, gigabits: u32) -> io::Result<Self> {
        let named = settings.driver.as_ref().map(|choice| choice.driver);
        if let Some(&(.., pair)) = NAMED.iter().find(|(driver, ..)| Some(*driver) == named) {
            return Ok(pair);
        }
        // A protocol is asked for, forbidden, or left to suit the job or not.
        let merit = |driver, variable: Option<bool>, suits: bool| match variable
            .or(settings.netselector.verdict(driver))
        {
            Some(true) => Some(2),
            Some(false) => None,
            None => Some(u8::from(suits)),
        };
        let (is_few, is_fast) = (nodes <= FEW_NODES, gigabits >= FAST_GIGABITS);
        let small = best([
            (Small::Srq, merit(Driver::IbSrq, settings.ibverbs_srq, !is_few)),
            (Small::ByBuf, merit(Driver::IbBuf, None, is_few)),
        ]);
        let large = best([
            (Large::Rcache, merit(Driver::IbRcache, settings.ibverbs_rcache, is_fast)),
            (Large::Lr2, merit(Driver::IbLr2, None, !is_fast)),
            (Large::SendRecv, merit(Driver::IbSendrecv, None, false)),
        ]);
        let small = if named == Some(Driver::IbBuf) { Some(Small::ByBuf) } else { small };
        small.zip(large).map(|(small, large)| Self(small, large)).ok_or_else(|| {
            let cure = if small.is_none() { "ibbuf or ibsrq" } else { "iblr2, ibrcache or ibsendrecv" };
            io::Error::other(format!("PADICO_NETSELECTOR_LIST={} must allow {cure}", settings.netselector))
        })
    }

    /// What `NMAD_DRIVER` calls it.
    pub fn name(self) -> &'static str {
        NAMED.iter().find(|(.., pair)| *pair == self).map_or(UNNAMED, |(_, name, _)| name)
    }

    pub fn is_named(name: &str) -> bool {
        name == UNNAMED || NAMED.iter().any(|(_, each, _)| *each == name)
    }
}

/// The first of the greatest merit.
fn best<T, const N: usize>(choices: [(T, Option<u8>); N]) -> Option<T> {
    let allowed = choices.into_iter().rev().filter(|(_, merit)| merit.is_some());
    allowed.max_by_key(|(_, merit)| *merit).map(|(choice, _)| choice)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn chosen(variables: &str, nodes: usize, gigabits: u32) -> io::Result<&'static str> {
        let variables = variables.replace("LIST", "PADICO_NETSELECTOR_LIST");
        let (settings, _) =
            Settings::parse(variables.split(' ').filter_map(|each| each.split_once('='))).unwrap();
        assert!(settings.allows(Driver::Ibverbs), "{variables}");
        Pair::choose(&settings, nodes, gigabits).map(Pair::name)
    }

    #[test]
    fn the_pair_follows_the_name_then_the_variables_then_the_list_then_the_job() {
        for (variables, nodes, gigabits, name) in [
            ("", 16, 56, "iblr2"),
            ("", 17, 56, "ibsrq"),
            ("NMAD_DRIVER=ib", 2, 100, "ibrcache"),
            ("NMAD_DRIVER=ibverbs", 17, 200, "ibsrqrcache"),
            ("NMAD_DRIVER=ibbuf", 17, 200, "ibrcache"),
            ("NMAD_DRIVER=ibbuf", 17, 40, "iblr2"),
            ("NMAD_IBVERBS_SRQ=1 NMAD_IBVERBS_RCACHE=1", 2, 40, "ibsrqrcache"),
            ("NMAD_IBVERBS_SRQ=0 NMAD_IBVERBS_RCACHE=0 LIST=ibrcache,defaults", 99, 400, "iblr2"),
            ("NMAD_DRIVER=ibcopy NMAD_IBVERBS_SRQ=1", 99, 400, "ibcopy"),
            ("LIST=ibsrq,ibrcache,defaults", 2, 40, "ibsrqrcache"),
            ("LIST=self,shm,ibbuf,iblr2", 99, 400, "iblr2"),
            ("LIST=^ibbuf,^ibrcache,defaults", 2, 400, "ibsrq"),
            ("LIST=^iblr2,defaults", 2, 40, "ibrcache"),
            ("LIST=ibsendrecv,defaults", 2, 400, "ibsendrecv"),
            ("LIST=ibsendrecv,defaults", 17, 40, "ibsrq,ibsendrecv"),
        ] {
            assert_eq!(chosen(variables, nodes, gigabits).unwrap(), name, "{variables}");
        }
        for (_, name, _) in NAMED {
            assert_eq!(chosen(&format!("NMAD_DRIVER={name}"), 17, 100).unwrap(), name);
        }
    }

    #[test]
    fn a_list_that_forbids_every_protocol_of_a_size_is_refused() {
        let error = chosen("LIST=^ibsrq,^ibbuf,defaults", 2, 40).unwrap_err().to_string();
        assert!(error.ends_with("must allow ibbuf or ibsrq"), "{error}");
    }
}
