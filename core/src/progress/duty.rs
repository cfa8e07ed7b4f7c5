//! The progress thread's work under `PIOM_ENABLE_PROGRESSION` or `PIOM_DEDICATED`: all that a waiting call would do.
//!
//! A peer wakes it as it would such a call. The program wakes it by any use of the engine, which may have left
//! something to do; so no path of a message knows of the thread.

use std::thread;
use std::time::{Duration, Instant};

use canele_base::Counter;
use canele_gpu::Presence;
use canele_transports::Alarm;

use super::rhythm::{Finding, Manner, Rest, Rhythm};
use crate::engine::Engine;
use crate::lock::Guard;
use crate::runtime::Runtime;

impl Runtime {
    /// Returns when something demands more, or the thread must end.
    pub(super) fn stand_on_duty(&self) {
        let (mut rhythm, mut rest, mut uses) = (Rhythm::new(Instant::now()), Rest::None, 0);
        loop {
            let mut engine = self.lock();
            let Some(manner) = self.progress_thread.manner_on_duty() else { return };
            let has_company = Guard::uses(&engine) != uses;
            uses = Guard::uses(&engine).wrapping_add(1);
            let bedtime = (rest == Rest::Drowse && !has_company).then(|| engine.arm());
            let finding = match self.advance(&mut engine) || self.tasks.are_due() {
                true => Finding::Work,
                false if has_company => Finding::Company,
                false => Finding::Nothing,
            };
            if let (Some(alarm), Finding::Nothing) = (bedtime, finding) {
                sleep(engine, alarm, &mut rhythm);
                rest = Rest::None;
                continue;
            }
            Guard::hand_over(engine);
            if self.tasks.are_due() {
                self.run_tasks();
            }
            rest = rhythm.after(finding, manner, Instant::now());
            match (rest, manner) {
                (Rest::None | Rest::Drowse, _) => {}
                (Rest::Moment, Manner::Guest) => std::hint::spin_loop(),
                (Rest::Moment, Manner::Owner) => thread::yield_now(),
                (Rest::StandBack(time), Manner::Guest) => self.progress_thread.await_news(time),
                (Rest::StandBack(time), Manner::Owner) => yield_for(time),
            }
        }
    }

    /// One round of progress. The thread is in a GPU's context only while an operation keeps that from being reset.
    fn advance(&self, engine: &mut Engine) -> bool {
        let mut presence = Presence::default();
        if engine.has_device_operations() {
            engine.gpu().relax_capture();
            engine.gpu().follow(&mut presence);
        }
        let worked = self.progress(engine);
        engine.flush_links();
        engine.gpu().withdraw(presence);
        if worked {
            engine.count(Counter::BackgroundRounds);
        }
        worked
    }
}

/// Sleeps until the program next uses the engine, or the alarm rings. Without one, it naps.
fn sleep(engine: Guard<'_, Engine>, alarm: Option<Alarm>, rhythm: &mut Rhythm) {
    let start = Instant::now();
    if let Some(alarm) = alarm {
        Guard::release_until_used(engine, alarm.ringer());
        alarm.sleep(rhythm.sleep());
        rhythm.slept(start.elapsed());
    } else {
        let sleeper = thread::current();
        Guard::release_until_used(engine, move || sleeper.unpark());
        thread::park_timeout(rhythm.nap(start));
    }
}

fn yield_for(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {
        thread::yield_now();
    }
}
