//! The attributes that every communicator has.

use std::sync::atomic::Ordering;

use super::Language;
use crate::Mpi;
use crate::constants::*;

/// The value for a predefined key of communicators, which may be unset; `None` for any other key.
pub(super) fn value(mpi: &Mpi, keyval: i32, language: Language) -> Option<Option<usize>> {
    let (seen, last_class) = (|value: &'static i32| Some(language.view(value)), &mpi.process.last_class);
    Some(match keyval {
        TAG_UB => seen(&i32::MAX),
        HOST => seen(&PROC_NULL),
        IO => seen(&ANY_SOURCE),
        WTIME_IS_GLOBAL => seen(&0),
        LASTUSEDCODE if language == Language::C => Some(last_class.as_ptr().expose_provenance()),
        LASTUSEDCODE => Some(last_class.load(Ordering::Relaxed) as usize),
        UNIVERSE_SIZE => seen(mpi.forever().universe_size()),
        APPNUM => mpi.forever().appnum().and_then(seen),
        _ => return None,
    })
}
