//! Writes `mpif.h` and the sources of the modules: the templates, filled in with the library's own constants.
//!
//! Also `mpich.c`, which gives `libmpifort` what gfortran would make of MPICH's modules, for programs that were
//! built with those. Ours have the same names, so gfortran's programs link with that library alone too.

use std::path::PathBuf;
use std::{env, fs, io};

use canele_mpi::attributes::fortran::PREDEFINED_KEYS;
use canele_mpi::datatypes::PREDEFINED;
use canele_mpi::environment::gpus;
use canele_mpi::{
    Class, CommHandle, FileHandle, GroupHandle, Handle, HandlerHandle, InfoHandle, MessageHandle, OpHandle,
    RequestHandle, SessionHandle, StreamHandle, TypeHandle, WinHandle, constants,
};

macro_rules! template {
    ($name:literal) => {
        ($name, include_str!(concat!("../../templates/", $name)))
    };
}

macro_rules! generated {
    ($name:literal) => {
        include_str!(concat!(env!("OUT_DIR"), "/", $name)).to_string()
    };
}

const TEMPLATES: [(&str, &str); 7] = [
    template!("mpif.h"),
    template!("mpi.F90"),
    template!("mpi_f08.F90"),
    template!("mpi_f08_types.F90"),
    template!("mpi_f08_link_constants.F90"),
    template!("mpi_f08_compile_constants.F90"),
    template!("mpich.c"),
];

/// A kind of handle, with its predefined values.
struct Handles {
    of: &'static str,
    named: Vec<(&'static str, i32)>,
}

fn main() -> io::Result<()> {
    let directory =
        PathBuf::from(env::args_os().nth(1).ok_or(io::Error::other("name a directory to write in"))?);
    let handles = all_handles();
    let each_type = |write: fn(&str) -> String| handles.iter().map(|kind| write(kind.of)).collect::<String>();
    let each_handle = |write: fn(&str, &str, i32) -> String| -> String {
        handles
            .iter()
            .flat_map(|kind| kind.named.iter().map(|&(name, value)| write(kind.of, name, value)))
            .collect()
    };
    let parts = [
        ("@CLASSIC@", include_str!("../../templates/classic.h").into()),
        ("@INTEGERS@", integers().map(|(name, value)| parameter(name, value)).collect()),
        ("@INTEGER_HANDLES@", each_handle(|_, name, value| parameter(name, value))),
        (
            "@TYPED_HANDLES@",
            each_handle(|of, name, value| format!("type({of}), parameter :: {name} = {of}({value})\n")),
        ),
        ("@TYPES@", each_type(|of| include_str!("../../templates/type.inc").replace("@TYPE@", of))),
        (
            "@COMPARISONS@",
            each_type(|of| include_str!("../../templates/comparisons.inc").replace("@TYPE@", of)),
        ),
        ("@C_COMPARISONS@", each_type(c_comparisons)),
        ("@C_HANDLES@", each_handle(|_, name, value| format!("HANDLE({}, {value})\n", name.to_lowercase()))),
        ("@MPI@", generated!("mpi.inc")),
        ("@MPI_F08@", generated!("mpi_f08.inc")),
        ("@SIZEOF@", generated!("sizeof.inc")),
        ("@SIZEOF_BY_RANK@", generated!("sizeof.h")),
    ];
    fs::create_dir_all(&directory)?;
    for (name, template) in TEMPLATES {
        let text =
            parts.iter().fold(template.to_string(), |text, (mark, part)| text.replace(mark, part.trim_end()));
        fs::write(directory.join(name), text)?;
    }
    Ok(())
}

fn integers() -> impl Iterator<Item = (&'static str, i32)> {
    let in_fortran = |&(name, value): &(&'static str, i32)| match name {
        "MPI_F_STATUS_SIZE" => ("MPI_STATUS_SIZE", value),
        "MPI_F_SOURCE" => ("MPI_SOURCE", value + 1),
        "MPI_F_TAG" => ("MPI_TAG", value + 1),
        "MPI_F_ERROR" => ("MPI_ERROR", value + 1),
        _ if PREDEFINED_KEYS.contains(&value) => (name, value + 1),
        // No zero ends a string.
        _ if name.starts_with("MPI_MAX_") => (name, value - 1),
        _ => (name, value),
    };
    let classes = Class::ALL.iter().map(|&class| (class.name(), class as i32));
    let all = constants::ALL.iter().chain(gpus::KINDS).map(in_fortran).chain(classes);
    all.filter(|(name, _)| !name.starts_with("MPI_T_"))
}

fn all_handles() -> [Handles; 12] {
    fn kind<H: Handle>(more: impl IntoIterator<Item = (&'static str, H)>) -> Handles {
        let named =
            H::NAMED.iter().copied().chain(more).map(|(name, handle)| (name, handle.bits().cast_signed()));
        Handles { of: H::C_TYPE, named: named.collect() }
    }
    let datatypes = PREDEFINED.iter().flat_map(|datatype| {
        let synonym = match datatype.name {
            "MPI_LONG_LONG_INT" => Some("MPI_LONG_LONG"),
            "MPI_C_COMPLEX" => Some("MPI_C_FLOAT_COMPLEX"),
            _ => None,
        };
        [datatype.name].into_iter().chain(synonym).map(|name| (name, datatype.handle))
    });
    [
        kind::<CommHandle>([]),
        kind::<FileHandle>([]),
        kind::<GroupHandle>([]),
        kind::<HandlerHandle>([]),
        kind::<InfoHandle>([]),
        kind::<MessageHandle>([]),
        kind::<OpHandle>([]),
        kind::<RequestHandle>([]),
        kind::<SessionHandle>([]),
        kind::<StreamHandle>([]),
        kind::<TypeHandle>(datatypes),
        kind::<WinHandle>([]),
    ]
}

/// A declaration that is both fixed-form and free-form Fortran.
fn parameter(name: &str, value: i32) -> String {
    format!("      INTEGER {name}\n      PARAMETER ({name}={value})\n")
}

fn c_comparisons(of: &str) -> String {
    let name = of.to_lowercase();
    format!("COMPARISONS({name}, {})\n", name.split_once('_').map_or("", |(_, noun)| noun))
}
