//! A collective access, in two phases where the processes' runs are short and interleave.
//!
//! The span of all accesses is cut into a domain for each aggregator, and a domain into windows. Every process, as
//! a client, sends an aggregator a parcel for each window in which it has bytes, and then says that it has no more.
//! The aggregator serves the lowest window that any client names. So there are no rounds to keep in step, and an
//! empty window costs nothing.
//!
//! A process that fails goes on with the exchange, with nothing in it, and all hear of the error at the end.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::ops::Range;
use std::pin::Pin;
use std::sync::atomic::Ordering;
use std::task::Poll;

use canele::ErrorKind;
use canele::raw::{Envelope, Mode, Request, Runtime, zeroed};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::agreement::Agreement;
use super::hints::Choice;
use super::transfer::Transfer;
use super::views::Stretch;
use super::window::{Pattern, Window};
use super::{Direction, File, Rules, independent};
use crate::datatypes::stream::Stream;
use crate::{Error, Mpi, Result};

/// Runs of this length go as fast to the file as to an aggregator.
const LONG_RUN: usize = 256 << 10;
/// Unless a hint says otherwise, domains begin at multiples of this, so that no two share a block or a stripe.
const STRIPE: u64 = 1 << 20;

/// A process's turn in a collective access. It is taken in call order.
pub(super) struct Turn {
    pub agreement: Agreement,
    number: u64,
}

/// What the others need to know of a process's access.
#[derive(Serialize, Deserialize)]
struct Claim {
    is_write: bool,
    span: Range<u64>,
    ascends: bool,
    is_sparse: bool,
}

impl Claim {
    fn of(Transfer { stretch, direction, .. }: &Transfer) -> Self {
        let span = stretch.span();
        let is_sparse = span.end - span.start > stretch.len as u64 && stretch.mean_run() < LONG_RUN;
        Self { is_write: *direction == Direction::Write, span, ascends: stretch.ascends(), is_sparse }
    }
}

/// Whether two phases are possible, and either asked for or worth their cost.
fn is_wanted(claims: &[Claim], choice: Choice) -> bool {
    let mut spans: Vec<_> = claims.iter().map(|claim| &claim.span).filter(|span| !span.is_empty()).collect();
    spans.sort_unstable_by_key(|span| span.start);
    let interleave = !spans.is_sorted_by(|a, b| a.end <= b.start);
    claims.iter().all(|claim| claim.ascends && claim.is_write == claims[0].is_write)
        && match choice {
            Choice::Automatic => interleave && claims.iter().any(|claim| claim.is_sparse),
            Choice::Enable => !spans.is_empty(),
            Choice::Disable => false,
        }
}

impl Turn {
    pub fn take(mpi: &Mpi, file: &File) -> Self {
        Self { agreement: file.agreement(mpi), number: file.collectives.fetch_add(1, Ordering::Relaxed) }
    }

    /// Takes part for a process whose arguments were refused.
    pub async fn withdraw(mut self, error: Error) {
        let _ = self.agreement.share::<Claim>(Err(error)).await;
    }

    /// Moves this process's bytes, and tells how many there were before the end of the file. The error of an
    /// exchange that failed everywhere comes first; the one within is this process's alone.
    pub async fn run(&mut self, transfer: &mut Transfer) -> Result<Result<usize>> {
        let claims = self.agreement.share(Ok(Claim::of(transfer))).await?;
        if transfer.rules.is_atomic || !is_wanted(&claims, transfer.rules.way(transfer.direction).two_phase) {
            return Ok(independent::run(transfer).await);
        }
        let Transfer { mpi, file, rules, direction, stretch, stream, .. } = transfer;
        let exchange = Exchange {
            runtime: &mpi.runtime,
            file,
            rules,
            direction: *direction,
            stretch,
            stream: Mutex::new(stream),
            tag: 2 * self.number,
            outcome: Mutex::new(Ok(stretch.len)),
        };
        let overlap = |a: &Range<u64>, b: &Range<u64>| a.start.max(b.start) < a.end.min(b.end);
        let mut roles = Vec::<Role<'_>>::new();
        for (aggregator, domain) in domains(&claims, rules, &file.seats) {
            if overlap(&claims[self.agreement.rank].span, &domain) {
                roles.push(Box::pin(exchange.visit(aggregator, domain.clone())));
            }
            if aggregator == self.agreement.rank {
                let clients = (0..claims.len()).filter(|&rank| overlap(&claims[rank].span, &domain));
                roles.push(Box::pin(exchange.serve(clients.collect())));
            }
        }
        all(roles).await?;
        Ok(exchange.outcome.into_inner())
    }
}

