//! How the settings name a place in a machine.

use std::fmt;

use super::Value;

/// A kind of part of a machine. Each has the number of its type in hwloc 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is hwloc's type of that name")]
pub enum Level {
    Machine = 0,
    Package = 1,
    Die = 19,
    NumaNode = 13,
    L3Cache = 6,
    L2Cache = 5,
    L1Cache = 4,
    Core = 2,
    Pu = 3,
}

/// A level's first name is the one that is shown.
const LEVELS: &[(&str, Level)] = &[
    ("machine", Level::Machine),
    ("package", Level::Package),
    ("socket", Level::Package),
    ("die", Level::Die),
    ("numa", Level::NumaNode),
    ("node", Level::NumaNode),
    ("l3", Level::L3Cache),
    ("l2", Level::L2Cache),
    ("l1", Level::L1Cache),
    ("core", Level::Core),
    ("pu", Level::Pu),
];

impl Level {
    /// The level of a `hwloc_obj_type_t`, if that is one.
    pub fn of_hwloc(kind: i32) -> Option<Self> {
        LEVELS.iter().map(|&(_, level)| level).find(|&level| level as i32 == kind)
    }
}

impl fmt::Display for Level {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(LEVELS.iter().find(|(_, level)| level == self).expect("each level has a name").0)
    }
}

impl Value for Level {
    fn allowed() -> String {
        "machine, package (socket), die, numa (node), l3, l2, l1, core or pu".into()
    }

    fn parse(text: &str) -> Option<Self> {
        LEVELS.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|&(_, level)| level)
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

/// Which of the parts of a level are meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// The one that so many come before.
    After(usize),
    /// The last.
    Last,
    /// All.
    All,
    /// Those whose index, from 0, is even.
    Even,
    /// The others.
    Odd,
}

impl Value for Distribution {
    fn allowed() -> String {
        "first, last, all, even, odd, or a number from 1".into()
    }

    fn parse(text: &str) -> Option<Self> {
        Some(match text {
            "first" => Self::After(0),
            "last" => Self::Last,
            "all" => Self::All,
            "even" => Self::Even,
            "odd" => Self::Odd,
            _ => Self::After(usize::from(text.parse::<u16>().ok()?).checked_sub(1)?),
        })
    }

    fn show(&self) -> String {
        match self {
            Self::After(before) => (before + 1).to_string(),
            named => format!("{named:?}").to_lowercase(),
        }
    }
}
