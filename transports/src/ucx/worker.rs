//! A UCX worker, as an adapter: tagged sends and receives, whose callbacks leave their news for the next poll.

use std::cell::RefCell;
use std::ffi::c_void;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::sync::Arc;
use std::{io, ptr};

use canele_base::{Backing, Rank, Region, Vendor};

use super::library::{Context, blank};
use super::sys::*;
use crate::Watch;
use crate::fabric::adapter::{Abilities, Adapter, Completion, Snag, Ticket};

/// UCX sets no limit. This one keeps its lists short.
const RECEIVES: usize = 1024;

/// A request that has completed, its status, and the length that it received.
type Mailbox = RefCell<Vec<(*mut c_void, ucs_status_t, usize)>>;

pub(super) struct Worker {
    context: Context,
    handle: ucp_worker_h,
    address: Vec<u8>,
    events: Option<Arc<OwnedFd>>,
    /// The vendors whose device memory this build of UCX takes.
    vendors: Vec<Vendor>,
    /// By rank; null until connected.
    endpoints: Vec<ucp_ep_h>,
    /// By ticket; null where there is none. Each holds its ticket, in the room that UCX keeps for us.
    requests: Vec<*mut c_void>,
    /// Sends that needed no request.
    sent: Vec<Ticket>,
    /// Shared, since callbacks reach it while the worker is borrowed.
    mailbox: Rc<Mailbox>,
}

// SAFETY: the worker is made for any thread, one at a time. Its mailbox has no other owner.
unsafe impl Send for Worker {}

fn memory_type(vendor: Vendor) -> ucs_memory_type_t {
    match vendor {
        Vendor::Cuda => UCS_MEMORY_TYPE_CUDA,
        Vendor::Hip => UCS_MEMORY_TYPE_ROCM,
    }
}

impl Worker {
    pub fn new(context: Context, size: u32, wants_devices: bool) -> io::Result<Self> {
        let (functions, mut handle) = (context.functions, ptr::null_mut());
        let parameters = ucp_worker_params_t {
            field_mask: UCP_WORKER_PARAM_FIELD_THREAD_MODE.into(),
            thread_mode: UCS_THREAD_MODE_SERIALIZED,
            ..blank!(ucp_worker_params_t)
        };
        // SAFETY: the context is live, and the mask names the field that is set.
        functions.check("make a worker", unsafe {
            (functions.worker_create)(context.handle, &parameters, &mut handle)
        })?;
        let types = if wants_devices { context.memory_types() } else { 0 };
        let mut worker = Self {
            vendors: Vendor::ALL
                .into_iter()
                .filter(|&vendor| types & (1 << memory_type(vendor)) != 0)
                .collect(),
            context,
            handle,
            address: Vec::new(),
            events: None,
            endpoints: vec![ptr::null_mut(); size as usize],
            requests: Vec::new(),
            sent: Vec::new(),
            mailbox: Default::default(),
        };

        let (mut address, mut len, mut events) = (ptr::null_mut(), 0, -1);
        // SAFETY: the worker is live. Its address is that long until it is released, and its descriptor is
        // open until the worker is destroyed.
        unsafe {
            functions.check("tell its address", (functions.get_address)(handle, &mut address, &mut len))?;
            worker.address = std::slice::from_raw_parts(address.cast(), len).into();
            (functions.release_address)(handle, address);
            if (functions.get_efd)(handle, &mut events) == UCS_OK {
                worker.events = Some(Arc::new(BorrowedFd::borrow_raw(events).try_clone_to_owned()?));
            }
        }
        Ok(worker)
    }

    /// What sends and receives have in common. Naming the kind of memory saves UCX a search.
    fn parameters(&self, region: Region) -> Result<ucp_request_param_t, Snag> {
        Ok(ucp_request_param_t {
            op_attr_mask: UCP_OP_ATTR_FIELD_CALLBACK
                | UCP_OP_ATTR_FIELD_USER_DATA
                | UCP_OP_ATTR_FIELD_MEMORY_TYPE,
            user_data: ptr::from_ref::<Mailbox>(&self.mailbox).cast_mut().cast(),
            memory_type: match region.backing {
                Backing::Device { vendor, .. } if self.vendors.contains(&vendor) => memory_type(vendor),
                Backing::Device { .. } => return Err(Snag::Refused),
                Backing::Host | Backing::Pool { .. } => UCS_MEMORY_TYPE_HOST,
            },
            ..blank!(ucp_request_param_t)
        })
    }

    /// Takes note of what a send or a receive has returned: nothing, an error or a request.
    fn track(&mut self, what: &str, request: ucs_status_ptr_t, ticket: Ticket) -> Result<(), Snag> {
        match request as isize {
            0 => self.sent.push(ticket),
            status if status == UCS_ERR_NO_RESOURCE.into() => return Err(Snag::Busy),
            status if (UCS_ERR_LAST.into()..0).contains(&status) => {
                return Err(Snag::Failed(self.context.functions.error(what, status as ucs_status_t)));
            }
            _ => {
                // SAFETY: a request begins with the room that the context asked for.
                unsafe { request.cast::<Ticket>().write_unaligned(ticket) };
                self.requests.resize(self.requests.len().max(ticket as usize + 1), ptr::null_mut());
                self.requests[ticket as usize] = request;
            }
        }
        Ok(())
    }
}