/// Each aggregator that has any, with its domain.
fn domains(
    claims: &[Claim],
    rules: &Rules,
    seats: &[usize],
) -> impl Iterator<Item = (usize, Range<u64>)> + use<> {
    let spans = claims.iter().map(|claim| &claim.span).filter(|span| !span.is_empty());
    let (start, end) =
        spans.fold((u64::MAX, 0), |(start, end), span| (start.min(span.start), end.max(span.end)));
    let aggregators = rules.hints.aggregators(seats);
    let stripe = rules.hints.stripe.unwrap_or(STRIPE.min(rules.hints.window as u64));
    let start = start - start % stripe;
    let len = (end - start).div_ceil(aggregators.len() as u64).next_multiple_of(stripe);
    aggregators.into_iter().zip((start..end).step_by(len as usize).map(move |start| start..start + len))
}

type Role<'a> = Pin<Box<dyn Future<Output = Result<()>> + Send + 'a>>;

/// Runs the roles side by side, until all have ended or one has failed.
async fn all(mut roles: Vec<Role<'_>>) -> Result<()> {
    poll_fn(|context| {
        let mut result = Ok(());
        roles.retain_mut(|role| {
            role.as_mut().poll(context).map(|ended| result = result.clone().and(ended)).is_pending()
        });
        if roles.is_empty() || result.is_err() { Poll::Ready(result) } else { Poll::Pending }
    })
    .await
}

/// Announces a parcel: a pattern, and for a write its bytes. A length of 0 says that there are no more.
#[derive(Clone, Copy, Default)]
struct Header {
    window: u64,
    len: u64,
}

impl Header {
    const SIZE: usize = 16;

    fn encode(self) -> Vec<u8> {
        [self.window, self.len].map(u64::to_le_bytes).concat()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let &[window, len] = bytes.as_chunks().0 else { return None };
        Some(Self { window: u64::from_le_bytes(window), len: u64::from_le_bytes(len) })
            .filter(|header| header.len > 0)
    }
}

/// What the roles of one process share.
struct Exchange<'a> {
    runtime: &'static Runtime,
    file: &'a File,
    rules: &'a Rules,
    direction: Direction,
    stretch: &'a Stretch,
    stream: Mutex<&'a mut Stream>,
    /// Of the messages to aggregators. Those from them have the next.
    tag: u64,
    /// The first error, or else how many of this process's bytes may lie before the end of the file.
    outcome: Mutex<Result<usize>>,
}

