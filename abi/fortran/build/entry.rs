//! Writes a routine's entry points. Each converts the arguments that differ from C's, and calls the C function.
//!
//! A handle of `mpi_f08` has the bits of an integer, so one entry point serves all three bindings. A routine with a
//! buffer has a second, which takes descriptors.

use canele_api::{Argument, Direction, Function};

use crate::routine::{Role, Routine, is_array};

/// The pieces of an entry point's body.
#[derive(Default)]
struct Body {
    before: String,
    /// The arguments of the C function.
    passed: Vec<String>,
    /// Their types.
    types: Vec<String>,
    after: String,
}

pub fn write(routine: &Routine) -> String {
    let name = routine.function.name.to_lowercase();
    let f08 = |suffix: &str| f08_names(&format!("{name}_{suffix}"));
    let mut names = if routine.is_large { Vec::new() } else { classic_names(&name) };
    let mut text = String::new();
    if routine.has("baseptr") && !routine.is_large {
        names.extend(classic_names(&format!("{name}_cptr")));
    }
    if routine.has("f08_status") {
        // MPICH has these in a module.
        names.extend(["", "p"].map(|prefix| format!("__mpi_f08_types_MOD_{prefix}{name}")));
    }
    if routine.has("buffer_addr") {
        // Before `mpi_f08`, the argument is the buffer itself.
        text += &function(routine, &std::mem::take(&mut names), &body(routine, false));
    }
    names.extend(if routine.is_old { Vec::new() } else { f08("f08") });
    text += &function(routine, &names, &body(routine, true));
    if routine.has_choice() && !routine.is_old {
        text += &function(routine, &f08("f08ts"), &with_descriptors(routine, &names[0]));
    }
    text
}

/// The names that compilers give to an external procedure and to its profiling twin. The first is the real one.
fn classic_names(name: &str) -> Vec<String> {
    let spellings = |name: String| [format!("{name}_"), format!("{name}__"), name.to_uppercase(), name];
    [format!("p{name}"), name.into()].into_iter().flat_map(spellings).collect()
}

/// The same for `mpi_f08`, with MPICH's own name for the twin.
fn f08_names(name: &str) -> Vec<String> {
    vec![format!("p{name}_"), format!("{name}_"), format!("p{}_", name.replacen('_', "r_", 1))]
}

fn parameters(routine: &Routine) -> Vec<(String, String)> {
    let by_address = |(argument, role): (&Argument, Role)| {
        let target = match role {
            Role::Integer(Some(_)) | Role::Pointer => "i64",
            Role::Data | Role::Location | Role::Text | Role::Procedure => "u8",
            _ => "i32",
        };
        (argument.name.clone(), format!("*mut {target}"))
    };
    let ierror = routine.has_ierror().then(|| ("ierror".into(), "*mut i32".into()));
    let texts = routine.arguments().filter(|(_, role)| *role == Role::Text);
    let lengths = texts.map(|(argument, _)| (format!("{}_hidden", argument.name), "Length".into()));
    routine.arguments().map(by_address).chain(ierror).chain(lengths).collect()
}

fn function(routine: &Routine, names: &[String], body: &str) -> String {
    let [name, aliases @ ..] = names else { return String::new() };
    let parameters: Vec<_> = parameters(routine).iter().map(|(name, of)| format!("{name}: {of}")).collect();
    let returns = routine.function.returns.as_ref().map_or("()", |kind| kind.rust);
    format!(
        "#[unsafe(no_mangle)]\nunsafe extern \"C\" fn {name}({}) -> {returns} {{ unsafe {{\n{body}\n}} }}\naliases!({name}: {});\n\n",
        parameters.join(", "),
        aliases.join(", ")
    )
}

/// Passes the addresses in descriptors to the entry point called `plain`.
fn with_descriptors(routine: &Routine, plain: &str) -> String {
    let (mut text, is_kept) = (String::new(), routine.keeps_addresses());
    for (Argument { name, .. }, role) in routine.arguments() {
        match role {
            Role::Data => {
                text +=
                    &format!("let {name} = Choice::new({name}, {is_kept});\nlet {name} = {name}.address();\n")
            }
            Role::Location => text += &format!("let {name} = Choice::first({name});\n"),
            _ => {}
        }
    }
    let passed: Vec<_> = parameters(routine).into_iter().map(|(name, _)| name).collect();
    text + &format!("{plain}({})", passed.join(", "))
}

fn body(routine: &Routine, gives_pointers: bool) -> String {
    let mut body = Body::default();
    let (callee, is_external) = match &*routine.function.name {
        "MPI_F_sync_reg" => return String::new(),
        "MPI_Grequest_start" => ("grequest_start", false),
        "MPI_Register_datarep" => ("register_datarep::<i32>", false),
        "MPI_Register_datarep_c" => ("register_datarep::<i64>", false),
        name => match attribute_hook(&routine.function) {
            Some(hook) => {
                body.pass("*const u8", format!("c\"{name}\".as_ptr().cast()"));
                (hook, true)
            }
            None => (name, true),
        },
    };
    for argument in &routine.function.arguments {
        match &*argument.name {
            "buffer_addr" if !gives_pointers => body.pass("*mut i64", "&mut 0".into()),
            _ => body.add(routine, argument),
        }
    }
    let Body { before, passed, types, after } = body;
    let returns = routine.function.returns.as_ref().map_or("i32", |kind| kind.rust);
    let types: Vec<_> = types.iter().map(|of| format!("_: {of}")).collect();
    let declaration = match is_external {
        true => format!("unsafe extern \"C\" {{ fn {callee}({}) -> {returns}; }}\n", types.join(", ")),
        false => String::new(),
    };
    let end = match &routine.function.returns {
        Some(_) => "outcome",
        None if routine.has_ierror() => "report(ierror, outcome);",
        None => "",
    };
    format!("{declaration}{before}let outcome = {callee}({});\n{after}{end}", passed.join(", "))
}

