//! A port of a real device.

use std::collections::HashSet;
use std::ffi::{CStr, c_int};
use std::mem::{MaybeUninit, offset_of, zeroed};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::{io, ptr};

use canele_base::Settings;
use parking_lot::Mutex;

use super::context::{Context, check, made};
use super::ports::{self, Port, Wanted};
use super::sys::*;
use crate::verbs::device::*;
use crate::verbs::fault::explained;

const BATCH: usize = 32;

pub(crate) struct Card {
    pub(super) context: Context,
    pub(super) port: Port,
    pub(super) domain: *mut ibv_pd,
    /// The exponent of a connection's wait for an acknowledgement.
    pub(super) timeout: u8,
    pub(super) retries: u8,
    traits: Traits,
    /// With a copy of its descriptor.
    channel: Option<(*mut ibv_comp_channel, Arc<OwnedFd>)>,
    objects: Mutex<Objects>,
}

/// The addresses of what is yet to be destroyed.
#[derive(Default)]
struct Objects {
    pairs: HashSet<usize>,
    shared_queues: Vec<usize>,
    completion_queues: Vec<usize>,
    address_handles: Vec<usize>,
}

// SAFETY: the library may be called from any thread.
unsafe impl Send for Card {}
// SAFETY: and from several at once.
unsafe impl Sync for Card {}

impl Card {
    pub fn open(wanted: Wanted<'_>, settings: &Settings) -> io::Result<Self> {
        let (context, port) = ports::choose(&settings.verbs_library, wanted)?;
        let (limits, attributes) = (&context.limits, &port.attributes);
        let traits = Traits {
            name: format!("{}:{}", context.name, port.number),
            route: Route { gid: port.gid, lid: attributes.lid, mtu: 128 << attributes.active_mtu },
            gigabits: port.gigabits(),
            longest: attributes.max_msg_sz as usize,
            queue_depth: limits.max_qp_wr.min(limits.max_srq_wr) as usize,
            completion_depth: limits.max_cqe as usize,
            parts: limits.max_sge as usize,
            registrations: limits.max_mr as usize,
        };
        if traits.queue_depth == 0 {
            return Err(io::Error::other(format!("{} has no shared receive queues", traits.name)));
        }
        // SAFETY: the context is open.
        let domain = made("ibv_alloc_pd", unsafe { (context.functions.alloc_pd)(context.raw) })?;
        let (timeout, retries) = (settings.ibverbs_timeout.0 as u8, settings.ibverbs_retries.0 as u8);
        let mut card = Self {
            context,
            port,
            domain,
            timeout,
            retries,
            traits,
            channel: None,
            objects: Mutex::default(),
        };
        if settings.ibverbs_comp_channel {
            // SAFETY: the context is open, and the channel's descriptor is for as long as the channel.
            unsafe {
                let channel = (card.context.functions.create_channel)(card.context.raw);
                let file = BorrowedFd::borrow_raw((*made("ibv_create_comp_channel", channel)?).fd);
                rustix::io::ioctl_fionbio(file, true)?;
                card.channel = Some((channel, Arc::new(file.try_clone_to_owned()?)));
            }
        }
        Ok(card)
    }

    #[cold]
    fn fault(&self, status: ibv_wc_status) -> Fault {
        match status {
            IBV_WC_RETRY_EXC_ERR => Fault::RetriesExhausted,
            IBV_WC_WR_FLUSH_ERR => Fault::Flushed,
            _ => {
                // SAFETY: every status has a static string, and the library is never unloaded.
                let text = unsafe { CStr::from_ptr((self.context.functions.status_text)(status)) };
                Fault::Other(text.to_str().unwrap_or_default())
            }
        }
    }
}

fn receive_request(wr_id: u64, parts: &[Part]) -> ibv_recv_wr {
    let sg_list = parts.as_ptr().cast_mut().cast();
    ibv_recv_wr { wr_id, next: ptr::null_mut(), sg_list, num_sge: parts.len() as c_int }
}

const INLINE_CALL: &str = "every provider has the calls of the data path";

impl Device for Card {
    fn traits(&self) -> &Traits {
        &self.traits
    }

    fn check_port(&self) -> io::Result<()> {
        ports::active(&self.context, self.port.number).map(drop)
    }

    unsafe fn register(
        &self,
        start: usize,
        len: usize,
        access: Access,
        on_demand: bool,
    ) -> io::Result<Registration> {
        let writes = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
        let flags = if access == Access::Write { writes } else { 0 }
            | if on_demand { IBV_ACCESS_ON_DEMAND } else { 0 };
        // SAFETY: the kernel checks the range, and what it gives is a live registration.
        unsafe {
            let region = (self.context.functions.reg_mr)(self.domain, start as _, len, flags as c_int);
            let region = made("ibv_reg_mr", region)?;
            Ok(Registration { handle: region as usize, local: (*region).lkey, remote: (*region).rkey })
        }
    }

