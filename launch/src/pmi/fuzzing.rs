//! What must hold of anything that a rank or a launcher says. The fuzz target `pmi` calls these.

use std::collections::HashMap;

use super::session::{pieces, whole};
use super::{Effect, Roster, Server, field, mapping};

const RANKS: usize = 3;

/// Whatever its ranks ask in turn, a server answers in single lines, gives back what was put, and opens its barrier only
/// when all are in it.
pub fn requests(text: &str) {
    let ranks = (0..RANKS).map(|rank| (rank, 0)).collect();
    let mut server = Server::new(Roster { job: 1, size: RANKS, mapping: "m".into(), ranks });
    let (mut values, mut fresh) = (HashMap::from([(mapping::KEY, "m")]), Vec::new());
    let mut is_waiting = [false; RANKS];
    for (request, rank) in text.lines().zip((0..RANKS).cycle()) {
        let (command, key) = (field(request, "cmd"), field(request, "key").unwrap_or_default());
        match command {
            Some("barrier_in") => is_waiting[rank] = true,
            Some("init" | "finalize") => is_waiting[rank] = false,
            _ => {}
        }
        match server.serve(rank, request) {
            Effect::Reply(reply) => {
                assert!(reply.starts_with("cmd=") && reply.find('\n') == Some(reply.len() - 1), "{reply}");
                let is_granted = field(&reply, "rc").expect("every reply has one") == "0";
                if command == Some("put") {
                    let value = field(request, "value").expect("it was put");
                    values.insert(key, value);
                    fresh.push((key.into(), value.into()));
                } else if command == Some("get") {
                    assert_eq!(is_granted, values.contains_key(key));
                    assert_eq!(field(&reply, "value"), values.get(key).copied());
                }
            }
            Effect::Gathered(entries) => {
                assert_eq!(std::mem::take(&mut is_waiting), [true; RANKS]);
                assert_eq!(entries, std::mem::take(&mut fresh));
                server.release(entries);
            }
            Effect::Relay(peer) => assert!(peer.is_none_or(|peer| peer < RANKS)),
            Effect::Nothing | Effect::Abort(_) | Effect::Tether | Effect::Unknown => {}
        }
        assert!(is_waiting.contains(&false) && server.is_waiting() == is_waiting.contains(&true));
    }
}

/// A mapping that is understood parts the ranks into nodes, which survive being described again.
pub fn process_mapping(text: &str) {
    const SIZE: u32 = 12;
    let nodes =
        |text| (0..SIZE).map(|rank| mapping::neighbours(text, rank, SIZE)).collect::<Option<Vec<_>>>();
    let Some(found) = nodes(text) else { return };
    assert!((0..).zip(&found).all(|(rank, node)| node.contains(&rank)));
    let homes: Vec<_> = found.iter().map(|node| node[0] as usize).collect();
    assert_eq!(nodes(&mapping::describe(&homes)), Some(found));
}

/// Any value survives being cut into pieces.
pub fn value(text: &str) {
    let pieces = pieces(text);
    assert_eq!(whole(|index| Ok(pieces[index].clone())).as_deref(), Ok(text));
}
