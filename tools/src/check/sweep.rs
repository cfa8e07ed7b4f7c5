//! Sends every kind of layout between every kind of memory, round the ring of all ranks.

use canele::Comm;
use canele_examples::Result;

use super::inspector::{Contents, Inspector};
use super::memory::{Kind, Memory};
use super::note::Note;
use super::shapes::{Shape, UNIT};
use super::worker::Rig;

/// A length, and which of the combinations of a layout and two kinds of memory are sent with it.
struct Size {
    units: usize,
    /// One in so many, in a full sweep and in a brief one. These share no factor with the number of shapes.
    one_in: [usize; 2],
}

/// Short, eager, past a device's eager limit, and long enough to reuse the blocks of a pipeline.
const SIZES: [Size; 4] = [
    Size { units: 1, one_in: [1, 4] },
    Size { units: 85, one_in: [1, 4] },
    Size { units: 701, one_in: [1, 1] },
    Size { units: 24_001, one_in: [4, 13] },
];

/// More than any shape of those sizes spans.
const ROOM: usize = 4 << 20;

/// Returns how many messages this rank has received.
pub(super) fn run(world: &Comm, rig: &Rig, is_full: bool, inspector: &mut Inspector) -> Result<usize> {
    let allocate = || rig.kinds.iter().map(|&kind| rig.allocate(kind, ROOM)).collect::<Result<Vec<_>>>();
    let (mut sources, mut targets, mut messages) = (allocate()?, allocate()?, 0);
    for size in SIZES {
        let shapes = Shape::every_kind(size.units)?;
        let one_in = size.one_in[usize::from(!is_full)];
        for [source, target, sent, received] in combinations(&rig.kinds, shapes.len(), one_in) {
            let (from, to) =
                ((&mut sources[source], &shapes[sent]), (&mut targets[target], &shapes[received]));
            shift(world, from, to, (messages, size.units * UNIT), inspector)?;
            messages += 1;
            Note::Beat.say("");
        }
    }
    Ok(messages)
}

/// The places of a source and a target among `kinds`, and of a shape for each. Each pair of kinds sends and
/// receives each shape, unless only `one_in` so many is taken.
fn combinations(kinds: &[Kind], shapes: usize, one_in: usize) -> Vec<[usize; 4]> {
    let mut all = Vec::new();
    for pair in 0..kinds.len().pow(2) {
        let (source, target) = (pair / kinds.len(), pair % kinds.len());
        // These have routes that go straight from one layout to the other, so each shape meets each.
        let is_crossed =
            one_in == 1 && source == target && matches!(kinds[source], Kind::Host | Kind::Device);
        for turn in if is_crossed { 0..shapes } else { pair..pair + 1 } {
            all.extend((0..shapes).map(|shape| [source, target, shape, (shape + turn) % shapes]));
        }
    }
    // With host memory alone, there is time for all.
    all.into_iter().step_by(if kinds.len() == 1 { 1 } else { one_in }).collect()
}

/// Sends to the next rank and receives from the one before.
fn shift(
    world: &Comm,
    (source, sent): (&mut Memory, &Shape),
    (target, received): (&mut Memory, &Shape),
    (number, len): (usize, usize),
    inspector: &mut Inspector,
) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    let (of, before) = (|rank| Contents(number * 7 + rank + 1), Contents(number * 7));
    let (from, to) = (source.kind, target.kind);
    let message =
        || format!("{len} B, from {from} memory ({}) to {to} memory ({})", sent.name, received.name);

    inspector.fill(source, sent, of(rank))?;
    inspector.fill(target, received, before)?;
    let (data, room) = (source.view(sent)?, target.view_mut(received)?);
    let outcome = world.scope(|scope| {
        scope.send(data, next, 0)?;
        // Every other message arrives before its receive.
        if number % 2 == 1 {
            world.probe(previous, 0)?;
        }
        scope.receive(room, previous, 0)?.wait()
    });
    let count = outcome.map_err(|cause| format!("{}: {cause}", message()))?.count::<u8>();
    if count != len {
        return Err(format!("{}: {count} B arrived", message()).into());
    }
    inspector.inspect((target, received, before), Some((sent, of(previous))), &message)?;
    inspector.inspect((source, sent, of(rank)), None, &message)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_pair_of_kinds_sends_and_receives_every_shape_even_in_a_brief_sweep() {
        use Kind::*;
        let shapes = Shape::every_kind(1).unwrap().len();
        let all = SIZES
            .iter()
            .flat_map(|size| combinations(&[Host, Pinned, Device, Managed, Pool], shapes, size.one_in[1]));
        let ends =
            all.flat_map(|[from, to, sent, received]| [(from, to, true, sent), (from, to, false, received)]);
        assert_eq!(ends.collect::<HashSet<_>>().len(), 5 * 5 * 2 * shapes);
    }
}
