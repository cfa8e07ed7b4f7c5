//! One-sided communication from C. The programs check their own results.

use canele_tests::{Job, passes};

use crate::ofi;

#[test]
fn windows_on_one_node() {
    passes(Job::c("mpi_one_sided").ranks(1));
    passes(Job::c("mpi_one_sided").ranks(3));
}

#[test]
fn windows_over_tcp() {
    passes(Job::c("mpi_one_sided").env("NMAD_DRIVER", "tcp").env("THREADS", "1"));
    passes(Job::c("mpi_shared_windows").env("NMAD_DRIVER", "tcp").env("THREADS", "1"));
}

#[test]
fn device_windows_over_libfabric() {
    if ofi::has_library() {
        passes(ofi::over("ofi", Job::cuda("mpi_one_sided")));
    }
}

#[test]
fn windows_across_nodes() {
    passes(Job::c("mpi_one_sided").ranks(3).on_nodes("a:2,b:1"));
}

#[test]
fn shared_windows_follow_the_unified_model() {
    passes(Job::c("mpi_shared_windows"));
    passes(Job::c("mpi_shared_windows").ranks(4).env("THREADS", "1"));
}
