//! Taking a queue pair through its states.

use std::mem::zeroed;
use std::{io, ptr};

use super::card::Card;
use super::context::{check, made};
use super::sys::*;
use crate::verbs::device::{Receives, Route, Service, Shape};

/// No call tells how much a device sends inline, so these are tried in turn.
const INLINE: [u32; 3] = [192, 64, 0];
/// How often a packet is sent again for want of a receive.
const FOR_EVER: u8 = 7;
/// The code for 0.16 ms, which a sender waits when no receive was posted.
const PAUSE: u8 = 8;

impl Card {
    /// A new queue pair, and how much it sends inline.
    pub(super) fn create_pair(&self, shape: Shape<'_>) -> io::Result<(*mut ibv_qp, usize)> {
        let (srq, receives) = match shape.receives {
            Receives::Own { depth } => (ptr::null_mut(), depth as u32),
            Receives::Shared(queue) => (queue.0 as *mut ibv_srq, 0),
        };
        let (parts, cq) = (shape.parts as u32, shape.completions.0 as *mut ibv_cq);
        let create = |max_inline_data| {
            let mut wish = ibv_qp_init_attr {
                qp_context: ptr::null_mut(),
                send_cq: cq,
                recv_cq: cq,
                srq,
                cap: ibv_qp_cap {
                    max_send_wr: shape.sends as u32,
                    max_recv_wr: receives,
                    max_send_sge: parts,
                    max_recv_sge: if srq.is_null() { parts } else { 0 },
                    max_inline_data,
                },
                qp_type: if shape.service == Service::Connection { IBV_QPT_RC } else { IBV_QPT_UD },
                sq_sig_all: 0,
            };
            // SAFETY: the handles are this card's, which keeps them alive.
            let pair =
                made("ibv_create_qp", unsafe { (self.context.functions.create_qp)(self.domain, &mut wish) })?;
            Ok((pair, wish.cap.max_inline_data as usize))
        };
        INLINE[1..].iter().fold(create(INLINE[0]), |outcome, &less| outcome.or_else(|_| create(less)))
    }

    /// Lets a new pair take receives, and one of datagrams send too.
    pub(super) fn start_pair(&self, pair: *mut ibv_qp, service: Service) -> io::Result<()> {
        let (place, port_num) = (IBV_QP_PKEY_INDEX | IBV_QP_PORT, self.port.number);
        let Service::Datagrams { key: qkey } = service else {
            let qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
            let wish = ibv_qp_attr { port_num, qp_access_flags, ..state(IBV_QPS_INIT) };
            return self.modify(pair, place | IBV_QP_ACCESS_FLAGS, wish);
        };
        self.modify(pair, place | IBV_QP_QKEY, ibv_qp_attr { port_num, qkey, ..state(IBV_QPS_INIT) })?;
        self.modify(pair, 0, state(IBV_QPS_RTR))?;
        self.modify(pair, IBV_QP_SQ_PSN, state(IBV_QPS_RTS))
    }

    pub(super) fn join_pair(
        &self,
        pair: *mut ibv_qp,
        route: Route,
        number: u32,
        sequence: u32,
    ) -> io::Result<()> {
        let receiving = ibv_qp_attr {
            ah_attr: self.path(route),
            path_mtu: (route.mtu.max(256).ilog2() - 7).min(self.port.attributes.active_mtu),
            dest_qp_num: number,
            rq_psn: sequence,
            min_rnr_timer: PAUSE,
            ..state(IBV_QPS_RTR)
        };
        let path = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN;
        self.modify(
            pair,
            path | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
            receiving,
        )?;
        let sending = ibv_qp_attr {
            timeout: self.timeout,
            retry_cnt: self.retries,
            rnr_retry: FOR_EVER,
            sq_psn: sequence,
            ..state(IBV_QPS_RTS)
        };
        let retries = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
        self.modify(pair, retries | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC, sending)
    }

    /// By LID alone within an InfiniBand subnet, unless the port demands more.
    pub(super) fn path(&self, route: Route) -> ibv_ah_attr {
        let port = &self.port;
        let is_global = port.is_ethernet()
            || u32::from(port.attributes.flags) & IB_UVERBS_QPF_GRH_REQUIRED != 0
            || route.gid[..8] != port.gid[..8];
        ibv_ah_attr {
            grh: ibv_global_route {
                dgid: ibv_gid { raw: route.gid },
                flow_label: 0,
                sgid_index: port.gid_index,
                hop_limit: u8::MAX,
                traffic_class: 0,
            },
            dlid: route.lid,
            sl: 0,
            src_path_bits: 0,
            static_rate: 0,
            is_global: is_global.into(),
            port_num: port.number,
        }
    }

    fn modify(&self, pair: *mut ibv_qp, fields: ibv_qp_attr_mask, mut wish: ibv_qp_attr) -> io::Result<()> {
        // SAFETY: the pair is this card's, and is alive.
        let status =
            unsafe { (self.context.functions.modify_qp)(pair, &mut wish, (IBV_QP_STATE | fields) as i32) };
        check("ibv_modify_qp", status)
    }
}

fn state(qp_state: ibv_qp_state) -> ibv_qp_attr {
    // SAFETY: it holds only numbers.
    ibv_qp_attr { qp_state, ..unsafe { zeroed() } }
}
