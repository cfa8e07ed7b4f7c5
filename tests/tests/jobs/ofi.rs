//! Whole jobs over the real libfabric, by its provider `tcp` on loopback. `ci/ofi` names other libraries and
//! providers.

use std::env;

use canele_tests::{Job, skip};

use crate::conformance::{Carriage, conform};

fn with_library(job: Job) -> Job {
    let job = job.env("FI_TCP_IFACE", "lo");
    job.env("CANELE_OFI_LIBRARY", env::var_os("TEST_OFI_LIBRARY").unwrap_or_default())
}

pub fn over(driver: &str, job: Job) -> Job {
    let attributes = env::var("TEST_OFI_ATTRIBUTES").unwrap_or("provider=tcp:domain=lo".into());
    with_library(job).env("NMAD_DRIVER", format!("{driver}:{attributes}"))
}

pub fn has_library() -> bool {
    let outcome = over("ofi", Job::tool("canele").arg("info")).run();
    let is_missing = outcome.succeeded().stdout.contains("install libfabric");
    if is_missing {
        skip("libfabric");
    }
    !is_missing
}

#[test]
fn rdm_conforms() {
    if has_library() {
        conform(Carriage::HostDirect, |job| over("ofi", job));
    }
}

#[test]
fn msg_conforms() {
    if has_library() {
        conform(Carriage::HostDirect, |job| over("ofi_msg", job));
    }
}
