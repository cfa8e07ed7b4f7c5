//! Generates the standard ABI of MPI 5.0 from `api.txt` and `standard/constants.txt`.

mod constants;
mod entry;
mod meaning;

use std::path::Path;
use std::{fs, io};

use canele_api::Function;

use crate::prototype;

pub fn write(functions: &[Function], out: &Path) -> io::Result<()> {
    let sections = constants::parse(include_str!("../../standard/constants.txt"));
    let prototypes = |prefix: &str| -> String {
        let chosen = functions.iter().filter(|function| function.name.starts_with(prefix));
        chosen.filter(|function| is_declared(function)).map(prototype::write).collect()
    };
    let header = include_str!("../../standard/mpi_abi.h.in")
        .replace("@CONSTANTS@", &sections.iter().map(constants::Section::definitions).collect::<String>())
        .replace("@PROTOTYPES@", &prototypes("MPI_"))
        .replace("@EXTENDED_PROTOTYPES@", &prototypes("MPIX_"));
    let entries = functions.iter().map(|function| entry::write(function, &sections));
    let names = functions.iter().map(|function| format!("function {}\n", function.name));
    let twins = functions.iter().filter_map(entry::twin);
    let translations = sections.iter().map(constants::Section::translation);
    fs::write(out.join("mpi_abi.h"), header)?;
    fs::write(out.join("functions.h"), names.collect::<String>())?;
    fs::write(out.join("standard_entries.rs"), entries.collect::<String>())?;
    fs::write(out.join("standard_twins.rs"), twins.collect::<String>())?;
    fs::write(out.join("standard_constants.rs"), translations.collect::<String>())
}

/// The ABI has nothing that was removed, and no `MPI_Fint`. The library exports those functions all the same, or
/// else a program that looks for one by name would find that of `libmpi.so.12`.
fn is_declared(function: &Function) -> bool {
    match function.target.split_once("::") {
        Some(("removed", _)) => false,
        Some(("languages", name)) => name.ends_with("int"),
        _ => true,
    }
}
