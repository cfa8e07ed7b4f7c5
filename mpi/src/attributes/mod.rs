//! Attributes: values that a program caches on communicators, datatypes and windows.
//!
//! A key's callbacks run with nothing locked, so they may call MPI, on the same object too.

pub mod fortran;
mod predefined;

use std::collections::HashMap;
use std::ptr;
use std::sync::Arc;

use crate::constants::{KEYVAL_INVALID, SUCCESS};
use crate::handle::KeyHandle;
use crate::table::Table;
use crate::{Class, CommHandle, Error, Handle, Mpi, Object, Result, TypeHandle, WinHandle, one_sided};

/// What a callback is told.
#[derive(Clone, Copy)]
pub struct Occasion {
    /// The object that has the attribute.
    pub object: Object,
    /// Its key.
    pub keyval: i32,
    /// Its value, as the language that made the key sees it.
    pub value: usize,
    /// What the program gave with the callback.
    pub extra_state: usize,
}

/// Gives an error code, and the value for the duplicate if that is to have one.
pub type CopyFunction = Arc<dyn Fn(Occasion) -> (i32, Option<usize>) + Send + Sync>;
/// Gives an error code.
pub type DeleteFunction = Arc<dyn Fn(Occasion) -> i32 + Send + Sync>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Language {
    C,
    Fortran,
}

impl Language {
    /// What it reads of an attribute that is an integer. C gets its address.
    pub fn view<T: Copy + Into<i64>>(self, integer: &T) -> usize {
        if self == Self::C { ptr::from_ref(integer).expose_provenance() } else { (*integer).into() as usize }
    }
}

/// An attribute's value, as it was set.
#[derive(Clone)]
enum Value {
    /// C's. Fortran reads its address.
    Pointer(usize),
    /// Fortran's. C reads a pointer to it, which is also one to its low half.
    Integer(Arc<i64>),
}

const _: () = assert!(cfg!(target_endian = "little"));

impl Value {
    fn new(language: Language, value: usize) -> Self {
        if language == Language::C { Self::Pointer(value) } else { Self::Integer(Arc::new(value as i64)) }
    }

    fn seen_by(&self, language: Language) -> usize {
        match self {
            Self::Pointer(pointer) => *pointer,
            Self::Integer(integer) => language.view(&**integer),
        }
    }
}

struct Key {
    /// That of its callbacks.
    language: Language,
    /// The kind of object that it is for.
    noun: &'static str,
    copy: Option<CopyFunction>,
    delete: Option<DeleteFunction>,
    extra_state: usize,
    is_freed: bool,
    /// How many attributes have it. It lasts until none does, even if it has been freed.
    uses: usize,
}

struct Attribute {
    key: KeyHandle,
    value: Value,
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

    /// An attribute's key, its value, and what its callbacks are told.
    fn occasion(&mut self, object: Object, handle: KeyHandle) -> Option<(&Key, Value, Occasion)> {
        let (kept, key) = (self.find(object, handle)?.value.clone(), self.keys.get(handle)?);
        let value = kept.seen_by(key.language);
        Some((key, kept, Occasion { object, keyval: handle.0 as i32, value, extra_state: key.extra_state }))
    }

    fn put(&mut self, object: Object, keyval: i32, value: Value) -> Result<()> {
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
    let (found, _kept, occasion) =
        objects.attributes.occasion(object, key).expect("an attribute keeps its key");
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
        let mut objects = mpi.objects();
        let Some((Key { copy: Some(copy), language, .. }, kept, occasion)) =
            objects.attributes.occasion(original, key)
        else {
            return Ok(());
        };
        let (copy, language) = (copy.clone(), *language);
        drop(objects);
        let (code, value) = copy(occasion);
        outcome("copy", occasion, code)?;
        // A callback that passes the value on does not change whose it is.
        let value =
            value.map(|value| if value == occasion.value { kept } else { Value::new(language, value) });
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

fn read(mpi: &Mpi, object: Object, keyval: i32, language: Language) -> Result<Option<usize>> {
    let predefined = match object {
        Object::Comm(_) => predefined::value(mpi, keyval, language),
        Object::Win(win) => one_sided::predefined_attribute(mpi, win, keyval, language)?.map(Some),
        _ => None,
    };
    if let Some(found) = predefined {
        return mpi.check_object(object).map(|()| found);
    }
    let key = checked(mpi, object, keyval)?;
    Ok(mpi.objects().attributes.find(object, key).map(|attribute| attribute.value.seen_by(language)))
}

fn write(mpi: &Mpi, object: Object, keyval: i32, value: Value) -> Result<()> {
    take_leave(mpi, object, checked(mpi, object, keyval)?)?;
    mpi.objects().attributes.put(object, keyval, value)
}

/// Makes a key for objects that are `like` this one.
fn create_keyval(
    mpi: &Mpi,
    like: Object,
    language: Language,
    (copy, delete): (Option<CopyFunction>, Option<DeleteFunction>),
    extra_state: usize,
) -> Result<i32> {
    let key = Key { language, noun: like.noun(), copy, delete, extra_state, is_freed: false, uses: 0 };
    Ok(mpi.objects().attributes.keys.insert(key)?.0 as i32)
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
            create_keyval(mpi, $handle::NULL.into(), Language::C, (copy, delete), extra_state)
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
    write(mpi, object.into(), keyval, Value::Pointer(value))
}

/// `MPI_Comm_delete_attr`, and the same for datatypes and windows. An attribute that is not set is no error.
pub fn delete_attr(mpi: &Mpi, object: impl Into<Object>, keyval: i32) -> Result<()> {
    let object = object.into();
    delete(mpi, object, checked(mpi, object, keyval)?)
}

/// `MPI_Comm_get_attr`, and the same for datatypes and windows.
pub fn get_attr(mpi: &Mpi, object: impl Into<Object>, keyval: i32, value: &mut usize) -> Result<bool> {
    Ok(read(mpi, object.into(), keyval, Language::C)?.map(|found| *value = found).is_some())
}

pub use {
    comm_create_keyval as keyval_create, comm_free_keyval as keyval_free, delete_attr as attr_delete,
    delete_attr as comm_delete_attr, delete_attr as type_delete_attr, delete_attr as win_delete_attr,
    get_attr as attr_get, get_attr as comm_get_attr, get_attr as type_get_attr, get_attr as win_get_attr,
    set_attr as attr_put, set_attr as comm_set_attr, set_attr as type_set_attr, set_attr as win_set_attr,
};
