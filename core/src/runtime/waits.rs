//! Polling, spinning and sleeping: how a thread makes progress until something has happened.

use std::time::Duration;

use canele_base::Counter;
use canele_trace::Activity;
use canele_transports::simgrid;

use super::Runtime;
use crate::engine::Engine;
use crate::lock::Guard;
use crate::message::{Request, Status};
use crate::waiting::Patience;

impl Runtime {
    /// Takes an operation between this process and itself as far as it can go. Programs count on one that is
    /// matched or cancelled being over at once, since it needs no other process.
    pub fn hasten(&self, engine: &mut Engine, request: Request) {
        while engine.is_pending_within(request) && self.progress(engine) {}
    }

    /// Makes progress once, then lets `look` at the engine. If that finds nothing and nothing happened,
    /// a rank that has no core of its own yields.
    #[inline]
    pub fn poll<T>(&self, look: impl FnOnce(&mut Engine) -> Option<T>) -> Option<T> {
        let mut engine = self.lock();
        let mut worked = self.progress(&mut engine);
        if self.tasks.are_due() {
            drop(engine);
            worked |= self.run_tasks();
            engine = self.lock();
        }
        let found = look(&mut engine);
        engine.flush_links();
        drop(engine);
        if self.is_crowded() && !worked && found.is_none() {
            self.give_way();
        }
        found
    }

    /// Makes progress until `look` finds something. It is called under the lock, first before any progress.
    #[inline(always)]
    pub fn wait_until<T>(&self, look: impl FnMut(&mut Engine) -> Option<T>) -> T {
        self.wait_with(Patience::new(self.is_crowded()), Duration::MAX, look)
    }

    /// The same, for a thread whose sleeps must be no longer than `longest`.
    #[inline(always)]
    pub(crate) fn wait_with<T>(
        &self,
        patience: Patience,
        longest: Duration,
        look: impl FnMut(&mut Engine) -> Option<T>,
    ) -> T {
        self.wait_heeding(patience, longest, look, || false)
    }

    /// Makes progress until what other processes store in shared memory `has_come`. They must then
    /// [rouse](Engine::rouse) this one. Device work [lingers](Engine::linger), as in any collective.
    ///
    /// Stores overtake messages, yet programs count on one test finding what was sent before a barrier. So this goes on
    /// until nothing more arrives, or it is plainly a flood.
    #[inline(always)]
    pub(crate) fn wait_for_stores(&self, has_come: impl Fn() -> bool + Copy) {
        const MOST_FURTHER_ROUNDS: u32 = 64;
        if !has_come() {
            let look = |engine: &mut Engine| has_come().then_some(()).or_else(|| engine.linger());
            self.wait_heeding(Patience::new(self.is_crowded()), Duration::MAX, look, has_come);
        }
        for _ in 0..MOST_FURTHER_ROUNDS {
            let mut engine = self.lock();
            engine.linger::<()>();
            let worked = self.progress(&mut engine);
            engine.flush_links();
            drop(engine);
            if !((self.tasks.are_due() && self.run_tasks()) || worked) {
                break;
            }
        }
    }

    #[inline(always)]
    fn wait_heeding<T>(
        &self,
        mut patience: Patience,
        longest: Duration,
        mut look: impl FnMut(&mut Engine) -> Option<T>,
        has_news: impl Fn() -> bool,
    ) -> T {
        let mut sleep = None;
        loop {
            let mut engine = self.lock();
            if let Some(found) = look(&mut engine) {
                engine.flush_links();
                return found;
            }
            let worked = match sleep.take() {
                None => self.progress(&mut engine),
                Some(limit) => {
                    if self.sleep(engine, longest.min(limit), &has_news) {
                        patience.renew();
                    }
                    continue;
                }
            };
            drop(engine);
            if (self.tasks.are_due() && self.run_tasks()) || worked {
                patience.renew();
            } else {
                sleep = patience.pause();
            }
        }
    }

    /// Sleeps, unless a last try makes progress, which it tells. The caller has looked under this guard, so
    /// whatever another thread does for it later follows the arming.
    #[cold]
    fn sleep(&self, mut engine: Guard<'_, Engine>, limit: Duration, has_news: &dyn Fn() -> bool) -> bool {
        let alarm = engine.arm();
        let worked = self.progress(&mut engine) || has_news();
        let is_idle = !worked && !self.tasks.are_due();
        if is_idle && simgrid::is_on() {
            self.await_simulated_news(engine);
        } else if let Some(alarm) = alarm.filter(|_| is_idle) {
            engine.count(Counter::Sleeps);
            let since = engine.trace_time();
            drop(engine);
            alarm.sleep(limit);
            since.inspect(|_| self.lock().trace_state(Activity::Asleep, since));
        }
        worked
    }

    /// Waits for an operation, and takes its status.
    #[inline(always)]
    pub fn wait(&self, request: Request) -> Status {
        self.wait_until(
            #[inline(always)]
            |engine| engine.take(request),
        )
    }
}
