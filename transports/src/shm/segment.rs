//! The one piece of shared memory of a job on a machine, and where things lie in it.
//!
//! It is a sparse file with no name, so it needs no room in `/dev/shm` and goes with its last user. It
//! starts with a mailbox for each member. A channel for each ordered pair follows, mapped on first use;
//! only the pages that are touched take memory.

use std::fs::File;
use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use crossbeam_utils::CachePadded;
use memmap2::{MmapOptions, MmapRaw};

use super::doorbell::Doorbell;
use super::file;
use super::ring::{Cell, Consumed, Ring};
use crate::cma::Identity;
use crate::{Block, Span};

/// A multiple of every page size in use.
const PAGE: usize = 64 << 10;
const CELLS: usize = 256;
const LONGEST_PACKET: usize = 64 << 10;
/// Enough for the faces of a box, which then share their launches.
pub(super) const BLOCKS: usize = 6;

/// What a member shows to all the others. A flag for each member follows it.
#[repr(C)]
pub(super) struct Mailbox {
    pub(super) doorbell: CachePadded<Doorbell>,
    /// How many members have opened a channel to this one.
    pub(super) callers: AtomicU32,
    identity: [AtomicU64; 3],
}

impl Mailbox {
    /// The owner sets it before it sends anything; a packet of its then makes it visible.
    pub(super) fn set_identity(&self, identity: Identity) {
        let words: [u64; 3] = bytemuck::cast(identity);
        self.identity.iter().zip(words).for_each(|(slot, word)| slot.store(word, Ordering::Relaxed));
    }

    pub(super) fn identity(&self) -> Identity {
        bytemuck::cast(self.identity.each_ref().map(|word| word.load(Ordering::Relaxed)))
    }
}

/// The start of a channel. Its ring of bytes comes next, then its shuttles, then its blocks.
#[repr(C)]
struct Head {
    consumed: CachePadded<Consumed>,
    /// Set by the sender when it borrows a block, cleared by the receiver when it has drained it.
    busy: CachePadded<[AtomicBool; BLOCKS]>,
    cells: [Cell; CELLS],
}

const HEAD_SIZE: usize = size_of::<Head>().next_multiple_of(PAGE);

/// The sizes that follow from the number of members.
#[derive(Clone, Copy)]
struct Plan {
    members: usize,
    mailbox: usize,
    ring: usize,
    block: usize,
}

impl Plan {
    fn new(members: usize) -> Self {
        let mailbox = (size_of::<Mailbox>() + members).next_multiple_of(align_of::<Mailbox>());
        // A rank's rings stay inside 8 MiB while they can.
        let ring = ((8 << 20) / members.next_power_of_two()).clamp(PAGE, 1 << 20);
        // A device's copy must be about 2 MiB long to hide its start. But blocks are pinned, for each pair that stages.
        let block = ((16 << 20) / members.next_power_of_two()).clamp(512 << 10, 2 << 20);
        Self { members, mailbox, ring, block }
    }

    fn mailboxes(self) -> usize {
        (self.members * self.mailbox).next_multiple_of(PAGE)
    }

    fn packet(self) -> usize {
        LONGEST_PACKET.min(self.ring / 4)
    }

    /// Where a channel's blocks begin. Its shuttles take as much as its ring.
    fn blocks(self) -> usize {
        HEAD_SIZE + 2 * self.ring
    }

    fn channel(self) -> usize {
        self.blocks() + BLOCKS * self.block
    }

    fn channel_offset(self, index: usize) -> u64 {
        (self.mailboxes() + index * self.channel()) as u64
    }
}

/// The file, with its mailboxes mapped. Members are numbered from 0.
pub(super) struct Segment {
    file: File,
    mailboxes: MmapRaw,
    plan: Plan,
}

impl Segment {
    /// Makes the file for `members` processes.
    pub(super) fn create(members: usize) -> io::Result<File> {
        file::nameless(Plan::new(members).channel_offset(members * members))
    }

