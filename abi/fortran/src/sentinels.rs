//! The variables whose addresses stand for `MPI_IN_PLACE` and its kin.
//!
//! A program has its own copy of each common block, and the loader chooses one for all. So every address here comes
//! from the loader, and the library must not be linked with `-Bsymbolic`.

use std::ptr;

/// Defines variables, each under every name that a compiler may give it.
macro_rules! variables {
    ($($($name:ident)|+: $bytes:literal,)*) => {
        // A compiler may align its own copy to 32 bytes, and linkers warn if the library's differs.
        std::arch::global_asm!(
            ".pushsection .bss",
            $($(
                concat!(".balign 32; .globl ", stringify!($name), "; .type ", stringify!($name), ", %object"),
                concat!(".size ", stringify!($name), ", ", $bytes, "; ", stringify!($name), ": .zero ", $bytes),
            )+)*
            ".popsection",
        );
        unsafe extern "C" {
            $($(safe static $name: [u8; $bytes];)+)*
        }
    };
}

variables! {
    // MPI_BOTTOM, MPI_IN_PLACE and MPI_STATUS_IGNORE
    mpipriv1_ | mpipriv1 | MPIPRIV1: 28,
    // MPI_STATUSES_IGNORE and MPI_ERRCODES_IGNORE
    mpipriv2_ | mpipriv2 | MPIPRIV2: 24,
    // MPI_ARGVS_NULL and MPI_ARGV_NULL
    mpiprivc_ | mpiprivc | MPIPRIVC: 2,
    // MPI_UNWEIGHTED
    mpifcmb5_ | mpifcmb5 | MPIFCMB5: 4,
    // MPI_WEIGHTS_EMPTY
    mpifcmb9_ | mpifcmb9 | MPIFCMB9: 4,
    // MPI_BUFFER_AUTOMATIC
    mpifcmba_ | mpifcmba | MPIFCMBA: 4,
    MPIR_F08_MPI_BOTTOM: 4,
    MPIR_F08_MPI_IN_PLACE: 4,
    MPIR_F08_MPI_STATUS_IGNORE_OBJ: 20,
    MPIR_F08_MPI_STATUSES_IGNORE_OBJ: 20,
    __mpi_f08_link_constants_MOD_mpi_argv_null: 1,
    __mpi_f08_link_constants_MOD_mpi_argvs_null: 1,
    __mpi_f08_link_constants_MOD_mpi_buffer_automatic: 4,
    __mpi_f08_link_constants_MOD_mpi_errcodes_ignore: 4,
    __mpi_f08_link_constants_MOD_mpi_unweighted: 4,
    __mpi_f08_link_constants_MOD_mpi_weights_empty: 4,
}

unsafe extern "C" {
    safe static MPI_UNWEIGHTED: usize;
    safe static MPI_WEIGHTS_EMPTY: usize;
    static mut MPI_F_STATUS_IGNORE: *const u8;
    static mut MPI_F_STATUSES_IGNORE: *const u8;
    static mut MPI_F08_STATUS_IGNORE: *const u8;
    static mut MPI_F08_STATUSES_IGNORE: *const u8;
}

/// A constant's addresses: in `mpi_f08`, and at an offset in a common block.
macro_rules! places {
    ($variable:ident, $offset:literal in $($block:ident)|+) => {
        [(&raw const $variable).cast(), $((&raw const $block).cast::<u8>().wrapping_add($offset)),+]
    };
}

type Places = [*const u8; 4];

/// C's value for the first constant that `address` is, or else the address itself.
#[inline(always)]
fn translate<T, const N: usize>(address: *mut T, constants: [(Places, usize); N]) -> *mut T {
    let found =
        constants.into_iter().find(|(places, _)| places.iter().any(|place| place.addr() == address.addr()));
    found.map_or(address, |(_, value)| ptr::without_provenance_mut(value))
}

#[inline]
pub fn buffer_at(address: *mut u8) -> *mut u8 {
    let constants = [
        (places!(MPIR_F08_MPI_BOTTOM, 0 in mpipriv1_ | mpipriv1 | MPIPRIV1), 0),
        (places!(MPIR_F08_MPI_IN_PLACE, 4 in mpipriv1_ | mpipriv1 | MPIPRIV1), usize::MAX),
    ];
    translate(address, constants)
}

/// `MPI_BUFFER_AUTOMATIC`, and its value in C.
fn automatic() -> (Places, usize) {
    let places =
        places!(__mpi_f08_link_constants_MOD_mpi_buffer_automatic, 0 in mpifcmba_ | mpifcmba | MPIFCMBA);
    (places, usize::MAX - 1)
}

/// A buffer that is to be attached.
pub fn pool_at(address: *mut u8) -> *mut u8 {
    translate(buffer_at(address), [automatic()])
}

/// The address that `mpi_f08` gives for a buffer that has been detached.
pub fn detached(address: i64) -> i64 {
    let ([in_f08, ..], in_c) = automatic();
    if address as usize == in_c { in_f08.addr() as i64 } else { address }
}

/// Those of `MPI_STATUS_IGNORE` and `MPI_STATUSES_IGNORE`.
#[inline(always)]
fn ignored_statuses() -> [Places; 2] {
    [
        places!(MPIR_F08_MPI_STATUS_IGNORE_OBJ, 8 in mpipriv1_ | mpipriv1 | MPIPRIV1),
        places!(MPIR_F08_MPI_STATUSES_IGNORE_OBJ, 0 in mpipriv2_ | mpipriv2 | MPIPRIV2),
    ]
}

#[inline]
pub fn statuses_at(address: *mut i32) -> *mut i32 {
    translate(address, ignored_statuses().map(|places| (places, 1)))
}

pub fn weights_at(address: *mut i32) -> *mut i32 {
    let unweighted =
        places!(__mpi_f08_link_constants_MOD_mpi_unweighted, 0 in mpifcmb5_ | mpifcmb5 | MPIFCMB5);
    let empty = places!(__mpi_f08_link_constants_MOD_mpi_weights_empty, 0 in mpifcmb9_ | mpifcmb9 | MPIFCMB9);
    translate(address, [(unweighted, MPI_UNWEIGHTED), (empty, MPI_WEIGHTS_EMPTY)])
}

pub fn error_codes_at(address: *mut i32) -> *mut i32 {
    let ignored =
        places!(__mpi_f08_link_constants_MOD_mpi_errcodes_ignore, 20 in mpipriv2_ | mpipriv2 | MPIPRIV2);
    translate(address, [(ignored, 0)])
}

/// Whether it is `MPI_ARGV_NULL` or `MPI_ARGVS_NULL`.
pub fn is_no_arguments(address: *mut u8) -> bool {
    let all = places!(__mpi_f08_link_constants_MOD_mpi_argvs_null, 0 in mpiprivc_ | mpiprivc | MPIPRIVC);
    let one = places!(__mpi_f08_link_constants_MOD_mpi_argv_null, 1 in mpiprivc_ | mpiprivc | MPIPRIVC);
    translate(address, [(all, 0), (one, 0)]).is_null()
}

/// Tells C code where Fortran's ignored statuses are. `link` has the loader call it.
#[unsafe(no_mangle)]
extern "C" fn canele_fortran_load() {
    let [[one_f08, one, ..], [all_f08, all, ..]] = ignored_statuses();
    // SAFETY: nothing compares them with an argument of Fortran's before this library is loaded.
    unsafe {
        (MPI_F_STATUS_IGNORE, MPI_F08_STATUS_IGNORE) = (one, one_f08);
        (MPI_F_STATUSES_IGNORE, MPI_F08_STATUSES_IGNORE) = (all, all_f08);
    }
}
