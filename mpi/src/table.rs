//! Finds an object from its handle in constant time, and refuses a stale or wild handle.
//!
//! The slots are a power of two in number. A handle's low bits are the index of its slot, and the
//! rest of its serial number counts the slot's uses. So a small table tells apart millions of
//! generations, and a table that holds millions of objects needs no wider handle.

use std::marker::PhantomData;

use crate::errors::{Class, Error, Result};
use crate::handle::{Handle, SERIAL};

/// The objects of one kind.
pub(crate) struct Table<H, T> {
    slots: Vec<Slot<T>>,
    /// The first vacant slot, or [`NONE`]. The one freed last comes first, being warm in the cache.
    vacant: u32,
    handles: PhantomData<H>,
}

struct Slot<T> {
    /// The handle of the object, or of the next one if the slot is vacant.
    handle: u32,
    /// The vacant slot after this one.
    next: u32,
    object: Option<T>,
}

/// A slot that holds an object.
pub(crate) struct Entry<'a, H, T> {
    slot: &'a mut Slot<T>,
    index: usize,
    /// The number of slots.
    step: usize,
    vacant: &'a mut u32,
    handles: PhantomData<H>,
}

const NONE: u32 = u32::MAX;
/// Handles could name more. But a program that leaks objects is better told so than killed for want of memory.
const MOST: usize = 1 << 24;
const MOST_COMMUNICATORS: usize = 1 << 20;

impl<H: Handle, T> Entry<'_, H, T> {
    #[inline]
    pub fn get_mut(&mut self) -> &mut T {
        self.slot.object.as_mut().expect("an entry has an object")
    }

    #[inline]
    pub fn remove(self) -> Option<T> {
        self.slot.handle = Table::<H, T>::advanced(self.slot.handle, self.step);
        self.slot.next = std::mem::replace(self.vacant, self.index as u32);
        self.slot.object.take()
    }
}

impl<H: Handle, T> Default for Table<H, T> {
    fn default() -> Self {
        let slots = vec![Slot { handle: H::PREFIX, next: NONE, object: None }];
        Self { slots, vacant: 0, handles: PhantomData }
    }
}

impl<H: Handle, T> Table<H, T> {
    /// Makes sure that the next [`insert`](Self::insert) succeeds.
    #[inline]
    pub fn reserve(&mut self) -> Result<()> {
        if self.vacant == NONE { self.grow() } else { Ok(()) }
    }

    /// Stores an object, and gives its handle.
    #[inline]
    pub fn insert(&mut self, object: T) -> Result<H> {
        self.reserve()?;
        let slot = &mut self.slots[self.vacant as usize];
        self.vacant = slot.next;
        // The slot is vacant. Saying so keeps the code for dropping an object off this path.
        std::mem::forget(slot.object.replace(object));
        Ok(H::from_bits(slot.handle))
    }

    #[inline]
    pub fn get(&self, handle: H) -> Option<&T> {
        self.slots.get(self.index(handle)).filter(|slot| slot.handle == handle.bits())?.object.as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, handle: H) -> Option<&mut T> {
        let index = self.index(handle);
        self.slots.get_mut(index).filter(|slot| slot.handle == handle.bits())?.object.as_mut()
    }

    /// An object that may then be removed, with no second look-up.
    #[inline]
    pub fn entry(&mut self, handle: H) -> Option<Entry<'_, H, T>> {
        let (index, step) = (self.index(handle), self.slots.len());
        let slot =
            self.slots.get_mut(index).filter(|slot| slot.handle == handle.bits() && slot.object.is_some())?;
        Some(Entry { slot, index, step, vacant: &mut self.vacant, handles: PhantomData })
    }

    /// Takes an object out. Its handle is stale from now on.
    pub fn remove(&mut self, handle: H) -> Option<T> {
        self.entry(handle)?.remove()
    }

    pub fn objects(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().filter_map(|slot| slot.object.as_ref())
    }

    /// How many slots [`objects`](Self::objects) looks at.
    pub fn room(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    fn index(&self, handle: H) -> usize {
        handle.bits() as usize & self.slots.len().wrapping_sub(1)
    }

    #[inline]
    fn advanced(handle: u32, step: usize) -> u32 {
        H::PREFIX | handle.wrapping_add(step as u32) & SERIAL
    }

    /// Doubles a full table. Each slot becomes two: one keeps the object, as the next bit of its
    /// handle decides, and the other gets the handle that would have come next.
    #[cold]
    #[inline(never)]
    fn grow(&mut self) -> Result<()> {
        let half = self.slots.len();
        let most = if H::CLASS == Class::Comm { MOST_COMMUNICATORS } else { MOST };
        if half >= most || self.slots.try_reserve_exact(half).is_err() {
            let why = if half >= most { "which is the limit" } else { "and no memory for more" };
            let message = format!("this process has {half} {} objects, {why}; free some", H::C_TYPE);
            return Err(Error::new(Class::NoMem, message));
        }
        for low in 0..half {
            let handle = Self::advanced(self.slots[low].handle, half);
            self.slots.push(Slot { handle, next: self.vacant, object: None });
            self.vacant = (low + half) as u32;
            if handle as usize & half == 0 {
                self.slots.swap(low, low + half);
                self.vacant = low as u32;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::GroupHandle;

    #[test]
    fn live_handles_survive_growth_and_stale_ones_are_never_reissued() {
        let mut table = Table::<GroupHandle, usize>::default();
        let (mut live, mut stale, mut issued) = (Vec::new(), Vec::new(), HashSet::new());
        for step in 0..20_000 {
            let handle = table.insert(step).unwrap();
            assert!(issued.insert(handle));
            live.push((handle, step));
            if step % 3 != 0 {
                let (handle, value) = live.swap_remove(step * 7919 % live.len());
                assert_eq!(table.remove(handle), Some(value));
                stale.push(handle);
            }
        }
        assert!(live.iter().all(|(handle, value)| table.get(*handle) == Some(value)));
        assert!(stale.iter().all(|&handle| table.get(handle).is_none() && table.remove(handle).is_none()));
        assert_eq!(table.objects().count(), live.len());
    }

    #[test]
    fn a_handle_of_another_kind_or_not_yet_issued_names_nothing() {
        let mut table = Table::<GroupHandle, ()>::default();
        assert_eq!(table.get(GroupHandle(GroupHandle::PREFIX)), None);
        let handle = table.insert(()).unwrap();
        for wild in [0, u32::MAX, handle.0 ^ 1 << 26, handle.0 + 1, GroupHandle::NULL.0] {
            assert_eq!(table.get(GroupHandle(wild)), None);
        }
    }
}
