//! Queues transfers, feeds them to the devices, and notices when they end.
//!
//! A *job* is a transfer. It goes in *pieces*: one if its packed side is pinned or on the device, else one for each chunk of
//! the pool that it passes through. A piece has a *flight* in each context that holds a part of its buffer. The
//! flights that set out together are a [`Batch`], and one event ends them.
//!
//! Jobs that lack a chunk, an event or their table take turns in one queue. Whatever its head waits for is
//! already on a device, so any poll moves it on. A layout's table is uploaded by a job of its own.
//!
//! Invariant: no chunk is reused and no job ends while a device may still touch its memory.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::task::Poll;

use canele_base::{Error, ErrorKind, MemoryKind, Result};
use canele_datatype::Layout;
use slab::Slab;

use crate::batch::Batch;
use crate::buffer::{Bytes, DeviceBuffer, Home};
use crate::contexts::{ContextKey, Contexts, EVENTS, find};
use crate::driver::{Event, within};
use crate::kernels::{self, Movement, Shape, Table};
use crate::pinned::CHUNK;
use crate::sharing::Loan;
use crate::tables::Status;

/// Which way bytes go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the buffer, packed, to the host, a block or a loan.
    ToHost,
    /// From the host, a block or a loan, unpacked, to the buffer.
    FromHost,
}

impl Direction {
    /// The destination and the source, of an address on the buffer's side and one on the host's.
    pub(crate) fn ends(self, buffer: u64, host: u64) -> (u64, u64) {
        match self {
            Self::ToHost => (host, buffer),
            Self::FromHost => (buffer, host),
        }
    }

    /// # Safety
    /// Both ranges must be host memory, apart, and open to this access.
    pub(crate) unsafe fn copy_on_host(self, buffer: u64, host: u64, len: u64) {
        let (to, from) = self.ends(buffer, host);
        // SAFETY: the caller vouches for both.
        unsafe { std::ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, len as usize) };
    }
}

/// Names a transfer until [`Gpu::poll`](crate::Gpu::poll) says that it has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Ticket {
    job: u32,
    serial: u32,
}

/// What is at the far side of a transfer from its buffer.
pub(crate) enum Far {
    /// Packed bytes in host memory.
    Host,
    /// Packed bytes on the buffer's device.
    Block,
    /// A buffer that has been lent, which the transfer gives back as it ends.
    Loan(Loan),
}

#[derive(Default)]
pub(crate) struct Transfers {
    jobs: Slab<Job>,
    /// The jobs with bytes that are in no piece yet.
    queue: VecDeque<usize>,
    pieces: Slab<Piece>,
    /// Oldest first.
    flights: Vec<Flight>,
    /// The work of the last `boarding` flights, which have not set out. There are none between calls.
    batch: Batch,
    boarding: usize,
    /// The jobs that upload a table and have not ended.
    uploads: usize,
    serial: u32,
}

struct Job {
    serial: u32,
    direction: Direction,
    buffer: DeviceBuffer,
    /// The packed bytes that are in no piece yet, and where the first of them is on the far side.
    rest: Range<u64>,
    host: u64,
    far: Far,
    /// Its pieces, and one more while it is in the queue. It has ended at 0.
    holds: usize,
    outcome: Result<()>,
    /// Present if the job has no ticket, and uploads these words as the table of this layout.
    upload: Option<(Arc<Layout>, Vec<u64>)>,
}

struct Piece {
    job: usize,
    range: Range<u64>,
    host: u64,
    chunk: Option<u64>,
    /// Its flights, and one more while they are being launched.
    holds: usize,
}

struct Flight {
    context: ContextKey,
    direction: Direction,
    event: Event,
    /// Whether it is the first of its batch, which asks about the event and gives it back.
    leads: bool,
    needs_kernel: bool,
    piece: usize,
    outcome: Option<Result<()>>,
}

impl Transfers {
    /// Queues a job, behind the upload of any table that it lacks.
    ///
    /// # Safety
    /// As for [`Gpu::start`](crate::Gpu::start), and the range must be within the buffer.
    pub unsafe fn start(
        &mut self,
        contexts: &mut Contexts,
        direction: Direction,
        buffer: &DeviceBuffer,
        range: Range<u64>,
        address: u64,
        far: Far,
    ) -> Ticket {
        let job = self.add(direction, buffer.clone(), range, address);
        self.jobs[job].far = far;
        let ticket = Ticket { job: job as u32, serial: self.serial };
        self.queue.push_back(job);
        self.jobs[job].outcome = self.prepare(contexts, job).map(drop);
        ticket
    }

