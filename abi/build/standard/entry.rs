//! Writes a function's entry point for the standard ABI: it translates the arguments with `src/standard`, calls the
//! entry point of MPICH's ABI, and translates what that has stored.

use canele_api::{Argument, Direction, Function, Shape};

use super::constants::Section;
use super::meaning::{self, Meaning};
use crate::entry::{definition, is_by_value, parameter};

/// The functions whose answers are those of `canele_mpi::abi::standard`.
const ANSWERS: [&str; 3] = ["MPI_Abi_get_version", "MPI_Get_version", "MPI_Get_library_version"];

/// A second copy of the entry point of MPICH's ABI, for a function that cannot use the first.
pub fn twin(function: &Function) -> Option<String> {
    if ANSWERS.contains(&&*function.name) {
        let (_, name) = function.target.rsplit_once("::")?;
        return Some(definition(function, &format!("abi::standard::{name}")));
    }
    function.arguments.iter().any(meaning::is_deferred).then(|| definition(function, &function.target))
}

/// The pieces of an entry point.
#[derive(Default)]
struct Body {
    parameters: Vec<String>,
    before: String,
    passed: Vec<String>,
    after: String,
}

pub fn write(function: &Function, sections: &[Section]) -> String {
    let mut body = Body::default();
    for argument in &function.arguments {
        body.add(argument, meaning::of(function, argument, sections));
        body.before += &check_room(argument, sections).unwrap_or_default();
        if let Some(amendment) = meaning::amendment(function, argument) {
            body.after += &format!("if code == 0 {{ {amendment} }}\n");
        }
    }
    let (name, Body { parameters, before, passed, after }) = (&function.name, body);
    let module = if twin(function).is_some() { "twins" } else { "crate::entries" };
    let call = format!("{module}::P{name}({})", passed.join(", "));
    let (returns, body) = match (&function.returns, &function.arguments[..]) {
        (None, _) => ("i32", format!("{before}let code = {call};\n{after}returned(code)")),
        // As an integer, a handle has the same value.
        (Some(kind), [integer]) if kind.is_handle() => ("usize", format!("{} as u32 as usize", integer.name)),
        (Some(kind), [handle]) if handle.kind.is_handle() => (kind.rust, format!("{} as i32", handle.name)),
        (Some(kind), _) => (kind.rust, call),
    };
    format!(
        "#[unsafe(no_mangle)]\n\
         unsafe extern \"C\" fn canele_standard_{name}({}) -> {returns} {{\nunsafe {{\n{body}\n}}\n}}\n\n",
        parameters.join(", ")
    )
}

/// An assertion that the program has as much room for a string as the library fills.
fn check_room(Argument { kind, shape, direction, .. }: &Argument, sections: &[Section]) -> Option<String> {
    let ("string", Direction::Out, Shape::Described(limit)) = (&*kind.name, direction, shape) else {
        return None;
    };
    let found = sections.iter().flat_map(|section| &section.constants).find(|(name, _)| *name == limit[0]);
    let (name, room) = found.unwrap_or_else(|| panic!("constants.txt lacks {}", limit[0]));
    Some(format!("const {{ assert!(constants::{name} <= {room}) }};\n"))
}

impl Body {
    fn add(&mut self, argument: &Argument, meaning: Meaning) {
        let Argument { name, direction, kind, shape } = argument;
        let Meaning::Translated(by) = meaning else {
            self.parameters.push(parameter(argument, kind.rust));
            self.passed.push(name.clone());
            return;
        };
        let standard = format!("<{by} as Translation>::Standard");
        if is_by_value(argument) || kind.name == "buffer" {
            self.parameters.push(format!("{name}: {standard}"));
            self.passed.push(format!("{by}::own({name})"));
            return;
        }
        self.parameters.push(parameter(argument, &standard));
        let (holder, length) = match shape {
            Shape::Array(length) => ("Many", &**length),
            _ => ("One", ""),
        };
        let (lend, store) = match direction {
            Direction::In => ("input", None),
            Direction::InOut => ("input", Some("update")),
            Direction::Out | Direction::Optional => ("output", Some("store")),
        };
        self.before += &format!("let mut {name} = {holder}::<{by}>::new({name});\n");
        self.passed.push(format!("{name}.{lend}({length}).cast()"));
        self.after.extend(store.map(|store| format!("{name}.{store}();\n")));
    }
}
