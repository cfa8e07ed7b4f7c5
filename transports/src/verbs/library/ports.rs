//! Which port to use, and by which of its addresses.

use std::cmp::Reverse;
use std::net::Ipv6Addr;
use std::path::Path;
use std::{fs, io};

use canele_base::PciAddress;

use super::context::Context;
use super::sys::*;
use crate::selector::Pick;

/// What the attributes of `NMAD_DRIVER` ask for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Wanted<'a> {
    pub device: Option<&'a str>,
    pub port: Option<u8>,
    pub gid_index: Option<u8>,
    pub pick: Pick,
}

/// An active port of an open device.
#[derive(Clone, Copy)]
pub(super) struct Port {
    pub number: u8,
    pub attributes: ibv_port_attr,
    pub gid_index: u8,
    pub gid: [u8; 16],
}

impl Port {
    pub fn is_ethernet(&self) -> bool {
        u32::from(self.attributes.link_layer) == IBV_LINK_LAYER_ETHERNET
    }

    pub fn gigabits(&self) -> u32 {
        gigabits(self.attributes.active_width, self.attributes.active_speed)
    }

    fn merit(&self) -> (bool, u32) {
        (!self.is_ethernet(), self.gigabits())
    }
}

/// Whether a device in `class`, its folder of sysfs, has an active port. It loads nothing.
pub(crate) fn shows_an_active_port(class: &Path) -> bool {
    let within =
        |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut ports = within(class).flat_map(|device| within(&device.join("ports")));
    ports.any(|port| fs::read_to_string(port.join("state")).is_ok_and(|state| state.starts_with("4:")))
}

/// The device and number of each active port, the best first.
pub(crate) fn active_ports(library: &str) -> Vec<(String, u8)> {
    let (listed, mut found) = (Context::list(library, |_| true).unwrap_or_default(), Vec::new());
    for context in listed.into_iter().filter_map(|(_, opened)| opened?.ok()) {
        let ports =
            (1..=context.limits.phys_port_cnt).filter_map(|number| examine(&context, number, None).ok());
        found.extend(ports.map(|port| (Reverse(port.merit()), context.name.clone(), port.number)));
    }
    found.sort();
    found.into_iter().map(|(_, device, number)| (device, number)).collect()
}

/// Opens one of the fastest wanted ports. InfiniBand comes before Ethernet.
pub(super) fn choose(library: &str, wanted: Wanted<'_>) -> io::Result<(Context, Port)> {
    let listed = Context::list(library, |name| wanted.device.is_none_or(|wanted| wanted == name))?;
    let names = listed.iter().map(|(name, _)| &**name).collect::<Vec<_>>().join(", ");
    let (mut usable, mut problems) = (Vec::new(), Vec::new());
    for (name, opened) in listed {
        match opened {
            None => {}
            Some(Err(cause)) => problems.push(format!("{name} cannot be opened: {cause}")),
            Some(Ok(context)) => {
                let numbers = wanted.port.map_or(1..=context.limits.phys_port_cnt, |port| port..=port);
                let ports = numbers.map(|number| examine(&context, number, wanted.gid_index));
                let ports = ports.filter_map(|port| port.map_err(|why| problems.push(why.to_string())).ok());
                let ports = Vec::from_iter(ports);
                usable.push((context, ports));
            }
        }
    }
    usable.sort_by(|(one, _), (other, _)| one.name.cmp(&other.name));
    let candidates = candidates(usable.iter().map(|(_, ports)| &ports[..]), wanted.pick);
    let cards = candidates.iter().map(|&(device, _)| PciAddress::of_class_member(&usable[device].0.path));
    let chosen = candidates.get(wanted.pick.among(cards).unwrap_or(0));
    chosen.map(|&(device, port)| (usable.swap_remove(device).0, port)).ok_or_else(|| {
        io::Error::other(match wanted.device {
            _ if !problems.is_empty() => problems.join("; "),
            _ if names.is_empty() => {
                "libibverbs finds no device; load the card's kernel driver and ib_uverbs, \
                                      and install its provider (ibverbs-providers)"
                    .into()
            }
            name => {
                format!("there is no device {}; set ibv_device to one of {names}", name.unwrap_or_default())
            }
        })
    })
}

