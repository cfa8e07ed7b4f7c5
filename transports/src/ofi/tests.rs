//! The drivers on the real library. `ci/ofi` names other libraries and providers.

use std::env;
use std::io::Write;

use canele_base::Rank;

use super::library::Library;
use crate::testing::{Store, job_with, until};
use crate::{Appetite, Header, Links};

/// A job of four on `driver` and any rails after it, if the library is here.
pub fn job(driver: &str) -> Option<Vec<Links>> {
    job_in(&Store::default(), driver)
}

fn job_in(store: &Store, driver: &str) -> Option<Vec<Links>> {
    let library = env::var("TEST_OFI_LIBRARY").unwrap_or("libfabric.so.1".into());
    if let Err(cause) = Library::open(&library) {
        assert!(env::var_os("CI").is_none(), "this test needs libfabric: {cause}");
        // Unlike `eprintln!`, this is shown for a test that passes.
        let _ = writeln!(std::io::stderr(), "a test is skipped: it needs libfabric");
        return None;
    }
    let attributes = env::var("TEST_OFI_ATTRIBUTES").unwrap_or("provider=tcp:domain=lo".into());
    let (driver, rails) = driver.split_at(driver.find('+').unwrap_or(driver.len()));
    let driver = format!("{driver}:{attributes}{rails}");
    Some(job_with(store, &[4], &[("NMAD_DRIVER", &driver), ("CANELE_OFI_LIBRARY", &library)]).unwrap())
}

fn greet(job: &mut [Links], from: Rank, to: Rank) {
    let links = &mut job[from as usize];
    links.link(to).connect(to).unwrap();
    assert!(links.send(to, Header { kind: 0, narrow: 0, wide: 0 }, 0, |_| ()));
    links.flush();
}

/// Polls `ranks` in turn until `count` packets have come, and gives their sources and destinations, sorted.
fn gather(job: &mut [Links], ranks: &[Rank], count: usize) -> Vec<(Rank, Rank)> {
    let mut ways = Vec::new();
    until(|| {
        for &rank in ranks {
            let polled = job[rank as usize].poll(|packet| {
                ways.push((packet.source, rank));
                Appetite::More
            });
            polled.unwrap();
        }
        ways.len() >= count
    });
    ways.sort_unstable();
    ways
}

/// Changes the byte at `offset` in the address that rank 0 has published, or changes it back.
fn garble(store: &Store, offset: usize) {
    let mut store = store.lock();
    let record = store.get_mut(&(0, "net".into())).unwrap();
    // The link's keys come first, and a byte is two digits.
    let at = record.find('~').unwrap() + 1 + 2 * (16 + offset);
    let digit = u8::from_str_radix(&record[at..=at], 16).unwrap();
    record.replace_range(at..=at, &format!("{:x}", digit ^ 1));
}

#[test]
fn msg_calls_that_cross_make_a_connection_whichever_end_answers_first() {
    for order in [[0, 1, 2, 3], [3, 2, 1, 0]] {
        let Some(mut job) = job("ofi_msg") else { return };
        let pairs = (0..4).flat_map(|from| (0..4).map(move |to| (from, to)));
        let ways: Vec<_> = pairs.filter(|(from, to)| from != to).collect();
        ways.iter().for_each(|&(from, to)| greet(&mut job, from, to));
        assert_eq!(gather(&mut job, &order, ways.len()), ways);
    }
}

#[test]
fn msg_rejects_a_caller_without_the_secret_and_goes_on() {
    // The dialect comes before it.
    const END_OF_SECRET: usize = 12 + 15;
    let store = Store::default();
    let Some(mut job) = job_in(&store, "ofi_msg") else { return };
    garble(&store, END_OF_SECRET);
    greet(&mut job, 1, 0);
    let mut refusal = None;
    until(|| {
        assert_eq!(job[0].poll(|_| panic!("a stranger was admitted")), Ok(false));
        refusal = job[1].poll(|_| Appetite::More).err();
        refusal.is_some()
    });
    assert_eq!(refusal.unwrap().to_string(), "rank 0 cannot be reached by ofi_msg: Connection refused");
    garble(&store, END_OF_SECRET);
    greet(&mut job, 2, 0);
    assert_eq!(gather(&mut job, &[0, 2], 1), [(2, 0)]);
}

#[test]
fn rxd_is_given_nothing_but_packets() {
    let Some(_) = job("ofi") else { return };
    let library = env::var("TEST_OFI_LIBRARY").unwrap_or("libfabric.so.1".into());
    for (provider, has_transfers) in [("tcp", true), ("udp;ofi_rxd", false)] {
        let driver = format!("ofi:provider={provider}:domain=lo");
        let variables = [("NMAD_DRIVER", &*driver), ("CANELE_OFI_LIBRARY", &library)];
        let mut job = job_with(&Store::default(), &[2], &variables).unwrap();
        let direct = job[0].link(1).direct().expect(provider);
        // Only the provider's own transfers raise this; a lone rail, which makes them of packets, does not.
        assert_eq!(direct.packets_up_to() > 64 << 10, has_transfers, "{provider}");
    }
}

#[test]
fn rdm_does_not_give_a_provider_the_address_of_another() {
    let store = Store::default();
    let Some(mut job) = job_in(&store, "ofi") else { return };
    // Each rank finds another part of the dialect changed: the protocol, the kind of address, the way to close.
    for (rank, offset) in [(1, 0), (2, 4), (3, 8)] {
        garble(&store, offset);
        let error = job[rank].link(0).connect(0).unwrap_err().to_string();
        assert!(error.contains("rank 0 cannot be reached by ofi: it has another provider"), "{error}");
        garble(&store, offset);
    }
}
