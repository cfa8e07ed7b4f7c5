//! Translates what the program passes by address. The safety condition is that of [`crate::arguments`].
//!
//! The library works on a copy, so the program's memory never holds a value of the other ABI, and keeps whatever the
//! library would have left alone.

use std::cell::OnceCell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicPtr};
use std::{ptr, slice};

use canele_mpi::constants::*;
use canele_mpi::datatypes::contents::type_get_envelope_c;
use canele_mpi::point_to_point::enqueued::LateStatuses;
use canele_mpi::{Array, OutArray, Result, Status, TypeHandle};
use smallvec::SmallVec;

use super::status::StandardStatus;
use super::values::{Block, Distribution, ErrorCode, Flavor, Keyval, Model, Order, Rank, Translation};
use crate::PROCESS;
use crate::arguments::{self, CArray};

/// An array no longer than this is copied to the stack.
const SHORT: usize = 64;

/// A variable of the program's, and the library's copy.
pub struct One<T: Translation> {
    place: *mut T::Standard,
    copy: T::Own,
    /// What the copy was at first.
    lent: T::Own,
}

impl<T: Translation> One<T> {
    #[inline(always)]
    pub unsafe fn new(place: *mut T::Standard) -> Self {
        Self { place, copy: T::unwritten(), lent: T::unwritten() }
    }

    #[inline(always)]
    fn place(&mut self) -> Option<&mut T::Standard> {
        // SAFETY: the module's condition, which `new` was given.
        unsafe { self.place.as_mut() }
    }

    /// The copy, for the library to read.
    #[inline(always)]
    pub fn input(&mut self) -> *mut T::Own {
        // SAFETY: as above.
        if let Some(&standard) = unsafe { self.place.as_ref() } {
            self.lent = T::own(standard);
            self.copy = self.lent;
        }
        self.output()
    }

    /// The copy, for the library to write.
    #[inline(always)]
    pub fn output(&mut self) -> *mut T::Own {
        if self.place.is_null() { T::NOWHERE } else { &raw mut self.copy }
    }

    /// Copies back an input if the library has changed it. If not, a callback or another thread may have.
    #[inline(always)]
    pub fn update(&mut self) {
        let copy = self.copy;
        if copy != self.lent {
            self.place().into_iter().for_each(|place| *place = T::standard(copy));
        }
    }

    /// Copies back an output.
    #[inline(always)]
    pub fn store(&mut self) {
        let copy = self.copy;
        self.place().into_iter().for_each(|place| T::store(copy, place));
    }
}

/// The same for an array. A negative length, which the library refuses, counts as 0.
pub struct Many<T: Translation> {
    start: *mut T::Standard,
    copies: SmallVec<[T::Own; SHORT]>,
    lent: SmallVec<[T::Own; SHORT]>,
}

impl<T: Translation> Many<T> {
    #[inline(always)]
    pub unsafe fn new(start: *mut T::Standard) -> Self {
        Self { start, copies: SmallVec::new(), lent: SmallVec::new() }
    }

    #[inline]
    fn fill(&mut self, length: i64, copy: impl Fn(*mut T::Standard) -> T::Own) -> *mut T::Own {
        if self.start.is_null() {
            return T::NOWHERE;
        }
        let start = self.start;
        self.copies.extend((0..length.try_into().unwrap_or(0)).map(|at: usize| copy(start.wrapping_add(at))));
        self.copies.as_mut_ptr()
    }

    #[inline]
    pub fn input(&mut self, length: impl Into<i64>) -> *mut T::Own {
        // SAFETY: the module's condition, which `new` was given.
        let copies = self.fill(length.into(), |place| T::own(unsafe { place.read() }));
        self.lent.extend_from_slice(&self.copies);
        copies
    }

    #[inline]
    pub fn output(&mut self, length: impl Into<i64>) -> *mut T::Own {
        self.fill(length.into(), |_| T::unwritten())
    }

    #[inline]
    fn copy_back(&self, store: impl Fn(usize, T::Own, &mut T::Standard)) {
        for (at, &copy) in self.copies.iter().enumerate() {
            // SAFETY: as above. There are as many copies as the array has places.
            store(at, copy, unsafe { &mut *self.start.add(at) });
        }
    }

    #[inline]
    pub fn update(&mut self) {
        self.copy_back(|at, copy, place| {
            if self.lent.get(at) != Some(&copy) {
                *place = T::standard(copy);
            }
        });
    }

    #[inline]
    pub fn store(&mut self) {
        self.copy_back(|_, copy, place| T::store(copy, place));
    }
}

/// An array of handles that is translated once the function knows its length. No function keeps such an array, not
/// even a nonblocking or persistent one: it takes the objects that the handles name.
struct Handles<H> {
    standard: CArray<usize>,
    own: OnceCell<Vec<H>>,
}

impl<H: Translation<Standard = usize, Own = H> + Copy> Array for Handles<H> {
    type Item = H;

