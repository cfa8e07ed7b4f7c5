//! The lines of a trace. Each kind is declared once; its definition in the file, its writer and its reader follow.

use std::fmt::{self, Display, Formatter, Write};

use canele_base::Rank;

use crate::field::Field;
use crate::{Activity, Name, Place, Time};

/// Something that happens in a container. It displays as the file has it, without the line break.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    /// When.
    pub time: Time,
    /// Where.
    pub place: Place,
    /// What.
    pub event: Event,
}

macro_rules! events {
    ($($(#[doc = $doc:literal])+ $number:literal => $name:ident is $paje:literal of $type:literal {
        $($label:ident => $field:ident: $kind:ty),* $(,)?
    })*) => {
        /// What a line tells.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[expect(missing_docs, reason = "each kind's own text covers its fields")]
        pub enum Event {
            $($(#[doc = $doc])+ $name { $($field: $kind),* },)*
        }

        /// Tells a PAJE reader the fields of each kind of line.
        pub(crate) fn define_events(out: &mut String) {
            $(define(out, $paje, $number, &[
                ("Time", Time::KIND),
                ("Type", "string"),
                ("Container", Place::KIND),
                $((stringify!($label), <$kind>::KIND),)*
            ]);)*
        }

        impl Display for Line {
            fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
                match &self.event {
                    $(Event::$name { $($field),* } => {
                        write!(out, "{}", $number)?;
                        put(out, &self.time)?;
                        out.write_str(concat!(" ", $type))?;
                        put(out, &self.place)?;
                        $(put(out, $field)?;)*
                    })*
                }
                Ok(())
            }
        }

        impl Line {
            pub(crate) fn parse(text: &str) -> Option<Self> {
                let mut words = Words(text);
                let (number, time, kind, place) = (words.field::<u32>()?, words.field()?, words.word()?, words.field()?);
                let event = match (number, kind) {
                    $(($number, $type) => Event::$name { $($field: words.field()?),* },)*
                    _ => return None,
                };
                words.0.is_empty().then_some(Self { time, place, event })
            }
        }
    };
}

events! {
    /// The job of so many `ranks` begins, traced with these `filters`.
    10 => Job is "PajeCreateContainer" of "job" {
        Alias => alias: Place, Name => title: Name, Ranks => ranks: u32, Filters => filters: Name,
    }
    /// A rank begins. It has `kept` some events and `dropped` later ones, and its clock is known to within
    /// `clock_error` nanoseconds.
    11 => Rank is "PajeCreateContainer" of "rank" {
        Alias => alias: Place, Name => title: Name, Host => host: Name, Program => program: Name,
        Kept => kept: u64, Dropped => dropped: u64, ClockError => clock_error: u64,
    }
    /// A lane of a rank begins.
    12 => Lane is "PajeCreateContainer" of "lane" { Alias => alias: Place, Name => title: Name }
    /// The engine enters a state.
    13 => State is "PajePushState" of "state" { Value => activity: Activity }
    /// Some bytes of a message begin to move.
    14 => Step is "PajePushState" of "state" { Value => activity: Activity, Peer => peer: Rank, Bytes => bytes: u64 }
    /// A send or a receive begins.
    15 => Request is "PajePushState" of "state" {
        Value => activity: Activity, Peer => peer: Rank, Bytes => bytes: u64, Tag => tag: u64, Route => route: Name,
        Datatype => datatype: Name, Communicator => communicator: Name,
    }
    /// A lane's state ends.
    16 => End is "PajePopState" of "state" {}
    /// An arrow starts at the rank `from`.
    17 => Departure is "PajeStartLink" of "message" {
        Value => route: Name, StartContainer => from: Place, Key => key: u64, Receiver => receiver: Rank,
        Bytes => bytes: u64,
    }
    /// The arrow with the same key ends at the rank `to`.
    18 => Arrival is "PajeEndLink" of "message" {
        Value => route: Name, EndContainer => to: Place, Key => key: u64, Sender => sender: Rank,
    }
    /// The program has marked this moment.
    19 => Mark is "PajeNewEvent" of "mark" { Value => title: Name }
    /// All that a rank has sent to one peer by one route.
    20 => Traffic is "PajeNewEvent" of "traffic" {
        Value => route: Name, Peer => peer: Rank, Messages => messages: u64, Bytes => bytes: u64,
    }
    /// All that it has sent, or received, of one datatype in one kind of memory, and how long it worked on that.
    /// An element has `size` bytes in so many `blocks`.
    21 => Datatype is "PajeNewEvent" of "datatype" {
        Value => activity: Activity, Datatype => name: Name, Size => size: u64, Blocks => blocks: u64,
        Memory => memory: Name, Messages => messages: u64, Bytes => bytes: u64, Nanoseconds => nanoseconds: u64,
    }
    /// All that it has sent on the communicators of one name, for one purpose.
    22 => Communicator is "PajeNewEvent" of "communicator" {
        Value => purpose: Name, Communicator => name: Name, Messages => messages: u64, Bytes => bytes: u64,
    }
    /// The job ends.
    23 => Over is "PajeNewEvent" of "end" { Value => title: Name }
}

/// Tells a PAJE reader the fields of the lines that begin with `number`.
pub(crate) fn define(out: &mut String, event: &str, number: u32, fields: &[(&str, &str)]) {
    *out += &format!("%EventDef {event} {number}\n");
    out.extend(fields.iter().map(|(label, kind)| format!("% {label} {kind}\n")));
    *out += "%EndEventDef\n";
}

fn put(out: &mut Formatter<'_>, field: &impl Field) -> fmt::Result {
    out.write_char(' ')?;
    field.write(out)
}

/// What remains of a line.
struct Words<'a>(&'a str);

impl<'a> Words<'a> {
    fn word(&mut self) -> Option<&'a str> {
        let (word, rest) = match self.0.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => self.0.split_once(' ').unwrap_or((self.0, "")),
        };
        self.0 = rest.trim_start_matches(' ');
        Some(word).filter(|word| !word.is_empty())
    }

    fn field<T: Field>(&mut self) -> Option<T> {
        T::parse(self.word()?)
    }
}