/// The ports to `pick` among, the fastest first, each with the place of its device. Only rails take a device's second
/// port, after the first ones that are as fast.
fn candidates<'a>(devices: impl Iterator<Item = &'a [Port]>, pick: Pick) -> Vec<(usize, Port)> {
    let mut all = Vec::new();
    for (device, ports) in devices.enumerate() {
        let mut ports = ports.to_vec();
        ports.sort_by_key(|port| Reverse(port.merit()));
        all.extend(ports.into_iter().enumerate().map(|(turn, port)| (turn, device, port)));
    }
    all.sort_by_key(|&(turn, _, port)| (Reverse(port.merit()), turn));
    // Ranks that take different cards must still reach each other, so those must be of one subnet.
    let kind = |port: &Port| (port.merit(), port.gid.first_chunk::<8>().copied());
    let best = all.first().map(|(.., port)| kind(port));
    all.retain(|(turn, _, port)| matches!(pick, Pick::Rail(_)) || *turn == 0 && Some(kind(port)) == best);
    all.into_iter().map(|(_, device, port)| (device, port)).collect()
}

fn examine(context: &Context, number: u8, gid_index: Option<u8>) -> io::Result<Port> {
    let (name, count) = (&context.name, context.limits.phys_port_cnt);
    if !(1..=count).contains(&number) {
        return Err(io::Error::other(format!("{name} has no port {number}; set ibv_port from 1 to {count}")));
    }
    let attributes = active(context, number)?;
    let mut port = Port { number, attributes, gid_index: 0, gid: [0; 16] };
    let is_routable = |index| {
        let kind = context.path.join(format!("ports/{number}/gid_attrs/types/{index}"));
        fs::read_to_string(kind).is_ok_and(|kind| kind.contains("v2"))
    };
    let entries =
        (0..=u8::MAX).take(attributes.gid_tbl_len as usize).map(|index| (index, context.gid(number, index)));
    port.gid_index =
        gid_index.or_else(|| port.is_ethernet().then(|| best_gid(entries, is_routable))).unwrap_or(0);
    port.gid = context.gid(number, port.gid_index);
    if port.gid == [0; 16] {
        let cure = match gid_index {
            Some(_) => "unset ibv_gid_index, or set it to one that `ibv_devinfo -v` lists",
            None => "give its network interface an IP address",
        };
        return Err(io::Error::other(format!(
            "port {number} of {name} has no GID {}; {cure}",
            port.gid_index
        )));
    }
    Ok(port)
}

/// The attributes of a port, if it is active.
pub(super) fn active(context: &Context, number: u8) -> io::Result<ibv_port_attr> {
    let port = context.port(number)?;
    let (state, cure) = match port.state {
        IBV_PORT_ACTIVE | IBV_PORT_ACTIVE_DEFER => return Ok(port),
        IBV_PORT_INIT | IBV_PORT_ARMED => ("not configured", "start a subnet manager, such as opensm"),
        _ if u32::from(port.link_layer) == IBV_LINK_LAYER_ETHERNET => {
            ("down", "check its cable, and bring its network interface up")
        }
        _ => ("down", "check its cable and its switch"),
    };
    let name = &context.name;
    Err(io::Error::other(format!(
        "port {number} of {name} is {state}; {cure}, or choose another with ibv_device and ibv_port"
    )))
}

