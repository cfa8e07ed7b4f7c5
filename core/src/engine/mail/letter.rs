//! A letter's form in a packet: its cover, an offer and a route if the cover says so, its head, and a body that is not
//! offered. A plain letter of up to 24 bytes is short.

use bytemuck::{Pod, Zeroable, bytes_of, cast_slice, pod_read_unaligned};
use canele_base::Rank;

use crate::engine::wire::Offer;
use crate::mail::tree::Stop;
use crate::message::Envelope;

/// The longest body that a cover can tell.
pub(super) const LONGEST_BODY: usize = (1 << 24) - 1;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(super) struct Marks: u8 {
        /// The body stays with the sender until it is asked for.
        const OFFERED = 1;
        /// It must not be asked for before the sender [admits](super::admission) it.
        const DEFERRED = 2;
        /// It must be asked for even if no receive wants it yet.
        const PRESSING = 4;
        /// The letter is part of a multicast.
        const ROUTED = 8;
        /// The body could not be read.
        const LOST = 16;
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Cover {
    pub tag: u64,
    pub space: u32,
    pub number: u32,
    pub head: u32,
    /// The length of an enclosed body, above the marks.
    body_and_marks: u32,
}

impl Cover {
    pub fn new(to: &Envelope, number: u32, head: usize) -> Self {
        Self { tag: to.tag, space: to.space, number, head: head as u32, body_and_marks: 0 }
    }

    pub fn enclosing(self, body: usize) -> Self {
        Self { body_and_marks: self.body_and_marks | (body as u32) << 8, ..self }
    }

    pub fn marked(self, marks: Marks) -> Self {
        Self { body_and_marks: self.body_and_marks | u32::from(marks.bits()), ..self }
    }

    pub fn marks(self) -> Marks {
        Marks::from_bits_retain(self.body_and_marks as u8)
    }

    pub fn body(self) -> usize {
        self.body_and_marks as usize >> 8
    }
}

/// Where a multicast comes from, and who is to get it from its recipient.
pub(super) struct Route<'a> {
    pub root: Rank,
    /// How many hops it has taken on arriving.
    pub depth: u32,
    pub onward: &'a [u8],
}

impl Route<'_> {
    /// Whether its branches are whole, and lead to some of so many `ranks`. Each later relay checks its own.
    fn is_sound(&self, ranks: usize) -> bool {
        let branches = branches(self.onward).filter(|(stop, _)| (stop.rank as usize) < ranks);
        let len: usize = branches.map(|(_, onward)| size_of::<Stop>() + onward.len()).sum();
        (self.root as usize) < ranks && len == self.onward.len()
    }
}

/// What lies between a letter's offer and its body.
pub(super) fn front(route: Option<Route<'_>>, head: &[u8]) -> Vec<u8> {
    let Some(Route { root, depth, onward }) = route else { return head.into() };
    [bytes_of(&[root, depth, onward.len() as u32]), onward, head].concat()
}

/// The first stops of a route, each with the route that goes on from it.
pub(super) fn branches(mut route: &[u8]) -> impl Iterator<Item = (Stop, &[u8])> {
    std::iter::from_fn(move || {
        let stop: Stop = value(&mut route)?;
        Some((stop, route.split_off(..stop.descendants as usize * size_of::<Stop>())?))
    })
}

pub(super) fn route_bytes(stops: &[Stop]) -> &[u8] {
    cast_slice(stops)
}

/// A letter that has come.
pub(super) struct Opened<'a> {
    pub cover: Cover,
    pub offer: Option<Offer>,
    pub route: Option<Route<'a>>,
    /// The head, and the body unless that is offered.
    pub bytes: &'a [u8],
}

impl<'a> Opened<'a> {
    /// Takes the first letter of a packet. `None` if no engine with so many `ranks` would send it.
    pub fn read(packet: &mut &'a [u8], ranks: usize) -> Option<Self> {
        let (cover, mut offer, mut route): (Cover, _, _) = (value(packet)?, None, None);
        if cover.marks().contains(Marks::OFFERED) {
            offer = Some(Offer::decode(value(packet)?));
        }
        if cover.marks().contains(Marks::ROUTED) {
            let [root, depth, len]: [u32; 3] = value(packet)?;
            route = Some(Route { root, depth, onward: packet.split_off(..len as usize)? });
        }
        let bytes = packet.split_off(..cover.head as usize + cover.body())?;
        let is_sound = offer.is_none_or(|offer| cover.body() == 0 && isize::try_from(offer.len).is_ok())
            && route.as_ref().is_none_or(|route| route.is_sound(ranks));
        is_sound.then_some(Self { cover, offer, route, bytes })
    }

    pub fn len(&self) -> usize {
        self.bytes.len() + self.offer.map_or(0, |offer| offer.len)
    }
}

fn value<T: Pod>(bytes: &mut &[u8]) -> Option<T> {
    bytes.split_off(..size_of::<T>()).map(pod_read_unaligned)
}
