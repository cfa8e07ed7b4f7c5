//! A datatype as another representation sees it, in which each predefined type has a size of its own.
//!
//! An *item* is one entry of a type map. A layout has forgotten what its items were, so everything here goes back to
//! the type's recipe, in loops, since a nest may be of any depth.

use std::collections::HashMap;
use std::ops::Range;
use std::ptr;
use std::sync::LazyLock;

use canele_datatype::{Datatype, Primitive};

use super::kinds::{PAIRS, named};
use super::{PREDEFINED, Predefined, Type};
use crate::constants::*;
use crate::{Class, Error, Result};

/// Tells the bytes of one item, which are more than none.
pub(crate) trait Sizes: FnMut(&'static Predefined) -> Result<usize> {}

impl<F: FnMut(&'static Predefined) -> Result<usize>> Sizes for F {}

/// The two items of a predefined pair.
fn halves(pair: &Predefined) -> Option<[&'static Predefined; 2]> {
    static HALVES: LazyLock<Vec<Option<[&Predefined; 2]>>> = LazyLock::new(|| {
        let halves = |pair: &Predefined| {
            let [value, index, _] = PAIRS.iter().find(|names| names[2] == pair.name)?;
            Some([named(value)?, named(index)?])
        };
        PREDEFINED.iter().map(halves).collect()
    });
    HALVES[pair.position()]
}

impl Type {
    /// The `index`th type that an element is made of, and how many of it there are.
    fn member(&self, index: usize) -> Option<(&Type, usize)> {
        let member = self.recipe.types.get(index)?;
        let count = match self.recipe.combiner {
            COMBINER_STRUCT => self.recipe.integers[1 + index] as usize,
            _ => self.datatype.size().checked_div(member.datatype.size()).unwrap_or(0),
        };
        Some((member, count))
    }

    /// Works out a value for each type in the nest, once, from those of its members.
    fn fold<T: Clone>(&self, mut value: impl FnMut(&Type, &[T]) -> Result<T>) -> Result<T> {
        let (mut known, mut stack) = (HashMap::<*const Type, T>::new(), vec![self]);
        while let Some(&top) = stack.last() {
            let (members, height) = (top.recipe.types.iter().map(|member| &**member), stack.len());
            stack.extend(members.clone().filter(|&member| !known.contains_key(&ptr::from_ref(member))));
            if stack.len() > height {
                continue;
            }
            stack.pop();
            if !known.contains_key(&ptr::from_ref(top)) {
                let members: Vec<T> = members.map(|member| known[&ptr::from_ref(member)].clone()).collect();
                known.insert(top, value(top, &members)?);
            }
        }
        Ok(known[&ptr::from_ref(self)].clone())
    }

    /// The bytes of an element that has no members.
    fn leaf_size(&self, sizes: &mut impl Sizes) -> Result<usize> {
        match self.element.filter(|_| self.datatype.size() > 0).map(|item| (item, halves(item))) {
            None => Ok(0),
            Some((item, None)) => sizes(item),
            Some((_, Some([value, index]))) => Ok(sizes(value)?.saturating_add(sizes(index)?)),
        }
    }
}

/// The bytes of `count` elements.
pub(crate) fn size(definition: &Type, count: usize, mut sizes: impl Sizes) -> Result<usize> {
    let element = definition.fold(|this, members: &[usize]| {
        if members.is_empty() {
            return this.leaf_size(&mut sizes);
        }
        let counts = (0..).map_while(|index| this.member(index)).map(|(_, count)| count);
        Ok(counts
            .zip(members)
            .map(|(count, &size)| count.saturating_mul(size))
            .fold(0, usize::saturating_add))
    })?;
    element.checked_mul(count).filter(|&bytes| isize::try_from(bytes).is_ok()).ok_or_else(|| {
        Error::new(Class::Count, format!("{count} elements would not fit in 64-bit memory once converted"))
    })
}

/// The type that the same calls would have built from items of these sizes, with no alignment. So displacements
/// in elements are scaled, and those in bytes are not.
pub(crate) fn rebuilt(definition: &Type, mut sizes: impl Sizes) -> Result<Datatype> {
    let byte = Datatype::primitive(Primitive::Byte);
    definition.fold(|this, members: &[Datatype]| match members {
        [] if this.datatype.size() == 0 => Ok(this.datatype.clone()),
        [] => Ok(Datatype::contiguous(this.leaf_size(&mut sizes)?.try_into().unwrap_or(i64::MAX), &byte)?),
        _ => this.recipe.replay(members),
    })
}

/// Lists the items of a buffer in order, as so many of one kind at a time.
struct Walk<'a> {
    /// Each type that is being walked, how many elements of it are left, and which of its members is next.
    stack: Vec<(&'a Type, usize, usize)>,
}

impl Iterator for Walk<'_> {
    type Item = (&'static Predefined, usize);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (this, left, next) = self.stack.last_mut()?;
            let (this, bytes) = (*this, *left * this.datatype.size());
            if bytes == 0 {
                self.stack.pop();
            } else if let Some(item) = this.element.filter(|item| halves(item).is_none()) {
                self.stack.pop();
                return Some((item, bytes / item.members[0].size()));
            } else if let Some(member) = this.member(*next) {
                *next += 1;
                self.stack.push((member.0, member.1, 0));
            } else if let Some(pair) = this.element.and_then(halves).filter(|_| this.recipe.types.is_empty())
            {
                let item = pair[*next];
                (*left, *next) = (*left - *next, 1 - *next);
                return Some((item, 1));
            } else {
                (*left, *next) = (*left - 1, 0);
            }
        }
    }
}

