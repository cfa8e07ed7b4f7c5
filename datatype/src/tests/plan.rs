//! The density plan's table.

use super::byte;
use crate::{Datatype, Method, Plan, Thresholds};

#[test]
fn each_threshold_moves_the_choice() {
    let usual = Thresholds::default();
    let copy = |block| Method::Copy { block };
    for (len, thresholds, iov_limit, method, reason) in [
        (2048, usual, 0, Method::Contiguous { offset: 0 }, "contiguous"),
        (511, usual, 1024, copy(4 << 20), "10000 blocks of 511 B, under 512"),
        (512, usual, 1024, Method::Iovec { chunks: 10 }, "10000 blocks of 512 B, at least 512"),
        (512, usual, 8, Method::Iovec { chunks: 1250 }, "at least 512"),
        (512, usual, 7, copy(4 << 20), "7 at a time, under 4096 B a piece"),
        (512, usual, 0, copy(4 << 20), "without iovecs"),
        (512, Thresholds { large: 512, ..usual }, 1, Method::Iovec { chunks: 10000 }, "at least 512"),
        (512, Thresholds { large: 1 << 30, ..usual }, 10000, Method::Iovec { chunks: 1 }, "at least 512"),
        (16, Thresholds { iov: 16, ..usual }, 1024, Method::Iovec { chunks: 10 }, "at least 16"),
        (16, usual, 1024, copy(160_000), "under 512"),
        (16, Thresholds { copy_block: 1000, ..usual }, 1024, copy(1000), "under 512"),
        (511, Thresholds { copy_block: 0, ..usual }, 1024, copy(5_110_000), "under 512"),
    ] {
        let datatype = Datatype::resized(&Datatype::contiguous(len, &byte()).unwrap(), 0, 2048).unwrap();
        let plan = Plan::new(datatype.layout(), 10_000, &thresholds, iov_limit);
        assert_eq!(plan.method, method, "{plan}");
        assert!(plan.to_string().contains(reason), "{plan}");
    }
}
