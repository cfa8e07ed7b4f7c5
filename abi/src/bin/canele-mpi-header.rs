//! Prints `mpi.h`: the template, filled in with the library's own constants and prototypes.

use canele_mpi::datatypes::PREDEFINED;
use canele_mpi::environment::gpus;
use canele_mpi::{
    Class, CommHandle, GroupHandle, Handle, HandlerHandle, InfoHandle, MessageHandle, OpHandle,
    RequestHandle, SessionHandle, StreamHandle, TypeHandle, WinHandle, constants,
};

fn main() {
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
    let header = include_str!("../mpi.h.in")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@CONSTANTS@", sections.join("\n").trim_end())
        .replace("@PROTOTYPES@", include_str!(concat!(env!("OUT_DIR"), "/prototypes.h")));
    print!("{header}");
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
