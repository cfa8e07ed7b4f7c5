//! The hints that files take, under the standard's names and MPICH's. One that makes no sense is ignored.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::info::Info;

/// The most memory that a hint may ask for.
const LARGEST_BUFFER: usize = 1 << 30;
/// One process copies more slowly than a node's memory or network can.
const AGGREGATORS_PER_NODE: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Choice {
    Automatic,
    Enable,
    Disable,
}

impl Choice {
    const NAMES: [(&str, Self); 3] =
        [("automatic", Self::Automatic), ("enable", Self::Enable), ("disable", Self::Disable)];

    fn update(&mut self, value: Option<&str>) {
        let named =
            Self::NAMES.iter().find(|(name, _)| value.is_some_and(|value| value.eq_ignore_ascii_case(name)));
        *self = named.map_or(*self, |&(_, choice)| choice);
    }
}

/// The hints for reading, or for writing.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Way {
    pub two_phase: Choice,
    pub sieving: Choice,
    sieve_size: usize,
}

impl Way {
    /// The longest cluster.
    pub fn sieve_limit(&self) -> usize {
        if self.sieving == Choice::Disable { 0 } else { self.sieve_size }
    }
}

const WAY_KEYS: [[&str; 3]; 2] = [
    ["romio_cb_read", "romio_ds_read", "ind_rd_buffer_size"],
    ["romio_cb_write", "romio_ds_write", "ind_wr_buffer_size"],
];

/// All processes use the first one's.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Hints {
    pub reading: Way,
    pub writing: Way,
    /// The bytes that an aggregator moves at a time.
    pub window: usize,
    /// Aggregators' domains begin at multiples of this.
    pub stripe: Option<u64>,
    aggregators: Option<usize>,
    per_node: Option<usize>,
    pub permissions: Option<u32>,
}

impl Default for Hints {
    fn default() -> Self {
        let way = Way { two_phase: Choice::Automatic, sieving: Choice::Automatic, sieve_size: 512 << 10 };
        Self {
            reading: way,
            writing: way,
            window: 16 << 20,
            stripe: None,
            aggregators: None,
            per_node: None,
            permissions: None,
        }
    }
}

impl Hints {
    pub fn updated(mut self, info: &Info) -> Self {
        let positive = |key| info.number::<usize>(key).filter(|&number| number > 0);
        let size = |key| positive(key).map(|size| size.min(LARGEST_BUFFER));
        for (way, [two_phase, sieving, sieve_size]) in
            [&mut self.reading, &mut self.writing].into_iter().zip(WAY_KEYS)
        {
            if let Some(is_wanted) = info.flag("collective_buffering") {
                way.two_phase = if is_wanted { Choice::Automatic } else { Choice::Disable };
            }
            way.two_phase.update(info.get(two_phase));
            way.sieving.update(info.get(sieving));
            way.sieve_size = size(sieve_size).unwrap_or(way.sieve_size);
        }
        self.window = size("cb_buffer_size").unwrap_or(self.window);
        self.stripe = size("striping_unit").or(size("cb_block_size")).map(|size| size as u64).or(self.stripe);
        self.aggregators = positive("cb_nodes").or(self.aggregators);
        let per_node = info.get("cb_config_list").and_then(|list| match list.strip_prefix("*:")? {
            "*" => Some(usize::MAX),
            count => count.parse().ok().filter(|&count| count > 0),
        });
        self.per_node = per_node.or(self.per_node);
        let permissions = info.get("file_perm").and_then(|octal| u32::from_str_radix(octal, 8).ok());
        self.permissions = permissions.filter(|&bits| bits <= 0o777).or(self.permissions);
        self
    }

    /// The ranks that aggregate: the first of each node, then the second of each, and so on.
    pub fn aggregators(&self, seats: &[usize]) -> Vec<usize> {
        let default = if self.aggregators.is_some() { usize::MAX } else { AGGREGATORS_PER_NODE };
        let mut ranks: Vec<_> =
            (0..seats.len()).filter(|&rank| seats[rank] < self.per_node.unwrap_or(default)).collect();
        ranks.sort_by_key(|&rank| seats[rank]);
        ranks.truncate(self.aggregators.unwrap_or(usize::MAX));
        ranks
    }

    /// Those in use.
    pub fn info(&self, seats: &[usize]) -> Info {
        let mut info = Info::default();
        let name = |choice: Choice| Choice::NAMES[choice as usize].0;
        for (way, [two_phase, sieving, sieve_size]) in [self.reading, self.writing].into_iter().zip(WAY_KEYS)
        {
            info.set(two_phase, name(way.two_phase));
            info.set(sieving, name(way.sieving));
            info.set(sieve_size, way.sieve_size.to_string());
        }
        info.set("cb_buffer_size", self.window.to_string());
        info.set("cb_nodes", self.aggregators(seats).len().to_string());
        if let Some(count) = self.per_node {
            info.set("cb_config_list", if count == usize::MAX { "*:*".into() } else { format!("*:{count}") });
        }
        if let Some(stripe) = self.stripe {
            info.set("striping_unit", stripe.to_string());
        }
        if let Some(permissions) = self.permissions {
            info.set("file_perm", format!("{permissions:04o}"));
        }
        info
    }
}

/// For each rank, how many ranks before it are on its node.
pub(super) fn seats<'a>(nodes: impl Iterator<Item = &'a [u8]>) -> Vec<usize> {
    let mut counts = HashMap::new();
    nodes.map(|node| *counts.entry(node).and_modify(|count| *count += 1).or_insert(0)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aggregators_are_spread_over_the_nodes() {
        let seats = seats(b"aaaaaabbc".chunks(1));
        let chosen = |hints: &[(&str, &str)]| {
            Hints::default().updated(&hints.iter().copied().collect()).aggregators(&seats)
        };
        assert_eq!(chosen(&[]), [0, 6, 8, 1, 7, 2, 3]);
        assert_eq!(chosen(&[("cb_nodes", "4")]), [0, 6, 8, 1]);
        assert_eq!(chosen(&[("cb_nodes", "99")]).len(), 9);
        assert_eq!(chosen(&[("cb_nodes", "4"), ("cb_config_list", "*:1")]), [0, 6, 8]);
        assert_eq!(chosen(&[("cb_nodes", "0"), ("cb_config_list", "*:0")]), chosen(&[]));
    }
}
