//! Communication in the order of a GPU stream.
//!
//! Each operation is a task. As with a [`Scope`](super::Scope), the scope answers for the buffers: it ends only when
//! all its tasks have.

use std::cell::RefCell;
use std::fmt;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use bytemuck::Pod;
use canele_base::{Error, Result};
use canele_gpu::Stream;

use super::{Comm, Op, View, ViewMut, argument};
use crate::buffer::Buffer;
use crate::collective::Collective;
use crate::message::Request;
use crate::turns::{Deferred, Meanwhile, Turns};

/// Queues communication in a GPU stream, on buffers that live for `'a`. See [`Comm::on_stream`].
///
/// Its methods return at once, and fail only if their arguments are bad or the driver refuses.
pub struct StreamScope<'a> {
    comm: &'a Comm<'a>,
    turns: Arc<Turns>,
    /// The tasks that no other awaits.
    tasks: RefCell<Vec<Request>>,
    fate: Arc<Fate>,
    /// Invariant, lest `'a` shrink to fit a buffer that dies before the scope.
    buffers: PhantomData<fn(&'a ()) -> &'a ()>,
}

#[derive(Default)]
struct Fate {
    first_error: OnceLock<Error>,
    is_abandoned: AtomicBool,
}

impl Fate {
    fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Ordering::Relaxed)
    }
}

impl Comm<'_> {
    /// Calls `body`, which queues kernels and communication in `stream` with no synchronisation between, and returns
    /// once the communication has all ended. A thread of Canelé's does it meanwhile.
    ///
    /// If `body` fails or panics, what has not started is dropped, and messages that have not met their other end are
    /// cancelled.
    ///
    /// ```no_run
    /// # use canele::{Comm, Stream, View, ViewMut};
    /// # fn launch_kernel() {}
    /// fn shift(world: &Comm, stream: Stream, ours: View<f64>, theirs: ViewMut<f64>) -> canele::Result<()> {
    ///     world.on_stream(stream, |queue| {
    ///         launch_kernel(); // It fills `ours`.
    ///         queue.send(ours, (world.rank() + 1) % world.size(), 0)?;
    ///         queue.receive(theirs, None, 0)?;
    ///         queue.wait()?;
    ///         launch_kernel(); // It reads `theirs`.
    ///         Ok(())
    ///     })
    /// }
    /// ```
    ///
    /// A buffer stays borrowed until the scope ends:
    ///
    /// ```compile_fail,E0597
    /// fn leak(world: &canele::Comm, stream: canele::Stream) -> canele::Result<()> {
    ///     world.on_stream(stream, |queue| {
    ///         let mut buffer = vec![0_u8; 100];
    ///         queue.receive(&mut buffer, 0, 0)
    ///     })
    /// }
    /// ```
    ///
    /// # Errors
    /// If the stream's driver is absent or refuses it; that of `body`; or else the first that a queued operation met.
    /// The stream goes on after such an operation.
    pub fn on_stream<'a, R>(
        &'a self,
        stream: Stream,
        body: impl FnOnce(&StreamScope<'a>) -> Result<R>,
    ) -> Result<R> {
        let (turns, fate) = (Turns::open(self.runtime, stream)?, Arc::default());
        let scope = StreamScope { comm: self, turns, tasks: RefCell::default(), fate, buffers: PhantomData };
        let result = body(&scope)?;
        scope.wait_for_all();
        scope.fate.first_error.get().cloned().map_or(Ok(result), Err)
    }
}

impl<'a> StreamScope<'a> {
    /// Starts what [`Comm::send`] does when the stream gets here. The stream goes on until a [`wait`](Self::wait).
    pub fn send<T: Pod>(&self, data: impl Into<View<'a, T>>, to: usize, tag: u32) -> Result<()> {
        self.start(Deferred::send(self.comm.runtime, data.into().buffer(), self.comm.envelope(to, tag)?)?)
    }

    /// Starts what [`Comm::receive`] does when the stream gets here. The stream goes on until a [`wait`](Self::wait).
    pub fn receive<T: Pod>(
        &self,
        data: impl Into<ViewMut<'a, T>>,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<()> {
        let from = self.comm.pattern(from.into(), tag.into())?;
        self.start(Deferred::receive(self.comm.runtime, data.into().buffer(), from)?)
    }

    /// Has the stream wait here for all the messages before.
    pub fn wait(&self) -> Result<()> {
        let (turn, runtime) = (self.turns.take(Meanwhile::Waits)?, self.comm.runtime);
        let tasks = self.tasks.take();
        self.spawn(async move {
            for task in tasks {
                runtime.ended(task).await;
            }
            turn.comes().await
        });
        Ok(())
    }

    /// Does [`Comm::allreduce`] when the stream gets here, while the stream waits. `op` must be a predefined one.
    pub fn allreduce<T: Pod>(
        &self,
        input: impl Into<View<'a, T>>,
        output: impl Into<ViewMut<'a, T>>,
        op: Op<'_, T>,
    ) -> Result<()> {
        self.reduce(Some(input.into().buffer()), output.into().buffer(), op)
    }

    /// An [`allreduce`](Self::allreduce) whose result replaces its input.
    pub fn allreduce_in_place<T: Pod>(&self, data: impl Into<ViewMut<'a, T>>, op: Op<'_, T>) -> Result<()> {
        self.reduce(None, data.into().buffer(), op)
    }

    fn start(&self, message: Deferred) -> Result<()> {
        let (turn, runtime, fate) = (self.turns.take(Meanwhile::Runs)?, self.comm.runtime, self.fate.clone());
        self.spawn(async move {
            turn.comes().await?;
            if fate.is_abandoned() {
                return Ok(());
            }
            let (request, _demand) = (message.start(runtime)?, turn.end());
            runtime.watch(move |engine| (engine.is_done(request) || fate.is_abandoned()).then_some(())).await;
            runtime.lock().cancel(request);
            runtime.ended(request).await.into_result().map(drop)
        });
        Ok(())
    }

    fn reduce<T: Pod>(&self, input: Option<Buffer<'a>>, output: Buffer<'a>, op: Op<'_, T>) -> Result<()> {
        let (runtime, team, fate) = (self.comm.runtime, self.comm.team.clone(), self.fate.clone());
        let operator = op.lasting().ok_or_else(|| {
            argument("a stream cannot run a closure, which must stay on its thread; use a predefined Op")
        })?;
        let first = operator();
        let collective = Collective::allreduce(&team, input, output, &first)?;
        let (turn, mut prepared) = self.turns.take_for(|| collective.prepare(runtime))?;
        self.spawn(async move {
            turn.comes().await?;
            if fate.is_abandoned() {
                return Ok(());
            }
            poll_fn(|context| prepared.poll(runtime, &team, Some(&operator()), context.waker())).await
        });
        Ok(())
    }

    fn spawn(&self, work: impl Future<Output = Result<()>> + Send + 'static) {
        let fate = self.fate.clone();
        let task = self.comm.runtime.spawn(async move {
            if let Err(error) = work.await {
                fate.first_error.get_or_init(|| error);
            }
        });
        self.tasks.borrow_mut().push(task);
    }

    fn wait_for_all(&self) {
        self.tasks.take().into_iter().for_each(|task| drop(self.comm.runtime.wait(task)));
    }
}

impl Drop for StreamScope<'_> {
    /// Anything is left only if the body failed.
    fn drop(&mut self) {
        self.fate.is_abandoned.store(true, Ordering::Relaxed);
        self.wait_for_all();
    }
}

impl fmt::Debug for StreamScope<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("StreamScope").finish_non_exhaustive()
    }
}
