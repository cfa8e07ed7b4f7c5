//! Writes a function's entry point: it checks and wraps the arguments with `src/arguments.rs`,
//! calls `canele_mpi`, and stores what that returns.
//!
//! Every output is checked before the call, so a null pointer loses no message and no handle.
//! A call that fails leaves the null handle where it was to put a new one.

use crate::table::{Argument, Direction, Function, Shape};

/// The pieces of an entry point's body.
#[derive(Default)]
struct Body {
    /// Statements that set output handles to null.
    on_failure: String,
    /// Statements that wrap the C arguments.
    before: String,
    /// The arguments of the Rust function.
    passed: Vec<String>,
    /// Names for the values that it returns.
    returned: Vec<String>,
    /// Statements that store those values.
    after: String,
}

pub fn write(function: &Function) -> String {
    let Function { name, target, .. } = function;
    let parameters: Vec<String> = function.arguments.iter().map(parameter).collect();
    let mut body = Body::default();
    for argument in &function.arguments {
        body.add(function, argument);
    }
    let Body { on_failure, before, passed, returned, after } = body;
    let passed = passed.join(", ");

    let (returns, body) = if let Some(kind) = &function.returns {
        (kind.rust, format!("canele_mpi::{target}(&PROCESS, {passed}).into()"))
    } else {
        let library = if function.anytime { "&PROCESS" } else { "PROCESS.running()?" };
        let (comm, returned) = (error_comm(function), returned.join(", "));
        let call = format!("let ({returned}) = canele_mpi::{target}(library, {passed})?;");
        let steps = format!("let library = {library};\n{before}{call}\n{after}Ok(())");
        let body = format!("#[inline(always)] || unsafe {{\n{steps}\n}}");
        ("i32", format!("enter(\"{name}\", {comm}, {body}, move || unsafe {{ {on_failure} }})"))
    };
    format!(
        "#[unsafe(no_mangle)]\n\
         unsafe extern \"C\" fn P{name}({}) -> {returns} {{\n{body}\n}}\n\
         global_asm!(\".weak {name}\", \".type {name}, %function\", \".set {name}, P{name}\");\n\n",
        parameters.join(", ")
    )
}

fn parameter(Argument { name, direction, kind, shape }: &Argument) -> String {
    let by_value = *direction == Direction::In && *shape == Shape::Scalar && !kind.is_indirect();
    format!("{name}: {}{}", if by_value { "" } else { "*mut " }, kind.rust)
}

/// The communicator whose handler hears of an error: the first that the function is given.
fn error_comm(function: &Function) -> String {
    match function.arguments.iter().find(|argument| argument.kind.name == "comm") {
        Some(Argument { name, direction: Direction::In, .. }) => name.clone(),
        Some(Argument { name, direction: Direction::InOut, .. }) => {
            format!("unsafe {{ {name}.as_ref() }}.copied().unwrap_or(CommHandle::NULL)")
        }
        _ => "CommHandle::NULL".into(),
    }
}

/// Whether an argument only describes another, and so reaches Rust as part of it.
fn describes_another(function: &Function, name: &str) -> bool {
    function.arguments.iter().any(|other| match &other.shape {
        Shape::Array(length) => length == name,
        Shape::Described(names) => names.iter().any(|described| described == name),
        Shape::Scalar | Shape::OpenArray => false,
    })
}

