//! The words of a program's command line that are the launcher's.

use std::ops::Range;

use canele_base::Settings;
use canele_base::settings::Launcher;

/// How the address of rank 0 begins.
pub(super) const SCHEME: &str = "canele://";

/// What the command line says.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Arguments {
    /// What follows `-R`, which is empty if nothing does.
    pub(super) driver: Option<String>,
    /// `HOST:PORT` of rank 0. It is given to rank 1 only.
    pub(super) address: Option<String>,
    /// Where they are among the words.
    taken: Vec<Range<usize>>,
}

impl Arguments {
    /// Reads `words`, the first of which is the program.
    pub(super) fn parse(words: &[String]) -> Self {
        let (mut arguments, mut words) = (Self::default(), words.iter().enumerate().skip(1));
        while let Some((at, word)) = words.next() {
            if word == "-R" {
                arguments.driver = Some(words.next().map_or_else(String::new, |(_, driver)| driver.clone()));
                arguments.taken.push(at..at + 2);
            } else if let Some(address) = word.strip_prefix(SCHEME) {
                arguments.address = Some(address.into());
                arguments.taken.push(at..at + 1);
            }
        }
        arguments
    }
}

/// Whether the launcher reads this process's command line.
pub fn has_launcher_arguments() -> bool {
    Settings::from_env().is_ok_and(|(settings, _)| settings.launcher == Some(Launcher::Cmdline))
}

/// Where in `words`, such a command line, the program's own are.
pub fn own_arguments(words: &[String]) -> Vec<usize> {
    let taken = Arguments::parse(words).taken;
    (0..words.len()).filter(|at| !taken.iter().any(|range| range.contains(at))).collect()
}

/// `word` as a shell must be given it.
pub(super) fn quoted(word: &str) -> String {
    let is_plain = |each: char| each.is_ascii_alphanumeric() || "%+,-./:=@_".contains(each);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_launchers_words_may_be_anywhere() {
        let words = ["./a", "canele://n1:9", "-x", "-R", "tcp", "y"].map(String::from);
        let (driver, address) = (Some("tcp".into()), Some("n1:9".into()));
        assert_eq!(Arguments::parse(&words), Arguments { driver, address, taken: vec![1..2, 3..5] });
    }

    #[test]
    fn only_words_that_a_shell_would_change_are_quoted() {
        assert_eq!(["./a", "", "it's $x"].map(quoted), ["./a", "''", r"'it'\''s $x'"]);
    }
}
