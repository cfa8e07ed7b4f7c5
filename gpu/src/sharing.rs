//! Device memory that one process of a machine lends to another, whose device then copies from or to it.
//!
//! To open an allocation is slow, so the borrower keeps it open. The owner may free it meanwhile and tells
//! nobody; but an id is never given twice, so a stale mapping is never used. It is closed when its addresses
//! come back under another id, or when its place is needed. To close one waits for the whole device, so while a stream
//! may be at a gate it is only marked as due, and the loan that needed it gone is refused.
//!
//! A layout's table stays on its owner's device, and is lent with the buffer.

use std::collections::BTreeMap;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use canele_base::{Backing, Error, ErrorKind, Rank, Result};

use crate::blocks::disowned;
use crate::buffer::{DeviceBuffer, Home};
use crate::contexts::{ContextKey, ContextState, Contexts};
use crate::driver::{Driver, Handle, within};
use crate::kernels::{self, Shape, Table};

/// The most handles that are kept. To forget one costs a driver call, no more.
const REMEMBERED: usize = 1024;

/// What the borrower of a buffer must know.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Export {
    /// The address of its first byte, and where the others lie from there.
    first: u64,
    shape: Shape,
    vendor: u64,
    context: ContextKey,
    /// Those of its bytes and of any table, unless the borrower is the same process.
    allocations: [Shared; 2],
}

/// An allocation, as another process can open it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Shared {
    handle: Handle,
    id: u64,
    start: u64,
    len: u64,
}

impl Shared {
    fn range(&self) -> Range<u64> {
        self.start..self.start + self.len
    }
}

/// A buffer that has been lent, as the borrower's context reaches it.
pub(crate) struct Loan {
    pub first: u64,
    pub shape: Shape,
    /// The owner and id of each mapping that it holds, until [`Imports::release`].
    held: [Option<(Rank, u64)>; 2],
}

/// How much of other processes' memory a context keeps open.
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub count: usize,
    /// For each owner, besides the allocation that is being opened and those that are in use.
    pub bytes: u64,
}

/// Who is at the other end of a loan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Neighbour {
    /// This process.
    Itself,
    /// Another of this machine.
    Rank(Rank),
}

impl DeviceBuffer {
    /// Whether its device can copy it from or to a buffer that is lent.
    pub fn can_borrow(&self) -> bool {
        matches!(self.home, Home::One(_))
    }

    /// Whether it may be [exported](crate::Gpu::export).
    pub fn can_be_lent_to(&self, borrower: Neighbour) -> bool {
        self.backing.is_some() || (borrower == Neighbour::Itself && self.can_borrow())
    }

    /// Whether a kernel must read a table to find its bytes.
    pub fn is_listed(&self) -> bool {
        kernels::needs_table(&self.bytes).is_some()
    }
}

/// The handles that the driver has given for this process's allocations.
#[derive(Default)]
pub(crate) struct Exports {
    by_id: BTreeMap<u64, Shared>,
    /// The memory of each context's tables, which lasts as long as the context.
    slabs: Vec<(ContextKey, Shared)>,
}

impl Exports {
    /// Describes a buffer that can be lent. There must be a table exactly if it is listed.
    pub fn describe(
        &mut self,
        contexts: &mut Contexts,
        buffer: &DeviceBuffer,
        table: Option<Table>,
        borrower: Neighbour,
    ) -> Result<Export> {
        let (driver, state) = contexts.home_of(buffer)?;
        let mut allocations = [Shared::zeroed(); 2];
        if borrower != Neighbour::Itself {
            allocations[0] = self.share(driver, state, buffer.backing)?;
            if let Some(table) = table {
                allocations[1] = self.share_slab(driver, state, table.address)?;
            }
        }
        let (first, shape) = (buffer.bytes.first, Shape::of(&buffer.bytes, table));
        Ok(Export { first, shape, vendor: driver.vendor() as u64, context: state.key, allocations })
    }

    fn share(
        &mut self,
        driver: &dyn Driver,
        state: &ContextState,
        backing: Option<Backing>,
    ) -> Result<Shared> {
        let Some(Backing::Device { start, len, id, .. }) = backing else { return Err(disowned()) };
        if let Some(&shared) = self.by_id.get(&id) {
            return Ok(shared);
        }
        let handle = within(driver, state.context, || driver.export(start as u64))?;
        if self.by_id.len() == REMEMBERED {
            self.by_id.pop_first();
        }
        Ok(*self.by_id.entry(id).or_insert(Shared { handle, id, start: start as u64, len: len as u64 }))
    }

    fn share_slab(&mut self, driver: &dyn Driver, state: &ContextState, address: u64) -> Result<Shared> {
        let holds_it =
            |(key, slab): &&(ContextKey, Shared)| *key == state.key && slab.range().contains(&address);
        if let Some(&(_, slab)) = self.slabs.iter().find(holds_it) {
            return Ok(slab);
        }
        let slab = self.share(driver, state, driver.allocation(address)?.and_then(|slab| slab.backing()))?;
        self.slabs.push((state.key, slab));
        Ok(slab)
    }
}

impl Export {
    /// Whether its bytes are contiguous.
    pub fn is_one_run(&self) -> bool {
        self.shape == Shape::default()
    }