impl Exchange<'_> {
    fn envelope(&self, rank: usize, is_reply: bool) -> Envelope {
        let team = &self.file.team;
        Envelope { space: team.space(), peer: team.rank(rank as u32), tag: self.tag + u64::from(is_reply) }
    }

    fn send(&self, bytes: Vec<u8>, to: Envelope) -> Result<Request> {
        Ok(self.runtime.lock().start_owned_send(bytes, to, Mode::Standard)?)
    }

    async fn sent(&self, send: Request) -> Result<()> {
        Ok(self.runtime.ended(send).await.into_result().map(drop)?)
    }

    fn receive(&self, len: usize, from: Envelope) -> Result<Request> {
        let room = self.or_nothing(zeroed(len).map_err(Error::from));
        Ok(self.runtime.lock().start_owned_receive(room, from.into())?)
    }

    async fn received(&self, receive: Request) -> Result<Vec<u8>> {
        let (status, bytes) = self.runtime.received(receive).await;
        match status.error {
            // Only a receive whose room was refused is too short, and that has been noted.
            Some(error) if error.kind() != ErrorKind::Truncated => Err(error.into()),
            _ => Ok(bytes),
        }
    }

    /// Goes on without bytes that cannot be had, since the other processes would otherwise wait for ever.
    fn or_nothing(&self, bytes: Result<Vec<u8>>) -> Vec<u8> {
        bytes.map_err(|error| self.note(Err(error))).unwrap_or_default()
    }

    /// Keeps an error for the end, and tells whether there has been none.
    fn note(&self, result: Result<()>) -> bool {
        let mut outcome = self.outcome.lock();
        if let (Ok(_), Err(error)) = (&*outcome, result) {
            *outcome = Err(error);
        }
        outcome.is_ok()
    }

    /// Is an aggregator's client.
    async fn visit(&self, aggregator: usize, domain: Range<u64>) -> Result<()> {
        let (runtime, stretch, size) = (self.runtime, self.stretch, self.rules.hints.window as u64);
        let (to, from) = (self.envelope(aggregator, false), self.envelope(aggregator, true));
        let (mut done, end) = (stretch.before(domain.start), stretch.before(domain.end));
        while done < end {
            let offset = stretch.offset(done);
            let window = offset - (offset - domain.start) % size;
            let bytes = done..stretch.before(window + size).min(end);
            let mut pattern = Pattern::default();
            stretch
                .list(bytes.clone(), usize::MAX, |run| pattern.push((run.offset - window) as usize, run.len));
            let mut parcel = postcard::to_allocvec(&pattern).expect("it is plain numbers");
            if self.direction == Direction::Write && !self.note(self.append(done, bytes.len(), &mut parcel)) {
                break;
            }
            let header = self.send(Header { window, len: parcel.len() as u64 }.encode(), to)?;
            self.sent(self.send(parcel, to)?).await?;
            self.sent(header).await?;
            if self.direction == Direction::Read {
                let reply = self.received(self.receive(bytes.len(), from)?).await?;
                let stored = self.stream.lock().write(runtime, done, &reply);
                if !self.note(stored) || reply.len() < bytes.len() {
                    self.outcome
                        .lock()
                        .iter_mut()
                        .for_each(|found| *found = (done + reply.len()).min(*found));
                    break;
                }
            }
            done = bytes.end;
        }
        self.sent(self.send(Header::default().encode(), to)?).await
    }

    /// Adds `len` of this process's bytes, from `offset` on, to a parcel.
    fn append(&self, offset: usize, len: usize, parcel: &mut Vec<u8>) -> Result<()> {
        let pattern = std::mem::replace(parcel, zeroed(parcel.len() + len)?);
        let (head, body) = parcel.split_at_mut(pattern.len());
        head.copy_from_slice(&pattern);
        self.stream.lock().read(self.runtime, offset, body)
    }

    /// Is an aggregator.
    async fn serve(&self, mut due: Vec<usize>) -> Result<()> {
        let (mut sieve, mut window) = (self.file.sieve(self.rules, self.direction, None), Window::default());
        let mut waiting = Vec::new();
        loop {
            let headers = self.receive_all(due.iter().map(|&client| (client, Header::SIZE))).await?;
            waiting.extend(
                due.iter()
                    .zip(headers)
                    .filter_map(|(&client, bytes)| Some((client, Header::decode(&bytes)?))),
            );
            let Some(offset) = waiting.iter().map(|(_, header)| header.window).min() else { return Ok(()) };
            let served: Vec<_> = waiting.extract_if(.., |(_, header)| header.window == offset).collect();
            let parcels = self
                .receive_all(served.iter().map(|&(client, header)| (client, header.len as usize)))
                .await?;
            let parts = parcels.iter().filter(|parcel| !parcel.is_empty());
            let parts = parts.map(|parcel| postcard::take_from_bytes(parcel).expect("a client wrote it"));
            let parts: Vec<(Pattern, &[u8])> = parts.collect();
            due = served.iter().map(|&(client, _)| client).collect();
            if self.direction == Direction::Read {
                let patterns: Vec<_> = parts.into_iter().map(|(pattern, _)| pattern).collect();
                let is_read = self.note(window.read(&mut sieve, offset, &patterns));
                let answer = |index| if is_read { window.pack(&patterns[index]) } else { Ok(Vec::new()) };
                self.reply(&due, |index| self.or_nothing(answer(index))).await?;
            } else if self.note(Ok(())) {
                self.note(window.write(&mut sieve, offset, &parts));
            }
        }
    }

    /// A message from each client, of at most the given length.
    async fn receive_all(&self, expected: impl Iterator<Item = (usize, usize)>) -> Result<Vec<Vec<u8>>> {
        let receives = expected.map(|(client, len)| self.receive(len, self.envelope(client, false)));
        let mut messages = Vec::new();
        for receive in receives.collect::<Result<Vec<_>>>()? {
            messages.push(self.received(receive).await?);
        }
        Ok(messages)
    }

    /// Answers each client. They may all want the same bytes, so only a window's worth is on its way at a time.
    async fn reply(&self, clients: &[usize], answer: impl Fn(usize) -> Vec<u8>) -> Result<()> {
        let (mut sends, mut bytes) = (VecDeque::new(), 0);
        for (index, &client) in clients.iter().enumerate() {
            let reply = answer(index);
            bytes += reply.len();
            sends.push_back((reply.len(), self.send(reply, self.envelope(client, true))?));
            while (bytes > self.rules.hints.window || index + 1 == clients.len())
                && let Some((len, send)) = sends.pop_front()
            {
                self.sent(send).await?;
                bytes -= len;
            }
        }
        Ok(())
    }
}
