//! Partitioned sends and receives.
//!
//! As it is made, a sender tells its `Terms` in a message for which the receiver has a receive from the moment
//! that it is made; so requests pair in the order of their making. Each of the sender's partitions is then one
//! message, which leaves as soon as it is ready. The sender never waits to hear from the receiver.

mod receiver;
mod sender;

use std::sync::Arc;

use canele::raw::{Engine, Envelope, Residence};

use super::peer::{Destination, Origin};
use super::persistent::Persistent;
use super::request::{Request, State};
use super::work::Work;
use crate::arguments::Checked;
use crate::constants::{ANY_SOURCE, ANY_TAG};
use crate::process::Objects;
use crate::{Class, CommHandle, Data, Error, Handle, InfoHandle, Mpi, RequestHandle, Result};
use receiver::Receiver;
use sender::Sender;

pub(super) enum Partitioned {
    Send(Arc<Sender>),
    Receive(Arc<Receiver>),
}

/// A buffer of equal partitions.
struct Partitions {
    data: Checked<'static>,
    number: usize,
    /// The elements in each.
    count: usize,
}

/// How a sender's messages are cut and tagged.
#[derive(Clone, Copy)]
struct Terms {
    /// Tells it from the other senders of its process.
    channel: u32,
    partitions: usize,
    /// The bytes in each.
    len: usize,
}

impl Partitioned {
    /// Begins a round, whose work takes the engine's lock only once it runs.
    pub fn start(&self, mpi: &'static Mpi) -> Work {
        match self {
            Self::Send(sender) => Box::pin(sender.clone().start(mpi)),
            Self::Receive(receiver) => Box::pin(receiver.clone().start(mpi)),
        }
    }

    /// Lets go of the engine, as `request` is freed.
    pub fn release(&self, engine: &mut Engine, request: &Request) -> Result<()> {
        if request.is_pending(engine) {
            let message = "a partitioned request cannot be freed while it is active; wait for it first";
            return Err(Error::new(Class::Request, message).on(request.comm));
        }
        if let Self::Receive(receiver) = self {
            receiver.release(engine);
        }
        Ok(())
    }
}

impl Partitions {
    fn new(mpi: &Mpi, each: Data, partitions: i32, comm: CommHandle) -> Result<Self> {
        let negative = |_| Error::argument(Class::Arg, "partitions", partitions, "0 or more");
        let number = usize::try_from(partitions).map_err(negative)?;
        let count = if each.count < 0 { each.count } else { each.count.saturating_mul(partitions.into()) };
        let data = Data { count, ..each }.check_on(mpi, comm)?.into_owned();
        Ok(Self { count: data.count.checked_div(number).unwrap_or(0), data, number })
    }

    /// Where the buffer lives in this round. If it is refused, so is each partition that is at fault.
    fn residence(&self, engine: &mut Engine) -> Residence {
        engine.residence(&[self.data.buffer()]).unwrap_or(Residence::UNKNOWN)
    }

    /// The bytes in each.
    fn len(&self) -> usize {
        self.count * self.data.layout().size()
    }

    fn index(&self, partition: i32) -> Result<usize> {
        usize::try_from(partition).ok().filter(|&index| index < self.number).ok_or_else(|| {
            Error::argument(
                Class::Arg,
                "the partition",
                partition,
                format_args!("from 0 to {}", self.number as i64 - 1),
            )
        })
    }
}

impl Terms {
    const LEN: usize = 3 * size_of::<u64>();

    /// Where the terms go, for a request that the program addresses so.
    fn envelope(named: Envelope) -> Envelope {
        Envelope { tag: 1 << 32 | named.tag, ..named }
    }

    /// Where a partition goes.
    fn envelope_of(self, partition: usize, named: Envelope) -> Envelope {
        Envelope { tag: 1 << 63 | u64::from(self.channel) << 31 | partition as u64, ..named }
    }

    fn encode(self) -> Vec<u8> {
        [self.channel.into(), self.partitions as u64, self.len as u64].map(u64::to_le_bytes).concat()
    }

    fn decode(bytes: &[u8]) -> Self {
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        Self { channel: word(0) as u32, partitions: word(1) as usize, len: word(2) as usize }
    }
}

/// Gives a handle to what `make` starts.
fn add(
    mpi: &Mpi,
    comm: CommHandle,
    peer: i32,
    make: impl FnOnce(&mut Engine, &mut Objects) -> Result<Partitioned>,
) -> Result<RequestHandle> {
    let (mut engine, mut objects) = (mpi.runtime.lock(), mpi.objects());
    objects.requests.reserve()?;
    let mut request = Request::new(comm, peer, State::Inactive);
    request.persistent = Some(Arc::new(Persistent::Partitioned(make(&mut engine, &mut objects)?)));
    objects.requests.insert(request)
}

fn find(objects: &Objects, handle: RequestHandle) -> Result<(&Request, &Partitioned)> {
    let request = objects.request(handle)?;
    if let Some(request) = request
        && let Some(Persistent::Partitioned(partitioned)) = request.persistent.as_deref()
    {
        return Ok((request, partitioned));
    }
    Err(refusal(handle, request, "is not partitioned; see MPI_Psend_init and MPI_Precv_init"))
}

