//! What to tell people when the fabric lets them down.

use std::io;

use rustix::process::{Resource, getrlimit};

use super::device::{Device, Fault};

/// Says why `len` bytes that the driver cannot do without were not registered.
#[cold]
pub(crate) fn unpinned(len: usize, cause: &io::Error) -> io::Error {
    over_the_limit(format_args!("{} KiB more cannot be pinned ({cause})", len.div_ceil(1024)))
}

/// A queue is pinned memory too.
#[cold]
pub(crate) fn explained(cause: io::Error) -> io::Error {
    match cause.kind() {
        io::ErrorKind::OutOfMemory | io::ErrorKind::PermissionDenied => {
            over_the_limit(format_args!("{cause}"))
        }
        _ => cause,
    }
}

fn over_the_limit(what: std::fmt::Arguments<'_>) -> io::Error {
    let limit = getrlimit(Resource::Memlock).current;
    let limit = limit.map_or_else(|| "unlimited".into(), |bytes| format!("{} KiB", bytes >> 10));
    io::Error::other(format!(
        "{what}, and `ulimit -l` is {limit}; it should be unlimited on every node (memlock in \
         /etc/security/limits.conf, or LimitMEMLOCK for the daemon that starts jobs)"
    ))
}

/// Says why a peer has not answered.
#[cold]
pub(crate) fn silence(device: &dyn Device) -> io::Error {
    device.check_port().err().unwrap_or_else(|| {
        io::Error::other(format!(
            "the retry count of {} is exhausted; unless that rank has died, check its port and the cables and \
             switches between, or on a congested fabric raise CANELE_IBVERBS_TIMEOUT",
            device.traits().name
        ))
    })
}

#[cold]
pub(crate) fn failed(device: &dyn Device, fault: Fault) -> io::Error {
    match fault {
        Fault::RetriesExhausted => silence(device),
        Fault::Flushed => io::Error::other("its connection has failed; see that rank's own message"),
        Fault::Other(words) => io::Error::other(format!("{} reports a {words}", device.traits().name)),
    }
}

#[cold]
pub(crate) fn mismatch() -> io::Error {
    io::Error::other(
        "what it sent fails its checksum; check that no buffer changes while it is in use, try \
         NMAD_RCACHE_POLICY=nocache, and then test both nodes' cards and memory",
    )
}

/// No rank of this version would send it.
#[cold]
pub(crate) fn malformed() -> io::Error {
    io::Error::other("what it sent makes no sense; run the same version of Canelé on every machine")
}
