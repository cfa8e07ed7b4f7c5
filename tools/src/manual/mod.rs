//! Man pages and shell completions. Both are read from the text of `--help`, so neither can disagree with it.

mod completion;
mod help;
mod page;

pub(crate) use completion::{COMPLETE, complete, script};
pub(crate) use page::man;

use crate::{memory_series, mpiexec, simulation, wrapper};

/// A command that has a help of its own.
struct Topic {
    summary: &'static str,
    /// The commands of `canele` that it describes.
    commands: &'static [&'static str],
    help: &'static str,
}

/// The first is that of any command that has no other.
const TOPICS: [Topic; 5] = [
    Topic { summary: "GPU-aware MPI and its tools", commands: &[], help: crate::HELP },
    Topic { summary: "start an MPI job", commands: &["mpiexec", "run"], help: mpiexec::HELP },
    Topic { summary: "compile an MPI program", commands: &["cc", "c++", "fort", "f77"], help: wrapper::HELP },
    Topic { summary: "simulate an MPI job", commands: &["simulate"], help: simulation::HELP },
    Topic { summary: "chart the memory of a job", commands: &["memory"], help: memory_series::HELP },
];

impl Topic {
    fn of(command: &str) -> Option<&'static Self> {
        TOPICS.iter().find(|topic| topic.commands.contains(&command))
    }

    /// The first of its names, such as `mpicc`.
    fn name(&self) -> &'static str {
        self.help.split(' ').nth(1).expect("a help begins with its usage")
    }
}

/// Fails unless this executable answers to `name`.
fn check_name(name: &str) -> canele_base::Result<()> {
    if name.split('.').next() == Some("canele") || crate::command_named(name.as_ref()).is_some() {
        return Ok(());
    }
    Err(crate::usage(format!("`{name}` is not a program of Canelé; try canele, mpiexec or mpicc")))
}

/// `markdown` without its backquotes, and with each link as its text.
fn plain(markdown: &str) -> String {
    let mut text = markdown.replace('`', "");
    while let Some((before, after)) = text.split_once("](") {
        let (before, label) = before.rsplit_once('[').unwrap_or((before, ""));
        text = [before, label, after.split_once(')').map_or(after, |(_, rest)| rest)].concat();
    }
    text
}
