//! Long messages over a fabric, which takes memory where it lies. With blocks in host memory at both ends, this
//! is the protocol lr2.
//!
//! The receiver cuts the message into pieces, has the link expect each, and asks the sender for it. Each end
//! decides alone whether a piece goes from or to where it lies, or passes through a [block](super::blocks) on
//! its device or in host memory. So an end whose memory the network refuses falls back without a word.
//!
//! A sender may deliver only the start of a piece, where its run or its block ends or a rail refuses it; the rest
//! is asked for again. An empty delivery says that its device has failed.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::ops::Range;

use canele_base::{Backing, Counter, Rank, Region, Result};
use canele_gpu::{BLOCK, Direction};
use canele_trace::Activity;
use canele_transports::{Declined, Direct, Links, Span, Target, Token};

use super::operation::Role;
use super::outbox::Outbox;
use super::receive::unreadable;
use super::staging::Purpose;
use super::wire::Control;
use super::{Engine, State};
use crate::memory::Runs;
use crate::message::Request;
use crate::route::Cut;
use crate::trace::Flight;

/// The most pieces that are expected of one peer.
const WINDOW: u8 = 64;
/// While this many are under way, a peer gets only one, so that peers that are away do not fill a library's queue.
const CROWD: usize = 256;

/// Bytes that a receiver has yet to ask for.
#[derive(Clone)]
pub(super) struct Intake {
    pub receive: Request,
    pub send: Request,
    pub range: Range<usize>,
    pub cut: Cut,
}

/// Bytes that a sender has been asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Order {
    pub send: Request,
    pub range: Range<usize>,
    pub target: Target,
    /// Whether they are to go from where they lie.
    pub lies: bool,
}

/// What a link or a device is moving.
pub(super) enum Piece {
    /// The intake has just this piece's range.
    Expected { intake: Intake, block: Option<Region> },
    /// It settles as much of `order.range` as it moves.
    Delivered { order: Order, block: Option<Region> },
}

/// The pieces to and from one peer that have yet to begin.
#[derive(Default)]
pub(super) struct Backlog {
    pub intakes: VecDeque<Intake>,
    pub orders: VecDeque<Order>,
    /// Those whose blocks are ready to go, each with the length that was filled.
    filled: VecDeque<(Token, usize)>,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.intakes.is_empty() && self.orders.is_empty() && self.filled.is_empty()
    }
}

fn direct(links: &mut Links, peer: Rank) -> &mut dyn Direct {
    links.link(peer).direct().expect("only a fabric carries pieces")
}

impl Engine {
    /// Begins the pieces that the link and the blocks have room for, and tells whether there were any.
    pub(super) fn begin_pieces(&mut self, peer: Rank, outbox: &mut Outbox) -> Result<bool> {
        let mut worked = self.ask_for_pieces(peer, outbox)?;
        while self.deliver_block(peer, &mut outbox.backlog)? || self.take_order(peer, &mut outbox.backlog)? {
            worked = true;
        }
        Ok(worked)
    }

    /// The receiver's half of that.
    pub(super) fn ask_for_pieces(&mut self, peer: Rank, outbox: &mut Outbox) -> Result<bool> {
        let Outbox { backlog, controls, .. } = outbox;
        let mut worked = false;
        while let Some(intake) = backlog.intakes.front_mut()
            && let Some(ask) = self.expect(peer, intake)?
        {
            controls.push_back((ask, None));
            if intake.range.is_empty() {
                backlog.intakes.pop_front();
            }
            worked = true;
        }
        Ok(worked)
    }

