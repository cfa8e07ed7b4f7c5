//! Shell completion. A shell's script only hands the line to `canele complete`, and offers files if that has nothing.

use std::process::ExitCode;

use canele_base::{Result, Settings};

use super::help::{Entry, entries};
use super::{Topic, check_name, plain};
use crate::{HELP, command_named, print, usage};

/// The command that the scripts run. People have no use for it.
pub(crate) const COMPLETE: &str = "complete";

/// A word, and what it means.
type Offer = (String, String);

/// `canele completions SHELL NAME`.
pub(crate) fn script(shell: &str, name: &str) -> Result<ExitCode> {
    check_name(name)?;
    let script = match shell {
        "bash" => include_str!("completion.bash"),
        "zsh" => include_str!("completion.zsh"),
        "fish" => include_str!("completion.fish"),
        _ => {
            return Err(usage(format!(
                "there are completions for bash, zsh and fish, but not for `{shell}`"
            )));
        }
    };
    print(script.replace("@NAME@", name))
}

/// Prints what the last word of `line` may become, each with its meaning after a tab.
pub(crate) fn complete(line: &str) -> Result<ExitCode> {
    print(offers(line).iter().map(|(word, meaning)| format!("{word}\t{meaning}\n")).collect::<String>())
}

fn offers(line: &str) -> Vec<Offer> {
    let (before, typed) = line.rsplit_once(' ').unwrap_or_default();
    let mut words = before.split_whitespace();
    let command = words.next().and_then(|program| command_named(program.as_ref())).or_else(|| words.next());
    let previous = words.last().unwrap_or_default();
    let mut offers = match command.map(|command| (command, Topic::of(command))) {
        None => entries(HELP).iter().flat_map(spellings).collect(),
        Some((_, Some(topic))) => options(&entries(topic.help), previous, typed),
        Some((command, None)) => {
            let entry = entries(HELP).into_iter().find(|entry| entry.words().0.contains(&command));
            entry.map_or_else(Vec::new, |entry| arguments(&entry.words().1, previous, typed))
        }
    };
    offers.retain(|(word, _)| word.starts_with(typed));
    offers.dedup_by(|one, other| one.0 == other.0);
    offers
}

/// For a command whose help has an entry for each option.
fn options(entries: &[Entry], previous: &str, typed: &str) -> Vec<Offer> {
    if typed.starts_with("-D") && entries.iter().any(|entry| entry.term.starts_with("-D")) {
        let settings = Settings::default().entries().into_iter();
        return settings.map(|setting| (format!("-D{}=", setting.name), plain(setting.meaning))).collect();
    }
    if typed.starts_with('-') {
        return entries.iter().flat_map(spellings).collect();
    }
    let taking = entries.iter().filter(|entry| entry.words().0.contains(&previous));
    taking.flat_map(|entry| literals(entry.words().1.first().unwrap_or(&""))).collect()
}

/// For one whose entry has all its `words`.
fn arguments(words: &[&str], previous: &str, typed: &str) -> Vec<Offer> {
    let value = words.windows(2).find(|pair| pair[0] == previous && previous.starts_with('-'));
    if let Some([_, value]) = value.filter(|pair| !pair[1].starts_with('-')) {
        return literals(value);
    }
    let is_value =
        |index: usize| index > 0 && words[index - 1].starts_with('-') && !words[index].starts_with('-');
    let free = (0..words.len()).filter(|&index| !is_value(index)).map(|index| words[index]);
    free.filter(|word| word.starts_with('-') == typed.starts_with('-')).flat_map(literals).collect()
}

fn spellings(entry: &Entry) -> Vec<Offer> {
    // What is typed of `--log=DIR` is `--log=`, and of `-DNAME=VALUE`, `-D`.
    let typed = |word: &'static str| word.strip_suffix("NAME=VALUE").or(word.split_inclusive('=').next());
    entry.words().0.into_iter().filter_map(typed).map(|word| (word.into(), entry.meaning.clone())).collect()
}

/// The choices of `cuda|hip`. A word in capitals, such as `FILE`, has none.
fn literals(word: &str) -> Vec<Offer> {
    let is_literal =
        |choice: &&str| choice.starts_with(|first: char| first == '-' || first.is_ascii_lowercase());
    word.split('|').filter(is_literal).map(|choice| (choice.into(), String::new())).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn commands_options_values_and_settings_are_offered() {
        for (line, expected) in [
            ("canele c", "cc c++ check completions"),
            ("canele demo --", "--emulate-gpu --emulate-network"),
            ("canele demo -n 2 --emulate-network ", "cxi psm2"),
            ("canele demo -n ", ""),
            ("canele check --brief a", "answers"),
            ("canele completions ", "bash zsh fish"),
            ("canele report --perfetto ", ""),
            ("canele run --sw", "--swap"),
            ("/usr/bin/mpirun.canele  -n 2 -no", "-nodelist"),
            ("mpiexec -np", "-np"),
            ("mpiexec --lo", "--log="),
            ("mpiexec --emulate-gpu hip", "hip hip5 hip6 hip7"),
            ("mpiexec -DNMAD_SHM_CM", "-DNMAD_SHM_CMA="),
            ("mpiexec -n 2 ", ""),
            ("mpicc_abi -DNMAD", ""),
            ("nm_simgrid_run --compute o", "off on"),
            ("canele nothing -", ""),
        ] {
            let words: Vec<_> = super::offers(line).into_iter().map(|(word, _)| word).collect();
            assert_eq!(words.join(" "), expected, "{line}");
        }
    }
}
