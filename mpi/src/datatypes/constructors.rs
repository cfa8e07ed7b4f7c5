//! The datatype constructors. `canele_datatype` checks their numbers and builds the layout; this
//! module finds the old types and remembers the arguments.

use canele_datatype::{Datatype, Distribution, Order, TypeError};

use super::{Recipe, Type};
use crate::constants::*;
use crate::{Class, Error, Form, Handle, Mpi, Result, TypeHandle};

/// Builds a type from one old type.
fn derive(
    mpi: &Mpi,
    oldtype: TypeHandle,
    form: Form,
    combiner: i32,
    integers: &[&[i64]],
    addresses: &[i64],
    build: impl FnOnce(&Datatype) -> Result<Datatype, TypeError>,
) -> Result<TypeHandle> {
    let old = mpi.objects().types.get(oldtype, "oldtype")?.clone();
    let (datatype, element) = (build(&old.datatype)?, old.element);
    let (integers, is_large) = (integers.concat(), form == Form::Large);
    let recipe = Recipe { combiner, integers, addresses: addresses.into(), types: vec![old], is_large };
    mpi.objects().types.add(Type::new(datatype, element, recipe), false)
}

fn widened(values: &[impl Copy + Into<i64>]) -> Vec<i64> {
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
    // A trace knows a type's name by its layout.
    let copy = if mpi.runtime.is_traced() { Datatype::distinct } else { Datatype::clone };
    let newtype = derive(mpi, oldtype, Form::Classic, COMBINER_DUP, &[], &[], |old| Ok(copy(old)))?;
    let committed = mpi.objects().types.entry(oldtype, "oldtype")?.committed;
    mpi.objects().types.entry_mut(newtype)?.committed = committed;
    crate::attributes::copy_all(mpi, oldtype.into(), newtype.into())
        .inspect_err(|_| drop(mpi.objects().types.derived.remove(newtype)))?;
    Ok(newtype)
}

/// `MPI_Type_contiguous`
pub fn type_contiguous(mpi: &Mpi, count: i64, oldtype: TypeHandle, form: Form) -> Result<TypeHandle> {
    derive(mpi, oldtype, form, COMBINER_CONTIGUOUS, &[&[count]], &[], |old| Datatype::contiguous(count, old))
}