/// The function of `libmpi` that stands for one whose attributes are C's pointers.
fn attribute_hook(function: &Function) -> Option<&'static str> {
    let find = |name: &str| function.arguments.iter().find(|argument| argument.name == name);
    match find("attribute_val") {
        Some(Argument { direction: Direction::In, .. }) => Some("canele_fortran_set_attr"),
        Some(_) => Some("canele_fortran_get_attr"),
        None => function
            .arguments
            .first()?
            .kind
            .name
            .ends_with("_attr_function")
            .then_some("canele_fortran_create_keyval"),
    }
}

impl Body {
    fn add(&mut self, routine: &Routine, argument: &Argument) {
        let Argument { name, direction, kind, .. } = argument;
        let (is_input, is_list) = (*direction == Direction::In, is_array(argument));
        let width =
            if kind.rust == "i32" || kind.is_handle() || kind.name == "range" { "i32" } else { "i64" };
        match (routine.role(argument), &*kind.name) {
            (Role::Absent, _) => self.pass("usize", "0".into()),
            (Role::Data, _) if routine.function.name.contains("attach") => {
                self.pass("*mut u8", format!("pool_at({name})"))
            }
            (Role::Data | Role::Location, _) => self.pass("*mut u8", format!("buffer_at({name})")),
            (Role::Pointer, _) if name == "buffer_addr" => {
                self.through(name, "i64", format!("*{name}"), "detached($)")
            }
            (Role::Logical, "pointer" | "value") => self.pass("*mut i32", name.clone()),
            (Role::Procedure, _) => self.pass("*mut u8", name.clone()),
            (Role::Status, _) => self.pass("*mut i32", format!("statuses_at({name})")),
            (Role::Text, _) => self.add_text(routine, argument),
            (Role::Narrow, _) if is_list => {
                self.keep(name, format!("widened({name}, *count)"), "*const i64", "as_ptr()")
            }
            (Role::Narrow, _) if is_input => self.pass("i64", format!("(*{name}).into()")),
            (Role::Narrow, _) => self.through(name, "i64", format!("(*{name}).into()"), "$ as i32"),
            (_, "file") if is_input => self.pass("usize", format!("*{name} as u32 as usize")),
            (_, "file") => self.through(name, "usize", format!("*{name} as u32 as usize"), "$ as i32"),
            (_, "weight") => self.pass("*mut i32", format!("weights_at({name})")),
            (_, "error_code") if is_list => self.pass("*mut i32", format!("error_codes_at({name})")),
            (_, "index") if is_list => {
                self.before += "*outcount = UNDEFINED;\n";
                self.after += &format!("count_from_one({name}, *outcount);\n");
                self.pass("*mut i32", name.clone());
            }
            (_, "index") if !is_input => {
                self.before += &format!("*{name} = UNDEFINED;\n");
                self.after += &format!("count_from_one({name}, 1);\n");
                self.pass("*mut i32", name.clone());
            }
            // C counts the zero that ends a string.
            _ if name == "buflen" || name == "pset_len" => {
                self.through(
                    name,
                    "i32",
                    format!("(*{name}).saturating_add((*{name} > 0).into())"),
                    "$ - i32::from($ > 0)",
                );
            }
            // Programs count on a request's callbacks to be given their own variable, as other libraries do.
            _ if name == "extra_state" && routine.has("request") => self.pass("*mut i64", name.clone()),
            _ if is_input && !is_list => self.pass(width, format!("*{name}")),
            _ => self.pass(&format!("*mut {width}"), name.clone()),
        }
    }

    fn add_text(&mut self, routine: &Routine, Argument { name, direction, kind, .. }: &Argument) {
        let this = format!("{name}, {name}_hidden");
        // Only the root's lists need have an end.
        let at_root = |count: &str| format!("if is_root(*root, *comm) {{ {count} }} else {{ 0 }}");
        let made = match &*kind.name {
            "argument" => format!("Words::arguments({this}, {})", at_root("1")),
            "argument_list" => format!("Lists::new({this}, {})", at_root("*count")),
            "word" => format!("Words::counted({this}, {})", at_root("*count")),
            _ if *direction == Direction::Out => {
                self.after += &format!("{name}_c.store({this});\n");
                "Room::new()".into()
            }
            // Leading blanks are part of a name or a message.
            _ if routine.function.name.ends_with("_set_name") || name == "string" => {
                format!("Text::whole({this})")
            }
            _ => format!("Text::trimmed({this})"),
        };
        self.keep(name, made, "*mut u8", "pointer()");
    }

    fn pass(&mut self, of: &str, value: String) {
        self.types.push(of.into());
        self.passed.push(value);
    }

    /// Passes what `method` gives of a value that lasts for the call.
    fn keep(&mut self, name: &str, made: String, of: &str, method: &str) {
        self.before += &format!("let mut {name}_c = {made};\n");
        self.pass(of, format!("{name}_c.{method}"));
    }

    /// Passes a variable of C's in place of Fortran's, which afterwards gets `back`. In that, `$` is C's.
    fn through(&mut self, name: &str, of: &str, first: String, back: &str) {
        self.before += &format!("let mut {name}_c: {of} = {first};\n");
        self.after += &format!("*{name} = {};\n", back.replace('$', &format!("{name}_c")));
        self.pass(&format!("*mut {of}"), format!("&mut {name}_c"));
    }
}
