//! What a simulation checks of an engine whose messages have all ended.

use super::{Engine, Peer};

impl Engine {
    /// Gives each peer less credit than a small job has. No message may have been sent.
    pub fn set_credit(&mut self, bytes: usize) {
        self.state.window = bytes;
        self.state.peers.iter_mut().for_each(|peer| peer.credit = bytes);
    }

    /// The credit that `sender` has spent on this engine, and that this one does not know it owes.
    pub fn credit_lost_by(&self, sender: &Self) -> isize {
        let (ours, theirs) = (&self.state, &sender.state);
        theirs.window as isize
            - (theirs.peers[ours.rank as usize].credit + ours.peers[theirs.rank as usize].owed) as isize
    }

    /// All that is in use for messages: how many of each thing, where that is not 0.
    pub fn holdings(&self) -> Vec<(&'static str, usize)> {
        let state = &self.state;
        let of_peers = |count: fn(&Peer) -> usize| state.peers.iter().map(count).sum();
        let [rationed, on_host] = state.blocks.in_use();
        let own = [
            ("operations", state.operations.len()),
            ("operations on devices", state.operations.on_devices().len()),
            ("posted receives", state.posted.iter().count()),
            ("unexpected messages", state.arrived.iter().count()),
            ("offers", of_peers(|peer| peer.offers)),
            ("answered offers", state.receiving),
            ("bytes on their way in", state.influx.bytes()),
            ("outboxes", state.busy.len()),
            ("chores", state.chores.len()),
            ("pieces", state.pieces.len()),
            ("expected pieces", of_peers(|peer| peer.expected.into())),
            ("rations of blocks", rationed),
            ("peers' rations of blocks", of_peers(|peer| peer.blocks.into_iter().map(usize::from).sum())),
            ("blocks in host memory", on_host),
        ];
        own.into_iter().chain(state.gpu.holdings()).filter(|&(_, count)| count > 0).collect()
    }
}
