//! A transfer as the rails see it, and the packets by which its two ends agree on that.
//!
//! The receiver cuts it, and sends its plan by the first rail. Stripes then move independently, and any may be
//! short. Both ends count the bytes up to the first that is missing, so they agree on the transfer's length.

use std::ops::Range;
use std::time::Duration;

use canele_base::{Backing, Rank, Region};
use smallvec::SmallVec;

use crate::{Header, Target, Token};

/// The stripes of the receiver's transfer `narrow`.
pub(super) const PLAN: u8 = Header::KINDS;
/// The next bytes of this rail's stripe of the receiver's transfer `narrow`. They are the last if `wide` is 1.
pub(super) const PART: u8 = Header::KINDS + 1;

pub(super) type Regions = SmallVec<[Region; 2]>;
/// In the order of their bytes, and at most one for each rail.
pub(super) type Stripes = SmallVec<[Stripe; 2]>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Stripe {
    pub rail: usize,
    /// Its place in the transfer.
    pub range: Range<usize>,
    /// What its rail expects. With none, it goes as packets.
    pub target: Option<Target>,
    pub moved: usize,
    /// The time at which it ended.
    pub end: Option<Duration>,
}

impl Stripe {
    pub fn new(rail: usize, range: Range<usize>, target: Option<Target>) -> Self {
        Self { rail, range, target, moved: 0, end: None }
    }

    /// The part that has not moved.
    pub fn rest(&self) -> Range<usize> {
        self.range.start + self.moved..self.range.end
    }
}

pub(super) struct Transfer {
    pub peer: Rank,
    pub token: Token,
    pub role: Role,
    pub regions: Regions,
    pub stripes: Stripes,
}

#[derive(Clone, Copy)]
pub(super) enum Role {
    Intake {
        began: Duration,
    },
    /// It fills the receiver's transfer `theirs`.
    Delivery {
        theirs: u32,
    },
}

impl Transfer {
    pub fn stripe(&mut self, rail: usize) -> Option<&mut Stripe> {
        self.stripes.iter_mut().find(|stripe| stripe.rail == rail)
    }

    /// How many bytes have moved with no gap.
    pub fn moved(&self) -> usize {
        let first_gap = self.stripes.iter().map(Stripe::rest).find(|rest| !rest.is_empty());
        first_gap.map_or_else(|| self.stripes.iter().map(|stripe| stripe.moved).sum(), |rest| rest.start)
    }
}

/// The memory of those bytes of `regions`, as far as there are any. It is one empty region if there are none.
pub(super) fn slice(regions: &[Region], range: Range<usize>) -> Regions {
    let (mut parts, mut offset) = (Regions::new(), 0);
    for region in regions {
        let (start, end) = (range.start.max(offset), range.end.min(offset + region.len));
        if start < end {
            parts.push(Region { address: region.address + (start - offset), len: end - start, ..*region });
        }
        offset += region.len;
    }
    if parts.is_empty() {
        parts.push(Region { address: 0, len: 0, backing: Backing::Host });
    }
    parts
}

pub(super) fn has_device(regions: &[Region]) -> bool {
    regions.iter().any(|region| matches!(region.backing, Backing::Device { .. }))
}

/// A stripe in a plan: its rail and whether it has a target, its length, and the target.
type Words = [u64; 4];

pub(super) fn encode(stripes: &[Stripe]) -> SmallVec<[Words; 4]> {
    let words = |Stripe { rail, range, target, .. }: &Stripe| {
        let Target { key, address } = target.unwrap_or(Target { key: 0, address: 0 });
        [(*rail as u64) << 1 | u64::from(target.is_some()), range.len() as u64, key, address]
    };
    stripes.iter().map(words).collect()
}

/// `None` if no receiver with so many `rails` would send it.
pub(super) fn decode(plan: &[u8], rails: usize) -> Option<Stripes> {
    let (words @ [_, ..], []) = plan.as_chunks::<{ size_of::<Words>() }>() else { return None };
    let mut stripes = Stripes::new();
    for [way, len, key, address] in words.iter().copied().map(bytemuck::cast::<_, Words>) {
        let (rail, start) = ((way >> 1) as usize, stripes.last().map_or(0, |last| last.range.end));
        if rail >= rails || stripes.iter().any(|earlier| earlier.rail == rail) {
            return None;
        }
        let target = (way & 1 == 1).then_some(Target { key, address });
        stripes.push(Stripe::new(rail, start..start.checked_add(len as usize)?, target));
    }
    Some(stripes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_has_whole_stripes_on_rails_of_their_own() {
        let read = |plan: &[Words]| decode(bytemuck::cast_slice(plan), 2);
        let stripes = [Stripe::new(1, 0..5, Some(Target { key: 7, address: 8 })), Stripe::new(0, 5..9, None)];
        assert_eq!(read(&encode(&stripes)).unwrap()[..], stripes);
        for plan in [&[][..], &[[4, 1, 0, 0]], &[[0, 1, 0, 0]; 2], &[[0, u64::MAX, 0, 0], [2, 1, 0, 0]]] {
            assert_eq!(read(plan), None, "{plan:?}");
        }
        assert_eq!(decode(&[0; 33], 2), None);
    }
}
