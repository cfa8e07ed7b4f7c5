//! Generates the Fortran entry points, and their interfaces for the two modules, from the table in `api.txt`.

mod entry;
mod interface;
mod routine;
mod sizeof;

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build");
    let routines = routine::all();
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(
        out.join("entries.rs"),
        routines.iter().map(entry::write).collect::<String>() + &sizeof::entries(),
    )?;
    fs::write(out.join("mpi.inc"), interface::for_mpi(&routines))?;
    fs::write(out.join("mpi_f08.inc"), interface::for_mpi_f08(&routines))?;
    fs::write(out.join("sizeof.inc"), sizeof::for_modules())?;
    fs::write(out.join("sizeof.h"), sizeof::for_header())
}