    pub fn poll(&mut self, contexts: &mut Contexts, ticket: Ticket) -> Poll<Result<()>> {
        let index = ticket.job as usize;
        let Some(job) = self.jobs.get(index).filter(|job| job.serial == ticket.serial) else {
            return Poll::Ready(Err(Error::new(ErrorKind::Argument, "that GPU transfer has already ended")));
        };
        if job.holds > 0 {
            self.advance(contexts);
        }
        if self.jobs[index].holds > 0 { Poll::Pending } else { Poll::Ready(self.jobs.remove(index).outcome) }
    }

    /// The table, if it needs one, of a buffer that lies in one context. It is uploaded if it is not there.
    pub fn table(&mut self, contexts: &mut Contexts, buffer: &DeviceBuffer) -> Poll<Result<Option<Table>>> {
        let Some(layout) = kernels::needs_table(&buffer.bytes) else { return Poll::Ready(Ok(None)) };
        let (_, state) = contexts.home_of(buffer)?;
        let key = state.key;
        match state.tables.status(layout) {
            Status::Ready(table) => return Poll::Ready(Ok(Some(table))),
            Status::Failed(error) => return Poll::Ready(Err(error)),
            Status::Absent => self.upload(contexts, key, Arc::clone(layout))?,
            Status::Uploading => {}
        }
        self.advance(contexts);
        Poll::Pending
    }

    pub fn len(&self) -> usize {
        self.jobs.len()
    }

    pub fn is_uploading(&self) -> bool {
        self.uploads > 0
    }

    fn advance(&mut self, contexts: &mut Contexts) {
        self.watch(contexts);
        self.land(contexts);
        self.feed(contexts);
    }

    fn add(&mut self, direction: Direction, buffer: DeviceBuffer, rest: Range<u64>, host: u64) -> usize {
        self.serial = self.serial.wrapping_add(1);
        let serial = self.serial;
        self.jobs.insert(Job {
            serial,
            direction,
            buffer,
            rest,
            host,
            far: Far::Host,
            holds: 1,
            outcome: Ok(()),
            upload: None,
        })
    }

    /// Launches what is queued, as far as it can be, in as few batches as hold it.
    pub fn feed(&mut self, contexts: &mut Contexts) {
        self.take_turns(contexts);
        self.launch(contexts);
    }

    /// Gives each queued job in turn a piece, until one has to wait.
    fn take_turns(&mut self, contexts: &mut Contexts) {
        while let Some(&index) = self.queue.front() {
            let job = &self.jobs[index];
            if !job.rest.is_empty() && job.outcome.is_ok() {
                // If each job went as soon as its own table was there, none would share a launch.
                if self.uploads > 0 && job.upload.is_none() {
                    return;
                }
                match self.prepare(contexts, index) {
                    Ok(true) if self.issue(contexts, index) => {}
                    // An upload has gone ahead of it.
                    Ok(false) if self.queue.front() != Some(&index) => continue,
                    Ok(_) => return,
                    Err(error) => self.jobs[index].outcome = Err(error),
                }
            }
            self.queue.pop_front();
            let job = &self.jobs[index];
            if job.rest.is_empty() || job.outcome.is_err() {
                self.release_job(contexts, index);
            } else if job.upload.is_some() {
                // The job that needs this table would stop the queue ahead of it.
                self.queue.push_front(index);
            } else {
                self.queue.push_back(index);
            }
        }
    }

    /// Whether each of a job's contexts has an event and a table for it. Queues the upload of a missing table.
    fn prepare(&mut self, contexts: &mut Contexts, index: usize) -> Result<bool> {
        let buffer = &self.jobs[index].buffer;
        let mut missing = None;
        for (key, _) in buffer.shares() {
            let state = find(&mut contexts.states, key)?;
            if let Some(layout) = kernels::needs_table(&buffer.bytes) {
                state.kernels.clone()?;
                match state.tables.status(layout) {
                    Status::Ready(_) => {}
                    Status::Uploading => return Ok(false),
                    Status::Failed(error) => return Err(error),
                    Status::Absent => missing = Some((key, Arc::clone(layout))),
                }
            }
            if state.idle_events.is_empty() {
                return Ok(false);
            }
        }
        let Some((key, layout)) = missing else { return Ok(true) };
        self.upload(contexts, key, layout).map(|()| false)
    }

    #[cold]
    fn upload(&mut self, contexts: &mut Contexts, key: ContextKey, layout: Arc<Layout>) -> Result<()> {
        let (driver, state) = (&*contexts.driver, find(&mut contexts.states, key)?);
        let (words, bits) = kernels::encode(layout.node());
        let len = size_of_val(&words[..]) as u64;
        let first = within(driver, state.context, || state.tables.reserve(driver, &layout, len, bits))?;
        let bytes = Bytes { first, len, layout: None };
        let table = DeviceBuffer {
            bytes,
            kind: MemoryKind::Device,
            home: Home::One(key),
            device: None,
            backing: None,
        };
        let job = self.add(Direction::FromHost, table, 0..len, words.as_ptr() as u64);
        self.jobs[job].upload = Some((layout, words));
        self.queue.push_front(job);
        self.uploads += 1;
        Ok(())
    }

