//! Host files, lists of hosts and Slurm's allocations, and the dealing of ranks to what they name.

#![no_main]

// `mpiexec` is a program, so its modules are compiled here.
#[path = "../../tools/src/mpiexec/hosts.rs"]
#[expect(dead_code, reason = "what reads a file or asks the machine is not called")]
mod hosts;
#[path = "../../tools/src/mpiexec/spread.rs"]
mod spread;

use canele_base::{Error, ErrorKind};
use canele_fuzz::assert_says;
use canele_launch::MOST_RANKS;
use hosts::{Host, MOST_HOSTS};
use spread::{Count, Spread, Wish};

fn usage(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Argument, message)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match hosts::lines(input) {
        Ok(hosts) => check(hosts),
        Err(error) if error.to_string().starts_with("line ") => {}
        Err(error) => assert_says(&error, &["names no host"]),
    }
    if let Some((nodes, counts)) = String::from_utf8_lossy(input).split_once('|') {
        hosts::allocation(nodes, counts).into_iter().for_each(check);
    }
});

/// Each name is one harmless word to a remote shell, and survives being passed to a spawned job.
fn check(hosts: Vec<Host>) {
    assert!((1..=MOST_HOSTS).contains(&hosts.len()));
    for host in hosts.iter().step_by(hosts.len().div_ceil(16)) {
        assert!(host.name.len() < 1 << 10, "names would fill memory");
        assert!((1..=MOST_RANKS).contains(&host.slots) && !host.name.starts_with('-'));
        assert!(host.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._@:%".contains(&byte)));
        assert_eq!(hosts::list(&hosts::entry(host)), Ok(vec![host.clone()]));
    }
    for (by_node, count) in
        [(false, Count::Ranks(9)), (true, Count::Ranks(9)), (false, Count::Grid { nodes: 3, each: 3 })]
    {
        let wishes = vec![Wish { count: Some(count), hosts: Some(hosts.clone()) }];
        let spread = Spread { wishes, per_node: None, by_node };
        match spread.deal(&[]) {
            Ok(deal) => {
                assert!(deal.homes.len() == 9 && deal.homes.iter().all(|&home| home < deal.nodes.len()))
            }
            Err(_) => assert!(count != Count::Ranks(9) && spread.universe().len() < 3),
        }
    }
}
