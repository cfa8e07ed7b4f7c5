/// Gives the macro `$check` the structures, fields and constants that the driver uses. `ci/rdma-sys` includes it too.
macro_rules! used {
    ($($check:ident)::+) => {
        $($check)::+! {
            structs {
                ibv_device { transport_type, name, ibdev_path },
                ibv_context { ops, abi_compat },
                ibv_context_ops { poll_cq, req_notify_cq, post_srq_recv, post_send, post_recv },
                ibv_device_attr {
                    max_qp_wr, max_sge, max_cqe, max_mr, max_srq_wr, phys_port_cnt,
                },
                ibv_port_attr {
                    state, active_mtu, gid_tbl_len, max_msg_sz, lid, active_width, active_speed, link_layer, flags,
                },
                ibv_odp_caps { general_caps },
                ibv_mr { lkey, rkey },
                ibv_qp { qp_num },
                ibv_comp_channel { fd },
                ibv_srq_attr { max_wr, max_sge, srq_limit },
                ibv_srq_init_attr { srq_context, attr },
                ibv_qp_cap { max_send_wr, max_recv_wr, max_send_sge, max_recv_sge, max_inline_data },
                ibv_qp_init_attr { qp_context, send_cq, recv_cq, srq, cap, qp_type, sq_sig_all },
                ibv_qp_attr {
                    qp_state, path_mtu, qkey, rq_psn, sq_psn, dest_qp_num, qp_access_flags, ah_attr, pkey_index,
                    min_rnr_timer, port_num, timeout, retry_cnt, rnr_retry,
                },
                ibv_global_route { dgid, flow_label, sgid_index, hop_limit, traffic_class },
                ibv_ah_attr { grh, dlid, sl, src_path_bits, static_rate, is_global, port_num },
                ibv_send_wr { wr_id, next, sg_list, num_sge, opcode, send_flags, wr },
                ibv_recv_wr { wr_id, next, sg_list, num_sge },
                ibv_wc { wr_id, status, opcode, byte_len, qp_num, wc_flags },
            }
            unions { ibv_gid { raw } }
            numbers {
                IBV_TRANSPORT_IB, IBV_LINK_LAYER_ETHERNET, IB_UVERBS_QPF_GRH_REQUIRED,
                IBV_PORT_INIT, IBV_PORT_ARMED, IBV_PORT_ACTIVE, IBV_PORT_ACTIVE_DEFER, IBV_MTU_256, IBV_MTU_4096,
                IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_REMOTE_WRITE, IBV_ACCESS_ON_DEMAND,
                IBV_ODP_SUPPORT, IBV_ODP_SUPPORT_IMPLICIT, IBV_ODP_SUPPORT_SEND, IBV_ODP_SUPPORT_RECV,
                IBV_ODP_SUPPORT_WRITE,
                IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH, IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE,
                IBV_QPT_RC, IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS,
                IBV_QP_STATE, IBV_QP_ACCESS_FLAGS, IBV_QP_PKEY_INDEX, IBV_QP_PORT, IBV_QP_QKEY, IBV_QP_AV,
                IBV_QP_PATH_MTU, IBV_QP_TIMEOUT, IBV_QP_RETRY_CNT, IBV_QP_RNR_RETRY, IBV_QP_RQ_PSN, IBV_QP_SQ_PSN,
                IBV_QP_MAX_QP_RD_ATOMIC, IBV_QP_MAX_DEST_RD_ATOMIC, IBV_QP_MIN_RNR_TIMER, IBV_QP_DEST_QPN,
                IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM,
                IBV_SEND_INLINE, IBV_SEND_SIGNALED,
                IBV_WC_SUCCESS, IBV_WC_WR_FLUSH_ERR, IBV_WC_RETRY_EXC_ERR, IBV_WC_RECV, IBV_WC_WITH_IMM,
            }
        }
    };
}
