//! The trees of a multicast. Only its root knows them: a route spells out who sends to whom.
//!
//! The root is node 0, and the recipients follow in order of urgency. In each shape a node's parent comes before it,
//! and no node would get the message later than one after it.

use std::cmp::Reverse;
use std::hash::{BuildHasher, RandomState};

use bytemuck::{Pod, Zeroable};
use canele_base::settings::{Reorder, Tree};
use canele_base::{Rank, Settings};

/// The default tree is wider below this many bytes, where a hop costs more than a copy.
const WIDE_BELOW: usize = 32 << 10;

/// A recipient. In a route, its descendants follow it.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Stop {
    pub rank: Rank,
    /// That of its letter, among the root's to it.
    pub number: u32,
    /// The highest of its own and its descendants'.
    pub priority: i32,
    pub descendants: u32,
}

/// The route of `len` bytes to ranks that each have a priority.
pub(crate) fn route(
    mut recipients: Vec<(Rank, i32)>,
    len: usize,
    tree: Tree,
    settings: &Settings,
) -> Vec<Stop> {
    match settings.mcast_reorder {
        Reorder::Default => recipients.sort_by_key(|&(_, priority)| Reverse(priority)),
        Reorder::Reverse => recipients.sort_by_key(|&(_, priority)| priority),
        Reorder::Random => {
            let dice = RandomState::new();
            recipients.sort_by_cached_key(|recipient| dice.hash_one(recipient));
        }
        Reorder::None => {}
    }
    let (count, tree) = (recipients.len(), if tree == Tree::Default { settings.mcast_tree } else { tree });
    let parent_of = |node: usize| match tree {
        Tree::Bitree => {
            let threshold = settings.mcast_bitree_threshold.or(settings.mcast_bitree_thresold);
            let first = threshold.map_or(count.div_ceil(2), |threshold| threshold.0);
            if node <= first {
                return parent(settings.mcast_bitree_first.0, node, len);
            }
            let within = parent(settings.mcast_bitree_second.0, node - first, len);
            if within == 0 { 0 } else { first + within }
        }
        _ if settings.mcast_delegate => {
            if node == 1 {
                0
            } else {
                1 + parent(tree, node - 1, len)
            }
        }
        _ => parent(tree, node, len),
    };

    let stop = |&(rank, priority)| Stop { rank, priority, ..Stop::default() };
    let mut nodes: Vec<_> = [Stop::default()].into_iter().chain(recipients.iter().map(stop)).collect();
    for node in (1..=count).rev() {
        let (child, parent) = (nodes[node], &mut nodes[parent_of(node)]);
        parent.descendants += child.descendants + 1;
        parent.priority = parent.priority.max(child.priority);
    }
    // Where in the route each node's next child goes.
    let (mut route, mut next) = (vec![Stop::default(); count], vec![0; count + 1]);
    for node in 1..=count {
        let place = next[parent_of(node)];
        route[place] = nodes[node];
        next[node] = place + 1;
        next[parent_of(node)] = place + 1 + nodes[node].descendants as usize;
    }
    route
}

/// Of any node but the root, in a tree that is not a bitree.
pub(crate) fn parent(tree: Tree, node: usize, len: usize) -> usize {
    let ary = |arity: usize| (node - 1) / arity;
    // The node's number without its highest digit.
    let nomial = |base: usize| node % base.pow(node.ilog(base));
    match tree {
        Tree::Default if len < WIDE_BELOW => nomial(4),
        Tree::Default | Tree::Binomial => nomial(2),
        Tree::Nomial3 => nomial(3),
        Tree::Nomial4 => nomial(4),
        Tree::Nomial8 => nomial(8),
        Tree::Chain => ary(1),
        Tree::Binary => ary(2),
        Tree::Ary3 => ary(3),
        Tree::Ary4 => ary(4),
        Tree::Ary8 => ary(8),
        Tree::Flat => 0,
        Tree::Ladder => node.saturating_sub(2),
        Tree::Bitree => unreachable!("a bitree is made of other trees"),
    }
}
