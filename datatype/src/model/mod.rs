//! For tests: random datatypes, and a naive model that says which bytes they select.
//!
//! ```
//! use canele_datatype::{Cursor, model::Sample};
//!
//! let sample = Sample::of_size(7, 5000);
//! let mut memory: Vec<u8> = (0..sample.memory_len()).map(|i| i as u8).collect();
//! let mut packed = vec![0; 5000];
//! // SAFETY: `memory` holds every selected byte.
//! unsafe { Cursor::new(sample.datatype.layout(), sample.base(memory.as_mut_ptr()), sample.count) }
//!     .pack_into(&mut packed);
//! assert_eq!(packed, sample.pack(&memory));
//! ```

mod random;
mod typemap;

use std::ops::Range;

pub use typemap::{Description, Typemap};

use crate::{Datatype, Primitive};
use random::Generator;

/// A message of `count` elements, and the bytes that the model expects it to select.
///
/// Its memory is a slice of [`memory_len`](Self::memory_len) bytes, from the lowest selected byte to the
/// highest.
#[derive(Clone)]
pub struct Sample {
    /// How the type was built.
    pub description: Description,
    /// The type under test.
    pub datatype: Datatype,
    /// The elements in the message.
    pub count: usize,
    /// The selected parts of the memory in packed order, with adjacent ones merged.
    pub runs: Vec<Range<usize>>,
    /// The offset of the memory from the message's base address.
    pub lowest: isize,
}

impl Sample {
    /// The message of `count` elements of a given type.
    ///
    /// # Panics
    /// If the description is not valid.
    pub fn new(description: Description, count: usize) -> Self {
        let typemap = description.typemap();
        let (mut runs, extent): (Vec<Range<isize>>, _) = (Vec::new(), typemap.extent());
        for element in 0..count as isize {
            for &(offset, scalar) in &typemap.scalars {
                let start = element * extent + offset;
                match runs.last_mut() {
                    Some(last) if last.end == start => last.end += scalar.size() as isize,
                    _ => runs.push(start..start + scalar.size() as isize),
                }
            }
        }
        let lowest = runs.iter().map(|run| run.start).min().unwrap_or(0);
        let runs =
            runs.iter().map(|run| (run.start - lowest) as usize..(run.end - lowest) as usize).collect();
        let datatype = description.build().expect("the description is valid");
        Self { description, datatype, count, runs, lowest }
    }

    /// A random message of up to some 100 KiB. It may be empty, and may select a byte twice.
    pub fn any(seed: u64) -> Self {
        Generator::new(seed).sample(|_| true)
    }

    /// A random message of up to some 100 KiB that can be received: it selects no byte twice.
    pub fn random(seed: u64) -> Self {
        Generator::new(seed).sample(|sample| !sample.overlaps())
    }

    /// A random message of exactly `bytes` that can be received, in memory of at most about 16 times that.
    pub fn of_size(seed: u64, bytes: usize) -> Self {
        if bytes == 0 {
            return Self::new(Description::Primitive(Primitive::Byte), 0);
        }
        Generator::new(seed).sample_of_size(bytes)
    }

    /// The packed size.
    pub fn size(&self) -> usize {
        self.runs.iter().map(Range::len).sum()
    }

    /// The bytes of memory that the message needs.
    pub fn memory_len(&self) -> usize {
        self.runs.iter().map(|run| run.end).max().unwrap_or(0)
    }

    /// The base address of the message whose memory begins at `memory`.
    pub fn base(&self, memory: *mut u8) -> *mut u8 {
        memory.wrapping_offset(-self.lowest)
    }

    /// Whether some byte is selected twice.
    pub fn overlaps(&self) -> bool {
        let mut runs = self.runs.clone();
        runs.sort_by_key(|run| run.start);
        runs.windows(2).any(|pair| pair[0].end > pair[1].start)
    }

    /// What packing `memory` should give.
    pub fn pack(&self, memory: &[u8]) -> Vec<u8> {
        self.runs.iter().map(|run| &memory[run.clone()]).collect::<Vec<_>>().concat()
    }

    /// What unpacking should do to `memory`. `packed` may be shorter than the message.
    pub fn unpack(&self, mut packed: &[u8], memory: &mut [u8]) {
        for run in &self.runs {
            let (bytes, rest) = packed.split_at(run.len().min(packed.len()));
            memory[run.start..][..bytes.len()].copy_from_slice(bytes);
            packed = rest;
        }
    }
}

impl std::fmt::Debug for Sample {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {:?}", self.count, self.description)
    }
}
