//! Moves device data through host memory, without ever waiting for a device.
//!
//! The route `staged` uses the link's blocks: while the sender's device fills one, the receiver's drains
//! another. A small message goes through a scratch copy instead, so that it can be eager.

use std::ops::Range;
use std::task::Poll;

use canele_base::{Backing, Counter, Rank, Region, Result};
use canele_gpu::{DeviceBuffer, Direction, Gpu, Ticket};
use canele_transports::{Block, Token};

use super::operation::{Role, Stage};
use super::outbox::Transfer;
use super::receive::unreadable;
use super::wire::Control;
use super::{Engine, State, peer};
use crate::buffer::{Address, Buffer};
use crate::memory::Memory;
use crate::message::Request;
use crate::route;

/// A copy that a device has been asked for, and what follows it.
pub(super) struct DeviceCopy {
    /// An error if it could not even start.
    ticket: Result<Ticket>,
    request: Request,
    purpose: Purpose,
}

enum Purpose {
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
}

impl State {
    /// Starts an eager send from a device.
    pub(super) fn fetch(&mut self, device: &DeviceBuffer, peer: Rank) -> Request {
        let request = self.operations.add(Role::Send, Stage::Fetching, Memory::on_host(Buffer::EMPTY), peer);
        let (send, len) = (&mut self.operations[request], device.len());
        let scratch = send.scratch.insert(vec![0; len].into()).as_mut_ptr();
        // SAFETY: the operation keeps the scratch until it is done, and is its only user.
        let address = unsafe { Address::new(scratch) };
        (send.memory, send.unsettled) = (Memory::on_host(Buffer::bytes(address, len)), len);
        // SAFETY: as above, and the send is not done before the ticket is retired.
        let ticket = unsafe { self.gpu.start(Direction::ToHost, device, 0, scratch, len) };
        self.copies.push_back(DeviceCopy { ticket, request, purpose: Purpose::Fetch });
        request
    }

    /// Delivers an eager message to a receive on a device.
    #[inline(never)]
    pub(super) fn store(&mut self, request: Request, bytes: &[u8]) {
        self.counters[Counter::DeviceReceives] += 1;
        let receive = &mut self.operations[request];
        let Some(device) = receive.memory.device().filter(|_| !bytes.is_empty()) else {
            return self.operations.finish(request);
        };
        receive.stage = Stage::Moving;
        let scratch = receive.scratch.insert(bytes.into()).as_mut_ptr();
        // SAFETY: the operation keeps the scratch, and is not done before the ticket is retired.
        let ticket = unsafe { self.gpu.start(Direction::FromHost, device, 0, scratch, bytes.len()) };
        self.copies.push_back(DeviceCopy { ticket, request, purpose: Purpose::Store });
    }

    /// Starts to move the bytes from `offset` on to or from the block of a piece.
    pub(super) fn start_block(
        &mut self,
        direction: Direction,
        request: Request,
        offset: usize,
        block: Region,
        token: Token,
    ) {
        let device = self.operations[request].memory.device().expect("it is on a device");
        // SAFETY: the piece keeps the block and these bytes until the ticket is retired, and pools outlive the GPU.
        let ticket = unsafe { self.gpu.start_with(direction, device, offset as u64, block) };
        self.copies.push_back(DeviceCopy {
            ticket,
            request,
            purpose: Purpose::Piece { token, len: block.len },
        });
    }
}

