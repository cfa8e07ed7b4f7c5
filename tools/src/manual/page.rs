//! `canele man`: a help text as a man page.

use std::process::ExitCode;

use canele_base::{Result, Settings};
use roff::{Roff, bold, roman};

use super::help::{self, Block};
use super::{TOPICS, Topic, check_name, plain};
use crate::{VERSION, command_named, print};

/// A date would make two builds of one source differ.
const NO_DATE: &str = "\"\"";

/// Prints the page of the program `name`.
pub(crate) fn man(name: &str) -> Result<ExitCode> {
    check_name(name)?;
    let topic = command_named(name.as_ref()).and_then(Topic::of).unwrap_or(&TOPICS[0]);
    let (usage, blocks) = help::parse(topic.help);
    let mut page = Roff::new();
    page.control("TH", [&*name.to_uppercase(), "1", NO_DATE, &format!("Canelé {VERSION}")]);
    page.control("SH", ["NAME"]).text([roman(format!("{name} - {}", topic.summary))]);
    page.control("SH", ["SYNOPSIS"]).text([roman(usage)]);
    page.control("SH", ["DESCRIPTION"]);
    for (index, block) in blocks.iter().enumerate() {
        match block {
            Block::Prose(text) if index == 0 => page.text([roman(*text)]),
            Block::Prose(text) => page.control("PP", []).text([roman(*text)]),
            Block::Heading(title) => page.control("SS", [*title]),
            Block::Entry(entry) => list(&mut page, entry.term, &entry.meaning),
        };
    }
    if topic.commands.is_empty() {
        page.control("SH", ["ENVIRONMENT"]);
        for setting in Settings::default().entries() {
            let text =
                format!("{} Values: {}. Default: {}.", setting.meaning, setting.allowed, setting.value);
            list(&mut page, setting.name, &plain(&text));
        }
    }
    let others = TOPICS.iter().map(Topic::name).filter(|&other| other != topic.name());
    let others: Vec<_> = others.map(|other| format!("{other}(1)")).collect();
    page.control("SH", ["SEE ALSO"]).text([roman(others.join(", "))]);
    page.control("PP", [])
        .text([roman("The whole manual is in share/doc/canele, under the installation's prefix.")]);
    print(page.render())
}

fn list<'a>(page: &'a mut Roff, term: &str, meaning: &str) -> &'a mut Roff {
    page.control("TP", []).text([bold(term)]).text([roman(meaning)])
}
