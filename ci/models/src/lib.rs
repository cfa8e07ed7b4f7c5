//! Models of the biased lock, the waking of tasks and a window's locks, which loom runs on their own sources.
//!
//! `ci/loom` runs them, and then weakens each ordering and fence in turn to see one of them fail.

#![cfg(test)]

#[macro_use]
mod stand_ins;
mod models;

use stand_ins::{self as float_mode, self as message, self as runtime};

macro_rules! sources {
    ($($name:ident),*) => {$(
        #[allow(dead_code, reason = "the models leave out what has no ordering of its own")]
        mod $name {
            include!(concat!(env!("OUT_DIR"), "/", stringify!($name), ".rs"));
        }
    )*};
}

sources!(bias, lock, locks, tasks);
