//! The driver `ucx`: the fabric link over UCX's tagged messages.

#[cfg(all(test, not(loom)))]
mod layouts;
mod library;
#[allow(non_camel_case_types, dead_code)]
mod sys;
mod worker;

use std::{env, io};

use canele_base::{Devices, politely};
use library::{Context, Functions};
use worker::Worker;

use crate::fabric;
use crate::selector::{Opened, Opening};

pub(crate) fn open(opening: &Opening<'_>) -> io::Result<Opened> {
    // As it loads, UCX takes `SIGSEGV` and its like, `SIGHUP`, and the thread's signal stack.
    fabric::open("ucx", "ucx", politely(|| worker(opening))?, opening)
}

fn worker(opening: &Opening<'_>) -> io::Result<Worker> {
    let functions = Functions::load(&opening.settings.ucx_library)?;
    let attributes = [(c"TLS", "tls"), (c"NET_DEVICES", "devices")].into_iter();
    let mut overrides: Vec<_> =
        attributes.filter_map(|(variable, name)| Some((variable, opening.attribute(name)?))).collect();
    let is_told = !overrides.is_empty()
        || ["UCX_TLS", "UCX_NET_DEVICES"].iter().any(|name| env::var_os(name).is_some());
    // As with sockets, a job on one machine listens only on loopback.
    if opening.is_one_machine && !is_told {
        overrides.push((c"NET_DEVICES", "lo"));
    }
    let size = opening.directory.lock().size();
    Worker::new(Context::new(functions, size, &overrides)?, size, opening.devices != Devices::Off)
}
