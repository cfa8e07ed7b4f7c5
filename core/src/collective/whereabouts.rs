//! Where a collective's buffers live, and so where it does its work. Each buffer costs one query.
//!
//! The choice is this member's own: it changes no message, and no bit of a result.

use canele_base::Result;
use canele_gpu::{Arithmetic, Residence, Site};

use super::algorithm::{EAGER, repays_a_device};
use super::calls::Collective;
use super::parts::Parts;
use super::schedule::{Area, Schedule, Step};
use crate::buffer::Buffer;
use crate::engine::Engine;

pub(super) struct Whereabouts {
    /// By [`Area`]. Scratch is on the host until a device gives some.
    pub residences: [Residence; 3],
    pub way: Way,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    /// The buffers are there.
    OnHost,
    /// Some are not, but the scratch and the operator are.
    ByHost,
    /// The scratch and the operator are in this context.
    OnDevice(Site),
}

/// What a collective would have a device do.
#[derive(Clone, Copy)]
pub(super) enum Work {
    /// Hold the parts that it sets aside, in units of so many bytes.
    Keep { unit: usize },
    /// Reduce, if it can and the data is large enough.
    Reduce(Option<Arithmetic>),
}

impl Collective<'_> {
    pub(super) fn work(&self) -> Work {
        let (Some(combiner), Some(reduction)) = (self.combiner, { self.recipe }.reduction().copied()) else {
            return Work::Keep { unit: self.unit };
        };
        Work::Reduce(combiner.arithmetic().filter(|_| repays_a_device(self.team.local().size(), reduction)))
    }
}

impl Whereabouts {
    pub const ON_HOST: Self = Self { residences: [Residence::HOST; 3], way: Way::OnHost };

    /// Only the units that `schedule` uses of the input and the output count.
    #[inline(never)]
    pub fn find(engine: &mut Engine, work: Work, areas: [Parts<'_>; 2], schedule: &Schedule) -> Result<Self> {
        let mut found = Self::ON_HOST;
        let mut used = [Buffer::EMPTY; 2];
        for (index, area) in [Area::Input, Area::Output].into_iter().enumerate() {
            let Some(span) = schedule.used(area) else { continue };
            let residence = match areas[index] {
                Parts::Listed(parts) => engine.residence(parts),
                equal => {
                    used[index] = equal.select(span);
                    engine.residence(&[used[index]])
                }
            };
            found.residences[index] = match work {
                Work::Reduce(_) => residence?,
                // The fault may be in a part that is for nobody. If not, its own transfer will report it.
                Work::Keep { .. } => residence.unwrap_or(Residence::UNKNOWN),
            };
        }
        if found.residences.iter().all(Residence::is_host) {
            return Ok(found);
        }
        let mut site_in =
            |area: usize, buffer: Buffer<'_>| site_of(engine, buffer.within(&found.residences[area]));
        let site = match work {
            Work::Reduce(None) => None,
            Work::Reduce(Some(_)) => {
                let mut sites =
                    (0..2).filter(|&area| !used[area].is_empty()).map(|area| site_in(area, used[area]));
                let first = sites.next().flatten();
                first
                    .filter(|_| sites.all(|site| site == first))
                    .filter(|&site| engine.gpu().can_reduce(site))
            }
            Work::Keep { unit } => schedule.steps().iter().find_map(|step| {
                let Step::Copy { from, into } = *step else { return None };
                let (part, aside) = if from.area == Area::Scratch { (into, from) } else { (from, into) };
                // A short part would pass through the host anyway, as an eager message.
                let is_long = aside.area == Area::Scratch && aside.len * unit as u64 > EAGER;
                let parts = areas.get(part.area as usize).filter(|_| is_long && part.len == 1)?;
                site_in(part.area as usize, parts.select(part))
            }),
        };
        Ok(Self { way: site.map_or(Way::ByHost, Way::OnDevice), ..found })
    }
}

/// The context that holds a buffer, if that is in one allocation of a device.
pub(super) fn site_of(engine: &mut Engine, buffer: Buffer<'_>) -> Option<Site> {
    engine.locate(buffer).ok()?.device()?.site()
}
