//! One RDM endpoint reaches every peer. The provider makes what connections it needs.

use std::io;
use std::ptr::null_mut;

use canele_base::Rank;

use super::domain::Domain;
use super::endpoint::{ANYONE, Wiring};
use super::object::{LONGEST_NAME, Object, Roomy, call, name};
use super::queue::Queue;
use super::sys::*;
use crate::fabric::adapter::Snag;
use crate::selector::Opening;

pub(super) struct Rdm {
    endpoint: Object<fid_ep>,
    table: Object<fid_av>,
    name: Vec<u8>,
    peers: Vec<fi_addr_t>,
}

impl Wiring for Rdm {
    const KIND: fi_ep_type = FI_EP_RDM;

    unsafe fn open(domain: &Domain, queue: &Queue, opening: &Opening<'_>) -> io::Result<Self> {
        let (library, size) = (domain.library, opening.directory.lock().size() as usize);
        // SAFETY: the attributes are a structure of `sys`. The table outlives the endpoint, both here and as a
        // field, and the caller vouches for the rest.
        unsafe {
            let (mut attributes, raw) = (Roomy::<fi_av_attr>::zeroed(), domain.domain.raw());
            (attributes.0.type_, attributes.0.count) = (domain.info.domain().av_type, size);
            let open = |out| call!(raw, ops => av_open(raw, attributes.raw(), out, null_mut()));
            let table = Object::open(library, "fi_av_open", open)?;
            let bindings = [(table.fid(), 0), (queue.completions.fid(), FI_SEND | FI_RECV)];
            let endpoint = domain.endpoint(&domain.info, &bindings)?;
            let name =
                name(library, |room, len| call!(endpoint.raw(), cm => getname(endpoint.fid(), room, len)))?;
            Ok(Self { endpoint, table, name, peers: vec![ANYONE; size] })
        }
    }

    fn address(&self) -> &[u8] {
        &self.name
    }

    fn learn(&mut self, domain: &Domain, peer: Rank, address: &[u8]) -> io::Result<()> {
        // The provider reads as much as it expects, or up to a zero.
        let (padded, table) = ([address, &[0; LONGEST_NAME]].concat(), self.table.raw());
        let known = &mut self.peers[peer as usize];
        // SAFETY: the table is open, and takes one address.
        match unsafe { call!(table, ops => insert(table, padded.as_ptr().cast(), 1, known, 0, null_mut())) } {
            0 => Err(io::Error::other("fi_av_insert: its address is refused")),
            status => domain.library.check("fi_av_insert", status),
        }
    }

    fn receiver(&self) -> *mut fid_ep {
        self.endpoint.raw()
    }

    #[inline(always)]
    fn reach(&mut self, _: &Domain, peer: Rank) -> Result<(*mut fid_ep, fi_addr_t), Snag> {
        Ok((self.endpoint.raw(), self.peers[peer as usize]))
    }
}
