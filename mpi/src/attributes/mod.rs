//! Attributes: values that a program caches on communicators, datatypes and windows.
//!
//! A key's callbacks run with nothing locked, so they may call MPI, on the same object too.

mod predefined;

use std::collections::HashMap;
use std::sync::Arc;

use crate::constants::{KEYVAL_INVALID, SUCCESS};
use crate::handle::KeyHandle;
use crate::table::Table;
use crate::{Class, CommHandle, Error, Handle, Mpi, Object, Result, TypeHandle, WinHandle};

/// What a callback is told.
#[derive(Clone, Copy)]
pub struct Occasion {
    /// The object that has the attribute.
    pub object: Object,
    /// Its key.
    pub keyval: i32,
    /// Its value.
    pub value: usize,
    /// What the program gave with the callback.
    pub extra_state: usize,
}

/// Gives an error code, and the value for the duplicate if that is to have one.
pub type CopyFunction = Arc<dyn Fn(Occasion) -> (i32, Option<usize>) + Send + Sync>;
/// Gives an error code.
pub type DeleteFunction = Arc<dyn Fn(Occasion) -> i32 + Send + Sync>;

struct Key {
    /// The kind of object that it is for.
    noun: &'static str,
    copy: Option<CopyFunction>,
    delete: Option<DeleteFunction>,
    extra_state: usize,
    is_freed: bool,
    /// How many attributes have it. It lasts until none does, even if it has been freed.
    uses: usize,
}

#[derive(Clone, Copy)]
struct Attribute {
    key: KeyHandle,
    value: usize,
    /// Whether its delete callback is running.
    is_leaving: bool,
}

/// All of a process's keys and attributes.
#[derive(Default)]
pub(crate) struct Attributes {
    keys: Table<KeyHandle, Key>,
    /// Those of each object that has any, the oldest first.
    lists: HashMap<Object, Vec<Attribute>>,
}

impl Attributes {
    /// The key that `keyval` names, if it suits the kind of `object`.
    fn key(&mut self, keyval: i32, object: Object) -> Result<(KeyHandle, &mut Key)> {
        let (handle, wanted) = (KeyHandle(keyval as u32), object.noun());
        match self.keys.get_mut(handle) {
            Some(key) if key.noun == wanted => Ok((handle, key)),
            Some(Key { noun, .. }) => {
                let message =
                    format!("keyval is {keyval:#x}, which was made for a {noun} and not a {wanted}");
                Err(Error::new(Class::Keyval, message))
            }
            None if keyval == KEYVAL_INVALID || keyval < 0 => Err(handle.invalid("keyval")),
            None => {
                let message =
                    format!("keyval is {keyval:#x}, which is not a key that the program has created");
                Err(Error::new(Class::Keyval, message))
            }
        }
    }

    fn find(&mut self, object: Object, key: KeyHandle) -> Option<&mut Attribute> {
        self.lists.get_mut(&object)?.iter_mut().find(|attribute| attribute.key == key)
    }

    /// The keys of an object's attributes, the oldest first.
    fn keys_of(&self, object: Object) -> impl DoubleEndedIterator<Item = KeyHandle> {
        let all = self.lists.get(&object).into_iter().flatten();
        all.filter(|attribute| !attribute.is_leaving).map(|attribute| attribute.key)
    }

    /// An attribute's key, and what its callbacks are told.
    fn occasion(&mut self, object: Object, handle: KeyHandle) -> Option<(&Key, Occasion)> {
        let (value, key) = (self.find(object, handle)?.value, self.keys.get(handle)?);
        Some((key, Occasion { object, keyval: handle.0 as i32, value, extra_state: key.extra_state }))
    }

    fn put(&mut self, object: Object, keyval: i32, value: usize) -> Result<()> {
        let (key, _) = self.key(keyval, object)?;
        let attribute = Attribute { key, value, is_leaving: false };
        if let Some(old) = self.find(object, key) {
            *old = attribute;
        } else {
            self.key(keyval, object)?.1.uses += 1;
            self.lists.entry(object).or_default().push(attribute);
        }
        Ok(())
    }

    fn remove(&mut self, object: Object, handle: KeyHandle) {
        let (Some(list), Some(key)) = (self.lists.get_mut(&object), self.keys.get_mut(handle)) else {
            return;
        };
        key.uses -= list.extract_if(.., |attribute| attribute.key == handle).count();
        if list.is_empty() {
            self.lists.remove(&object);
        }
        self.sweep(handle);
    }

    fn sweep(&mut self, handle: KeyHandle) {
        if self.keys.get(handle).is_some_and(|key| key.is_freed && key.uses == 0) {
            self.keys.remove(handle);
        }
    }
}

fn outcome(callback: &str, occasion: Occasion, code: i32) -> Result<()> {
    if code == SUCCESS {
        return Ok(());
    }
    Err(Error::of_callback(format_args!("the {callback} callback of keyval {:#x}", occasion.keyval), code))
}

/// Runs the delete callback of an attribute, if there is one. Tells whether there was, and it has ended.
fn take_leave(mpi: &Mpi, object: Object, key: KeyHandle) -> Result<bool> {
    let mut objects = mpi.objects();
    match objects.attributes.find(object, key) {
        Some(attribute) if !attribute.is_leaving => attribute.is_leaving = true,
        _ => return Ok(false),
    }
    let (found, occasion) = objects.attributes.occasion(object, key).expect("an attribute keeps its key");
    let delete = found.delete.clone();
    drop(objects);
    let code = delete.map_or(SUCCESS, |delete| delete(occasion));
    if let Some(attribute) = mpi.objects().attributes.find(object, key) {
        attribute.is_leaving = false;
    }
    outcome("delete", occasion, code).map(|()| true)
}

