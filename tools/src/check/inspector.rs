//! Fills memory before a message, and compares every byte of it afterwards.

use canele_examples::Result;

use super::memory::Memory;
use super::note::Note;
use super::shapes::{GUARD, Shape, scramble};

/// How many different contents there are.
const VARIANTS: usize = 4093;
/// The most wrong messages that a rank describes.
const MOST_TOLD: usize = 5;

/// What some memory holds before a message: any rank can work it out from the number.
#[derive(Clone, Copy)]
pub(super) struct Contents(pub usize);

pub(super) struct Inspector {
    rank: usize,
    noise: Vec<u8>,
    expected: Vec<u8>,
    found: Vec<u8>,
    /// How many times some memory has held a wrong byte.
    pub faults: usize,
}

impl Inspector {
    pub fn new(rank: usize) -> Self {
        Self { rank, noise: Vec::new(), expected: Vec::new(), found: Vec::new(), faults: 0 }
    }

    fn bytes(&mut self, Contents(number): Contents, shape: &Shape) -> &[u8] {
        while self.noise.len() < VARIANTS + shape.span() {
            self.noise.extend(scramble(self.noise.len() as u64).to_le_bytes());
        }
        &self.noise[number % VARIANTS..][..shape.span()]
    }

    pub fn fill(&mut self, memory: &mut Memory, shape: &Shape, contents: Contents) -> Result<()> {
        memory.write(self.bytes(contents, shape))
    }

    /// Whether `memory` has, in that shape, the bytes of a message from those `contents`.
    pub fn has_message(&mut self, memory: &Memory, shape: &Shape, contents: Contents) -> Result<bool> {
        self.found.resize(shape.span(), 0);
        memory.read(&mut self.found)?;
        Ok(shape.pack(&self.found) == shape.pack(self.bytes(contents, shape)))
    }

    /// Checks that `memory` has its `contents` still, but for a message that it has `received` from other contents.
    pub fn inspect(
        &mut self,
        (memory, shape, contents): (&Memory, &Shape, Contents),
        received: Option<(&Shape, Contents)>,
        message: &dyn Fn() -> String,
    ) -> Result<()> {
        let mut expected = std::mem::take(&mut self.expected);
        self.bytes(contents, shape).clone_into(&mut expected);
        if let Some((source, contents)) = received {
            shape.unpack(&source.pack(self.bytes(contents, source)), &mut expected);
        }
        self.found.resize(expected.len(), 0);
        memory.read(&mut self.found)?;
        if self.found != expected {
            self.faults += 1;
            if self.faults <= MOST_TOLD {
                let end = if received.is_some() { "receive" } else { "send" };
                let damage = damage(&self.found, &expected);
                Note::Line.say(format!(
                    "  WRONG in rank {}'s {end} buffer: {}: {damage}",
                    self.rank,
                    message()
                ));
            }
        }
        self.expected = expected;
        Ok(())
    }
}

fn damage(found: &[u8], expected: &[u8]) -> String {
    let mut wrong = (0..found.len()).filter(|&at| found[at] != expected[at]);
    let first = wrong.next().expect("they differ");
    let (offset, more) = (first as isize - GUARD as isize, wrong.count());
    format!("byte {offset} is {:#04x}, not {:#04x}, and {more} more differ", found[first], expected[first])
}
