//! The operations of reductions and of one-sided updates.

use std::array;
use std::sync::{Arc, LazyLock};

use canele::raw::collective::{Operation, Operator, Scalar};

use crate::datatypes::{PREDEFINED, Predefined, Type};
use crate::{Class, Error, Handle, Mpi, OpHandle, Result, TypeHandle};

/// A program's own operation. Given `from`, `into`, a count that fits an `int`, and their type, it computes
/// `into = from ⊕ into` in host memory.
pub type Combine = Arc<dyn Fn(*const u8, *mut u8, i32, TypeHandle) + Send + Sync>;

/// What `MPI_Op_create` makes.
#[derive(Clone)]
pub(crate) struct UserOp {
    combine: Combine,
    commutative: bool,
}

/// An operation on one datatype. It keeps both, even if the program frees them.
#[derive(Clone)]
pub struct CheckedOp(Kind);

#[derive(Clone)]
enum Kind {
    Predefined(Operation, Scalar),
    User(UserOp, TypeHandle, Arc<Type>),
}

/// What a one-sided update does with packed elements in host memory.
#[derive(Clone, Copy)]
pub struct Update(fn(&[u8], &mut [u8]));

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

impl CheckedOp {
    /// Checks `op` for data of the type `definition`, which was passed as `datatype`.
    pub(super) fn new(mpi: &Mpi, op: OpHandle, definition: &Arc<Type>, datatype: TypeHandle) -> Result<Self> {
        if predefined(op).is_none() {
            return Ok(Self(Kind::User(user_op(mpi, op)?, datatype, definition.clone())));
        }
        let found = definition.element.and_then(|element| Self::predefined(op, element));
        found.map(|(checked, _)| checked).ok_or_else(|| unsuited(op, &datatype.name(), "; see MPI_Op_create"))
    }

    /// A predefined operation and its operator, if it is defined on such elements.
    #[inline(always)]
    pub(crate) fn predefined(op: OpHandle, element: &Predefined) -> Option<(Self, Operator<'static>)> {
        let (operation, scalar) = (predefined(op)?, element.operand?);
        Some((Self(Kind::Predefined(operation, scalar)), Operator::predefined(operation, scalar)?))
    }

    /// Lets `run` use it as an operator.
    pub(super) fn with_operator<T>(&self, mpi: &Mpi, run: impl FnOnce(&Operator) -> T) -> T {
        let combine;
        run(&match &self.0 {
            Kind::Predefined(operation, scalar) => {
                Operator::predefined(*operation, *scalar).expect("it was checked")
            }
            Kind::User(user, datatype, definition) => {
                combine = |from, into, count| {
                    mpi.with_live_type(*datatype, definition, |live| {
                        (user.combine)(from, into, count as i32, live)
                    });
                };
                Operator::user(&combine, definition.datatype.layout(), user.commutative)
            }
        })
    }
}

impl Update {
    /// `op` must be `MPI_REPLACE`, or a predefined reduction of such elements.
    pub fn new(op: OpHandle, element: &Predefined) -> Result<Self> {
        Self::find(op, element).ok_or_else(|| match predefined(op) {
            Some(_) => unsuited(op, element.name, ""),
            None => {
                Error::new(Class::Op, format!("op is {}, but must be a predefined operation", op.describe()))
            }
        })
    }

    /// The same by one look at a table, if `datatype` is predefined and has no gaps.
    #[inline(always)]
    pub(crate) fn of_gapless(op: OpHandle, datatype: TypeHandle) -> Option<Self> {
        /// The handles from `MPI_MAX` to `MPI_REPLACE` follow one another.
        const FIRST: u32 = OpHandle::MAX.0;
        const OPS: usize = (OpHandle::REPLACE.0 - FIRST + 1) as usize;
        static TABLE: LazyLock<[[Option<Update>; OPS]; TypeHandle::GAPLESS]> = LazyLock::new(|| {
            let mut table = [[None; OPS]; TypeHandle::GAPLESS];
            for element in PREDEFINED {
                if let Some(index) = element.handle.gapless_index() {
                    table[index] = array::from_fn(|op| Update::find(OpHandle(FIRST + op as u32), element));
                }
            }
            table
        });
        *TABLE[datatype.gapless_index()?].get(op.0.wrapping_sub(FIRST) as usize)?
    }

    fn find(op: OpHandle, element: &Predefined) -> Option<Self> {
        match op {
            OpHandle::REPLACE => Some(Self(|from, into| into.copy_from_slice(from))),
            _ => Operator::kernel(predefined(op)?, element.operand?).map(Self),
        }
    }

    /// `into = from ⊕ into`, at any alignment. Both are as long.
    #[inline]
    pub fn apply(self, from: &[u8], into: &mut [u8]) {
        self.0(from, into);
    }
}

#[cold]
#[inline(never)]
fn unsuited(op: OpHandle, datatype: &str, cure: &str) -> Error {
    let op = op.describe();
    Error::new(Class::Op, format!("op is {op}, which is not defined on the datatype {datatype}{cure}"))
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
