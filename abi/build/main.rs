//! Generates the entry points and their C prototypes from the table in `api.txt`.

mod entry;
mod prototype;
mod standard;
mod variable;

use std::path::PathBuf;
use std::{env, fs, io};

use canele_api::TEXT;
use variable::Variable;

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build");
    let (functions, variables) = (canele_api::parse(TEXT), variable::parse(TEXT));
    let entries = variables.iter().map(Variable::definition).chain(functions.iter().map(entry::write));
    let prototypes =
        variables.iter().map(Variable::declaration).chain(functions.iter().map(prototype::write));
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    standard::write(&functions, &out)?;
    fs::write(out.join("entries.rs"), entries.collect::<String>())?;
    fs::write(out.join("prototypes.h"), prototypes.collect::<String>())
}
