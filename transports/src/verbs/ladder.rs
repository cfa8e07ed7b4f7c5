//! Which channel a message takes, and when a peer has earned a better one.
//!
//! A message takes the first rule that fits its size and whose channel is open. The first rule that fits, open
//! or not, says what it would have liked, and a peer earns that channel by enough such traffic.

use canele_base::settings::{SendChannel, SendRule};
use canele_base::{Rank, Settings};

use super::channel::Channel;

/// Traffic is counted in messages, and a message counts once more for each of these in it.
const UNIT: usize = 4 << 10;
/// The link's probes are no longer. They go to every peer, and so earn nothing.
const PROBE: usize = 16;

/// The terms on which a channel is opened.
struct Rung {
    after: u16,
    cap: usize,
}

impl Rung {
    /// Where every peer can have the channel, none need prove itself.
    fn new(after: Option<usize>, usual: usize, cap: usize, size: u32) -> Self {
        Self { after: after.unwrap_or(if size as usize <= cap + 1 { 1 } else { usual }) as u16, cap }
    }
}

pub(crate) struct Ladder {
    /// The longest message of each, and its channel. The last fits all.
    rules: Vec<(usize, Channel)>,
    /// What a peer has for the asking.
    floor: Channel,
    connection: Rung,
    ring: Rung,
    /// For each peer, the traffic that would have liked at least a connection, and a ring.
    traffic: Vec<[u16; 2]>,
}

impl Ladder {
    /// Unless the settings have rules, every message takes the best channel that is open, up to `best`.
    pub fn new(size: u32, best: Channel, settings: &Settings) -> Self {
        let rule = |&SendRule { up_to, channel }: &SendRule| {
            let channel = match channel {
                SendChannel::Datagram => Channel::Datagram,
                SendChannel::Connection => Channel::Connection,
                SendChannel::Ring => Channel::Ring,
            };
            (up_to.map_or(usize::MAX, |bytes| bytes as usize), channel)
        };
        let usual =
            [Channel::Ring, Channel::Connection, Channel::Datagram].map(|channel| (usize::MAX, channel));
        let rules: Vec<_> = match &settings.ibverbs_rules {
            Some(rules) => rules.iter().map(rule).collect(),
            None => usual.into_iter().filter(|&(_, channel)| channel <= best).collect(),
        };
        let connect_after = settings.ibverbs_connect_after.map(|count| count.0);
        let ring_after = settings.ibverbs_ring_after.map(|count| count.0);
        Self {
            floor: rules.last().expect("there is a rule").1.min(Channel::Connection),
            rules,
            connection: Rung::new(connect_after, 16, settings.ibverbs_max_connections.0, size),
            ring: Rung::new(ring_after, 256, settings.ibverbs_max_rings.0, size),
            traffic: vec![[0; 2]; size as usize],
        }
    }

    /// The channel for a message of `len` bytes, among those up to `best`, which are open.
    pub fn for_message(&self, len: usize, best: Channel) -> Channel {
        self.fitting(len).find(|&channel| channel <= best.max(self.floor)).unwrap_or(self.floor)
    }

    /// The channel by which to expect a transfer of `len` bytes. Anything but datagrams has the sender connect.
    pub fn for_transfer(&self, len: usize, best: Channel) -> Channel {
        let mut channels = self.fitting(len).map(|channel| channel.min(Channel::Connection));
        channels.find(|&channel| channel <= best.max(self.floor)).unwrap_or(self.floor)
    }

    /// Notes that a message has left or a transfer is expected, and gives the best channel that the peer has
    /// earned. The endpoint then opens it, unless the peer has refused it before.
    pub fn earn(&mut self, peer: Rank, len: usize) -> Channel {
        let liked = self.fitting(len).next().filter(|_| len > PROBE).unwrap_or(Channel::Datagram);
        let weight = u16::try_from(1 + len / UNIT).unwrap_or(u16::MAX);
        let [connection, ring] = &mut self.traffic[peer as usize];
        if liked >= Channel::Connection {
            *connection = connection.saturating_add(weight);
        }
        if liked == Channel::Ring {
            *ring = ring.saturating_add(weight);
        }
        match (
            *connection >= self.connection.after || self.floor == Channel::Connection,
            *ring >= self.ring.after,
        ) {
            (true, true) => Channel::Ring,
            (true, false) => Channel::Connection,
            (false, _) => Channel::Datagram,
        }
    }

    /// Whether to open one more such channel, on our wish or a peer's, when `open` of them exist. A
    /// connection that a transfer needs is made whatever this says.
    pub fn admits(&self, channel: Channel, open: usize) -> bool {
        channel <= self.floor
            || open < if channel == Channel::Ring { self.ring.cap } else { self.connection.cap }
    }

    /// The channels of the rules that fit, in their order.
    fn fitting(&self, len: usize) -> impl Iterator<Item = Channel> {
        self.rules.iter().filter(move |&&(up_to, _)| len <= up_to).map(|&(_, channel)| channel)
    }
}

#[cfg(test)]
mod tests {
    use super::Channel::{Connection, Datagram, Ring};
    use super::*;

    fn ladder(size: u32, best: Channel, rules: &str) -> Ladder {
        Ladder::new(size, best, &Settings::parse([("CANELE_IBVERBS_RULES", rules)]).unwrap().0)
    }

    #[test]
    fn a_message_takes_the_first_rule_that_fits_and_is_open() {
        let ladder = ladder(2, Connection, "2K:ring,4K:datagram,64K:connection,datagram");
        let channels = |len| [Datagram, Connection, Ring].map(|best| ladder.for_message(len, best));
        assert_eq!(channels(2048), [Datagram, Datagram, Ring]);
        assert_eq!(channels(2049), [Datagram; 3]);
        assert_eq!(channels(4097), [Datagram, Connection, Connection]);
        assert_eq!([64 << 10, 65 << 10].map(|len| ladder.for_transfer(len, Ring)), [Connection, Datagram]);
    }

    #[test]
    fn only_a_large_job_makes_peers_earn_their_channels() {
        let messages_until = |size, channel| {
            let mut ladder = ladder(size, Ring, "");
            (1..1000).find(|_| ladder.earn(1, 100) >= channel)
        };
        assert_eq!([33, 129, 130].map(|size| messages_until(size, Connection)), [1, 1, 16].map(Some));
        assert_eq!([33, 34].map(|size| messages_until(size, Ring)), [1, 256].map(Some));
    }

    #[test]
    fn no_traffic_earns_what_no_rule_names_and_probes_earn_nothing() {
        for (best, rules, len, most) in [
            (Ring, "datagram", 1 << 30, Datagram),
            (Connection, "", 1 << 30, Connection),
            (Ring, "", 16, Datagram),
        ] {
            let mut ladder = ladder(2, best, rules);
            assert_eq!((0..1000).map(|_| ladder.earn(1, len)).max(), Some(most));
        }
    }

    #[test]
    fn rules_that_end_in_a_connection_start_every_peer_on_one() {
        let ladder = ladder(1000, Ring, "ring");
        assert_eq!(ladder.for_message(1, Datagram), Connection);
        assert!(ladder.admits(Connection, 999) && ladder.admits(Ring, 31) && !ladder.admits(Ring, 32));
    }
}
