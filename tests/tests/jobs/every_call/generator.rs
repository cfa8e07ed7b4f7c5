//! Writes a C program that makes every call of the API table which takes a buffer.
//!
//! A call's arguments, and the scene of `tests/c/gpu_every_call.h` that it needs, follow from the kinds and names of
//! its parameters. What these cannot tell follows from the standard's habits of naming, such as `_init`.

use canele_api::{Argument, Direction, Function, Shape};

/// Why a function cannot be called.
type Refusal = String;

pub fn takes_a_buffer(function: &Function) -> bool {
    function.arguments.iter().any(is_buffer)
}

/// The program, for after the header; or a line for each function that it cannot call.
pub fn program(table: &[Function]) -> Result<String, String> {
    let (mut stubs, mut rows, mut refusals) = (String::new(), String::new(), String::new());
    for function in table.iter().filter(|function| takes_a_buffer(function)) {
        match Call::new(function).write(table) {
            Ok((stub, row)) => (stubs, rows) = (stubs + &stub, rows + &row),
            Err(why) => refusals += &format!("{}: {why}\n", function.name),
        }
    }
    let main =
        "static void every_call(void) { run_calls(calls, LENGTH(calls)); }\n\nMAIN(CASE(every_call))\n";
    let program = format!("{stubs}static const struct call calls[] = {{\n{rows}}};\n\n{main}");
    if refusals.is_empty() { Ok(program) } else { Err(refusals) }
}

fn is_buffer(argument: &Argument) -> bool {
    argument.kind.name == "buffer"
}

/// The parameters that describe a buffer or a target.
fn description(argument: &Argument) -> &[String] {
    if let Shape::Described(names) = &argument.shape { names } else { &[] }
}

struct Call<'a> {
    function: &'a Function,
    /// Its name without `_c`.
    stem: &'a str,
    buffers: Vec<&'a Argument>,
}

impl<'a> Call<'a> {
    fn new(function: &'a Function) -> Self {
        let buffers = function.arguments.iter().filter(|argument| is_buffer(argument)).collect();
        Self { function, stem: function.name.trim_end_matches("_c"), buffers }
    }

    fn has(&self, name: &str) -> bool {
        self.function.arguments.iter().any(|argument| argument.name == name)
    }

    /// Its functions, and its `struct call`.
    fn write(&self, table: &[Function]) -> Result<(String, String), Refusal> {
        let name = &self.function.name;
        let mut stubs = self.stub(&format!("make_{name}"))?;
        let mut undo = "NULL".into();
        if let Some(counterpart) = self.counterpart(table)? {
            undo = format!("undo_{name}");
            stubs += &Call::new(counterpart).stub(&undo)?;
        }
        let (scene, traits, count) = (self.scene()?, self.traits(), self.buffers.len());
        let forms = self.buffers.iter().map(|buffer| self.form(buffer)).collect::<Vec<_>>().join(", ");
        Ok((
            stubs,
            format!("    {{\"{name}\", {scene}, make_{name}, {undo}, {traits}, {count}, {{{forms}}}}},\n"),
        ))
    }