    fn first(&self, length: usize) -> Result<&[H]> {
        let standard = Array::first(&self.standard, length)?;
        Ok(&self.own.get_or_init(|| standard.iter().copied().map(H::own).collect())[..length])
    }
}

pub unsafe fn handles<H>(pointer: *mut H, name: &'static str) -> impl Array<Item = H>
where
    H: Translation<Standard = usize, Own = H> + Copy,
{
    // SAFETY: the module's condition. The array holds handles of the standard ABI.
    Handles { standard: unsafe { CArray::new(pointer.cast(), name) }, own: OnceCell::new() }
}

/// An array for error codes, which are translated when the function has done with it.
struct ErrorCodes {
    array: CArray<i32>,
    length: usize,
}

impl OutArray for ErrorCodes {
    type Item = i32;

    fn first(&mut self, length: usize) -> Result<&mut [i32]> {
        self.length = length;
        OutArray::first(&mut self.array, length)
    }
}

impl Drop for ErrorCodes {
    fn drop(&mut self) {
        let codes = OutArray::first(&mut self.array, self.length).into_iter().flatten();
        codes.for_each(|code| *code = ErrorCode::standard(*code));
    }
}

pub unsafe fn error_codes(pointer: *mut i32, name: &'static str) -> Option<impl OutArray<Item = i32>> {
    // SAFETY: the module's condition.
    unsafe { arguments::error_codes(pointer, name) }.map(|array| ErrorCodes { array, length: 0 })
}

/// Statuses that are written after the call, unless they are to be ignored. They must last until then.
pub unsafe fn late_statuses(pointer: *mut Status, _name: &str, length: usize) -> Result<LateStatuses> {
    if pointer.is_null() || length == 0 {
        return Ok(None);
    }
    let address = pointer.expose_provenance();
    Ok(Some(Box::new(move |found| {
        let start = ptr::with_exposed_provenance_mut::<StandardStatus>(address);
        // SAFETY: the module's condition, which here lasts until the stream has gone past the operation.
        let places = unsafe { slice::from_raw_parts_mut(start, length) };
        places.iter_mut().zip(found).for_each(|(place, &status)| *place = Status::standard(status.into()));
    })))
}

/// What `MPI_LASTUSEDCODE` leads to. A program may keep its address, and watch it change.
static LAST_CLASS: AtomicI32 = AtomicI32::new(0);
/// The library's own, once the program has asked.
static OWN_LAST_CLASS: AtomicPtr<AtomicI32> = AtomicPtr::new(ptr::null_mut());

/// Brings `MPI_LASTUSEDCODE` up to date.
pub fn amend_last_class() {
    // SAFETY: it is null, or leads to an atomic field of `PROCESS`.
    if let Some(own) = unsafe { OWN_LAST_CLASS.load(Relaxed).as_ref() } {
        LAST_CLASS.store(ErrorCode::standard(own.load(Relaxed)), Relaxed);
    }
}

/// Where a predefined attribute that has been found leads to a constant, makes it lead to the standard's.
pub unsafe fn amend_attribute(keyval: i32, value: *mut usize) {
    let pairs = match Keyval::own(keyval) {
        HOST | IO => Rank::BACK,
        WIN_CREATE_FLAVOR => Flavor::BACK,
        WIN_MODEL => Model::BACK,
        LASTUSEDCODE => {
            // SAFETY: the module's condition.
            let own = unsafe { value.replace(LAST_CLASS.as_ptr().expose_provenance()) };
            OWN_LAST_CLASS.store(ptr::with_exposed_provenance_mut(own), Relaxed);
            return amend_last_class();
        }
        _ => return,
    };
    // SAFETY: the module's condition. These attributes are always set, and lead to an `int`.
    unsafe {
        let own = ptr::with_exposed_provenance::<i32>(*value).read();
        if let Some((_, standard)) = pairs.iter().find(|pair| pair.0 == own) {
            *value = ptr::from_ref(standard).expose_provenance();
        }
    }
}

/// Translates the constants among the integers that `MPI_Type_get_contents` has stored.
pub unsafe fn amend_contents(datatype: usize, integers: *mut i32) {
    let envelope = PROCESS.running().and_then(|mpi| type_get_envelope_c(mpi, TypeHandle::own(datatype)));
    let Ok((length, .., combiner @ (COMBINER_SUBARRAY | COMBINER_DARRAY))) = envelope else { return };
    // SAFETY: the module's condition. The call has just stored so many.
    let integers = unsafe { slice::from_raw_parts_mut(integers, length as usize) };
    let [rest @ .., order] = integers else { return };
    *order = Order::standard(*order);
    if combiner == COMBINER_DARRAY {
        // They end in a distribution, a block and a number of processes for each dimension.
        let (dimensions, end) = (rest[2] as usize, rest.len());
        let (distributions, blocks) = rest[end - 3 * dimensions..end - dimensions].split_at_mut(dimensions);
        distributions.iter_mut().for_each(|it| *it = Distribution::standard(*it));
        blocks.iter_mut().for_each(|it| *it = Block::standard(*it));
    }
}
