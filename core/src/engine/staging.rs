//! Moves device data through host memory, without ever waiting for a device.
//!
//! The route `staged` uses the link's blocks: while the sender's device fills one, the receiver's drains
//! another. A small message goes through a scratch copy instead, so that it can be eager.

use std::ops::Range;

use canele_base::{Backing, Counter, Rank, Region};
use canele_trace::Activity;
use canele_transports::{Block, Token};

use super::copies::{DeviceCopy, Far, Haste};
use super::operation::{Role, Stage};
use super::outbox::Transfer;
use super::receive::unreadable;
use super::wire::Control;
use super::{Engine, State, peer};
use crate::memory::Memory;
use crate::message::Request;
use crate::route::{self, FACES, Route};

/// What follows a device's copy.
pub(super) enum Purpose {
    /// From a small send to its scratch.
    Fetch,
    /// From a small receive's scratch.
    Store,
    Fill {
        receive: Request,
        range: Range<usize>,
        block: u8,
    },
    Drain {
        bytes: usize,
        block: u8,
    },
    /// To or from the block of a piece.
    Piece {
        token: Token,
        len: usize,
    },
    /// To or from the buffer that the peer has lent.
    Loan {
        theirs: Request,
        len: usize,
    },
}

impl State {
    /// Starts an eager send from a device.
    pub(super) fn fetch(&mut self, memory: Memory, peer: Rank) -> Request {
        let mut scratch = self.operations.spare_scratch();
        scratch.resize(memory.len(), 0);
        let is_read = self.gpu.read_at_once(memory.device().expect("it is on a device"), &mut scratch);
        // A plain copy that has no company gains nothing by waiting.
        let is_alone = self.copies.is_empty() && memory.buffer().layout().is_none();
        let request = self.operations.add(Role::Send, Stage::Fetching, memory, peer);
        let far = packed(self.operations[request].scratch.insert(scratch));
        if is_read {
            self.operations.send_from_scratch(request);
        } else {
            let haste = if is_alone { Haste::Alone } else { Haste::Urgent };
            self.copy(DeviceCopy { request, far, purpose: Purpose::Fetch }, haste);
        }
        request
    }

    /// Delivers an eager message to a receive on a device.
    #[inline(never)]
    pub(super) fn store(&mut self, request: Request, bytes: &[u8]) {
        self.counters[Counter::DeviceReceives] += 1;
        let device = self.operations[request].memory.device().expect("it is on a device");
        // SAFETY: the buffer is the receive's, and `bytes` have been cut to fit it.
        if bytes.is_empty() || unsafe { self.gpu.write_at_once(device, bytes) } {
            return self.operations.finish(request);
        }
        let mut scratch = self.operations.spare_scratch();
        scratch.extend_from_slice(bytes);
        let receive = &mut self.operations[request];
        receive.stage = Stage::Moving;
        let far = packed(receive.scratch.insert(scratch));
        self.copy(DeviceCopy { request, far, purpose: Purpose::Store }, Haste::Patient);
    }

    /// Has the device move the bytes of a rendezvous from `offset` on, to or from a block.
    pub(super) fn copy_block(&mut self, request: Request, offset: usize, block: Region, purpose: Purpose) {
        let operation = &mut self.operations[request];
        // Whatever route was chosen, it may have been refused since.
        if !block.is_on_device() {
            operation.status.route = Route::Staged;
        }
        let len = if operation.role == Role::Send { operation.memory.len() } else { operation.status.len };
        // Only a kernel is worth sharing, and the chunks of a pipeline must each end as soon as they can.
        let shares = block.len == len && operation.memory.buffer().layout().is_some();
        let haste = if shares { Haste::Patient } else { Haste::Alone };
        self.copy(DeviceCopy { request, far: Far::Packed(offset, block), purpose }, haste);
    }
}

