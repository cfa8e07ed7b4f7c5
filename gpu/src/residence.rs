//! What the driver has told of the memory of a buffer, kept so that its parts need no query.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use canele_base::{MemoryKind, Result};
use canele_datatype::Layout;

use crate::classify::{self, Answer, PAGE, Resident};
use crate::contexts::Contexts;
use crate::islands::GRANULE;
use crate::{Location, On};

/// Where all the parts of a buffer live. It holds until that memory is freed.
#[derive(Clone, Debug)]
pub struct Residence(Known);

#[derive(Clone, Debug)]
enum Known {
    Host,
    Within(Resident),
    Scattered(Arc<Answers>),
    Nothing,
}

/// Those for a buffer of several objects.
#[derive(Debug, Default)]
struct Answers {
    /// By the start of their allocations.
    on_devices: BTreeMap<u64, Resident>,
    host_pages: BTreeSet<u64>,
}

/// The arguments of [`Gpu::locate`](crate::Gpu::locate).
pub(crate) type Elements<'a> = (*mut u8, usize, Option<&'a Arc<Layout>>);

impl Residence {
    /// The CPU may touch every part.
    pub const HOST: Self = Self(Known::Host);
    /// Each part must be asked about.
    pub const UNKNOWN: Self = Self(Known::Nothing);

    /// Every part lies in this allocation of device memory.
    pub(crate) fn within(resident: Resident) -> Self {
        Self(Known::Within(resident))
    }

    /// Whether the CPU may touch every part.
    #[inline]
    pub fn is_host(&self) -> bool {
        matches!(self.0, Known::Host)
    }

    /// Whether it tells nothing.
    #[inline]
    pub fn is_unknown(&self) -> bool {
        matches!(self.0, Known::Nothing)
    }

    /// Whether every part lies in one allocation of device or managed memory.
    pub fn is_device(&self) -> bool {
        matches!(self.0, Known::Within(_))
    }

    /// What is at `address`. The driver is asked only if this does not tell.
    pub(crate) fn find(&self, contexts: &mut Contexts, address: u64) -> Result<Answer> {
        let known = match &self.0 {
            Known::Within(resident) if resident.holds(address) => Some(Answer::Device(resident.clone())),
            Known::Scattered(answers) => answers.find(address),
            _ => None,
        };
        known.map_or_else(|| classify::ask(contexts, address), Ok)
    }

    /// Only a part that may lie in another object than those before it costs a query. A buffer that is one object
    /// makes no allocation.
    pub(crate) fn of<'a>(on: &mut On, parts: impl Iterator<Item = Elements<'a>>) -> Result<Self> {
        let (mut latest, mut earlier) = (None::<(u64, Answer)>, Answers::default());
        // The granules in which the last part that is on the host begins and ends.
        let mut on_host = None::<[u64; 2]>;
        for (base, count, layout) in parts {
            let mut first = None;
            let find = |contexts: &mut Contexts, address| {
                first.get_or_insert(address);
                if on_host.is_some_and(|granules| granules.contains(&(address / GRANULE))) {
                    return Ok(Answer::Host(MemoryKind::Host));
                }
                if let Some((_, Answer::Device(resident))) = &latest
                    && resident.holds(address)
                {
                    return Ok(Answer::Device(resident.clone()));
                }
                earlier.find(address).map(Ok).unwrap_or_else(|| {
                    let answer = classify::ask(contexts, address)?;
                    earlier.add(latest.replace((address, answer.clone())));
                    Ok(answer)
                })
            };
            let location = classify::locate(&mut on.contexts, &mut on.islands, base, count, layout, find)?;
            if let (Location::Host(_), Some(first)) = (location, first) {
                let end =
                    layout.and_then(|layout| layout.span(count)).map_or(count as isize, |span| span.end);
                on_host =
                    Some([first, base.wrapping_offset(end - 1) as u64].map(|address| address / GRANULE));
            }
        }
        Ok(Self(match latest {
            None | Some((_, Answer::Host(_))) if earlier.on_devices.is_empty() => Known::Host,
            Some((_, Answer::Device(only)))
                if earlier.on_devices.is_empty() && earlier.host_pages.is_empty() =>
            {
                Known::Within(only)
            }
            _ => {
                earlier.add(latest);
                Known::Scattered(Arc::new(earlier))
            }
        }))
    }
}

impl Answers {
    fn add(&mut self, answer: Option<(u64, Answer)>) {
        match answer {
            Some((address, Answer::Host(_))) => _ = self.host_pages.insert(address / PAGE),
            Some((_, Answer::Device(resident))) => {
                _ = self.on_devices.insert(resident.allocation.range.start, resident)
            }
            None => {}
        }
    }

    fn find(&self, address: u64) -> Option<Answer> {
        match self.on_devices.range(..=address).next_back() {
            Some((_, resident)) if resident.holds(address) => Some(Answer::Device(resident.clone())),
            _ => self.host_pages.contains(&(address / PAGE)).then_some(Answer::Host(MemoryKind::Host)),
        }
    }
}