impl Engine {
    /// Fills free blocks with the next chunks of a transfer. The CPU fills one, and returns its record.
    pub(super) fn stage(
        &mut self,
        peer: Rank,
        transfer: &mut Transfer,
    ) -> Option<(Control, Option<(Request, usize)>)> {
        let State { operations, peers, thresholds, counters, gpu, copies, .. } = &mut self.state;
        let (request, receive, memory) = (transfer.ours, transfer.theirs, &operations[transfer.ours].memory);
        let chunk = route::chunk(memory.len(), thresholds.copy_block, &peers[peer as usize].limits);
        while !transfer.range.is_empty() {
            let block = self.links.link(peer).borrow_block(peer)?;
            let range = transfer.range.start..transfer.range.end.min(transfer.range.start + chunk);
            transfer.range.start = range.end;
            counters[Counter::StagedBlocks] += 1;
            let Some(device) = memory.device() else {
                // SAFETY: the block is ours alone until its record leaves, and no chunk is longer.
                let room =
                    unsafe { std::slice::from_raw_parts_mut(block.memory.start().cast(), range.len()) };
                memory.host().pack(range.start, room);
                self.links.link(peer).ship_block(peer, block.number, range.len());
                let settles = Some((request, range.len()));
                return Some((
                    Control::Staged { receive, range, block: block.number, failed: false },
                    settles,
                ));
            };
            let ticket = start(gpu, Direction::ToHost, device, &range, block);
            copies.push_back(DeviceCopy {
                ticket,
                request,
                purpose: Purpose::Fill { receive, range, block: block.number },
            });
        }
        None
    }

    /// Drains a block that the sender has filled.
    pub(super) fn unstage(&mut self, request: Request, range: Range<usize>, number: u8, failed: bool) {
        let receive = &mut self.state.operations[request];
        let (peer, bytes) = (receive.peer(), range.len());
        let block = self.links.link(peer).find_block(peer, number);
        assert!(bytes <= block.memory.len);
        if failed {
            receive.fail(unreadable(peer));
        } else if let Some(device) = receive.memory.device() {
            let ticket = start(&mut self.state.gpu, Direction::FromHost, device, &range, block);
            let purpose = Purpose::Drain { bytes, block: number };
            return self.state.copies.push_back(DeviceCopy { ticket, request, purpose });
        } else {
            // SAFETY: the sender has filled this much of the block, which is ours until we release it.
            let filled = unsafe { std::slice::from_raw_parts(block.memory.start(), bytes) };
            receive.memory.host().unpack(range.start, filled);
        }
        self.links.link(peer).release_block(peer, number);
        self.state.settle(request, bytes);
    }

    /// Follows up the copies that have ended, oldest first, and tells whether there were any.
    pub(super) fn poll_devices(&mut self) -> bool {
        let before = self.state.copies.len();
        while let Some(DeviceCopy { ticket, .. }) = self.state.copies.front()
            && let Poll::Ready(outcome) = ticket
                .clone()
                .map_or_else(|error| Poll::Ready(Err(error)), |ticket| self.state.gpu.poll(ticket))
        {
            let DeviceCopy { request, purpose, .. } = self.state.copies.pop_front().expect("it has a front");
            let operation = &mut self.state.operations[request];
            let (peer, failed) = (operation.peer(), outcome.map_err(|error| operation.fail(error)).is_err());
            match purpose {
                Purpose::Fetch => {
                    operation.stage = Stage::Queued;
                    // Its bytes will not be sent, so the receiver will never repay them.
                    if failed {
                        self.state.peers[peer as usize].credit += peer::cost(operation.unsettled);
                    }
                }
                Purpose::Store => self.state.operations.finish(request),
                Purpose::Fill { receive, range, block } => {
                    let bytes = range.len();
                    self.links.link(peer).ship_block(peer, block, bytes);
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
        self.state.copies.len() < before
    }
}

/// Starts a copy between some packed bytes of an operation's buffer and a block that this end holds.
fn start(
    gpu: &mut Gpu,
    direction: Direction,
    device: &DeviceBuffer,
    range: &Range<usize>,
    block: Block,
) -> Result<Ticket> {
    let backing = Backing::Pool { start: block.area.address, len: block.area.len };
    let packed = Region { address: block.memory.address, len: range.len(), backing };
    // SAFETY: a link's blocks stay mapped for as long as the engine, which finalizes the GPU first. The block is
    // not passed on, nor are these bytes settled, before the ticket is retired.
    unsafe { gpu.start_with(direction, device, range.start as u64, packed) }
}
