//! The descriptors by which `mpi_f08` passes buffers: flang's, which are those of `ISO_Fortran_binding.h`, and
//! gfortran's own.
//!
//! gfortran cannot describe the components of an array, as in `a(:)%x`. It passes a copy, or for a pointer a `span`
//! that it sometimes leaves unset for other arrays. Each would give wrong bytes, so each is refused where it can
//! be told. (To a `bind(C)` procedure it passes that unset span as a stride, which could not be told at all.)

use std::{ptr, slice};

unsafe extern "C" {
    /// See `templates/mpich.c`.
    safe fn canele_gfortran_version() -> u32;
    fn canele_fortran_add_section(
        base: *mut u8,
        element: usize,
        dims: *const [isize; 2],
        rank: usize,
    ) -> *mut u8;
    safe fn canele_fortran_remove_section(address: *mut u8);
}

/// Fortran's most dimensions.
const RANKS: usize = 15;
/// The addresses that `libmpi` refuses, with the reason.
const TEMPORARY: usize = usize::MAX - 2;
const DOUBTFUL: usize = usize::MAX - 3;

#[repr(C)]
struct Standard {
    base: *mut u8,
    element: usize,
    _version: u32,
    rank: u8,
    codes: [u8; 3],
    /// Each has a lower bound, a count, and a stride in bytes.
    dims: [[isize; 3]; 0],
}

#[repr(C)]
struct Gfortran {
    base: *mut u8,
    _offset: isize,
    element: usize,
    _version: u32,
    rank: u8,
    _codes: [u8; 3],
    /// The bytes in a unit of stride.
    span: usize,
    /// Each has a stride, a lower bound and an upper one.
    dims: [[isize; 3]; 0],
}

/// A buffer, for the length of a call.
pub struct Choice {
    address: *mut u8,
    /// Whether that stands for a section with gaps.
    is_section: bool,
}

impl Choice {
    /// The address of the first element.
    #[inline]
    pub unsafe fn first(descriptor: *mut u8) -> *mut u8 {
        // SAFETY: the crate's condition. Both forms begin with it.
        unsafe { descriptor.cast::<*mut u8>().read() }
    }

    /// `is_kept` if MPI uses the buffer once the call has returned.
    pub unsafe fn new(descriptor: *mut u8, is_kept: bool) -> Self {
        let (standard, own) = (descriptor.cast::<Standard>(), descriptor.cast::<Gfortran>());
        // SAFETY: the crate's condition. Each form is followed by as many dimensions as it says.
        unsafe {
            // In gfortran's form, these are the top bytes of an element's size, which is below 2⁴⁰.
            if (*standard).codes != [0; 3] {
                let dims =
                    slice::from_raw_parts((&raw const (*standard).dims).cast(), (*standard).rank.into());
                Self::of((*standard).base, (*standard).element, dims, |[_, count, stride]| [count, stride])
            } else if (*own).rank == 0 {
                Self::at((*own).base)
            } else {
                let dims = slice::from_raw_parts((&raw const (*own).dims).cast(), (*own).rank.into());
                Self::of_gfortran(&*own, dims, is_kept)
            }
        }
    }

    #[inline(always)]
    fn of_gfortran(
        &Gfortran { base, element, span, .. }: &Gfortran,
        dims: &[[isize; 3]],
        is_kept: bool,
    ) -> Self {
        // From version 12 on, only its own copies count from 0.
        if is_kept
            && dims.iter().all(|&[_, lower, upper]| lower == 0 && upper >= 0)
            && canele_gfortran_version() >= 12
        {
            return Self::at(ptr::without_provenance_mut(TEMPORARY));
        }
        // From version 13 on, the span is unset if an intrinsic has allocated the array.
        let could_be_true = span > element
            && span <= u32::MAX as usize
            && span.trailing_zeros() >= element.trailing_zeros().min(2);
        let unit = match could_be_true.then(|| canele_gfortran_version()) {
            None => element,
            Some(11 | 12) => span,
            Some(_) => return Self::at(ptr::without_provenance_mut(DOUBTFUL)),
        };
        Self::of(base, element, dims, |[stride, lower, upper]| [upper - lower + 1, stride * unit as isize])
    }

    /// `read` gives a dimension's count and its stride in bytes.
    #[inline(always)]
    fn of(
        base: *mut u8,
        element: usize,
        dims: &[[isize; 3]],
        read: impl Fn([isize; 3]) -> [isize; 2],
    ) -> Self {
        let dims = dims.iter().map(|&dim| read(dim));
        let follows = |size: isize, [count, stride]: [isize; 2]| {
            (stride == size || count == 1).then(|| size.wrapping_mul(count))
        };
        // An array of assumed size has a count of -1, and no gaps.
        if dims.clone().try_fold(element as isize, follows).is_some()
            || element == 0
            || dims.clone().any(|[count, _]| count <= 0)
        {
            return Self::at(base);
        }
        let (mut shape, rank) = ([[0; 2]; RANKS], dims.len().min(RANKS));
        shape.iter_mut().zip(dims).for_each(|(place, dim)| *place = dim);
        // SAFETY: the shape has so many dimensions, and describes the program's array.
        let address = unsafe { canele_fortran_add_section(base, element, shape.as_ptr(), rank) };
        Self { address, is_section: true }
    }

    fn at(address: *mut u8) -> Self {
        Self { address, is_section: false }
    }

    /// What C is given.
    #[inline]
    pub fn address(&self) -> *mut u8 {
        self.address
    }
}

impl Drop for Choice {
    #[inline]
    fn drop(&mut self) {
        if self.is_section {
            canele_fortran_remove_section(self.address);
        }
    }
}
