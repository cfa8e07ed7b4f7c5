//! Links that find each other within one process, for simulations of a driver.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use canele_base::{Error, ErrorKind, Rank, Settings};
use parking_lot::Mutex;

use super::adapter::Adapter;
use super::wire::Keys;
use super::{Fabric, Setup};
use crate::Link;

/// The records of the ranks that have joined.
pub(crate) struct Roster(Arc<Mutex<Vec<Option<String>>>>);

impl Roster {
    pub fn new(size: u32) -> Self {
        Self(Arc::new(Mutex::new(vec![None; size as usize])))
    }

    /// The link of `rank`. Without a courier it works only when it is called, and never gives a silent peer up.
    pub fn join(
        &self,
        name: &'static str,
        rank: Rank,
        adapter: impl Adapter,
        settings: &Settings,
        has_courier: bool,
    ) -> io::Result<Box<dyn Link>> {
        let (records, keys) = (self.0.clone(), Keys::draw()?);
        let size = records.lock().len() as u32;
        records.lock()[rank as usize] = Some(keys.record(&adapter.address()));
        let look_up = Box::new(move |peer: Rank| {
            let record = records.lock()[peer as usize].clone();
            record.ok_or_else(|| Error::new(ErrorKind::Peer, format!("rank {peer} has not joined")))
        });
        let timeout = Duration::from_secs(settings.tcp_timeout.0 as u64);
        let (grace, flushes_each) = (Duration::ZERO, settings.auto_flush);
        let setup = Setup { name, rank, size, keys, look_up, timeout, grace, flushes_each };
        let link = Fabric::new(Box::new(adapter), setup)?;
        Ok(Box::new(if has_courier { link.with_courier(timeout)? } else { link }))
    }
}
