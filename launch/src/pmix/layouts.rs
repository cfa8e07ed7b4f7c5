//! Holds the checked-in declarations to the system's `pmix.h`.

use super::sys::*;

#[test]
fn the_declarations_agree_with_the_header() {
    canele_base::claims! {
        typedefs {
            pmix_proc_t { nspace, rank }, pmix_value_t { type_, data }, pmix_info_t { key, flags, value },
            pmix_status_t, pmix_rank_t, pmix_scope_t, pmix_data_type_t, pmix_info_directives_t,
        }
        numbers { PMIX_SUCCESS, PMIX_GLOBAL, PMIX_BOOL, PMIX_INT, PMIX_UINT32, PMIX_STRING, PMIX_RANK_WILDCARD }
        strings { PMIX_JOB_SIZE, PMIX_LOCAL_PEERS, PMIX_COLLECT_DATA, PMIX_TIMEOUT }
    }
    .check(&["pmix.h"], Some("pmix"), "libpmix-dev");
}
