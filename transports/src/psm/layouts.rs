//! Holds PSM2's header, PSM's, and the emulated network's to the same declarations.

use canele_base::Claims;

use super::library::NO_HANDLER;
use super::sys::*;

/// Each returns `psm2_error_t`. Beside the driver's calls, these are all that the emulated network has.
const PROTOTYPES: &[&str] = &[
    "psm2_init(int *, int *)",
    "psm2_finalize(void)",
    "psm2_error_register_handler(psm2_ep_t, psm2_ep_errhandler_t)",
    "psm2_ep_open_opts_get_defaults(struct psm2_ep_open_opts *)",
    "psm2_ep_open(const uint8_t *, const struct psm2_ep_open_opts *, psm2_ep_t *, psm2_epid_t *)",
    "psm2_ep_connect(psm2_ep_t, int, const psm2_epid_t *, const int *, psm2_error_t *, psm2_epaddr_t *, int64_t)",
    "psm2_ep_close(psm2_ep_t, int, int64_t)",
    "psm2_mq_init(psm2_ep_t, uint64_t, const struct psm2_optkey *, int, psm2_mq_t *)",
    "psm2_mq_getopt(psm2_mq_t, int, void *)",
    "psm2_mq_send(psm2_mq_t, psm2_epaddr_t, uint32_t, uint64_t, const void *, uint32_t)",
    "psm2_mq_isend(psm2_mq_t, psm2_epaddr_t, uint32_t, uint64_t, const void *, uint32_t, void *, psm2_mq_req_t *)",
    "psm2_mq_irecv(psm2_mq_t, uint64_t, uint64_t, uint32_t, void *, uint32_t, void *, psm2_mq_req_t *)",
    "psm2_mq_ipeek(psm2_mq_t, psm2_mq_req_t *, psm2_mq_status_t *)",
    "psm2_mq_test(psm2_mq_req_t *, psm2_mq_status_t *)",
];

fn prototype(claims: &mut Claims, result: &str, call: &str) {
    let (name, parameters) = call.split_at(call.find('(').unwrap());
    claims.that(format!("__builtin_types_compatible_p(__typeof__({name}), {result}{parameters})"));
}

/// What the two generations have in common.
fn common() -> Claims {
    let mut claims = canele_base::claims! {
        typedefs {
            psm2_mq_status_t { msg_tag, msg_length, nbytes, error_code, context },
            psm2_error_t, psm2_epid_t, psm2_uuid_t, psm2_ep_t, psm2_mq_t, psm2_epaddr_t, psm2_mq_req_t,
        }
        structs { psm2_ep_open_opts { affinity, port } }
        numbers { PSM2_OK, PSM2_MQ_NO_COMPLETIONS, PSM2_EP_CLOSE_GRACEFUL, PSM2_MQ_RNDV_SHM_SZ }
    };
    claims.number("(intptr_t)PSM2_ERRHANDLER_NO_HANDLER", NO_HANDLER as i128);
    PROTOTYPES.iter().for_each(|call| prototype(&mut claims, "psm2_error_t", call));
    prototype(&mut claims, "const char *", "psm2_error_get_string(psm2_error_t)");
    claims
}

fn check_psm2(header: &str) {
    let mut own = canele_base::claims! {
        typedefs { psm2_info_query_t }
        numbers {
            PSM2_VERNO_MAJOR, PSM2_VERNO_MINOR, PSM2_MQ_RNDV_HFI_SZ, PSM2_INTERNAL_ERR, PSM2_IQ_INVALID_QUERY,
            PSM2_EP_DEVICE_FAILURE, PSM2_INFO_QUERY_FEATURE_MASK, PSM2_INFO_QUERY_FEATURE_CUDA,
        }
    };
    own.number("(intptr_t)PSM2_ERRHANDLER_PSM_HANDLER", -1);
    own.number("PSM2_EP_OPEN_AFFINITY_SKIP", 0);
    let query = "psm2_info_query(psm2_info_query_t, void *, size_t, psm2_info_query_arg_t *)";
    prototype(&mut own, "psm2_error_t", query);
    for claims in [common(), own] {
        claims.check(&[header], None, "libpsm2-dev");
    }
}

#[test]
fn the_declarations_agree_with_the_header_of_psm2() {
    check_psm2("psm2_mq.h");
}

#[test]
fn the_emulated_network_declares_the_same() {
    check_psm2(concat!(env!("CARGO_MANIFEST_DIR"), "/../gpu/emulator/psm2/interface.h"));
}

#[test]
fn psm_differs_only_in_its_prefix() {
    let mut claims = common().replace("psm2_", "psm_").replace("PSM2_", "PSM_");
    claims.number("PSM_MQ_RNDV_IPATH_SZ", PSM2_MQ_RNDV_HFI_SZ.into());
    claims.number("PSM_VERNO_MAJOR", super::PSM.version[0].into());
    claims.number("PSM_VERNO_MINOR", super::PSM.version[1].into());
    claims.check(&["psm.h", "psm_mq.h"], None, "libpsm-infinipath1-dev");
}
