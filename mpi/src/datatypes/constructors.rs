//! The datatype constructors. `canele_datatype` checks their numbers and builds the layout; this
//! module finds the old types and remembers the arguments.

use canele_datatype::{Datatype, Distribution, Order, TypeError};

use super::{Recipe, Type};
use crate::constants::*;
use crate::{Class, Error, Handle, Mpi, Result, TypeHandle};

/// Builds a type from one old type.
fn derive(
    mpi: &Mpi,
    oldtype: TypeHandle,
    combiner: i32,
    integers: &[&[i64]],
    addresses: &[i64],
    build: impl FnOnce(&Datatype) -> Result<Datatype, TypeError>,
) -> Result<TypeHandle> {
    let old = mpi.objects().types.get(oldtype, "oldtype")?.clone();
    let (datatype, element) = (build(&old.datatype)?, old.element);
    let recipe =
        Recipe { combiner, integers: integers.concat(), addresses: addresses.into(), types: vec![old] };
    mpi.objects().types.add(Type::new(datatype, element, recipe), false)
}

fn widened(values: &[i32]) -> Vec<i64> {
    values.iter().map(|&value| value.into()).collect()
}

fn order_of(order: i32) -> Result<Order> {
    match order {
        ORDER_C => Ok(Order::C),
        ORDER_FORTRAN => Ok(Order::Fortran),
        _ => Err(Error::argument(Class::Arg, "order", order, "MPI_ORDER_C or MPI_ORDER_FORTRAN")),
    }
}

/// `MPI_Type_dup`
pub fn type_dup(mpi: &Mpi, oldtype: TypeHandle) -> Result<TypeHandle> {
    let newtype = derive(mpi, oldtype, COMBINER_DUP, &[], &[], |old| Ok(old.clone()))?;
    let types = &mut mpi.objects().types;
    types.entry_mut(newtype)?.committed = types.entry(oldtype, "oldtype")?.committed;
    Ok(newtype)
}

/// `MPI_Type_contiguous`
pub fn type_contiguous(mpi: &Mpi, count: i64, oldtype: TypeHandle) -> Result<TypeHandle> {
    derive(mpi, oldtype, COMBINER_CONTIGUOUS, &[&[count]], &[], |old| Datatype::contiguous(count, old))
}

/// `MPI_Type_vector`
pub fn type_vector(
    mpi: &Mpi,
    count: i64,
    length: i64,
    stride: i64,
    oldtype: TypeHandle,
) -> Result<TypeHandle> {
    derive(mpi, oldtype, COMBINER_VECTOR, &[&[count, length, stride]], &[], |old| {
        Datatype::vector(count, length, stride, old)
    })
}

/// `MPI_Type_create_hvector`
pub fn type_create_hvector(
    mpi: &Mpi,
    count: i64,
    length: i64,
    stride: i64,
    oldtype: TypeHandle,
) -> Result<TypeHandle> {
    derive(mpi, oldtype, COMBINER_HVECTOR, &[&[count, length]], &[stride], |old| {
        Datatype::hvector(count, length, stride, old)
    })
}

/// `MPI_Type_indexed`
pub fn type_indexed(mpi: &Mpi, lengths: &[i32], starts: &[i32], oldtype: TypeHandle) -> Result<TypeHandle> {
    let (lengths, starts) = (widened(lengths), widened(starts));
    derive(mpi, oldtype, COMBINER_INDEXED, &[&[lengths.len() as i64], &lengths, &starts], &[], |old| {
        Datatype::indexed(&lengths, &starts, old)
    })
}

/// `MPI_Type_create_hindexed`
pub fn type_create_hindexed(
    mpi: &Mpi,
    lengths: &[i32],
    offsets: &[i64],
    oldtype: TypeHandle,
) -> Result<TypeHandle> {
    let lengths = widened(lengths);
    derive(mpi, oldtype, COMBINER_HINDEXED, &[&[lengths.len() as i64], &lengths], offsets, |old| {
        Datatype::hindexed(&lengths, offsets, old)
    })
}

/// `MPI_Type_create_indexed_block`
pub fn type_create_indexed_block(
    mpi: &Mpi,
    length: i64,
    starts: &[i32],
    oldtype: TypeHandle,
) -> Result<TypeHandle> {
    let starts = widened(starts);
    derive(mpi, oldtype, COMBINER_INDEXED_BLOCK, &[&[starts.len() as i64, length], &starts], &[], |old| {
        Datatype::indexed_block(length, &starts, old)
    })
}