/// Items of one kind, and where they lie among the bytes of their batch.
pub(crate) struct Stretch {
    pub item: &'static Predefined,
    pub native: Range<usize>,
    pub foreign: Range<usize>,
}

/// Some whole items, and where they lie among all the items, the packed bytes and the converted bytes.
pub(crate) struct Batch<'a> {
    pub stretches: &'a [Stretch],
    pub items: Range<usize>,
    pub native: Range<usize>,
    pub foreign: Range<usize>,
}

/// Cuts a buffer into batches.
pub(crate) struct Batches<'a, S> {
    walk: Walk<'a>,
    sizes: S,
    /// What the last batch had no room for.
    rest: Option<(&'static Predefined, usize)>,
    stretches: Vec<Stretch>,
    /// The items, packed bytes and converted bytes so far.
    done: [usize; 3],
    available: usize,
}

impl<'a, S: Sizes> Batches<'a, S> {
    /// Keeps a batch's list short where every item differs from the last.
    const STRETCHES: usize = 1 << 14;

    /// For those items of `count` elements that fit in `available` converted bytes.
    pub fn new(definition: &'a Type, count: usize, available: usize, sizes: S) -> Self {
        let walk = Walk { stack: vec![(definition, count, 0)] };
        Self { walk, sizes, rest: None, stretches: Vec::new(), done: [0; 3], available }
    }

    /// The next, of at most `limit` packed bytes, which must be room for any item.
    pub fn next(&mut self, limit: usize) -> Result<Option<Batch<'_>>> {
        let [first_item, first_native, first_foreign] = self.done;
        let (mut items, mut native, mut foreign) = (0, 0, 0);
        self.stretches.clear();
        while self.stretches.len() < Self::STRETCHES
            && let Some((item, count)) = self.rest.take().or_else(|| self.walk.next())
        {
            let sizes = (item.members[0].size(), (self.sizes)(item)?);
            let taken = count
                .min((limit - native) / sizes.0)
                .min((self.available - first_foreign - foreign) / sizes.1);
            let ends = (native + taken * sizes.0, foreign + taken * sizes.1);
            self.stretches.push(Stretch { item, native: native..ends.0, foreign: foreign..ends.1 });
            (items, (native, foreign)) = (items + taken, ends);
            if taken < count {
                self.rest = Some((item, count - taken));
                break;
            }
        }
        self.done = [first_item + items, first_native + native, first_foreign + foreign];
        Ok((items > 0).then(|| Batch {
            stretches: &self.stretches,
            items: first_item..self.done[0],
            native: first_native..self.done[1],
            foreign: first_foreign..self.done[2],
        }))
    }
}
