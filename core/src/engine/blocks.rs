//! The blocks that pieces pass through when a fabric cannot take them where they lie.
//!
//! One pool serves every peer. A block that awaits a delivery depends on the peer, and one that is being sent
//! only on the network, so the two kinds are rationed apart: otherwise receivers could hold every block.
//! Once the network refuses to pin more, the pool stays as it is, and one spare block keeps sends going.

use canele_base::{Backing, Error, ErrorKind, Rank, Region, Result};
use canele_gpu::{BLOCK, DeviceBuffer, SLAB};
use memmap2::{Advice, MmapOptions, MmapRaw};

use super::State;
use super::operation::Role;
use crate::message::Request;
use crate::route::FACES;

/// The most blocks in one role, for one peer and in all.
const FOR_A_PEER: u8 = 4;
const IN_ALL: u32 = 32;
/// Peers that are away may hold every block. After this many rounds in which none has come back, a peer that has
/// none gets one more. It is fewer rounds than any wait makes before it sleeps.
const PATIENCE: usize = 128;

#[derive(Default)]
pub(super) struct Blocks {
    /// Those in host memory. The GPU keeps the others.
    free: Vec<Region>,
    slabs: Vec<MmapRaw>,
    /// The first block of the first slab, unless it is in use.
    spare: Option<Region>,
    refused_slabs: Vec<Backing>,
    /// By role.
    held: [u32; 2],
    /// How often one has been wanted in vain, since one last came or went.
    denials: [usize; 2],
    /// The devices whose blocks a network has refused, so that it will take none of their memory.
    refused_devices: Vec<i32>,
}

impl Blocks {
    fn take_on_host(&mut self, role: Role) -> Result<Option<Region>> {
        if self.free.is_empty() && self.refused_slabs.is_empty() {
            self.grow()?;
        }
        Ok(self.free.pop().or_else(|| self.spare.take_if(|_| role == Role::Send)))
    }

    fn give_on_host(&mut self, block: Region) {
        if block.address == self.slabs[0].as_ptr() as usize {
            self.spare = Some(block);
        } else if !self.refused_slabs.contains(&block.backing) {
            self.free.push(block);
        }
    }

    #[cold]
    fn grow(&mut self) -> Result<()> {
        let count = SLAB + usize::from(self.slabs.is_empty());
        let slab = MmapRaw::from(MmapOptions::new().len(count * BLOCK).map_anon().map_err(|cause| {
            let message = format!("cannot map buffers for the network ({cause}); raise `ulimit -v`");
            Error::new(ErrorKind::Resource, message)
        })?);
        // After a fork, copy-on-write could leave a card with the child's pages.
        let _ = slab.advise(Advice::DontFork);
        let (start, backing) = (slab.as_mut_ptr().expose_provenance(), backing_of(&slab));
        self.slabs.push(slab);
        (0..count).for_each(|index| {
            self.give_on_host(Region { address: start + index * BLOCK, len: BLOCK, backing })
        });
        Ok(())
    }

    /// How many are counted as held, and how many of those in host memory are really away.
    pub fn in_use(&self) -> [usize; 2] {
        let kept = self.slabs.iter().filter(|slab| !self.refused_slabs.contains(&backing_of(slab)));
        let all: usize = kept.map(|slab| slab.len() / BLOCK).sum();
        [self.held.iter().sum::<u32>() as usize, all - self.free.len() - usize::from(self.spare.is_some())]
    }

    /// Whether the pool can do without the slab of `block`, as it can without any but its first.
    pub fn can_forgo(&self, block: Region) -> bool {
        matches!(block.backing, Backing::Pool { start, .. } if start != self.slabs[0].as_ptr() as usize)
    }
}

fn backing_of(slab: &MmapRaw) -> Backing {
    Backing::Pool { start: slab.as_ptr() as usize, len: slab.len() }
}

impl State {
    /// A block for a piece of `request`, if its ration allows one. It is on the buffer's device if it may be.
    pub(super) fn take_block(&mut self, request: Request) -> Result<Option<Region>> {
        let operation = &self.operations[request];
        let (role, peer) = (operation.role as usize, operation.peer());
        let is_face = operation.memory.device().is_some() && operation.memory.len() <= BLOCK;
        let most = if is_face && self.is_exchanging() { FACES as u8 } else { FOR_A_PEER };
        let (Blocks { held, denials, .. }, its) = (&mut self.blocks, self.peers[peer as usize].blocks[role]);
        let is_stalled = its == 0 && denials[role] >= PATIENCE * self.busy.len();
        if its >= most || (held[role] >= IN_ALL && !is_stalled) {
            denials[role] += 1;
            return Ok(None);
        }
        denials[role] = 0;
        let device = operation.memory.device().filter(|device| self.takes_device(peer, device));
        // A device that is out of memory can still stage.
        let block = match device.and_then(|device| self.gpu.take_block(device).ok()) {
            Some(block) => block,
            None => match self.blocks.take_on_host(operation.role)? {
                Some(block) => block,
                None => return Ok(None),
            },
        };
        self.blocks.held[role] += 1;
        self.peers[peer as usize].blocks[role] += 1;
        Ok(Some(block))
    }

    /// Gives back a block of `request`, which has not ended.
    pub(super) fn give_block(&mut self, request: Request, block: Region) {
        let operation = &self.operations[request];
        self.blocks.held[operation.role as usize] -= 1;
        self.blocks.denials[operation.role as usize] = 0;
        self.peers[operation.peer() as usize].blocks[operation.role as usize] -= 1;
        match operation.memory.device().filter(|_| block.is_on_device()) {
            Some(device) => self.gpu.give_block(device, block),
            None => self.blocks.give_on_host(block),
        }
    }

    /// Gives back a block that the network has refused.
    #[cold]
    pub(super) fn give_refused_block(&mut self, request: Request, block: Region) -> Result<()> {
        self.give_block(request, block);
        let blocks = &mut self.blocks;
        if let Backing::Device { device, .. } = block.backing {
            blocks.refused_devices.push(device);
        } else if blocks.can_forgo(block) {
            blocks.free.retain(|free| free.backing != block.backing);
            blocks.refused_slabs.push(block.backing);
        } else {
            let message = format!(
                "the network cannot pin {} MiB of Canelé's own buffers; make `ulimit -l` unlimited on every node",
                blocks.slabs[0].len() >> 20
            );
            return Err(Error::new(ErrorKind::Resource, message));
        }
        Ok(())
    }

    /// Whether the link to `peer` may be given memory of the device that holds `buffer`.
    pub(super) fn takes_device(&self, peer: Rank, buffer: &DeviceBuffer) -> bool {
        self.peers[peer as usize].fabric.is_some_and(|fabric| fabric.takes_devices)
            && buffer.device().is_some_and(|device| !self.blocks.refused_devices.contains(&device))
    }
}
