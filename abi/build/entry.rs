//! Writes a function's entry point: it checks and wraps the arguments with `src/arguments.rs`,
//! calls `canele_mpi`, and stores what that returns.
//!
//! Every output is checked before the call, so a null pointer loses no message and no handle.
//! A call that fails leaves the null handle where it was to put a new one.

use canele_api::{Argument, Direction, Function, Shape};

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

/// The entry point of MPICH's ABI, under both its names.
pub fn write(function: &Function) -> String {
    let name = &function.name;
    format!(
        "#[unsafe(no_mangle)]\n{}\
         global_asm!(\".weak {name}\", \".type {name}, %function\", \".set {name}, P{name}\");\n\n",
        definition(function, &function.target)
    )
}

/// The function itself, which calls `target`. The wrappers of its arguments are those that are in scope.
pub fn definition(function: &Function, target: &str) -> String {
    let name = &function.name;
    let parameters: Vec<String> =
        function.arguments.iter().map(|argument| parameter(argument, argument.kind.rust)).collect();
    let mut body = Body::default();
    for argument in &function.arguments {
        body.add(function, argument);
    }
    if let Some(form) = function.form {
        // The info of a persistent collective is part of its form.
        body.passed.retain(|passed| !form.ends_with(&format!("({passed})")));
        body.passed.push(form.into());
    }
    let Body { on_failure, before, passed, returned, after } = body;
    let passed = passed.join(", ");

    let (returns, body) = if let Some(kind) = &function.returns {
        (kind.rust, format!("canele_mpi::{target}(&PROCESS, {passed}).into()"))
    } else {
        let library = if function.anytime { "&PROCESS" } else { "PROCESS.running()?" };
        let (subject, returned) = (subject(function), returned.join(", "));
        let call = format!("let ({returned}) = canele_mpi::{target}(library, {passed})?;");
        let steps = format!("let library = {library};\n{before}{call}\n{after}Ok(())");
        let body = format!("#[inline(always)] || unsafe {{\n{steps}\n}}");
        if function.is_tool {
            ("i32", format!("enter_tool({body})"))
        } else {
            ("i32", format!("enter(\"{name}\", {subject}, {body}, move || unsafe {{ {on_failure} }})"))
        }
    };
    format!("pub unsafe extern \"C\" fn P{name}({}) -> {returns} {{\n{body}\n}}\n", parameters.join(", "))
}

/// An argument's declaration, if a value of its kind is a `rust`.
pub fn parameter(argument: &Argument, rust: &str) -> String {
    format!("{}: {}{rust}", argument.name, if is_by_value(argument) { "" } else { "*mut " })
}

pub fn is_by_value(Argument { direction, kind, shape, .. }: &Argument) -> bool {
    *direction == Direction::In && !matches!(shape, Shape::Array(_) | Shape::OpenArray) && !kind.is_indirect()
}

