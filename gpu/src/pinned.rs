//! The host memory that devices reach: the areas that the caller offers, and a pool for all else.
//!
//! All of it is mapped by us or by the caller, and only registered with the driver. A registration dies
//! with the context that made it, but the memory stays, and is registered again on its next use.

use std::mem::ManuallyDrop;
use std::ops::Range;

use canele_base::{Error, ErrorKind, Result};
use memmap2::{Advice, MmapMut};

use crate::contexts::ContextKey;
use crate::driver::Driver;

/// The size of each chunk of the pool: long enough to hide a launch, short enough to copy under a lock.
pub(crate) const CHUNK: u64 = 256 << 10;

/// Short pieces share a chunk, but no cache line.
const ALIGNMENT: u64 = 128;

pub(crate) struct Pinned {
    /// In rising order, with no overlap. The pool is one of them, once it is made.
    areas: Vec<Area>,
    /// Only `close` unmaps it: until then a device may be writing there.
    pool: Option<ManuallyDrop<MmapMut>>,
    /// How many pieces lie in each of its chunks.
    users: Vec<usize>,
    /// What is left of the chunk that was begun last.
    room: Range<u64>,
}

struct Area {
    range: Range<u64>,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Offered,
    /// By this context, for which it begins at this address.
    Registered(ContextKey, u64),
    Refused,
}

impl Pinned {
    pub fn new(pool_chunks: usize) -> Self {
        Self { areas: Vec::new(), pool: None, users: vec![0; pool_chunks], room: 0..0 }
    }

    /// Offers an area, unless it overlaps one that is known.
    ///
    /// # Safety
    /// It must stay mapped until `unregister`.
    pub unsafe fn add(&mut self, range: Range<u64>) {
        let next = self.areas.partition_point(|area| area.range.end <= range.start);
        if !range.is_empty() && self.areas.get(next).is_none_or(|area| range.end <= area.range.start) {
            self.areas.insert(next, Area { range, state: State::Offered });
        }
    }

    /// Makes the pool if there is none, and pins it in the current context if it is not pinned.
    pub fn open_pool(&mut self, driver: &dyn Driver, key: ContextKey) -> Result<()> {
        let start = match &self.pool {
            Some(pool) => pool.as_ptr() as u64,
            None => self.map_pool()?,
        };
        // A refusal is met again by the first transfer that needs the pool, and fails only that.
        let _ = self.device_address(driver, key, start);
        Ok(())
    }

    fn map_pool(&mut self) -> Result<u64> {
        let len = self.users.len() as u64 * CHUNK;
        let mut pool = MmapMut::map_anon(len as usize).map_err(|cause| {
            let message =
                format!("cannot map {len} bytes to stage GPU data ({cause}); lower CANELE_GPU_POOL_CHUNKS");
            Error::new(ErrorKind::Resource, message)
        })?;
        // After a fork, copy-on-write could leave the device with the child's pages.
        let _ = pool.advise(Advice::DontFork);
        let start = pool.as_mut_ptr() as u64;
        self.pool = Some(ManuallyDrop::new(pool));
        // SAFETY: `close` comes after `unregister`.
        unsafe { self.add(start..start + len) };
        Ok(start)
    }

    /// Whether `range` lies in an area that the driver has not refused.
    pub fn holds(&self, range: &Range<u64>) -> bool {
        let area = self.areas.get(self.index(range.start));
        area.is_some_and(|area| {
            area.state != State::Refused && area.range.start <= range.start && range.end <= area.range.end
        })
    }

    /// The address of `host`, which is in an area, if this context has pinned that: it holds while the context lives.
    pub fn known_address(&self, key: ContextKey, host: u64) -> Option<u64> {
        let Area { range, state } = &self.areas[self.index(host)];
        let &State::Registered(by, start) = state else { return None };
        (by == key).then_some(start + (host - range.start))
    }

    /// The address of `host`, which is in an area, for the current context, which is `key`. Pins the area if need be.
    ///
    /// The driver is asked: a reset of another context may have ended the registration.
    pub fn device_address(&mut self, driver: &dyn Driver, key: ContextKey, host: u64) -> Result<u64> {
        let index = self.index(host);
        let Area { range, state } = &mut self.areas[index];
        let known = matches!(state, State::Registered(..)).then(|| driver.device_address(range.start).ok());
        let start = match known.flatten() {
            Some(start) => start,
            None => {
                *state = State::Refused;
                // SAFETY: whoever added the area keeps it mapped.
                unsafe { driver.register(range.clone()) }?;
                let start =
                    driver.device_address(range.start).inspect_err(|_| driver.unregister(range.start))?;
                *state = State::Registered(key, start);
                start
            }
        };
        Ok(start + (host - range.start))
    }

    fn index(&self, host: u64) -> usize {
        self.areas.partition_point(|area| area.range.end <= host)
    }

    /// Room in the pool for `len` bytes, which are a [`CHUNK`] at most.
    pub fn take(&mut self, len: u64) -> Option<u64> {
        let (pool, len) = (self.pool_start(), len.next_multiple_of(ALIGNMENT));
        if self.room.end - self.room.start < len {
            let start = pool + self.users.iter().position(|&users| users == 0)? as u64 * CHUNK;
            self.room = start..start + CHUNK;
        }
        let start = self.room.start;
        self.room.start += len;
        self.users[((start - pool) / CHUNK) as usize] += 1;
        Some(start)
    }

    /// Gives back what [`take`](Self::take) gave.
    pub fn give(&mut self, start: u64) {
        let chunk = (start - self.pool_start()) / CHUNK;
        self.users[chunk as usize] -= 1;
        if self.users[chunk as usize] == 0 && self.room.end == self.pool_start() + (chunk + 1) * CHUNK {
            self.room = 0..0;
        }
    }

    /// How many have been taken and not given back.
    pub fn pieces(&self) -> usize {
        self.users.iter().sum()
    }

    fn pool_start(&self) -> u64 {
        self.pool.as_ref().expect("the first context has made it").as_ptr() as u64
    }

    /// Ends the registrations that still hold, in the current context. No device may be using them.
    pub fn unregister(&mut self, driver: &dyn Driver) {
        for Area { range, state } in &mut self.areas {
            if matches!(state, State::Registered(..)) && driver.device_address(range.start).is_ok() {
                driver.unregister(range.start);
                *state = State::Offered;
            }
        }
    }

    /// Unmaps the pool.
    pub fn close(self) {
        drop(self.pool.map(ManuallyDrop::into_inner));
    }
}
