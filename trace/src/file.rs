//! A whole trace: a prologue, lines in the order of their times, and an epilogue that shows nothing to be missing.

use std::io::{BufRead, Read};

use canele_base::{Error, ErrorKind, Result};

use crate::line::{define, define_events};
use crate::{Activity, Event, Line, Place, Time};

/// The version of the format that is written, which is also the only one so far.
pub const VERSION: u32 = 1;
const SIGNATURE: &str = "# canele-trace ";
/// No line that is written comes near it, and a foreign file is not read whole in search of a line break.
const LONGEST_LINE: u64 = 1 << 20;

/// The types of container, state, arrow and event, each with the type that holds it.
const TYPES: &str = "\
0 job 0
0 rank job
0 lane rank
1 state lane
2 mark rank
2 traffic rank
2 datatype rank
2 communicator rank
2 end job
3 message job rank rank
";

/// All that comes before the first rank's lines.
pub fn prologue(ranks: u32, filters: &str) -> String {
    let mut text = format!("{SIGNATURE}{VERSION}\n");
    let (name, holder) = (("Name", "string"), ("Type", "string"));
    let ends = [("StartContainerType", "string"), ("EndContainerType", "string")];
    define(&mut text, "PajeDefineContainerType", 0, &[name, holder]);
    define(&mut text, "PajeDefineStateType", 1, &[name, holder]);
    define(&mut text, "PajeDefineEventType", 2, &[name, holder]);
    define(&mut text, "PajeDefineLinkType", 3, &[name, holder, ends[0], ends[1]]);
    define(&mut text, "PajeDefineEntityValue", 4, &[name, holder, ("Color", "color")]);
    define_events(&mut text);
    text += TYPES;
    text.extend(
        Activity::ALL.iter().map(|each| format!("4 \"{}\" state \"{}\"\n", each.name(), each.colour())),
    );
    let event = Event::Job { alias: Place::Job, title: "job".into(), ranks, filters: filters.into() };
    text + &format!("{}\n", Line { time: Time(0), place: Place::Root, event })
}

/// The last line.
pub fn epilogue(time: Time) -> String {
    format!("{}\n", Line { time, place: Place::Job, event: Event::Over { title: "end".into() } })
}

/// The lines of a trace, from [`Event::Job`] to [`Event::Over`], or else to an error.
pub struct Reader<R> {
    source: R,
    /// What errors call it.
    name: String,
    text: Vec<u8>,
    number: u64,
    has_begun: bool,
    is_over: bool,
}

impl<R: BufRead> Reader<R> {
    /// Refuses what is not a trace of a known version.
    pub fn new(source: R, name: String) -> Result<Self> {
        let mut reader = Self { source, name, text: Vec::new(), number: 0, has_begun: false, is_over: false };
        let version = reader.read()?.and_then(|first| first.strip_prefix(SIGNATURE)?.parse::<u32>().ok());
        match version {
            Some(VERSION) => Ok(reader),
            Some(other) => Err(reader.refusal(&format!(
                "has format {other}, and this canele reads format {VERSION}; use the canele that wrote it"
            ))),
            None => {
                Err(reader.refusal("is not a trace of Canelé's; run a job with NMAD_TRACE=all to get one"))
            }
        }
    }

    /// The next line, if it is whole and is text.
    fn read(&mut self) -> Result<Option<&str>> {
        self.text.clear();
        self.number += 1;
        if let Err(cause) = (&mut self.source).take(LONGEST_LINE).read_until(b'\n', &mut self.text) {
            return Err(Error::new(ErrorKind::Resource, format!("cannot read {}: {cause}", self.name)));
        }
        Ok(self.text.strip_suffix(b"\n").and_then(|line| str::from_utf8(line.trim_ascii_end()).ok()))
    }

    fn line(&mut self) -> Result<Line> {
        loop {
            let has_begun = self.has_begun;
            let line = match self.read()? {
                Some(text) if !has_begun && is_definition(text) => continue,
                text => text.and_then(Line::parse),
            };
            match line {
                Some(line) if matches!(line.event, Event::Job { .. }) != has_begun => {
                    self.has_begun = true;
                    return Ok(line);
                }
                _ if !self.text.ends_with(b"\n") && (self.text.len() as u64) < LONGEST_LINE => {
                    return Err(self.refusal(
                        "is cut short; copy it again, or trace the job again if its disk was full",
                    ));
                }
                _ => return Err(self.damage()),
            }
        }
    }

    /// The error for the last line that was read, if that makes no sense.
    pub fn damage(&self) -> Error {
        self.refusal(&format!("is damaged at line {}; use the file as the job wrote it", self.number))
    }

    fn refusal(&self, fault: &str) -> Error {
        Error::new(ErrorKind::Argument, format!("{} {fault}", self.name))
    }
}

fn is_definition(text: &str) -> bool {
    matches!(text.as_bytes(), [b'%' | b'#', ..] | [b'0'..=b'4', b' ', ..])
}

impl<R: BufRead> Iterator for Reader<R> {
    type Item = Result<Line>;

    fn next(&mut self) -> Option<Result<Line>> {
        let line = (!self.is_over).then(|| self.line())?;
        self.is_over = matches!(line, Err(_) | Ok(Line { event: Event::Over { .. }, .. }));
        Some(line)
    }
}
