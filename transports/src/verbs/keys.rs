//! The keys of memory that is not the channels' own, from the cache that the networks share.

use std::io;
use std::sync::Arc;

use canele_base::{Backing, Region, Settings};
use smallvec::SmallVec;

use super::area::Area;
use super::device::{Access, Device, Paging, Part, Registration};
use crate::fabric::adapter::Snag;
use crate::registrations::{self, Lease, Registrar, Registrations};

pub(super) type Parts = SmallVec<[Part; 1]>;
pub(super) type Leases = SmallVec<[Lease; 1]>;

/// How much of the limit on pinned memory the program's buffers leave to the blocks of `lr2`: enough to go both
/// ways at full speed.
pub(super) const RESERVE: usize = 10 << 20;
const RESERVE_STEP: usize = 256 << 10;

pub(super) struct Keys(Registrations<Domain>);

impl Keys {
    /// With no policy, the program's memory is registered for each use.
    pub fn new(device: &Arc<dyn Device>, policy: Option<&Settings>) -> Self {
        let domain = Domain { device: device.clone(), paging: device.paging(), reserve: None };
        let mut registrations = Registrations::new(domain, device.traits().registrations);
        policy.into_iter().for_each(|settings| _ = registrations.start_policy(settings));
        Self(registrations)
    }

    /// A part and a lease for each region that is not empty.
    #[inline]
    pub fn lease(&mut self, regions: &[Region], access: Access) -> Result<(Parts, Leases), Snag> {
        let (mut parts, mut leases) = (Parts::new(), Leases::new());
        for &region in regions.iter().filter(|region| region.len > 0) {
            let access = match (region.backing, access) {
                // One registration then serves every use.
                (Backing::Pool { .. }, _) | (_, Access::Write) => registrations::Access::Remote,
                (_, Access::Read) => registrations::Access::Send,
            };
            let is_on_device = matches!(region.backing, Backing::Device { .. });
            let Some(lease) = (!is_on_device).then(|| self.0.lease(region, access)).flatten() else {
                self.release(leases);
                return Err(Snag::Refused);
            };
            parts.push(self.0.get(&lease).part(region));
            leases.push(lease);
        }
        Ok((parts, leases))
    }

    /// The local key of a buffer of the link's. No peer reaches it, and it has no claim on the reserve.
    #[inline]
    pub fn lease_packet(&mut self, region: Region) -> Option<(u32, Leases)> {
        let lease = self.0.lease(region, registrations::Access::Send)?;
        Some((self.0.get(&lease).keys.local, Leases::from([lease])))
    }

    #[inline]
    pub fn release(&mut self, leases: impl IntoIterator<Item = Lease>) {
        leases.into_iter().for_each(|lease| self.0.release(lease));
    }

    pub fn remote(&self, lease: &Lease) -> u32 {
        self.0.get(lease).keys.remote
    }

    pub fn is_on_demand(&self, lease: &Lease) -> bool {
        self.0.get(lease).is_on_demand
    }

    /// Unpins what the program has given back.
    #[inline]
    pub fn tidy(&mut self) {
        self.0.tidy();
    }
}

struct Domain {
    device: Arc<dyn Device>,
    paging: Paging,
    /// It is made before the program's memory is first pinned. `Err` if the limit has no room for it.
    reserve: Option<io::Result<Reserve>>,
}

/// One small area, registered over and over, since each time counts towards the limit.
struct Reserve {
    shares: Vec<Registered>,
    _area: Area,
}

struct Registered {
    device: Arc<dyn Device>,
    keys: Registration,
    is_on_demand: bool,
}

impl Registered {
    fn part(&self, region: Region) -> Part {
        Part { address: region.address as u64, len: region.len as u32, key: self.keys.local }
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        self.device.deregister(&self.keys);
    }
}

fn narrow(access: registrations::Access) -> Access {
    if access == registrations::Access::Send { Access::Read } else { Access::Write }
}

impl Domain {
    fn make(&self, start: usize, len: usize, access: Access, paging: Paging) -> Option<Registered> {
        let is_on_demand = (paging <= self.paging).then_some(paging != Paging::None)?;
        // SAFETY: keys are used only under a lease, whose holder vouches for its region.
        let outcome = unsafe { self.device.register(start, len, access, is_on_demand) };
        Some(Registered { device: self.device.clone(), keys: outcome.ok()?, is_on_demand })
    }

    fn make_reserve(&self) -> io::Result<Reserve> {
        let area = Area::new(&self.device, RESERVE_STEP, 1)?;
        let share = |_| self.make(area.pointer(0, 0) as usize, RESERVE_STEP, Access::Write, Paging::None);
        let shares = (0..RESERVE / RESERVE_STEP).map(share).collect::<Option<_>>();
        Ok(Reserve { shares: shares.ok_or(io::ErrorKind::OutOfMemory)?, _area: area })
    }
}

impl Registrar for Domain {
    type Registration = Registered;

    fn register(&mut self, extent: Region, access: registrations::Access) -> Option<Registered> {
        let pin = |domain: &Self| domain.make(extent.address, extent.len, narrow(access), Paging::None);
        if extent.backing == Backing::Host {
            if self.reserve.is_none() {
                self.reserve = Some(self.make_reserve());
            }
            return matches!(self.reserve, Some(Ok(_))).then(|| pin(self))?;
        }
        // What a transfer falls back on must not be what other transfers have used up.
        pin(self).or_else(|| {
            let reserve = self.reserve.as_mut().filter(|_| access == registrations::Access::Remote)?;
            let shares = &mut reserve.as_mut().ok()?.shares;
            shares.truncate(shares.len().saturating_sub(extent.len.div_ceil(RESERVE_STEP)));
            pin(self)
        })
    }

    fn register_on_demand(&mut self, extent: Region, access: registrations::Access) -> Option<Registered> {
        self.make(extent.address, extent.len, narrow(access), Paging::Explicit)
    }

    fn register_everything(&mut self) -> Option<Registered> {
        self.make(0, usize::MAX, Access::Write, Paging::Implicit)
    }

    fn prefetch(&mut self, registration: &Registered, region: Region, access: registrations::Access) {
        self.device.prefetch(registration.part(region), narrow(access));
    }
}
