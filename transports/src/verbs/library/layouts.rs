//! Holds the checked-in declarations to the system's header, by a C compiler.

use std::mem::offset_of;

use super::sys::*;
use crate::verbs::device::Part;

include!("used.rs");

#[test]
fn the_declarations_agree_with_the_header() {
    let mut claims = used!(canele_base::claims);
    claims.shape::<Part>("struct ibv_sge");
    for (name, field, offset) in [
        ("struct ibv_sge", "addr", offset_of!(Part, address)),
        ("struct ibv_sge", "length", offset_of!(Part, len)),
        ("struct ibv_sge", "lkey", offset_of!(Part, key)),
        ("struct ibv_wc", "imm_data", offset_of!(ibv_wc, __bindgen_anon_1.imm_data)),
        ("struct ibv_send_wr", "imm_data", offset_of!(ibv_send_wr, __bindgen_anon_1.imm_data)),
        ("struct ibv_send_wr", "wr.rdma.remote_addr", offset_of!(ibv_send_wr, wr.rdma.remote_addr)),
        ("struct ibv_send_wr", "wr.rdma.rkey", offset_of!(ibv_send_wr, wr.rdma.rkey)),
        ("struct ibv_send_wr", "wr.ud.ah", offset_of!(ibv_send_wr, wr.ud.ah)),
        ("struct ibv_send_wr", "wr.ud.remote_qpn", offset_of!(ibv_send_wr, wr.ud.remote_qpn)),
        ("struct ibv_send_wr", "wr.ud.remote_qkey", offset_of!(ibv_send_wr, wr.ud.remote_qkey)),
        (
            "struct ibv_odp_caps",
            "per_transport_caps.rc_odp_caps",
            offset_of!(ibv_odp_caps, per_transport_caps.rc_odp_caps),
        ),
    ] {
        claims.offset(name, field, offset);
    }
    // Later headers add fields to the end of this, and to the start of `verbs_context`.
    claims.offset("struct ibv_device_attr_ex", "odp_caps", offset_of!(ibv_device_attr_ex, odp_caps));
    for (field, offset) in [
        ("advise_mr", offset_of!(verbs_context, advise_mr)),
        ("query_device_ex", offset_of!(verbs_context, query_device_ex)),
        ("sz", offset_of!(verbs_context, sz)),
        ("context", offset_of!(verbs_context, context)),
    ] {
        let from_end = size_of::<verbs_context>() - offset;
        claims.that(format!(
            "sizeof(struct verbs_context) - offsetof(struct verbs_context, {field}) == {from_end}"
        ));
    }
    claims.check(&["infiniband/verbs.h"], Some("libibverbs"), "libibverbs-dev");
}
