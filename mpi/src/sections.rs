//! Fortran's array sections, as buffers.
//!
//! The binding [`add`]s a section that has gaps, and gets an address at which no memory can be. It passes that to
//! the C function with the program's own count and datatype, and then [`remove`]s it. So a profiler sees the call,
//! and every function that takes a buffer takes a section.

use std::collections::HashMap;
use std::sync::Arc;

use canele::raw::Sectioned;
use canele_datatype::{Layout, Section};
use slab::Slab;

use crate::{Address, Class, Data, Error, Mpi, Result};

/// So many of the highest addresses are never memory. The last few are `MPI_IN_PLACE` and its kin.
pub(crate) const RESERVED: usize = 1 << 20;
const FIRST: usize = RESERVED.wrapping_neg();
const MOST: usize = RESERVED - 16;

/// What the binding passes for a buffer that it cannot describe, and why.
pub(crate) const REFUSED: [(usize, &str); 2] = [
    (
        usize::MAX - 2,
        "a temporary that gfortran frees as this call returns: an expression, or components such as a(:)%x. \
         Pass an array of its own, or the first element and a datatype",
    ),
    (
        usize::MAX - 3,
        "either a pointer to components such as a(:)%x, or an array that an intrinsic such as reshape has allocated, \
         and gfortran does not say which. Pass the components themselves, or allocate the array before assigning to it",
    ),
];

/// How many shapes are remembered, and how many layouts in each. A loop that passes the same sections again
/// then makes no new layout, and so no new table on a device.
const REMEMBERED: usize = 256;

/// The bytes in an element, and the count and stride of each dimension.
type Shape = (usize, Vec<(usize, isize)>);

#[derive(Default)]
pub(crate) struct Sections {
    /// Those of the calls that are under way, with their first elements.
    passed: Slab<(Address, Arc<Section>)>,
    recent: HashMap<Shape, Arc<Section>>,
}

impl Sections {
    /// The section that `data` names, if it does, with the address of its first element.
    pub fn get(&self, data: Data) -> Option<&(Address, Arc<Section>)> {
        self.passed.get(data.address.pointer().addr().wrapping_sub(FIRST))
    }

    /// The elements that begin at `offset` bytes in that section.
    pub fn elements(&self, data: Data, element: &Arc<Layout>, offset: isize) -> Option<Sectioned> {
        let (base, section) = self.get(data)?.clone();
        Some(Sectioned { base, section, element: element.clone(), offset })
    }
}

impl Data {
    #[inline(always)]
    pub(crate) fn is_section(&self) -> bool {
        self.address.pointer().addr().wrapping_sub(FIRST) < MOST
    }

    /// Refuses a section, for memory that MPI keeps and addresses by itself.
    pub(crate) fn require_contiguous(&self, class: Class) -> Result<()> {
        if !self.is_section() {
            return Ok(());
        }
        let message = format!("{} is an array section with gaps; pass a contiguous array", self.names.buffer);
        Err(Error::new(class, message))
    }

    #[cold]
    pub(crate) fn overruns(&self, section: &Section) -> Error {
        let (names, size) = (self.names, section.size());
        let message = format!(
            "{} is an array section of {size} bytes, and {} of {} do not fit in it",
            names.buffer, names.count, names.datatype
        );
        Error::new(Class::Count, message)
    }
}

/// Gives the address that stands for a section at `base`. See [`Section::new`] for the rest.
pub fn add(mpi: &Mpi, base: Address, element: usize, dims: Vec<(usize, isize)>) -> usize {
    let Sections { passed, recent } = &mut mpi.objects().types.sections;
    let shape = (element, dims);
    let section = recent.get(&shape).filter(|section| section.layouts() < REMEMBERED).cloned();
    let section = section.unwrap_or_else(|| {
        if recent.len() == REMEMBERED {
            recent.clear();
        }
        let section = Arc::new(Section::new(element, &shape.1));
        recent.insert(shape, section.clone());
        section
    });
    FIRST + passed.insert((base, section))
}

/// Forgets that address. Operations that have started keep what they need.
pub fn remove(mpi: &Mpi, address: usize) {
    mpi.objects().types.sections.passed.try_remove(address.wrapping_sub(FIRST));
}
