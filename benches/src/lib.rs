//! What the criterion benchmarks share.

use std::time::Duration;

use criterion::Criterion;

/// A harness for many cases that each take nanoseconds. The command line overrides its times.
pub fn brief() -> Criterion {
    Criterion::default()
        .warm_up_time(Duration::from_millis(50))
        .measurement_time(Duration::from_millis(200))
        .sample_size(20)
        .nresamples(2000)
        .configure_from_args()
}
