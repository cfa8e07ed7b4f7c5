//! One link for every network library that carries messages between posted buffers.
//!
//! A driver supplies an [`Adapter`]. The link adds what libraries lack or differ in: order, credit, bursts,
//! the job's secrets, progress while the program is away, and the detection of dead peers.

pub(crate) mod adapter;
mod courier;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod health;
mod incoming;
pub(crate) mod mock;
mod outgoing;
mod pool;
mod port;
pub(crate) mod roster;
#[cfg(all(test, not(loom)))]
mod tests;
mod transfers;
mod wire;

use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::Duration;

use adapter::{Abilities, Adapter};
use canele_base::{Counters, Rank, Region, Result};
use courier::{Courier, Shared};
use port::Port;
pub(crate) use wire::LONGEST_MESSAGE;
use wire::{Keys, LIMITS};

use crate::selector::{self, Opened, Opening};
use crate::{Costs, Declined, Direct, Header, Limits, Link, SharedDirectory, Taker, Target, Token, Watch};

/// The end of a transfer is a sign of life, so none may take long.
const LONGEST_DELIVERY: usize = 64 << 20;
/// A failure waits this long to be reported, which lets the launcher name the cause first.
const GRACE: Duration = Duration::from_millis(500);

/// Makes a link of `adapter`. People know it as `name`, and its records are published under `key`.
pub(crate) fn open(
    name: &'static str,
    key: &'static str,
    adapter: impl Adapter,
    opening: &Opening<'_>,
) -> io::Result<Opened> {
    let (directory, keys) = (opening.directory.clone(), Keys::draw()?);
    let (rank, size) = {
        let directory = directory.lock();
        (directory.rank(), directory.size())
    };
    let timeout = Duration::from_secs(opening.settings.tcp_timeout.0 as u64);
    let meeting = adapter.closes_only_in_silence().then(|| directory.clone());
    let look_up = Box::new(move |peer| selector::look_up(&directory, peer, key));
    let flushes_each = opening.settings.auto_flush;
    let setup = Setup { name, rank, size, keys, look_up, timeout, grace: GRACE, flushes_each };
    let record = keys.record(&adapter.address());
    let link = Fabric { meeting, ..Fabric::new(Box::new(adapter), setup)? }.with_courier(timeout)?;
    Ok(Opened { link: Box::new(link), key, record })
}

/// What a link knows of its job.
struct Setup {
    name: &'static str,
    rank: Rank,
    size: u32,
    keys: Keys,
    /// Gives a peer's record.
    look_up: Box<dyn Fn(Rank) -> Result<String> + Send>,
    timeout: Duration,
    /// How long a failure waits to be reported. A simulation has no launcher to wait for.
    grace: Duration,
    flushes_each: bool,
}

struct Fabric {
    name: &'static str,
    abilities: Abilities,
    has_only_packets: bool,
    takes_host: bool,
    span_limit: usize,
    /// Whether anything may be waiting to leave. If not, a flush need not take the lock.
    is_holding: bool,
    /// A simulation has none.
    courier: Option<Courier>,
    /// Where the ranks meet before they close, if the adapter needs that.
    meeting: Option<SharedDirectory>,
    shared: Arc<Shared>,
}

impl Fabric {
    fn new(mut adapter: Box<dyn Adapter>, setup: Setup) -> io::Result<Self> {
        let (name, abilities) = (setup.name, adapter.abilities());
        let (takes_host, shared) = (adapter.takes_host(), Arc::<Shared>::default());
        let span_limit = if adapter.deliveries().is_some() { adapter.span_limit() } else { 1 };
        let has_only_packets = adapter.has_only_packets();
        *shared.port.lock() = Some(Port::new(adapter, setup)?);
        Ok(Self {
            name,
            abilities,
            has_only_packets,
            takes_host,
            span_limit,
            is_holding: false,
            courier: None,
            meeting: None,
            shared,
        })
    }

    fn with_courier(self, timeout: Duration) -> io::Result<Self> {
        Ok(Self { courier: Some(Courier::start(self.shared.clone(), timeout)?), ..self })
    }

