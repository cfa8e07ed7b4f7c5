//! One endpoint and its matched queue, as an [`Adapter`].

use std::ffi::c_void;
use std::time::Duration;
use std::{io, mem, ptr};

use canele_base::{Backing, Rank, Region, Vendor};

use super::context::{Context, Entered};
use super::library::Library;
use super::sys::*;
use crate::fabric::adapter::{Abilities, Adapter, Completion, Snag, Ticket};

/// Lengths have 32 bits, and the libraries hold some of them in an `int`.
const LONGEST: usize = 1 << 30;
/// A blocking send of this much is copied to the card at once.
const LONGEST_INJECTED: u32 = 256;
/// The libraries set no limit, but PSM searches its receives one by one.
const RECEIVES: usize = 4096;
const BATCH: usize = 32;
const WHOLE_TAG: u64 = u64::MAX;
/// The link has taken its leave by then, so only a dead peer uses this up.
const CLOSING: Duration = Duration::from_secs(1);

pub(super) struct Endpoint {
    library: &'static Library,
    handle: psm2_ep_t,
    queue: psm2_mq_t,
    id: psm2_epid_t,
    /// By rank; null until it is connected.
    peers: Vec<psm2_epaddr_t>,
    inject: usize,
    patience: Duration,
}

// SAFETY: the library lets any thread call it, one at a time, and every call needs `&mut self`.
unsafe impl Send for Endpoint {}

impl Endpoint {
    /// Opens it on `port` of `unit`, or on any for 0 or none. A peer has `patience` to accept a connection.
    pub fn open(
        library: &'static Library,
        mut key: psm2_uuid_t,
        unit: Option<u8>,
        port: u8,
        patience: Duration,
    ) -> io::Result<Self> {
        let functions = &library.functions;
        let (mut handle, mut id) = (ptr::null_mut(), 0);
        let _context = enter(library);
        // SAFETY: the options are integers, and each pointer is to a local of the right type.
        unsafe {
            let mut options = mem::zeroed();
            library.check("ep_open_opts_get_defaults", (functions.default_options)(&mut options))?;
            options.port = port.into();
            options.unit = unit.map_or(options.unit, Into::into);
            let call = if port == 0 { "ep_open".into() } else { format!("ep_open on port {port}") };
            library.check(&call, (functions.open)(key.as_mut_ptr(), &options, &mut handle, &mut id))?;
        }
        let mut this =
            Self { library, handle, queue: ptr::null_mut(), id, peers: vec![], inject: 0, patience };
        // SAFETY: the endpoint is open, and no option is given.
        let code = unsafe { (functions.open_queue)(handle, WHOLE_TAG, ptr::null(), 0, &mut this.queue) };
        library.check("mq_init", code)?;
        // Past these, which the user may set, a blocking send waits for its receive.
        let eager = this.option(PSM2_MQ_RNDV_HFI_SZ)?.min(this.option(PSM2_MQ_RNDV_SHM_SZ)?);
        this.inject = eager.saturating_sub(1).min(LONGEST_INJECTED) as usize;
        Ok(this)
    }

    fn option(&mut self, name: u32) -> io::Result<u32> {
        let mut value = 0u32;
        // SAFETY: the options that we ask for have 32 bits.
        let code = unsafe { (self.library.functions.option)(self.queue, name as _, (&raw mut value).cast()) };
        self.library.check("mq_getopt", code).map(|()| value)
    }

    /// The buffer and length for `region`. A process's PSM2 serves one device, which is NVIDIA's.
    fn buffer(&self, region: Region) -> Result<(*mut c_void, u32), Snag> {
        assert!(region.len <= LONGEST, "the link cuts what is longer");
        match region.backing {
            Backing::Device { vendor: Vendor::Hip, .. } => Err(Snag::Refused),
            Backing::Device { device, .. } if self.library.context.is_none_or(|own| own.device != device) => {
                Err(Snag::Refused)
            }
            _ => Ok((region.address as *mut c_void, region.len as u32)),
        }
    }

