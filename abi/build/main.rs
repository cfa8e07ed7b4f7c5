//! Generates the entry points and their C prototypes from the table in `api.txt`.

mod entry;
mod kind;
mod prototype;
mod table;

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=api.txt");
    let functions = table::parse(&fs::read_to_string("api.txt")?);
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("entries.rs"), functions.iter().map(entry::write).collect::<String>())?;
    fs::write(out.join("prototypes.h"), functions.iter().map(prototype::write).collect::<String>())
}
