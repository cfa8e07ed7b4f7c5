//! Finds out where a buffer lives.
//!
//! Nearly every buffer costs one query, on its first byte of data. No answer is kept, since an address
//! changes kind when it is freed and given out again. Each block is looked up only if the layout has
//! absolute addresses, reaches outside the device allocation where it begins, or begins on the host and has
//! an island (see [`Islands`]) on a device.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use canele_base::{Error, ErrorKind, MemoryKind, Result};
use canele_datatype::Layout;

use crate::buffer::{Bytes, DeviceBuffer, Home, Location, Share, Spread};
use crate::contexts::{ContextKey, Contexts};
use crate::driver::Allocation;
use crate::host;
use crate::islands::Islands;
use crate::residence::Residence;

/// The smallest page. Host and device memory never share one.
pub(crate) const PAGE: u64 = 4096;

/// The blocks that are looked up before an overrun is reported.
const BATCH: usize = 1024;

/// What is at an address.
#[derive(Clone, Debug)]
pub(crate) enum Answer {
    /// Ordinary or pinned memory.
    Host(MemoryKind),
    Device(Resident),
}

/// An allocation of device or managed memory, and the context that moves it.
#[derive(Clone, Debug)]
pub(crate) struct Resident {
    pub allocation: Allocation,
    pub context: ContextKey,
}

impl Resident {
    pub fn holds(&self, address: u64) -> bool {
        self.allocation.range.contains(&address)
    }
}

/// Queries the driver.
#[inline(always)]
pub(crate) fn ask(contexts: &mut Contexts, address: u64) -> Result<Answer> {
    let found = contexts.allocation(address)?;
    answer(contexts, found)
}

/// [`ask`], in the fewest instructions for ordinary host memory. `None` is for any memory of the host.
#[inline(always)]
pub(crate) fn glance(contexts: &mut Contexts, address: u64) -> Result<Option<Residence>> {
    #[inline(never)]
    fn go_on(
        contexts: &mut Contexts,
        address: u64,
        found: Result<Option<Allocation>>,
    ) -> Result<Option<Residence>> {
        let found = contexts.or_of_other(found?, address)?;
        Ok(match answer(contexts, found)? {
            Answer::Host(_) => None,
            Answer::Device(resident) => Some(Residence::within(resident)),
        })
    }
    match contexts.driver.allocation(address) {
        Ok(None) if contexts.other.is_none() => Ok(None),
        found => go_on(contexts, address, found),
    }
}

#[inline(always)]
fn answer(contexts: &mut Contexts, found: Option<Allocation>) -> Result<Answer> {
    Ok(match found {
        Some(allocation) if !allocation.kind.is_host() => {
            Answer::Device(Resident { context: contexts.adopt(&allocation)?, allocation })
        }
        found => Answer::Host(found.map_or(MemoryKind::Host, |allocation| allocation.kind)),
    })
}

/// `find` is [`ask`], or remembers what that has said.
pub(crate) fn locate(
    contexts: &mut Contexts,
    islands: &mut Islands,
    base: *mut u8,
    count: usize,
    layout: Option<&Arc<Layout>>,
    mut find: impl FnMut(&mut Contexts, u64) -> Result<Answer>,
) -> Result<Location> {
    let base = base as u64;
    let (offset, len, span) = match layout {
        None => (0, count, 0..isize::try_from(count).map_err(|_| too_large(count))?),
        Some(layout) => {
            let span = layout.span(count).ok_or_else(|| too_large(count))?;
            (layout.offset(), count * layout.size(), span)
        }
    };
    if len == 0 {
        return Ok(Location::Host(MemoryKind::Host));
    }
    let address = |offset: isize| base.wrapping_add_signed(offset as i64);
    let (first, span) = (address(offset), address(span.start)..address(span.end));
    if span.end < span.start {
        return Err(too_large(count));
    }
    let layout = layout.filter(|layout| layout.contiguous(count).is_none());
    let bytes = || Bytes { first, len: len as u64, layout: layout.cloned() };

    let found = find(contexts, first)?;
    let kind = match (&found, layout) {
        (Answer::Device(Resident { allocation, context }), _) => {
            if allocation.range.start <= span.start && span.end <= allocation.range.end {
                return Ok(Location::Device(DeviceBuffer {
                    bytes: bytes(),
                    kind: allocation.kind,
                    home: Home::One(*context),
                    device: Some(allocation.device),
                    backing: allocation.backing(),
                }));
            }
            allocation.kind
        }
        (&Answer::Host(kind), None) => return Ok(Location::Host(kind)),
        (&Answer::Host(kind), Some(layout)) => {
            let is_on_device = |address| Ok(matches!(find(contexts, address)?, Answer::Device(_)));
            if base != 0 && !islands.any_on_device(is_on_device, layout, count, first, span)? {
                return Ok(Location::Host(kind));
            }
            kind
        }
    };
    let find = &mut |address| find(contexts, address);
    let mut census = Census { find, on_devices: BTreeMap::new(), host_pages: BTreeSet::new() };
    census.note(first, found)?;
    census.take(bytes(), kind)
}

