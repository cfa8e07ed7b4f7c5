//! Info objects: ordered pairs of keys and values. They may be used at any time, by any thread.

mod environment;
mod kinds;

use std::str::FromStr;

pub(crate) use environment::THREAD_LEVELS;
pub use environment::info_create_env;
pub(crate) use kinds::{Assertion, MEMORY_KINDS, memory_kinds};

use crate::constants::{MAX_INFO_KEY, MAX_INFO_VAL};
use crate::table::Table;
use crate::{Class, Error, Handle, InfoHandle, Mpi, OutArray, Process, Result};

/// Keys with their values, in the order that the keys were first set.
#[derive(Clone, Debug, Default)]
pub(crate) struct Info(Vec<(Vec<u8>, Vec<u8>)>);

/// The info objects that the program has made.
pub(crate) type Infos = Table<InfoHandle, Info>;

impl Info {
    /// A key's value, as it was given.
    pub fn bytes(&self, key: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.iter().find(|(known, _)| *known == key.as_ref()).map(|(_, value)| value)
    }

    /// A key's value without the spaces around it, if it is text.
    pub fn get(&self, key: &str) -> Option<&str> {
        str::from_utf8(self.bytes(key)?).ok().map(str::trim)
    }

    /// A key's value, if it is `true` or `false`.
    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key)?.to_ascii_lowercase().parse().ok()
    }

    /// A key's value, if it is such a number.
    pub fn number<T: FromStr>(&self, key: &str) -> Option<T> {
        self.get(key)?.parse().ok()
    }

    pub fn set(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        let (key, value) = (key.as_ref(), value.as_ref().to_vec());
        match self.0.iter_mut().find(|(known, _)| known == key) {
            Some((_, old)) => *old = value,
            None => self.0.push((key.into(), value)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }
}

impl<K: AsRef<[u8]>, V: AsRef<[u8]>> FromIterator<(K, V)> for Info {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut info = Self::default();
        pairs.into_iter().for_each(|(key, value)| info.set(key, value));
        info
    }
}

impl Process {
    /// A copy of the hints that a call is given. `MPI_INFO_NULL` has none.
    pub(crate) fn info(&self, handle: InfoHandle) -> Result<Info> {
        if handle == InfoHandle::NULL { Ok(Info::default()) } else { read(self, handle, Info::clone) }
    }

    pub(crate) fn add_info(&self, info: Info) -> Result<InfoHandle> {
        self.infos.lock().insert(info)
    }

    /// Sets a key in an info object of the program's, unless the handle is a predefined one.
    pub(crate) fn set_hint(&self, handle: InfoHandle, key: &str, value: &str) {
        self.infos.lock().get_mut(handle).into_iter().for_each(|info| info.set(key, value));
    }
}

impl Mpi {
    /// A copy of the hints that a call is given. `MPI_INFO_NULL` has none.
    pub(crate) fn info(&self, handle: InfoHandle) -> Result<Info> {
        self.process.info(handle)
    }

    pub(crate) fn add_info(&self, info: Info) -> Result<InfoHandle> {
        self.process.add_info(info)
    }
}

fn read<T>(process: &Process, handle: InfoHandle, look: impl FnOnce(&Info) -> T) -> Result<T> {
    if handle == InfoHandle::ENV {
        return Ok(look(&environment::of_this_process(process)));
    }
    process.infos.lock().get(handle).map(look).ok_or_else(|| handle.invalid("info"))
}

fn change<T>(process: &Process, handle: InfoHandle, edit: impl FnOnce(&mut Info) -> T) -> Result<T> {
    process.infos.lock().get_mut(handle).map(edit).ok_or_else(|| handle.invalid("info"))
}

fn check_key(key: &[u8]) -> Result<()> {
    if (1..=MAX_INFO_KEY as usize).contains(&key.len()) {
        return Ok(());
    }
    let allowed = format_args!("from 1 to {MAX_INFO_KEY}");
    Err(Error::argument(Class::InfoKey, "the length of key", key.len() as i64, allowed))
}

