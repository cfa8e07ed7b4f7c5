//! Datatypes: their handles, and what a program may ask about them.
//!
//! A transfer holds its own reference to a type's layout, so a type may be freed while in use.

pub mod constructors;
pub mod contents;
pub mod external32;
pub(crate) mod items;
pub mod kinds;
pub mod pack;
mod predefined;
mod replay;
pub(crate) mod stream;

use std::collections::HashMap;
use std::sync::Arc;

use canele_datatype::Datatype;
pub use predefined::{PREDEFINED, Predefined};

use crate::arguments::object_name;
use crate::constants::*;
use crate::sections::Sections;
use crate::table::Table;
use crate::{Class, Error, Handle, Mpi, Process, Result, TypeHandle};

/// What a datatype is. It never changes.
pub(crate) struct Type {
    pub datatype: Datatype,
    /// The one predefined type that it is made of, if there is only one.
    pub element: Option<&'static Predefined>,
    /// Whether it could hold absolute addresses, and so describe data at `MPI_BOTTOM`.
    pub has_displacements: bool,
    /// The constructors on the longest way down to a predefined type.
    depth: u32,
    recipe: Recipe,
}

/// A type keeps those that it was built from, so a program that nests without end would run out of memory.
const DEEPEST: u32 = 1 << 20;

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
        let depth = recipe.types.iter().map(|inner| inner.depth + 1).max().unwrap_or(0);
        Arc::new(Self { datatype, element, has_displacements, depth, recipe })
    }
}

/// A constructor and its arguments, in the order that `MPI_Type_get_contents` gives them.
#[derive(Default)]
struct Recipe {
    combiner: i32,
    integers: Vec<i64>,
    addresses: Vec<i64>,
    types: Vec<Arc<Type>>,
    /// Whether it was the `_c` form. The numbers are still kept where the other has them.
    is_large: bool,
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
    /// Those of the `f90` constructors, by combiner and integers.
    selected: HashMap<(i32, Vec<i64>), TypeHandle>,
    pub sections: Sections,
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
        Self {
            predefined: predefined.iter().zip(PREDEFINED).map(entry).collect(),
            derived: Table::default(),
            selected: HashMap::new(),
            sections: Sections::default(),
        }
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

    /// A handle of a type for the program, which is new unless the type is predefined.
    pub fn handle_of(&mut self, definition: &Arc<Type>) -> Result<TypeHandle> {
        self.permanent_handle(definition).map_or_else(|| self.add(definition.clone(), true), Ok)
    }

    /// The handle of a type that has only one, and is never freed.
    fn permanent_handle(&self, definition: &Type) -> Option<TypeHandle> {
        let Recipe { combiner, integers, .. } = &definition.recipe;
        match *combiner {
            COMBINER_NAMED => definition.element.map(|predefined| predefined.handle),
            COMBINER_F90_REAL | COMBINER_F90_COMPLEX | COMBINER_F90_INTEGER => {
                self.selected.get(&(*combiner, integers.clone())).copied()
            }
            _ => None,
        }
    }

    fn add(&mut self, definition: Arc<Type>, committed: bool) -> Result<TypeHandle> {
        if definition.depth > DEEPEST {
            let cure = "list its parts in one struct or indexed type";
            let message =
                format!("the datatype would be nested more than {DEEPEST} deep, which is the limit; {cure}");
            return Err(Error::new(Class::Type, message));
        }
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

impl Mpi {
    /// Gives `run` a handle of `definition`: `datatype`, unless the program has freed that.
    pub(crate) fn with_live_type(
        &self,
        datatype: TypeHandle,
        definition: &Arc<Type>,
        run: impl FnOnce(TypeHandle),
    ) {
        let mut objects = self.objects();
        let is_freed = objects.types.get(datatype, "datatype").is_err();
        let stand_in = is_freed.then(|| objects.types.add(definition.clone(), true).ok()).flatten();
        drop(objects);
        run(stand_in.unwrap_or(datatype));
        if let Some(stand_in) = stand_in {
            self.objects().types.derived.remove(stand_in);
        }
    }
}

/// `MPI_Type_commit`
pub fn type_commit(mpi: &Mpi, datatype: &mut TypeHandle) -> Result<()> {
    mpi.objects().types.entry_mut(*datatype)?.committed = true;
    Ok(())
}

/// `MPI_Type_free`
pub fn type_free(mpi: &Mpi, datatype: &mut TypeHandle) -> Result<()> {
    let objects = mpi.objects();
    if objects.types.permanent_handle(objects.types.get(*datatype, "datatype")?).is_some() {
        let message = format!("datatype is {}, which is predefined and cannot be freed", datatype.name());
        return Err(Error::new(Class::Type, message));
    }
    drop(objects);
    crate::attributes::delete_all(mpi, (*datatype).into())?;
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

/// `MPI_Type_set_name`
pub fn type_set_name(mpi: &Mpi, datatype: TypeHandle, name: &[u8]) -> Result<()> {
    let (name, layout) = (object_name(name), inspect(mpi, datatype, |named| named.layout().clone())?);
    mpi.runtime.name_layout(&layout, &name);
    mpi.objects().types.entry_mut(datatype)?.name = name;
    Ok(())
}

/// `MPI_Type_get_name`
pub fn type_get_name(mpi: &Mpi, datatype: TypeHandle) -> Result<Vec<u8>> {
    if datatype == TypeHandle::NULL {
        return Ok(datatype.describe().into());
    }
    Ok(mpi.objects().types.entry(datatype, "datatype")?.name.clone())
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
