//! `PMI_process_mapping`, which says what node each rank runs on.
//!
//! It reads `(vector,(FIRST,NODES,RANKS),...)`. Each block puts `RANKS` consecutive ranks on each of
//! `NODES` nodes from `FIRST`, and the blocks repeat until every rank has a node.

use canele_base::Rank;

/// The key under which the launcher stores it.
pub(crate) const KEY: &str = "PMI_process_mapping";

/// The mapping that puts each rank `r` on node `homes[r]`.
pub(crate) fn describe(homes: &[usize]) -> String {
    let mut blocks: Vec<[usize; 3]> = Vec::new();
    for run in homes.chunk_by(|a, b| a == b) {
        match blocks.last_mut() {
            Some([first, nodes, ranks]) if (*first + *nodes, *ranks) == (run[0], run.len()) => *nodes += 1,
            _ => blocks.push([run[0], 1, run.len()]),
        }
    }
    // Other clients take 1024 characters at most, so blocks that repeat are said once.
    let is_start_of = |part: &[usize; 3], whole: &[usize; 3]| {
        part[0] == whole[0]
            && part[1] <= whole[1]
            && (part[2] == whole[2] || part[1] == 1 && part[2] < whole[2])
    };
    let period = blocks.split_last().and_then(|(last, rest)| {
        (1..blocks.len()).find(|&period| {
            rest[period..] == rest[..rest.len() - period] && is_start_of(last, &rest[rest.len() - period])
        })
    });
    let said = blocks.iter().take(period.unwrap_or(blocks.len()));
    let said: String = said.map(|[first, nodes, ranks]| format!(",({first},{nodes},{ranks})")).collect();
    format!("(vector{said})")
}

/// The ranks that share the node of `rank`, or `None` if `mapping` is malformed.
pub(crate) fn neighbours(mapping: &str, rank: Rank, size: u32) -> Option<Vec<Rank>> {
    let blocks = mapping.strip_prefix("(vector,(")?.strip_suffix("))")?.split("),(");
    let blocks = blocks.map(block).collect::<Option<Vec<_>>>()?;
    let nodes = blocks.iter().cycle().flat_map(|&[first, nodes, ranks]| {
        (first..first.saturating_add(nodes)).flat_map(move |node| (0..ranks).map(move |_| node))
    });
    let here = nodes.clone().nth(rank as usize)?;
    Some((0..size).zip(nodes).filter(|&(_, node)| node == here).map(|(rank, _)| rank).collect())
}

fn block(text: &str) -> Option<[u32; 3]> {
    let numbers = text.split(',').map(|number| number.parse().ok()).collect::<Option<Vec<u32>>>()?;
    let [first, nodes, ranks] = numbers[..] else { return None };
    (first < u32::MAX && nodes > 0 && ranks > 0).then_some([first, nodes, ranks])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_repeat_until_every_rank_is_placed() {
        assert_eq!(neighbours("(vector,(0,1,1))", 2, 3).unwrap(), [0, 1, 2]);
        assert_eq!(neighbours("(vector,(0,2,2))", 2, 7).unwrap(), [2, 3, 6]);
        assert_eq!(neighbours("(vector,(0,1,3),(1,2,1))", 4, 6).unwrap(), [4]);
    }

    #[test]
    fn every_placement_of_six_ranks_on_three_nodes_is_described_truly() {
        for number in 0..3usize.pow(6) {
            let homes: Vec<_> = (0..6).map(|digit| number / 3usize.pow(digit) % 3).collect();
            for rank in 0..6 {
                let beside = (0..6).filter(|&other| homes[other as usize] == homes[rank as usize]);
                assert_eq!(neighbours(&describe(&homes), rank, 6), Some(beside.collect()), "{homes:?}");
            }
        }
        assert_eq!(describe(&(0..1000).map(|rank| rank % 7).collect::<Vec<_>>()), "(vector,(0,7,1))");
    }

    #[test]
    fn a_malformed_mapping_is_refused() {
        for mapping in ["", "(vector)", "(vector,(0,0,1))", "(vector,(0,1))", "(vector,(0,1,x))"] {
            assert_eq!(neighbours(mapping, 0, 2), None, "{mapping}");
        }
    }
}