    /// Has the link expect the next piece of an intake, and returns the record that asks for it.
    fn expect(&mut self, peer: Rank, intake: &mut Intake) -> Result<Option<Control>> {
        let (state, link) = (&mut self.state, direct(&mut self.links, peer));
        while state.peers[peer as usize].expected < if state.pieces.len() < CROWD { WINDOW } else { 1 } {
            let Intake { receive, send, range: Range { start, end }, cut } = *intake;
            let most = cut.piece(start).min(end - start).min(link.longest());
            let (runs, block) = if cut.receiver_lies {
                (state.operations[receive].memory.runs(start..start + most, link.span_limit()), None)
            } else {
                let Some(block) = state.take_block(receive)? else { break };
                (Runs::from([Region { len: most.min(BLOCK), ..block }]), Some(block))
            };
            // SAFETY: the runs are part of the receive or a block of its own, until the piece has ended.
            match unsafe { link.expect(peer, &runs, state.pieces.vacant_key() as Token) } {
                Ok(target) => {
                    let range = start..start + Region::total(&runs);
                    intake.range.start = range.end;
                    let piece = Intake { receive, send, range: range.clone(), cut };
                    let token = state.pieces.insert(Piece::Expected { intake: piece, block });
                    state.trace_flight(Flight::Piece(token as Token), Activity::Inbound, peer);
                    state.peers[peer as usize].expected += 1;
                    let order = Order { send, range, target, lies: cut.sender_lies };
                    return Ok(Some(Control::Ask { order, route: state.operations[receive].status.route }));
                }
                Err(declined) if state.may_pass(Role::Receive, declined, block) => {
                    block.into_iter().for_each(|block| state.give_block(receive, block));
                    break;
                }
                Err(_) => {
                    state.refused(receive, block)?;
                    intake.cut = cut.packed();
                }
            }
        }
        Ok(None)
    }

    /// Takes one step with the oldest order, if one can be taken.
    fn take_order(&mut self, peer: Rank, backlog: &mut Backlog) -> Result<bool> {
        let (state, Some(order)) = (&mut self.state, backlog.orders.front_mut()) else { return Ok(false) };
        let Order { send, range: Range { start, end }, target, lies } = *order;
        let token = state.pieces.vacant_key() as Token;
        if lies {
            let link = direct(&mut self.links, peer);
            let runs =
                state.operations[send].memory.runs(start..end.min(start + link.longest()), link.span_limit());
            // SAFETY: the runs are part of the send, which cannot end before this piece.
            match unsafe { link.deliver(peer, &runs, target, token) } {
                Ok(()) => {
                    let order = backlog.orders.pop_front().expect("it has a front");
                    state.pieces.insert(Piece::Delivered { order, block: None });
                    state.trace_flight(Flight::Piece(token), Activity::Outbound, peer);
                }
                Err(Declined::Busy) => return Ok(false),
                Err(Declined::Refused) => {
                    state.refused(send, None)?;
                    order.lies = false;
                }
            }
            return Ok(true);
        }

        let Some(block) = state.take_block(send)? else { return Ok(false) };
        let order = backlog.orders.pop_front().expect("it has a front");
        state.pieces.insert(Piece::Delivered { order, block: Some(block) });
        let filled = Region { len: BLOCK.min(end - start), ..block };
        if state.pack_or_unpack(Direction::ToHost, send, start, filled, token) {
            backlog.filled.push_back((token, filled.len));
        }
        Ok(true)
    }

    /// Hands the link the oldest block that is ready, if it will take one.
    fn deliver_block(&mut self, peer: Rank, backlog: &mut Backlog) -> Result<bool> {
        let Some(&(token, len)) = backlog.filled.front() else { return Ok(false) };
        let Piece::Delivered { order, block: Some(block) } = &mut self.state.pieces[token as usize] else {
            unreachable!("only a sender fills a block")
        };
        let nothing = Region { address: 0, len: 0, backing: Backing::Host };
        let (block, region) = (*block, if len == 0 { nothing } else { Region { len, ..*block } });
        // SAFETY: the block is the piece's until it has ended.
        match unsafe { direct(&mut self.links, peer).deliver(peer, &[region], order.target, token) } {
            Ok(()) => self.state.trace_flight(Flight::Piece(token), Activity::Outbound, peer),
            Err(declined) => {
                let order = order.clone();
                if self.state.may_pass(Role::Send, declined, Some(block)) {
                    return Ok(false);
                }
                self.state.pieces.remove(token as usize);
                self.state.refused(order.send, Some(block))?;
                backlog.orders.push_front(order);
            }
        }
        backlog.filled.pop_front();
        Ok(true)
    }
}

