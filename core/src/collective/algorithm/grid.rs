//! Alltoall of tiny equal parts among many members, who stand in rows of equal width.
//!
//! Cost, for r rows of w members: r - 1 messages along a column and then w - 1 along a row, in place of
//! rw - 1. Each part travels twice, and is copied twice. Where the rows are nodes, it crosses the network once.

use super::direct;
use super::places::Places;
use crate::collective::schedule::{Area, Schedule, Span};

/// The width of a row, if `size` members make a grid that is worth having.
pub fn width(places: &Places, size: u32) -> Option<u32> {
    let squarest = || (2..=size.isqrt()).rev().find(|&width| size.is_multiple_of(width));
    let of_nodes = || places.runs.as_ref()?.width();
    places.prefers_relays(size).then(|| of_nodes().or_else(squarest))?
}

/// A unit is a part, in scratch too. The `source` may be the output.
pub fn alltoall(schedule: &mut Schedule, width: u32, source: Area) {
    let (me, size) = (schedule.me, schedule.size);
    let (rows, input) = (size / width, source.span(0..size.into()));
    let [arrived, sorted] = [(); 2].map(|()| schedule.scratch(size.into()));
    let exchange = |schedule: &mut Schedule, from: Span| {
        let peers = schedule.size;
        direct::alltoall(schedule, |peer| from.piece(peer, peers), |peer| arrived.piece(peer, peers));
    };
    let transpose = |schedule: &mut Schedule, rows: u32, width: u32| {
        for (row, column) in (0..size).map(|at| (at / width, at % width)) {
            schedule.copy(arrived.piece(row * width + column, size), sorted.piece(column * rows + row, size));
        }
    };

    schedule.among(rows, |row| row * width + me % width, |schedule| exchange(schedule, input));
    transpose(schedule, rows, width);
    schedule.among(width, |column| me - me % width + column, |schedule| exchange(schedule, sorted));
    transpose(schedule, width, rows);
    schedule.copy(sorted, Area::Output.span(0..size.into()));
}
