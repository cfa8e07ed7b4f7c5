//! Type signatures: which scalars a type holds, in order, wherever they lie.
//!
//! A signature is one period of an endless repetition, so a count costs nothing to record.

use std::sync::Arc;

use crate::Primitive;

#[derive(Clone, Default)]
pub(crate) enum Signature {
    #[default]
    Empty,
    Uniform(Primitive),
    Mixed(Arc<Mixed>),
}

/// Two or more stretches, each a whole number of periods of its own signature.
#[derive(Default)]
pub(crate) struct Mixed {
    stretches: Vec<Stretch>,
    bytes: usize,
    elements: usize,
}

struct Stretch {
    bytes_before: usize,
    elements_before: usize,
    signature: Signature,
}

impl Signature {
    /// Joins stretches, each given with its size in bytes. The sizes' sum must fit.
    pub fn concatenate<'a>(stretches: impl Iterator<Item = (&'a Signature, usize)>) -> Self {
        let mut mixed = Mixed::default();
        for (signature, bytes) in stretches.filter(|&(_, bytes)| bytes > 0) {
            if !mixed.stretches.last().is_some_and(|last| last.signature.is(signature)) {
                mixed.stretches.push(Stretch {
                    bytes_before: mixed.bytes,
                    elements_before: mixed.elements,
                    signature: signature.clone(),
                });
            }
            mixed.bytes += bytes;
            mixed.elements += signature.elements(bytes).expect("a stretch holds whole periods");
        }
        match &mixed.stretches[..] {
            [] => Self::Empty,
            [only] => only.signature.clone(),
            _ => Self::Mixed(Arc::new(mixed)),
        }
    }

    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Uniform(a), Self::Uniform(b)) => a == b,
            (Self::Mixed(a), Self::Mixed(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }

    /// The scalars in the first `bytes` bytes, unless that cuts one.
    pub fn elements(&self, mut bytes: usize) -> Option<usize> {
        let (mut signature, mut elements) = (self, 0);
        while bytes > 0 {
            match signature {
                Self::Empty => return None,
                Self::Uniform(scalar) => {
                    return bytes.is_multiple_of(scalar.size()).then(|| elements + bytes / scalar.size());
                }
                Self::Mixed(mixed) => {
                    elements += bytes / mixed.bytes * mixed.elements;
                    bytes %= mixed.bytes;
                    let stretch = mixed.last_where(|stretch| stretch.bytes_before <= bytes);
                    elements += stretch.elements_before;
                    bytes -= stretch.bytes_before;
                    signature = &stretch.signature;
                }
            }
        }
        Some(elements)
    }

    /// The size of the first `elements` scalars, if there are so many and it fits.
    pub fn bytes(&self, mut elements: usize) -> Option<usize> {
        let (mut signature, mut bytes) = (self, 0usize);
        while elements > 0 {
            match signature {
                Self::Empty => return None,
                Self::Uniform(scalar) => return bytes.checked_add(elements.checked_mul(scalar.size())?),
                Self::Mixed(mixed) => {
                    bytes = bytes.checked_add((elements / mixed.elements).checked_mul(mixed.bytes)?)?;
                    elements %= mixed.elements;
                    let stretch = mixed.last_where(|stretch| stretch.elements_before <= elements);
                    bytes = bytes.checked_add(stretch.bytes_before)?;
                    elements -= stretch.elements_before;
                    signature = &stretch.signature;
                }
            }
        }
        Some(bytes)
    }
}

impl Mixed {
    fn last_where(&self, reached: impl FnMut(&Stretch) -> bool) -> &Stretch {
        &self.stretches[self.stretches.partition_point(reached) - 1]
    }
}

impl Drop for Mixed {
    /// Frees a nest of any depth without recursion.
    fn drop(&mut self) {
        while let Some(stretch) = self.stretches.pop() {
            if let Signature::Mixed(child) = stretch.signature
                && let Some(mut child) = Arc::into_inner(child)
            {
                self.stretches.append(&mut child.stretches);
            }
        }
    }
}