    /// Adds the next piece of a prepared job to the batch, unless that needs a chunk and none is free.
    fn issue(&mut self, contexts: &mut Contexts, index: usize) -> bool {
        let job = &mut self.jobs[index];
        let (direction, host, start) = (job.direction, job.host, job.rest.start);
        let rest = job.rest.end - start;
        // A piece with several flights could not fall back to the pool after a refusal.
        let is_direct = !matches!(job.far, Far::Host)
            || matches!(job.buffer.home, Home::One(key)
                if contexts.pinned.holds(&(host..host + rest)) && device_address(contexts, key, host).is_ok());
        let len = if is_direct { rest } else { CHUNK.min(rest) };
        let mut chunk = None;
        if !is_direct {
            let Some(room) = contexts.pinned.take(len) else { return false };
            if direction == Direction::FromHost {
                // SAFETY: the room is ours, and the caller of `start` vouches for the host's bytes.
                unsafe { direction.copy_on_host(room, host, len) };
            }
            chunk = Some(room);
        }
        (job.rest.start, job.host, job.holds) = (start + len, host + len, job.holds + 1);

        // The chunks of one job overlap only if each has its own event. And a table is no work for a kernel.
        let ends_batch = len < rest || job.upload.is_some();
        let buffer = job.buffer.clone();
        let piece =
            self.pieces.insert(Piece { job: index, range: start..start + len, host, chunk, holds: 1 });
        let outcome = buffer.shares().try_for_each(|share| self.board(contexts, piece, share));
        if ends_batch {
            self.launch(contexts);
        }
        self.release_piece(contexts, piece, outcome);
        true
    }

    /// Adds one context's share of a piece to the batch, after launching one that it cannot join.
    fn board(
        &mut self,
        contexts: &mut Contexts,
        index: usize,
        (key, windows): (ContextKey, &[Range<u64>]),
    ) -> Result<()> {
        let piece = &self.pieces[index];
        let job = &self.jobs[piece.job];
        let (direction, is_whole) = (job.direction, matches!(job.buffer.home, Home::One(_)));
        let movement = movement(contexts, key, job, piece)?;
        let is_its = |last: &&Flight| (last.context, last.direction) == (key, direction);
        let has_room = self.boarding > 0 && self.batch.has_room_for(&movement);
        let shared = self.flights.last().filter(|last| has_room && is_its(last)).map(|last| last.event);
        let event = match shared {
            Some(event) => event,
            None => {
                self.launch(contexts);
                find(&mut contexts.states, key)?.idle_events.pop().expect("a prepared job has an event")
            }
        };
        if is_whole {
            self.batch.add(movement);
        } else {
            windows.iter().for_each(|window| self.batch.add_part(movement, window.clone()));
        }
        let (leads, needs_kernel) = (shared.is_none(), !(is_whole && movement.is_one_run()));
        self.flights.push(Flight {
            context: key,
            direction,
            event,
            leads,
            needs_kernel,
            piece: index,
            outcome: None,
        });
        self.pieces[index].holds += 1;
        self.boarding += 1;
        Ok(())
    }

    /// Hands the batch to its stream. A flight that is given an outcome here is not running.
    fn launch(&mut self, contexts: &mut Contexts) {
        let flown = self.flights.len() - std::mem::take(&mut self.boarding);
        let Some(&Flight { context, direction, event, .. }) = self.flights.get(flown) else { return };
        let driver = &*contexts.driver;
        let outcome = find(&mut contexts.states, context).and_then(|state| {
            let stream = state.streams[direction as usize];
            within(driver, state.context, || {
                // SAFETY: the classifier found each byte in these windows to be this context's. Both sides are the
                // jobs' until the event, and a job holds its layout, which keeps its table.
                let queued = unsafe { self.batch.queue(driver, &state.kernels, direction, stream) };
                let recorded = queued.and_then(|launched| driver.record(event, stream).map(|()| launched));
                recorded.inspect_err(|_| driver.drain(stream))
            })
        });
        self.batch.clear();
        for flight in &mut self.flights[flown..] {
            match &outcome {
                Err(error) => flight.outcome = Some(Err(error.clone())),
                Ok(Err(refusal)) if flight.needs_kernel => {
                    self.jobs[self.pieces[flight.piece].job].outcome = Err(refusal.clone());
                }
                Ok(_) => {}
            }
        }
    }

