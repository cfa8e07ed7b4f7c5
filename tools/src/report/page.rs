//! The page. It has no script and fetches nothing, and its size does not grow with the number of pairs.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use canele_base::Rank;

use super::html::{bar, bytes, colour, count, counted, duration, name, table, text};
use super::matrix;
use super::summary::{Cost, Datatype, Flow, Summary, Total};

const STYLE: &str = include_str!("page.css");
/// Of pairs, datatypes and communicators.
const MOST_ROWS: usize = 200;

pub fn of(summary: &Summary) -> String {
    let program = &summary.processes[0].program;
    let body = if summary.routes.is_empty() {
        section("Who sent how much to whom", "No rank sent a message.", "")
    } else {
        let matrix = section("Who sent how much to whom", "", &matrix::figure(summary));
        let beside = routes(summary) + &communicators(summary);
        format!(
            r#"<div class="two">{matrix}<div>{beside}</div></div>{}{}"#,
            datatypes(summary),
            pairs(summary)
        )
    };
    format!(
        r#"<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{} · Canelé report</title>
<style>{STYLE}</style></head><body>
<header><p class="brand">Canelé report</p><h1>{}</h1>{}</header>
<main>{}{body}{}</main>
<footer>{}</footer>
</body></html>
"#,
        text(program),
        name(program),
        headline(summary),
        losses(summary),
        ranks(summary),
        footer(summary),
    )
}

