//! Translates statuses.

use std::{mem, ptr};

use canele_mpi::Status;
use canele_mpi::languages::IGNORE;

use super::values::{ErrorCode, Rank, Tag, Translation, returned};

/// An `MPI_Status` of the standard ABI.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct StandardStatus {
    source: i32,
    tag: i32,
    error: i32,
    private: [u32; 2],
    unused: [u32; 3],
}

/// The fields of a [`Status`], as MPICH's ABI lays them out.
#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub struct Fields {
    private: [u32; 2],
    source: i32,
    tag: i32,
    error: i32,
}

impl From<Status> for Fields {
    fn from(status: Status) -> Self {
        // SAFETY: both are five integers of 32 bits, which may have any values.
        unsafe { mem::transmute(status) }
    }
}

impl From<Fields> for Status {
    fn from(fields: Fields) -> Self {
        // SAFETY: as above.
        unsafe { mem::transmute(fields) }
    }
}

/// A status that the program gives. The library only hands back its source, tag and error, which may be
/// uninitialised, so they are moved and not translated.
pub struct KeptStatus;

impl Translation for KeptStatus {
    type Standard = StandardStatus;
    type Own = Fields;

    const NOWHERE: *mut Fields = ptr::without_provenance_mut(IGNORE);

    #[inline(always)]
    fn own(StandardStatus { source, tag, error, private, .. }: StandardStatus) -> Fields {
        Fields { private, source, tag, error }
    }

    #[inline(always)]
    fn standard(Fields { private, source, tag, error }: Fields) -> StandardStatus {
        StandardStatus { source, tag, error, private, unused: [0; 3] }
    }

    #[inline(always)]
    fn unwritten() -> Fields {
        Fields { private: [0; 2], source: Rank::unwritten(), tag: 0, error: ErrorCode::unwritten() }
    }
}

impl Translation for Status {
    type Standard = StandardStatus;
    type Own = Fields;

    const NOWHERE: *mut Fields = KeptStatus::NOWHERE;

    fn own(it: StandardStatus) -> Fields {
        let (source, tag, error) = (Rank::own(it.source), Tag::own(it.tag), ErrorCode::own(it.error));
        Fields { private: it.private, source, tag, error }
    }

    fn standard(it: Fields) -> StandardStatus {
        let (source, tag, error) = (Rank::standard(it.source), Tag::standard(it.tag), returned(it.error));
        KeptStatus::standard(Fields { source, tag, error, ..it })
    }

    #[inline(always)]
    fn unwritten() -> Fields {
        KeptStatus::unwritten()
    }

    /// Most calls leave the error field alone, and some write nothing else.
    #[inline(always)]
    fn store(own: Fields, to: &mut StandardStatus) {
        if own.source != Rank::unwritten() {
            (to.source, to.tag, to.private) =
                (Rank::standard(own.source), Tag::standard(own.tag), own.private);
        }
        if own.error != ErrorCode::unwritten() {
            to.error = returned(own.error);
        }
    }
}
