//! Times messages between rank 0 and one partner, beside what the machine can do without Canelé.

use canele::Comm;
use canele_examples::Result;

use super::echo::{ByHand, Hand, Pair, Way};
use super::inspector::{Contents, Inspector};
use super::memory::Kind;
use super::restride::Packer;
use super::shapes::{GUARD, Shape};
use super::table::{Limit, Row, Table};
use super::worker::Rig;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
/// The runs of the derived types, and the bytes between their starts.
const VECTORS: [(usize, usize); 2] = [(8, 32), (512, 1024)];

/// One row of the table.
#[derive(Clone, Copy)]
struct Case {
    /// At rank 0, and at its partner.
    kinds: [Kind; 2],
    len: usize,
    vector: Option<(usize, usize)>,
}

impl Case {
    fn reach(&self) -> usize {
        self.vector.map_or(self.len, |(run, stride)| self.len / run * stride)
    }
}

fn cases(rig: &Rig, is_full: bool) -> Vec<Case> {
    use Kind::*;
    let longest = if rig.is_emulated() { 4 * MIB } else { 64 * MIB };
    let (many, few) = (vec![8, 64 * KIB, MIB, longest], vec![8, MIB]);
    let mut contiguous = vec![([Host; 2], &few), ([Device; 2], &few)];
    let mut derived = vec![MIB];
    if is_full {
        contiguous = Vec::from([[Host; 2], [Device; 2], [Device, Pinned]].map(|kinds| (kinds, &many)));
        contiguous.extend([([Managed; 2], &few), ([Pool; 2], &few)]);
        derived = Vec::from_iter([4 * KIB, 64 * KIB, MIB, 16 * MIB].into_iter().filter(|&len| len < longest));
    }
    let mut cases = Vec::new();
    for (kinds, lens) in contiguous {
        cases.extend(lens.iter().map(|&len| Case { kinds, len, vector: None }));
    }
    let kinds = [if rig.kinds.contains(&Device) { Device } else { Host }; 2];
    for vector in &VECTORS[..if is_full { VECTORS.len() } else { 1 }] {
        cases.extend(derived.iter().map(|&len| Case { kinds, len, vector: Some(*vector) }));
    }
    cases.retain(|case| case.kinds.iter().all(|kind| rig.kinds.contains(kind)));
    cases
}

/// Does this rank's part, which is to time if it is rank 0, and else to echo. Rank 0 may be its own `other`.
pub(super) fn run(
    world: &Comm,
    other: usize,
    rig: &Rig,
    table: &mut Table,
    inspector: &mut Inspector,
) -> Result<()> {
    let cases = cases(rig, table.is_full);
    let mut memories = Vec::new();
    for &kind in &rig.kinds {
        // Pinned memory is also the far end of the plain copies.
        let users = cases.iter().filter(|case| case.kinds.contains(&kind) || kind == Kind::Pinned);
        let room = users.map(Case::reach).max().unwrap_or(0) + 2 * GUARD;
        memories.push([rig.allocate(kind, room)?, rig.allocate(kind, room)?]);
    }
    let last = cases.last().expect("a derived type is last");
    let packed = || rig.allocate(last.kinds[0], last.len + 2 * GUARD);
    let mut hand = Hand { packer: Packer::new(rig.gpu.as_ref())?, outgoing: packed()?, incoming: packed()? };
    let pair = Pair { world, other, is_hasty: rig.is_emulated() };

    for case in cases {
        let place = |kind| rig.kinds.iter().position(|&each| each == kind).expect("the rig has it");
        let own = place(case.kinds[usize::from(world.rank() != 0)]);
        let shape = match case.vector {
            Some((run, stride)) => Shape::vector(case.len, run, stride)?,
            None => Shape::contiguous(case.len),
        };
        let name = match (case.vector, case.kinds) {
            (Some(_), [kind, _]) => format!("{kind}, {}", shape.name),
            (None, [here, there]) => format!("{here} to {there}"),
        };
        let mut echo = |way: &mut dyn Way| {
            let (sent, before, [source, target]) = (Contents(1), Contents(2), &mut memories[own]);
            inspector.fill(source, &shape, sent)?;
            inspector.fill(target, &shape, before)?;
            let outcome = pair.echo(way, source, target)?;
            let message = || format!("{} B, {name}", case.len);
            inspector.inspect((target, &shape, before), Some((&shape, sent)), &message).map(|()| outcome)
        };
        let (time, status) = echo(&mut &shape)?;
        let whole = Shape::contiguous(case.len);
        let by_hand =
            case.vector.map(|vector| echo(&mut ByHand { hand: &mut hand, whole, vector })).transpose()?;
        if world.rank() != 0 {
            continue;
        }
        let route = world.explain(memories[own][1].view(&shape)?, status)?;
        let route = route.rsplit(": ").next().unwrap_or_default().to_owned();
        let limit = match by_hand {
            Some((time, _)) => (Limit::ByHand, time),
            None if case.kinds[0].is_host() => {
                (Limit::HostCopy, pair.time_copy(&mut memories[own], case.len)?)
            }
            None if route.contains("ipc") => {
                (Limit::DeviceCopy, pair.time_copy(&mut memories[own], case.len)?)
            }
            None => {
                let [[device, _], [pinned, _]] = memories.get_disjoint_mut([own, place(Kind::Pinned)])?;
                let down = pair.median(0, || pinned.copy_from(device, case.len))?;
                (Limit::PinnedCopy, down.max(pair.median(0, || device.copy_from(pinned, case.len))?))
            }
        };
        table.add(Row {
            name,
            is_between_devices: case.kinds == [Kind::Device; 2],
            len: case.len,
            time,
            limit,
            route,
        });
    }
    Ok(())
}