    fn deregister(&self, registration: &Registration) {
        // SAFETY: its owner does this once.
        unsafe { (self.context.functions.dereg_mr)(registration.handle as _) };
    }

    fn paging(&self) -> Paging {
        // Soft RoCE's misplaces the bytes of a buffer that does not begin on a page, and reports success.
        const SOFT_ROCE: u32 = 0xff_ffff;
        if self.context.limits.vendor_id == SOFT_ROCE {
            return Paging::None;
        }
        let needed = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_WRITE;
        let paging =
            self.context.paging().filter(|caps| caps.per_transport_caps.rc_odp_caps & needed == needed);
        let has = |ability: u32| paging.is_some_and(|caps| caps.general_caps & u64::from(ability) != 0);
        match (has(IBV_ODP_SUPPORT), has(IBV_ODP_SUPPORT_IMPLICIT)) {
            (false, _) => Paging::None,
            (true, false) => Paging::Explicit,
            (true, true) => Paging::Implicit,
        }
    }

    fn prefetch(&self, mut part: Part, access: Access) {
        type Advise = unsafe extern "C" fn(*mut ibv_pd, u32, u32, *mut ibv_sge, u32) -> c_int;
        const _: fn(verbs_context) -> Option<Advise> = |context| context.advise_mr;
        let advice = match access {
            Access::Read => IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH,
            Access::Write => IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE,
        };
        // SAFETY: that proves the type, and the kernel checks the part.
        unsafe {
            if let Some(advise) = self.context.extension::<Advise>(offset_of!(verbs_context, advise_mr)) {
                advise(self.domain, advice, 0, (&raw mut part).cast(), 1);
            }
        }
    }

    fn completion_queue(&self, depth: usize) -> io::Result<CompletionQueue> {
        let channel = self.channel.as_ref().map_or(ptr::null_mut(), |(channel, _)| *channel);
        // SAFETY: the context and the channel are open.
        let queue = unsafe {
            (self.context.functions.create_cq)(self.context.raw, depth as c_int, ptr::null_mut(), channel, 0)
        };
        let queue = made("ibv_create_cq", queue).map_err(explained)? as usize;
        self.objects.lock().completion_queues.push(queue);
        Ok(CompletionQueue(queue))
    }

    fn shared_queue(&self, depth: usize) -> io::Result<SharedQueue> {
        let attr = ibv_srq_attr { max_wr: depth as u32, max_sge: 1, srq_limit: 0 };
        let mut wish = ibv_srq_init_attr { srq_context: ptr::null_mut(), attr };
        // SAFETY: the domain is alive.
        let queue = unsafe { (self.context.functions.create_srq)(self.domain, &mut wish) };
        let queue = made("ibv_create_srq", queue).map_err(explained)? as usize;
        self.objects.lock().shared_queues.push(queue);
        Ok(SharedQueue(queue))
    }

    fn queue_pair(&self, shape: Shape<'_>) -> io::Result<QueuePair> {
        let (pair, inline) = self.create_pair(shape).map_err(explained)?;
        self.objects.lock().pairs.insert(pair as usize);
        self.start_pair(pair, shape.service)?;
        // SAFETY: the pair is alive.
        Ok(QueuePair { handle: pair as usize, number: unsafe { (*pair).qp_num }, inline })
    }

    fn lands_in_order(&self, pair: &QueuePair) -> bool {
        // SAFETY: the pair is alive.
        self.context.recent.is_some_and(
            |recent| unsafe { (recent.data_in_order)(pair.handle as _, IBV_WR_RDMA_WRITE, 0) } == 1,
        )
    }

    fn connect(&self, pair: &QueuePair, route: Route, number: u32, sequence: u32) -> io::Result<()> {
        self.join_pair(pair.handle as _, route, number, sequence)
    }

    fn destroy(&self, pair: QueuePair) {
        if self.objects.lock().pairs.remove(&pair.handle) {
            // SAFETY: it was alive, and its handle is gone.
            unsafe { (self.context.functions.destroy_qp)(pair.handle as _) };
        }
    }

    fn address_handle(&self, route: Route) -> io::Result<AddressHandle> {
        // SAFETY: the domain is alive.
        let handle = unsafe { (self.context.functions.create_ah)(self.domain, &mut self.path(route)) };
        let handle = made("ibv_create_ah", handle)? as usize;
        self.objects.lock().address_handles.push(handle);
        Ok(AddressHandle(handle))
    }

