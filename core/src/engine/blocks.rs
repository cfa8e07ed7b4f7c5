//! The blocks that pieces pass through when a fabric cannot take them where they lie.
//!
//! One pool serves every peer. A block that awaits a delivery depends on the peer, and one that is being sent
//! only on the network, so the two kinds are rationed apart: otherwise receivers could hold every block.

use canele_base::{Backing, Error, ErrorKind, Rank, Region, Result};
use canele_gpu::{BLOCK, DeviceBuffer, SLAB};
use memmap2::{Advice, MmapOptions, MmapRaw};

use super::State;
use crate::message::Request;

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
    /// By role.
    held: [u32; 2],
    /// How often one has been wanted in vain, since one last came or went.
    denials: [usize; 2],
    /// The devices whose blocks a network has refused, so that it will take none of their memory.
    refused_devices: Vec<i32>,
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
        let (Blocks { held, denials, .. }, its) = (&mut self.blocks, self.peers[peer as usize].blocks[role]);
        let is_stalled = its == 0 && denials[role] >= PATIENCE * self.busy.len();
        if its == FOR_A_PEER || (held[role] >= IN_ALL && !is_stalled) {
            denials[role] += 1;
            return Ok(None);
        }
        denials[role] = 0;
        let device = operation.memory.device().filter(|device| self.takes_device(peer, device));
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
        self.blocks.denials[operation.role as usize] = 0;
        self.peers[operation.peer() as usize].blocks[operation.role as usize] -= 1;
        match operation.memory.device().filter(|_| block.is_on_device()) {
            Some(device) => self.gpu.give_block(device, block),
            None => self.blocks.free.push(block),
        }
    }

    /// Gives back a block that the network has refused. Only one on a device has an alternative.
    #[cold]
    pub(super) fn give_refused_block(&mut self, request: Request, block: Region) -> Result<()> {
        self.give_block(request, block);
        let Backing::Device { device, .. } = block.backing else {
            let message = "the network cannot register Canelé's own buffers; raise `ulimit -l`";
            return Err(Error::new(ErrorKind::Resource, message));
        };
        self.blocks.refused_devices.push(device);
        Ok(())
    }

    /// Whether the link to `peer` may be given memory of the device that holds `buffer`.
    pub(super) fn takes_device(&self, peer: Rank, buffer: &DeviceBuffer) -> bool {
        self.peers[peer as usize].fabric.is_some_and(|fabric| fabric.takes_devices)
            && buffer.device().is_some_and(|device| !self.blocks.refused_devices.contains(&device))
    }
}
