//! `MPI_Sizeof`, a generic whose every specific is one of a few entry points.

/// A type that it takes.
struct Type {
    fortran: &'static str,
    /// Its part of a specific's name.
    name: &'static str,
    /// 0 for a string, whose length is passed.
    bytes: u32,
    /// The same in MPICH's `mpi_f08`.
    in_mpich: &'static str,
    /// The macro that tells whether the compiler has it, unless all do.
    needs: Option<&'static str>,
}

const fn usual(fortran: &'static str, name: &'static str, bytes: u32, in_mpich: &'static str) -> Type {
    Type { fortran, name, bytes, in_mpich, needs: None }
}

const TYPES: [Type; 15] = [
    usual("INTEGER(KIND=1)", "i1", 1, "xint8"),
    usual("INTEGER(KIND=2)", "i2", 2, "xint16"),
    usual("INTEGER(KIND=4)", "i4", 4, "xint32"),
    usual("INTEGER(KIND=8)", "i8", 8, "xint64"),
    usual("REAL(KIND=4)", "r4", 4, "xreal32"),
    usual("REAL(KIND=8)", "r8", 8, "xreal64"),
    usual("COMPLEX(KIND=4)", "cx8", 8, "xcomplex32"),
    usual("COMPLEX(KIND=8)", "cx16", 16, "xcomplex64"),
    usual("LOGICAL(KIND=4)", "l4", 4, "logical"),
    usual("CHARACTER(LEN=*)", "ch1", 0, "character"),
    Type { needs: Some("__GFC_INT_16__"), ..usual("INTEGER(KIND=16)", "i16", 16, "xint128") },
    Type { needs: Some("__GFC_REAL_10__"), ..usual("REAL(KIND=10)", "r10", 16, "xreal80") },
    Type { needs: Some("__GFC_REAL_10__"), ..usual("COMPLEX(KIND=10)", "cx20", 32, "xcomplex80") },
    Type { needs: Some("HAS_REAL_16"), ..usual("REAL(KIND=16)", "r16", 16, "xreal128") },
    Type { needs: Some("HAS_REAL_16"), ..usual("COMPLEX(KIND=16)", "cx32", 32, "xcomplex128") },
];

/// `mpif.h` is for Fortran 90, which needs a specific for each rank.
const RANKS: std::ops::RangeInclusive<usize> = 0..=7;

pub fn entries() -> String {
    let entry = |Type { name, bytes, in_mpich, .. }: &Type| {
        let mut aliases: Vec<_> = RANKS.map(|rank| format!("mpi_sizeof_{name}_{rank}_")).collect();
        aliases.extend(["", "v"].map(|rank| format!("__mpi_sizeofs_MOD_mpi_sizeof_{name}{rank}")));
        aliases.push(format!("__mpi_f08_types_MOD_mpi_sizeof_{in_mpich}"));
        let (length, size) =
            if *bytes == 0 { (", length: Length", "length".into()) } else { ("", bytes.to_string()) };
        format!(
            "#[unsafe(no_mangle)]\n\
             unsafe extern \"C\" fn mpi_sizeof_{name}_(_: *const u8, size: *mut i32, ierror: *mut i32{length}) {{\n\
             unsafe {{ *size = {size}; report(ierror, SUCCESS) }}\n}}\naliases!(mpi_sizeof_{name}_: {});\n\n",
            aliases.join(", ")
        )
    };
    TYPES.iter().map(entry).collect()
}

/// The end of each specific's name, and the bounds of its argument.
fn by_rank() -> Vec<(String, String)> {
    let bounds =
        |rank: usize| if rank == 0 { String::new() } else { format!("({}*)", "1,".repeat(rank - 1)) };
    RANKS.map(|rank| (format!("_{rank}"), bounds(rank))).collect()
}

pub fn for_modules() -> String {
    let (mut bodies, mut names) = (String::new(), String::new());
    for Type { fortran, name, bytes, needs, .. } in TYPES {
        let (open, close) =
            needs.map_or((String::new(), ""), |needs| (format!("#ifdef {needs}\n"), "#endif\n"));
        // Not every compiler passes the length of a string that has a descriptor.
        for (end, bounds) in if bytes == 0 { by_rank() } else { vec![(String::new(), "(..)".into())] } {
            bodies += &format!(
                "{open}  subroutine MPI_Sizeof_{name}{end}(x, size, ierror)\n    {fortran} :: x{bounds}\n    \
                 integer, intent(out) :: size\n    integer, optional, intent(out) :: ierror\n  end subroutine\n{close}"
            );
            names += &format!("{open}  procedure MPI_Sizeof_{name}{end}\n{close}");
        }
    }
    format!("interface MPI_Sizeof\n{bodies}end interface\ninterface PMPI_Sizeof\n{names}end interface\n")
}

pub fn for_header() -> String {
    let mut lines = vec!["INTERFACE MPI_SIZEOF".to_string()];
    for Type { fortran, name, .. } in TYPES.iter().filter(|of| of.needs.is_none()) {
        for (end, bounds) in by_rank() {
            lines.push(format!("SUBROUTINE MPI_SIZEOF_{}{end}(X, SIZE, IERROR)", name.to_uppercase()));
            lines.extend([
                format!("{fortran} X{bounds}"),
                "INTEGER SIZE, IERROR".into(),
                "END SUBROUTINE".into(),
            ]);
        }
    }
    lines.push("END INTERFACE".into());
    lines.iter().map(|line| format!("      {line}\n")).collect()
}