    /// Asks the driver which flights have ended. A stream's end in order, so each costs one query in vain.
    fn watch(&mut self, contexts: &mut Contexts) {
        let driver = &*contexts.driver;
        for state in contexts.states.iter().filter(|state| state.idle_events.len() < EVENTS) {
            let is_its = |flight: &&mut Flight| flight.context == state.key && flight.outcome.is_none();
            let entered = within(driver, state.context, || {
                let mut passed = [Ok(true), Ok(true)];
                for flight in self.flights.iter_mut().filter(is_its) {
                    let way = flight.direction as usize;
                    if flight.leads && passed[way] != Ok(false) {
                        passed[way] =
                            driver.has_passed(flight.event).inspect_err(|_| driver.drain(state.streams[way]));
                    }
                    flight.outcome = (passed[way] != Ok(false)).then(|| passed[way].clone().map(drop));
                }
                Ok(())
            });
            if entered.is_err() {
                self.flights
                    .iter_mut()
                    .filter(is_its)
                    .for_each(|flight| flight.outcome = Some(entered.clone()));
            }
        }
    }

    /// Retires the flights that have ended, or whose context has.
    fn land(&mut self, contexts: &mut Contexts) {
        let mut flights = std::mem::take(&mut self.flights);
        flights.retain_mut(|flight| {
            let outcome = match (find(&mut contexts.states, flight.context), flight.outcome.take()) {
                (Ok(_), None) => return true,
                (Ok(state), Some(outcome)) => {
                    state.idle_events.extend(flight.leads.then_some(flight.event));
                    outcome
                }
                (Err(error), _) => Err(error),
            };
            self.release_piece(contexts, flight.piece, outcome);
            false
        });
        self.flights = flights;
    }

    fn release_piece(&mut self, contexts: &mut Contexts, index: usize, outcome: Result<()>) {
        let piece = &mut self.pieces[index];
        let job = &mut self.jobs[piece.job];
        if job.outcome.is_ok() {
            job.outcome = outcome;
        }
        piece.holds -= 1;
        if piece.holds > 0 {
            return;
        }
        let Piece { job: job_index, range, host, chunk, .. } = self.pieces.remove(index);
        if let Some(chunk) = chunk {
            if job.outcome.is_ok() {
                // SAFETY: no device uses the chunk any more, and the caller of `start` vouches for the rest.
                unsafe {
                    if job.direction == Direction::ToHost {
                        job.direction.copy_on_host(chunk, host, range.end - range.start);
                    }
                    job.buffer.copy_host_blocks(job.direction, range, host);
                }
            }
            contexts.pinned.give(chunk);
        }
        self.release_job(contexts, job_index);
    }

    fn release_job(&mut self, contexts: &mut Contexts, index: usize) {
        let job = &mut self.jobs[index];
        job.holds -= 1;
        if job.holds > 0 {
            return;
        }
        let state = match job.buffer.home {
            Home::One(key) => find(&mut contexts.states, key).ok(),
            Home::Spread(_) => None,
        };
        if let Some((layout, _)) = job.upload.take() {
            let Job { outcome, .. } = self.jobs.remove(index);
            self.uploads -= 1;
            state.into_iter().for_each(|state| state.tables.uploaded(&layout, outcome.clone()));
        } else if let (Far::Loan(loan), Some(state)) = (&job.far, state) {
            state.imports.release(loan);
        }
    }
}

/// What one context must move for a piece of a prepared job.
fn movement(contexts: &mut Contexts, key: ContextKey, job: &Job, piece: &Piece) -> Result<Movement> {
    let (far, far_shape) = match &job.far {
        Far::Host => (device_address(contexts, key, piece.chunk.unwrap_or(piece.host))?, Shape::default()),
        Far::Block => (piece.host, Shape::default()),
        Far::Loan(loan) => (piece.host, loan.shape),
    };
    let (bytes, state) = (&job.buffer.bytes, find(&mut contexts.states, key)?);
    let table = kernels::needs_table(bytes).map(|layout| match state.tables.status(layout) {
        Status::Ready(table) => table,
        _ => unreachable!("a prepared job has its table"),
    });
    let (offset, len) = (piece.range.start, piece.range.end - piece.range.start);
    Ok(Movement { first: bytes.first, shape: Shape::of(bytes, table), offset, len, far, far_shape })
}

/// The address of `host`, which is in a pinned area, for a context.
fn device_address(contexts: &mut Contexts, key: ContextKey, host: u64) -> Result<u64> {
    let (driver, context) = (&*contexts.driver, find(&mut contexts.states, key)?.context);
    let pinned = &mut contexts.pinned;
    pinned
        .known_address(key, host)
        .map_or_else(|| within(driver, context, || pinned.device_address(driver, key, host)), Ok)
}