/// Deletes an attribute, unless its callback fails.
fn delete(mpi: &Mpi, object: Object, key: KeyHandle) -> Result<()> {
    if take_leave(mpi, object, key)? {
        mpi.objects().attributes.remove(object, key);
    }
    Ok(())
}

/// Deletes the attributes of an object that is to be freed, the newest first. If a callback fails, its
/// attribute and the older ones stay.
pub(crate) fn delete_all(mpi: &Mpi, object: Object) -> Result<()> {
    let newest = || mpi.objects().attributes.keys_of(object).next_back();
    std::iter::from_fn(newest).try_for_each(|key| delete(mpi, object, key))
}

/// Gives `duplicate` the attributes that the copy callbacks of `original` choose. If one fails, it gets none.
pub(crate) fn copy_all(mpi: &Mpi, original: Object, duplicate: Object) -> Result<()> {
    let keys: Vec<_> = mpi.objects().attributes.keys_of(original).collect();
    let copied = keys.into_iter().try_for_each(|key| {
        let found = mpi.objects().attributes.occasion(original, key).map(|(key, at)| (key.copy.clone(), at));
        let Some((Some(copy), occasion)) = found else { return Ok(()) };
        let (code, value) = copy(occasion);
        outcome("copy", occasion, code)?;
        value.map_or(Ok(()), |value| mpi.objects().attributes.put(duplicate, occasion.keyval, value))
    });
    copied.inspect_err(|_| discard_all(mpi, duplicate))
}

/// Deletes the attributes of an object that could not be made, whatever their callbacks say.
pub(crate) fn discard_all(mpi: &Mpi, object: Object) {
    while delete_all(mpi, object).is_err() {
        let attributes = &mut mpi.objects().attributes;
        let failed = attributes.keys_of(object).next_back();
        failed.into_iter().for_each(|key| attributes.remove(object, key));
    }
}

/// Stores the value of an attribute of the program's own, and tells whether there is one.
pub(crate) fn get(mpi: &Mpi, object: Object, keyval: i32, value: &mut usize) -> Result<bool> {
    let key = checked(mpi, object, keyval)?;
    Ok(mpi.objects().attributes.find(object, key).map(|attribute| *value = attribute.value).is_some())
}

fn checked(mpi: &Mpi, object: Object, keyval: i32) -> Result<KeyHandle> {
    mpi.check_object(object)?;
    Ok(mpi.objects().attributes.key(keyval, object)?.0)
}

/// A key that is in use may be freed again, as libraries do from their delete callbacks.
fn free_keyval(mpi: &Mpi, keyval: &mut i32, like: Object) -> Result<()> {
    let attributes = &mut mpi.objects().attributes;
    let (handle, key) = attributes.key(*keyval, like)?;
    key.is_freed = true;
    attributes.sweep(handle);
    *keyval = KEYVAL_INVALID;
    Ok(())
}

macro_rules! keyvals {
    ($($create:ident, $free:ident: $chapter:literal, $handle:ident;)*) => {$(
        #[doc = concat!("`MPI_", $chapter, "_create_keyval`")]
        pub fn $create(
            mpi: &Mpi,
            copy: Option<CopyFunction>,
            delete: Option<DeleteFunction>,
            extra_state: usize,
        ) -> Result<i32> {
            let noun = Object::from($handle::NULL).noun();
            let key = Key { noun, copy, delete, extra_state, is_freed: false, uses: 0 };
            Ok(mpi.objects().attributes.keys.insert(key)?.0 as i32)
        }

        #[doc = concat!("`MPI_", $chapter, "_free_keyval`")]
        pub fn $free(mpi: &Mpi, keyval: &mut i32) -> Result<()> {
            free_keyval(mpi, keyval, $handle::NULL.into())
        }
    )*};
}

keyvals! {
    comm_create_keyval, comm_free_keyval: "Comm", CommHandle;
    type_create_keyval, type_free_keyval: "Type", TypeHandle;
    win_create_keyval, win_free_keyval: "Win", WinHandle;
}

/// `MPI_Comm_set_attr`, and the same for datatypes and windows.
pub fn set_attr(mpi: &Mpi, object: impl Into<Object>, keyval: i32, value: usize) -> Result<()> {
    let object = object.into();
    take_leave(mpi, object, checked(mpi, object, keyval)?)?;
    mpi.objects().attributes.put(object, keyval, value)
}

/// `MPI_Comm_delete_attr`, and the same for datatypes and windows. An attribute that is not set is no error.
pub fn delete_attr(mpi: &Mpi, object: impl Into<Object>, keyval: i32) -> Result<()> {
    let object = object.into();
    delete(mpi, object, checked(mpi, object, keyval)?)
}

/// `MPI_Comm_get_attr`
pub fn comm_get_attr(mpi: &Mpi, comm: CommHandle, keyval: i32, value: &mut usize) -> Result<bool> {
    let Some(found) = predefined::value(mpi, keyval) else { return get(mpi, comm.into(), keyval, value) };
    mpi.check_object(comm.into())?;
    Ok(found.map(|found| *value = found).is_some())
}

/// `MPI_Type_get_attr`
pub fn type_get_attr(mpi: &Mpi, datatype: TypeHandle, keyval: i32, value: &mut usize) -> Result<bool> {
    get(mpi, datatype.into(), keyval, value)
}

pub use {
    comm_create_keyval as keyval_create, comm_free_keyval as keyval_free, comm_get_attr as attr_get,
    delete_attr as attr_delete, delete_attr as comm_delete_attr, delete_attr as type_delete_attr,
    delete_attr as win_delete_attr, set_attr as attr_put, set_attr as comm_set_attr,
    set_attr as type_set_attr, set_attr as win_set_attr,
};
