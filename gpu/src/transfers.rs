//! Queues transfers, feeds them to the devices, and notices when they end.
//!
//! A *job* is a transfer. It goes in *pieces*: one if its packed side is pinned or on the device, else one for each chunk of
//! the pool that it passes through. A piece has a *flight*, ended by an event, in each context that holds
//! a part of its buffer.
//!
//! Jobs that lack a chunk, an event or their table take turns in one queue. Whatever its head waits for is
//! already on a device, so any poll moves it on. A layout's table is uploaded by a job of its own.
//!
//! Invariant: no chunk is reused and no job ends while a device may still touch its memory.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::task::Poll;

use canele_base::{Backing, Error, ErrorKind, MemoryKind, Region, Result};
use canele_datatype::Layout;
use slab::Slab;

use crate::buffer::{Bytes, DeviceBuffer, Home};
use crate::contexts::{ContextKey, Contexts, EVENTS, find};
use crate::driver::{Event, within};
use crate::kernels::{self, Movement};
use crate::pinned::CHUNK;
use crate::tables::Status;

/// Which way bytes go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the buffer, packed, to the host or a block.
    ToHost,
    /// From the host or a block, unpacked, to the buffer.
    FromHost,
}

impl Direction {
    /// The destination and the source, of an address on the buffer's side and one on the host's.
    fn ends(self, buffer: u64, host: u64) -> (u64, u64) {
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

#[derive(Default)]
pub(crate) struct Transfers {
    jobs: Slab<Job>,
    /// The jobs with bytes that are in no piece yet.
    queue: VecDeque<usize>,
    pieces: Slab<Piece>,
    /// Oldest first.
    flights: Vec<Flight>,
    serial: u32,
}

struct Job {
    serial: u32,
    direction: Direction,
    buffer: DeviceBuffer,
    /// The packed bytes that are in no piece yet, and where the first of them is on the host.
    rest: Range<u64>,
    host: u64,
    /// Whether `host` is in fact a block of the buffer's device.
    stays_on_device: bool,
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
    piece: usize,
    outcome: Option<Result<()>>,
}

impl Transfers {
    /// # Safety
    /// As for [`Gpu::start`](crate::Gpu::start), and the range must be within the buffer.
    pub unsafe fn start(
        &mut self,
        contexts: &mut Contexts,
        direction: Direction,
        buffer: &DeviceBuffer,
        offset: u64,
        packed: Region,
    ) -> Ticket {
        let job =
            self.add(direction, buffer.clone(), offset..offset + packed.len as u64, packed.address as u64);
        self.jobs[job].stays_on_device = matches!(packed.backing, Backing::Device { .. });
        let ticket = Ticket { job: job as u32, serial: self.serial };
        self.queue.push_back(job);
        self.feed(contexts);
        ticket
    }

    pub fn poll(&mut self, contexts: &mut Contexts, ticket: Ticket) -> Poll<Result<()>> {
        let index = ticket.job as usize;
        let Some(job) = self.jobs.get(index).filter(|job| job.serial == ticket.serial) else {
            return Poll::Ready(Err(Error::new(ErrorKind::Argument, "that GPU transfer has already ended")));
        };
        if job.holds > 0 {
            self.watch(contexts);
            self.land(contexts);
            self.feed(contexts);
        }
        if self.jobs[index].holds > 0 { Poll::Pending } else { Poll::Ready(self.jobs.remove(index).outcome) }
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
            stays_on_device: false,
            holds: 1,
            outcome: Ok(()),
            upload: None,
        })
    }

