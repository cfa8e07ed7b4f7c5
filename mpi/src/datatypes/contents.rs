//! What a datatype was made from.

use super::{Recipe, Types};
use crate::constants::*;
use crate::{Class, Error, Handle, Mpi, Result, TypeHandle};

/// A constructor's numbers, in the arrays that the standard puts them in.
struct Numbers {
    integers: Vec<i64>,
    addresses: Vec<i64>,
    large_counts: Vec<i64>,
}

impl Recipe {
    /// A `_c` constructor has its counts and addresses apart, in their order.
    fn numbers(&self) -> Numbers {
        let (mut integers, mut addresses) = (self.integers.clone(), self.addresses.clone());
        let counts = match self.combiner {
            _ if !self.is_large => return Numbers { integers, addresses, large_counts: Vec::new() },
            COMBINER_SUBARRAY => 1..integers.len() - 1,
            COMBINER_DARRAY => 3..3 + integers[2] as usize,
            _ => 0..integers.len(),
        };
        let large_counts = integers.drain(counts).chain(addresses.drain(..)).collect();
        Numbers { integers, addresses, large_counts }
    }
}

/// Refuses a type that only a `_c` call can describe.
fn require_classic(types: &Types, datatype: TypeHandle) -> Result<()> {
    if types.get(datatype, "datatype")?.recipe.is_large {
        let message =
            format!("datatype {} is from a _c constructor; use this call's _c form", datatype.describe());
        return Err(Error::new(Class::Type, message));
    }
    Ok(())
}

/// `MPI_Type_get_envelope`
pub fn type_get_envelope(mpi: &Mpi, datatype: TypeHandle) -> Result<(i64, i64, i64, i32)> {
    require_classic(&mpi.objects().types, datatype)?;
    let (integers, addresses, _, datatypes, combiner) = type_get_envelope_c(mpi, datatype)?;
    Ok((integers, addresses, datatypes, combiner))
}

/// `MPI_Type_get_envelope_c`
pub fn type_get_envelope_c(mpi: &Mpi, datatype: TypeHandle) -> Result<(i64, i64, i64, i64, i32)> {
    let objects = mpi.objects();
    let recipe = &objects.types.get(datatype, "datatype")?.recipe;
    let Numbers { integers, addresses, large_counts } = recipe.numbers();
    let [integers, addresses, large_counts] =
        [integers, addresses, large_counts].map(|list| list.len() as i64);
    Ok((integers, addresses, large_counts, recipe.types.len() as i64, recipe.combiner))
}

/// `MPI_Type_get_contents`
pub fn type_get_contents(
    mpi: &Mpi,
    datatype: TypeHandle,
    integers: &mut [i32],
    addresses: &mut [i64],
    datatypes: &mut [TypeHandle],
) -> Result<()> {
    require_classic(&mpi.objects().types, datatype)?;
    type_get_contents_c(mpi, datatype, integers, addresses, &mut [], datatypes)
}

/// `MPI_Type_get_contents_c`
pub fn type_get_contents_c(
    mpi: &Mpi,
    datatype: TypeHandle,
    integers: &mut [i32],
    addresses: &mut [i64],
    large_counts: &mut [i64],
    datatypes: &mut [TypeHandle],
) -> Result<()> {
    let types = &mut mpi.objects().types;
    let definition = types.get(datatype, "datatype")?.clone();
    let (recipe, numbers) = (&definition.recipe, definition.recipe.numbers());
    if recipe.combiner == COMBINER_NAMED {
        let message = format!("datatype is {}, which is predefined and has no contents", datatype.name());
        return Err(Error::new(Class::Type, message));
    }
    for (name, room, needed) in [
        ("max_integers", integers.len(), numbers.integers.len()),
        ("max_addresses", addresses.len(), numbers.addresses.len()),
        ("max_large_counts", large_counts.len(), numbers.large_counts.len()),
        ("max_datatypes", datatypes.len(), recipe.types.len()),
    ] {
        if room < needed {
            return Err(Error::argument(Class::Arg, name, room as i64, format_args!("{needed} or more")));
        }
    }
    // Each integer came from an `int`.
    integers.iter_mut().zip(numbers.integers).for_each(|(to, from)| *to = from as i32);
    addresses[..numbers.addresses.len()].copy_from_slice(&numbers.addresses);
    large_counts[..numbers.large_counts.len()].copy_from_slice(&numbers.large_counts);
    for (handle, inner) in datatypes.iter_mut().zip(&recipe.types) {
        *handle = types.handle_of(inner)?;
    }
    Ok(())
}
