//! The exported variables: constants of the standard that MPICH's ABI has a program read at run time.

/// A pointer that stands for something, and leads nowhere.
pub struct Variable<'a> {
    name: &'a str,
    /// Its type in `mpi.h`.
    c: &'a str,
    /// The path of its value, a `usize`, within `canele_mpi`.
    value: &'a str,
}

/// Reads the rows of `api.txt` that are variables.
pub fn parse(text: &str) -> Vec<Variable<'_>> {
    let rows = text.lines().filter_map(|line| line.strip_prefix("variable "));
    rows.map(|row| Variable::parse(row).unwrap_or_else(|| panic!("api.txt: bad variable: {row}"))).collect()
}

impl<'a> Variable<'a> {
    fn parse(row: &'a str) -> Option<Self> {
        let (name, rest) = row.split_once(": ")?;
        let (c, value) = rest.split_once(" = ")?;
        Some(Self { name, c, value })
    }

    /// A program may be linked with its own copy, so the library knows the value and never reads the variable.
    pub fn definition(&self) -> String {
        format!("#[unsafe(no_mangle)]\nstatic mut {}: usize = canele_mpi::{};\n\n", self.name, self.value)
    }

    pub fn declaration(&self) -> String {
        format!("extern {} {};\n", self.c, self.name).replace("* ", "*")
    }
}
