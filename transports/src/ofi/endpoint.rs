//! The adapter over libfabric: what RDM and MSG endpoints have in common.

use std::ffi::c_void;
use std::io;
use std::time::{Duration, Instant};

use canele_base::{Rank, Region};

use super::domain::Domain;
use super::library::Info;
use super::memory::{Buffer, Memory};
use super::object::{AGAIN, call};
use super::queue::{Operation, Queue, Side};
use super::sys::*;
use crate::fabric::adapter::{Abilities, Adapter, Completion, Exposed, Rdma, Snag, Ticket};
use crate::registrations::{Access, Lease};
use crate::selector::Opening;
use crate::{Target, Watch};

/// `FI_ADDR_UNSPEC`, which bindgen cannot evaluate.
pub(super) const ANYONE: fi_addr_t = u64::MAX;

/// How long a provider may take to cancel operations as the endpoint closes.
const CANCEL_PATIENCE: Duration = Duration::from_secs(1);

/// A kind of operation: its call, the queue that it takes room in, and what it does with our memory.
struct Kind(&'static str, Side, Access);

const SEND: Kind = Kind("fi_send", Side::Transmit, Access::Send);
const RECEIVE: Kind = Kind("fi_recv", Side::Receive, Access::Receive);
const WRITE: Kind = Kind("fi_writemsg", Side::Transmit, Access::Send);

/// How peers are reached, which is where the kinds of endpoint differ.
pub(super) trait Wiring: Send + Sized + 'static {
    const KIND: fi_ep_type;

    /// # Safety
    /// The domain and the queue must outlive it.
    unsafe fn open(domain: &Domain, queue: &Queue, opening: &Opening<'_>) -> io::Result<Self>;

    fn address(&self) -> &[u8];

    fn learn(&mut self, domain: &Domain, peer: Rank, address: &[u8]) -> io::Result<()>;

    /// Where receives are posted.
    fn receiver(&self) -> *mut fid_ep;

    /// The endpoint and the address that lead to `peer`.
    fn reach(&mut self, domain: &Domain, peer: Rank) -> Result<(*mut fid_ep, fi_addr_t), Snag>;

    /// Attends to connections.
    fn poll(&mut self, _domain: &Domain) -> io::Result<()> {
        Ok(())
    }

    /// As [`Adapter::watch`], for connections.
    fn watch(&mut self, _domain: &Domain, _watches: &mut Vec<Watch>) -> bool {
        true
    }
}

/// An open endpoint. Its parts are dropped in this order.
pub(super) struct Endpoint<W: Wiring> {
    wiring: W,
    memory: Memory,
    queue: Queue,
    domain: Domain,
    abilities: Abilities,
    /// Whether the provider has said to try again since the last poll. It wakes no sleeper for that.
    is_stalled: bool,
}

impl<W: Wiring> Endpoint<W> {
    const IS_TAGGED: bool = W::KIND == FI_EP_RDM;

    pub fn open(info: Info, opening: &Opening<'_>) -> io::Result<Self> {
        let domain = Domain::open(info)?;
        // SAFETY: each is dropped before what it is made from, both here and as a field. Where memory is bound to
        // the endpoint, `drop` clears it first.
        let (queue, wiring, memory) = unsafe {
            let queue = Queue::open(&domain)?;
            let wiring = W::open(&domain, &queue, opening)?;
            let memory = Memory::new(&domain, wiring.receiver(), opening.settings);
            (queue, wiring, memory)
        };
        let fi_ep_attr { max_msg_size, mem_tag_format, .. } = *domain.info.endpoint();
        let abilities = Abilities {
            inject: domain.info.tx().inject_size,
            longest: max_msg_size.min(isize::MAX as usize),
            // A format's leading zeroes are the bits that the provider keeps for itself.
            tag_bits: if Self::IS_TAGGED {
                mem_tag_format.checked_ilog2().map_or(64, |top| top + 1)
            } else {
                0
            },
            receives: queue.room(Side::Receive),
            takes_devices: memory.takes_devices(),
        };
        Ok(Self { wiring, memory, queue, domain, abilities, is_stalled: false })
    }

    /// What a peer must have in common with us before our address means anything to it, and for both to close alike.
    fn dialect(&self) -> [u8; 12] {
        let info = &self.domain.info;
        bytemuck::cast([info.endpoint().protocol, info.addr_format, self.needs_silence().into()])
    }

    /// Up to libfabric 2.6, `ofi_rxm` frees a connection and then handles what has arrived on it. Over verbs,
    /// that may be the credit with which a peer answers our last message.
    fn needs_silence(&self) -> bool {
        self.domain.info.provider() == "verbs;ofi_rxm"
    }

    /// Has `post` begin an operation on `region`, given the buffer and a context.
    #[inline(always)]
    fn begin(
        &mut self,
        Kind(call, side, access): Kind,
        region: Region,
        ticket: Ticket,
        post: impl FnOnce(&Buffer, *mut c_void) -> isize,
    ) -> Result<(), Snag> {
        let context = self.queue.next_context(side).ok_or(Snag::Busy)?;
        let buffer = self.memory.buffer(region, access)?;
        let outcome = self.judge(call, post(&buffer, context), region.is_on_device());
        match outcome {
            Ok(()) => self.queue.begin(Operation { ticket, side, len: region.len, lease: buffer.lease }),
            Err(_) => self.memory.release(buffer.lease),
        }
        outcome
    }

    #[inline(always)]
    fn judge(&mut self, call: &str, status: isize, is_on_device: bool) -> Result<(), Snag> {
        match status {
            0 => Ok(()),
            AGAIN => {
                self.is_stalled = true;
                Err(Snag::Busy)
            }
            // If the fault is the peer's, the staged attempt will meet it too.
            _ if is_on_device => Err(Snag::Refused),
            _ => self.domain.library.check(call, status as i32).map_err(Snag::Failed),
        }
    }

    /// Ends the operations that use registered memory, as far as the provider will.
    fn cancel_registered(&mut self) {
        let (endpoint, began) = (self.wiring.receiver(), Instant::now());
        for (_, context) in self.queue.pending().filter(|(operation, _)| operation.lease.is_some()) {
            // SAFETY: the endpoint is open, and the context is that of an operation of its own.
            unsafe { call!(endpoint, ops => cancel(endpoint.cast(), context)) };
        }
        while self.queue.pending().any(|(operation, _)| operation.lease.is_some())
            && began.elapsed() < CANCEL_PATIENCE
            && self.queue.drain(|_, _| ()).is_ok()
        {}
    }
}

impl<W: Wiring> Drop for Endpoint<W> {
    fn drop(&mut self) {
        if self.memory.is_bound() {
            self.cancel_registered();
            self.memory.clear();
        }
    }
}

impl<W: Wiring> Adapter for Endpoint<W> {
    fn abilities(&self) -> Abilities {
        self.abilities
    }

    /// When `ofi_rxd` matches a message that came early, it sends the rest of that peer's transfer in progress to
    /// the wrong receive. With one tag, nothing is in progress while an earlier message is unmatched.
    fn has_only_packets(&self) -> bool {
        self.domain.info.provider().ends_with("ofi_rxd")
    }

    fn closes_only_in_silence(&self) -> bool {
        self.needs_silence()
    }

    fn address(&self) -> Vec<u8> {
        [&self.dialect()[..], self.wiring.address()].concat()
    }

    fn connect(&mut self, peer: Rank, address: &[u8]) -> io::Result<()> {
        let Some(address) = address.strip_prefix(&self.dialect()) else {
            let provider = self.domain.info.provider();
            return Err(io::Error::other(format!(
                "it has another provider than {provider}, or another kind of address; give every rank the same \
                 libfabric, provider and domain"
            )));
        };
        self.wiring.learn(&self.domain, peer, address)
    }

    fn inject(&mut self, peer: Rank, tag: u64, bytes: &[u8]) -> Result<(), Snag> {
        assert!(bytes.len() <= self.abilities.inject);
        let (at, to) = self.wiring.reach(&self.domain, peer)?;
        // SAFETY: the endpoint is open, and the bytes are copied before the call returns.
        let status = unsafe {
            if Self::IS_TAGGED {
                call!(at, tagged => inject(at, bytes.as_ptr().cast(), bytes.len(), to, tag))
            } else {
                call!(at, msg => inject(at, bytes.as_ptr().cast(), bytes.len(), to))
            }
        };
        self.judge("fi_inject", status, false)
    }

    unsafe fn send(&mut self, peer: Rank, tag: u64, region: Region, ticket: Ticket) -> Result<(), Snag> {
        let (at, to) = self.wiring.reach(&self.domain, peer)?;
        // SAFETY: the endpoint is open, the context is free, and the caller vouches for the region.
        self.begin(SEND, region, ticket, |&Buffer { start, len, descriptor, .. }, context| unsafe {
            if Self::IS_TAGGED {
                call!(at, tagged => send(at, start, len, descriptor, to, tag, context))
            } else {
                call!(at, msg => send(at, start, len, descriptor, to, context))
            }
        })
    }

    unsafe fn receive(&mut self, tag: u64, region: Region, ticket: Ticket) -> Result<(), Snag> {
        let at = self.wiring.receiver();
        // SAFETY: the endpoint is open, the context is free, and the caller vouches for the region.
        self.begin(RECEIVE, region, ticket, |&Buffer { start, len, descriptor, .. }, context| unsafe {
            if Self::IS_TAGGED {
                call!(at, tagged => recv(at, start, len, descriptor, ANYONE, tag, 0, context))
            } else {
                call!(at, msg => recv(at, start, len, descriptor, ANYONE, context))
            }
        })
    }

    fn poll(&mut self, completions: &mut Vec<Completion>) -> io::Result<()> {
        self.memory.tidy();
        self.is_stalled = false;
        self.wiring.poll(&self.domain)?;
        self.queue.drain(|Operation { ticket, lease, .. }, outcome| {
            self.memory.release(lease);
            completions.push(Completion { ticket, outcome });
        })
    }

    fn watch(&mut self, watches: &mut Vec<Watch>) -> bool {
        let Some(file) = self.queue.file.as_ref().filter(|_| !self.is_stalled) else { return false };
        watches.push(Watch { file: file.clone(), is_for_room: false });
        self.wiring.watch(&self.domain, watches) && self.domain.may_sleep_on(&self.queue.completions)
    }

    fn rdma(&mut self) -> Option<&mut dyn Rdma> {
        (self.domain.info.caps & FI_RMA != 0).then_some(self)
    }
}

impl<W: Wiring> Rdma for Endpoint<W> {
    unsafe fn expose(&mut self, region: Region) -> Result<Exposed, Snag> {
        self.memory.expose(region)
    }

    fn conceal(&mut self, exposed: Exposed) {
        self.memory.release(Some(Lease(exposed.handle)));
    }

    unsafe fn write(&mut self, peer: Rank, from: Region, to: Target, ticket: Ticket) -> Result<(), Snag> {
        let (at, addr) = self.wiring.reach(&self.domain, peer)?;
        self.begin(WRITE, from, ticket, |&Buffer { start, len, mut descriptor, .. }, context| {
            let write = fi_msg_rma {
                msg_iov: &libc::iovec { iov_base: start, iov_len: len },
                desc: &mut descriptor,
                iov_count: 1,
                addr,
                rma_iov: &fi_rma_iov { addr: to.address, len, key: to.key },
                rma_iov_count: 1,
                context,
                data: 0,
            };
            // SAFETY: the endpoint is open, the context is free, and the caller vouches for the region.
            unsafe { call!(at, rma => writemsg(at, &write, FI_COMPLETION | FI_DELIVERY_COMPLETE)) }
        })
    }
}
