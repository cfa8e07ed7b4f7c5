//! What must hold of any packet of letters.

use bytemuck::{bytes_of, cast_slice};

use super::letter::{self, Opened};

const RANKS: usize = 1000;

/// Each letter is refused, or else is written again as it came, and can be sent on.
pub fn letters(mut packet: &[u8]) {
    loop {
        let whole = packet;
        let Some(letter) = Opened::read(&mut packet, RANKS) else { return };
        assert!(letter.len() >= letter.cover.head as usize);
        let Opened { cover, offer, route, bytes } = letter;
        if let Some(route) = &route {
            let branches = letter::branches(route.onward).flat_map(|(stop, onward)| {
                assert!((stop.rank as usize) < RANKS);
                [bytes_of(&stop), onward].concat()
            });
            assert!(branches.eq(route.onward.iter().copied()));
        }
        // An offer's own form has bits that mean nothing.
        let offer_len = offer.map_or(0, |offer| cast_slice::<_, u8>(&offer.words()).len());
        let came = whole[..whole.len() - packet.len()].strip_prefix(bytes_of(&cover));
        assert_eq!(came.expect("the cover is first")[offer_len..], letter::front(route, bytes));
    }
}
