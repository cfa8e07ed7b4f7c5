//! The types of a line's fields, and how each is spelt.

use std::fmt::{self, Formatter};

use canele_base::Rank;

use crate::{Activity, Row};

pub(crate) trait Field: Sized {
    /// PAJE's name for the type.
    const KIND: &str;

    fn write(&self, out: &mut Formatter<'_>) -> fmt::Result;
    /// The word has lost its quotes.
    fn parse(word: &str) -> Option<Self>;
}

macro_rules! numbers {
    ($($type:ty = $kind:literal),*) => {$(
        impl Field for $type {
            const KIND: &str = $kind;

            fn write(&self, out: &mut Formatter<'_>) -> fmt::Result {
                write!(out, "{self}")
            }

            fn parse(word: &str) -> Option<Self> {
                word.parse().ok()
            }
        }
    )*};
}

// PAJE's integers may have only 32 bits.
numbers!(u32 = "int", u64 = "double");

const NANOSECONDS: u64 = 1_000_000_000;

/// Nanoseconds since the trace began, by the clock of rank 0. The file has seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

impl Field for Time {
    const KIND: &str = "date";

    fn write(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{:09}", self.0 / NANOSECONDS, self.0 % NANOSECONDS)
    }

    fn parse(word: &str) -> Option<Self> {
        let (seconds, rest) = word.split_once('.').filter(|(_, rest)| rest.len() == 9)?;
        u64::parse(seconds)?.checked_mul(NANOSECONDS)?.checked_add(u64::parse(rest)?).map(Self)
    }
}

/// A part of a row that shows one thing at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lane {
    /// Whose it is.
    pub rank: Rank,
    /// The row that it is part of.
    pub row: Row,
    /// From 0.
    pub number: u32,
}

impl Lane {
    /// What people call it, among those of its rank.
    pub fn title(self) -> String {
        match self.number {
            0 => self.row.title().into(),
            number => format!("{} {}", self.row.title(), u64::from(number) + 1),
        }
    }
}

/// A container, in PAJE's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// What holds the job.
    Root,
    /// What holds the ranks, and the arrows between them.
    Job,
    /// What holds a rank's lanes and totals.
    Rank(Rank),
    /// What holds states.
    Lane(Lane),
}

impl Field for Place {
    const KIND: &str = "string";

    fn write(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => out.write_str("0"),
            Self::Job => out.write_str("j"),
            Self::Rank(rank) => write!(out, "p{rank}"),
            Self::Lane(Lane { rank, row, number }) => write!(out, "p{rank}{}{number}", row.alias()),
        }
    }

    fn parse(word: &str) -> Option<Self> {
        let lane = |rest: &str| {
            Row::ALL.iter().find_map(|&row| {
                let (rank, number) = rest.split_once(row.alias())?;
                Some(Self::Lane(Lane { rank: u32::parse(rank)?, row, number: u32::parse(number)? }))
            })
        };
        match word {
            "0" => Some(Self::Root),
            "j" => Some(Self::Job),
            _ => word
                .strip_prefix('p')
                .and_then(|rest| u32::parse(rest).map(Self::Rank).or_else(|| lane(rest))),
        }
    }
}

impl Field for Activity {
    const KIND: &str = "string";

    fn write(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "\"{}\"", self.name())
    }

    fn parse(word: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|activity| activity.name() == word)
    }
}
