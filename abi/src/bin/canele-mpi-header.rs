//! Prints `mpi.h`: the template, filled in with the library's own constants and prototypes. Given `standard`, it
//! prints `mpi_abi.h`, and given `functions`, the list that `standard/jumps.S` includes.

use canele_mpi::datatypes::PREDEFINED;
use canele_mpi::environment::gpus;
use canele_mpi::{
    Class, CommHandle, GroupHandle, Handle, HandlerHandle, InfoHandle, MessageHandle, OpHandle,
    RequestHandle, SessionHandle, StreamHandle, TypeHandle, WinHandle, constants,
};

/// The types of the functions that a program hands to MPI, which read the same in both ABIs.
const CALLBACKS: &str = include_str!("../callbacks.h.in");

fn main() {
    match std::env::args().nth(1).as_deref() {
        None => print!("{}", header()),
        Some("standard") => print!("{}", standard_header()),
        Some("functions") => print!("{}", include_str!(concat!(env!("OUT_DIR"), "/functions.h"))),
        Some(other) => panic!("{other} is not `standard` or `functions`"),
    }
}

fn header() -> String {
    include_str!("../mpi.h.in")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@CONSTANTS@", definitions().trim_end())
        .replace("@CALLBACKS@", CALLBACKS)
        .replace("@PROTOTYPES@", include_str!(concat!(env!("OUT_DIR"), "/prototypes.h")))
}

/// Extensions have the same values in both ABIs.
fn standard_header() -> String {
    let definitions = definitions();
    let extensions: Vec<_> = definitions.lines().filter(|line| line.starts_with("#define MPIX_")).collect();
    include_str!(concat!(env!("OUT_DIR"), "/mpi_abi.h"))
        .replace("@CALLBACKS@", CALLBACKS)
        .replace("@EXTENDED_CONSTANTS@", &extensions.join("\n"))
}

fn definitions() -> String {
    let datatypes = PREDEFINED.iter().map(|predefined| handle(predefined.name, predefined.handle));
    let sections = [
        constants::ALL.iter().map(|&(name, value)| integer(name, value)).collect::<String>(),
        gpus::KINDS.iter().map(|&(name, value)| integer(name, value)).collect(),
        Class::ALL.iter().map(|&class| integer(class.name(), class as i32)).collect(),
        handles::<CommHandle>(),
        handles::<GroupHandle>(),
        handles::<HandlerHandle>(),
        handles::<InfoHandle>(),
        handles::<MessageHandle>(),
        handles::<OpHandle>(),
        handles::<RequestHandle>(),
        handles::<SessionHandle>(),
        handles::<StreamHandle>(),
        handles::<WinHandle>(),
        handles::<TypeHandle>() + &datatypes.collect::<String>(),
    ];
    sections.join("\n")
}

fn integer(name: &str, value: i32) -> String {
    if value < 0 { format!("#define {name} ({value})\n") } else { format!("#define {name} {value}\n") }
}

/// A kind of handle's type, and its predefined values.
fn handles<H: Handle>() -> String {
    let values: String = H::NAMED.iter().map(|&(name, value)| handle(name, value)).collect();
    format!("typedef int {};\n{values}", H::C_TYPE)
}

fn handle<H: Handle>(name: &str, value: H) -> String {
    format!("#define {name} (({}){:#010x})\n", H::C_TYPE, value.bits())
}
