//! `PMI_process_mapping`, which says what node each rank runs on.
//!
//! It reads `(vector,(FIRST,NODES,RANKS),...)`. Each block puts `RANKS` consecutive ranks on each of
//! `NODES` nodes from `FIRST`, and the blocks repeat until every rank has a node.

use canele_base::Rank;

/// The key under which the launcher stores it.
pub(crate) const KEY: &str = "PMI_process_mapping";

/// The mapping of a job that has one node.
pub(crate) fn one_node(size: usize) -> String {
    format!("(vector,(0,1,{size}))")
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
    fn a_malformed_mapping_is_refused() {
        for mapping in ["", "(vector)", "(vector,(0,0,1))", "(vector,(0,1))", "(vector,(0,1,x))"] {
            assert_eq!(neighbours(mapping, 0, 2), None, "{mapping}");
        }
    }
}