/// Where each block of one buffer lives.
struct Census<'a> {
    find: &'a mut dyn FnMut(u64) -> Result<Answer>,
    /// The device allocations seen, by their start.
    on_devices: BTreeMap<u64, (Allocation, ContextKey)>,
    /// The pages in which a host block begins.
    host_pages: BTreeSet<u64>,
}

impl Census<'_> {
    #[cold]
    fn take(mut self, bytes: Bytes, first_kind: MemoryKind) -> Result<Location> {
        let (mut done, mut outcome) = (0, Ok(()));
        while done < bytes.len && outcome.is_ok() {
            done = bytes.blocks(done..bytes.len, BATCH, |block| {
                if outcome.is_ok() {
                    outcome = self.place(block);
                }
            });
        }
        outcome?;

        let Some((lowest, _)) = self.on_devices.values().next() else {
            return Ok(Location::Host(first_kind));
        };
        let spread = Spread { shares: self.shares(), has_host_blocks: !self.host_pages.is_empty() };
        let uniform = !spread.has_host_blocks
            && spread.shares.len() == 1
            && self.on_devices.values().all(|(allocation, _)| allocation.kind == lowest.kind);
        let kind = if uniform { lowest.kind } else { MemoryKind::Mixed };
        Ok(Location::Device(DeviceBuffer {
            bytes,
            kind,
            home: Home::Spread(Arc::new(spread)),
            device: None,
            backing: None,
        }))
    }

    fn place(&mut self, block: Range<u64>) -> Result<()> {
        let Some(mut allocation) = self.device_range(block.start)? else { return Ok(()) };
        // Neighbouring allocations can touch, and then their blocks have merged.
        while allocation.end < block.end {
            match self.device_range(allocation.end) {
                Ok(Some(next)) => allocation = next,
                Err(error) if error.kind() != ErrorKind::Argument => return Err(error),
                _ => return Err(overrun(block.end - 1, &allocation)),
            }
        }
        Ok(())
    }

    /// The device allocation that holds `address`, or `None` for host memory.
    fn device_range(&mut self, address: u64) -> Result<Option<Range<u64>>> {
        if let Some(range) = self.below(address).filter(|range| range.contains(&address)) {
            return Ok(Some(range.clone()));
        }
        if self.host_pages.contains(&(address / PAGE)) {
            return Ok(None);
        }
        let found = (self.find)(address)?;
        // The driver disowns the addresses around its allocations, but the CPU cannot use them either.
        if matches!(found, Answer::Host(MemoryKind::Host))
            && let Some((lowest, _)) = self.on_devices.values().next()
            && !host::is_readable(address)
        {
            return Err(overrun(address, self.below(address).unwrap_or(&lowest.range)));
        }
        self.note(address, found)
    }

    /// The nearest known allocation that begins at or below `address`.
    fn below(&self, address: u64) -> Option<&Range<u64>> {
        self.on_devices.range(..=address).next_back().map(|(_, (allocation, _))| &allocation.range)
    }

    /// Notes what the driver has said of `address`.
    fn note(&mut self, address: u64, found: Answer) -> Result<Option<Range<u64>>> {
        let Answer::Device(Resident { allocation, context }) = found else {
            self.host_pages.insert(address / PAGE);
            return Ok(None);
        };
        let range = allocation.range.clone();
        if !range.contains(&address) {
            return Err(overrun(address, &range));
        }
        self.on_devices.insert(range.start, (allocation, context));
        Ok(Some(range))
    }

    /// Each context's addresses, in as few windows as leave out everyone else's blocks.
    fn shares(&self) -> Vec<Share> {
        let mut shares = Vec::<Share>::new();
        let mut previous = None;
        for (Allocation { range, .. }, context) in self.on_devices.values() {
            let index = shares.iter().position(|share| share.context == *context).unwrap_or_else(|| {
                shares.push(Share { context: *context, windows: Vec::new() });
                shares.len() - 1
            });
            let windows = &mut shares[index].windows;
            let host_between = |last: &Range<u64>| {
                self.host_pages.range(last.end / PAGE..=range.start / PAGE).next().is_some()
            };
            match windows.last_mut() {
                Some(last) if previous == Some(index) && !host_between(last) => last.end = range.end,
                _ => windows.push(range.clone()),
            }
            previous = Some(index);
        }
        shares
    }
}

#[cold]
fn overrun(address: u64, allocation: &Range<u64>) -> Error {
    let (start, len) = (allocation.start, allocation.end - allocation.start);
    let message = format!(
        "the buffer reaches {address:#x}, outside the device allocation of {len} bytes at {start:#x}; \
         check its count and datatype"
    );
    Error::new(ErrorKind::Argument, message)
}

#[cold]
fn too_large(count: usize) -> Error {
    let message =
        format!("a buffer of {count} such elements does not fit in memory; check its count and datatype");
    Error::new(ErrorKind::Argument, message)
}