    /// Brings it within reach of the context of `buffer`.
    pub(crate) fn reach(
        &self,
        contexts: &mut Contexts,
        buffer: &DeviceBuffer,
        owner: Neighbour,
    ) -> Result<Loan> {
        let (bounds, may_close) = (contexts.import_bounds, !contexts.is_awaited());
        let (driver, state) = contexts.home_of(buffer)?;
        let mut loan = Loan { first: self.first, shape: self.shape, held: [None; 2] };
        let Neighbour::Rank(owner) = owner else {
            return if self.context == state.key {
                Ok(loan)
            } else {
                Err(refusal("it is in another context"))
            };
        };
        if self.vendor != driver.vendor() as u64 {
            return Err(refusal("it is another vendor's"));
        }
        let Loan { first, shape, held } = &mut loan;
        let addresses = [first, &mut shape.table.address].into_iter().filter(|address| **address != 0);
        let reached = addresses.zip(&self.allocations).zip(held).try_for_each(|((address, shared), held)| {
            let imports = &mut state.imports;
            if imports.find(owner, shared.id).is_none() {
                within(driver, state.context, || imports.open(driver, owner, shared, bounds, may_close))?;
            }
            *address = imports.hold(owner, shared.id)? + (*address - shared.start);
            *held = Some((owner, shared.id));
            Ok(())
        });
        reached.inspect_err(|_| state.imports.release(&loan)).map(|()| loan)
    }
}

/// The allocations of other processes that one context has open, the least recently used first.
#[derive(Default)]
pub(crate) struct Imports(Vec<Import>);

struct Import {
    owner: Rank,
    id: u64,
    /// Its addresses in the owner.
    range: Range<u64>,
    /// Where it begins here. A refusal is kept, so that it costs its time once.
    start: Result<u64>,
    /// The transfers that use it.
    holds: usize,
    /// Whether it is to be closed as soon as that is allowed. Then it has no holds.
    is_due: bool,
}

impl Imports {
    fn find(&self, owner: Rank, id: u64) -> Option<usize> {
        self.0.iter().rposition(|import| (import.owner, import.id) == (owner, id))
    }

    /// Adds an entry in the current context, unless others must be closed first and cannot be.
    #[cold]
    fn open(
        &mut self,
        driver: &dyn Driver,
        owner: Rank,
        shared: &Shared,
        bounds: Bounds,
        may_close: bool,
    ) -> Result<()> {
        let range = shared.range();
        self.mark_in_the_way(owner, &range, bounds);
        if may_close {
            self.close_due(driver);
        }
        if self.0.iter().any(|import| import.is_due && import.owner == owner) {
            return Err(refusal("a mapping must be closed first, and a stream is waiting"));
        }
        if self.0.len() >= bounds.count {
            return Err(refusal("every mapping is in use"));
        }
        let start = driver.import(shared.handle);
        self.0.push(Import { owner, id: shared.id, range, start, holds: 0, is_due: false });
        Ok(())
    }

    /// Marks as due what must go before `range` is opened: the stale, and the oldest that are beyond the bounds.
    fn mark_in_the_way(&mut self, owner: Rank, range: &Range<u64>, bounds: Bounds) {
        let mut bytes = 0;
        for import in self.0.iter_mut().rev().filter(|import| import.owner == owner && import.holds == 0) {
            import.is_due |= import.range.start < range.end && range.start < import.range.end;
            bytes += if import.is_due { 0 } else { import.bytes() };
            import.is_due |= bytes > bounds.bytes;
        }
        if self.0.len() >= bounds.count
            && !self.has_due()
            && let Some(oldest) = self.0.iter_mut().find(|import| import.holds == 0)
        {
            oldest.is_due = true;
        }
    }

    pub fn holds(&self) -> usize {
        self.0.iter().map(|import| import.holds).sum()
    }

    pub fn has_due(&self) -> bool {
        self.0.iter().any(|import| import.is_due)
    }

    /// Closes those that are due, in the current context.
    pub fn close_due(&mut self, driver: &dyn Driver) {
        self.0.extract_if(.., |import| import.is_due).for_each(|import| import.close(driver));
    }

    fn hold(&mut self, owner: Rank, id: u64) -> Result<u64> {
        let index = self.find(owner, id).expect("it has been opened");
        self.0[index..].rotate_left(1);
        let import = self.0.last_mut().expect("it has been moved there");
        import.is_due = false;
        import.holds += usize::from(import.start.is_ok());
        import.start.clone()
    }

    /// Ends a use of the mappings of a loan.
    pub fn release(&mut self, loan: &Loan) {
        for (owner, id) in loan.held.into_iter().flatten() {
            let index = self.find(owner, id).expect("a mapping that is in use stays open");
            self.0[index].holds -= 1;
        }
    }

    /// Closes them all, in the current context.
    pub fn close(&self, driver: &dyn Driver) {
        self.0.iter().for_each(|import| import.close(driver));
    }
}

impl Import {
    /// How much of its owner's memory it keeps from being freed.
    fn bytes(&self) -> u64 {
        if self.start.is_ok() { self.range.end - self.range.start } else { 0 }
    }

    fn close(&self, driver: &dyn Driver) {
        self.start.iter().for_each(|&start| driver.close_import(start));
    }
}

fn refusal(cause: &str) -> Error {
    Error::new(ErrorKind::Device, format!("the other end's memory is out of reach: {cause}"))
}
