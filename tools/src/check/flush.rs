//! Tries whether a kernel that is launched after a receive sees what the network wrote, with no flush between.
//!
//! Rank 0 asks its partner for one message at a time, each with other contents. As soon as one has come, a kernel
//! copies it aside, and that copy is compared.

use canele::Comm;
use canele_examples::Result;
use canele_examples::gpu::{Gpu, Vendor};

use super::inspector::{Contents, Inspector};
use super::memory::{Kind, Memory};
use super::note::Note;
use super::restride::Packer;
use super::shapes::Shape;
use super::worker::Rig;

/// It is above the eager limit of every network, and short enough that a kernel reads all of it at once.
const LEN: usize = 128 << 10;
const MESSAGES: usize = 2000;
const MESSAGES_IF_EMULATED: usize = 20;
/// The number of contents that no message has. To ask for it ends the trial.
const NO_MORE: usize = 0;
const TAG: u32 = 2;

/// Does this rank's part, which is to receive if it is rank 0, and else to send.
pub(super) fn run(world: &Comm, other: usize, rig: &Rig, inspector: &mut Inspector) -> Result<()> {
    let Some(gpu) = rig.gpu.as_ref().filter(|_| other != world.rank()) else { return Ok(()) };
    let shape = Shape::contiguous(LEN);
    let memory = rig.allocate(Kind::Device, shape.span())?;
    let mut end = End { world, other, shape, memory, inspector, latest: NO_MORE };
    if world.rank() != 0 {
        return end.serve();
    }
    let (first, direct_writes) = canele_gpu::without_flushes(|| end.receive());
    first?;
    if direct_writes > 0 {
        end.judge(gpu, rig)?;
    }
    Ok(world.send(&[NO_MORE], other, TAG)?)
}

/// What the device's attribute says of the question.
pub(super) fn claim(gpu: &Gpu) -> &'static str {
    const RDMA_WRITES_ORDERING: i32 = 118;
    match (gpu.vendor == Vendor::Cuda).then(|| gpu.cuda_attribute(RDMA_WRITES_ORDERING)) {
        Some(Ok(0)) => "says that the device does not order a network's writes by itself",
        Some(Ok(_)) => "says that the device orders a network's writes by itself",
        _ => "does not say whether the device orders a network's writes",
    }
}

/// One of the two ranks.
struct End<'a> {
    world: &'a Comm<'a>,
    other: usize,
    shape: Shape,
    memory: Memory<'a>,
    inspector: &'a mut Inspector,
    /// The number of the contents that were last asked for.
    latest: usize,
}

impl End<'_> {
    fn serve(&mut self) -> Result<()> {
        loop {
            let mut wanted = [NO_MORE];
            self.world.receive(&mut wanted, self.other, TAG)?;
            if wanted == [NO_MORE] {
                return Ok(());
            }
            self.inspector.fill(&mut self.memory, &self.shape, Contents(wanted[0]))?;
            self.world.send(self.memory.view(&self.shape)?, self.other, TAG)?;
        }
    }

    fn receive(&mut self) -> Result<()> {
        self.latest += 1;
        self.world.send(&[self.latest], self.other, TAG)?;
        self.world.receive(self.memory.view_mut(&self.shape)?, self.other, TAG)?;
        Ok(())
    }

    /// Stale reads are a fault only if a program would meet them, with whatever flush Canelé makes.
    fn judge(&mut self, gpu: &Gpu, rig: &Rig) -> Result<()> {
        let messages = if rig.is_emulated() { MESSAGES_IF_EMULATED } else { MESSAGES };
        let (packer, mut seen) = (Packer::new(Some(gpu))?, rig.allocate(Kind::Device, self.shape.span())?);
        let mut count_stale = || -> Result<usize> {
            let mut stale = 0;
            for _ in 0..messages {
                self.receive()?;
                packer.restride((&mut seen, LEN), (&self.memory, LEN), LEN, LEN)?;
                stale +=
                    usize::from(!self.inspector.has_message(&seen, &self.shape, Contents(self.latest))?);
            }
            Note::Beat.say("");
            Ok(stale)
        };
        let unflushed = canele_gpu::without_flushes(&mut count_stale).0?;
        let usual = count_stale()?;
        self.inspector.faults += usual;
        Note::Staleness.say(format!(
            "{unflushed} of {messages} were stale with no flush, and {usual} as Canelé receives them"
        ));
        Ok(())
    }
}