    /// Gives each queued job in turn a piece, until one has to wait.
    fn feed(&mut self, contexts: &mut Contexts) {
        while let Some(&index) = self.queue.front() {
            let job = &self.jobs[index];
            if !job.rest.is_empty() && job.outcome.is_ok() {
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
        Ok(())
    }

    /// Launches the next piece of a prepared job, unless that needs a chunk and none is free.
    fn issue(&mut self, contexts: &mut Contexts, index: usize) -> bool {
        let job = &mut self.jobs[index];
        let (direction, host, start) = (job.direction, job.host, job.rest.start);
        let host_range = host..host + (job.rest.end - start);
        // Only a piece with one flight can fall back to the pool after a refusal.
        let direct = matches!(job.buffer.home, Home::One(_)) && contexts.pinned.holds(&host_range);
        let (chunk, len) = if direct || job.stays_on_device {
            (None, job.rest.end - start)
        } else {
            let Some(chunk) = contexts.pinned.take_chunk() else { return false };
            let len = CHUNK.min(job.rest.end - start);
            if direction == Direction::FromHost {
                // SAFETY: the chunk is ours, and the caller of `start` vouches for the host's bytes.
                unsafe { direction.copy_on_host(chunk, host, len) };
            }
            (Some(chunk), len)
        };

        let entry = self.pieces.vacant_entry();
        let (piece, range, flown) = (entry.key(), start..start + len, self.flights.len());
        let outcome = job.buffer.shares().try_for_each(|share| {
            let event = launch(contexts, job, share, &range, chunk.unwrap_or(host))?;
            self.flights.push(Flight { context: share.0, direction, event, piece, outcome: None });
            Ok(())
        });
        if direct && outcome.is_err() && !contexts.pinned.holds(&host_range) {
            return self.issue(contexts, index);
        }
        entry.insert(Piece { job: index, range, host, chunk, holds: 1 + self.flights.len() - flown });
        (job.rest.start, job.host, job.holds) = (start + len, host + len, job.holds + 1);
        self.release_piece(contexts, piece, outcome);
        true
    }

    /// Asks the driver which flights have ended. A stream's end in order, so each costs one query in vain.
    fn watch(&mut self, contexts: &mut Contexts) {
        let driver = &*contexts.driver;
        for state in contexts.states.iter().filter(|state| state.idle_events.len() < EVENTS) {
            let is_its = |flight: &&mut Flight| flight.context == state.key;
            let entered = within(driver, state.context, || {
                let mut busy = [false; 2];
                for flight in self.flights.iter_mut().filter(is_its) {
                    let way = flight.direction as usize;
                    if !busy[way] {
                        let passed =
                            driver.has_passed(flight.event).inspect_err(|_| driver.drain(state.streams[way]));
                        busy[way] = passed == Ok(false);
                        flight.outcome = (!busy[way]).then(|| passed.map(drop));
                    }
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
                    state.idle_events.push(flight.event);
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
            contexts.pinned.give_chunk(chunk);
        }
        self.release_job(contexts, job_index);
    }

    fn release_job(&mut self, contexts: &mut Contexts, index: usize) {
        let job = &mut self.jobs[index];
        job.holds -= 1;
        if job.holds == 0
            && let Some((layout, _)) = job.upload.take()
            && let Job { buffer: DeviceBuffer { home: Home::One(key), .. }, outcome, .. } =
                self.jobs.remove(index)
            && let Ok(state) = find(&mut contexts.states, key)
        {
            state.tables.uploaded(&layout, outcome);
        }
    }
}

/// Queues one context's share of a piece of a prepared job, and returns the event that ends it.
/// After a failure, nothing of it is still running.
fn launch(
    contexts: &mut Contexts,
    &Job { direction, ref buffer, stays_on_device, .. }: &Job,
    (key, windows): (ContextKey, &[Range<u64>]),
    range: &Range<u64>,
    pinned: u64,
) -> Result<Event> {
    let (driver, state) = (&*contexts.driver, find(&mut contexts.states, key)?);
    let (bytes, offset, len) = (&buffer.bytes, range.start, range.end - range.start);
    let stream = state.streams[direction as usize];
    let event = *state.idle_events.last().expect("a prepared job has an event");
    let table = kernels::needs_table(bytes).map(|layout| match state.tables.status(layout) {
        Status::Ready(table) => table,
        _ => unreachable!("a prepared job has its table"),
    });
    within(driver, state.context, || {
        let packed = if stays_on_device { pinned } else { contexts.pinned.device_address(driver, pinned)? };
        let queued = if buffer.is_one_run() {
            let (to, from) = direction.ends(bytes.first + offset, pinned);
            // SAFETY: the range is in one allocation, and both sides are the job's until the event.
            unsafe { driver.copy(to, from, len, stream) }
        } else {
            let (kernels, movement) =
                (state.kernels.clone()?, Movement { direction, bytes, offset, len, packed });
            // SAFETY: the classifier found each byte in these windows to be this context's, both sides are
            // the job's until the event, and the job holds the layout, which keeps its table.
            windows
                .iter()
                .try_for_each(|window| unsafe { kernels.launch(driver, &movement, window, table, stream) })
        };
        queued.and_then(|()| driver.record(event, stream)).inspect_err(|_| driver.drain(stream))
    })?;
    state.idle_events.pop();
    Ok(event)
}
