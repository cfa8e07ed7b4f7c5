//! Ports, and the calls that connect two groups which are running already.

use std::sync::Arc;
use std::time::{Duration, Instant};

use canele::raw::jobs::{Job, Line, Port};

use super::{as_class, check_root, join_groups};
use crate::communicators::{add, comm_free};
use crate::{Class, CommHandle, Error, InfoHandle, Mpi, Result};

/// Opens a port, which other machines can call unless it `is_local`.
pub(super) fn open(mpi: &Mpi, is_local: bool) -> canele_base::Result<Port> {
    let settings = mpi.runtime.lock().settings().clone();
    Port::open(Job::machine(), is_local, &settings)
}

/// Calls a port, and waits for its owner to accept, for `limit` at most.
pub(super) fn call(mpi: &Mpi, name: &str, limit: Option<Duration>) -> Result<Line> {
    let (settings, mut pause) = (mpi.runtime.lock().settings().clone(), mpi.runtime.pauser(timer(limit)));
    Line::call(name, Job::machine(), &settings, &mut pause).map_err(as_class(Class::Port))
}

/// What tells, in words, that `limit` has passed.
fn timer(limit: Option<Duration>) -> impl Fn() -> Option<String> {
    let start = Instant::now();
    move || {
        let limit = limit.filter(|&limit| start.elapsed() > limit)?;
        Some(format!("the other group has not come in {limit:?}; raise the info key timeout"))
    }
}

/// The limit that the key `timeout` sets.
fn limit(mpi: &Mpi, info: InfoHandle) -> Result<Option<Duration>> {
    let read = |text: &str| {
        let limit = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let message = || format!("info has timeout \"{text}\", which must be a number of seconds");
        limit.ok_or_else(|| Error::new(Class::InfoValue, message()))
    };
    mpi.info(info)?.get("timeout").map(read).transpose()
}

fn not_open(name: &str) -> Error {
    Error::new(Class::Port, format!("port_name is \"{name}\", which is not an open port of this process"))
}

/// `MPI_Open_port`
pub fn open_port(mpi: &Mpi, info: InfoHandle) -> Result<String> {
    mpi.info(info)?;
    let port = open(mpi, false).map_err(as_class(Class::Port))?;
    let name = port.name().to_owned();
    mpi.processes.ports.lock().insert(name.clone(), Arc::new(port));
    Ok(name)
}

/// `MPI_Close_port`. Calls that wait at the port fail.
pub fn close_port(mpi: &Mpi, port_name: &[u8]) -> Result<()> {
    let name = String::from_utf8_lossy(port_name);
    mpi.processes.ports.lock().remove(name.trim()).map(drop).ok_or_else(|| not_open(&name))
}

/// `MPI_Comm_accept`
pub fn comm_accept<'a>(
    mpi: &Mpi,
    port_name: impl FnOnce() -> Result<&'a [u8]>,
    info: InfoHandle,
    root: i32,
    comm: CommHandle,
) -> Result<CommHandle> {
    join_groups(mpi, comm, check_root(mpi, comm, root)?, Class::Port, || {
        let (name, is_late) = (String::from_utf8_lossy(port_name()?), timer(limit(mpi, info)?));
        let find = || mpi.processes.ports.lock().get(name.trim()).cloned();
        let port = find().ok_or_else(|| not_open(&name))?;
        let is_closed = || find().is_none().then(|| "another thread has closed the port".into());
        port.accept(&mut mpi.runtime.pauser(|| is_late().or_else(is_closed))).map_err(as_class(Class::Port))
    })
}

/// `MPI_Comm_connect`
pub fn comm_connect<'a>(
    mpi: &Mpi,
    port_name: impl FnOnce() -> Result<&'a [u8]>,
    info: InfoHandle,
    root: i32,
    comm: CommHandle,
) -> Result<CommHandle> {
    join_groups(mpi, comm, check_root(mpi, comm, root)?, Class::Port, || {
        call(mpi, &String::from_utf8_lossy(port_name()?), limit(mpi, info)?)
    })
}

/// `MPI_Comm_join`
pub fn comm_join(mpi: &Mpi, fd: i32) -> Result<CommHandle> {
    let refusal =
        |cause| Error::argument(Class::Arg, "fd", fd, format!("a connected stream socket ({cause})"));
    let line = Line::over(fd).map_err(refusal)?;
    // Threads may join at once, so they cannot share the meetings of MPI_COMM_SELF.
    let mut alone = add(mpi, CommHandle::SELF, mpi.world.alone(), None)?;
    let joined = join_groups(mpi, alone, 0, Class::Other, || Ok(line));
    comm_free(mpi, &mut alone).and(joined)
}