impl Body {
    fn add(&mut self, function: &Function, argument: &Argument) {
        use Direction::{In, InOut, Out};
        let Argument { name, direction, kind, shape } = argument;
        if describes_another(function, name) {
            return;
        }
        if *direction == Out && *shape == Shape::Scalar && kind.is_handle() {
            self.on_failure += &format!("nullify({name}, {}::NULL);", kind.rust);
        }
        let this = format!("{name}, \"{name}\"");
        match (&*kind.name, direction, shape) {
            ("argc", ..) => {}
            ("argv", ..) => self.after += "keep_own_arguments(argc, argv.cast());\n",
            ("buffer", _, Shape::Described(parts)) => self.pass(name, buffer(name, parts)),
            (_, _, Shape::Array(length)) => {
                let class = match &*function.argument(length).kind.name {
                    "count" => "Count",
                    "dimensions" => "Dims",
                    _ => "Arg",
                };
                let wrapper = match (&*kind.name, direction) {
                    ("status", _) => "statuses",
                    (_, In) => "array",
                    _ => "array_mut",
                };
                self.pass(
                    name,
                    format!("{wrapper}({this}, length({length}, \"{length}\", Class::{class})?)?"),
                );
            }
            (_, In, Shape::OpenArray) => self.pass(name, format!("CArray::new({this})")),
            ("status", In, _) => self.pass(name, format!("given_status({this})?.as_ref()")),
            ("status", InOut, _) => self.pass(name, format!("given_status({this})?.as_mut()")),
            ("status", ..) => self.pass(name, format!("wanted_status({this})?")),
            ("string", In, _) => self.pass(name, format!("given_string({this})?")),
            ("string", Out, Shape::Described(limit)) => {
                let store =
                    format!("let written = {name}.set_string(&{name}_value, constants::{});\n", limit[0]);
                self.output(name, &store);
            }
            ("strlen", Out, _) => {
                self.before += &format!("let {name} = Output::new({this})?;\n");
                self.after += &format!("{name}.set(written);\n");
            }
            (callback, In, _) if callback.ends_with("_function") => {
                self.pass(name, format!("{callback}({this})?"))
            }
            ("logical", In, _) => self.pass(name, format!("{name} != 0")),
            (_, In, Shape::Scalar) if kind.is_widened() => self.pass(name, format!("i64::from({name})")),
            (_, In, Shape::Scalar) => self.passed.push(name.clone()),
            (_, Out, Shape::Scalar) => self.output(name, &format!("{name}.set({name}_value);\n")),
            // Rust takes the old value and returns the new, since their widths differ from C's.
            (_, InOut, Shape::Scalar) if kind.is_widened() => {
                self.pass(name, format!("i64::from(*variable({this})?)"));
                self.output(name, &format!("{name}.set({name}_value);\n"));
            }
            (_, InOut, Shape::Scalar) => self.pass(name, format!("variable({this})?")),
            _ => panic!("api.txt: no way to pass the argument {name} of {}", function.name),
        }
    }

    fn pass(&mut self, name: &str, value: String) {
        self.before += &format!("let {name}_wrapped = {value};\n");
        self.passed.push(format!("{name}_wrapped"));
    }

    fn output(&mut self, name: &str, store: &str) {
        self.before += &format!("let {name} = Output::new({name}, \"{name}\")?;\n");
        self.returned.push(format!("{name}_value"));
        self.after += store;
    }
}

/// A buffer, together with the arguments that describe it.
fn buffer(name: &str, parts: &[String]) -> String {
    let address = format!("address: Address::new({name})");
    let data = |count: &str, datatype: &str, type_name: &str| {
        let names = format!("&Names {{ buffer: \"{name}\", count: \"{count}\", datatype: \"{type_name}\" }}");
        format!("Data {{ {address}, count: {count}.into(), datatype: {datatype}, names: {names} }}")
    };
    match parts {
        [bytes] => data(bytes, "TypeHandle::BYTE", "MPI_BYTE"),
        [count, datatype] => data(count, datatype, datatype),
        [counts, displacements, datatype] => format!(
            "Parts {{ {address}, counts: CArray::new({counts}, \"{counts}\"), \
             displacements: CArray::new({displacements}, \"{displacements}\"), datatype: {datatype}, \
             names: &Names {{ buffer: \"{name}\", count: \"{counts}\", datatype: \"{datatype}\" }} }}"
        ),
        _ => panic!("api.txt: the buffer {name} is described by one to three arguments"),
    }
}
