//! InfiniBand and RoCE, by the verbs.

#![allow(dead_code, reason = "the endpoint is yet to come")]

mod area;
mod channel;
pub(crate) mod device;
mod inbox;
pub(crate) mod simulated;
