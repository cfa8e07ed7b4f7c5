//! The procedures that the standard defines for a program to pass, and those that MPICH's modules have.

use crate::SUCCESS;

/// An argument that is not looked at.
type Unused = *const u8;

/// `MPI_COMM_DUP_FN`. The two values may be one variable.
#[unsafe(no_mangle)]
unsafe extern "C" fn mpi_comm_dup_fn_(
    _: Unused,
    _: Unused,
    _: Unused,
    from: *const i64,
    to: *mut i64,
    flag: &mut i32,
    ierror: &mut i32,
) {
    // SAFETY: the crate's condition.
    unsafe { to.write(from.read()) };
    (*flag, *ierror) = (1, SUCCESS);
}

/// `MPI_DUP_FN`, whose values are default integers.
#[unsafe(no_mangle)]
unsafe extern "C" fn mpi_dup_fn_(
    _: Unused,
    _: Unused,
    _: Unused,
    from: *const i32,
    to: *mut i32,
    flag: &mut i32,
    ierror: &mut i32,
) {
    // SAFETY: the crate's condition.
    unsafe { to.write(from.read()) };
    (*flag, *ierror) = (1, SUCCESS);
}

#[unsafe(no_mangle)]
extern "C" fn mpi_null_copy_fn_(
    _: Unused,
    _: Unused,
    _: Unused,
    _: Unused,
    _: Unused,
    flag: &mut i32,
    ierror: &mut i32,
) {
    (*flag, *ierror) = (0, SUCCESS);
}

#[unsafe(no_mangle)]
extern "C" fn mpi_null_delete_fn_(_: Unused, _: Unused, _: Unused, _: Unused, ierror: &mut i32) {
    *ierror = SUCCESS;
}

/// `MPI_CONVERSION_FN_NULL`, which is known by its address and never called.
#[unsafe(no_mangle)]
extern "C" fn pmpi_conversion_fn_null_() {}

aliases!(mpi_comm_dup_fn_: mpi_type_dup_fn_, mpi_win_dup_fn_);
aliases!(mpi_null_copy_fn_: mpi_comm_null_copy_fn_, mpi_type_null_copy_fn_, mpi_win_null_copy_fn_);
aliases!(mpi_null_delete_fn_: mpi_comm_null_delete_fn_, mpi_type_null_delete_fn_, mpi_win_null_delete_fn_);
aliases!(mpi_comm_dup_fn_:
    __mpi_f08_callbacks_MOD_mpi_comm_dup_fn,
    __mpi_f08_callbacks_MOD_mpi_type_dup_fn,
    __mpi_f08_callbacks_MOD_mpi_win_dup_fn,
);
aliases!(mpi_null_copy_fn_:
    __mpi_f08_callbacks_MOD_mpi_comm_null_copy_fn,
    __mpi_f08_callbacks_MOD_mpi_type_null_copy_fn,
    __mpi_f08_callbacks_MOD_mpi_win_null_copy_fn,
);
aliases!(mpi_null_delete_fn_:
    __mpi_f08_callbacks_MOD_mpi_comm_null_delete_fn,
    __mpi_f08_callbacks_MOD_mpi_type_null_delete_fn,
    __mpi_f08_callbacks_MOD_mpi_win_null_delete_fn,
);

/// In a program that is not position-independent, each name has an address of its own.
macro_rules! no_conversions {
    ($($name:ident),*) => {
        aliases!(pmpi_conversion_fn_null_: $($name),*);

        pub fn is_no_conversion(procedure: *mut u8) -> bool {
            unsafe extern "C" {
                $(fn $name();)*
            }
            [$($name as *mut u8),*].contains(&procedure)
        }
    };
}

no_conversions!(
    mpi_conversion_fn_null_,
    mpi_conversion_fn_null_c_,
    __mpi_f08_callbacks_MOD_mpi_conversion_fn_null,
    __mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c
);
