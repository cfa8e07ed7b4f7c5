//! The records that engines exchange, and their form in a packet.
//!
//! Every rank of a job runs one version on one kind of machine, so words go as they lie in memory.
//! A record's form is checked here. What it says, such as which request it is for, is believed.

use std::mem::MaybeUninit;
use std::ops::Range;

use bytemuck::{Pod, cast_slice, pod_read_unaligned, try_pod_read_unaligned};
use canele_datatype::Stores;
use canele_gpu::Export;
use canele_transports::{Header, Packet, Span, Target};

use super::pieces::Order;
use crate::message::{Envelope, Request};
use crate::route::{End, Place, Route, Way};

/// A whole message. The header has its space and tag.
pub(super) const EAGER: u8 = 0;
const BATCH: u8 = 1;
const OFFER: u8 = 2;
const DATA: u8 = 3;
const LEND: u8 = 4;
const WANT: u8 = 5;
const STAGED: u8 = 6;
const SETTLED: u8 = 7;
const CANCEL: u8 = 8;
const CANCELLED: u8 = 9;
const CREDIT: u8 = 10;
const HEAD: u8 = 11;
const LOST: u8 = 12;
const ASK: u8 = 13;
const SHARE: u8 = 14;
const LETTERS: u8 = 15;
const READY: u8 = 16;
const ADMITTED: u8 = 17;
const PRESS: u8 = 18;

/// Any packet but an eager message.
pub(super) enum Record<'a> {
    /// Several eager messages.
    Batch(Batch<'a>),
    /// A message whose bytes stay with the sender until a receive has matched.
    Offer(Envelope, Offer),
    /// One of the first slices of the message that was offered just before.
    Head {
        offset: usize,
        bytes: &'a [u8],
    },
    /// Stands for an eager message that its sender's device failed to give.
    Lost(Envelope),
    /// A slice of a pipelined copy.
    Data {
        receive: Request,
        offset: usize,
        bytes: &'a [u8],
    },
    /// Where the bytes from `offset` on lie in the peer's memory, for us to copy from or to.
    Lend {
        ours: Request,
        theirs: Request,
        offset: usize,
        spans: Vec<Span>,
    },
    /// The bytes of an [`Export`], whose first `len` our device is to copy from or to.
    Share {
        ours: Request,
        theirs: Request,
        len: usize,
        export: &'a [u8],
        /// Whether the peer has other device messages under way, and so does not wait for this one alone.
        is_exchanging: bool,
    },
    /// Whole [letters](super::mail), or a piece of one.
    Letters {
        bytes: &'a [u8],
        is_last: bool,
    },
    Control(Control),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Offer {
    pub send: Request,
    pub len: usize,
    pub end: End,
    /// Where the bytes are, if they are contiguous in host memory.
    pub address: Option<usize>,
}

/// A record that is small, and may overtake messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Control {
    /// The receiver asks for some bytes to come in a certain way, less those of a head that it keeps.
    Want {
        send: Request,
        receive: Request,
        range: Range<usize>,
        way: Way,
        keeps_head: bool,
    },
    /// The receiver expects a piece over a fabric.
    Ask {
        order: Order,
        route: Route,
    },
    /// Some bytes are in a block, unless the sender's device failed to put them there.
    Staged {
        receive: Request,
        range: Range<usize>,
        block: u8,
        failed: bool,
    },
    /// The peer has copied this many bytes for both ends, or has no room for them.
    Settled {
        request: Request,
        bytes: usize,
        copied: bool,
    },
    /// The sender would take its offer back. It never overtakes a message.
    Cancel(Request),
    /// The offer was dropped unmatched.
    Cancelled(Request),
    Credit(usize),
    /// A receive wants the body of a letter, once its sender admits it.
    Ready {
        send: Request,
        receive: Request,
    },
    Admitted(Request),
    /// The body of this letter is to be taken, even with no receive.
    Press(Request),
}

/// A header, and the words that follow it.
pub(super) type Encoded = (Header, [usize; 4]);
pub(super) type OfferWords = [usize; 4];

#[inline(always)]
pub(super) fn eager(to: &Envelope) -> Header {
    Header { kind: EAGER, narrow: to.space, wide: to.tag }
}

#[inline(always)]
pub(super) fn envelope(packet: &Packet<'_>) -> Envelope {
    Envelope { space: packet.header.narrow, peer: packet.source, tag: packet.header.wide }
}

/// What was given to [`data`], if that made this header.
pub(super) fn data_of(header: Header) -> Option<(Request, usize)> {
    (header.kind == DATA).then_some((Request(header.narrow), header.wide as usize))
}

pub(super) fn head(offset: usize) -> Header {
    Header { kind: HEAD, narrow: 0, wide: offset as u64 }
}