impl State {
    /// Follows up a piece that the link has moved.
    pub(super) fn piece_ended(&mut self, token: Token, len: usize) {
        let (intake, block) = match &mut self.pieces[token as usize] {
            Piece::Expected { intake, block } => (intake, block),
            Piece::Delivered { order, .. } => {
                // The receiver asks again for what is missing, unless all is.
                if len > 0 {
                    order.range.end = order.range.start + len;
                }
                return self.retire(token);
            }
        };
        let (receive, start, block) = (intake.receive, intake.range.start, *block);
        let operation = &mut self.operations[receive];
        let peer = operation.peer();
        self.peers[peer as usize].expected -= 1;
        if len == 0 {
            operation.fail(unreadable(peer));
            return self.retire(token);
        }
        if let Some(device) = operation.memory.device().filter(|_| block.is_none_or(Region::is_on_device)) {
            self.gpu.order_writes(device);
        }
        if len < intake.range.len() {
            let mut rest = Intake { range: start + len..intake.range.end, ..intake.clone() };
            // The sender may be using blocks, so it is asked for several at once.
            rest.cut.is_chunked = true;
            intake.range.end = start + len;
            self.outbox(peer).backlog.intakes.push_front(rest);
        }
        let unpack =
            |block| self.pack_or_unpack(Direction::FromHost, receive, start, Region { len, ..block }, token);
        if block.is_none_or(unpack) {
            self.retire(token);
        }
    }

    /// Follows up a block of `len` bytes that a device has filled or drained, or has failed to.
    pub(super) fn block_ended(&mut self, request: Request, token: Token, len: usize, failed: bool) {
        let operation = &self.operations[request];
        match (operation.role, operation.peer()) {
            (Role::Send, peer) => {
                self.outbox(peer).backlog.filled.push_back((token, if failed { 0 } else { len }))
            }
            (Role::Receive, _) => self.retire(token),
        }
    }

    /// Moves the bytes from `offset` on to or from a block, and tells whether that has ended already.
    fn pack_or_unpack(
        &mut self,
        direction: Direction,
        request: Request,
        offset: usize,
        block: Region,
        token: Token,
    ) -> bool {
        self.trace_start();
        let operation = &self.operations[request];
        if operation.memory.device().is_some() {
            self.counters
                [if block.is_on_device() { Counter::DeviceBlocks } else { Counter::StagedBlocks }] += 1;
            self.copy_block(request, offset, block, Purpose::Piece { token, len: block.len });
            return false;
        }
        let (memory, start) =
            (operation.memory.host(), Span { address: block.address, len: block.len }.start());
        // SAFETY: the block is the piece's, and is that long. Its bytes are read only once they are written.
        unsafe {
            match direction {
                Direction::ToHost => memory
                    .pack(offset, std::slice::from_raw_parts_mut(start.cast::<MaybeUninit<u8>>(), block.len)),
                Direction::FromHost => memory.unpack(offset, std::slice::from_raw_parts(start, block.len)),
            }
        }
        let activity = if operation.role == Role::Send { Activity::Pack } else { Activity::Unpack };
        self.trace_step(request, activity, block.len);
        self.counters[Counter::CopyBlocks] += 1;
        true
    }

    /// Gives back a piece's block, and settles its bytes.
    fn retire(&mut self, token: Token) {
        let (Piece::Expected { intake: Intake { receive: request, range, .. }, block }
        | Piece::Delivered { order: Order { send: request, range, .. }, block }) =
            self.pieces.remove(token as usize);
        block.into_iter().for_each(|block| self.give_block(request, block));
        self.settle(request, range.len());
    }

    /// Whether a link that has declined is to be tried again. A block that the pool cannot do without may have been
    /// refused just because the program's own memory has taken all that can be pinned, until those pieces end.
    ///
    /// An expected piece ends only when its sender delivers, and that sender may be waiting here too. So a sender waits
    /// only for those of lower ranks, which leaves no cycle.
    fn may_pass(&self, role: Role, declined: Declined, block: Option<Region>) -> bool {
        let will_unpin = |(_, piece): (_, &Piece)| match piece {
            Piece::Delivered { block: None, .. } => true,
            Piece::Expected { intake, block: None } => {
                role == Role::Receive || self.operations[intake.receive].peer() < self.rank
            }
            _ => false,
        };
        let is_needed = |block| !self.blocks.can_forgo(block);
        declined == Declined::Busy || (block.is_some_and(is_needed) && self.pieces.iter().any(will_unpin))
    }

    /// Notes that the link has refused a block, or else the operation's own memory.
    #[cold]
    fn refused(&mut self, request: Request, block: Option<Region>) -> Result<()> {
        self.counters[Counter::Refusals] += 1;
        block.map_or(Ok(()), |block| self.give_refused_block(request, block))
    }
}
