//! The standard's integer constants, with the values of MPICH's ABI. `mpi.h` is written from [`ALL`].

macro_rules! constants {
    ($($name:ident = $value:expr,)*) => {
        $(#[doc = concat!("`MPI_", stringify!($name), "`")] pub const $name: i32 = $value;)*

        /// Each constant's name in C, and its value.
        pub const ALL: &[(&str, i32)] = &[$((concat!("MPI_", stringify!($name)), $name),)*];
    };
}

constants! {
    VERSION = 3,
    SUBVERSION = 1,
    SUCCESS = 0,
    ERR_LASTCODE = 0x3fff_ffff,

    PROC_NULL = -1,
    ANY_SOURCE = -2,
    ROOT = -3,
    ANY_TAG = -1,
    UNDEFINED = -32766,
    BSEND_OVERHEAD = 96,

    MAX_PROCESSOR_NAME = 128,
    MAX_LIBRARY_VERSION_STRING = 8192,
    MAX_ERROR_STRING = 512,
    MAX_OBJECT_NAME = 128,

    THREAD_SINGLE = 0,
    THREAD_FUNNELED = 1,
    THREAD_SERIALIZED = 2,
    THREAD_MULTIPLE = 3,

    KEYVAL_INVALID = 0x2400_0000,
    TAG_UB = 0x6440_0001,
    HOST = 0x6440_0003,
    IO = 0x6440_0005,
    WTIME_IS_GLOBAL = 0x6440_0007,
    UNIVERSE_SIZE = 0x6440_0009,
    LASTUSEDCODE = 0x6440_000b,
    APPNUM = 0x6440_000d,

    IDENT = 0,
    CONGRUENT = 1,
    SIMILAR = 2,
    UNEQUAL = 3,
    COMM_TYPE_SHARED = 1,

    GRAPH = 1,
    CART = 2,
    DIST_GRAPH = 3,

    COMBINER_NAMED = 1,
    COMBINER_DUP = 2,
    COMBINER_CONTIGUOUS = 3,
    COMBINER_VECTOR = 4,
    COMBINER_HVECTOR = 6,
    COMBINER_INDEXED = 7,
    COMBINER_HINDEXED = 9,
    COMBINER_INDEXED_BLOCK = 10,
    COMBINER_STRUCT = 12,
    COMBINER_SUBARRAY = 13,
    COMBINER_DARRAY = 14,
    COMBINER_F90_REAL = 15,
    COMBINER_F90_COMPLEX = 16,
    COMBINER_F90_INTEGER = 17,
    COMBINER_RESIZED = 18,
    COMBINER_HINDEXED_BLOCK = 19,
    COMBINER_VALUE_INDEX = 20,

    TYPECLASS_REAL = 1,
    TYPECLASS_INTEGER = 2,
    TYPECLASS_COMPLEX = 3,

    ORDER_C = 56,
    ORDER_FORTRAN = 57,
    DISTRIBUTE_BLOCK = 121,
    DISTRIBUTE_CYCLIC = 122,
    DISTRIBUTE_NONE = 123,
    DISTRIBUTE_DFLT_DARG = -49767,
}
