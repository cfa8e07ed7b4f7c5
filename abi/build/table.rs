//! Reads `api.txt`, whose head describes its format. A malformed row stops the build.

use crate::kind::Kind;

/// One exported function. A `large` row of the table gives two.
pub struct Function {
    /// The name in C, such as `MPI_Send_c`.
    pub name: String,
    /// The path of the function that does the work, within `canele_mpi`.
    pub target: String,
    /// Whether it may be called while MPI is not running.
    pub anytime: bool,
    pub arguments: Vec<Argument>,
    /// What it returns in place of an error code.
    pub returns: Option<Kind>,
}

pub struct Argument {
    pub name: String,
    pub direction: Direction,
    pub kind: Kind,
    pub shape: Shape,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    In,
    Out,
    InOut,
}

#[derive(PartialEq)]
pub enum Shape {
    Scalar,
    /// An array as long as the named argument says.
    Array(String),
    /// An array whose length only the function can tell.
    OpenArray,
    /// A buffer with the arguments that describe it, or a string with the name of its limit.
    Described(Vec<String>),
}

impl Function {
    pub fn argument(&self, name: &str) -> &Argument {
        let found = self.arguments.iter().find(|argument| argument.name == name);
        found.unwrap_or_else(|| panic!("api.txt: {} has no argument {name}", self.name))
    }
}

pub fn parse(text: &str) -> Vec<Function> {
    let text = text.replace("\n    ", " ");
    let mut chapter = "";
    let mut functions = Vec::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            chapter = name;
            continue;
        }
        let forms: &[bool] = if line.contains("large MPI_") { &[false, true] } else { &[false] };
        for &large in forms {
            functions
                .push(function(chapter, line, large).unwrap_or_else(|| panic!("api.txt: bad row: {line}")));
        }
    }
    functions
}

fn function(chapter: &str, row: &str, large: bool) -> Option<Function> {
    let (head, rest) = row.split_once('(')?;
    let (arguments, tail) = rest.rsplit_once(')')?;
    let mut flags: Vec<&str> = head.split(' ').collect();
    let name = flags.pop()?;
    flags.iter().all(|flag| ["anytime", "large"].contains(flag)).then_some(())?;
    Some(Function {
        name: format!("{name}{}", if large { "_c" } else { "" }),
        target: format!("{chapter}::{}", name.split_once('_')?.1.to_lowercase()),
        anytime: flags.contains(&"anytime"),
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