/// `MPI_Type_create_hindexed_block`
pub fn type_create_hindexed_block(
    mpi: &Mpi,
    length: i64,
    offsets: &[i64],
    oldtype: TypeHandle,
) -> Result<TypeHandle> {
    derive(mpi, oldtype, COMBINER_HINDEXED_BLOCK, &[&[offsets.len() as i64, length]], offsets, |old| {
        Datatype::hindexed_block(length, offsets, old)
    })
}

/// `MPI_Type_create_struct`
pub fn type_create_struct(
    mpi: &Mpi,
    lengths: &[i32],
    offsets: &[i64],
    handles: &[TypeHandle],
) -> Result<TypeHandle> {
    let mut types = Vec::with_capacity(handles.len());
    for (i, &handle) in handles.iter().enumerate() {
        let found = mpi.objects().types.get(handle, "").cloned();
        types.push(found.map_err(|_| handle.invalid(&format!("array_of_types[{i}]")))?);
    }
    let lengths = widened(lengths);
    let members: Vec<Datatype> = types.iter().map(|member| member.datatype.clone()).collect();
    let datatype = Datatype::structure(&lengths, offsets, &members)?;
    let element = types.first().and_then(|first| first.element).filter(|first| {
        types.iter().all(|member| member.element.is_some_and(|element| element.handle == first.handle))
    });
    let integers = [&[lengths.len() as i64], &*lengths].concat();
    let recipe = Recipe { combiner: COMBINER_STRUCT, integers, addresses: offsets.into(), types };
    mpi.objects().types.add(Type::new(datatype, element, recipe), false)
}

/// `MPI_Type_create_subarray`
pub fn type_create_subarray(
    mpi: &Mpi,
    sizes: &[i32],
    subsizes: &[i32],
    starts: &[i32],
    order: i32,
    oldtype: TypeHandle,
) -> Result<TypeHandle> {
    let [sizes, subsizes, starts] = [sizes, subsizes, starts].map(widened);
    let integers: &[&[i64]] = &[&[sizes.len() as i64], &sizes, &subsizes, &starts, &[order.into()]];
    let order = order_of(order)?;
    derive(mpi, oldtype, COMBINER_SUBARRAY, integers, &[], |old| {
        Datatype::subarray(&sizes, &subsizes, &starts, order, old)
    })
}

/// `MPI_Type_create_darray`
#[expect(clippy::too_many_arguments, reason = "they are the standard's")]
pub fn type_create_darray(
    mpi: &Mpi,
    size: i32,
    rank: i32,
    gsizes: &[i32],
    distribs: &[i32],
    dargs: &[i32],
    psizes: &[i32],
    order: i32,
    oldtype: TypeHandle,
) -> Result<TypeHandle> {
    let distribution = |(i, (&kind, &darg)): (usize, (&i32, &i32))| {
        let block = (darg != DISTRIBUTE_DFLT_DARG).then_some(darg.into());
        match kind {
            DISTRIBUTE_NONE => Ok(Distribution::None),
            DISTRIBUTE_BLOCK => Ok(Distribution::Block(block)),
            DISTRIBUTE_CYCLIC => Ok(Distribution::Cyclic(block)),
            _ => {
                let name = format_args!("array_of_distribs[{i}]");
                Err(Error::argument(Class::Arg, name, kind, "MPI_DISTRIBUTE_BLOCK, _CYCLIC or _NONE"))
            }
        }
    };
    let distributions =
        distribs.iter().zip(dargs).enumerate().map(distribution).collect::<Result<Vec<_>>>()?;
    let [gsizes, distribs, dargs, psizes] = [gsizes, distribs, dargs, psizes].map(widened);
    let (size, rank) = (size.into(), rank.into());
    let integers: &[&[i64]] =
        &[&[size, rank, gsizes.len() as i64], &gsizes, &distribs, &dargs, &psizes, &[order.into()]];
    let order = order_of(order)?;
    derive(mpi, oldtype, COMBINER_DARRAY, integers, &[], |old| {
        Datatype::darray(size, rank, &gsizes, &distributions, &psizes, order, old)
    })
}

/// `MPI_Type_create_resized`
pub fn type_create_resized(mpi: &Mpi, oldtype: TypeHandle, lb: i64, extent: i64) -> Result<TypeHandle> {
    derive(mpi, oldtype, COMBINER_RESIZED, &[], &[lb, extent], |old| Datatype::resized(old, lb, extent))
}