/// `MPI_Type_vector`
pub fn type_vector(
    mpi: &Mpi,
    count: i64,
    length: i64,
    stride: i64,
    oldtype: TypeHandle,
    form: Form,
) -> Result<TypeHandle> {
    derive(mpi, oldtype, form, COMBINER_VECTOR, &[&[count, length, stride]], &[], |old| {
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
    form: Form,
) -> Result<TypeHandle> {
    derive(mpi, oldtype, form, COMBINER_HVECTOR, &[&[count, length]], &[stride], |old| {
        Datatype::hvector(count, length, stride, old)
    })
}

/// `MPI_Type_indexed`
pub fn type_indexed(
    mpi: &Mpi,
    lengths: &[impl Copy + Into<i64>],
    starts: &[impl Copy + Into<i64>],
    oldtype: TypeHandle,
    form: Form,
) -> Result<TypeHandle> {
    let (lengths, starts) = (widened(lengths), widened(starts));
    derive(mpi, oldtype, form, COMBINER_INDEXED, &[&[lengths.len() as i64], &lengths, &starts], &[], |old| {
        Datatype::indexed(&lengths, &starts, old)
    })
}

/// `MPI_Type_create_hindexed`
pub fn type_create_hindexed(
    mpi: &Mpi,
    lengths: &[impl Copy + Into<i64>],
    offsets: &[i64],
    oldtype: TypeHandle,
    form: Form,
) -> Result<TypeHandle> {
    let lengths = widened(lengths);
    derive(mpi, oldtype, form, COMBINER_HINDEXED, &[&[lengths.len() as i64], &lengths], offsets, |old| {
        Datatype::hindexed(&lengths, offsets, old)
    })
}

/// `MPI_Type_create_indexed_block`
pub fn type_create_indexed_block(
    mpi: &Mpi,
    length: i64,
    starts: &[impl Copy + Into<i64>],
    oldtype: TypeHandle,
    form: Form,
) -> Result<TypeHandle> {
    let starts = widened(starts);
    derive(
        mpi,
        oldtype,
        form,
        COMBINER_INDEXED_BLOCK,
        &[&[starts.len() as i64, length], &starts],
        &[],
        |old| Datatype::indexed_block(length, &starts, old),
    )
}

/// `MPI_Type_create_hindexed_block`
pub fn type_create_hindexed_block(
    mpi: &Mpi,
    length: i64,
    offsets: &[i64],
    oldtype: TypeHandle,
    form: Form,
) -> Result<TypeHandle> {
    derive(mpi, oldtype, form, COMBINER_HINDEXED_BLOCK, &[&[offsets.len() as i64, length]], offsets, |old| {
        Datatype::hindexed_block(length, offsets, old)
    })
}

/// `MPI_Type_create_struct`
pub fn type_create_struct(
    mpi: &Mpi,
    lengths: &[impl Copy + Into<i64>],
    offsets: &[i64],
    handles: &[TypeHandle],
    form: Form,
) -> Result<TypeHandle> {
    let mut types = Vec::with_capacity(handles.len());
    for (i, &handle) in handles.iter().enumerate() {
        let found = mpi.objects().types.get(handle, "").cloned();
        types.push(found.map_err(|_| handle.invalid(&format!("array_of_types[{i}]")))?);
    }
    let lengths = widened(lengths);
    let members: Vec<Datatype> = types.iter().map(|member| member.datatype.clone()).collect();
    let datatype = Datatype::structure(&lengths, offsets, &members)?;
    let with_data =
        types.iter().zip(&lengths).filter(|&(member, &length)| length > 0 && member.datatype.size() > 0);
    let mut elements = with_data.map(|(member, _)| member.element);
    let first = elements.next().unwrap_or_else(|| types.first()?.element);
    let element =
        first.filter(|first| elements.all(|other| other.is_some_and(|other| other.handle == first.handle)));
    let integers = [&[lengths.len() as i64], &*lengths].concat();
    let recipe = Recipe {
        combiner: COMBINER_STRUCT,
        integers,
        addresses: offsets.into(),
        types,
        is_large: form == Form::Large,
    };
    mpi.objects().types.add(Type::new(datatype, element, recipe), false)
}

/// `MPI_Type_create_subarray`
pub fn type_create_subarray(
    mpi: &Mpi,
    sizes: &[impl Copy + Into<i64>],
    subsizes: &[impl Copy + Into<i64>],
    starts: &[impl Copy + Into<i64>],
    order: i32,
    oldtype: TypeHandle,
    form: Form,
) -> Result<TypeHandle> {
    let (sizes, subsizes, starts) = (widened(sizes), widened(subsizes), widened(starts));
    let integers: &[&[i64]] = &[&[sizes.len() as i64], &sizes, &subsizes, &starts, &[order.into()]];
    let order = order_of(order)?;
    derive(mpi, oldtype, form, COMBINER_SUBARRAY, integers, &[], |old| {
        Datatype::subarray(&sizes, &subsizes, &starts, order, old)
    })
}

/// `MPI_Type_create_darray`
#[expect(clippy::too_many_arguments, reason = "they are the standard's")]
pub fn type_create_darray(
    mpi: &Mpi,
    size: i32,
    rank: i32,
    gsizes: &[impl Copy + Into<i64>],
    distribs: &[i32],
    dargs: &[i32],
    psizes: &[i32],
    order: i32,
    oldtype: TypeHandle,
    form: Form,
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
    let (gsizes, [distribs, dargs, psizes]) = (widened(gsizes), [distribs, dargs, psizes].map(widened));
    let (size, rank) = (size.into(), rank.into());
    let integers: &[&[i64]] =
        &[&[size, rank, gsizes.len() as i64], &gsizes, &distribs, &dargs, &psizes, &[order.into()]];
    let order = order_of(order)?;
    derive(mpi, oldtype, form, COMBINER_DARRAY, integers, &[], |old| {
        Datatype::darray(size, rank, &gsizes, &distributions, &psizes, order, old)
    })
}

/// `MPI_Type_create_resized`
pub fn type_create_resized(
    mpi: &Mpi,
    oldtype: TypeHandle,
    lb: i64,
    extent: i64,
    form: Form,
) -> Result<TypeHandle> {
    derive(mpi, oldtype, form, COMBINER_RESIZED, &[], &[lb, extent], |old| Datatype::resized(old, lb, extent))
}