    /// Maps a file that [`create`](Self::create) made for as many members.
    pub(super) fn open(file: File, members: usize) -> io::Result<Self> {
        let plan = Plan::new(members);
        if file.metadata()?.len() != plan.channel_offset(members * members) {
            return Err(io::Error::other("its size is not as expected; run one version of Canelé in a job"));
        }
        let mailboxes = MmapOptions::new().len(plan.mailboxes()).map_raw(&file)?;
        Ok(Self { file, mailboxes, plan })
    }

    pub(super) fn file(&self) -> &File {
        &self.file
    }

    pub(super) fn packet_size(&self) -> usize {
        self.plan.packet()
    }

    /// How many lie in each channel.
    pub(super) fn shuttles(&self) -> u8 {
        (self.plan.ring / self.plan.packet()) as u8
    }

    #[inline(always)]
    pub(super) fn mailbox(&self, member: usize) -> &Mailbox {
        // SAFETY: the place is mapped and aligned, and any bits are a mailbox: it is all atomics.
        unsafe { &*self.mailbox_start(member).cast() }
    }

    pub(super) fn block_size(&self) -> usize {
        self.plan.block
    }

    /// For each member, whether it has opened its channel to `member`.
    pub(super) fn callers(&self, member: usize) -> &[AtomicBool] {
        let start = self.mailbox_start(member).wrapping_add(size_of::<Mailbox>());
        // SAFETY: the plan leaves room for the flags, which start as zeros and are only used as atomics.
        unsafe { std::slice::from_raw_parts(start.cast(), self.plan.members) }
    }

    #[inline(always)]
    fn mailbox_start(&self, member: usize) -> *const u8 {
        assert!(member < self.plan.members);
        self.mailboxes.as_ptr().wrapping_add(member * self.plan.mailbox)
    }

    /// Maps the channel from one member to another.
    pub(super) fn channel(&self, from: usize, to: usize) -> io::Result<Channel> {
        assert!(from < self.plan.members && to < self.plan.members);
        let offset = self.plan.channel_offset(from * self.plan.members + to);
        let map = MmapOptions::new().offset(offset).len(self.plan.channel()).map_raw(&self.file)?;
        Ok(Channel { map, plan: self.plan })
    }
}

/// One end's mapping of a channel.
pub(super) struct Channel {
    map: MmapRaw,
    plan: Plan,
}

impl Channel {
    fn head(&self) -> &Head {
        // SAFETY: the mapping starts with a head, in which everything is an atomic or a cell.
        unsafe { &*self.map.as_ptr().cast() }
    }

    /// # Safety
    /// The result must not outlive this mapping, and may become only this member's end, once.
    pub(super) unsafe fn ring(&self) -> Ring {
        let head = self.head();
        let bytes =
            NonNull::new(self.map.as_mut_ptr().wrapping_add(HEAD_SIZE)).expect("a mapping is not null");
        let bytes = NonNull::slice_from_raw_parts(bytes, self.plan.ring);
        // SAFETY: a new file reads as zeros, and the caller promises the rest.
        unsafe { Ring::new(NonNull::from(&head.cells[..]), bytes, NonNull::from(&*head.consumed)) }
    }

    /// Where a shuttle begins, which is checked to have room for `len` bytes.
    pub(super) fn shuttle(&self, number: u8, len: usize) -> *mut u8 {
        let start = usize::from(number) * self.plan.packet();
        assert!(len <= self.plan.packet() && start < self.plan.ring);
        self.map.as_mut_ptr().wrapping_add(HEAD_SIZE + self.plan.ring + start)
    }

    pub(super) fn busy(&self) -> &[AtomicBool; BLOCKS] {
        &self.head().busy
    }

    pub(super) fn block(&self, number: u8) -> Block {
        assert!(usize::from(number) < BLOCKS);
        let (first, len) = (self.map.as_mut_ptr().wrapping_add(self.plan.blocks()), self.plan.block);
        let memory = Span::new(first.wrapping_add(usize::from(number) * len), len);
        Block { number, memory, area: Span::new(first, BLOCKS * len) }
    }
}
