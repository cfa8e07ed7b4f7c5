//! What must hold of anything that lands in the slots of a connection.

use canele_base::{Backing, Region};

pub use super::datagram::fuzzing::datagrams;
use super::fragment::{Joiner, Trailer};
use super::inbox::Inbox;

/// Unless one is refused, the first message that comes out of some slots is their fragments, in order.
pub fn slots(slots: &[&[u8]]) {
    let mut room = vec![0; slots.iter().map(|slot| slot.len()).sum()];
    let (mut inbox, mut joiner, mut came) = (Inbox::default(), Joiner::default(), Vec::new());
    let region = Region { address: room.as_mut_ptr() as usize, len: room.len(), backing: Backing::Host };
    // SAFETY: the room outlives the inbox, and is read only after its completion.
    unsafe { inbox.post(region, 0) };
    for slot in slots {
        let Ok((trailer, bytes)) = Trailer::split(slot) else { return };
        if joiner.add(trailer, bytes, &mut inbox).is_err() {
            return;
        }
        // The second word is the message's length. With 0, the trailer only brings credit.
        if bytemuck::bytes_of(&trailer)[4..8] != [0; 4] {
            came.extend_from_slice(bytes);
        }
        if let Some(completion) = inbox.completions.pop() {
            assert_eq!(room[..completion.outcome.expect("it has come")], came);
        }
    }
}
