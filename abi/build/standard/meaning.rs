//! What the standard ABI does with each argument. A kind that is not named here stops the build.

use canele_api::{Argument, Direction, Function, Shape};

use super::constants::Section;

pub enum Meaning {
    /// Both ABIs agree on it.
    Same,
    /// This Rust type translates it, before the call and after.
    Translated(String),
    /// It is used at a time, or to a length, that only the function can tell. So it goes as it is to a *twin* of
    /// the entry point, whose wrappers translate.
    Deferred,
}

/// The kinds on which both ABIs agree, `MPI_UNDEFINED` and the addresses that stand for no weights included.
const SAME: &str = "aint argc argument argument_list argv color count dimensions displacement extent fortran_handle \
                    index int large_count location logical offset pointer range root_string seconds string strlen \
                    value weight word cvar enumeration pvar_session";
/// The kinds of `MPI_T`'s events, of which there are none, so no function reads or writes one.
const UNUSED: &str =
    "event event_callback event_dropped_callback event_free_callback registration safety source_order";

pub fn is_deferred(Argument { direction, kind, shape, .. }: &Argument) -> bool {
    let is_open = *shape == Shape::OpenArray;
    kind.name.ends_with("_function")
        || kind.name == "late_status"
        || is_open && (kind.name == "error_code" || kind.is_handle() && *direction == Direction::In)
}

pub fn of(function: &Function, argument: &Argument, sections: &[Section]) -> Meaning {
    let Argument { name, direction, kind, shape } = argument;
    let by = |rust: &str| Meaning::Translated(rust.into());
    let is_in = |list: &str| list.split(' ').any(|listed| listed == kind.name);
    let is_kept = |other: &Argument| other.kind.name == "status" && other.direction != Direction::Out;
    let section = match (&*kind.name, &**name, shape) {
        _ if is_deferred(argument) => return Meaning::Deferred,
        ("buffer", ..) | (_, "buffer_addr", _) => return by("Buffer"),
        ("offset", "disp", _) if *direction == Direction::In => return by("Displacement"),
        ("pvar", ..) => return by("Pvar"),
        ("status", ..) => return by(if is_kept(argument) { "KeptStatus" } else { "Status" }),
        // The fields of a status that the program keeps stay in its own terms.
        ("rank" | "tag" | "error_code", ..) if function.arguments.iter().any(is_kept) => {
            return Meaning::Same;
        }
        // The edges of a graph are never special ranks.
        ("rank", _, Shape::OpenArray) => return Meaning::Same,
        ("datatype", _, Shape::OpenArray) if function.name == "MPI_T_event_get_info" => return Meaning::Same,
        _ if is_in(SAME) || is_in(UNUSED) => return Meaning::Same,
        (_, "array_of_dargs", _) => "block",
        ("stream_info", ..) => "info",
        (other, ..) => other,
    };
    match sections.iter().find(|known| known.name == section) {
        Some(section) if *shape != Shape::OpenArray => Meaning::Translated(section.rust()),
        _ => {
            panic!("the standard ABI has no rule for {name} of {}, of the kind {}", function.name, kind.name)
        }
    }
}

/// A call that translates what an argument has been given, where that depends on the other arguments.
pub fn amendment(function: &Function, Argument { name, direction, .. }: &Argument) -> Option<String> {
    match (&**name, direction) {
        ("attribute_val", Direction::InOut) => {
            let keyval = function.arguments.iter().find(|argument| argument.kind.name == "keyval")?;
            Some(format!("amend_attribute({}, attribute_val)", keyval.name))
        }
        ("array_of_integers", Direction::Out) => Some("amend_contents(datatype, array_of_integers)".into()),
        ("errorclass", _) if function.name.ends_with("_error_class") => Some("amend_last_class()".into()),
        _ => None,
    }
}
