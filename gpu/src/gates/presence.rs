//! Keeps the thread that serves the gates in the context of the one that was last used.

use super::Gate;
use crate::Gpu;
use crate::contexts::{ContextKey, find};
use crate::driver::Outside;

/// The context that a thread of Canelé's has entered to [follow](Gpu::follow) the gates, and what it had before.
#[derive(Default)]
pub struct Presence {
    key: Option<ContextKey>,
    outside: Option<Outside>,
}

impl Gpu {
    /// Makes the gate's context the one to [follow](Self::follow).
    pub fn attend(&mut self, gate: &Gate) {
        self.0.iter_mut().for_each(|on| on.contexts.attended = Some(gate.key));
    }

    /// Has this thread stay in the context that was last attended, until it [withdraws](Self::withdraw). With none
    /// current, a network's library that calls the GPU's runtime would make a context on the first device.
    pub fn follow(&mut self, presence: &mut Presence) {
        let attended = self.0.as_ref().and_then(|on| on.contexts.attended);
        if attended == presence.key {
            return;
        }
        self.withdraw(std::mem::take(presence));
        let (Some(on), Some(key)) = (&mut self.0, attended) else { return };
        let driver = &*on.contexts.driver;
        let state = find(&mut on.contexts.states, key).ok().filter(|state| state.is_alive(driver));
        *presence =
            Presence { key: attended, outside: state.and_then(|state| driver.enter(state.context).ok()) };
    }

    /// Leaves the context that this thread has followed.
    pub fn withdraw(&self, presence: Presence) {
        if let (Some(on), Some(outside)) = (&self.0, presence.outside) {
            on.contexts.driver.leave(outside);
        }
    }
}
