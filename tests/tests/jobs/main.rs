//! Tests that run whole jobs. They are one binary, since each binary takes time to link.

mod conformance;
mod cxi;
mod examples;
mod gpu;
mod hardships;
mod info;
mod joining;
mod launcher;
mod mpi;
mod networks;
mod nodes;
mod ofi;
mod psm;
mod rails;
mod rcache;
mod routes;
mod rust_api;
mod ucx;
mod verbs;
