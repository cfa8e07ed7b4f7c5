//! One rank of the job that checks one driver. It uses the public Rust API, as any program would.

use std::ffi::OsString;
use std::fmt::Display;
use std::process::ExitCode;

use canele::{Comm, Error, ErrorKind, Op};
use canele_base::Settings;
use canele_base::settings::Driver;
use canele_examples::Result;
use canele_examples::gpu::{Gpu, Vendor};

use super::inspector::Inspector;
use super::memory::{Kind, Memory};
use super::note::Note;
use super::table::Table;
use super::{flush, sweep, timing};

/// The command that a worker runs. People have no use for it.
pub(crate) const COMMAND: &str = "check-worker";

/// What a warden asks of its worker.
pub(super) struct Orders {
    /// The worker's place on its node, by which it takes a GPU.
    pub turn: usize,
    /// The rank with which rank 0 times messages, if this job is to.
    pub partner: Option<usize>,
    pub is_full: bool,
}

impl Orders {
    pub fn arguments(&self) -> [String; 4] {
        let partner = self.partner.map_or("none".into(), |rank| rank.to_string());
        [COMMAND.into(), self.turn.to_string(), partner, self.is_full.to_string()]
    }

    fn parse(arguments: &[OsString]) -> Option<Self> {
        let word = |n: usize| arguments.get(n)?.to_str();
        Some(Self {
            turn: word(0)?.parse().ok()?,
            partner: word(1)?.parse().ok(),
            is_full: word(2)?.parse().ok()?,
        })
    }
}

pub(crate) fn run(arguments: &[OsString]) -> canele::Result<ExitCode> {
    let orders = Orders::parse(arguments).ok_or_else(|| crate::usage("use canele check"))?;
    let (settings, _) = Settings::from_env()?;
    let choose = || Gpu::choose(orders.turn, &settings);
    // PSM2 does GPU Direct only for a GPU that is chosen before the start. No other driver need wait for one.
    let is_psm2 = match &settings.driver {
        Some(choice) => choice.rails().any(|rail| rail.driver == Driver::Psm2),
        None => settings.allows(Driver::Psm2),
    };
    let early = is_psm2.then(choose);

    let mut failure = Note::Unusable;
    let outcome = canele::run(|world| {
        failure = Note::Failed;
        Note::Opened.say("");
        check(world, &Rig::agree(world, early.unwrap_or_else(choose))?, &orders)
    });
    match outcome {
        Ok(0) => return Ok(ExitCode::SUCCESS),
        Ok(faults) => Note::Failed.say(format!("{faults} of its buffers had wrong bytes")),
        // The driver has opened here, but not on another rank.
        Err(cause) if cause.downcast_ref::<Error>().is_some_and(|each| each.kind() == ErrorKind::Peer) => {
            Note::Failed.say(cause);
        }
        Err(cause) => failure.say(cause),
    }
    Ok(ExitCode::FAILURE)
}

/// Returns how many buffers of this rank had a wrong byte.
fn check(world: &Comm, rig: &Rig, orders: &Orders) -> Result<usize> {
    let (rank, mut inspector) = (world.rank(), Inspector::new(world.rank()));
    let messages = sweep::run(world, rig, orders.is_full, &mut inspector)?;
    let mut totals = [messages as u64, inspector.faults as u64];
    world.allreduce_in_place(&mut totals, Op::SUM)?;

    if let Some(partner) = orders.partner.filter(|&partner| rank == 0 || rank == partner) {
        if let (0, [messages, faults]) = (rank, totals) {
            let kinds = rig.kinds.iter().map(Kind::to_string).collect::<Vec<_>>().join(", ");
            let outcome =
                if faults == 0 { "every byte is right".into() } else { format!("{faults} are WRONG") };
            Note::Line.say(format!("  {messages} messages in {kinds} memory: {outcome}"));
        }
        let mut table = Table::new(orders.is_full);
        timing::run(world, partner - rank, rig, &mut table, &mut inspector)?;
        if !rig.is_emulated() {
            table.verdicts().for_each(|verdict| Note::Verdict.say(verdict));
        }
        flush::run(world, partner - rank, rig, &mut inspector)?;
    }
    Ok(inspector.faults)
}

/// What every rank has to work with.
pub(super) struct Rig {
    pub gpu: Option<Gpu>,
    pub kinds: Vec<Kind>,
    is_emulated: bool,
}

impl Rig {
    fn agree(world: &Comm, gpu: Result<Gpu>) -> Result<Self> {
        Note::Gpu.say(gpu.is_ok());
        if !all_have(world, "a GPU, so only host memory is checked", gpu.as_ref().map(drop))? {
            return Ok(Self { gpu: None, kinds: vec![Kind::Host], is_emulated: false });
        }
        let (gpu, mut kinds) = (gpu?, vec![Kind::Host, Kind::Pinned, Kind::Device]);
        for kind in [Kind::Managed, Kind::Pool] {
            let memory = Memory::new(kind, 1, Some(&gpu));
            if all_have(world, &format!("{kind} memory, so none is checked"), memory.as_ref().map(drop))? {
                kinds.push(kind);
            }
        }
        let mut is_emulated = [u8::from(gpu.is_emulated())];
        world.allreduce_in_place(&mut is_emulated, Op::MAX)?;
        let is_emulated = is_emulated != [0];
        describe(&gpu, is_emulated);
        Ok(Self { gpu: Some(gpu), kinds, is_emulated })
    }

    /// Whether any rank's GPU is.
    pub fn is_emulated(&self) -> bool {
        self.is_emulated
    }

    pub fn allocate(&self, kind: Kind, len: usize) -> Result<Memory<'_>> {
        Memory::new(kind, len, self.gpu.as_ref())
    }
}

/// Whether every rank has something. If not, the first that lacks it says why.
fn all_have(world: &Comm, what: &str, own: std::result::Result<(), impl Display>) -> Result<bool> {
    let mut first = [if own.is_ok() { u64::MAX } else { world.rank() as u64 }];
    world.allreduce_in_place(&mut first, Op::MIN)?;
    if let (Err(why), true) = (own, first == [world.rank() as u64]) {
        Note::Lack.say(format!("lacks {what}: {why}"));
    }
    Ok(first == [u64::MAX])
}

fn describe(gpu: &Gpu, is_emulated: bool) {
    let interface = if gpu.vendor == Vendor::Cuda { "CUDA" } else { "HIP" };
    Note::Once.say(format!("The GPU is {}, through {interface}. Rank 0 sees {}.", gpu.name, gpu.count));
    if is_emulated {
        Note::Once.say("It is emulated: the times are not GPU figures, and get no verdict.");
    }
    Note::Claim.say(flush::claim(gpu));
}
