//! Holds the checked-in declarations to the system's `ucp.h`.

use super::sys::*;

#[test]
fn the_declarations_agree_with_the_header() {
    canele_base::claims! {
        typedefs {
            ucp_params_t { field_mask, features, request_size, estimated_num_eps },
            ucp_context_attr_t { field_mask, memory_types },
            ucp_worker_params_t { field_mask, thread_mode },
            ucp_ep_params_t { field_mask, address },
            ucp_request_param_t { op_attr_mask, cb, user_data, memory_type },
            ucp_tag_recv_info_t { length },
            ucs_status_t, ucs_thread_mode_t, ucs_memory_type_t, ucp_tag_t,
        }
        numbers {
            UCS_OK, UCS_ERR_NO_RESOURCE, UCS_ERR_LAST,
            UCS_MEMORY_TYPE_HOST, UCS_MEMORY_TYPE_CUDA, UCS_MEMORY_TYPE_ROCM, UCS_THREAD_MODE_SERIALIZED,
            UCP_FEATURE_TAG, UCP_FEATURE_WAKEUP, UCP_ATTR_FIELD_MEMORY_TYPES,
            UCP_PARAM_FIELD_FEATURES, UCP_PARAM_FIELD_REQUEST_SIZE, UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
            UCP_WORKER_PARAM_FIELD_THREAD_MODE, UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
            UCP_OP_ATTR_FIELD_CALLBACK, UCP_OP_ATTR_FIELD_USER_DATA, UCP_OP_ATTR_FIELD_MEMORY_TYPE,
            UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
        }
    }
    .check(&["ucp/api/ucp.h"], Some("ucx"), "libucx-dev");
}
