//! Messages that go on while the program does something else.
//!
//! The scope, not the request, answers for a buffer. The program gets only a reference to the scope, so it
//! cannot leak that.

use std::cell::RefCell;
use std::fmt;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::Pin;

use bytemuck::Pod;
use canele_base::Result;
use slab::Slab;

use super::{Comm, Status, View, ViewMut};
use crate::mail::Ticket;
use crate::message::{self, Mode};

/// Starts messages on buffers that live for `'a`. See [`Comm::scope`].
pub struct Scope<'a> {
    pub(super) comm: &'a Comm<'a>,
    /// Those that nobody has waited for. Only a letter's ticket names anything.
    under_way: RefCell<Slab<(message::Request, Ticket)>>,
    /// Invariant, lest `'a` shrink to fit a buffer that dies before the scope.
    buffers: PhantomData<fn(&'a ()) -> &'a ()>,
}

/// A message that has started, and gives a `T` when it ends. It may be awaited. To drop it is to leave it to its [`Scope`].
pub struct Request<'scope, 'a, T> {
    scope: &'scope Scope<'a>,
    key: usize,
    outcome: fn(&Comm<'_>, message::Status) -> T,
}

impl Comm<'_> {
    /// Calls `body`, which may start any number of messages, and returns once they have all ended.
    ///
    /// If `body` fails or panics, those that have not met their other end are cancelled first.
    ///
    /// ```
    /// canele::run(|world| {
    ///     let (ours, mut theirs) = ([world.rank(); 1000], [0; 1000]);
    ///     let status = world.scope(|scope| {
    ///         scope.send(&ours, (world.rank() + 1) % world.size(), 0)?;
    ///         scope.receive(&mut theirs, None, 0)?.wait()
    ///     })?;
    ///     assert_eq!(theirs, [status.source; 1000]);
    ///     Ok::<(), canele::Error>(())
    /// })?;
    /// # Ok::<(), canele::Error>(())
    /// ```
    ///
    /// A buffer stays borrowed until the scope ends, whatever becomes of its request:
    ///
    /// ```compile_fail,E0597
    /// fn leak(world: &canele::Comm) -> canele::Result<()> {
    ///     world.scope(|scope| {
    ///         let mut buffer = vec![0_u8; 100];
    ///         std::mem::forget(scope.receive(&mut buffer, 0, 0)?);
    ///         Ok(())
    ///     })
    /// }
    /// ```
    ///
    /// # Errors
    /// That of `body`, or else that of a message which it did not wait for.
    pub fn scope<'a, R>(&'a self, body: impl FnOnce(&Scope<'a>) -> Result<R>) -> Result<R> {
        let scope = Scope { comm: self, under_way: RefCell::default(), buffers: PhantomData };
        let result = body(&scope)?;
        scope.wait_for_all().map(|()| result)
    }
}

impl<'a> Scope<'a> {
    /// Starts what [`Comm::send`] does.
    #[inline]
    pub fn send<T: Pod>(
        &self,
        data: impl Into<View<'a, T>>,
        to: usize,
        tag: u32,
    ) -> Result<Request<'_, 'a, ()>> {
        let (buffer, to) = (data.into().buffer(), self.comm.envelope(to, tag)?);
        let request = self.comm.runtime.lock().start_send(buffer, to, Mode::Overlapped)?;
        Ok(self.keep(request, Ticket::default(), |_, _| ()))
    }

    /// Starts what [`Comm::receive`] does.
    #[inline]
    pub fn receive<T: Pod>(
        &self,
        data: impl Into<ViewMut<'a, T>>,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Request<'_, 'a, Status>> {
        let (buffer, from) = (data.into().buffer(), self.comm.pattern(from.into(), tag.into())?);
        let request = self.comm.runtime.lock().start_receive(buffer, from)?;
        Ok(self.keep(request, Ticket::default(), |comm, status| comm.received(status)))
    }

    #[inline]
    pub(super) fn keep<T>(
        &self,
        request: message::Request,
        ticket: Ticket,
        outcome: fn(&Comm<'_>, message::Status) -> T,
    ) -> Request<'_, 'a, T> {
        Request { scope: self, key: self.under_way.borrow_mut().insert((request, ticket)), outcome }
    }

    fn cancel(&self, key: usize) {
        let ((request, ticket), mut engine) = (self.under_way.borrow()[key], self.comm.runtime.lock());
        engine.cancel(request);
        engine.cancel_letter(ticket);
        engine.press_letter(ticket);
    }

    fn wait_for_all(&self) -> Result<()> {
        let mut under_way = self.under_way.borrow_mut();
        let errors = under_way.drain().filter_map(|(request, _)| self.comm.runtime.wait(request).error);
        // Unlike `next`, this goes to the end.
        errors.reduce(|first, _| first).map_or(Ok(()), Err)
    }
}

impl Drop for Scope<'_> {
    /// Anything is left only if the body failed, whose error matters more than these.
    fn drop(&mut self) {
        self.under_way.borrow().iter().for_each(|(key, _)| self.cancel(key));
        let _ = self.wait_for_all();
    }
}

impl<T> Request<'_, '_, T> {
    /// Advances all messages a little, and tells whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        let (request, _) = self.scope.under_way.borrow()[self.key];
        self.scope.comm.runtime.poll(|engine| engine.is_done(request).then_some(())).is_some()
    }

    /// Waits for it to end. It fails as the blocking call would.
    #[inline]
    pub fn wait(self) -> Result<T> {
        Ok((self.outcome)(self.scope.comm, self.finish()?))
    }

    /// Takes it back, and gives `None`. If it has already met its other end or left, waits for it instead.
    /// A letter that is being sent counts as having left.
    pub fn cancel(self) -> Result<Option<T>> {
        self.scope.cancel(self.key);
        let status = self.finish()?;
        Ok((!status.cancelled).then(|| (self.outcome)(self.scope.comm, status)))
    }

    #[inline]
    fn finish(&self) -> Result<message::Status> {
        let (request, _) = self.scope.under_way.borrow_mut().remove(self.key);
        self.scope.comm.runtime.wait(request).into_result()
    }
}

/// It works with any executor, whose thread may sleep: the progress thread advances all messages meanwhile.
impl<'scope, T: 'scope> IntoFuture for Request<'scope, '_, T> {
    type Output = Result<T>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<T>> + 'scope>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            if !self.is_done() {
                let (runtime, (request, _)) =
                    (self.scope.comm.runtime, self.scope.under_way.borrow()[self.key]);
                runtime.start_progress_thread()?;
                let _demand = runtime.progress_thread.demand();
                poll_fn(|context| runtime.lock().poll_done(request, context.waker())).await;
            }
            self.wait()
        })
    }
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Scope").field("under_way", &self.under_way.borrow().len()).finish()
    }
}

impl<T> fmt::Debug for Request<'_, '_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Request").finish_non_exhaustive()
    }
}
