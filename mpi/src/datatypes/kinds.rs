//! Finding a predefined type from what it must hold.

use super::{PREDEFINED, Predefined, Recipe, Type};
use crate::constants::*;
use crate::{Class, Error, Mpi, Result, TypeHandle};

/// Fortran's kinds of real, narrowest first: their decimal digits, their range, and their real and complex types.
const REALS: &[(i32, i32, &str, &str)] = &[
    (6, 37, "MPI_REAL4", "MPI_COMPLEX8"),
    (15, 307, "MPI_REAL8", "MPI_COMPLEX16"),
    #[cfg(target_arch = "x86_64")]
    (18, 4931, "MPI_LONG_DOUBLE", "MPI_C_LONG_DOUBLE_COMPLEX"),
    (33, 4931, "MPI_REAL16", "MPI_COMPLEX32"),
];

/// Its kinds of integer, with their decimal digits.
const INTEGERS: &[(i32, &str)] = &[
    (2, "MPI_INTEGER1"),
    (4, "MPI_INTEGER2"),
    (9, "MPI_INTEGER4"),
    (18, "MPI_INTEGER8"),
    (38, "MPI_INTEGER16"),
];

/// Each named pair, after the types of its value and its index.
pub(super) const PAIRS: &[[&str; 3]] = &[
    ["MPI_FLOAT", "MPI_INT", "MPI_FLOAT_INT"],
    ["MPI_DOUBLE", "MPI_INT", "MPI_DOUBLE_INT"],
    ["MPI_LONG", "MPI_INT", "MPI_LONG_INT"],
    ["MPI_INT", "MPI_INT", "MPI_2INT"],
    ["MPI_SHORT", "MPI_INT", "MPI_SHORT_INT"],
    ["MPI_LONG_DOUBLE", "MPI_INT", "MPI_LONG_DOUBLE_INT"],
    ["MPI_INTEGER", "MPI_INTEGER", "MPI_2INTEGER"],
    ["MPI_REAL", "MPI_REAL", "MPI_2REAL"],
    ["MPI_DOUBLE_PRECISION", "MPI_DOUBLE_PRECISION", "MPI_2DOUBLE_PRECISION"],
];

pub(super) fn named(name: &str) -> Option<&'static Predefined> {
    PREDEFINED.iter().find(|predefined| predefined.name == name)
}

/// The one type that these arguments ever give. It is like the type called `name`, and cannot be freed.
fn selected(mpi: &Mpi, combiner: i32, arguments: &[i32], name: &str) -> Result<TypeHandle> {
    let types = &mut mpi.objects().types;
    let key = (combiner, arguments.iter().map(|&argument| argument.into()).collect::<Vec<_>>());
    if let Some(&handle) = types.selected.get(&key) {
        return Ok(handle);
    }
    let element = named(name).expect("each kind is predefined");
    let mut recipe = Recipe::default();
    (recipe.combiner, recipe.integers) = key.clone();
    let handle = types.add(Type::new(element.datatype(), Some(element), recipe), true)?;
    types.selected.insert(key, handle);
    Ok(handle)
}

/// The real and the complex type of a kind.
fn floating(p: i32, r: i32) -> Result<(&'static str, &'static str)> {
    if p == UNDEFINED && r == UNDEFINED {
        return Err(Error::new(Class::Arg, "p and r are both MPI_UNDEFINED; give one at least"));
    }
    let &(most_digits, widest, ..) = REALS.last().expect("there are some");
    match REALS.iter().find(|&&(digits, range, ..)| p <= digits && r <= range) {
        Some(&(.., real, complex)) => Ok((real, complex)),
        None if p > most_digits => {
            Err(Error::argument(Class::Arg, "p", p, format_args!("{most_digits} or less")))
        }
        None => Err(Error::argument(Class::Arg, "r", r, format_args!("{widest} or less"))),
    }
}

/// `MPI_Type_create_f90_real`
pub fn type_create_f90_real(mpi: &Mpi, p: i32, r: i32) -> Result<TypeHandle> {
    selected(mpi, COMBINER_F90_REAL, &[p, r], floating(p, r)?.0)
}

/// `MPI_Type_create_f90_complex`
pub fn type_create_f90_complex(mpi: &Mpi, p: i32, r: i32) -> Result<TypeHandle> {
    selected(mpi, COMBINER_F90_COMPLEX, &[p, r], floating(p, r)?.1)
}

/// `MPI_Type_create_f90_integer`
pub fn type_create_f90_integer(mpi: &Mpi, r: i32) -> Result<TypeHandle> {
    let found = INTEGERS.iter().find(|&&(digits, _)| r <= digits);
    let (_, name) = found.ok_or_else(|| Error::argument(Class::Arg, "r", r, "38 or less"))?;
    selected(mpi, COMBINER_F90_INTEGER, &[r], name)
}

/// `MPI_Type_match_size`
pub fn type_match_size(_: &Mpi, typeclass: i32, size: i32) -> Result<TypeHandle> {
    let prefix = match typeclass {
        TYPECLASS_INTEGER => "MPI_INTEGER",
        TYPECLASS_REAL => "MPI_REAL",
        TYPECLASS_COMPLEX => "MPI_COMPLEX",
        _ => return Err(Error::argument(Class::Arg, "typeclass", typeclass, "an MPI_TYPECLASS_ constant")),
    };
    let missing = || Error::argument(Class::Arg, "size", size, "the size of a type of that class");
    Ok(named(&format!("{prefix}{size}")).ok_or_else(missing)?.handle)
}

/// `MPI_Type_get_value_index`. Only the named pairs can be reduced, so any other is the null handle.
pub fn type_get_value_index(mpi: &Mpi, value_type: TypeHandle, index_type: TypeHandle) -> Result<TypeHandle> {
    let types = &mpi.objects().types;
    types.get(value_type, "value_type").and(types.get(index_type, "index_type"))?;
    let wanted = [value_type.name(), index_type.name()];
    let pair = PAIRS.iter().find(|pair| pair[..2] == wanted).and_then(|pair| named(pair[2]));
    Ok(pair.map_or(TypeHandle::NULL, |pair| pair.handle))
}
