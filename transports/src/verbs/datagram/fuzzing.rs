//! What must hold of any datagrams.

use std::collections::HashMap;
use std::time::Duration;

use super::note::{Kind, Note};
use super::receiver::Receiver;
use super::segment::{Head, WINDOW};

/// However they are repeated, lost or reordered, a stream gives the messages of the first segment of each number.
pub fn datagrams(datagrams: &[&[u8]]) {
    // The numbers soon wrap.
    let (mut receiver, mut awaited) = (Receiver::default(), u32::MAX);
    let (mut kept, mut next, mut partial) = (HashMap::new(), awaited, Vec::new());
    for (head, body) in datagrams.iter().filter_map(|datagram| Head::split(datagram)) {
        let (mut delivered, mut expected) = (Vec::new(), Vec::new());
        receiver.take(&mut awaited, (head, body), Duration::ZERO, |kind, bytes| {
            assert!(Kind::decode(kind).is_none_or(|known| known as u8 == kind));
            assert!(Note::split(bytes).is_none_or(|(note, _)| note.len() <= note.end));
            delivered.push((kind, bytes.to_vec()));
        });
        if (head.number.wrapping_sub(next) as usize) < WINDOW {
            kept.entry(head.number).or_insert((head, body));
        }
        while let Some((head, body)) = kept.remove(&next) {
            partial.extend_from_slice(body);
            expected.extend(head.has(Head::LAST).then(|| (head.kind, std::mem::take(&mut partial))));
            next = next.wrapping_add(1);
        }
        assert_eq!((delivered, awaited), (expected, next));
        assert_eq!(
            receiver.receipt(awaited).0,
            kept.keys().map(|number| 1 << number.wrapping_sub(next)).sum()
        );
    }
}
