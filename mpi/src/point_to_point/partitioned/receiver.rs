//! The receiving end of a partitioned operation.
//!
//! Each of the sender's partitions is received where it belongs. Only if those end inside elements of a type
//! with gaps do they pass through host memory, from which they are stored in order.

use std::future::poll_fn;
use std::ops::Range;
use std::sync::Arc;
use std::task::{Poll, Waker};

use canele::raw::{self, Buffer, Engine, Envelope, zeroed};
use parking_lot::Mutex;

use super::{Partitions, Terms};
use crate::point_to_point::request::outcome;
use crate::{Class, Error, Mpi, Result, Status};

pub(crate) struct Receiver {
    partitions: Partitions,
    /// `None` for `MPI_PROC_NULL`.
    from: Option<Envelope>,
    /// The sender's rank, as the program named it.
    source: i32,
    /// Its lock comes after the engine's.
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The receive of the terms, until a round has waited for it.
    hearing: Option<raw::Request>,
    terms: Option<Terms>,
    /// This round's receives in place. Each becomes [`raw::Request::DONE`] as it is spent.
    receives: Vec<raw::Request>,
    /// The bytes that this round has stored from host memory.
    stored: usize,
    /// Whether this round will end in an error.
    has_failed: bool,
}

impl Receiver {
    pub(super) fn new(
        engine: &mut Engine,
        partitions: Partitions,
        from: Option<Envelope>,
        source: i32,
    ) -> Result<Self> {
        let listen = |from| engine.start_owned_receive(vec![0; Terms::LEN], Terms::envelope(from).into());
        let progress = Progress { hearing: from.map(listen).transpose()?, ..Progress::default() };
        Ok(Self { partitions, from, source, progress: Mutex::new(progress) })
    }

    /// The terms are still received, so that they pair no later request with this one's sender.
    pub(super) fn release(&self, engine: &mut Engine) {
        if let Some(hearing) = self.progress.lock().hearing.take() {
            engine.forget(hearing);
        }
    }

    pub(super) fn check_partition(&self, partition: i32) -> Result<usize> {
        self.partitions.index(partition)
    }

    /// Whether a partition of this round is in the buffer. It is an error once the round is known to fail.
    pub(super) fn has_arrived(&self, engine: &Engine, index: usize) -> Result<bool> {
        let failed =
            || Error::new(Class::Other, "the partitioned receive has failed; MPI_Wait gives the cause");
        let start = index * self.partitions.len();
        let end = start + self.partitions.len();
        let Progress { terms, receives, stored, has_failed, .. } = &*self.progress.lock();
        if *has_failed {
            return Err(failed());
        }
        let Some(terms) = terms else { return Ok(false) };
        let len = terms.len.max(1);
        let covering = receives.get(start / len..end.div_ceil(len)).filter(|covering| !covering.is_empty());
        let Some(covering) = covering else { return Ok(end <= *stored && *stored > 0) };
        for &receive in covering {
            let Some(ended) = engine.peek(receive) else { return Ok(false) };
            if ended.error.is_some() {
                return Err(failed());
            }
        }
        Ok(true)
    }

    pub(super) fn start(self: Arc<Self>, mpi: &'static Mpi) -> impl Future<Output = Result<Status>> + use<> {
        {
            let mut progress = self.progress.lock();
            progress.receives.clear();
            (progress.stored, progress.has_failed) = (0, false);
        }
        async move {
            let Some(from) = self.from else { return Ok(Status::NO_PROCESS) };
            let terms = self.terms(mpi).await.inspect_err(|_| self.progress.lock().has_failed = true)?;
            let (buffer, element) = (self.partitions.data.buffer(), self.partitions.data.layout().size());
            let received =
                if buffer.is_empty() || buffer.contiguous().is_some() || terms.len.is_multiple_of(element) {
                    self.receive_in_place(mpi, terms, from).await
                } else {
                    self.receive_through_host(mpi, terms, from).await
                };
            let (len, room) = (terms.partitions * terms.len, buffer.len());
            if len > room {
                let message =
                    format!("partitions of {len} bytes in all were cut to fit {room}; make both ends equal");
                return Err(Error::new(Class::Truncate, message));
            }
            received.map(|()| Status::new(self.source, from.tag as i32, len as u64))
        }
    }

