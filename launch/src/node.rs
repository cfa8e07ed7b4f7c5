//! Finds which ranks share a node, where the launcher does not say.

use std::fs;
use std::os::unix::fs::MetadataExt;

use canele_base::{Rank, Result};

use crate::session::{Place, Session};

const KEY: &str = "node";

/// The ranks of this node, in increasing order. Every rank of the job calls it.
pub(crate) fn local_ranks(session: &mut dyn Session, place: &Place) -> Result<Vec<Rank>> {
    // Shared memory is handed over by an abstract socket, which each network namespace has to itself.
    let own = namespace("net");
    session.publish(KEY, &own)?;
    session.fence()?;
    let mut ranks = Vec::new();
    for rank in 0..place.size {
        if session.lookup(rank, KEY)? == own {
            ranks.push(rank);
        }
    }
    Ok(ranks)
}

/// A word that processes have in common if they share a kernel and its namespace of that `kind`.
pub(crate) fn namespace(kind: &str) -> String {
    let host = || hex::encode(rustix::system::uname().nodename().to_bytes());
    let kernel = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_else(|_| host());
    let namespace = fs::metadata(format!("/proc/self/ns/{kind}")).map_or(0, |file| file.ino());
    format!("{}.{namespace}", kernel.trim())
}
