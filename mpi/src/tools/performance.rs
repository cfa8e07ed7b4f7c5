//! Performance variables: one for each counter.
//!
//! The engine always counts, and a handle remembers where its counter stood. So each handle can be started,
//! stopped and written by itself, and costs the engine nothing.

use std::collections::HashMap;

use canele_base::Counter;

use super::{Refusal, Result, at, check, index_where, interface};
use crate::constants::*;
use crate::{Array, Class, Process, TypeHandle};

/// `MPI_T_PVAR_ALL_HANDLES`
pub const ALL_HANDLES: usize = usize::MAX;

/// Its variables, by handle.
pub(super) type Session = HashMap<usize, Watch>;

/// What a handle names.
pub(super) struct Watch {
    counter: Counter,
    /// Its value when it was last started, stopped or written.
    value: u64,
    /// Where the counter stood then, if it is started.
    since: Option<u64>,
}

impl Watch {
    /// Brings the value up to date, and gives where the counter stands.
    fn update(&mut self, process: &Process) -> u64 {
        let now = process.started().map_or(0, |mpi| mpi.runtime.lock().all_counters()[self.counter]);
        if let Some(since) = &mut self.since {
            // A driver forgets the counts of a peer that has gone.
            self.value = self.value.wrapping_add(now.saturating_sub(std::mem::replace(since, now)));
        }
        now
    }
}

fn class_of(counter: Counter) -> i32 {
    if counter.name().ends_with("bytes") || counter == Counter::PeakMemory {
        T_PVAR_CLASS_AGGREGATE
    } else {
        T_PVAR_CLASS_COUNTER
    }
}

fn in_session<T>(
    process: &Process,
    session: usize,
    act: impl FnOnce(&mut Session) -> Result<T>,
) -> Result<T> {
    act(interface(process)?.sessions.get_mut(&session).ok_or(Refusal(Class::ToolInvalidSession))?)
}

/// Brings a handle up to date, and lets `act` have it with the counter's reading.
fn with_one<T>(
    process: &Process,
    session: usize,
    handle: usize,
    act: impl FnOnce(&mut Watch, u64) -> T,
) -> Result<T> {
    in_session(process, session, |watches| {
        let watch = watches.get_mut(&handle).ok_or(Refusal(Class::ToolInvalidHandle))?;
        let now = watch.update(process);
        Ok(act(watch, now))
    })
}

/// The same, where the handle may stand for all.
fn with_each(process: &Process, session: usize, handle: usize, act: fn(&mut Watch, u64)) -> Result<()> {
    if handle != ALL_HANDLES {
        return with_one(process, session, handle, act);
    }
    in_session(process, session, |watches| {
        for watch in watches.values_mut() {
            let now = watch.update(process);
            act(watch, now);
        }
        Ok(())
    })
}

/// `MPI_T_pvar_get_num`
pub fn t_pvar_get_num(process: &Process) -> Result<i32> {
    check(process).map(|()| Counter::ALL.len() as i32)
}

/// `MPI_T_pvar_get_index`
pub fn t_pvar_get_index(process: &Process, name: &[u8], class: i32) -> Result<i32> {
    index_where(process, Counter::ALL, |&counter| {
        counter.name().as_bytes() == name && class_of(counter) == class
    })
}

/// `MPI_T_pvar_get_info`
#[expect(clippy::type_complexity, reason = "they are the standard's outputs")]
pub fn t_pvar_get_info(
    process: &Process,
    index: i32,
) -> Result<(&'static str, i32, i32, TypeHandle, usize, &'static str, i32, bool, bool, bool)> {
    let counter = *at(process, Counter::ALL, index)?;
    let (is_read_only, is_continuous, is_atomic) = (false, false, true);
    Ok((
        counter.name(),
        T_VERBOSITY_TUNER_BASIC,
        class_of(counter),
        TypeHandle::UNSIGNED_LONG_LONG,
        0,
        counter.meaning(),
        T_BIND_NO_OBJECT,
        is_read_only,
        is_continuous,
        is_atomic,
    ))
}

/// `MPI_T_pvar_session_create`
pub fn t_pvar_session_create(process: &Process) -> Result<usize> {
    let mut interface = interface(process)?;
    let session = interface.new_handle();
    interface.sessions.insert(session, Session::new());
    Ok(session)
}

/// `MPI_T_pvar_session_free`
pub fn t_pvar_session_free(process: &Process, session: &mut usize) -> Result<()> {
    interface(process)?.sessions.remove(session).ok_or(Refusal(Class::ToolInvalidSession))?;
    *session = 0;
    Ok(())
}

/// `MPI_T_pvar_handle_alloc`. The variable is stopped, at 0.
pub fn t_pvar_handle_alloc(
    process: &Process,
    session: usize,
    index: i32,
    _object: usize,
) -> Result<(usize, i32)> {
    let counter = *at(process, Counter::ALL, index)?;
    let handle = interface(process)?.new_handle();
    in_session(process, session, |watches| {
        watches.insert(handle, Watch { counter, value: 0, since: None });
        Ok((handle, 1))
    })
}

/// `MPI_T_pvar_handle_free`
pub fn t_pvar_handle_free(process: &Process, session: usize, handle: &mut usize) -> Result<()> {
    in_session(process, session, |watches| watches.remove(handle).ok_or(Refusal(Class::ToolInvalidHandle)))?;
    *handle = 0;
    Ok(())
}

/// `MPI_T_pvar_start`
pub fn t_pvar_start(process: &Process, session: usize, handle: usize) -> Result<()> {
    with_each(process, session, handle, |watch, now| watch.since = Some(now))
}

/// `MPI_T_pvar_stop`
pub fn t_pvar_stop(process: &Process, session: usize, handle: usize) -> Result<()> {
    with_each(process, session, handle, |watch, _| watch.since = None)
}

/// `MPI_T_pvar_reset`
pub fn t_pvar_reset(process: &Process, session: usize, handle: usize) -> Result<()> {
    with_each(process, session, handle, |watch, _| watch.value = 0)
}

/// `MPI_T_pvar_read`
pub fn t_pvar_read(process: &Process, session: usize, handle: usize) -> Result<[u8; 8]> {
    with_one(process, session, handle, |watch, _| watch.value.to_ne_bytes())
}

/// `MPI_T_pvar_readreset`
pub fn t_pvar_readreset(process: &Process, session: usize, handle: usize) -> Result<[u8; 8]> {
    with_one(process, session, handle, |watch, _| std::mem::take(&mut watch.value).to_ne_bytes())
}

/// `MPI_T_pvar_write`
pub fn t_pvar_write(
    process: &Process,
    session: usize,
    handle: usize,
    buf: impl Array<Item = u8>,
) -> Result<()> {
    let value = u64::from_ne_bytes(buf.first(8)?.as_chunks().0[0]);
    with_one(process, session, handle, |watch, _| watch.value = value)
}
