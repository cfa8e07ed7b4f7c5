//! Decides when each fault strikes, counts those that did, and keeps the time of a run in steps.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use canele_base::{Error, Rank};
use canele_gpu::simulated::Mishap;
use fastrand::Rng;
use parking_lot::Mutex;

/// The most steps in which no packet leaves, and in all. Either is many times what any run takes.
const LONGEST_SILENCE: u64 = 500_000;
const MOST_STEPS: u64 = 100_000_000;

macro_rules! faults {
    ($($fault:ident: $name:literal, $share:literal, $odds:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Fault {
            $($fault,)*
        }

        impl Fault {
            pub const ALL: &[Self] = &[$(Self::$fault,)*];

            pub fn name(self) -> &'static str {
                [$($name,)*][self as usize]
            }

            /// A run has a kind of fault with the first chance. It then strikes at one in so many of its occasions.
            fn draw_odds(self, dice: &mut Rng) -> Option<u32> {
                let (share, odds): (f32, &[u32]) = [$(($share, &$odds[..]),)*][self as usize];
                dice.choice(odds).copied().filter(|_| dice.f32() < share)
            }
        }
    };
}

// Those that have no odds are made by a simulated driver, or follow from the others, and are only counted here.
faults! {
    Absence: "a rank that is away", 0.5, [8, 32];
    Delay: "a link or a rail that stalls", 0.6, [8, 32, 128];
    Overtaking: "a stripe that overtakes one on another rail", 0.0, [];
    RepeatedDatagram: "a datagram that must be sent again", 0.0, [];
    FullQueue: "a full queue of packets", 0.5, [2, 8, 32];
    BusyNetwork: "a full queue of transfers", 0.4, [2, 8];
    RefusedCopy: "a refused copy between processes", 0.0, [];
    RefusedBuffer: "a network's refusal of host memory", 0.4, [1, 2, 8];
    RefusedDeviceMemory: "a network's refusal of device memory", 0.4, [1, 2, 8];
    RefusedPool: "a network's refusal of Canelé's blocks", 0.25, [1, 2, 4];
    FailedMapping: "a failed allocation of host memory", 0.1, [2, 8];
    FailedAllocation: "a failed allocation on a device", 0.25, [4, 64, 128];
    FailedModule: "kernels that do not load", 0.08, [1, 4];
    RefusedPinning: "a device's refusal to pin host memory", 0.25, [1, 2, 4];
    RefusedSharing: "a refusal to share device memory", 0.4, [1, 3];
    FailedWork: "a failed copy, kernel or event", 0.3, [8, 32, 128];
    SlowDevice: "a device that is late", 0.5, [2, 4];
    Death: "a dead peer", 0.15, [300];
}

pub type Counts = [u64; Fault::ALL.len()];

impl From<Mishap> for Fault {
    fn from(mishap: Mishap) -> Self {
        match mishap {
            Mishap::Allocation => Self::FailedAllocation,
            Mishap::Module => Self::FailedModule,
            Mishap::Registration => Self::RefusedPinning,
            Mishap::Sharing => Self::RefusedSharing,
            Mishap::Work => Self::FailedWork,
            Mishap::Delay => Self::SlowDevice,
        }
    }
}

/// That of one run. Every part that can fail shares it.
pub struct Fate {
    odds: Vec<Option<u32>>,
    steps: AtomicU64,
    /// The step at which the last packet left.
    last_packet: AtomicU64,
    state: Mutex<State>,
}

struct State {
    dice: Rng,
    counts: Counts,
    dead: Option<Rank>,
    history: DefaultHasher,
}

impl Fate {
    pub fn new(mut dice: Rng) -> Arc<Self> {
        let odds = Fault::ALL.iter().map(|fault| fault.draw_odds(&mut dice)).collect();
        let state = State { dice, counts: Counts::default(), dead: None, history: DefaultHasher::new() };
        Arc::new(Self {
            odds,
            steps: AtomicU64::new(0),
            last_packet: AtomicU64::new(0),
            state: Mutex::new(state),
        })
    }

    /// Whether `fault` happens at this occasion.
    pub fn strikes(&self, fault: Fault) -> bool {
        let strikes = self.odds[fault as usize].is_some_and(|odds| self.below(odds) == 0);
        if strikes {
            self.count(fault, 1);
        }
        strikes
    }

    /// For how many occasions `fault` lasts if it begins at this one, or else 0.
    pub fn spell(&self, fault: Fault, longest: u32) -> u32 {
        if self.strikes(fault) { 1 + self.below(1 + self.below(longest)) } else { 0 }
    }

    fn below(&self, bound: u32) -> u32 {
        self.state.lock().dice.u32(..bound)
    }

    pub fn count(&self, fault: Fault, times: u64) {
        self.state.lock().counts[fault as usize] += times;
        self.record(fault);
    }

    pub fn counts(&self) -> Counts {
        self.state.lock().counts
    }

    pub fn has_struck(&self, faults: &[Fault]) -> bool {
        faults.iter().any(|&fault| self.counts()[fault as usize] > 0)
    }

    /// Whether a fault has struck that may fail an operation on device memory.
    pub fn has_failed_a_device(&self) -> bool {
        use Fault::*;
        self.has_struck(&[FailedMapping, FailedAllocation, FailedModule, RefusedPinning, FailedWork])
    }

    /// Whether an error names a fault that has struck, and that the engine need not hide.
    pub fn explains(&self, error: &str) -> bool {
        let names = |fault, words: &str| self.has_struck(&[fault]) && error.contains(words);
        [Mishap::Allocation, Mishap::Module, Mishap::Registration, Mishap::Work]
            .into_iter()
            .any(|mishap| names(mishap.into(), &format!("mishap: {mishap:?}")))
            || names(Fault::FailedMapping, "cannot map")
            || names(Fault::RefusedPool, "cannot pin")
            || self.dead().is_some_and(|rank| names(Fault::Death, &format!("rank {rank} cannot be reached")))
    }

    #[track_caller]
    pub fn must_explain(&self, error: &Error) {
        assert!(self.explains(&error.to_string()), "an error names no fault that has struck: {error}");
    }

    pub fn kill(&self, rank: Rank) {
        self.state.lock().dead = Some(rank);
    }

    pub fn dead(&self) -> Option<Rank> {
        self.state.lock().dead
    }

    /// Counts a call of a driver. No wait goes on without those, even one within the library.
    pub fn step(&self) {
        let now = self.steps.fetch_add(1, Relaxed);
        let silence = now - self.last_packet.load(Relaxed);
        assert!(silence != LONGEST_SILENCE, "a hang or a leak: no packet has left for {silence} steps");
        assert!(now != MOST_STEPS, "a hang: packets still flow after {now} steps");
    }

    pub fn record_packet(&self, facts: impl Hash) {
        self.last_packet.store(self.steps(), Relaxed);
        self.record(facts);
    }

    pub fn steps(&self) -> u64 {
        self.steps.load(Relaxed)
    }

    /// Adds an event and its time to the fingerprint.
    pub fn record(&self, event: impl Hash) {
        (self.steps(), event).hash(&mut self.state.lock().history);
    }

    /// It differs between two runs that had any packet, fault or status at another step.
    pub fn fingerprint(&self) -> u64 {
        self.state.lock().history.finish()
    }
}
