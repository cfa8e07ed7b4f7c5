//! How the strategy `prio` orders long bodies: a sender lets only so many move at once, the most urgent first.
//!
//! A body that no receive wants must not keep a place, so a receiver first says that it is ready, and waits to be
//! admitted. That costs a round trip, which a sender with few offers out spares them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use canele_base::Settings;
use canele_base::settings::Strategy;
use foldhash::{HashMap, HashSet};

use super::letter::Marks;
use crate::engine::State;
use crate::engine::wire::Control;
use crate::message::Request;

/// The least is the most urgent, and then the oldest.
type Urgency = (Reverse<i32>, u64);

#[derive(Default)]
pub(super) struct Admission {
    /// The most that are spared, and the most that are admitted. Absent under any other strategy.
    limit: Option<usize>,
    spared: HashSet<Request>,
    admitted: HashSet<Request>,
    unanswered: HashMap<Request, Urgency>,
    /// Each with its peer's receive.
    ready: BTreeMap<Urgency, (Request, Request)>,
}

impl Admission {
    pub fn new(settings: &Settings, size: u32) -> Self {
        let limit = || settings.prio_max_pw.0.unwrap_or(size.ilog2().max(2)) as usize;
        Self { limit: (settings.strategy() == Strategy::Prio).then(limit), ..Self::default() }
    }

    pub fn heeds_priorities(&self) -> bool {
        self.limit.is_some()
    }

    /// Notes an offer, and gives its marks.
    pub fn offer(&mut self, send: Request, priority: i32, stamp: u64) -> Marks {
        let Some(limit) = self.limit else { return Marks::empty() };
        if self.spared.len() + self.admitted.len() < limit {
            self.spared.insert(send);
            return Marks::empty();
        }
        self.unanswered.insert(send, (Reverse(priority), stamp));
        Marks::DEFERRED
    }
}

impl State {
    pub(in crate::engine) fn hear_ready(&mut self, send: Request, receive: Request) {
        let urgency = self.mail.admission.unanswered.remove(&send).expect("its offer was deferred");
        self.mail.admission.ready.insert(urgency, (send, receive));
        self.admit();
    }

    /// Frees the place of a part that has ended, if it had one.
    pub(super) fn vacate(&mut self, part: Request) {
        let admission = &mut self.mail.admission;
        if admission.heeds_priorities() && !admission.spared.remove(&part) && admission.admitted.remove(&part)
        {
            self.admit();
        }
    }

    fn admit(&mut self) {
        while let admission = &mut self.mail.admission
            && Some(admission.admitted.len()) < admission.limit
            && let Some((_, (send, receive))) = admission.ready.pop_first()
        {
            admission.admitted.insert(send);
            self.tell(self.operations[send].peer(), Control::Admitted(receive));
        }
    }
}