/// What was given to [`head`], if that made this header.
pub(super) fn head_of(header: Header) -> Option<usize> {
    (header.kind == HEAD).then_some(header.wide as usize)
}

pub(super) fn letters(is_last: bool) -> Header {
    Header { kind: LETTERS, narrow: is_last.into(), wide: 0 }
}

pub(super) fn lost(to: &Envelope) -> Encoded {
    (Header { kind: LOST, ..eager(to) }, [0; 4])
}

pub(super) fn data(receive: Request, offset: usize) -> Header {
    Header { kind: DATA, narrow: receive.0, wide: offset as u64 }
}

/// The header of a [`Record::Lend`], the length of its payload, and what writes that.
pub(super) fn lend(
    theirs: Request,
    ours: Request,
    offset: usize,
    spans: &[Span],
) -> (Header, usize, impl FnOnce(&mut [MaybeUninit<u8>])) {
    let header = Header { kind: LEND, narrow: theirs.0, wide: offset as u64 };
    let write = move |room: &mut [MaybeUninit<u8>]| _ = put(put(room, &[ours.0 as usize]), spans);
    (header, size_of::<usize>() + size_of_val(spans), write)
}

/// The same for a [`Record::Share`].
pub(super) fn share(
    theirs: Request,
    ours: Request,
    len: usize,
    export: &Export,
    is_exchanging: bool,
) -> (Header, usize, impl FnOnce(&mut [MaybeUninit<u8>])) {
    let header = Header { kind: SHARE, narrow: theirs.0, wide: (len as u64) << 1 | u64::from(is_exchanging) };
    let write = move |room: &mut [MaybeUninit<u8>]| _ = put(put(room, &[ours.0]), &[*export]);
    (header, size_of::<u32>() + size_of::<Export>(), write)
}

/// How many spans a [`Record::Lend`] of at most `len` bytes can hold.
pub(super) fn lend_capacity(len: usize) -> usize {
    (len - size_of::<usize>()) / size_of::<Span>()
}

impl Offer {
    pub fn encode(self, to: &Envelope) -> Encoded {
        (Header { kind: OFFER, ..eager(to) }, self.words())
    }

    pub fn words(self) -> OfferWords {
        let End { place, is_dense, mean_block } = self.end;
        let end = mean_block << 3 | usize::from(is_dense) << 2 | place as usize;
        [self.send.0 as usize, self.len, end, self.address.unwrap_or(0)]
    }

    pub fn decode([send, len, end, address]: OfferWords) -> Self {
        let place = [Place::Host, Place::Device, Place::OpenDevice, Place::NearDevice][end & 3];
        let end = End { place, is_dense: end & 4 != 0, mean_block: end >> 3 };
        Self { send: Request(send as u32), len, end, address: (address != 0).then_some(address) }
    }
}

impl Control {
    pub fn encode(&self) -> Encoded {
        let (kind, request, words) = match *self {
            Self::Want { send, receive, ref range, way: Way { route, stores }, keeps_head } => (
                WANT,
                send,
                [
                    range.start,
                    range.end,
                    receive.0 as usize,
                    number(route) << 3 | usize::from(keeps_head) << 2 | stores as usize,
                ],
            ),
            Self::Ask { order: Order { send, ref range, target, lies }, route } => {
                let wide = (number(route) << 1 | usize::from(lies)) as u64;
                let words = [range.start, range.end, target.key as usize, target.address as usize];
                return (Header { kind: ASK, narrow: send.0, wide }, words);
            }
            Self::Staged { receive, ref range, block, failed } => {
                (STAGED, receive, [range.start, range.end, block.into(), failed.into()])
            }
            Self::Settled { request, bytes, copied } => (SETTLED, request, [bytes, copied.into(), 0, 0]),
            Self::Cancel(send) => (CANCEL, send, [0; 4]),
            Self::Cancelled(send) => (CANCELLED, send, [0; 4]),
            Self::Credit(credit) => (CREDIT, Request::DONE, [credit, 0, 0, 0]),
            Self::Ready { send, receive } => (READY, send, [receive.0 as usize, 0, 0, 0]),
            Self::Admitted(receive) => (ADMITTED, receive, [0; 4]),
            Self::Press(send) => (PRESS, send, [0; 4]),
        };
        (Header { kind, narrow: request.0, wide: 0 }, words)
    }

