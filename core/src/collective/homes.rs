//! Which node each rank of the job runs on.
//!
//! A launcher tells a rank only of its own node. So the first rank of each node publishes who is there, and
//! every rank reads one record for each node.

use canele_base::{Directory, Rank, Result};

use super::algorithm::Places;

const KEY: &str = "neighbours";
/// Launchers limit the length of a value. A job with a longer record is taken to have no nodes.
const LONGEST: usize = 250;
const TOO_LONG: &str = "many";

/// What the choice of an algorithm may know of the job. It never changes, and every rank has the same.
#[derive(Debug)]
pub(crate) struct Homes {
    /// The first rank of each rank's node. It is empty if there is one node, or no telling.
    firsts: Vec<Rank>,
    size: u32,
    has_network: bool,
}

impl Homes {
    pub fn new(firsts: Vec<Rank>, size: u32, has_network: bool) -> Self {
        Self { firsts, size, has_network }
    }

    /// A fence must follow.
    pub fn publish(job: &mut dyn Directory) -> Result<()> {
        let ranks = job.local_ranks();
        if ranks[0] != job.rank() || ranks.len() == job.size() as usize {
            return Ok(());
        }
        job.publish(KEY, &describe(ranks))
    }

    /// Learns what the others have published.
    pub fn look_up(&mut self, job: &mut dyn Directory) -> Result<()> {
        if job.local_ranks().len() == job.size() as usize {
            return Ok(());
        }
        let mut firsts = vec![None; self.size as usize];
        for first in 0..self.size {
            if firsts[first as usize].is_none() {
                let Some(ranks) = parse(first, &job.lookup(first, KEY)?, self.size) else { return Ok(()) };
                ranks.into_iter().for_each(|rank| firsts[rank as usize] = Some(first));
            }
        }
        self.firsts = firsts.into_iter().flatten().collect();
        Ok(())
    }

    /// For a group of these `ranks`, which faces so many `remote` members.
    pub(super) fn places(&self, ranks: impl Iterator<Item = Rank> + Clone, remote: u32) -> Places {
        // Members of another job know nothing of this one's nodes, and each sees such a stranger too.
        if ranks.clone().any(|rank| rank >= self.size) {
            return Places::new(&[], true, remote);
        }
        let homes: Vec<_> = ranks.map_while(|rank| self.firsts.get(rank as usize).copied()).collect();
        let shares_memory = !homes.is_empty() && homes.iter().all(|&home| home == homes[0]);
        Places::new(&homes, self.has_network && !shares_memory, remote)
    }
}

/// The steps from each rank to the next, as `STEPxTIMES` with commas between. The first is a step of 0.
fn describe(ranks: &[Rank]) -> String {
    let steps: Vec<_> = [0].into_iter().chain(ranks.windows(2).map(|pair| pair[1] - pair[0])).collect();
    let runs: Vec<_> = steps.chunk_by(u32::eq).map(|run| format!("{}x{}", run[0], run.len())).collect();
    Some(runs.join(",")).filter(|text| text.len() <= LONGEST).unwrap_or_else(|| TOO_LONG.into())
}

fn parse(mut rank: Rank, text: &str, size: u32) -> Option<Vec<Rank>> {
    let mut ranks = Vec::new();
    for run in text.split(',') {
        let (step, times) = run.split_once('x')?;
        for _ in 0..times.parse::<u32>().ok()? {
            rank = rank.checked_add(step.parse().ok()?).filter(|&rank| rank < size)?;
            ranks.push(rank);
        }
    }
    Some(ranks)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ranks_of_a_node_are_read_back_unless_they_are_too_irregular() {
        for ranks in [vec![7], vec![2, 3, 4, 10, 16, 17], (5..9000).step_by(7).collect()] {
            assert_eq!(parse(ranks[0], &describe(&ranks), 9000), Some(ranks));
        }
        let squares: Vec<_> = (0..90).map(|root| root * root).collect();
        assert_eq!(parse(0, &describe(&squares), 9000), None);
    }

    #[test]
    fn a_team_knows_of_nodes_and_networks_only_what_all_its_members_do() {
        let homes = Homes::new(vec![0, 0, 2, 2], 4, true);
        let seen = |ranks: &[Rank]| {
            let places = homes.places(ranks.iter().copied(), 0);
            (places.nodes.is_some(), places.runs.is_some(), places.has_network)
        };
        assert_eq!(seen(&[0, 1, 2, 3]), (true, true, true));
        assert_eq!(seen(&[0, 2, 1, 3]), (true, false, true));
        assert_eq!(seen(&[3, 2]), (false, false, false));
        assert_eq!(seen(&[0, 1, 2, 4]), (false, false, true));
    }
}