    /// The function that ends what this one begins.
    fn counterpart<'t>(&self, table: &'t [Function]) -> Result<Option<&'t Function>, Refusal> {
        let name = self.stem.replace("_begin", "_end").replace("_attach", "_detach");
        let found =
            table.iter().find(|function| function.name == name).ok_or(format!("the table lacks {name}"));
        (name != self.stem).then_some(found).transpose()
    }

    fn scene(&self) -> Result<&'static str, Refusal> {
        let is_room = self.buffers.iter().all(|buffer| description(buffer).len() == 1);
        let window = self.function.arguments.iter().find(|argument| argument.kind.name == "win");
        Ok(match window.map(|window| window.direction) {
            Some(Direction::Out) if is_room => "making_a_window",
            Some(Direction::In) if is_room => "attaching_to_a_window",
            Some(Direction::In) if self.has("target_rank") => "in_an_epoch",
            None if is_room && self.stem.contains("_attach") => "attaching_a_buffer",
            None if !is_room && self.has("fh") => "on_a_file",
            None if !is_room && self.has("dest") != (self.has("source") || self.has("message")) => {
                "with_a_peer"
            }
            None if !is_room => "by_itself",
            _ => return Err("no scene uses its buffer".into()),
        })
    }

    fn traits(&self) -> String {
        let is_collective = self.has("sendbuf") && self.has("recvbuf") && !self.has("dest");
        let traits = [
            ("SENDS", self.has("dest")),
            ("RECEIVES", self.has("source") || self.has("message")),
            ("MATCHED", self.has("message")),
            ("PARTITIONED", self.has("partitions")),
            ("PERSISTENT", self.stem.ends_with("_init")),
            ("ENQUEUED", self.stem.ends_with("_enqueue")),
            ("SPLIT", self.stem.ends_with("_begin")),
            ("ROOTED", self.has("root")),
            ("SCATTERS", self.has("root") && self.function.target.contains("scatter")),
            ("MAY_BE_IN_PLACE", is_collective && !self.function.target.contains("neighbor")),
            ("TAKES_TURNS", self.has("fh") && self.stem.ends_with("_shared")),
        ];
        traits.iter().filter(|(_, holds)| *holds).fold("0".into(), |all, (name, _)| format!("{all} | {name}"))
    }

    /// The `enum form` of a buffer or a target. Those that share the first buffer's datatype share its form.
    fn form(&self, data: &Argument) -> &'static str {
        let datatype_of =
            |data: &'a Argument| description(data).last().filter(|_| description(data).len() > 1);
        let first = self.buffers.iter().find_map(|buffer| datatype_of(buffer));
        match description(data) {
            _ if data.name == "compare_addr" => "EXPECTED",
            [] | [_] => "PLAIN",
            names if names.iter().any(|name| name == "1") => "PLAIN",
            [.., datatype] if Some(datatype) == first => "FIRST",
            _ => "SECOND",
        }
    }

    /// A C function of that name, which makes the call. Arrays last until its next call, as a request needs.
    fn stub(&self, title: &str) -> Result<String, Refusal> {
        let (mut before, mut passed, mut after) = (String::new(), Vec::new(), String::new());
        for argument @ Argument { name, kind, .. } in &self.function.arguments {
            let refusal = || format!("no rule gives its argument {name}, of the kind {}", kind.name);
            let (c, value) = (kind.c, self.value(argument).ok_or_else(refusal)?);
            passed.push(match (&argument.shape, &*value) {
                (Shape::OpenArray, _) => {
                    before += &format!("    static {c} {name}_[PARTS];\n");
                    before +=
                        &format!("    for (int part = 0; part < PARTS; part++) {name}_[part] = {value};\n");
                    format!("{name}_")
                }
                (Shape::Array(_), _) => return Err(refusal()),
                (_, "position") => {
                    before += &format!("    {c} position_ = position;\n");
                    after += "    position = position_;\n";
                    "&position_".into()
                }
                _ => value,
            });
        }
        let call = format!("{}({})", self.function.name, passed.join(", "));
        Ok(format!("static void {title}(void) {{\n{before}    CHECK({call} == MPI_SUCCESS);\n{after}}}\n\n"))
    }

    /// An argument in C; for an array, the element for `part`.
    fn value(&self, argument: &Argument) -> Option<String> {
        let Argument { name, direction, kind, .. } = argument;
        if let Some(slot) = self.buffers.iter().position(|buffer| buffer.name == *name) {
            return Some(format!("buffer({slot})"));
        }
        if let Some(data) = self.function.arguments.iter().find(|data| description(data).contains(name)) {
            return self.describing(argument, data);
        }
        let value = match (&*kind.name, &**name, direction) {
            ("rank", "dest" | "target_rank", Direction::In) => "next",
            ("rank", "source", Direction::In) => "previous",
            ("rank", "root", Direction::In) => "root()",
            ("tag", _, Direction::In) => "0",
            ("op", _, Direction::In) => "operation()",
            ("info", _, Direction::In) => "MPI_INFO_NULL",
            ("offset", _, Direction::In) => "offset()",
            ("comm" | "session" | "win" | "file", _, Direction::In) => &kind.name,
            ("request" | "status" | "win", _, Direction::Out) | ("message", _, Direction::InOut) => {
                return Some(format!("&{}", kind.name));
            }
            ("late_status", _, Direction::Out) => "&status",
            (_, "position", Direction::InOut) => "position",
            ("int", "partitions", Direction::In) => "PARTS",
            ("displacement", "disp_unit", Direction::In) => "1",
            ("string", "datarep", Direction::In) => "\"external32\"",
            // The rest are of counterparts.
            ("pointer" | "location", "buf" | "base", Direction::In) => "buffer(0)",
            ("pointer", "buffer_addr", Direction::Out) => "&(void *){0}",
            ("count", "size", Direction::Out) => "&(int){0}",
            _ => return None,
        };
        Some(value.into())
    }

    /// The same for one that describes `data`.
    fn describing(&self, argument: &Argument, data: &Argument) -> Option<String> {
        let (names, form) = (description(data), self.form(data));
        let has_many_types = || self.function.argument(&names[names.len() - 1]).shape == Shape::OpenArray;
        Some(match &*argument.kind.name {
            _ if names.len() == 1 => {
                format!("size_of({})", self.buffers.iter().position(|buffer| buffer.name == data.name)?)
            }
            "count" | "large_count" => format!("sides[{form}].count"),
            "datatype" => format!("sides[{form}].type"),
            "aint" if !is_buffer(data) => "0".into(),
            "displacement" | "aint" if has_many_types() => {
                format!("displacement({form}, part) * sides[{form}].extent")
            }
            "displacement" => format!("displacement({form}, part)"),
            _ => return None,
        })
    }
}
