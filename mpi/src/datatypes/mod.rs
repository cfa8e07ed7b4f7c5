//! Datatypes: their handles, and what a program may ask about them.
//!
//! A transfer holds its own reference to a type's layout, so a type may be freed while in use.

pub mod constructors;
pub mod pack;
mod predefined;

use std::sync::Arc;

use canele_datatype::Datatype;
pub use predefined::{PREDEFINED, Predefined};

use crate::arguments::object_name;
use crate::constants::*;
use crate::table::Table;
use crate::{Class, Error, Handle, Mpi, Process, Result, TypeHandle};

/// What a datatype is. It never changes.
pub(crate) struct Type {
    pub datatype: Datatype,
    /// The one predefined type that it is made of, if there is only one.
    pub element: Option<&'static Predefined>,
    /// Whether it could hold absolute addresses, and so describe data at `MPI_BOTTOM`.
    pub has_displacements: bool,
    recipe: Recipe,
}

impl Type {
    fn new(datatype: Datatype, element: Option<&'static Predefined>, recipe: Recipe) -> Arc<Self> {
        let lists = [
            COMBINER_INDEXED,
            COMBINER_HINDEXED,
            COMBINER_INDEXED_BLOCK,
            COMBINER_HINDEXED_BLOCK,
            COMBINER_STRUCT,
        ];
        let has_displacements =
            lists.contains(&recipe.combiner) || recipe.types.iter().any(|inner| inner.has_displacements);
        Arc::new(Self { datatype, element, has_displacements, recipe })
    }
}

/// A constructor and its arguments, in the order that `MPI_Type_get_contents` gives them.
#[derive(Default)]
struct Recipe {
    combiner: i32,
    integers: Vec<i64>,
    addresses: Vec<i64>,
    types: Vec<Arc<Type>>,
}

impl Drop for Recipe {
    /// Frees nested types in a loop, since recursion as deep as the nest could overflow the stack.
    fn drop(&mut self) {
        while let Some(inner) = self.types.pop() {
            if let Some(mut inner) = Arc::into_inner(inner) {
                self.types.append(&mut inner.recipe.types);
            }
        }
    }
}

/// What a handle names.
struct Entry {
    definition: Arc<Type>,
    committed: bool,
    name: Vec<u8>,
}

/// All of a process's datatypes.
pub(crate) struct Types {
    /// In the order of [`PREDEFINED`].
    predefined: Vec<Entry>,
    derived: Table<TypeHandle, Entry>,
}

/// The predefined types, in the order of [`PREDEFINED`].
pub(crate) fn predefined_types() -> Box<[Arc<Type>]> {
    let define = |predefined: &'static Predefined| {
        let mut recipe = Recipe::default();
        recipe.combiner = COMBINER_NAMED;
        Type::new(predefined.datatype(), Some(predefined), recipe)
    };
    PREDEFINED.iter().map(define).collect()
}

impl Types {
    pub fn new(predefined: &[Arc<Type>]) -> Self {
        let entry = |(definition, predefined): (&Arc<Type>, &Predefined)| Entry {
            definition: definition.clone(),
            committed: true,
            name: predefined.name.into(),
        };
        Self { predefined: predefined.iter().zip(PREDEFINED).map(entry).collect(), derived: Table::default() }
    }

    pub fn get(&self, handle: TypeHandle, argument: &str) -> Result<&Arc<Type>> {
        Ok(&self.entry(handle, argument)?.definition)
    }

    /// A type that may describe a buffer.
    #[inline]
    pub fn committed(&self, handle: TypeHandle, argument: &str) -> Result<&Arc<Type>> {
        let entry = self.entry(handle, argument)?;
        if entry.committed { Ok(&entry.definition) } else { Err(uncommitted(handle, argument)) }
    }

    #[inline]
    fn entry(&self, handle: TypeHandle, argument: &str) -> Result<&Entry> {
        let predefined = || handle.position().map(|position| &self.predefined[position]);
        self.derived.get(handle).or_else(predefined).ok_or_else(|| handle.invalid(argument))
    }

    fn entry_mut(&mut self, handle: TypeHandle) -> Result<&mut Entry> {
        let predefined = handle.position().map(|position| &mut self.predefined[position]);
        predefined.or(self.derived.get_mut(handle)).ok_or_else(|| handle.invalid("datatype"))
    }

    fn add(&mut self, definition: Arc<Type>, committed: bool) -> Result<TypeHandle> {
        self.derived.insert(Entry { definition, committed, name: Vec::new() })
    }
}

#[cold]
fn uncommitted(handle: TypeHandle, argument: &str) -> Error {
    let handle = handle.describe();
    Error::new(Class::Type, format!("{argument} is {handle}, which is not committed; call MPI_Type_commit"))
}

/// Reads something from the type that is passed as `datatype`.
pub(crate) fn inspect<T>(mpi: &Mpi, datatype: TypeHandle, read: impl FnOnce(&Datatype) -> T) -> Result<T> {
    match mpi.predefined(datatype) {
        Some(definition) => Ok(read(&definition.datatype)),
        None => Ok(read(&mpi.objects().types.get(datatype, "datatype")?.datatype)),
    }
}

/// `MPI_Type_commit`
pub fn type_commit(mpi: &Mpi, datatype: &mut TypeHandle) -> Result<()> {
    mpi.objects().types.entry_mut(*datatype)?.committed = true;
    Ok(())
}

