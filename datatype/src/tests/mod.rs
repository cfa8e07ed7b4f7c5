//! Tests of the whole crate, most of them against the naive model.

mod constructors;
mod guarded;
mod kernels;
mod normal_form;
mod packing;
mod plan;
mod sections;

use proptest::test_runner::{Config, RngSeed};

use crate::{Datatype, Primitive};

/// Fixed cases on every run. `PROPTEST_CASES` asks for more.
fn seeded(cases: u32) -> Config {
    let cases =
        std::env::var("PROPTEST_CASES").map_or(cases, |text| text.parse().expect("a number of cases"));
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    }
}

fn byte() -> Datatype {
    Datatype::primitive(Primitive::Byte)
}

fn int() -> Datatype {
    Datatype::primitive(Primitive::I32)
}

fn double() -> Datatype {
    Datatype::primitive(Primitive::F64)
}
