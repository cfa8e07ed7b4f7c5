//! A trace's events in the JSON of the Trace Event Format, which Perfetto opens.
//!
//! A rank is a process, and each lane a thread of it. Arrows join instants on a thread of their own, so that they
//! need no other filter. The lines pass through one at a time.

use std::io::{self, Write};

use canele_base::Rank;
use canele_trace::{Event, Lane, Line, Place, Row, Time};
use serde_json::{Value, json};

use super::Trace;

/// Perfetto takes one number to be one thread, whatever its process; and it hides process 0.
#[derive(Default)]
struct Threads(std::collections::HashMap<(Rank, Option<(Row, u32)>), usize>);

/// Above the number of any process, since a thread that has its process's number is shown as the main one.
const FIRST_THREAD: usize = 1 << 24;

impl Threads {
    /// The process and the thread that show a lane, or a rank's arrows and marks.
    fn of(&mut self, place: Place) -> Option<(u64, usize)> {
        let key = match place {
            Place::Rank(rank) => (rank, None),
            Place::Lane(Lane { rank, row, number }) => (rank, Some((row, number))),
            Place::Root | Place::Job => return None,
        };
        let next = FIRST_THREAD + self.0.len();
        Some((u64::from(key.0) + 1, *self.0.entry(key).or_insert(next)))
    }
}

pub fn write(mut trace: Trace, out: &mut impl Write) -> io::Result<()> {
    let (mut threads, mut separator) = (Threads::default(), "");
    out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
    while let Some(line) = trace.next() {
        let Line { time: Time(time), place, event } = line.map_err(io::Error::other)?;
        let (place, events) = translate(place, event);
        for mut event in events {
            let (process, thread) = threads.of(place).ok_or_else(|| io::Error::other(trace.damage()))?;
            (event["pid"], event["tid"]) = (process.into(), thread.into());
            event["ts"] = (time as f64 / 1000.0).into();
            write!(out, "{}\n{event}", std::mem::replace(&mut separator, ","))?;
        }
    }
    out.write_all(b"\n]}\n")
}

/// The events that stand for a line, and where they are shown.
fn translate(place: Place, event: Event) -> (Place, Vec<Value>) {
    let naming = |what: &str, name: String| json!({"ph": "M", "name": what, "args": {"name": name}});
    let begin = |name: String, details: Value| vec![json!({"ph": "B", "name": name, "args": details})];
    let end_of_arrow = |name: String, key: u64, direction: &str, details: Value| {
        // To Perfetto, 0 is no key.
        let key = format!("{:#x}", key.wrapping_add(1));
        vec![
            json!({"ph": "X", "dur": 0, "cat": "message", "name": name, "bind_id": key, direction: true, "args": details}),
        ]
    };
    match event {
        Event::Rank { alias, title, host, program, dropped, .. } => {
            let loss =
                if dropped > 0 { format!(" ({dropped} later events were dropped)") } else { String::new() };
            let process = naming("process_name", format!("{title} on {host}: {program}{loss}"));
            (alias, vec![process, naming("thread_name", "messages".into())])
        }
        Event::Lane { alias: alias @ Place::Lane(lane), .. } => {
            (alias, vec![naming("thread_name", lane.title())])
        }
        Event::State { activity } => (place, begin(activity.name().into(), json!({}))),
        Event::Step { activity, peer, bytes } => {
            (place, begin(activity.name().into(), json!({"peer": peer, "bytes": bytes})))
        }
        Event::Request { activity, peer, bytes, tag, route, datatype, communicator } => {
            let details = json!({
                "peer": peer,
                "bytes": bytes,
                "tag": tag.to_string(),
                "route": route.to_string(),
                "datatype": datatype.to_string(),
                "communicator": communicator.to_string(),
            });
            (place, begin(format!("{} {datatype}", activity.name()), details))
        }
        Event::End {} => (place, vec![json!({"ph": "E"})]),
        Event::Departure { route, from, key, receiver, bytes } => {
            let details = json!({"bytes": bytes, "route": route.to_string()});
            (from, end_of_arrow(format!("to rank {receiver}"), key, "flow_out", details))
        }
        Event::Arrival { to, key, sender, .. } => {
            (to, end_of_arrow(format!("from rank {sender}"), key, "flow_in", json!({})))
        }
        Event::Mark { title } => (place, vec![json!({"ph": "i", "s": "t", "name": title.to_string()})]),
        _ => (place, Vec::new()),
    }
}
