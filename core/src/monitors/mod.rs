//! The thread that reports on a process while it runs: what it waits for, its memory and its counters.
//!
//! It exists only if a setting asks for one of those, and makes no progress.

mod memory;
mod watchdog;

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use canele_base::{Result, Settings, report};
use canele_transports::Background;
pub(crate) use memory::usage;
use parking_lot::Mutex;
use watchdog::Watchdog;

use crate::runtime::Runtime;

/// To drop the sender ends the thread.
pub(crate) type MonitorThread = Mutex<Option<(Sender<()>, Background)>>;

/// Gives the lines to print, at some time since the start.
type Look = Box<dyn FnMut(Duration) -> Vec<String> + Send>;

struct Monitor {
    period: Duration,
    due: Duration,
    look: Look,
}

impl Runtime {
    /// Starts the monitors that `settings` ask for, unless that has been done.
    pub(crate) fn start_monitors(&'static self, settings: &Settings) -> Result<()> {
        let (mut thread, mut monitors) = (self.monitor_thread.lock(), Vec::new());
        if thread.is_some() {
            return Ok(());
        }
        let mut add = |period, due, look| monitors.push(Monitor { period, due, look });
        if settings.reports_stalls {
            let mut watchdog = Watchdog::new(settings.stall_limit.0);
            add(watchdog.period(), Duration::ZERO, Box::new(move |now| watchdog.look(&mut self.lock(), now)));
        }
        if settings.memory_monitor {
            let is_full = settings.memory_monitor_rusage;
            let look = move |now| vec![memory::line(self.rank(), now, self.lock().stray_bytes(), is_full)];
            add(settings.memory_monitor_period.0, Duration::ZERO, Box::new(look));
        }
        if settings.profile_monitor && settings.profile.is_some() {
            let period = settings.profile_monitor_period.0;
            add(period, period, Box::new(move |now| self.profile(now)));
        } else if settings.profile_monitor && self.rank() == 0 {
            report("the profile monitor has no counters to print; choose some, as with -DPUK_PROFILE='*'");
        }
        if !monitors.is_empty() {
            let (end, ended) = mpsc::channel();
            let rest = move |time| ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            *thread = Some((end, self.start_thread("monitor", move || serve(monitors, rest))?));
        }
        Ok(())
    }

    /// Nothing may be locked.
    pub(crate) fn end_monitors(&self) {
        drop(self.monitor_thread.lock().take());
    }

    fn profile(&self, now: Duration) -> Vec<String> {
        let (engine, rank, seconds) = (self.lock(), self.rank(), now.as_secs_f64());
        let (counters, patterns) = (engine.all_counters(), engine.settings().profile.as_deref());
        let chosen = counters.matching(patterns.unwrap_or_default());
        chosen
            .map(|(counter, value)| format!("rank {rank} at {seconds:.3} s: {} = {value}", counter.name()))
            .collect()
    }
}

/// Runs each monitor when it is due, for as long as each `rest` lasts its time.
fn serve(mut monitors: Vec<Monitor>, rest: impl Fn(Duration) -> bool) {
    let start = Instant::now();
    loop {
        let now = start.elapsed();
        for monitor in monitors.iter_mut().filter(|monitor| monitor.due <= now) {
            (monitor.look)(now).into_iter().for_each(report);
            monitor.due = now + monitor.period;
        }
        let next = monitors.iter().map(|monitor| monitor.due).min().expect("there are some");
        if !rest(next.saturating_sub(start.elapsed())) {
            return;
        }
    }
}
