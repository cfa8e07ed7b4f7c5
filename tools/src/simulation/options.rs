//! The options that describe a simulation.

use std::ffi::OsString;
use std::fs::File;
use std::time::Duration;

use canele_base::Result;
use canele_transports::simgrid::Rules;
use serde::{Deserialize, Serialize};

use super::cluster::Cluster;
use crate::usage;

/// SimGrid's options that would undo the way in which latency is [modelled](super::network).
const RESERVED: [&str; 2] = ["network/model", "network/latency-factor"];

/// A kind of quantity: its units, with what each is worth, and an example.
struct Measure(&'static [(&'static str, f64)], &'static str);

const TIME: Measure = Measure(&[("s", 1.0)], "a time such as 2us or 1.5ms");
const RATE: Measure = Measure(&[("Bps", 1.0), ("bps", 0.125)], "a rate such as 100Gbps or 1.25GBps");
const SPEED: Measure = Measure(&[("f", 1.0)], "a speed in flops such as 2Gf");

const PREFIXES: [(&str, f64); 12] = [
    ("", 1.0),
    ("n", 1e-9),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("Ki", (1u64 << 10) as f64),
    ("Mi", (1u64 << 20) as f64),
    ("Gi", (1u64 << 30) as f64),
    ("Ti", (1u64 << 40) as f64),
];

/// What the command line says of the simulation.
#[derive(Debug, Default)]
pub(crate) struct Options {
    /// Its platform is empty if none is named.
    pub(super) model: Model,
    /// Present if any of its figures is given.
    pub(super) cluster: Option<Cluster>,
    pub(super) keeps_real_clock: bool,
    /// Those that count as part of the program.
    pub(super) libraries: Vec<OsString>,
}

/// What the simulator is to simulate.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Model {
    /// The path of its file.
    pub(super) platform: OsString,
    /// SimGrid's options, each `NAME:VALUE`.
    pub(super) configuration: Vec<String>,
    pub(super) rules: Rules,
    /// The flops that a second of this machine's processor stands for, if not each host's own.
    pub(super) own_speed: Option<f64>,
    /// How many polls in a row, in which nothing moves, make a deadlock.
    pub(super) patience: Option<u64>,
}

impl Options {
    /// Without their dashes. Each takes a value.
    pub(crate) const NAMES: &[&str] = &[
        "platform",
        "latency",
        "bandwidth",
        "speed",
        "cfg",
        "lib",
        "clock",
        "compute",
        "poll-time",
        "patience",
    ];

    /// Reads one of the [`NAMES`](Self::NAMES).
    pub(crate) fn set(&mut self, name: &str, value: OsString) -> Result<()> {
        let text = &*value.to_string_lossy();
        let refusal = |wanted| usage(format!("--{name} needs {wanted}, not `{text}`"));
        let from = |least: f64, measure: &Measure| {
            measure.read(text).filter(|&amount| amount >= least).ok_or_else(|| refusal(measure.1))
        };
        match name {
            "platform" => {
                File::open(&value)
                    .map_err(|cause| usage(format!("cannot read the platform {text}: {cause}")))?;
                self.model.platform.clone_from(&value);
            }
            "latency" => self.cluster.get_or_insert_default().latency = from(0.0, &TIME)?,
            "bandwidth" => self.cluster.get_or_insert_default().bandwidth = from(1.0, &RATE)?,
            "speed" => self.cluster.get_or_insert_default().speed = from(1.0, &SPEED)?,
            "cfg" => {
                if let Some(reserved) = RESERVED.iter().find(|&reserved| text.contains(reserved)) {
                    return Err(usage(format!(
                        "--cfg cannot change {reserved}; give the links the latency that they should have"
                    )));
                }
                text.split_once(':').ok_or_else(|| refusal("NAME:VALUE"))?;
                self.model.configuration.push(text.into());
            }
            "compute" => {
                let speed = || from(1.0, &SPEED).map_err(|_| refusal("on, off, or a speed such as 2Gf"));
                self.model.own_speed = (!matches!(text, "on" | "off")).then(speed).transpose()?;
                self.model.rules.counts_computation = text != "off";
            }
            "poll-time" => {
                let time = from(1e-8, &TIME).ok().and_then(|time| Duration::try_from_secs_f64(time).ok());
                self.model.rules.poll_time = Some(time.ok_or_else(|| refusal("a time of 10ns or more"))?);
            }
            "patience" => {
                let polls = text.parse().ok().filter(|&polls| polls > 0);
                self.model.patience = Some(polls.ok_or_else(|| refusal("a number of polls"))?);
            }
            "clock" if matches!(text, "real" | "simulated") => self.keeps_real_clock = text == "real",
            "clock" => return Err(refusal("real or simulated")),
            "lib" => self.libraries.push(value.clone()),
            _ => unreachable!("{name} is not an option of a simulation"),
        }
        Ok(())
    }
}

impl Measure {
    /// Reads a number and its unit, as SimGrid spells them. Only zero needs no unit.
    fn read(&self, text: &str) -> Option<f64> {
        let number = text.trim_end_matches(char::is_alphabetic);
        let (unit, number) = (&text[number.len()..], number.parse::<f64>().ok()?);
        let worth = self.0.iter().find_map(|(base, worth)| {
            let prefix = unit.strip_suffix(base)?;
            PREFIXES.iter().find(|(known, _)| *known == prefix).map(|(_, factor)| factor * worth)
        });
        let worth = worth.or((unit.is_empty() && number == 0.0).then_some(0.0))?;
        Some(number * worth).filter(|amount| amount.is_finite())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantity_needs_a_unit_of_its_kind() {
        let read = ["10Gbps", "1.5kBps", "2MiBps", "1e3Bps", "0", "10", "10GB", "1ms", "Bps", "1e999Bps"];
        let expected = [1.25e9, 1500.0, 2097152.0, 1000.0, 0.0].map(Some).into_iter().chain([None; 5]);
        assert_eq!(read.map(|text| RATE.read(text)).to_vec(), Vec::from_iter(expected));
        assert_eq!((TIME.read("250ms"), SPEED.read("2Gf")), (Some(0.25), Some(2e9)));
    }

    #[test]
    fn a_bad_value_is_refused_with_what_is_needed() {
        for (name, value, needed) in [
            ("latency", "-1us", "a time such as"),
            ("bandwidth", "0", "a rate such as"),
            ("compute", "yes", "on, off, or a speed"),
            ("poll-time", "1ns", "10ns or more"),
            ("clock", "fast", "real or simulated"),
            ("patience", "0", "a number of polls"),
            ("cfg", "tracing", "NAME:VALUE"),
            ("cfg", "network/model:SMPI", "cannot change network/model"),
        ] {
            let message = Options::default().set(name, value.into()).unwrap_err().to_string();
            assert!(message.contains(needed), "{message}");
        }
    }
}