    /// Lets `act` at the port, unless the link is closed. What it leaves undone is for the courier.
    #[inline(always)]
    fn with<R>(&mut self, act: impl FnOnce(&mut Port) -> R) -> Option<R> {
        let mut port = self.shared.port.lock();
        let port = port.as_mut()?;
        let outcome = act(port);
        self.is_holding = !port.waiting.is_empty();
        // A burst that is still gathering has been promised to nobody.
        let is_wanted = std::mem::take(&mut port.has_sent) || (port.has_errands() && port.begun == 0);
        if is_wanted && let Some(courier) = &self.courier {
            courier.call(&self.shared);
        }
        Some(outcome)
    }

    fn start<R>(&mut self, act: impl FnOnce(&mut Port) -> Result<R, Declined>) -> Result<R, Declined> {
        self.with(act).unwrap_or(Err(Declined::Refused))
    }
}

impl Link for Fabric {
    fn name(&self, _: Rank) -> &'static str {
        self.name
    }

    fn costs(&self) -> Costs {
        Costs::FABRIC
    }

    fn connect(&mut self, peer: Rank) -> Result<Limits> {
        self.with(|port| port.connect(peer)).transpose().map(|_| LIMITS)
    }

    fn send(
        &mut self,
        peer: Rank,
        header: Header,
        len: usize,
        fill: &mut dyn FnMut(&mut [MaybeUninit<u8>]),
    ) -> bool {
        self.with(|port| port.send(peer, header, len, fill)).unwrap_or(false)
    }

    fn flush(&mut self) {
        if self.is_holding {
            self.with(Port::flush);
        }
    }

    fn poll(&mut self, taker: &mut dyn Taker) -> Result<bool> {
        self.shared.count_poll();
        self.with(|port| port.poll(taker)).unwrap_or(Ok(false))
    }

    fn watch(&mut self, watches: &mut Vec<Watch>) -> bool {
        self.with(|port| port.watch(watches)).unwrap_or(false)
    }

    fn patrol(&mut self) {
        self.with(Port::patrol);
    }

    fn count(&self, counters: &mut Counters) {
        self.shared.port.lock().iter().for_each(|port| port.adapter.count(counters));
    }

    fn close(&mut self) {
        self.courier = None;
        if let Some(mut port) = self.shared.port.lock().take() {
            port.part();
            if let Some(directory) = &self.meeting {
                port.await_silence(directory);
            }
        }
    }

    fn has_only_packets(&self) -> bool {
        self.has_only_packets
    }

    fn direct(&mut self) -> Option<&mut dyn Direct> {
        if self.has_only_packets { None } else { Some(self) }
    }
}

impl Direct for Fabric {
    fn takes_devices(&self) -> bool {
        self.abilities.takes_devices
    }

    fn takes_host(&self) -> bool {
        self.takes_host
    }

    fn packets_up_to(&self) -> usize {
        // A library that matches tags carries a packet just as it does a transfer, which only saves a copy.
        if self.abilities.tag_bits > 0 { 16 * LIMITS.packet } else { LIMITS.packet }
    }

    fn longest(&self) -> usize {
        self.abilities.longest.min(LONGEST_DELIVERY)
    }

    fn span_limit(&self) -> usize {
        self.span_limit
    }

    unsafe fn expect(&mut self, peer: Rank, regions: &[Region], token: Token) -> Result<Target, Declined> {
        assert!((1..=self.span_limit).contains(&regions.len()), "a transfer has too many regions, or none");
        // SAFETY: the contract is the same.
        self.start(|port| unsafe { port.expect(peer, regions, token) })
    }

    unsafe fn deliver(
        &mut self,
        peer: Rank,
        regions: &[Region],
        to: Target,
        token: Token,
    ) -> Result<(), Declined> {
        assert!((1..=self.span_limit).contains(&regions.len()), "a transfer has too many regions, or none");
        // SAFETY: the contract is the same.
        self.start(|port| unsafe { port.deliver(peer, regions, to, token) })
    }
}
