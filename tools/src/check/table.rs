//! One driver's table of times, and the verdicts that follow from it.

use std::time::Duration;

use super::note::Note;

/// The most that a derived type may take, as a multiple of packing by hand.
const MOST_FOR_DERIVED: f64 = 1.2;
/// The least rate of staging, as a share of a pinned copy's.
const LEAST_FOR_STAGING: f64 = 0.8;

/// What a message is held against.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Limit {
    HostCopy,
    /// The slower of its two directions.
    PinnedCopy,
    DeviceCopy,
    ByHand,
}

pub(super) struct Row {
    pub name: String,
    pub is_between_devices: bool,
    pub len: usize,
    pub time: Duration,
    pub limit: (Limit, Duration),
    pub route: String,
}

impl Row {
    fn ratio(&self) -> f64 {
        self.time.div_duration_f64(self.limit.1)
    }

    fn size(&self) -> String {
        let units = [(1 << 20, "MiB"), (1 << 10, "KiB")];
        let (unit, name) = units.into_iter().find(|&(unit, _)| self.len >= unit).unwrap_or((1, "B"));
        format!("{} {name}", self.len / unit)
    }

    fn cells(&self) -> [String; 9] {
        let micros = |time: Duration| format!("{:.2}", time.as_secs_f64() * 1e6);
        let rate = |time: Duration| format!("{:.2}", self.len as f64 / time.as_secs_f64() / 1e9);
        let (limit, least) = self.limit;
        let limit = match limit {
            Limit::HostCopy => "host copy",
            Limit::PinnedCopy => "pinned copy",
            Limit::DeviceCopy => "device copy",
            Limit::ByHand => "by hand",
        };
        let (name, ratio, route) = (self.name.clone(), format!("{:.2}", self.ratio()), self.route.clone());
        [
            name,
            self.size(),
            micros(self.time),
            rate(self.time),
            limit.into(),
            micros(least),
            rate(least),
            ratio,
            route,
        ]
    }
}

pub(super) struct Table {
    /// Whether it has every row, and so enough for verdicts.
    pub is_full: bool,
    rows: Vec<Row>,
}

impl Table {
    pub fn new(is_full: bool) -> Self {
        Self { is_full, rows: Vec::new() }
    }

    /// Prints a row, and keeps it.
    pub fn add(&mut self, row: Row) {
        if self.rows.is_empty() {
            print(
                ["message", "size", "µs", "GB/s", "limit", "µs", "GB/s", "ratio", "route"].map(String::from),
            );
        }
        print(row.cells());
        self.rows.push(row);
    }

    /// A line for each target that the table bears on.
    pub fn verdicts(&self) -> impl Iterator<Item = String> {
        let on_devices = || self.rows.iter().filter(|row| self.is_full && row.is_between_devices);
        let word = |is_met| if is_met { "met" } else { "MISSED" };

        let derived = on_devices().filter(|row| row.limit.0 == Limit::ByHand);
        let derived = derived.max_by(|a, b| a.ratio().total_cmp(&b.ratio())).map(|worst| {
            let (ratio, name, size) = (worst.ratio(), &worst.name, worst.size());
            let word = word(ratio <= MOST_FOR_DERIVED);
            format!(
                "a derived type within {MOST_FOR_DERIVED} times packing by hand: {word}, \
                 with {ratio:.2} at worst ({name}, {size})"
            )
        });

        // Through a network, the wire may be what holds staging back.
        let longest = on_devices().filter(|row| row.limit.0 != Limit::ByHand).max_by_key(|row| row.len);
        let staging = longest.filter(|row| row.route.ends_with("staged through shm")).map(|row| {
            let (share, least) = (1.0 / row.ratio(), 100.0 * LEAST_FOR_STAGING);
            let (word, percent) = (word(share >= LEAST_FOR_STAGING), (100.0 * share).floor());
            format!("staging at {least}% of a pinned copy's rate: {word}, with {percent}% ({})", row.size())
        });
        derived.into_iter().chain(staging)
    }
}

fn print([name, size, time, rate, limit, least, most, ratio, route]: [String; 9]) {
    Note::Line.say(format!(
        "  {name:<21} {size:>7} {time:>9} {rate:>7}  {limit:<11} {least:>9} {most:>7} {ratio:>7}  {route}"
    ));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdicts(rows: &[(usize, u64, Limit, &str)]) -> String {
        let row = |&(len, time, limit, route): &(usize, u64, Limit, &str)| Row {
            name: "runs".into(),
            is_between_devices: true,
            len,
            time: Duration::from_secs(time),
            limit: (limit, Duration::from_secs(100)),
            route: route.into(),
        };
        Table { is_full: true, rows: rows.iter().map(row).collect() }.verdicts().collect()
    }

    #[test]
    fn the_worst_derived_type_decides() {
        let verdict = |time| verdicts(&[(8, time, Limit::ByHand, ""), (64, 90, Limit::ByHand, "")]);
        assert!(verdict(120).ends_with("met, with 1.20 at worst (runs, 8 B)"));
        assert!(verdict(121).ends_with("MISSED, with 1.21 at worst (runs, 8 B)"));
    }

    #[test]
    fn staging_is_judged_by_the_longest_message_through_shared_memory() {
        let verdict = |time, route| {
            verdicts(&[(1 << 20, time, Limit::PinnedCopy, route), (8, 900, Limit::PinnedCopy, route)])
        };
        assert!(
            verdict(125, "staged through shm")
                .ends_with("80% of a pinned copy's rate: met, with 80% (1 MiB)")
        );
        assert!(verdict(126, "staged through shm").ends_with("MISSED, with 79% (1 MiB)"));
        assert_eq!(verdict(126, "staged through tcp"), "");
    }
}
