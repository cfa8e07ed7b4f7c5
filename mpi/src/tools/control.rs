//! Control variables: one for each setting, under the name of its environment variable.
//!
//! A write before MPI starts overrides the environment. A setting that is unset reads as -1, or as an empty string.
//! An enumeration's handle is one more than the index of its variable.

use std::sync::LazyLock;

use canele_base::Settings;
use canele_base::settings::{Entry, Form};

use super::{Refusal, Result, at, check, index_where, interface};
use crate::constants::*;
use crate::{Array, Class, Process, TypeHandle};

/// With their default values.
pub(super) static VARIABLES: LazyLock<Vec<Entry>> = LazyLock::new(|| Settings::default().entries());

const UNSET: i64 = -1;
/// The bytes that a string has room for, with its final zero, unless the environment gives a longer one.
const TEXT_ROOM: usize = 1024;

/// What a handle names.
#[derive(Clone, Copy)]
pub(super) struct Control {
    index: usize,
    /// The elements in its value.
    count: usize,
}

/// The text of a variable's value; `None` if it is unset.
fn value(process: &Process, index: usize) -> Result<Option<String>> {
    let mut entries = match process.started() {
        Some(mpi) => mpi.runtime.lock().settings().entries(),
        None => process.next_settings()?.entries(),
    };
    Ok(Some(entries.swap_remove(index).value).filter(|text| text != Entry::UNSET))
}

fn find(process: &Process, handle: usize) -> Result<Control> {
    interface(process)?.controls.get(&handle).copied().ok_or(Refusal(Class::ToolInvalidHandle))
}

/// `MPI_T_cvar_get_num`
pub fn t_cvar_get_num(process: &Process) -> Result<i32> {
    check(process).map(|()| VARIABLES.len() as i32)
}

/// `MPI_T_cvar_get_index`
pub fn t_cvar_get_index(process: &Process, name: &[u8]) -> Result<i32> {
    index_where(process, &VARIABLES, |entry| entry.name.as_bytes() == name)
}

/// `MPI_T_cvar_get_info`
pub fn t_cvar_get_info(
    process: &Process,
    index: i32,
) -> Result<(&'static str, i32, TypeHandle, usize, &'static str, i32, i32)> {
    let Entry { name, meaning, form, .. } = at(process, &VARIABLES, index)?;
    let (datatype, enumeration) = match form {
        Form::Number => (TypeHandle::INT, 0),
        Form::Choice(_) => (TypeHandle::INT, index as usize + 1),
        Form::Bytes => (TypeHandle::COUNT, 0),
        Form::Text => (TypeHandle::CHAR, 0),
    };
    Ok((name, T_VERBOSITY_USER_BASIC, datatype, enumeration, meaning, T_BIND_NO_OBJECT, T_SCOPE_ALL_EQ))
}

/// `MPI_T_cvar_handle_alloc`
pub fn t_cvar_handle_alloc(process: &Process, index: i32, _object: usize) -> Result<(usize, i32)> {
    let count = match at(process, &VARIABLES, index)?.form {
        Form::Text => TEXT_ROOM.max(value(process, index as usize)?.unwrap_or_default().len() + 1),
        _ => 1,
    };
    let mut interface = interface(process)?;
    let handle = interface.new_handle();
    interface.controls.insert(handle, Control { index: index as usize, count });
    Ok((handle, count as i32))
}

/// `MPI_T_cvar_handle_free`
pub fn t_cvar_handle_free(process: &Process, handle: &mut usize) -> Result<()> {
    interface(process)?.controls.remove(handle).ok_or(Refusal(Class::ToolInvalidHandle))?;
    *handle = 0;
    Ok(())
}

/// `MPI_T_cvar_read`
pub fn t_cvar_read(process: &Process, handle: usize) -> Result<Vec<u8>> {
    let Control { index, count } = find(process, handle)?;
    let text = value(process, index)?;
    let number = || text.as_ref().map_or(UNSET, |text| text.parse().unwrap_or(i64::MAX));
    Ok(match VARIABLES[index].form {
        Form::Number => (number() as i32).to_ne_bytes().into(),
        Form::Bytes => number().to_ne_bytes().into(),
        Form::Choice(names) => {
            let place = names.iter().position(|&name| Some(name) == text.as_deref());
            place.map_or(UNSET as i32, |place| place as i32).to_ne_bytes().into()
        }
        Form::Text => text.unwrap_or_default().bytes().take(count - 1).chain([0]).collect(),
    })
}

/// `MPI_T_cvar_write`. To unset a variable gives it its default.
pub fn t_cvar_write(process: &Process, handle: usize, buf: impl Array<Item = u8>) -> Result<()> {
    let Control { index, count } = find(process, handle)?;
    let Entry { name, form, .. } = VARIABLES[index];
    let mut tools = process.tools.lock();
    if tools.has_locks.is_some() {
        return Err(Refusal(Class::ToolCvarSetNever));
    }
    let text = spelling(form, count, &buf)?.filter(|text| Settings::parse([(name, &**text)]).is_ok());
    tools.write(name, text.ok_or(Refusal(Class::ToolInvalid))?);
    Ok(())
}

/// A value as the environment would give it, if it is one.
fn spelling(form: Form, count: usize, buf: &impl Array<Item = u8>) -> Result<Option<String>> {
    let number = match form {
        Form::Number | Form::Choice(_) => i32::from_ne_bytes(buf.first(4)?.as_chunks().0[0]).into(),
        Form::Bytes => i64::from_ne_bytes(buf.first(8)?.as_chunks().0[0]),
        Form::Text => {
            for len in 1..=count {
                if let [text @ .., 0] = buf.first(len)? {
                    return Ok(String::from_utf8(text.into()).ok());
                }
            }
            return Ok(None);
        }
    };
    Ok(match form {
        _ if number == UNSET => Some(String::new()),
        Form::Choice(names) => names.get(number as usize).map(|&name| name.into()),
        _ => Some(number.to_string()),
    })
}

/// The name of an enumeration, and its items.
fn enumeration(process: &Process, handle: usize) -> Result<(&'static str, Vec<(i32, &'static str)>)> {
    check(process)?;
    let Some(Entry { name, form: Form::Choice(names), value, .. }) = VARIABLES.get(handle.wrapping_sub(1))
    else {
        return Err(Refusal(Class::ToolInvalidHandle));
    };
    let unset = (value == Entry::UNSET).then_some((UNSET as i32, Entry::UNSET));
    Ok((name, (0..).zip(names.iter().copied()).chain(unset).collect()))
}

/// `MPI_T_enum_get_info`
pub fn t_enum_get_info(process: &Process, handle: usize) -> Result<(i32, &'static str)> {
    enumeration(process, handle).map(|(name, items)| (items.len() as i32, name))
}

/// `MPI_T_enum_get_item`
pub fn t_enum_get_item(process: &Process, handle: usize, index: i32) -> Result<(i32, &'static str)> {
    at(process, &enumeration(process, handle)?.1, index).copied()
}