fn section(title: &str, note: &str, content: &str) -> String {
    let note = if note.is_empty() { String::new() } else { format!(r#"<p class="note">{note}</p>"#) };
    format!("<section><h2>{title}</h2>{note}{content}</section>\n")
}

/// The first rows by some `weight`, and a sentence if there are more.
fn heaviest<T, W: Ord>(all: impl Iterator<Item = T>, weight: impl Fn(&T) -> W) -> (Vec<T>, String) {
    let mut all: Vec<_> = all.collect();
    all.sort_by_cached_key(|row| Reverse(weight(row)));
    let note = (all.len() > MOST_ROWS)
        .then(|| format!("These are the first {MOST_ROWS} of {}.", count(all.len() as u128)));
    all.truncate(MOST_ROWS);
    (all, note.unwrap_or_default())
}

fn headline(summary: &Summary) -> String {
    let total: Total = summary.routes.iter().map(|&(_, total)| total).sum();
    let hosts: BTreeSet<_> = summary.processes.iter().map(|process| &process.host).collect();
    let figures = [
        ("Ranks", count(summary.size().into())),
        ("Machines", count(hosts.len() as u128)),
        ("Duration", duration(summary.nanoseconds.into())),
        ("Messages", count(total.messages)),
        ("Sent", bytes(total.bytes)),
    ];
    let figures = figures.map(|(title, figure)| format!("<div><dt>{title}</dt><dd>{figure}</dd></div>"));
    format!("<dl>{}</dl>", figures.concat())
}

fn losses(summary: &Summary) -> String {
    let dropped =
        summary.processes.iter().map(|process| u128::from(process.dropped)).filter(|&dropped| dropped > 0);
    match (dropped.clone().count(), dropped.sum()) {
        (0, _) => String::new(),
        (ranks, events) => format!(
            r#"<p class="warning">{} dropped {} from the end of the timeline. This page counts every message all the
same. For a whole timeline, raise <code>CANELE_TRACE_EVENTS</code>.</p>"#,
            counted(ranks as u128, "rank"),
            counted(events, "event"),
        ),
    }
}

fn route(summary: &Summary, number: usize) -> String {
    format!(
        r#"<span class="route"><i class="{}"></i>{}</span>"#,
        colour(number),
        text(&summary.routes[number].0)
    )
}

fn routes(summary: &Summary) -> String {
    let most = summary.routes[0].1.bytes;
    let rows = summary.routes.iter().enumerate().map(|(number, (_, total))| {
        let bar = bar([(colour(number), total.bytes)], most);
        [route(summary, number), count(total.messages), bytes(total.bytes), bar]
    });
    section(
        "By which route",
        "",
        &table("routes", [("Route", ""), ("Messages", "n"), ("Sent", "n"), ("", "b")], rows),
    )
}

fn communicators(summary: &Summary) -> String {
    let (all, more) = heaviest(summary.communicators.iter(), |(_, total)| total.weight());
    let rows = all.into_iter().map(|((communicator, purpose), total)| {
        [name(communicator), text(purpose), count(total.messages), bytes(total.bytes)]
    });
    let columns = [("Communicator", ""), ("For", "dim"), ("Messages", "n"), ("Sent", "n")];
    section("On which communicator", &more, &table("communicators", columns, rows))
}

fn datatypes(summary: &Summary) -> String {
    let time = |cost: &Cost| cost.sending + cost.receiving;
    let (all, more) = heaviest(summary.datatypes.iter(), |(_, cost)| time(cost));
    let most = all.first().map_or(0, |(_, cost)| time(cost));
    let rows = all.into_iter().map(|(&Datatype { name: ref datatype, size, blocks, ref memory }, cost)| {
        let shape = match blocks {
            0 => String::new(),
            1 => bytes(size.into()),
            _ => format!("{} blocks of {}", count(blocks.into()), bytes((size / blocks).into())),
        };
        let rate = cost.total.bytes.saturating_mul(1_000_000_000).checked_div(time(cost));
        [
            name(datatype),
            shape,
            text(memory),
            count(cost.total.messages),
            bytes(cost.total.bytes),
            rate.map_or(String::new(), |rate| bytes(rate) + "/s"),
            duration(time(cost)),
            bar([("out".into(), cost.sending), ("in".into(), cost.receiving)], most),
        ]
    });
    let columns = [
        ("Datatype", ""),
        ("One element", "dim"),
        ("Memory", "dim"),
        ("Sends and receives", "n"),
        ("Moved", "n"),
        ("Rate", "n"),
        ("Time", "n"),
        (
            r#"<span class="route"><i class="out"></i>sending</span> <span class="route"><i class="in"></i>receiving</span>"#,
            "b",
        ),
    ];
    let note = format!(
        "The time that processors and GPUs spent moving each one's bytes, over all ranks, without waits for a peer. {more}"
    );
    section("Which datatypes cost most", &note, &table("datatypes", columns, rows))
}

fn flow_bar(flow: &Flow, whole: u128) -> String {
    bar(flow.0.iter().map(|&(route, total)| (colour(route), total.bytes)), whole)
}

fn receiver(summary: &Summary, rank: Rank) -> String {
    if rank < summary.size() { rank.to_string() } else { "other jobs".into() }
}

fn pairs(summary: &Summary) -> String {
    let (all, more) = heaviest(summary.pairs(), |(.., flow)| flow.total().weight());
    let most = all.first().map_or(0, |(.., flow)| flow.total().bytes);
    let rows = all.into_iter().map(|(from, to, flow)| {
        let (total, main) = (flow.total(), flow.0.iter().max_by_key(|(_, total)| total.weight()));
        let main = main.map_or(String::new(), |&(number, _)| route(summary, number));
        [
            from.to_string(),
            receiver(summary, to),
            count(total.messages),
            bytes(total.bytes),
            main,
            flow_bar(flow, most),
        ]
    });
    let columns =
        [("From", "n"), ("To", "n"), ("Messages", "n"), ("Sent", "n"), ("Main route", ""), ("By route", "b")];
    section("The heaviest pairs", &more, &table("pairs", columns, rows))
}

fn ranks(summary: &Summary) -> String {
    let mut sent = vec![Flow::default(); summary.processes.len()];
    let mut received = vec![0; summary.processes.len() + 1];
    for (from, to, flow) in summary.pairs() {
        sent[from as usize] += flow;
        received[to as usize] += flow.total().bytes;
    }
    let most = sent.iter().map(|flow| flow.total().bytes).max().unwrap_or(0);
    let rows = summary.processes.iter().enumerate().map(|(rank, process)| {
        let (peers, _) = heaviest(process.sent.iter(), |(_, flow)| flow.total().weight());
        let first: Vec<_> = peers.iter().take(3).map(|&(&to, _)| receiver(summary, to)).collect();
        let others = process.sent.len() - first.len();
        let others = if others > 0 {
            format!(r#" <span class="dim">and {others} more</span>"#)
        } else {
            String::new()
        };
        [
            rank.to_string(),
            name(&process.host),
            name(&process.program),
            first.join(", ") + &others,
            bytes(received[rank]),
            bytes(sent[rank].total().bytes),
            flow_bar(&sent[rank], most),
        ]
    });
    let columns = [
        ("Rank", "n"),
        ("Machine", ""),
        ("Program", "dim"),
        ("Sends most to", ""),
        ("Received", "n"),
        ("Sent", "n"),
        ("By route", "b"),
    ];
    section("Every rank", "", &table("ranks", columns, rows))
}

fn footer(summary: &Summary) -> String {
    let clocks = match summary.processes.iter().map(|process| process.clock_error).max() {
        Some(error @ 1..) => format!(" Clocks were set to within {} of rank 0's.", duration(error.into())),
        _ => String::new(),
    };
    format!(
        "Traced with <code>NMAD_TRACE={}</code>.{clocks} For the timeline, run <code>canele report --perfetto</code>.",
        text(&summary.filters)
    )
}
