//! The pinned pages that hold the counters of gates. They are used again, and never unmapped.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use canele_base::{Error, ErrorKind, Result};
use memmap2::{Advice, MmapMut};

use crate::driver::Driver;

/// A page of these is never unmapped, since a stream may read it at any later time. The counters only rise, so
/// another stream can have it meanwhile.
#[repr(C)]
pub(super) struct Counters {
    pub reached: AtomicU64,
    pub released: AtomicU64,
    pub is_taken: AtomicBool,
}

/// Counters, and their address for the device.
type Page = (&'static Counters, u64);

/// Those of one context.
#[derive(Default)]
pub(crate) struct Pages(Vec<Page>);

impl Pages {
    /// One that no stream will write again, or else a new one, pinned in the current context.
    pub(super) fn take(&mut self, driver: &dyn Driver) -> Result<Page> {
        let is_idle = |(Counters { reached, released, is_taken }, _): &Page| {
            !is_taken.load(Ordering::Acquire)
                && reached.load(Ordering::Acquire) == released.load(Ordering::Acquire)
        };
        let page = self.0.iter().copied().find(is_idle).map_or_else(|| self.grow(driver), Ok)?;
        page.0.is_taken.store(true, Ordering::Relaxed);
        Ok(page)
    }

    fn grow(&mut self, driver: &dyn Driver) -> Result<Page> {
        let mut map = MmapMut::map_anon(size_of::<Counters>()).map_err(|cause| {
            Error::new(ErrorKind::Resource, format!("cannot map a page for a stream: {cause}"))
        })?;
        // After a fork, copy-on-write could leave the device with the child's page.
        let _ = map.advise(Advice::DontFork);
        let start = map.as_mut_ptr() as u64;
        // SAFETY: the page stays mapped for ever, unless it is unregistered first.
        unsafe { driver.register(start..start + map.len() as u64) }?;
        let address = driver.device_address(start).inspect_err(|_| driver.unregister(start))?;
        std::mem::forget(map);
        // SAFETY: the page is aligned, zeroed and never unmapped.
        let page = (unsafe { &*(start as *const Counters) }, address);
        self.0.push(page);
        Ok(page)
    }

    /// Unpins them in the current context, once its streams have gone past their last wait.
    pub fn close(&self, driver: &dyn Driver) {
        if !self.0.is_empty() {
            driver.signals().iter().for_each(|signals| signals.drain_context());
        }
        self.0.iter().for_each(|&(counters, _)| driver.unregister(&raw const *counters as u64));
    }
}
