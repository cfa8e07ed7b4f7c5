//! Calls a type's constructor again, on other members.

use canele_datatype::{Datatype, Distribution, Order};

use super::Recipe;
use crate::Result;
use crate::constants::*;

impl Recipe {
    /// `members` stand for the recipe's types, of which there is at least one.
    pub(super) fn replay(&self, members: &[Datatype]) -> Result<Datatype> {
        let (old, addresses) = (&members[0], &self.addresses[..]);
        let order = |order: i64| if order == ORDER_C.into() { Order::C } else { Order::Fortran };
        Ok(match (self.combiner, &self.integers[..]) {
            (COMBINER_DUP, []) => Ok(old.clone()),
            (COMBINER_RESIZED, []) => Datatype::resized(old, addresses[0], addresses[1]),
            (COMBINER_CONTIGUOUS, &[count]) => Datatype::contiguous(count, old),
            (COMBINER_VECTOR, &[count, length, stride]) => Datatype::vector(count, length, stride, old),
            (COMBINER_HVECTOR, &[count, length]) => Datatype::hvector(count, length, addresses[0], old),
            (COMBINER_INDEXED, [_, lists @ ..]) => {
                let [lengths, starts] = cut(lists);
                Datatype::indexed(lengths, starts, old)
            }
            (COMBINER_HINDEXED, [_, lengths @ ..]) => Datatype::hindexed(lengths, addresses, old),
            (COMBINER_INDEXED_BLOCK, [_, length, starts @ ..]) => {
                Datatype::indexed_block(*length, starts, old)
            }
            (COMBINER_HINDEXED_BLOCK, &[_, length]) => Datatype::hindexed_block(length, addresses, old),
            (COMBINER_STRUCT, [_, lengths @ ..]) => Datatype::structure(lengths, addresses, members),
            (COMBINER_SUBARRAY, [_, lists @ .., last]) => {
                let [sizes, subsizes, starts] = cut(lists);
                Datatype::subarray(sizes, subsizes, starts, order(*last), old)
            }
            (COMBINER_DARRAY, [size, rank, _, lists @ .., last]) => {
                let [gsizes, distribs, dargs, psizes] = cut(lists);
                let distributions: Vec<_> = distribs.iter().zip(dargs).map(distribution).collect();
                Datatype::darray(*size, *rank, gsizes, &distributions, psizes, order(*last), old)
            }
            (combiner, _) => unreachable!("no constructor leaves this recipe, whose combiner is {combiner}"),
        }?)
    }
}

/// Lists of one length, which follow one another.
fn cut<const N: usize>(lists: &[i64]) -> [&[i64]; N] {
    let len = lists.len() / N;
    std::array::from_fn(|index| &lists[index * len..][..len])
}

fn distribution((&kind, &darg): (&i64, &i64)) -> Distribution {
    let block = (darg != DISTRIBUTE_DFLT_DARG.into()).then_some(darg);
    match kind as i32 {
        DISTRIBUTE_BLOCK => Distribution::Block(block),
        DISTRIBUTE_CYCLIC => Distribution::Cyclic(block),
        _ => Distribution::None,
    }
}
