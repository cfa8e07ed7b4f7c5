//! The tool information interface, `MPI_T`: the settings as control variables, and the counters as performance
//! variables.
//!
//! It works before `MPI_Init` and after `MPI_Finalize`. Its errors are return codes, and reach no handler.

pub mod categories;
pub mod control;
pub mod events;
pub mod performance;

use std::collections::HashMap;

use parking_lot::{MappedMutexGuard, MutexGuard};

use crate::constants::*;
use crate::{Class, Process};

/// The result of a function of this interface.
pub type Result<T> = std::result::Result<T, Refusal>;

/// One of the `MPI_T_ERR_` classes.
pub struct Refusal(pub Class);

impl From<crate::Error> for Refusal {
    /// An argument was a null pointer or a negative length.
    fn from(_: crate::Error) -> Self {
        Self(Class::ToolInvalid)
    }
}

/// What tools have done in this process. Its lock comes before the engine's.
pub(crate) struct Tools {
    interface: Option<Interface>,
    /// The settings that were written, by name. They outlast `MPI_T_finalize`.
    pub written: Vec<(&'static str, String)>,
    /// Whether the engine takes locks; `None` until it starts.
    has_locks: Option<bool>,
}

/// What exists from the first `MPI_T_init_thread` to the last `MPI_T_finalize`.
#[derive(Default)]
struct Interface {
    users: usize,
    is_concurrent: bool,
    last_handle: usize,
    controls: HashMap<usize, control::Control>,
    sessions: HashMap<usize, performance::Session>,
}

impl Tools {
    pub const fn new() -> Self {
        Self { interface: None, written: Vec::new(), has_locks: None }
    }

    /// Gives a setting a value that it allows, and tells whether that is in time.
    pub fn write(&mut self, name: &'static str, text: String) -> bool {
        if self.has_locks.is_none() {
            self.written.retain(|(other, _)| *other != name);
            self.written.push((name, text));
        }
        self.has_locks.is_none()
    }

    /// Refuses further writes, as MPI starts at `thread_level`. Gives those made, and whether the engine needs
    /// locks: it does too if a tool's thread may read a counter at any time.
    pub fn fix(&mut self, thread_level: i32) -> (Vec<(&'static str, String)>, bool) {
        let is_watched = self.interface.as_ref().is_some_and(|interface| interface.is_concurrent);
        (self.written.clone(), *self.has_locks.insert(is_watched || thread_level == THREAD_MULTIPLE))
    }
}

impl Interface {
    fn new_handle(&mut self) -> usize {
        self.last_handle += 1;
        self.last_handle
    }
}

fn interface(process: &Process) -> Result<MappedMutexGuard<'_, Interface>> {
    MutexGuard::try_map(process.tools.lock(), |tools| tools.interface.as_mut())
        .map_err(|_| Refusal(Class::ToolNotInitialized))
}

/// Refuses a call that comes before `MPI_T_init_thread`.
fn check(process: &Process) -> Result<()> {
    interface(process).map(drop)
}

fn at<'a, T>(process: &Process, list: &'a [T], index: i32) -> Result<&'a T> {
    check(process)?;
    usize::try_from(index).ok().and_then(|index| list.get(index)).ok_or(Refusal(Class::ToolInvalidIndex))
}

fn index_where<T>(process: &Process, list: &[T], is_meant: impl Fn(&T) -> bool) -> Result<i32> {
    check(process)?;
    list.iter().position(is_meant).map(|index| index as i32).ok_or(Refusal(Class::ToolInvalidName))
}

/// `MPI_T_init_thread`. Once MPI has started without locks, a tool's calls must take turns with the program's.
pub fn t_init_thread(process: &Process, required: i32) -> Result<i32> {
    if !(THREAD_SINGLE..=THREAD_MULTIPLE).contains(&required) {
        return Err(Refusal(Class::ToolInvalid));
    }
    let mut tools = process.tools.lock();
    let provided = if tools.has_locks == Some(false) { required.min(THREAD_SERIALIZED) } else { required };
    let interface = tools.interface.get_or_insert_default();
    interface.users += 1;
    interface.is_concurrent |= provided == THREAD_MULTIPLE;
    Ok(provided)
}

/// `MPI_T_finalize`
pub fn t_finalize(process: &Process) -> Result<()> {
    let mut tools = process.tools.lock();
    tools.interface.as_mut().ok_or(Refusal(Class::ToolNotInitialized))?.users -= 1;
    tools.interface.take_if(|interface| interface.users == 0);
    Ok(())
}

/// `MPI_Pcontrol`, which is there for a profiler to replace.
pub fn pcontrol(_: &Process, _level: i32) -> crate::Result<()> {
    Ok(())
}
