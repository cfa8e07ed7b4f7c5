//! Which of a machine's addresses a rank listens on, and in which order it tries a peer's.

use std::cmp::Reverse;
use std::net::{IpAddr, SocketAddr};

use if_addrs::IfAddr;

/// How the names begin of bridges that lead only to a machine's own containers and guests.
const PRIVATE_BRIDGES: &[&str] = &["docker", "br-", "virbr", "lxcbr", "lxdbr", "podman", "cni", "vboxnet"];

/// The addresses that share their first `prefix` bits with one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Subnet {
    pub address: IpAddr,
    prefix: u32,
}

impl Subnet {
    fn parse(text: &str) -> Option<Self> {
        let (address, prefix) = text.split_once('/').map_or((text, None), |(one, other)| (one, Some(other)));
        let address: IpAddr = address.parse().ok()?;
        let width = if address.is_ipv4() { 32 } else { 128 };
        let prefix = prefix.map_or(Some(width), |digits| digits.parse().ok())?;
        (prefix <= width).then_some(Self { address, prefix })
    }

    fn contains(self, other: IpAddr) -> bool {
        match (self.address, other) {
            (IpAddr::V4(one), IpAddr::V4(other)) => {
                (one.to_bits() ^ other.to_bits()).leading_zeros() >= self.prefix
            }
            (IpAddr::V6(one), IpAddr::V6(other)) => {
                (one.to_bits() ^ other.to_bits()).leading_zeros() >= self.prefix
            }
            _ => false,
        }
    }
}

/// One address of an interface that is up.
#[derive(Clone, Debug)]
pub(super) struct Interface {
    pub name: String,
    pub subnet: Subnet,
    /// In Mb/s, or 0 if unknown.
    speed: u32,
}

impl Interface {
    #[cfg(any(test, fuzzing))]
    pub fn imagined(name: &str, subnet: &str, speed: u32) -> Self {
        Self { name: name.into(), subnet: Subnet::parse(subnet).expect("it is a subnet"), speed }
    }

    fn matches(&self, rule: &str) -> bool {
        match (Subnet::parse(rule), rule.strip_suffix('*')) {
            (Some(subnet), _) => subnet.contains(self.subnet.address),
            (None, Some(start)) => self.name.starts_with(start),
            (None, None) => self.name == rule,
        }
    }
}

/// This machine's addresses, but for link-local IPv6 ones, which mean nothing to another machine.
pub(super) fn list() -> std::io::Result<Vec<Interface>> {
    let describe = |found: if_addrs::Interface| {
        let prefix = match &found.addr {
            IfAddr::V4(address) => address.prefixlen,
            IfAddr::V6(address) if address.ip.is_unicast_link_local() => return None,
            IfAddr::V6(address) => address.prefixlen,
        };
        let speed = std::fs::read_to_string(format!("/sys/class/net/{}/speed", found.name));
        let speed = speed.ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0);
        let subnet = Subnet { address: found.ip(), prefix: prefix.into() };
        (found.is_oper_up() || found.is_loopback()).then_some(Interface { name: found.name, subnet, speed })
    };
    Ok(if_addrs::get_if_addrs()?.into_iter().filter_map(describe).collect())
}

/// The addresses to listen on, the best first. `rules` are as in `CANELE_TCP_INTERFACES`.
pub(super) fn choose(all: &[Interface], rules: &str, is_one_machine: bool) -> Vec<Interface> {
    let rules = rules.split(',').map(str::trim).filter(|rule| !rule.is_empty());
    let (banned, named): (Vec<_>, Vec<_>) = rules.partition(|rule| rule.starts_with('^'));
    let place = |each: &Interface| named.iter().position(|rule| each.matches(rule));
    let is_allowed = |each: &&Interface| {
        (named.is_empty() || place(each).is_some()) && !banned.iter().any(|rule| each.matches(&rule[1..]))
    };
    let mut chosen: Vec<_> = all.iter().filter(is_allowed).cloned().collect();
    // Loopback is all that one machine needs, and the last thing that several do.
    let suits = |each: &Interface| each.subnet.address.is_loopback() == is_one_machine;
    if chosen.iter().any(suits) {
        chosen.retain(suits);
    }
    chosen.sort_by_key(|each| {
        let is_bridge = PRIVATE_BRIDGES.iter().any(|start| each.name.starts_with(start));
        (place(each), is_bridge, Reverse(each.speed), each.subnet.address.is_ipv6())
    });
    chosen
}

/// Puts a peer's addresses that are on one of our subnets first. One that we have too leads back to this
/// machine, so it goes last.
pub(super) fn order(addresses: &mut [SocketAddr], ours: &[Interface]) {
    addresses.sort_by_key(|theirs| {
        let is_ours = ours.iter().any(|each| each.subnet.address == theirs.ip());
        (is_ours, !ours.iter().any(|each| each.subnet.contains(theirs.ip())))
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine() -> Vec<Interface> {
        let all = [
            ("lo", "127.0.0.1/8", 0),
            ("lo", "::1/128", 0),
            ("docker0", "172.17.0.1/16", 10_000),
            ("eth0", "fd00::5/64", 1000),
            ("eth0", "10.0.0.5/24", 1000),
            ("ib0", "10.1.0.5/16", 100_000),
        ];
        all.map(|(name, subnet, speed)| Interface::imagined(name, subnet, speed)).into()
    }

    #[test]
    fn the_fastest_interface_leads_unless_others_are_named() {
        for (rules, is_one_machine, expected) in [
            ("", false, "10.1.0.5 10.0.0.5 fd00::5 172.17.0.1"),
            ("", true, "127.0.0.1 ::1"),
            ("eth0, ib*", false, "10.0.0.5 fd00::5 10.1.0.5"),
            ("eth0", true, "10.0.0.5 fd00::5"),
            ("^ib0,^172.16.0.0/12", false, "10.0.0.5 fd00::5"),
            ("::/0", false, "fd00::5"),
            ("::/0", true, "::1"),
            ("10.0.0.5", false, "10.0.0.5"),
            ("lo", false, "127.0.0.1 ::1"),
            ("eth,10.0.0.0/33", false, ""),
        ] {
            let chosen = choose(&machine(), rules, is_one_machine);
            let addresses: Vec<_> = chosen.iter().map(|each| each.subnet.address.to_string()).collect();
            assert_eq!(addresses.join(" "), expected, "{rules}");
        }
    }

    #[test]
    fn a_peer_is_sought_on_a_common_subnet_first_and_at_our_own_address_last() {
        let [own, routed, near] =
            ["172.17.0.1:1", "10.9.0.6:1", "10.0.0.6:1"].map(|text| text.parse().unwrap());
        let mut addresses = [own, routed, near];
        order(&mut addresses, &machine());
        assert_eq!(addresses, [near, routed, own]);
    }
}