    async fn terms(&self, mpi: &Mpi) -> Result<Terms> {
        let hearing = self.progress.lock().hearing.take();
        if let Some(hearing) = hearing {
            let (ended, bytes) = mpi.runtime.received(hearing).await;
            outcome(ended)?;
            self.progress.lock().terms = Some(Terms::decode(&bytes));
        }
        self.progress.lock().terms.ok_or_else(|| Error::new(Class::Other, "an earlier start found no sender"))
    }

    /// The packed `bytes` of the buffer, as far as it has them. Unless it is contiguous, they are whole elements.
    fn piece(&self, bytes: Range<usize>) -> Buffer<'_> {
        let (buffer, element) = (self.partitions.data.buffer(), self.partitions.data.layout().size());
        let bytes = bytes.start..bytes.end.min(buffer.len());
        match buffer.contiguous() {
            _ if bytes.is_empty() => Buffer::EMPTY,
            Some(_) => buffer.simplified().elements(bytes),
            None => self.partitions.data.elements(bytes.start / element..bytes.end / element),
        }
    }

    async fn receive_in_place(&self, mpi: &Mpi, terms: Terms, from: Envelope) -> Result<()> {
        let mut result = self.post(&mut mpi.runtime.lock(), terms, from);
        let posted = self.progress.lock().receives.len();
        for index in 0..posted {
            let ended =
                poll_fn(|context| self.poll_receive(&mut mpi.runtime.lock(), index, context.waker())).await;
            result = result.and(outcome(ended));
        }
        result
    }

    /// A message whose place is refused is still taken, lest the next round get it.
    fn post(&self, engine: &mut Engine, terms: Terms, from: Envelope) -> Result<()> {
        let Progress { receives, has_failed, .. } = &mut *self.progress.lock();
        let (residence, mut refusal) = (self.partitions.residence(engine), None);
        for index in 0..terms.partitions {
            let (place, from) =
                (self.piece(index * terms.len..(index + 1) * terms.len), terms.envelope_of(index, from));
            receives.push(engine.start_receive(place.within(&residence), from.into()).or_else(|error| {
                *has_failed = true;
                refusal.get_or_insert(error);
                engine.start_receive(Buffer::EMPTY, from.into())
            })?);
        }
        refusal.map_or(Ok(()), |error| Err(Error::of_buffer(error)))
    }

    fn poll_receive(&self, engine: &mut Engine, index: usize, waker: &Waker) -> Poll<raw::Status> {
        let mut progress = self.progress.lock();
        let ended = engine.poll_ended(progress.receives[index], waker);
        if let Poll::Ready(status) = &ended {
            progress.receives[index] = raw::Request::DONE;
            progress.has_failed |= status.error.is_some();
        }
        ended
    }

    /// After an error the messages are still taken, lest the next round get them.
    async fn receive_through_host(&self, mpi: &Mpi, terms: Terms, from: Envelope) -> Result<()> {
        let (room, element) = (self.partitions.data.buffer().len(), self.partitions.data.layout().size());
        let (mut held, mut stored, mut result) = (Vec::new(), 0, Ok(()));
        let residence = self.partitions.residence(&mut mpi.runtime.lock());
        for index in 0..terms.partitions {
            let from = terms.envelope_of(index, from).into();
            let space = zeroed(terms.len).unwrap_or_else(|error| {
                result = Err(error.into());
                Vec::new()
            });
            let receive = mpi.runtime.lock().start_owned_receive(space, from);
            let receive = receive.inspect_err(|_| self.progress.lock().has_failed = true)?;
            let (ended, bytes) = mpi.runtime.received(receive).await;
            held.extend(bytes);
            let is_last = index + 1 == terms.partitions;
            let len = if is_last { held.len() } else { held.len() - held.len() % element }.min(room - stored);
            let place = self.piece(stored..(stored + len).next_multiple_of(element)).within(&residence);
            result = result
                .and(outcome(ended))
                .and_then(|()| mpi.runtime.unpack(&held[..len], place).map(drop).map_err(Error::of_buffer));
            held.drain(..len);
            stored += len;
            let mut progress = self.progress.lock();
            (progress.stored, progress.has_failed) = (stored, result.is_err());
        }
        result
    }
}
