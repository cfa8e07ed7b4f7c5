//! The suite's part for [`Direct`](crate::Direct).

use std::collections::BTreeMap;

use canele_base::{Backing, Rank, Region};
use fastrand::Rng;

use super::{Job, noise};
use crate::testing::until;
use crate::{Appetite, Declined, Header, Link, Packet, Taker, Token};

/// What a rank's polls have told it.
#[derive(Default)]
struct News {
    ended: BTreeMap<Token, usize>,
    packets: Vec<Header>,
}

// SAFETY: it gives no place.
unsafe impl Taker for News {
    fn take(&mut self, packet: Packet<'_>) -> Appetite {
        assert!(packet.payload.is_empty());
        self.packets.push(packet.header);
        Appetite::More
    }

    fn ended(&mut self, token: Token, len: usize) {
        assert_eq!(self.ended.insert(token, len), None, "a transfer ended twice");
    }
}

/// Rank 0 and the last rank of a job, as ends 0 and 1.
struct Pair {
    job: Job,
    news: [News; 2],
}

impl Pair {
    fn new(mut job: Job) -> Self {
        job.greet();
        let last = job.last();
        job.0[0].link(last).connect(last).unwrap();
        Self { job, news: Default::default() }
    }

    fn rank(&self, end: usize) -> Rank {
        [0, self.job.last()][end]
    }

    /// The link of one end, and the rank of the other.
    fn link(&mut self, end: usize) -> (&mut dyn Link, Rank) {
        let (rank, peer) = (self.rank(end), self.rank(1 - end));
        (self.job.0[rank as usize].link(peer), peer)
    }

    fn poll_until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) {
        until(|| {
            is_done(self) || {
                for end in 0..2 {
                    let rank = self.rank(end) as usize;
                    self.job.0[rank].poll_into(&mut self.news[end]).unwrap();
                }
                false
            }
        });
    }

    /// Tries until the link accepts. The mock refuses at random, and a real library has no cause to.
    fn insist<R>(
        &mut self,
        end: usize,
        mut begin: impl FnMut(&mut dyn Link, Rank) -> Result<R, Declined>,
    ) -> R {
        let mut outcome = None;
        self.poll_until(|pair| {
            let (link, peer) = pair.link(end);
            outcome = begin(link, peer).ok();
            outcome.is_some()
        });
        outcome.unwrap()
    }
}

fn region(bytes: &mut [u8]) -> Region {
    Region { address: bytes.as_mut_ptr() as usize, len: bytes.len(), backing: Backing::Host }
}

/// Up to `limit` regions that make up `bytes`. Only a lone one is empty.
fn regions(dice: &mut Rng, bytes: &mut [u8], limit: usize) -> Vec<Region> {
    let len = bytes.len().div_ceil(dice.usize(1..=limit));
    if len == 0 { vec![region(bytes)] } else { bytes.chunks_mut(len).map(region).collect() }
}

fn any_len(dice: &mut Rng, longest: usize) -> usize {
    [0, 1, longest, dice.usize(..=300), dice.usize(..=20_000), dice.usize(..=longest)][dice.usize(..6)]
}

pub(super) fn deliveries_fill_what_is_expected(job: Job) {
    let (mut pair, mut dice) = (Pair::new(job), Rng::with_seed(1));
    let direct = pair.link(0).0.direct().unwrap();
    let (longest, limit) = (direct.longest().min(3 << 20), direct.span_limit());
    for round in 0..40 {
        let (to, from, mut transfers) = (round % 2, 1 - round % 2, Vec::new());
        // As many as the link takes, which must leave room for packets.
        for token in 0..if round < 2 { 64 } else { 4 } {
            let room = any_len(&mut dice, longest);
            let len = [room, room, dice.usize(..=room), 0][dice.usize(..4)];
            let (message, mut memory) = (noise(&mut dice, len), noise(&mut dice, room + 16));
            let (mut expected, place) = (memory.clone(), regions(&mut dice, &mut memory[8..8 + room], limit));
            expected[8..8 + len].copy_from_slice(&message);
            // SAFETY: the memory is kept until the transfer has ended.
            let expect =
                |link: &mut dyn Link, peer| unsafe { link.direct().unwrap().expect(peer, &place, token) };
            let (link, peer) = pair.link(to);
            let target = if token == 0 { Ok(pair.insist(to, expect)) } else { expect(link, peer) };
            transfers.extend(target.map(|target| (token, target, message, memory, expected)));
        }
        let header = Header { kind: 1, narrow: 2, wide: round as u64 };
        pair.insist(from, |link, peer| {
            link.send_bytes(peer, header, &[]).then_some(()).ok_or(Declined::Busy)
        });
        pair.poll_until(|pair| pair.news[to].packets == [header]);
        assert!(pair.news[to].ended.is_empty(), "a transfer ended before its delivery");

        dice.shuffle(&mut transfers);
        for (token, target, message, ..) in &mut transfers {
            let message = regions(&mut dice, message, limit);
            // SAFETY: the message is kept until the transfer has ended.
            pair.insist(from, |link, peer| unsafe {
                link.direct().unwrap().deliver(peer, &message, *target, *token)
            });
        }
        pair.poll_until(|pair| pair.news.iter().all(|news| news.ended.len() == transfers.len()));
        for (token, _, message, memory, expected) in &transfers {
            assert!(pair.news.iter().all(|news| news.ended[token] == message.len()));
            assert!(memory == expected, "{} bytes into {} are wrong", message.len(), memory.len() - 16);
        }
        pair.news = Default::default();
    }
}