/// `MPI_Type_free`
pub fn type_free(mpi: &Mpi, datatype: &mut TypeHandle) -> Result<()> {
    if let Some(position) = datatype.position() {
        let name = PREDEFINED[position].name;
        return Err(Error::new(
            Class::Type,
            format!("datatype is {name}, which is predefined and cannot be freed"),
        ));
    }
    mpi.objects().types.derived.remove(*datatype).ok_or_else(|| datatype.invalid("datatype"))?;
    *datatype = TypeHandle::NULL;
    Ok(())
}

/// `MPI_Type_size`
pub fn type_size(mpi: &Mpi, datatype: TypeHandle) -> Result<i64> {
    inspect(mpi, datatype, |datatype| datatype.size() as i64)
}

/// `MPI_Type_get_extent`
pub fn type_get_extent(mpi: &Mpi, datatype: TypeHandle) -> Result<(i64, i64)> {
    inspect(mpi, datatype, |datatype| (datatype.lower_bound() as i64, datatype.extent() as i64))
}

/// `MPI_Type_get_true_extent`
pub fn type_get_true_extent(mpi: &Mpi, datatype: TypeHandle) -> Result<(i64, i64)> {
    inspect(mpi, datatype, |datatype| (datatype.true_lower_bound() as i64, datatype.true_extent() as i64))
}

pub use {
    type_get_extent as type_get_extent_x, type_get_true_extent as type_get_true_extent_x,
    type_size as type_size_x,
};

/// `MPI_Type_get_envelope`
pub fn type_get_envelope(mpi: &Mpi, datatype: TypeHandle) -> Result<(i64, i64, i64, i32)> {
    let objects = mpi.objects();
    let Recipe { combiner, integers, addresses, types } = &objects.types.get(datatype, "datatype")?.recipe;
    Ok((integers.len() as i64, addresses.len() as i64, types.len() as i64, *combiner))
}

/// `MPI_Type_get_contents`
pub fn type_get_contents(
    mpi: &Mpi,
    datatype: TypeHandle,
    integers: &mut [i32],
    addresses: &mut [i64],
    datatypes: &mut [TypeHandle],
) -> Result<()> {
    let types = &mut mpi.objects().types;
    let definition = types.get(datatype, "datatype")?.clone();
    let recipe = &definition.recipe;
    if let Some(position) = datatype.position() {
        let name = PREDEFINED[position].name;
        return Err(Error::new(
            Class::Type,
            format!("datatype is {name}, which is predefined and has no contents"),
        ));
    }
    for (name, room, needed) in [
        ("max_integers", integers.len(), recipe.integers.len()),
        ("max_addresses", addresses.len(), recipe.addresses.len()),
        ("max_datatypes", datatypes.len(), recipe.types.len()),
    ] {
        if room < needed {
            return Err(Error::argument(Class::Arg, name, room as i64, format_args!("{needed} or more")));
        }
    }
    // Each integer came from an `int`.
    integers.iter_mut().zip(&recipe.integers).for_each(|(to, &from)| *to = from as i32);
    addresses[..recipe.addresses.len()].copy_from_slice(&recipe.addresses);
    for (handle, inner) in datatypes.iter_mut().zip(&recipe.types) {
        *handle = match inner.element {
            Some(predefined) if inner.recipe.combiner == COMBINER_NAMED => predefined.handle,
            _ => types.add(inner.clone(), true)?,
        };
    }
    Ok(())
}

/// `MPI_Type_set_name`
pub fn type_set_name(mpi: &Mpi, datatype: TypeHandle, name: &[u8]) -> Result<()> {
    mpi.objects().types.entry_mut(datatype)?.name = object_name(name);
    Ok(())
}

/// `MPI_Type_get_name`
pub fn type_get_name(mpi: &Mpi, datatype: TypeHandle) -> Result<Vec<u8>> {
    Ok(mpi.objects().types.entry(datatype, "datatype")?.name.clone())
}

/// `MPI_Type_match_size`
pub fn type_match_size(_: &Mpi, typeclass: i32, size: i32) -> Result<TypeHandle> {
    let prefix = match typeclass {
        TYPECLASS_INTEGER => "MPI_INTEGER",
        TYPECLASS_REAL => "MPI_REAL",
        TYPECLASS_COMPLEX => "MPI_COMPLEX",
        _ => return Err(Error::argument(Class::Arg, "typeclass", typeclass, "an MPI_TYPECLASS_ constant")),
    };
    let name = format!("{prefix}{size}");
    let found = PREDEFINED.iter().find(|predefined| predefined.name == name);
    let missing = || Error::argument(Class::Arg, "size", size, "the size of a type of that class");
    Ok(found.ok_or_else(missing)?.handle)
}

/// `MPI_Get_address`
pub fn get_address(_: &Process, location: usize) -> Result<i64> {
    Ok(location as i64)
}

/// `MPI_Aint_add`
pub fn aint_add(_: &Process, base: i64, displacement: i64) -> i64 {
    base.wrapping_add(displacement)
}

/// `MPI_Aint_diff`
pub fn aint_diff(_: &Process, first: i64, second: i64) -> i64 {
    first.wrapping_sub(second)
}