    /// The end of the oldest operation that has ended.
    fn reap(&mut self) -> io::Result<Option<Completion>> {
        let (library, mut request) = (self.library, ptr::null_mut());
        // SAFETY: the queue is open, and the status is optional.
        match unsafe { (library.functions.ipeek)(self.queue, &mut request, ptr::null_mut()) } {
            PSM2_MQ_NO_COMPLETIONS => return Ok(None),
            code => library.check("mq_ipeek", code)?,
        }
        // SAFETY: a status is integers and a pointer.
        let mut status: psm2_mq_status = unsafe { mem::zeroed() };
        // SAFETY: the request has ended, and this frees it.
        let code = unsafe { (library.functions.test)(&mut request, &mut status) };
        if code != status.error_code {
            library.check("mq_test", code)?;
        }
        let outcome = library.check("mq_test", status.error_code).map(|()| status.nbytes as usize);
        Ok(Some(Completion { ticket: status.context.addr() as Ticket, outcome }))
    }
}

impl Adapter for Endpoint {
    fn abilities(&self) -> Abilities {
        Abilities {
            inject: self.inject,
            longest: LONGEST,
            tag_bits: u64::BITS,
            receives: RECEIVES,
            takes_devices: self.library.context.is_some(),
        }
    }

    fn address(&self) -> Vec<u8> {
        self.id.to_le_bytes().into()
    }

    /// The library has no way but to wait here, until the peer's program or courier next polls.
    fn connect(&mut self, peer: Rank, address: &[u8]) -> io::Result<()> {
        let id = address.try_into().map_err(|_| io::Error::other("its address is malformed"))?;
        let (id, mut error, mut found) = (psm2_epid_t::from_le_bytes(id), PSM2_OK, ptr::null_mut());
        let (connect, patience) = (self.library.functions.connect, self.patience.as_nanos() as i64);
        let _context = enter(self.library);
        // SAFETY: each array has one element, and the mask is optional.
        let code = unsafe { connect(self.handle, 1, &id, ptr::null(), &mut error, &mut found, patience) };
        self.library.check("ep_connect", code)?;
        self.peers.resize(self.peers.len().max(peer as usize + 1), ptr::null_mut());
        self.peers[peer as usize] = found;
        Ok(())
    }

    fn inject(&mut self, peer: Rank, tag: u64, bytes: &[u8]) -> Result<(), Snag> {
        let (to, len) = (self.peers[peer as usize], bytes.len() as u32);
        let _context = enter(self.library);
        // SAFETY: the peer is connected, and the call is done with the bytes when it returns.
        let code =
            unsafe { (self.library.functions.send)(self.queue, to, 0, tag, bytes.as_ptr().cast(), len) };
        self.library.check("mq_send", code).map_err(Snag::Failed)
    }

    unsafe fn send(&mut self, peer: Rank, tag: u64, region: Region, ticket: Ticket) -> Result<(), Snag> {
        let ((buffer, len), to) = (self.buffer(region)?, self.peers[peer as usize]);
        let (isend, ticket) = (self.library.functions.isend, ptr::without_provenance_mut(ticket as usize));
        let _context = enter(self.library);
        // SAFETY: the peer is connected, and the caller keeps the region. `reap` finds the request again.
        let code = unsafe { isend(self.queue, to, 0, tag, buffer, len, ticket, &mut ptr::null_mut()) };
        self.library.check("mq_isend", code).map_err(Snag::Failed)
    }

    unsafe fn receive(&mut self, tag: u64, region: Region, ticket: Ticket) -> Result<(), Snag> {
        let (buffer, len) = self.buffer(region)?;
        let (irecv, ticket) = (self.library.functions.irecv, ptr::without_provenance_mut(ticket as usize));
        let _context = enter(self.library);
        // SAFETY: the caller keeps the region. `reap` finds the request again.
        let code = unsafe { irecv(self.queue, tag, WHOLE_TAG, 0, buffer, len, ticket, &mut ptr::null_mut()) };
        self.library.check("mq_irecv", code).map_err(Snag::Failed)
    }

    fn poll(&mut self, completions: &mut Vec<Completion>) -> io::Result<()> {
        let _context = enter(self.library);
        for _ in 0..BATCH {
            let Some(completion) = self.reap()? else { break };
            completions.push(completion);
        }
        Ok(())
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        let (close, patience) = (self.library.functions.close, CLOSING.as_nanos() as i64);
        let _context = enter(self.library);
        // SAFETY: the endpoint is open, and its queue goes with it. It is closed even if a peer is silent.
        unsafe { close(self.handle, PSM2_EP_CLOSE_GRACEFUL as _, patience) };
    }
}

#[inline]
fn enter(library: &Library) -> Option<Entered<'_>> {
    library.context.as_ref().and_then(Context::enter)
}