    fn decode(Header { kind, narrow, wide }: Header, [a, b, c, d]: [usize; 4]) -> Option<Self> {
        let (request, range) = (Request(narrow), (a <= b).then_some(a..b));
        Some(match kind {
            WANT => {
                let way = Way { route: *Route::ALL.get(d >> 3)?, stores: *Stores::ALL.get(d & 3)? };
                Self::Want {
                    send: request,
                    receive: Request(c as u32),
                    range: range?,
                    way,
                    keeps_head: d & 4 != 0,
                }
            }
            ASK => {
                let target = Target { key: c as u64, address: d as u64 };
                let order = Order { send: request, range: range?, target, lies: wide & 1 != 0 };
                Self::Ask { order, route: *Route::ALL.get(wide as usize >> 1)? }
            }
            STAGED => Self::Staged { receive: request, range: range?, block: c as u8, failed: d != 0 },
            SETTLED => Self::Settled { request, bytes: a, copied: b != 0 },
            CANCEL => Self::Cancel(request),
            CANCELLED => Self::Cancelled(request),
            CREDIT => Self::Credit(a),
            READY => Self::Ready { send: request, receive: Request(a as u32) },
            ADMITTED => Self::Admitted(request),
            PRESS => Self::Press(request),
            _ => return None,
        })
    }
}

fn number(route: Route) -> usize {
    Route::ALL.iter().position(|&each| each == route).expect("all routes are listed")
}

impl<'a> Record<'a> {
    /// `None` if no engine would send it.
    #[inline(always)]
    pub fn decode(packet: &Packet<'a>) -> Option<Self> {
        let Packet { header: Header { kind, narrow, wide }, payload, .. } = *packet;
        let (request, offset) = (Request(narrow), wide as usize);
        let words = || try_pod_read_unaligned(payload).ok();
        Some(match kind {
            DATA => Self::Data { receive: request, offset, bytes: payload },
            HEAD => Self::Head { offset, bytes: payload },
            LOST => Self::Lost(envelope(packet)),
            OFFER => Self::Offer(envelope(packet), Offer::decode(words()?)),
            BATCH => Self::Batch(Batch { source: packet.source, rest: payload }),
            LETTERS => Self::Letters { bytes: payload, is_last: narrow != 0 },
            LEND => {
                let (theirs, spans) = payload.split_at_checked(size_of::<usize>())?;
                let theirs = Request(pod_read_unaligned::<usize>(theirs) as u32);
                let (spans, []) = spans.as_chunks::<{ size_of::<Span>() }>() else { return None };
                let spans = spans.iter().copied().map(bytemuck::cast).collect();
                Self::Lend { ours: request, theirs, offset, spans }
            }
            SHARE if payload.len() == size_of::<u32>() + size_of::<Export>() => {
                let (theirs, export) = payload.split_at(size_of::<u32>());
                Self::Share {
                    ours: request,
                    theirs: Request(pod_read_unaligned(theirs)),
                    len: offset >> 1,
                    export,
                    is_exchanging: offset & 1 != 0,
                }
            }
            _ => Self::Control(Control::decode(packet.header, words()?)?),
        })
    }
}

/// The messages of a packet that has several. Each is its space, length and tag, then its bytes.
pub(super) struct Batch<'a> {
    source: u32,
    rest: &'a [u8],
}

impl Batch<'_> {
    pub const HEADER: Header = Header { kind: BATCH, narrow: 0, wide: 0 };
    /// What a message takes besides its bytes.
    pub const PREFIX: usize = size_of::<[u64; 2]>();

    /// Whether every message has been taken. One that is cut short never is.
    pub fn is_spent(&self) -> bool {
        self.rest.is_empty()
    }

    /// Writes a message's prefix. Returns the room for its bytes, and the room after them.
    pub fn add<'a>(
        room: &'a mut [MaybeUninit<u8>],
        to: &Envelope,
        len: usize,
    ) -> (&'a mut [MaybeUninit<u8>], &'a mut [MaybeUninit<u8>]) {
        put(room, &[u64::from(to.space) << 32 | len as u64, to.tag]).split_at_mut(len)
    }
}

impl<'a> Iterator for Batch<'a> {
    type Item = (Envelope, &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        let (prefix, rest) = self.rest.split_at_checked(Self::PREFIX)?;
        let [first, tag]: [u64; 2] = pod_read_unaligned(prefix);
        let bytes;
        (bytes, self.rest) = rest.split_at_checked(first as u32 as usize)?;
        Some((Envelope { space: (first >> 32) as u32, peer: self.source, tag }, bytes))
    }
}

/// Writes `values` at the start of `room`, and returns the rest.
#[inline(always)]
pub(super) fn put<'a, T: Pod>(room: &'a mut [MaybeUninit<u8>], values: &[T]) -> &'a mut [MaybeUninit<u8>] {
    let bytes: &[u8] = cast_slice(values);
    let (filled, rest) = room.split_at_mut(bytes.len());
    filled.iter_mut().zip(bytes).for_each(|(place, &byte)| _ = place.write(byte));
    rest
}
