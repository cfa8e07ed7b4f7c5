//! The blocks that pieces pass through when a fabric cannot take them where they lie.
//!
//! One pool serves every peer. A block that awaits a delivery depends on the peer, and one that is being sent
//! only on the network, so the two kinds are rationed apart: otherwise receivers could hold every block.

use canele_base::{Backing, Error, ErrorKind, Rank, Region, Result};
use canele_gpu::{BLOCK, SLAB};
use memmap2::{Advice, MmapOptions, MmapRaw};

use super::State;
use crate::message::Request;

/// The most blocks in one role: for one peer, so that a peer that is away holds up no other, and in all.
const FOR_A_PEER: u8 = 4;
const IN_ALL: u8 = 32;

#[derive(Default)]
pub(super) struct Blocks {
    /// Those in host memory. The GPU keeps the others.
    free: Vec<Region>,
    slabs: Vec<MmapRaw>,
    /// By role.
    held: [u8; 2],
    /// Whether a network has refused a block on a device, and so will take no device memory.
    pub are_refused_on_devices: bool,
}

impl Blocks {
    fn take_on_host(&mut self) -> Result<Region> {
        if self.free.is_empty() {
            let slab = MmapRaw::from(MmapOptions::new().len(SLAB * BLOCK).map_anon().map_err(|cause| {
                let message = format!("cannot map buffers for the network ({cause}); raise `ulimit -v`");
                Error::new(ErrorKind::Resource, message)
            })?);
            // After a fork, copy-on-write could leave a card with the child's pages.
            let _ = slab.advise(Advice::DontFork);
            let start = slab.as_mut_ptr().expose_provenance();
            let backing = Backing::Pool { start, len: slab.len() };
            self.free.extend((0..SLAB).map(|index| Region {
                address: start + index * BLOCK,
                len: BLOCK,
                backing,
            }));
            self.slabs.push(slab);
        }
        Ok(self.free.pop().expect("it has just grown"))
    }
}

impl State {
    /// A block for a piece of `request`, if its ration allows one. It is on the buffer's device if it may be.
    pub(super) fn take_block(&mut self, request: Request) -> Result<Option<Region>> {
        let operation = &self.operations[request];
        let (role, peer) = (operation.role as usize, operation.peer());
        if self.blocks.held[role] == IN_ALL || self.peers[peer as usize].blocks[role] == FOR_A_PEER {
            return Ok(None);
        }
        let device = operation.memory.device().filter(|device| device.is_open() && self.takes_devices(peer));
        // A device that is out of memory can still stage.
        let block = match device.and_then(|device| self.gpu.take_block(device).ok()) {
            Some(block) => block,
            None => self.blocks.take_on_host()?,
        };
        self.blocks.held[role] += 1;
        self.peers[peer as usize].blocks[role] += 1;
        Ok(Some(block))
    }

    /// Gives back a block of `request`, which has not ended.
    pub(super) fn give_block(&mut self, request: Request, block: Region) {
        let operation = &self.operations[request];
        self.blocks.held[operation.role as usize] -= 1;
        self.peers[operation.peer() as usize].blocks[operation.role as usize] -= 1;
        match operation.memory.device().filter(|_| is_on_device(block)) {
            Some(device) => self.gpu.give_block(device, block),
            None => self.blocks.free.push(block),
        }
    }

    /// Gives back a block that the network has refused. Only one on a device has an alternative.
    #[cold]
    pub(super) fn give_refused_block(&mut self, request: Request, block: Region) -> Result<()> {
        self.give_block(request, block);
        self.blocks.are_refused_on_devices |= is_on_device(block);
        let message = "the network cannot register Canelé's own buffers; raise `ulimit -l`";
        if is_on_device(block) { Ok(()) } else { Err(Error::new(ErrorKind::Resource, message)) }
    }

    /// Whether the link to `peer` may be given device memory.
    pub(super) fn takes_devices(&self, peer: Rank) -> bool {
        self.peers[peer as usize].fabric.is_some_and(|fabric| fabric.takes_devices)
            && !self.blocks.are_refused_on_devices
    }
}

pub(super) fn is_on_device(block: Region) -> bool {
    matches!(block.backing, Backing::Device { .. })
}
