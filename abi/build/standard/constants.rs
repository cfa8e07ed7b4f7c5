//! Reads `standard/constants.txt`, whose head describes its format.

use canele_api::Kind;

/// The constants of one kind.
pub struct Section<'a> {
    pub name: &'a str,
    /// Each one's name without `MPI_`, and its value as it is written.
    pub constants: Vec<(&'a str, &'a str)>,
}

pub fn parse(text: &str) -> Vec<Section<'_>> {
    let mut sections: Vec<Section> = Vec::new();
    for word in text.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace) {
        let name = word.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        match (name, word.split_once('='), sections.last_mut()) {
            (Some(name), ..) => sections.push(Section { name, constants: Vec::new() }),
            (_, Some(constant), Some(section)) => section.constants.push(constant),
            _ => panic!("constants.txt: bad word: {word}"),
        }
    }
    sections
}

impl Section<'_> {
    fn handle(&self) -> Option<Kind> {
        Kind::named(self.name, false).filter(Kind::is_handle)
    }

    /// The Rust type that implements its `Translation`.
    pub fn rust(&self) -> String {
        let capitalised = |word: &str| word[..1].to_uppercase() + &word[1..];
        self.handle().map_or_else(|| self.name.split('_').map(capitalised).collect(), |kind| kind.rust.into())
    }

    /// Its part of `mpi_abi.h`.
    pub fn definitions(&self) -> String {
        let handle = self.handle().map(|kind| kind.c).filter(|c| c.starts_with("MPI_"));
        let line = |&(name, value): &(&str, &str)| match handle {
            Some(c) => format!("#define MPI_{name} (({c}){value})\n"),
            None if value.starts_with('-') => format!("#define MPI_{name} ({value})\n"),
            None => format!("#define MPI_{name} {value}\n"),
        };
        let typedef = handle.map(|c| format!("typedef struct MPI_ABI_{} *{c};\n", &c["MPI_".len()..]));
        typedef.into_iter().chain(self.constants.iter().map(line)).chain(["\n".into()]).collect()
    }

    /// Its translation, as a call of a macro of `src/standard/values.rs`.
    pub fn translation(&self) -> String {
        let macro_name = match self.name {
            "untranslated" => return String::new(),
            "amode" | "assertion" => "bits",
            _ if self.handle().is_some() => "handles",
            _ => "integers",
        };
        let pairs = self.constants.iter().map(|(name, value)| format!("\"MPI_{name}\" = {value}, "));
        format!("{macro_name}!({}: {});\n", self.rust(), pairs.collect::<String>())
    }
}