impl Engine {
    /// Fills free blocks with the next chunks of a transfer. The CPU fills one, and returns its record.
    pub(super) fn stage(
        &mut self,
        peer: Rank,
        transfer: &mut Transfer,
    ) -> Option<(Control, Option<(Request, usize)>)> {
        let (request, receive, state) = (transfer.ours, transfer.theirs, &mut self.state);
        let (memory, peer::Peer { limits, offers, .. }) =
            (&state.operations[request].memory, &state.peers[peer as usize]);
        let filler = match memory.device() {
            None => route::Filler::Host,
            Some(_) if state.is_exchanging() && *offers <= FACES => route::Filler::DeviceInExchange,
            Some(_) => route::Filler::Device,
        };
        let chunk = route::chunk(memory.len(), filler, state.thresholds.copy_block, limits);
        while !transfer.range.is_empty() {
            let block = self.links.link(peer).borrow_block(peer)?;
            let range = transfer.range.start..transfer.range.end.min(transfer.range.start + chunk);
            let (offset, len) = (range.start, range.len());
            transfer.range.start = range.end;
            state.counters[Counter::StagedBlocks] += 1;
            if filler == route::Filler::Host {
                // SAFETY: the block is ours alone until its record leaves, and no chunk is longer.
                let room = unsafe { std::slice::from_raw_parts_mut(block.memory.start().cast(), len) };
                state.operations[request].memory.host().pack(offset, room);
                self.links.link(peer).ship_block(peer, block.number, len);
                state.trace_step(request, Activity::Pack, len);
                let record = Control::Staged { receive, range, block: block.number, failed: false };
                return Some((record, Some((request, len))));
            }
            state.copy_block(
                request,
                offset,
                region(block, len),
                Purpose::Fill { receive, range, block: block.number },
            );
        }
        None
    }

    /// Drains a block that the sender has filled.
    pub(super) fn unstage(&mut self, request: Request, range: Range<usize>, number: u8, failed: bool) {
        self.state.trace_start();
        let receive = &mut self.state.operations[request];
        let (peer, bytes) = (receive.peer(), range.len());
        let block = self.links.link(peer).find_block(peer, number);
        assert!(bytes <= block.memory.len);
        if failed {
            receive.fail(unreadable(peer));
        } else if receive.memory.device().is_some() {
            let purpose = Purpose::Drain { bytes, block: number };
            return self.state.copy_block(request, range.start, region(block, bytes), purpose);
        } else {
            // SAFETY: the sender has filled this much of the block, which is ours until we release it.
            let filled = unsafe { std::slice::from_raw_parts(block.memory.start(), bytes) };
            self.state.influx.land(receive.memory.host(), range.start, filled, self.state.stores);
            self.state.trace_step(request, Activity::Unpack, bytes);
        }
        self.links.link(peer).release_block(peer, number);
        self.state.settle(request, bytes);
    }

    /// Follows up the copies that have ended, oldest first, and tells whether there were any.
    pub(super) fn poll_devices(&mut self) -> bool {
        let mut worked = false;
        while let Some((request, purpose, outcome)) = self.state.ended_copy() {
            worked = true;
            self.state.trace_copied(request);
            let operation = &mut self.state.operations[request];
            let (peer, failed) = (operation.peer(), outcome.is_err());
            if let Err(error) = outcome
                && !matches!(purpose, Purpose::Loan { .. })
            {
                operation.fail(error);
            }
            match purpose {
                Purpose::Loan { theirs, len } => self.state.return_loan(request, theirs, len, !failed),
                Purpose::Fetch => {
                    // Its bytes will not be sent, so the receiver will never repay them.
                    if failed {
                        self.state.peers[peer as usize].credit += peer::cost(operation.unsettled);
                    }
                    self.state.operations.send_from_scratch(request);
                }
                Purpose::Store => self.state.operations.finish(request),
                Purpose::Fill { receive, range, block } => {
                    let bytes = range.len();
                    self.links.link(peer).ship_block(peer, block, bytes);
                    self.state.trace_step(request, Activity::Ship, bytes);
                    self.state.tell_and_settle(
                        peer,
                        Control::Staged { receive, range, block, failed },
                        request,
                        bytes,
                    );
                }
                Purpose::Piece { token, len } => self.state.block_ended(request, token, len, failed),
                Purpose::Drain { bytes, block } => {
                    self.links.link(peer).release_block(peer, block);
                    self.state.settle(request, bytes);
                }
            }
        }
        worked
    }
}

/// The scratch of a small message, as the far side of its copy.
fn packed(scratch: &mut Vec<u8>) -> Far {
    let address = scratch.as_mut_ptr().expose_provenance();
    Far::Packed(0, Region { address, len: scratch.len(), backing: Backing::Host })
}

/// The first `len` bytes of a link's block.
fn region(block: Block, len: usize) -> Region {
    let backing = Backing::Pool { start: block.area.address, len: block.area.len };
    Region { address: block.memory.address, len, backing }
}