fn refusal(handle: RequestHandle, request: Option<&Request>, problem: &str) -> Error {
    let error = Error::new(Class::Request, format!("the request {} {problem}", handle.describe()));
    error.on(request.map_or(CommHandle::NULL, |request| request.comm))
}

/// `MPI_Psend_init`
pub fn psend_init(
    mpi: &Mpi,
    each: Data,
    partitions: i32,
    dest: i32,
    tag: i32,
    comm: CommHandle,
    info: InfoHandle,
) -> Result<RequestHandle> {
    let Destination(to) = mpi.read_team(comm, |team| Destination::new(team, dest, tag))?;
    let partitions = Partitions::new(mpi, each, partitions, comm)?;
    mpi.info(info)?;
    add(mpi, comm, dest, |engine, objects| {
        objects.last_channel = objects.last_channel.wrapping_add(1);
        Ok(Partitioned::Send(Arc::new(Sender::new(engine, partitions, to, objects.last_channel)?)))
    })
}

/// `MPI_Precv_init`
pub fn precv_init(
    mpi: &Mpi,
    each: Data,
    partitions: i32,
    source: i32,
    tag: i32,
    comm: CommHandle,
    info: InfoHandle,
) -> Result<RequestHandle> {
    let Origin(pattern) = mpi.read_team(comm, |team| Origin::new(team, source, tag))?;
    if source == ANY_SOURCE {
        return Err(Error::new(
            Class::Rank,
            "source is MPI_ANY_SOURCE, but a partitioned receive must name a rank",
        ));
    }
    if tag == ANY_TAG {
        return Err(Error::new(Class::Tag, "tag is MPI_ANY_TAG, but a partitioned receive must name a tag"));
    }
    let from =
        pattern.and_then(|named| Some(Envelope { space: named.space, peer: named.source?, tag: named.tag }));
    let partitions = Partitions::new(mpi, each, partitions, comm)?;
    mpi.info(info)?;
    add(mpi, comm, source, |engine, _| {
        Ok(Partitioned::Receive(Arc::new(Receiver::new(engine, partitions, from, source)?)))
    })
}

fn mark_ready(mpi: &Mpi, partitions: impl Iterator<Item = i32> + Clone, handle: RequestHandle) -> Result<()> {
    if mpi.checks_sends {
        watch_ready(mpi, partitions.clone(), handle)?;
    }
    {
        let (mut engine, objects) = (mpi.runtime.lock(), mpi.objects());
        match find(&objects, handle)? {
            (request, Partitioned::Receive(_)) => Err(refusal(handle, Some(request), "is a receive")),
            (request @ Request { state: State::Inactive, .. }, _) => {
                Err(refusal(handle, Some(request), "is not active; call MPI_Start first"))
            }
            (request, Partitioned::Send(sender)) => {
                sender.send(&mut engine, partitions).map_err(|error| error.on(request.comm))
            }
        }?;
    }
    // The program computes until the next partition, so this is when the earlier ones can move.
    mpi.runtime.poll(|_| Some(()));
    Ok(())
}

#[cold]
fn watch_ready(mpi: &Mpi, partitions: impl Iterator<Item = i32>, handle: RequestHandle) -> Result<()> {
    let Some(watch) = mpi.objects().requests.get(handle).and_then(Request::watch).cloned() else {
        return Ok(());
    };
    watch.add(partitions.map_while(|partition| partition.try_into().ok()))
}

/// `MPI_Pready`
pub fn pready(mpi: &Mpi, partition: i32, request: RequestHandle) -> Result<()> {
    mark_ready(mpi, partition..=partition, request)
}

/// `MPI_Pready_range`
pub fn pready_range(mpi: &Mpi, low: i32, high: i32, request: RequestHandle) -> Result<()> {
    mark_ready(mpi, low..=high, request)
}

/// `MPI_Pready_list`
pub fn pready_list(mpi: &Mpi, partitions: &[i32], request: RequestHandle) -> Result<()> {
    mark_ready(mpi, partitions.iter().copied(), request)
}

/// `MPI_Parrived`
pub fn parrived(mpi: &Mpi, handle: RequestHandle, partition: i32) -> Result<bool> {
    let look = |engine: &Engine| match find(&mpi.objects(), handle)? {
        (request, Partitioned::Send(_)) => Err(refusal(handle, Some(request), "is a send")),
        (request, Partitioned::Receive(receiver)) => {
            let has_arrived = receiver.check_partition(partition).and_then(|index| {
                let is_inactive = matches!(request.state, State::Inactive);
                Ok(is_inactive || receiver.has_arrived(engine, index)? || !request.is_pending(engine))
            });
            has_arrived.map_err(|error| error.on(request.comm))
        }
    };
    if handle == RequestHandle::NULL {
        return Ok(true);
    }
    mpi.runtime
        .poll(|engine| Some(look(engine)).filter(|found| !matches!(found, Ok(false))))
        .unwrap_or(Ok(false))
}
