//! The real device: `libibverbs`, opened at run time.

mod card;
mod context;
#[cfg(all(test, not(loom)))]
mod layouts;
mod pairs;
mod ports;
#[allow(dead_code, non_camel_case_types, non_snake_case, non_upper_case_globals, clippy::all)]
mod sys;

pub(super) use card::Card;
pub(super) use ports::{Wanted, active_ports, shows_an_active_port};
