//! Holds the checked-in declarations to the system's headers, by a C compiler.

use super::endpoint::ANYONE as FI_ADDR_UNSPEC;
use super::offer::SHARED_CONTEXT as FI_SHARED_CONTEXT;
use super::sys::*;

/// Every structure, field and constant that the driver uses.
#[test]
fn the_declarations_agree_with_the_headers() {
    let claims = canele_base::claims! {
        structs {
            fi_info {
                next, caps, mode, addr_format, dest_addrlen, dest_addr, handle, tx_attr, rx_attr, ep_attr,
                domain_attr, fabric_attr, nic,
            },
            fi_tx_attr { msg_order, inject_size, size },
            fi_rx_attr { msg_order, size },
            fi_ep_attr { type_, protocol, max_msg_size, mem_tag_format, rx_ctx_cnt },
            fi_domain_attr { name, threading, resource_mgmt, av_type, mr_mode, mr_key_size, mr_cnt },
            fi_fabric_attr { name, prov_name },
            fid_nic { bus_attr },
            fi_bus_attr { bus_type, attr },
            fi_pci_attr { domain_id, bus_id, device_id, function_id },
            fi_av_attr { type_, count },
            fi_cq_attr { size, format, wait_obj },
            fi_eq_attr { wait_obj },
            fi_mr_attr { mr_iov, iov_count, access, requested_key, iface, device },
            fi_cq_msg_entry { op_context, len },
            fi_cq_err_entry { op_context, err, prov_errno, err_data },
            fi_eq_cm_entry { fid, info, data },
            fi_eq_err_entry { fid, err, err_data, err_data_size },
            fi_msg_rma { msg_iov, desc, iov_count, addr, rma_iov, rma_iov_count, context, data },
            fi_rma_iov { addr, len, key },
            fi_context2,
            fid { ops },
            fid_fabric { fid, ops },
            fid_domain { fid, ops, mr },
            fid_av { fid, ops },
            fid_cq { fid, ops },
            fid_eq { fid, ops },
            fid_mr { fid, mem_desc, key },
            fid_ep { fid, ops, cm, msg, rma, tagged },
            fid_pep { fid, cm },
            fi_ops { close, bind, control },
            fi_ops_fabric { domain, passive_ep, eq_open, trywait },
            fi_ops_domain { av_open, cq_open, endpoint, srx_ctx },
            fi_ops_mr { regattr },
            fi_ops_av { insert },
            fi_ops_cq { read, readerr, strerror },
            fi_ops_eq { read, readerr },
            fi_ops_ep { cancel },
            fi_ops_cm { getname, connect, listen, accept, reject },
            fi_ops_msg { recv, send, inject },
            fi_ops_tagged { recv, send, inject },
            fi_ops_rma { read, writemsg },
        }
        numbers {
            FI_MSG, FI_TAGGED, FI_RMA, FI_HMEM, FI_LOCAL_COMM, FI_REMOTE_COMM, FI_CONTEXT, FI_CONTEXT2,
            FI_SEND, FI_RECV, FI_READ, FI_WRITE, FI_REMOTE_WRITE, FI_COMPLETION,
            FI_DELIVERY_COMPLETE, FI_HMEM_DEVICE_ONLY, FI_HMEM_CUDA, FI_HMEM_ROCR,
            FI_ORDER_SAS, FI_MR_BASIC, FI_MR_LOCAL,
            FI_MR_VIRT_ADDR, FI_MR_ALLOCATED, FI_MR_PROV_KEY, FI_MR_ENDPOINT, FI_MR_HMEM, FI_EP_MSG, FI_EP_RDM,
            FI_THREAD_DOMAIN, FI_RM_ENABLED, FI_WAIT_NONE, FI_WAIT_FD, FI_CQ_FORMAT_MSG, FI_ENABLE, FI_GETWAIT,
            FI_CONNREQ, FI_CONNECTED, FI_SHUTDOWN, FI_EAVAIL, FI_ETRUNC, FI_ENOKEY, FI_ADDR_UNSPEC, FI_SHARED_CONTEXT,
            FI_BUS_PCI,
        }
    };
    let headers = ["rdma/fi_cm.h", "rdma/fi_errno.h", "rdma/fi_rma.h", "rdma/fi_tagged.h"];
    claims.check(&headers, Some("libfabric"), "libfabric-dev");
}
