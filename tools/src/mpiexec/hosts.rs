//! Lists of hosts. Each must name this machine, which is told without looking up any name.

use std::net::{IpAddr, UdpSocket};

use canele_base::Result;

use crate::usage;

/// Checks entries such as `node`, `node:4` and `node slots=4`, and returns how many ranks they ask for.
pub(super) fn slots<'a>(entries: impl Iterator<Item = &'a str>) -> Result<usize> {
    let own_name = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let mut total = 0usize;
    for entry in entries {
        let mut words = entry.split('#').next().unwrap_or_default().split_whitespace();
        let Some(first) = words.next() else { continue };
        let (host, count) = match first.split_once(':') {
            Some((host, count)) if first.parse::<IpAddr>().is_err() => (host, count),
            _ => (first, words.find_map(|word| word.strip_prefix("slots=")).unwrap_or("1")),
        };
        if !is_this_machine(host, &own_name) {
            return Err(usage(format!(
                "{host} is not this machine ({own_name}), and Canelé runs jobs on one machine only; start \
                 the job there, or name no host"
            )));
        }
        total = total.saturating_add(super::options::count(entry.trim(), count)?);
    }
    if total == 0 {
        Err(usage("the list of hosts is empty; name this machine, or give no list"))
    } else {
        Ok(total)
    }
}

fn is_this_machine(host: &str, own_name: &str) -> bool {
    if let Ok(address) = host.parse::<IpAddr>() {
        // Only an address of this machine can be bound. Nothing is sent.
        return address.is_loopback() || UdpSocket::bind((address, 0)).is_ok();
    }
    let is_short_for = |short: &str, long: &str| {
        long.split('.').next().is_some_and(|start| start.eq_ignore_ascii_case(short))
    };
    host.eq_ignore_ascii_case(own_name)
        || is_short_for("localhost", host)
        || is_short_for(host, own_name)
        || is_short_for(own_name, host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_counted_in_both_peers_formats() {
        let file = "# two\nlocalhost:2\n\n127.0.0.1 slots=3 max_slots=9 # three\n::1\n";
        assert_eq!(slots(file.lines()).unwrap(), 6);
    }

    #[test]
    fn a_name_matches_with_or_without_its_domain() {
        assert!(is_this_machine("Node1", "node1.example") && is_this_machine("node1.example", "node1"));
        assert!(!is_this_machine("node10", "node1") && !is_this_machine("node1.other", "node1.example"));
    }
}
