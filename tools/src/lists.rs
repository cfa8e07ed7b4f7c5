//! Lists that are kept as one string: the words of a command, and variables such as `LD_PRELOAD`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use canele_launch::launcher::Program;

/// `command`, cut at white space.
pub(crate) fn words(command: &OsStr) -> Vec<OsString> {
    let words = command.as_bytes().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    words.map(|word| OsStr::from_bytes(word).into()).collect()
}

/// The `first` entries and then the `rest`, between colons. Empty ones are left out, since in a search path they
/// would stand for the working directory.
pub(crate) fn joined(
    first: impl IntoIterator<Item: Into<OsString>>,
    rest: impl IntoIterator<Item: Into<OsString>>,
) -> OsString {
    let all = first.into_iter().map(Into::into).chain(rest.into_iter().map(Into::into));
    all.filter(|entry: &OsString| !entry.is_empty()).collect::<Vec<_>>().join(":".as_ref())
}

/// Puts `entries` at the end of the variable `name` of `program`.
pub(crate) fn append(program: &mut Program, name: &str, entries: impl IntoIterator<Item: Into<OsString>>) {
    program.environment.push((name.into(), joined(program.variable(name), entries)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_variable_adds_no_entry() {
        assert_eq!(joined(["/a"], ["/b:/c"]), "/a:/b:/c");
        assert_eq!(joined(["/a"], [""]), "/a");
        assert_eq!(joined([""], ["/a", "/b"]), "/a:/b");
    }
}
