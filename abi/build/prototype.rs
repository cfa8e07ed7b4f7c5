//! Writes a function's two prototypes for `mpi.h`.

use canele_api::{Argument, Direction, Function, Shape};

pub fn write(function: &Function) -> String {
    let returns = function.returns.as_ref().map_or("int", |kind| kind.c);
    let rest = function.is_variadic.then(|| "...".into());
    let parameters: Vec<String> = function.arguments.iter().map(parameter).chain(rest).collect();
    let parameters = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
    let name = &function.name;
    format!("{returns} {name}({parameters});\n{returns} P{name}({parameters});\n")
}

fn parameter(Argument { name, direction, kind, shape }: &Argument) -> String {
    let input = *direction == Direction::In;
    let constant = if input { "const " } else { "" };
    let c = kind.c;
    let declaration = match (&*kind.name, shape) {
        ("word" | "argument" | "argument_list", _) => format!("{c} {name}[]"),
        // Declared as an array, it makes GCC warn when given MPI_UNWEIGHTED.
        ("weight", _) => format!("{constant}{c} *{name}"),
        ("range", _) => format!("int {name}[][3]"),
        // The standard types the address of a pointer as `void *`, which spares callers a cast.
        ("pointer", _) => format!("void *{name}"),
        // Declared as an array, it makes GCC warn of an overflow when given MPI_STATUSES_IGNORE.
        ("status" | "late_status", _) => format!("{constant}{c} *{name}"),
        (_, Shape::Array(_) | Shape::OpenArray) => format!("{constant}{c} {name}[]"),
        _ if input && !kind.is_indirect() => format!("{c} {name}"),
        _ => format!("{constant}{c} *{name}"),
    };
    declaration.replace("* ", "*")
}
