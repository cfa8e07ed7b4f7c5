//! Buffers that go back and forth between two members, for payloads that would otherwise lie in a ring.
//!
//! A line that a core has just read is cheap for it to write, whereas a ring's lines must first be fetched back from
//! their reader. So a *shuttle* belongs to whoever it was last sent to, who answers in it. Nothing is ever returned
//! empty: a member that has none left uses its ring. Either way the ring carries the header, and so keeps the order.

use std::mem::MaybeUninit;
use std::slice;

use bytemuck::{Pod, Zeroable};
use canele_base::{Rank, memcheck};

use super::Shm;
use super::segment::Channel;
use crate::link::copy;
use crate::{Header, Packet};

/// The kind of the packet that hands a shuttle over. Shared memory is never a rail, so no caller has it.
pub(super) const TICKET: u8 = Header::KINDS;

/// The payload of that packet.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Ticket {
    len: u32,
    kind: u16,
    is_senders: u8,
    number: u8,
}

/// A shuttle, as its holder knows it.
#[derive(Clone, Copy)]
pub(super) struct Shuttle {
    /// Whether it lies in the channel from its holder, and not in the one to it.
    pub is_own: bool,
    pub number: u8,
}

impl Shm {
    /// [`Links::has_shuttle`](crate::Links::has_shuttle).
    pub(crate) fn has_shuttle(&self, peer: Rank) -> bool {
        matches!(self.outgoing.get(peer as usize), Some(Some(end)) if !self.shuttles[end.member].is_empty())
    }

    /// [`push`](Self::push), in a shuttle. It gives `fill` back if it holds none.
    pub(crate) fn push_shuttle<F>(
        &mut self,
        peer: Rank,
        header: Header,
        len: usize,
        fill: F,
    ) -> Result<bool, F>
    where
        F: FnOnce(&mut [MaybeUninit<u8>]),
    {
        let Some(Some(end)) = self.outgoing.get(peer as usize) else { return Err(fill) };
        let member = end.member;
        let Some(&Shuttle { is_own, number }) = self.shuttles[member].last() else { return Err(fill) };
        let start = if is_own { &end.channel } else { &self.incoming(peer).channel }.shuttle(number, len);
        let ticket = Ticket { len: len as u32, kind: header.kind.into(), is_senders: is_own.into(), number };
        let sent = self.push(peer, Header { kind: TICKET, ..header }, size_of::<Ticket>(), |room| {
            // SAFETY: the shuttle has room for `len` bytes, and is ours alone until its ticket has left.
            fill(unsafe { slice::from_raw_parts_mut(start.cast(), len) });
            copy(bytemuck::bytes_of(&ticket), room);
        });
        Ok(matches!(sent, Ok(true)) && self.shuttles[member].pop().is_some())
    }
}

/// The packet that a ticket stands for, and the shuttle that holds it. That may be filled once the packet is gone.
#[inline(never)]
pub(super) fn unload<'a>(
    ticket: Packet<'a>,
    from: &'a Channel,
    to: Option<&'a Channel>,
) -> (Packet<'a>, Shuttle) {
    let Ticket { len, kind, is_senders, number } = bytemuck::pod_read_unaligned(ticket.payload);
    let (shuttle, len) = (Shuttle { is_own: is_senders == 0, number }, len as usize);
    let channel = if shuttle.is_own { to.expect("it has left by this channel") } else { from };
    // SAFETY: the sender filled these bytes and gave them up before it published the ticket.
    let payload = unsafe { slice::from_raw_parts(channel.shuttle(number, len), len) };
    memcheck::written_by_peer(payload);
    (Packet { header: Header { kind: kind as u8, ..ticket.header }, payload, ..ticket }, shuttle)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use crate::testing::job;
    use crate::{Appetite, Header, Links, Packet};

    /// Sends a kilobyte of `byte`, and gives the address that it was written at.
    fn send(links: &mut Links, peer: u32, byte: u8) -> usize {
        let mut address = 0;
        links.link(peer).connect(peer).unwrap();
        assert!(links.send_by_shuttle(peer, Header { kind: byte, narrow: 1, wide: 2 }, 1024, |room| {
            address = room.as_ptr().addr();
            room.iter_mut().for_each(|place| _ = place.write(byte));
        }));
        address
    }

    fn check(packet: Packet<'_>, byte: u8) -> usize {
        assert_eq!(
            (packet.header, packet.payload),
            (Header { kind: byte, narrow: 1, wide: 2 }, &[byte; 1024][..])
        );
        packet.payload.as_ptr().addr()
    }

    /// Polls for what `send` has sent, and gives the address that it was read at.
    fn receive(links: &mut Links, byte: u8) -> usize {
        let mut address = None;
        let deliver = |packet: Packet<'_>| {
            address = Some(check(packet, byte));
            Appetite::Enough
        };
        assert_eq!(links.poll(deliver), Ok(true));
        address.unwrap()
    }

    #[test]
    fn an_answer_goes_where_its_question_lay_but_not_before_that_is_taken() {
        let [one, other] = &mut job(&[2], &[]).unwrap()[..] else { unreachable!() };
        let written = send(one, 1, 1);
        assert_eq!(receive(other, 1), send(other, 0, 2));
        assert_eq!(receive(one, 2), written);

        send(one, 1, 3);
        assert_eq!(other.watch(0, 1, |_| None::<()>), None);
        send(other, 0, 4);
        let read = other.watch(0, 1, |packet| Some(check(packet, 3)));
        assert_eq!(read, Some(send(other, 0, 5)));
    }

    #[test]
    fn a_sender_with_none_left_goes_on_in_order_by_its_ring() {
        let [one, other] = &mut job(&[2], &[]).unwrap()[..] else { unreachable!() };
        (0..100).for_each(|byte| _ = send(one, 1, byte));
        assert!(!one.has_shuttle(1));
        (0..100).for_each(|byte| _ = receive(other, byte));
    }
}
