//! The sending end of a partitioned operation.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};

use canele::raw::{self, Engine, Envelope, Mode, Residence};
use parking_lot::Mutex;

use super::{Partitions, Terms};
use crate::point_to_point::peer::Destination;
use crate::point_to_point::request::outcome;
use crate::point_to_point::start_send;
use crate::point_to_point::watch::{Addressee, Watch};
use crate::{Class, Error, Mpi, Result, Status};

pub(crate) struct Sender {
    partitions: Partitions,
    /// `None` for `MPI_PROC_NULL`.
    pub(in crate::point_to_point) to: Option<Envelope>,
    terms: Terms,
    /// Its lock comes after the engine's.
    round: Mutex<Round>,
}

#[derive(Default)]
struct Round {
    is_ready: Vec<bool>,
    /// One for each partition that is ready.
    sends: Vec<raw::Request>,
    /// Of the task that waits for the last.
    waker: Option<Waker>,
    /// Known from the first partition on.
    residence: Option<Residence>,
}

impl Sender {
    pub(super) fn new(
        engine: &mut Engine,
        partitions: Partitions,
        to: Option<Envelope>,
        channel: u32,
    ) -> Result<Self> {
        let terms = Terms { channel, partitions: partitions.number, len: partitions.len() };
        if let Some(to) = to {
            let send = engine.start_owned_send(terms.encode(), Terms::envelope(to), Mode::Standard)?;
            engine.forget(send);
        }
        Ok(Self { partitions, to, terms, round: Mutex::default() })
    }

    pub(super) fn start(self: Arc<Self>, mpi: &'static Mpi) -> impl Future<Output = Result<Status>> + use<> {
        *self.round.lock() = Round { is_ready: vec![false; self.partitions.number], ..Round::default() };
        async move {
            let mut result = Ok(());
            for send in poll_fn(|context| self.poll_sends(context.waker())).await {
                result = result.and(outcome(mpi.runtime.ended(send).await));
            }
            result.map(|()| Status::EMPTY)
        }
    }

    /// For one round.
    pub(in crate::point_to_point) fn watch(&self, mpi: &Mpi, to: Addressee) -> Watch {
        Watch::new(mpi, self.partitions.data.clone(), self.partitions.count, to)
    }

    fn poll_sends(&self, waker: &Waker) -> Poll<Vec<raw::Request>> {
        let mut round = self.round.lock();
        if round.sends.len() == self.partitions.number {
            return Poll::Ready(std::mem::take(&mut round.sends));
        }
        round.waker = Some(waker.clone());
        Poll::Pending
    }

    /// Sends some partitions of an active request; or none, if one is out of range or was ready before.
    pub(super) fn send(
        &self,
        engine: &mut Engine,
        partitions: impl Iterator<Item = i32> + Clone,
    ) -> Result<()> {
        let Round { is_ready, sends, waker, residence } = &mut *self.round.lock();
        let residence = &*residence.get_or_insert_with(|| self.partitions.residence(engine));
        let (mut marked, before) = (0, sends.len());
        let result = partitions.clone().try_for_each(|partition| {
            if std::mem::replace(&mut is_ready[self.partitions.index(partition)?], true) {
                let message =
                    format!("partition {partition} is ready already; mark each once after MPI_Start");
                return Err(Error::new(Class::Arg, message));
            }
            marked += 1;
            Ok(())
        });
        let indexes = partitions.map(|partition| partition as usize).take(marked);
        let result = result.and_then(|()| {
            indexes
                .clone()
                .try_for_each(|index| self.send_one(engine, residence, index).map(|send| sends.push(send)))
        });
        indexes.skip(sends.len() - before).for_each(|unsent| is_ready[unsent] = false);
        if let Some(waker) = waker.take_if(|_| sends.len() == self.partitions.number) {
            waker.wake();
        }
        result
    }

    fn send_one(&self, engine: &mut Engine, residence: &Residence, index: usize) -> Result<raw::Request> {
        let Partitions { data, count, .. } = &self.partitions;
        let to = Destination(self.to.map(|to| self.terms.envelope_of(index, to)));
        start_send(
            engine,
            data.elements(index * count..(index + 1) * count).within(residence),
            to,
            Mode::Standard,
        )
    }
}
