//! Connections between two native processes that no launcher has joined. A process's URL is the name of a port.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::sync::OnceLock;

use canele::raw::jobs::{Line, Port};
use canele_base::Rank;
use parking_lot::Mutex;

use super::introductions::{Remote, introduce};
use super::ports;
use crate::{Mpi, Result};

pub(crate) struct Wiring {
    port: OnceLock<(Port, CString)>,
    /// Those who have called before their turn, by URL.
    callers: Mutex<BTreeMap<Vec<u8>, Line>>,
    peers: Mutex<Vec<Remote>>,
}

impl Wiring {
    pub const fn new() -> Self {
        Self { port: OnceLock::new(), callers: Mutex::new(BTreeMap::new()), peers: Mutex::new(Vec::new()) }
    }

    fn port(&self, mpi: &Mpi) -> Result<&(Port, CString)> {
        if let Some(port) = self.port.get() {
            return Ok(port);
        }
        let port = ports::open(mpi, false)?;
        let url = CString::new(port.name()).expect("a name is text");
        Ok(self.port.get_or_init(|| (port, url)))
    }

    pub fn url(&self, mpi: &Mpi) -> Result<&CStr> {
        Ok(&self.port(mpi)?.1)
    }

    pub fn connect(&self, mpi: &Mpi, url: &str) -> Result<Rank> {
        let (port, url) = (&self.port(mpi)?.0, url.trim());
        if url == port.name() {
            return Ok(mpi.runtime.rank());
        }
        super::check_real()?;
        let swap = |line: &Line, ours: &[u8]| Ok(line.swap(ours, &mut mpi.runtime.pauser(|| None))?);
        // The lower name calls, and says who it is. What is no name is called too, which tells what is wrong with it.
        let line = if port.name() < url || !Port::is_name(url) {
            let line = ports::call(mpi, url, None)?;
            swap(&line, port.name().as_bytes()).map(|_| line)?
        } else {
            let mut callers = self.callers.lock();
            loop {
                if let Some(line) = callers.remove(url.as_bytes()) {
                    break line;
                }
                let line = port.accept(&mut mpi.runtime.pauser(|| None))?;
                callers.insert(swap(&line, &[])?, line);
            }
        };
        let alone = mpi.world.alone();
        let remote = introduce(mpi, &alone, &alone.meeting(), &mut |ours| swap(&line, &ours))?;
        // Neither may send before both are ready.
        swap(&line, &[])?;
        let rank = remote.ranks[0];
        self.peers.lock().push(remote);
        Ok(rank)
    }
}
