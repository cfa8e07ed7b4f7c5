//! The calls that MPI 3.0 removed. MPICH's ABI keeps them, and old programs still use them.

pub use crate::datatypes::constructors::{
    type_create_hindexed as type_hindexed, type_create_hvector as type_hvector,
    type_create_struct as type_struct,
};
pub use crate::datatypes::get_address as address;
use crate::datatypes::type_get_extent;
pub use crate::errors::handlers::{
    comm_create_errhandler as errhandler_create, comm_get_errhandler as errhandler_get,
    comm_set_errhandler as errhandler_set,
};
use crate::{Mpi, Result, TypeHandle};

/// `MPI_Type_extent`
pub fn type_extent(mpi: &Mpi, datatype: TypeHandle) -> Result<i64> {
    type_get_extent(mpi, datatype).map(|(_, extent)| extent)
}

/// `MPI_Type_lb`
pub fn type_lb(mpi: &Mpi, datatype: TypeHandle) -> Result<i64> {
    type_get_extent(mpi, datatype).map(|(lb, _)| lb)
}

/// `MPI_Type_ub`. The sum fits, or the type would have been refused.
pub fn type_ub(mpi: &Mpi, datatype: TypeHandle) -> Result<i64> {
    type_get_extent(mpi, datatype).map(|(lb, extent)| lb + extent)
}