    unsafe fn post(&self, pair: &QueuePair, work: Work<'_>) -> io::Result<()> {
        // SAFETY: it holds only numbers and pointers.
        let mut request: ibv_send_wr = unsafe { zeroed() };
        (request.wr_id, request.num_sge) = (work.id, work.parts.len() as c_int);
        request.sg_list = work.parts.as_ptr().cast_mut().cast();
        request.send_flags = if work.is_inline { IBV_SEND_INLINE } else { 0 }
            | if work.is_signalled { IBV_SEND_SIGNALED } else { 0 };
        request.__bindgen_anon_1.imm_data = work.immediate.unwrap_or(0).to_be();
        request.opcode = match (work.verb, work.immediate) {
            (Verb::Write(_), None) => IBV_WR_RDMA_WRITE,
            (Verb::Write(_), Some(_)) => IBV_WR_RDMA_WRITE_WITH_IMM,
            (Verb::Send | Verb::Datagram { .. }, None) => IBV_WR_SEND,
            (Verb::Send | Verb::Datagram { .. }, Some(_)) => IBV_WR_SEND_WITH_IMM,
        };
        let place = &mut request.wr;
        match work.verb {
            Verb::Send => {}
            Verb::Write(at) => (place.rdma.remote_addr, place.rdma.rkey) = (at.address, at.key),
            Verb::Datagram { to, number, key } => {
                (place.ud.ah, place.ud.remote_qpn, place.ud.remote_qkey) = (to.0 as _, number, key)
            }
        }
        let post = self.context.operations().post_send.expect(INLINE_CALL);
        // SAFETY: the pair is alive, a part is laid out as the library's, and the caller vouches for the bytes.
        check("ibv_post_send", unsafe { post(pair.handle as _, &mut request, &mut ptr::null_mut()) })
    }

    unsafe fn receive(&self, pair: &QueuePair, id: u64, parts: &[Part]) -> io::Result<()> {
        let (post, mut request) =
            (self.context.operations().post_recv.expect(INLINE_CALL), receive_request(id, parts));
        // SAFETY: as in `post`.
        check("ibv_post_recv", unsafe { post(pair.handle as _, &mut request, &mut ptr::null_mut()) })
    }

    unsafe fn receive_shared(&self, queue: &SharedQueue, id: u64, part: Part) -> io::Result<()> {
        let (post, parts) = (self.context.operations().post_srq_recv.expect(INLINE_CALL), [part]);
        // SAFETY: as in `post`.
        check("ibv_post_srq_recv", unsafe {
            post(queue.0 as _, &mut receive_request(id, &parts), &mut ptr::null_mut())
        })
    }

    fn poll(&self, queue: &CompletionQueue, done: &mut Vec<Done>) -> io::Result<()> {
        let poll = self.context.operations().poll_cq.expect(INLINE_CALL);
        let mut batch = [MaybeUninit::<ibv_wc>::uninit(); BATCH];
        // SAFETY: the queue is alive, and the batch has that much room.
        let count = unsafe { poll(queue.0 as _, BATCH as c_int, batch.as_mut_ptr().cast()) };
        let count = usize::try_from(count).map_err(|_| io::Error::other("ibv_poll_cq has failed"))?;
        done.extend(batch[..count].iter().map(|entry| {
            // SAFETY: the library sets these three in every entry, and the others only as they are read here.
            unsafe {
                let entry = entry.as_ptr();
                let (id, queue_pair, status) = ((*entry).wr_id, (*entry).qp_num, (*entry).status);
                let mut done = Done { id, queue_pair, fault: None, len: 0, immediate: None };
                if status != IBV_WC_SUCCESS {
                    done.fault = Some(self.fault(status));
                } else if (*entry).opcode & IBV_WC_RECV != 0 {
                    done.len = (*entry).byte_len as usize;
                    let has_immediate = (*entry).wc_flags & IBV_WC_WITH_IMM != 0;
                    done.immediate = has_immediate.then(|| u32::from_be((*entry).__bindgen_anon_1.imm_data));
                }
                done
            }
        }));
        Ok(())
    }

    fn arm(&self) -> Option<Arc<OwnedFd>> {
        let ((channel, file), functions) = (self.channel.as_ref()?, &self.context.functions);
        let notify = self.context.operations().req_notify_cq?;
        let mut queue = ptr::null_mut();
        // SAFETY: the channel and the queues are alive, and the channel does not block.
        let is_armed = unsafe {
            while (functions.get_cq_event)(*channel, &mut queue, &mut ptr::null_mut()) == 0 {
                (functions.ack_cq_events)(queue, 1);
            }
            self.objects.lock().completion_queues.iter().all(|&queue| notify(queue as _, 0) == 0)
        };
        is_armed.then(|| file.clone())
    }
}

impl Drop for Card {
    fn drop(&mut self) {
        let (functions, objects) = (&self.context.functions, self.objects.get_mut());
        // SAFETY: each is alive, and goes before what it was made from. Registrations hold the card, so none is left.
        unsafe {
            objects.pairs.iter().for_each(|&pair| _ = (functions.destroy_qp)(pair as _));
            objects.shared_queues.iter().for_each(|&queue| _ = (functions.destroy_srq)(queue as _));
            objects.completion_queues.iter().for_each(|&queue| _ = (functions.destroy_cq)(queue as _));
            objects.address_handles.iter().for_each(|&handle| _ = (functions.destroy_ah)(handle as _));
            self.channel.iter().for_each(|(channel, _)| _ = (functions.destroy_channel)(*channel));
            (functions.dealloc_pd)(self.domain);
        }
    }
}
