//! Which of the table's functions Fortran has, and what each of their arguments is there.

use canele_api::{Argument, Direction, Function, Shape};

/// The one routine that C lacks.
const OWN: &str = "[fortran]\nMPI_F_sync_reg(buf: location)";

/// Those that were deprecated before `mpi_f08`. It gives them no interface, since programs pass either kind of handle.
const DEPRECATED: [&str; 2] = ["MPI_Keyval_", "MPI_Attr_"];

/// A function that Fortran has.
pub struct Routine {
    pub function: Function,
    /// Whether it is deprecated or removed. Its addresses and attributes are then default integers.
    pub is_old: bool,
    /// Whether it has large counts, and so is in `mpi_f08` alone.
    pub is_large: bool,
}

/// What an argument is in Fortran.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// C's `argc` and `argv`, which Fortran does not pass.
    Absent,
    /// A buffer of any type, which holds data.
    Data,
    /// One of which only the address counts.
    Location,
    /// An integer of a kind other than the default, if one is named.
    Integer(Option<&'static str>),
    /// A default integer that is an address in C.
    Narrow,
    Logical,
    Handle,
    Status,
    /// An address that the call gives.
    Pointer,
    Text,
    Procedure,
}

pub fn all() -> Vec<Routine> {
    let functions = [canele_api::TEXT, OWN].into_iter().flat_map(canele_api::parse).filter(is_in_fortran);
    let routine = |function: Function| Routine {
        is_old: function.target.starts_with("removed::")
            || DEPRECATED.iter().any(|start| function.name.starts_with(start)),
        is_large: function.name.ends_with("_c"),
        function,
    };
    functions.map(routine).collect()
}

fn is_in_fortran(function: &Function) -> bool {
    let is_conversion = ["_c2f", "_f2c", "_c2f08", "_f082c", "_toint", "_fromint"]
        .iter()
        .any(|end| function.name.ends_with(end));
    !function.is_tool && !is_conversion && !function.name.starts_with("MPIX_Query_")
}

impl Routine {
    pub fn role(&self, Argument { name, direction, kind, .. }: &Argument) -> Role {
        let wide = |kind| if self.is_old { Role::Narrow } else { Role::Integer(Some(kind)) };
        match (&*kind.name, &**name) {
            ("argument", _) => Role::Text,
            (_, "argc" | "argv") => Role::Absent,
            ("buffer", _) => Role::Data,
            (_, "logical_true" | "logical_false") => Role::Logical,
            ("pointer", "extra_state" | "attribute_val") => wide("MPI_ADDRESS_KIND"),
            ("pointer", _) if *direction == Direction::Out => Role::Pointer,
            ("pointer" | "location" | "value", _) => Role::Location,
            ("logical", _) => Role::Logical,
            ("status" | "late_status", _) => Role::Status,
            ("string" | "root_string" | "word" | "argument_list", _) => Role::Text,
            (callback, _) if callback.ends_with("_function") => Role::Procedure,
            _ if kind.is_handle() => Role::Handle,
            _ => match kind.c {
                "int" => Role::Integer(None),
                "MPI_Aint" => wide("MPI_ADDRESS_KIND"),
                "MPI_Count" => Role::Integer(Some("MPI_COUNT_KIND")),
                "MPI_Offset" => Role::Integer(Some("MPI_OFFSET_KIND")),
                _ => panic!("api.txt: Fortran has no type for the argument {name} of {}", self.function.name),
            },
        }
    }

    /// Those that Fortran passes, before `ierror`.
    pub fn arguments(&self) -> impl Iterator<Item = (&Argument, Role)> {
        let all = self.function.arguments.iter().map(|argument| (argument, self.role(argument)));
        all.filter(|(_, role)| *role != Role::Absent)
    }

    pub fn has(&self, name: &str) -> bool {
        self.function.arguments.iter().any(|argument| argument.name == name)
    }

    pub fn has_ierror(&self) -> bool {
        self.function.returns.is_none() && !["MPI_Pcontrol", "MPI_F_sync_reg"].contains(&&*self.function.name)
    }

    /// Whether it takes a buffer of any type.
    pub fn has_choice(&self) -> bool {
        self.arguments().any(|(_, role)| role.is_choice())
    }

    /// Whether the addresses of such buffers matter once it has returned, so that no copy will do.
    pub fn keeps_addresses(&self) -> bool {
        let name = &self.function.name;
        let goes_on = self.has("request")
            || self.has("win")
            || ["_begin", "_enqueue", "_attach"].iter().any(|part| name.contains(part));
        self.has_choice()
            && (goes_on
                || self
                    .arguments()
                    .any(|(argument, role)| role == Role::Location && argument.kind.name != "value"))
    }
}

impl Role {
    pub fn is_choice(self) -> bool {
        matches!(self, Self::Data | Self::Location)
    }
}

pub fn is_array(argument: &Argument) -> bool {
    matches!(argument.shape, Shape::Array(_) | Shape::OpenArray)
}
