//! The form of a help text.
//!
//! Blank lines part its blocks, of which the first is the usage. A block is prose, or a list under an optional
//! heading. An entry of a list is indented by two spaces, and its meaning follows after two more or on lines that are
//! indented further.

#[derive(Debug, PartialEq)]
pub(super) enum Block {
    Prose(&'static str),
    Heading(&'static str),
    Entry(Entry),
}

#[derive(Debug, PartialEq)]
pub(super) struct Entry {
    /// Such as `-n, -np N` or `report TRACE [--perfetto]`.
    pub term: &'static str,
    pub meaning: String,
}

/// The usage, and the rest.
pub(super) fn parse(help: &'static str) -> (&'static str, Vec<Block>) {
    let (usage, rest) = help.split_once("\n\n").unwrap_or((help, ""));
    let mut blocks = Vec::new();
    for block in rest.split("\n\n") {
        if !block.lines().any(|line| line.starts_with("  ")) {
            blocks.push(Block::Prose(block.trim_end()));
            continue;
        }
        for line in block.lines() {
            match (line.strip_prefix("  "), blocks.last_mut()) {
                (None, _) => blocks.push(Block::Heading(line.trim_end_matches(':'))),
                (Some(more), Some(Block::Entry(entry))) if more.starts_with(' ') => {
                    entry.meaning = format!("{} {}", entry.meaning, more.trim()).trim().into();
                }
                (Some(line), _) => {
                    let (term, meaning) = line.split_once("  ").unwrap_or((line, ""));
                    blocks.push(Block::Entry(Entry { term, meaning: meaning.trim().into() }));
                }
            }
        }
    }
    (usage.trim_start_matches("Usage: "), blocks)
}

pub(super) fn entries(help: &'static str) -> Vec<Entry> {
    let entry = |block| if let Block::Entry(entry) = block { Some(entry) } else { None };
    parse(help).1.into_iter().filter_map(entry).collect()
}

impl Entry {
    /// The spellings of its command or option, and then the words that may follow one.
    pub fn words(&self) -> (Vec<&'static str>, Vec<&'static str>) {
        let mut words: Vec<_> = self.term.split(' ').collect();
        let spellings = words.iter().take_while(|word| word.ends_with(',')).count() + 1;
        let rest = words.split_off(spellings.min(words.len()));
        let bare = |word: &'static str| word.trim_matches(['[', ']', ',']);
        (words.into_iter().map(bare).collect(), rest.into_iter().map(bare).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_headings_and_entries_are_told_apart() {
        let help =
            "Usage: a [B]\n\nOne:\ntwo.\n\nList:\n  -n, -np N  Three\n     four\n  go [--far]\n    Five\n";
        let entry = |term, meaning: &str| Block::Entry(Entry { term, meaning: meaning.into() });
        let blocks = vec![
            Block::Prose("One:\ntwo."),
            Block::Heading("List"),
            entry("-n, -np N", "Three four"),
            entry("go [--far]", "Five"),
        ];
        assert_eq!(parse(help), ("a [B]", blocks));
        let words: Vec<_> = entries(help).iter().map(Entry::words).collect();
        assert_eq!(words, [(vec!["-n", "-np"], vec!["N"]), (vec!["go"], vec!["--far"])]);
    }

    #[test]
    fn every_entry_of_every_help_has_a_meaning() {
        for entry in crate::manual::TOPICS.iter().flat_map(|topic| entries(topic.help)) {
            assert!(!entry.meaning.is_empty(), "`{}` needs two spaces before its meaning", entry.term);
        }
    }
}
