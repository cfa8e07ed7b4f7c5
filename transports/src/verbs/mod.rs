//! InfiniBand and RoCE, by the verbs.

#![allow(dead_code, reason = "the endpoint is yet to come")]

mod area;
mod channel;
mod datagram;
pub(crate) mod device;
mod inbox;
mod ladder;
pub(crate) mod simulated;
