//! Reads `api.txt`, whose head describes its format. A malformed row stops the build.

mod kind;

pub use kind::Kind;

/// The table.
pub const TEXT: &str = include_str!("../../api.txt");

/// One exported function. A `large` row of the table gives two, and a `collective` one three times as many.
pub struct Function {
    /// The name in C, such as `MPI_Send_c`.
    pub name: String,
    /// The path of the function that does the work, within `canele_mpi`.
    pub target: String,
    /// Whether it may be called while MPI is not running.
    pub anytime: bool,
    /// Whether it is of the tool interface.
    pub is_tool: bool,
    /// Whether C may pass further arguments, which are ignored.
    pub is_variadic: bool,
    /// The form that its target is told, if it is: its width, or that of a collective.
    pub form: Option<&'static str>,
    /// Its arguments in C.
    pub arguments: Vec<Argument>,
    /// What it returns in place of an error code.
    pub returns: Option<Kind>,
}

/// One argument of a function.
#[derive(Clone)]
pub struct Argument {
    /// The standard's name for it.
    pub name: String,
    /// Whether it is read or written.
    pub direction: Direction,
    /// What it means.
    pub kind: Kind,
    /// How many values it has.
    pub shape: Shape,
}

/// What a function does with an argument.
#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    /// Reads it.
    In,
    /// Writes it.
    Out,
    /// Reads it, and may change it.
    InOut,
    /// An output that may be a null pointer.
    Optional,
}

/// How many values an argument has.
#[derive(Clone, PartialEq)]
pub enum Shape {
    /// One.
    Scalar,
    /// An array as long as the named argument says.
    Array(String),
    /// An array whose length only the function can tell.
    OpenArray,
    /// A buffer with the arguments that describe it, or a string with the name of its limit.
    Described(Vec<String>),
}

impl Function {
    /// The argument that the table refers to by `name`.
    pub fn argument(&self, name: &str) -> &Argument {
        let found = self.arguments.iter().find(|argument| argument.name == name);
        found.unwrap_or_else(|| panic!("api.txt: {} has no argument {name}", self.name))
    }
}

/// The functions of a table, in its order.
pub fn parse(text: &str) -> Vec<Function> {
    let text = text.replace("\n    ", " ");
    let mut chapter = "";
    let mut functions = Vec::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if line.starts_with("variable ") {
            continue;
        }
        if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            chapter = name;
            continue;
        }
        let forms: &[bool] = if line.contains("large MPI") { &[false, true] } else { &[false] };
        for &large in forms {
            let read =
                || function(chapter, line, large).unwrap_or_else(|| panic!("api.txt: bad row: {line}"));
            if line.starts_with("collective ") {
                functions.extend(three_forms(read));
            } else {
                functions.push(read());
            }
        }
    }
    functions
}

/// A collective's blocking, nonblocking and persistent forms.
fn three_forms(read: impl Fn() -> Function) -> [Function; 3] {
    let form = |form, rename: fn(&str) -> String, more: &[&str]| {
        let mut function = read();
        let (name, width) = function.name.split_at(function.name.trim_end_matches("_c").len());
        function.name = format!("MPI_{}{width}", rename(&name["MPI_".len()..]));
        function.arguments.extend(more.iter().filter_map(|text| argument(text, false)));
        Function { form: Some(form), ..function }
    };
    [
        form("collectives::forms::Blocking", str::to_string, &[]),
        form(
            "collectives::forms::Nonblocking",
            |name| format!("I{}", name.to_lowercase()),
            &["request: out request"],
        ),
        form(
            "collectives::forms::Persistent(info)",
            |name| format!("{name}_init"),
            &["info: info", "request: out request"],
        ),
    ]
}

fn function(chapter: &str, row: &str, large: bool) -> Option<Function> {
    let (head, rest) = row.split_once('(')?;
    let (arguments, tail) = rest.rsplit_once(')')?;
    let mut flags: Vec<&str> = head.split(' ').collect();
    let name = flags.pop()?;
    flags
        .iter()
        .all(|flag| ["anytime", "collective", "large", "told", "tool", "variadic"].contains(flag))
        .then_some(())?;
    Some(Function {
        name: format!("{name}{}", if large { "_c" } else { "" }),
        target: format!("{chapter}::{}", name.split_once('_')?.1.to_lowercase()),
        anytime: flags.contains(&"anytime") || flags.contains(&"tool"),
        is_tool: flags.contains(&"tool"),
        is_variadic: flags.contains(&"variadic"),
        form: flags.contains(&"told").then_some(if large { "Form::Large" } else { "Form::Classic" }),
        arguments: split_arguments(arguments).map(|text| argument(text, large)).collect::<Option<_>>()?,
        returns: match tail {
            "" => None,
            _ => Some(Kind::named(tail.strip_prefix(" -> ")?, large)?),
        },
    })
}

/// Splits at the commas that are outside parentheses.
fn split_arguments(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let separates = move |letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        letter == ',' && depth == 0
    };
    text.split(separates).map(str::trim).filter(|argument| !argument.is_empty())
}

fn argument(text: &str, large: bool) -> Option<Argument> {
    let (name, rest) = text.split_once(": ")?;
    let (direction, rest) = match rest.split_once(' ') {
        Some(("out", rest)) => (Direction::Out, rest),
        Some(("optional", rest)) => (Direction::Optional, rest),
        Some(("inout", rest)) => (Direction::InOut, rest),
        _ => (Direction::In, rest),
    };
    let (kind, shape) = if let Some(kind) = rest.strip_suffix("[]") {
        (kind, Shape::OpenArray)
    } else if let Some((kind, length)) = rest.split_once('[') {
        (kind, Shape::Array(length.strip_suffix(']')?.into()))
    } else if let Some((kind, names)) = rest.split_once('(') {
        (kind, Shape::Described(names.strip_suffix(')')?.split(", ").map(String::from).collect()))
    } else {
        (rest, Shape::Scalar)
    };
    Some(Argument { name: name.into(), direction, kind: Kind::named(kind, large)?, shape })
}