/// The index of the GID that reaches the furthest: RoCE v2 before v1, and then IPv4 before IPv6 before an
/// address of the link alone.
fn best_gid(entries: impl Iterator<Item = (u8, [u8; 16])>, is_routable: impl Fn(u8) -> bool) -> u8 {
    let merit = |&(index, gid): &(u8, [u8; 16])| {
        let (address, ipv4) = (Ipv6Addr::from(gid), Ipv6Addr::from(gid).to_ipv4_mapped());
        let is_local = ipv4.map_or(address.is_unicast_link_local(), |address| address.is_link_local());
        Reverse((is_routable(index), !is_local, ipv4.is_some()))
    };
    entries.filter(|(_, gid)| *gid != [0; 16]).min_by_key(merit).map_or(0, |(index, _)| index)
}

fn gigabits(width: u8, speed: u8) -> u32 {
    let by_bit = |code: u8, values: &[u32]| values.get(code.trailing_zeros() as usize).copied().unwrap_or(0);
    by_bit(width, &[1, 4, 8, 12, 2]) * by_bit(speed, &[25, 50, 100, 100, 140, 250, 500, 1000]) / 10
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn the_gid_that_reaches_the_furthest_is_chosen() {
        for (table, best) in [
            ("fe80::1/1 fe80::1/2 ::ffff:10.0.0.1/1 ::ffff:10.0.0.1/2", 3),
            ("fe80::1/2 ::/2 2001:db8::1/2 ::ffff:169.254.0.1/2", 2),
            ("2001:db8::1/2 ::ffff:10.0.0.1/2 ::ffff:10.0.0.2/2", 1),
            ("fe80::1/1 fe80::1/2 ::/2", 1),
        ] {
            let table: Vec<_> = table.split(' ').map(|entry| entry.split_once('/').unwrap()).collect();
            let gids = table.iter().map(|(gid, _)| gid.parse::<Ipv6Addr>().unwrap().octets());
            assert_eq!(best_gid((0..).zip(gids), |index| table[index as usize].1 == "2"), best, "{table:?}");
        }
    }

    #[test]
    fn ranks_share_the_fastest_cards_and_rails_take_every_port() {
        let port = |number, active_speed| {
            // SAFETY: the attributes are all integers.
            let zeros = unsafe { std::mem::zeroed() };
            let attributes = ibv_port_attr { active_width: 2, active_speed, ..zeros };
            Port { number, attributes, gid_index: 0, gid: [1; 16] }
        };
        let devices = [&[port(1, 32), port(2, 32)][..], &[], &[port(1, 16), port(2, 32)], &[port(1, 4)]];
        let order = |pick| {
            let found = candidates(devices.into_iter(), pick);
            Vec::from_iter(found.iter().map(|(device, port)| (*device, port.number)))
        };
        assert_eq!(order(Pick::Turn(0)), [(0, 1), (2, 2)]);
        assert_eq!(order(Pick::Rail(0)), [(0, 1), (2, 2), (0, 2), (2, 1), (3, 1)]);
    }

    #[test]
    fn a_rate_is_lanes_times_speed() {
        let (qdr, fdr, edr, hdr100, ndr, unknown) = ((2, 4), (2, 16), (2, 32), (16, 64), (2, 128), (0, 0));
        let rates = [qdr, fdr, edr, hdr100, ndr, unknown].map(|(width, speed)| gigabits(width, speed));
        assert_eq!(rates, [40, 56, 100, 100, 400, 0]);
    }

    #[test]
    fn only_an_active_port_shows() {
        let class = tempfile::tempdir().unwrap();
        assert!(!shows_an_active_port(&class.path().join("absent")));
        for (port, state, shows) in [
            ("a/ports/1", "1: DOWN\n", false),
            ("b/ports/1", "2: INIT\n", false),
            ("b/ports/2", "4: ACTIVE\n", true),
        ] {
            let port = class.path().join(port);
            fs::create_dir_all(&port).unwrap();
            fs::write(port.join("state"), state).unwrap();
            assert_eq!(shows_an_active_port(class.path()), shows, "{state}");
        }
    }
}
