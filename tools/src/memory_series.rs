//! `padico-mem-monitor-extract`: the memory monitor's lines, out of a job's output, as a table or a chart.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::process::ExitCode;

use canele_base::Result;

use crate::{failure, print, usage};

pub(crate) const HELP: &str = "\
Usage: padico-mem-monitor-extract [--svg=FIELD] [FILE]...

Reads the output of a job that ran with -iload-MemMonitor, from the files or else standard input.
Prints the time series of each rank as CSV, or with --svg a chart of one field, such as rssKB.
";

const COLOURS: [&str; 6] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];
/// The size of the chart's plot, and the room around it.
const WIDTH: f64 = 600.0;
const HEIGHT: f64 = 300.0;
const MARGIN: f64 = 80.0;

struct Sample {
    seconds: f64,
    fields: Vec<(String, u64)>,
}

/// By rank.
type Series = BTreeMap<u32, Vec<Sample>>;

pub(crate) fn run(arguments: &[OsString]) -> Result<ExitCode> {
    let (mut charted, mut files, mut series) = (None, Vec::new(), Series::new());
    for argument in arguments {
        match argument.to_str().filter(|text| text.starts_with('-')) {
            None => files.push(argument),
            Some("-h" | "--help") => return print(HELP),
            Some(option) => {
                let unknown =
                    || usage(format!("{option} is not an option; see padico-mem-monitor-extract --help"));
                charted = Some(option.strip_prefix("--svg=").ok_or_else(unknown)?);
            }
        }
    }
    for file in &files {
        let done = File::open(file).and_then(|file| read(BufReader::new(file), &mut series));
        done.map_err(|cause| failure(format!("cannot read {}: {cause}", file.display())))?;
    }
    if files.is_empty() {
        read(io::stdin().lock(), &mut series).map_err(|cause| failure(format!("cannot read: {cause}")))?;
    }
    let mut names = Vec::new();
    for (name, _) in series.values().flatten().flat_map(|sample| &sample.fields) {
        names.extend((!names.contains(&&**name)).then_some(&**name));
    }
    match charted {
        _ if names.is_empty() => Err(failure(
            "there is no line of the memory monitor; run the job with -iload-MemMonitor, and keep its standard error",
        )),
        None => print(table(&series, &names)),
        Some(name) if names.contains(&name) => print(chart(&series, name)),
        Some(name) => Err(usage(format!("{name} is no field; use one of {}", names.join(", ")))),
    }
}

fn read(output: impl BufRead, series: &mut Series) -> io::Result<()> {
    for line in output.split(b'\n') {
        if let Some((rank, sample)) = parse(&String::from_utf8_lossy(&line?)) {
            series.entry(rank).or_default().push(sample);
        }
    }
    Ok(())
}

/// Reads `canele: rank 0 at 3.000 s: memory maxrssKB=4096 ...`, behind any label.
fn parse(line: &str) -> Option<(u32, Sample)> {
    let (rank, rest) = line.split_once("canele: rank ")?.1.split_once(" at ")?;
    let (seconds, fields) = rest.split_once(" s: memory ")?;
    let field = |text: &str| {
        let (name, value) =
            text.split_once('=').filter(|(name, _)| name.bytes().all(|it| it.is_ascii_alphabetic()))?;
        Some((name.into(), value.parse().ok()?))
    };
    let fields = fields.split_whitespace().map(field).collect::<Option<_>>()?;
    Some((rank.parse().ok()?, Sample { seconds: seconds.parse().ok()?, fields }))
}

impl Sample {
    fn get(&self, name: &str) -> Option<u64> {
        self.fields.iter().find(|(each, _)| each == name).map(|&(_, value)| value)
    }
}

fn table(series: &Series, names: &[&str]) -> String {
    let mut text = format!("rank,seconds,{}\n", names.join(","));
    for (rank, samples) in series {
        for sample in samples {
            let values =
                names.iter().map(|name| sample.get(name).map(|value| value.to_string()).unwrap_or_default());
            text += &format!("{rank},{},{}\n", sample.seconds, values.collect::<Vec<_>>().join(","));
        }
    }
    text
}

/// A line for each rank, with its number at its end.
fn chart(series: &Series, name: &str) -> String {
    let all = || series.values().flatten();
    let end = all().map(|sample| sample.seconds).fold(0.001, f64::max);
    let top = all().filter_map(|sample| sample.get(name)).fold(1, u64::max);
    let (width, height) = (WIDTH + 2.0 * MARGIN, HEIGHT + 2.0 * MARGIN);
    let mut text = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="-{MARGIN} -{MARGIN} {width} {height}" font-family="sans-serif" font-size="13">
<rect x="-{MARGIN}" y="-{MARGIN}" width="{width}" height="{height}" fill="white"/>
<path d="M0 0V{HEIGHT}H{WIDTH}" fill="none" stroke="gray"/>
<text y="-20">{name}</text>
<g text-anchor="end"><text x="-6" y="4">{top}</text><text x="-6" y="{HEIGHT}">0</text><text x="{WIDTH}" y="{HEIGHT}" dy="20">{end} s</text></g>
"#
    );
    for ((rank, samples), colour) in series.iter().zip(COLOURS.iter().cycle()) {
        let place = |it: &Sample| {
            Some((WIDTH * it.seconds / end, HEIGHT * (1.0 - it.get(name)? as f64 / top as f64)))
        };
        let Some((x, y)) = samples.iter().rev().find_map(place) else { continue };
        let points: String =
            samples.iter().filter_map(place).map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
        text += &format!(
            r#"<polyline points="{points}" fill="none" stroke="{colour}"/><text x="{x:.1}" y="{y:.1}" dx="6" fill="{colour}">rank {rank}</text>
"#
        );
    }
    text + "</svg>\n"
}
