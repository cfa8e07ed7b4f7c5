//! What must hold of any packet. The fuzz target `packets` calls it.

use std::mem::MaybeUninit;

use bytemuck::{cast_slice, pod_read_unaligned};
use canele_transports::{Header, Packet};

use super::mail::fuzzing::letters;
use super::wire::{self, Batch, Encoded, Record};

/// A packet is refused, or else is written again as it was read, but for bits that mean nothing.
pub fn packet(header: Header, payload: &[u8]) {
    let Some(record) = Record::decode(&Packet { source: 0, header, payload }) else { return };
    let Some((header, payload)) = encode(record) else { return };
    let again = Record::decode(&Packet { source: 0, header, payload: &payload });
    assert_eq!(encode(again.expect("what an engine writes is read")), Some((header, payload)));
}

/// As its sender would. `None` for a batch that is cut short.
fn encode(record: Record<'_>) -> Option<(Header, Vec<u8>)> {
    let words = |(header, words): Encoded| (header, cast_slice(&words).into());
    Some(match record {
        Record::Offer(to, offer) => words(offer.encode(&to)),
        Record::Lost(to) => words(wire::lost(&to)),
        Record::Control(control) => words(control.encode()),
        Record::Head { offset, bytes } => (wire::head(offset), bytes.into()),
        Record::Data { receive, offset, bytes } => (wire::data(receive, offset), bytes.into()),
        Record::Lend { ours, theirs, offset, spans } => {
            let (header, len, write) = wire::lend(ours, theirs, offset, &spans);
            (header, written(len, write))
        }
        Record::Share { ours, theirs, len, export, is_exchanging } => {
            let export = pod_read_unaligned(export);
            let (header, len, write) = wire::share(ours, theirs, len, &export, is_exchanging);
            (header, written(len, write))
        }
        Record::Letters { bytes, is_last } => {
            letters(bytes);
            (wire::letters(is_last), bytes.into())
        }
        Record::Batch(mut batch) => {
            let messages = batch.by_ref().flat_map(|(to, bytes)| {
                let add = |room: &mut [_]| _ = wire::put(Batch::add(room, &to, bytes.len()).0, bytes);
                written(Batch::PREFIX + bytes.len(), add)
            });
            let payload = messages.collect();
            batch.is_spent().then_some((Batch::HEADER, payload))?
        }
    })
}

fn written(len: usize, write: impl FnOnce(&mut [MaybeUninit<u8>])) -> Vec<u8> {
    let mut room = vec![MaybeUninit::new(0); len];
    write(&mut room);
    // SAFETY: every byte began as 0, and a writer stores only bytes that have values.
    room.into_iter().map(|byte| unsafe { byte.assume_init() }).collect()
}