fn value_of(process: &Process, info: InfoHandle, key: &[u8]) -> Result<Option<Vec<u8>>> {
    let value = read(process, info, |info| info.bytes(key).map(Vec::from))?;
    check_key(key).map(|()| value)
}

/// `MPI_Info_create`
pub fn info_create(process: &Process) -> Result<InfoHandle> {
    process.add_info(Info::default())
}

/// `MPI_Info_dup`
pub fn info_dup(process: &Process, info: InfoHandle) -> Result<InfoHandle> {
    process.add_info(read(process, info, Info::clone)?)
}

/// `MPI_Info_free`
pub fn info_free(process: &Process, info: &mut InfoHandle) -> Result<()> {
    process.infos.lock().remove(*info).ok_or_else(|| info.invalid("info"))?;
    *info = InfoHandle::NULL;
    Ok(())
}

/// `MPI_Info_set`
pub fn info_set(process: &Process, info: InfoHandle, key: &[u8], value: &[u8]) -> Result<()> {
    change(process, info, |info| {
        check_key(key)?;
        if value.len() > MAX_INFO_VAL as usize {
            let allowed = format_args!("at most {MAX_INFO_VAL}");
            return Err(Error::argument(
                Class::InfoValue,
                "the length of value",
                value.len() as i64,
                allowed,
            ));
        }
        info.set(key, value);
        Ok(())
    })?
}

/// `MPI_Info_delete`
pub fn info_delete(process: &Process, info: InfoHandle, key: &[u8]) -> Result<()> {
    change(process, info, |info| {
        check_key(key)?;
        let place = info.iter().position(|(known, _)| known == key).ok_or_else(|| {
            Error::new(Class::InfoNokey, format!("key is \"{}\", which info lacks", key.escape_ascii()))
        })?;
        info.0.remove(place);
        Ok(())
    })?
}

/// `MPI_Info_get`
pub fn info_get(
    process: &Process,
    info: InfoHandle,
    key: &[u8],
    valuelen: i32,
    mut value: impl OutArray<Item = u8>,
) -> Result<bool> {
    let found = value_of(process, info, key)?;
    if valuelen < 0 {
        return Err(Error::argument(Class::Arg, "valuelen", valuelen, "0 or more"));
    }
    found.map_or(Ok(false), |found| value.store(found, valuelen as usize + 1).map(|()| true))
}

/// `MPI_Info_get_valuelen`
pub fn info_get_valuelen(
    process: &Process,
    info: InfoHandle,
    key: &[u8],
    valuelen: &mut i32,
) -> Result<bool> {
    Ok(value_of(process, info, key)?.map(|value| *valuelen = value.len() as i32).is_some())
}

/// `MPI_Info_get_string`
pub fn info_get_string(
    process: &Process,
    info: InfoHandle,
    key: &[u8],
    buflen: &mut i32,
    mut value: impl OutArray<Item = u8>,
) -> Result<bool> {
    let found = value_of(process, info, key)?;
    let room =
        (*buflen).try_into().map_err(|_| Error::argument(Class::Arg, "buflen", *buflen, "0 or more"))?;
    let Some(found) = found else { return Ok(false) };
    value.store(&found, room)?;
    *buflen = found.len() as i32 + 1;
    Ok(true)
}

/// `MPI_Info_get_nkeys`
pub fn info_get_nkeys(process: &Process, info: InfoHandle) -> Result<i32> {
    read(process, info, |info| info.0.len() as i32)
}

/// `MPI_Info_get_nthkey`
pub fn info_get_nthkey(
    process: &Process,
    info: InfoHandle,
    n: i32,
    mut key: impl OutArray<Item = u8>,
) -> Result<()> {
    read(process, info, |info| {
        let (found, _) = info.0.get(n as usize).ok_or_else(|| {
            let allowed = format!("0 or more, and less than the number of keys, {}", info.0.len());
            Error::argument(Class::Arg, "n", n, allowed)
        })?;
        key.store(found, found.len() + 1)
    })?
}
