//! The receiving end of long transfers. Each byte comes once: in its place in a lane, or else by a copy.

use std::io;
use std::ops::Range;
use std::time::Duration;

use canele_base::Rank;
use slab::Slab;

use super::lanes::{Lanes, ROUND};
use super::note::{Kind, Note, Notes, checksum};
use super::socket::Socket;
use crate::fabric::adapter::{Completion, Ticket};
use crate::verbs::device::Part;
use crate::verbs::fault;
use crate::verbs::inbox::Inbox;

struct Intake {
    peer: Rank,
    room: Part,
    ticket: Ticket,
    offer: Option<Note>,
    /// What has yet to be given a lane.
    unasked: Range<u32>,
    /// How many bytes have yet to come, and how many of those by copy.
    missing: u32,
    wanted: u32,
}

pub(super) struct Intakes {
    pub lanes: Lanes,
    all: Slab<Intake>,
    /// Those that have been offered, the oldest first.
    offered: Vec<usize>,
    /// How many bytes lanes have brought, and how many they were to bring and have not.
    pub in_place: u64,
    pub missed: u64,
}

impl Intakes {
    pub fn new(lanes: Lanes) -> Self {
        Self { lanes, all: Slab::new(), offered: Vec::new(), in_place: 0, missed: 0 }
    }

    /// Whether no transfer is under way.
    pub fn is_idle(&self) -> bool {
        self.offered.is_empty()
    }

    /// # Safety
    /// The room must be host memory, and be left alone until the completion.
    pub unsafe fn open(&mut self, peer: Rank, room: Part, ticket: Ticket) -> u32 {
        self.all.insert(Intake { peer, room, ticket, offer: None, unasked: 0..0, missing: 0, wanted: 0 })
            as u32
    }

    /// The intake that a note is about, if the note keeps within its room.
    fn find(&mut self, peer: Rank, note: Note) -> Option<&mut Intake> {
        self.all
            .get_mut(note.intake as usize)
            .filter(|intake| intake.peer == peer && note.end <= intake.room.len)
    }

    pub fn offered(&mut self, peer: Rank, offer: Note) -> Option<()> {
        let intake = self.find(peer, offer).filter(|intake| intake.offer.is_none())?;
        (intake.offer, intake.unasked) = (Some(offer), 0..offer.start);
        (intake.missing, intake.wanted) = (offer.end, offer.len());
        self.offered.push(offer.intake as usize);
        Some(())
    }

    pub fn copied(&mut self, peer: Rank, note: Note, bytes: &[u8]) -> Option<()> {
        let intake = self.find(peer, note).filter(|_| bytes.len() == note.len() as usize)?;
        intake.wanted = intake.wanted.checked_sub(note.len())?;
        intake.missing -= note.len();
        let place = (intake.room.address + u64::from(note.start)) as *mut u8;
        // SAFETY: the range is within the room, and no lane has it: it was never granted, or its round is over.
        unsafe { place.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Some(())
    }

    /// Follows up the rounds that are over, begins others, and completes what has come whole.
    pub fn advance(
        &mut self,
        socket: &Socket,
        now: Duration,
        notes: &mut Notes,
        inbox: &mut Inbox,
    ) -> io::Result<()> {
        while let Some(round) = self.lanes.take_ended(now) {
            let intake = &mut self.all[round.grant.intake as usize];
            let wanted_before = intake.wanted;
            round.gaps().for_each(|gap| intake.want(round.grant.about(gap), notes));
            let missed = intake.wanted - wanted_before;
            intake.missing -= round.grant.len() - missed;
            self.in_place += u64::from(round.grant.len() - missed);
            self.missed += u64::from(missed);
        }
        for &key in &self.offered {
            self.all[key].ask(&mut self.lanes, socket, notes)?;
        }
        for key in self.offered.extract_if(.., |key| self.all[*key].missing == 0).collect::<Vec<_>>() {
            let Intake { peer, room, ticket, offer, .. } = self.all.remove(key);
            let offer = offer.expect("it has been offered");
            // SAFETY: those bytes have all come, and no lane has them.
            if offer.is_checked != 0 && offer.checksum != unsafe { checksum(room, offer.end) } {
                inbox.completions.push(Completion { ticket, outcome: Err(fault::mismatch()) });
                continue;
            }
            notes.push_back((peer, Kind::Have, offer));
            inbox.complete(ticket, offer.end as usize);
        }
        Ok(())
    }
}

impl Intake {
    fn want(&mut self, note: Note, notes: &mut Notes) {
        self.wanted += note.len();
        notes.push_back((self.peer, Kind::Want, note));
    }

    /// Begins rounds while there are lanes. On a network that loses datagrams, the copies must first catch up.
    fn ask(&mut self, lanes: &mut Lanes, socket: &Socket, notes: &mut Notes) -> io::Result<()> {
        let (offer, longest) =
            (self.offer.expect("it has been offered"), ROUND * socket.mtu(self.peer) as u32);
        while !self.unasked.is_empty() && self.wanted < longest && !lanes.is_full() && lanes.admits(self.peer)
        {
            let Range { start, end } = self.unasked;
            let note = offer.about(start..start + longest.min(end - start));
            self.unasked.start = note.end;
            // SAFETY: the range is in the room, which is ours until every round has ended.
            match unsafe { lanes.open(socket, self.peer, self.room, note) }? {
                Some(grant) => notes.push_back((self.peer, Kind::Grant, grant)),
                None => self.want(note, notes),
            }
        }
        Ok(())
    }
}
