//! `NMAD_ISEND_CHECK`: finds a buffer that the program changes while its send is pending.
//!
//! The bytes are copied as the send starts, and compared by the call that tells the program of its end. So the
//! mistake is found even where the message had left at once, and did no harm this time.

use std::collections::BTreeMap;
use std::sync::Arc;

use canele::raw::{self, Buffer};
use parking_lot::Mutex;

use super::packed;
use super::request::{Extra, Request, State};
use crate::arguments::Checked;
use crate::constants::PROC_NULL;
use crate::{Class, CommHandle, Data, Error, Handle, Mpi, RequestHandle, Result};

/// Where a send goes, as the program names it.
#[derive(Clone, Copy)]
pub(super) struct Addressee {
    pub dest: i32,
    pub tag: i32,
    pub comm: CommHandle,
}

/// A pending send's buffer, which is one part unless the send is partitioned.
pub(super) struct Watch {
    mpi: &'static Mpi,
    data: Checked<'static>,
    /// The elements in each part.
    count: usize,
    /// The sender's rank in the communicator.
    rank: u32,
    to: Addressee,
    /// The parts that must not change, by their index.
    copies: Mutex<BTreeMap<usize, Vec<u8>>>,
}

impl Watch {
    /// It watches no part yet.
    pub fn new(mpi: &Mpi, data: Checked<'static>, count: usize, to: Addressee) -> Self {
        let rank = mpi.objects().comms.team_in_use(to.comm).map_or(0, |team| team.index());
        Self { mpi: mpi.forever(), data, count, rank, to, copies: Mutex::default() }
    }

    /// It watches all of `data`. Nothing may be locked.
    pub fn whole(mpi: &Mpi, data: Checked<'static>, to: Addressee) -> Result<Self> {
        let count = data.count;
        let watch = Self::new(mpi, data, count, to);
        watch.add([0]).map(|()| watch)
    }

    /// Watches some parts from now on, as far as there are such parts. Nothing may be locked.
    pub fn add(&self, indexes: impl IntoIterator<Item = usize>) -> Result<()> {
        let parts =
            self.data.count.checked_div(self.count).filter(|_| self.to.dest != PROC_NULL).unwrap_or(0);
        for index in indexes.into_iter().take_while(|&index| index < parts) {
            let copy = packed(self.mpi, self.part(index))?;
            self.copies.lock().insert(index, copy);
        }
        Ok(())
    }

    /// Makes it part of an active request. A send that ended as it started gets a request of its own.
    pub fn attach(self, handle: RequestHandle) -> Result<RequestHandle> {
        let (requests, Addressee { dest, comm, .. }) = (&mut self.mpi.objects().requests, self.to);
        let Some(request) = requests.get_mut(handle) else {
            let sent = Request::new(comm, dest, State::Sending(raw::Request::DONE));
            return requests.insert(sent.with(Extra::Watched(Arc::new(self), None)));
        };
        request.extra = Some(Box::new(Extra::Watched(Arc::new(self), request.extra.take())));
        Ok(handle)
    }

    /// Ends the watch, since the buffer is the program's again. Nothing may be locked.
    pub fn end(&self) -> Result<()> {
        let copies = std::mem::take(&mut *self.copies.lock());
        let outcome = copies.into_iter().try_for_each(|(index, before)| {
            let differs = |now: &[u8]| now.iter().zip(&before).position(|(now, before)| now != before);
            match self.mpi.runtime.inspect(self.part(index), differs).map_err(Error::of_buffer)? {
                Some(offset) => Err(self.changed(index * before.len() + offset)),
                None => Ok(()),
            }
        });
        outcome.map_err(|error| error.on(self.to.comm))
    }

    fn part(&self, index: usize) -> Buffer<'_> {
        self.data.elements(index * self.count..(index + 1) * self.count)
    }

    fn changed(&self, offset: usize) -> Error {
        let Addressee { dest, tag, comm } = self.to;
        let message = format!(
            "NMAD_ISEND_CHECK: the buffer of the send from rank {} to rank {dest} with tag {tag} on {} changed while \
             that was pending, first at byte {offset} of {}; leave it alone until a wait or a test has completed \
             the request",
            self.rank,
            comm.describe(),
            self.data.buffer().len()
        );
        Error::new(Class::Buffer, message)
    }
}

/// Lets `start` begin a nonblocking send of `data`, which is watched if the settings say so.
#[inline(always)]
pub(super) fn around(
    mpi: &Mpi,
    data: Data,
    to: Addressee,
    start: impl FnOnce() -> Result<RequestHandle>,
) -> Result<RequestHandle> {
    #[cold]
    #[inline(never)]
    fn watched(
        mpi: &Mpi,
        data: Data,
        to: Addressee,
        start: impl FnOnce() -> Result<RequestHandle>,
    ) -> Result<RequestHandle> {
        Watch::whole(mpi, data.check_on(mpi, to.comm)?.into_owned(), to)?.attach(start()?)
    }
    if mpi.checks_sends { watched(mpi, data, to, start) } else { start() }
}
