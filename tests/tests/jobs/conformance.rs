//! The one suite of whole jobs that every driver must pass.

use canele_tests::Job;

/// What a driver does with long messages.
#[derive(Clone, Copy, PartialEq, Eq)]
#[expect(dead_code, reason = "no driver uses it yet")]
pub enum Carriage {
    /// It takes them as packets or blocks.
    Stream,
    /// It takes host memory where it lies.
    HostDirect,
    /// It takes device memory too.
    GpuDirect,
}

/// Runs the suite on jobs that `dress` has set to use one driver.
pub fn conform(_carriage: Carriage, dress: impl Fn(Job) -> Job) {
    for job in [
        Job::new(env!("CARGO_BIN_EXE_layouts")).args(["host", "1"]),
        Job::c("transport").arg("storm").ranks(3),
        Job::c("mpi_point_to_point").ranks(3),
        Job::c("mpi_errors").ranks(3),
        Job::c("networks").arg("done_means_gone"),
    ] {
        dress(job.timeout(120)).run().succeeded().quietly();
    }
}

#[test]
fn tcp_conforms() {
    conform(Carriage::Stream, |job| job.env("NMAD_DRIVER", "tcp"));
}
