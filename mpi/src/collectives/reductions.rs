//! Reductions and their operations.

use std::sync::Arc;

use canele::raw::Buffer;
use canele::raw::collective::{self, Operation, Operator};

use super::{check_apart, check_root, unless_in_place};
use crate::arguments::Checked;
use crate::datatypes::PREDEFINED;
use crate::{Class, CommHandle, Data, Error, Handle, Mpi, OpHandle, Result, TypeHandle};

/// A program's own operation. Given `from`, `into`, a count and their type, it computes
/// `into = from ⊕ into` in host memory.
pub type Combine = Arc<dyn Fn(*const u8, *mut u8, i32, TypeHandle) + Send + Sync>;

/// What `MPI_Op_create` makes.
#[derive(Clone)]
pub(crate) struct UserOp {
    combine: Combine,
    commutative: bool,
}

#[inline]
fn predefined(op: OpHandle) -> Option<Operation> {
    Some(match op {
        OpHandle::MAX => Operation::Max,
        OpHandle::MIN => Operation::Min,
        OpHandle::SUM => Operation::Sum,
        OpHandle::PROD => Operation::Product,
        OpHandle::LAND => Operation::LogicalAnd,
        OpHandle::BAND => Operation::BitAnd,
        OpHandle::LOR => Operation::LogicalOr,
        OpHandle::BOR => Operation::BitOr,
        OpHandle::LXOR => Operation::LogicalXor,
        OpHandle::BXOR => Operation::BitXor,
        OpHandle::MINLOC => Operation::MinLocation,
        OpHandle::MAXLOC => Operation::MaxLocation,
        _ => return None,
    })
}

fn user_op(mpi: &Mpi, op: OpHandle) -> Result<UserOp> {
    mpi.objects().ops.get(op).cloned().ok_or_else(|| op.invalid("op"))
}

/// Runs `reduce` with the operator that `op` is on the type of `data`, which was passed as `datatype`.
#[inline(always)]
fn with_operator(
    mpi: &Mpi,
    op: OpHandle,
    data: &Checked,
    datatype: TypeHandle,
    reduce: impl FnOnce(&Operator) -> canele_base::Result<()>,
) -> Result<()> {
    let (user, combine);
    let operator = if let Some(operation) = predefined(op) {
        let scalar = data.definition.element.and_then(|element| element.operand);
        scalar
            .and_then(|scalar| Operator::predefined(operation, scalar))
            .ok_or_else(|| unsuited(op, datatype))?
    } else {
        user = user_op(mpi, op)?;
        combine = |from, into, count| (user.combine)(from, into, count as i32, datatype);
        Operator::user(&combine, user.commutative)
    };
    Ok(reduce(&operator)?)
}

#[cold]
#[inline(never)]
fn unsuited(op: OpHandle, datatype: TypeHandle) -> Error {
    let (op, datatype) = (op.describe(), datatype.name());
    Error::new(
        Class::Op,
        format!("op is {op}, which is not defined on the datatype {datatype}; see MPI_Op_create"),
    )
}

/// `MPI_Reduce`
pub fn reduce(mpi: &Mpi, send: Data, receive: Data, op: OpHandle, root: i32, comm: CommHandle) -> Result<()> {
    mpi.with_team(comm, |team| {
        let root = check_root(team, root)?;
        if root != team.index() {
            let input = send.check(mpi)?;
            return with_operator(mpi, op, &input, send.datatype, |operator| {
                team.reduce(&mpi.runtime, Some(input.buffer()), None, operator, root)
            });
        }
        let (input, output) = (unless_in_place(mpi, &send, true)?, receive.check(mpi)?);
        check_apart(input.as_ref(), &output)?;
        with_operator(mpi, op, &output, send.datatype, |operator| {
            team.reduce(
                &mpi.runtime,
                input.as_ref().map(Checked::buffer),
                Some(output.buffer()),
                operator,
                root,
            )
        })
    })
}

/// The input, output and operator of a predefined reduction whose arguments are plainly good.
#[inline(always)]
fn plain(
    send: Data,
    receive: Data,
    op: OpHandle,
) -> Option<(Option<Buffer<'static>>, Buffer<'static>, Operator<'static>)> {
    let output = receive.plain().filter(|_| send.address != receive.address)?;
    let input = if send.is_in_place() { None } else { Some(send.plain()?) };
    let scalar = PREDEFINED[receive.datatype.position()?].operand?;
    Some((input, output, Operator::predefined(predefined(op)?, scalar)?))
}

/// `MPI_Allreduce`
#[inline]
pub fn allreduce(mpi: &Mpi, send: Data, receive: Data, op: OpHandle, comm: CommHandle) -> Result<()> {
    let Some((input, output, operator)) = plain(send, receive, op) else {
        return check_and_allreduce(mpi, send, receive, op, comm);
    };
    mpi.with_team(
        comm,
        #[inline(always)]
        |team| Ok(team.allreduce(&mpi.runtime, input, output, &operator)?),
    )
}

#[inline(never)]
fn check_and_allreduce(mpi: &Mpi, send: Data, receive: Data, op: OpHandle, comm: CommHandle) -> Result<()> {
    mpi.with_team(comm, |team| {
        let (input, output) = (unless_in_place(mpi, &send, true)?, receive.check(mpi)?);
        check_apart(input.as_ref(), &output)?;
        with_operator(mpi, op, &output, send.datatype, |operator| {
            team.allreduce(&mpi.runtime, input.as_ref().map(Checked::buffer), output.buffer(), operator)
        })
    })
}

/// `MPI_Reduce_local`
pub fn reduce_local(mpi: &Mpi, from: Data, into: Data, op: OpHandle) -> Result<()> {
    let (input, output) = (from.check(mpi)?, into.check(mpi)?);
    if input.begins_with(&output) {
        return Err(Error::new(
            Class::Buffer,
            "inbuf and inoutbuf are the same memory, but must not overlap",
        ));
    }
    with_operator(mpi, op, &output, from.datatype, |operator| {
        collective::reduce_local(&mpi.runtime, input.buffer(), output.buffer(), operator)
    })
}

/// `MPI_Op_create`
pub fn op_create(mpi: &Mpi, combine: Combine, commutative: bool) -> Result<OpHandle> {
    mpi.objects().ops.insert(UserOp { combine, commutative })
}

/// `MPI_Op_commutative`
pub fn op_commutative(mpi: &Mpi, op: OpHandle) -> Result<bool> {
    match op {
        OpHandle::REPLACE | OpHandle::NO_OP => Ok(false),
        _ => Ok(predefined(op).is_some() || user_op(mpi, op)?.commutative),
    }
}

/// `MPI_Op_free`
pub fn op_free(mpi: &Mpi, op: &mut OpHandle) -> Result<()> {
    mpi.objects().ops.remove(*op).ok_or_else(|| op.invalid("op"))?;
    *op = OpHandle::NULL;
    Ok(())
}