unsafe extern "C" fn on_send(request: *mut c_void, status: ucs_status_t, mailbox: *mut c_void) {
    // SAFETY: the mailbox outlives the worker, which calls back only within our calls.
    unsafe { &*mailbox.cast::<Mailbox>() }.borrow_mut().push((request, status, 0));
}

unsafe extern "C" fn on_receive(
    request: *mut c_void,
    status: ucs_status_t,
    info: *const ucp_tag_recv_info_t,
    mailbox: *mut c_void,
) {
    // SAFETY: as for a send, and `info` is filled if the receive has succeeded.
    let (mailbox, len) =
        unsafe { (&*mailbox.cast::<Mailbox>(), if status == UCS_OK { (*info).length } else { 0 }) };
    mailbox.borrow_mut().push((request, status, len));
}

impl Adapter for Worker {
    fn abilities(&self) -> Abilities {
        let takes_devices = !self.vendors.is_empty();
        Abilities { inject: 0, longest: usize::MAX, tag_bits: 64, receives: RECEIVES, takes_devices }
    }

    fn address(&self) -> Vec<u8> {
        self.address.clone()
    }

    /// UCX is not asked to watch for dead peers: that would rule out some of its transports, and the link does it.
    fn connect(&mut self, peer: Rank, address: &[u8]) -> io::Result<()> {
        let (functions, mut endpoint) = (&self.context.functions, ptr::null_mut());
        let parameters = ucp_ep_params_t {
            field_mask: UCP_EP_PARAM_FIELD_REMOTE_ADDRESS.into(),
            address: address.as_ptr().cast(),
            ..blank!(ucp_ep_params_t)
        };
        // SAFETY: the address is one that a worker of this job has published.
        let status = unsafe { (functions.ep_create)(self.handle, &parameters, &mut endpoint) };
        functions.check("connect", status)?;
        self.endpoints[peer as usize] = endpoint;
        Ok(())
    }

    fn inject(&mut self, _: Rank, _: u64, _: &[u8]) -> Result<(), Snag> {
        unreachable!("UCX promises no length that it can send at once")
    }

    unsafe fn send(&mut self, peer: Rank, tag: u64, region: Region, ticket: Ticket) -> Result<(), Snag> {
        let (endpoint, mut parameters) = (self.endpoints[peer as usize], self.parameters(region)?);
        parameters.cb.send = Some(on_send);
        // SAFETY: the peer is connected, and the caller vouches for the region.
        let request = unsafe {
            (self.context.functions.send)(endpoint, region.address as _, region.len, tag, &parameters)
        };
        self.track("send", request, ticket)
    }

    unsafe fn receive(&mut self, tag: u64, region: Region, ticket: Ticket) -> Result<(), Snag> {
        let (Region { address, len, .. }, mut parameters) = (region, self.parameters(region)?);
        parameters.cb.recv = Some(on_receive);
        // The callback then gives the length, even of a message that was waiting.
        parameters.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
        // SAFETY: the caller vouches for the region.
        let request =
            unsafe { (self.context.functions.receive)(self.handle, address as _, len, tag, !0, &parameters) };
        self.track("receive", request, ticket)
    }

    fn poll(&mut self, completions: &mut Vec<Completion>) -> io::Result<()> {
        let functions = &self.context.functions;
        // SAFETY: the worker is live, and its mailbox is not borrowed.
        unsafe { (functions.progress)(self.handle) };
        completions.extend(self.sent.drain(..).map(|ticket| Completion { ticket, outcome: Ok(0) }));
        for (request, status, len) in self.mailbox.borrow_mut().drain(..) {
            // SAFETY: `track` wrote the ticket, and a request that has completed is freed with no callback.
            let ticket = unsafe {
                let ticket = request.cast::<Ticket>().read_unaligned();
                (functions.free)(request);
                ticket
            };
            self.requests[ticket as usize] = ptr::null_mut();
            completions.push(Completion {
                ticket,
                outcome: functions.check("carry a message", status).map(|()| len),
            });
        }
        Ok(())
    }

    fn watch(&mut self, watches: &mut Vec<Watch>) -> bool {
        let Some(file) = self.events.clone() else { return false };
        // SAFETY: the worker is live, and was made with the feature of waking.
        let is_armed = unsafe { (self.context.functions.arm)(self.handle) } == UCS_OK;
        watches.push(Watch { file, is_for_room: false });
        is_armed && self.sent.is_empty() && self.mailbox.borrow().is_empty()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let functions = &self.context.functions;
        // SAFETY: each request is freed once, and before its worker. Destroying that closes its endpoints.
        unsafe {
            for &request in self.requests.iter().filter(|request| !request.is_null()) {
                (functions.cancel)(self.handle, request);
                (functions.free)(request);
            }
            (functions.worker_destroy)(self.handle);
        }
    }
}