/// The object whose handler hears of an error: the first window, file or session that the function is given, or
/// else the first communicator. The functions of files that are given none are about `MPI_FILE_NULL`.
fn subject(function: &Function) -> String {
    let given = |kinds: &[&str]| {
        let is_given = |argument: &&Argument| argument.direction != Direction::Out;
        function.arguments.iter().filter(is_given).find(|argument| kinds.contains(&&*argument.kind.name))
    };
    let file = ["MPI_File_open", "MPI_File_delete", "MPI_Register_datarep"]
        .iter()
        .any(|name| function.name.starts_with(name));
    match given(&["win", "file", "session"]).or_else(|| given(&["comm"])) {
        _ if file => "FileHandle::NULL".into(),
        Some(Argument { name, direction: Direction::In, .. }) => name.clone(),
        Some(Argument { name, kind, .. }) => {
            format!("unsafe {{ {name}.as_ref() }}.copied().unwrap_or({}::NULL)", kind.rust)
        }
        None => "CommHandle::NULL".into(),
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
        use Direction::{In, InOut, Optional, Out};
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
            ("buffer", _, Shape::Described(parts)) => self.pass(name, buffer(function, name, parts)),
            ("rank", In, Shape::Described(parts)) => self.pass(name, target(name, parts)),
            (_, _, Shape::Array(length)) => {
                let class = match &*function.argument(length).kind.name {
                    "count" => "Count",
                    "dimensions" => "Dims",
                    _ => "Arg",
                };
                let wrapper = match (&*kind.name, direction) {
                    ("status", _) => "statuses",
                    ("late_status", _) => "late_statuses",
                    ("word", _) => "words",
                    (_, In) => "array",
                    _ => "array_mut",
                };
                self.pass(
                    name,
                    format!("{wrapper}({this}, self::length({length}, \"{length}\", Class::{class})?)?"),
                );
            }
            // Only the root reads these, so they may be anything elsewhere.
            ("root_string", ..) => self.pass(name, format!("move || given_string({this})")),
            ("argument", ..) => self.pass(name, format!("move || arguments({name})")),
            ("argument_list", ..) => self.pass(name, format!("move |count| argument_lists({name}, count)")),
            ("word", _, Shape::OpenArray) => self.pass(name, format!("move |count| words({this}, count)")),
            ("info", _, Shape::OpenArray) => self.pass(name, format!("handles({this})")),
            ("error_code", Out, Shape::OpenArray) => self.pass(name, format!("error_codes({this})")),
            ("weight", _, Shape::OpenArray) => self.pass(name, format!("given_weights({this})")),
            (_, In | Out, Shape::OpenArray) => self.pass(name, format!("CArray::new({this})")),
            ("status", In, _) => self.pass(name, format!("given_status({this})?.as_ref()")),
            ("status", InOut, _) => self.pass(name, format!("given_status({this})?.as_mut()")),
            ("status", ..) => self.pass(name, format!("wanted_status({this})?")),
            ("late_status", ..) => self.pass(name, format!("late_statuses({this}, 1)?")),
            ("stream_info", ..) => self.pass(name, format!("({name}, |vendor, it| gpu_stream(vendor, it))")),
            ("string", In, _) => self.pass(name, format!("given_string({this})?")),
            ("string", Out, Shape::Described(limit)) => {
                let store =
                    format!("let written = {name}.set_string(&{name}_value, constants::{});\n", limit[0]);
                self.output(name, &store);
            }
            ("string", Optional, Shape::Described(length)) => {
                self.returned.push(format!("{name}_value"));
                self.after += &format!("offer_string({name}, {}, {name}_value);\n", length[0]);
            }
            (_, Optional, Shape::Scalar) => {
                self.returned.push(format!("{name}_value"));
                self.after += &format!("offer({name}, {name}_value);\n");
            }
            ("value", In, _) => self.pass(name, format!("CArray::new({this})")),
            ("value", Out, _) => self.output(name, &format!("{name}.set_bytes(&{name}_value);\n")),
            ("strlen", Out, _) => {
                self.before += &format!("let {name} = Output::new({this})?;\n");
                self.after += &format!("{name}.set(written);\n");
            }
            (callback, In, _) if callback.ends_with("_attr_function") => self.pass(
                name,
                format!("{}({name})", callback.split_once('_').map_or(callback, |(_, rest)| rest)),
            ),
            (callback, In, _) if callback.ends_with("_errhandler_function") => {
                self.pass(name, format!("errhandler_function({this})?"))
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

/// The target of a one-sided access.
fn target(rank: &str, parts: &[String]) -> String {
    let [displacement, count, datatype] = parts else {
        panic!("api.txt: {rank} is described by three arguments")
    };
    format!(
        "Target {{ rank: {rank}, displacement: {displacement}, count: {count}.into(), datatype: {datatype} }}"
    )
}

/// A buffer, together with the arguments that describe it.
fn buffer(function: &Function, name: &str, parts: &[String]) -> String {
    let is_array = |name: &str| name != "1" && function.argument(name).shape == Shape::OpenArray;
    let array = |name: &str| format!("CArray::new({name}, \"{name}\")");
    let fields = |count: &str, type_name: &str| {
        let names = format!("&Names {{ buffer: \"{name}\", count: \"{count}\", datatype: \"{type_name}\" }}");
        format!("address: Address::new({name}), names: {names}")
    };
    let data = |count: &str, datatype: &str, type_name: &str| {
        format!("Data {{ {}, count: {count}.into(), datatype: {datatype} }}", fields(count, type_name))
    };
    let divided = |counts: &str, displacements: &str, datatype: &str| {
        let (fields, counts) = (fields(counts, datatype), array(counts));
        let each = format!("Each(handles({datatype}, \"{datatype}\"))");
        let datatype = if is_array(datatype) { &each } else { datatype };
        format!(
            "Parts {{ {fields}, counts: {counts}, displacements: {displacements}, datatype: {datatype} }}"
        )
    };
    match parts {
        [bytes] => data(bytes, "TypeHandle::BYTE", "MPI_BYTE"),
        [counts, datatype] if is_array(counts) => divided(counts, "()", datatype),
        [count, datatype] => data(count, datatype, datatype),
        [counts, displacements, datatype] => divided(counts, &array(displacements), datatype),
        _ => panic!("api.txt: the buffer {name} is described by one to three arguments"),
    }
}
