//! Writes the interfaces of the modules `mpi` and `mpi_f08`.

use canele_api::{Argument, Direction};

use crate::routine::{Role, Routine, is_array};

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// The module `mpi`: handles are integers, and buffers are addresses.
    Classic,
    /// The same, with addresses given as `type(c_ptr)`.
    Cptr,
    /// `mpi_f08`, where buffers are addresses.
    F08,
    /// `mpi_f08`, where they are descriptors.
    Sections,
}

/// Outputs that the table has as `inout`, because C's are not always written.
const OUTPUTS: [&str; 5] = ["flag", "index", "outcount", "attribute_val", "valuelen"];

pub fn for_mpi(routines: &[Routine]) -> String {
    let mut text = String::new();
    for (routine, prefix) in routines.iter().filter(|routine| !routine.is_large).flat_map(with_twin) {
        let name = format!("{prefix}{}", routine.function.name);
        let plain = body(routine, &name, Style::Classic);
        text += &if routine.has("baseptr") {
            format!(
                "interface {name}\n{plain}{}end interface\n",
                body(routine, &format!("{name}_cptr"), Style::Cptr)
            )
        } else {
            format!("interface\n{plain}end interface\n")
        };
    }
    text
}

pub fn for_mpi_f08(routines: &[Routine]) -> String {
    let mut text = String::new();
    for (routine, prefix) in routines.iter().filter(|routine| !routine.is_old).flat_map(with_twin) {
        let name = &routine.function.name;
        let usual = routines.iter().find(|usual| Some(&*usual.function.name) == name.strip_suffix("_c"));
        let generic = match usual {
            Some(usual) if differ(usual, routine) => &usual.function.name,
            // Only their procedures differ, which no generic tells apart.
            Some(_) if routine.arguments().any(|(_, role)| role == Role::Procedure) => name,
            Some(_) => continue,
            None => name,
        };
        let mut bodies = body(routine, &format!("{prefix}{name}_f08"), Style::F08);
        if routine.has_choice() {
            let described = body(routine, &format!("{prefix}{name}_f08ts"), Style::Sections);
            bodies = format!("#ifdef SECTIONS\n{described}#else\n{bodies}#endif\n");
        }
        text += &format!("interface {prefix}{generic}\n{bodies}end interface\n");
    }
    text
}

fn with_twin(routine: &Routine) -> [(&Routine, &'static str); 2] {
    [(routine, ""), (routine, "P")]
}

/// Whether the types of their arguments tell two routines apart. All the named kinds of integer are one.
fn differ(one: &Routine, other: &Routine) -> bool {
    let is_wide = |(_, role): (_, Role)| matches!(role, Role::Integer(Some(_)));
    one.arguments().map(is_wide).ne(other.arguments().map(is_wide))
}

fn body(routine: &Routine, name: &str, style: Style) -> String {
    let mut names: Vec<&str> = routine.arguments().map(|(argument, _)| &*argument.name).collect();
    let mut lines: Vec<_> =
        routine.arguments().map(|(argument, role)| declaration(routine, argument, role, style)).collect();
    if routine.has_ierror() {
        names.push("ierror");
        lines.push(
            if style.is_f08() { "integer, optional, intent(out) :: ierror" } else { "integer :: ierror" }
                .into(),
        );
    }
    let noun = match &routine.function.returns {
        None => "subroutine",
        Some(kind) => {
            let of = if kind.c == "double" { "double precision" } else { "integer(MPI_ADDRESS_KIND)" };
            lines.push(format!("{of} :: {name}"));
            "function"
        }
    };
    let names: Vec<_> = names.chunks(4).map(|some| some.join(", ")).collect();
    let pointers = if lines.iter().any(|line| line.contains("c_ptr")) {
        "    use, intrinsic :: iso_c_binding, only: c_ptr\n"
    } else {
        ""
    };
    let lines: String = lines.iter().map(|line| format!("    {line}\n")).collect();
    format!(
        "  {noun} {name}({})\n{pointers}    import\n    implicit none\n{lines}  end {noun}\n",
        names.join(", &\n      ")
    )
}

fn declaration(routine: &Routine, argument: &Argument, role: Role, style: Style) -> String {
    let Argument { name, kind, .. } = argument;
    let attributes = attributes(routine, argument, role, style);
    let mut bounds: Vec<&str> = Vec::new();
    let of: String = match role {
        Role::Data | Role::Location if style == Style::Sections => {
            return format!("type(*), dimension(..){attributes} :: {name}");
        }
        Role::Pointer if style.is_f08() || style == Style::Cptr => "type(c_ptr)".into(),
        Role::Pointer if name == "baseptr" => "integer(MPI_ADDRESS_KIND)".into(),
        Role::Data | Role::Location | Role::Pointer => return unchecked(name, &attributes),
        Role::Procedure if style.is_f08() => {
            return format!("procedure({}) :: {name}", kind.c.trim_end_matches(" *"));
        }
        Role::Procedure => return format!("external :: {name}"),
        Role::Status if kind.c == "MPI_F08_status" || style.is_f08() && kind.c == "MPI_Status" => {
            "type(MPI_Status)".into()
        }
        Role::Status => {
            bounds.push("MPI_STATUS_SIZE");
            "integer".into()
        }
        Role::Handle if style.is_f08() => format!("type({})", kind.c),
        Role::Integer(Some(kind)) => format!("integer({kind})"),
        Role::Logical => "logical".into(),
        Role::Text => "character(len=*)".into(),
        Role::Integer(None) | Role::Narrow | Role::Handle | Role::Absent => "integer".into(),
    };
    match &*kind.name {
        "string" => {}
        "range" => bounds.extend(["3", "*"]),
        "argument_list" => bounds.extend(["count", "*"]),
        _ => bounds.extend(is_array(argument).then_some("*")),
    }
    let bounds = if bounds.is_empty() { String::new() } else { format!("({})", bounds.join(", ")) };
    format!("{of}{attributes} :: {name}{bounds}")
}

fn attributes(routine: &Routine, argument: &Argument, role: Role, style: Style) -> String {
    let Argument { name, direction, kind, .. } = argument;
    // The constants that stand for an absent output are variables which must not seem to be written.
    let may_be_ignored =
        role == Role::Status || ["weight", "error_code"].contains(&&*kind.name) && is_array(argument);
    let intent = match direction {
        _ if !style.is_f08() || role == Role::Location => "",
        Direction::In => ", intent(in)",
        _ if routine.function.name == "MPI_Cancel" => ", intent(in)",
        _ if may_be_ignored || role.is_choice() => "",
        Direction::InOut if !OUTPUTS.contains(&&**name) => ", intent(inout)",
        _ => ", intent(out)",
    };
    // Without `target`, gfortran assumes that the call keeps no address.
    let is_kept = role.is_choice() || kind.name == "late_status" || name == "extra_state";
    let is_asynchronous = style == Style::Sections && role.is_choice() && routine.keeps_addresses();
    [intent, if is_kept { ", target" } else { "" }, if is_asynchronous { ", asynchronous" } else { "" }]
        .concat()
}

/// A buffer that is passed by its address, whatever its type and rank.
fn unchecked(name: &str, attributes: &str) -> String {
    format!(
        "real, dimension(*){attributes} :: {name}\n#if defined(__GFORTRAN__)\n!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n\
         #elif defined(__INTEL_COMPILER)\n!DEC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n#else\n!DIR$ IGNORE_TKR {name}\n#endif"
    )
}

impl Style {
    fn is_f08(self) -> bool {
        matches!(self, Self::F08 | Self::Sections)
    }
}
