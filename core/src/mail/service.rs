//! Active messages: letters that are handed to a function, with no receive.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Data, Events, Listener, Target, Wanted, Watch};
use crate::message::{Envelope, Pattern, Status};
use crate::runtime::Runtime;

/// A letter whose body has yet to be given a place.
pub struct Call {
    /// Its session, sender and tag.
    pub from: Envelope,
    /// Its head.
    pub head: Vec<u8>,
    /// The length of its body.
    pub body: usize,
}

/// What a service does with a call.
pub struct Reception {
    /// Where the body goes. `None` drops it.
    pub body: Option<Data>,
    /// Runs once it is there.
    pub then: Box<dyn FnOnce(&Status) + Send>,
}

/// Serves until it is dropped.
pub struct Service {
    runtime: &'static Runtime,
    watch: Watch,
}

/// Holds what follows a call, from when its handler has said.
#[derive(Clone, Default)]
struct Sequel(Arc<Mutex<Option<Reception>>>);

impl Listener for Sequel {
    fn notify(&self, _: Events, status: &Status) {
        let Some(Reception { body, then }) = self.0.lock().take() else { return };
        then(&Status { error: body.and(status.error.clone()), ..status.clone() });
    }
}

impl Runtime {
    /// Has `handler` called for each letter that `pattern` takes and no receive has, one at a time and in order.
    pub fn serve_letters(
        &'static self,
        pattern: Pattern,
        handler: impl Fn(Call) -> Reception + Send + Sync + 'static,
    ) -> Service {
        let watch = self.lock().watch_mail(pattern, move |arrival| {
            let (sequel, wanted) = (Sequel::default(), Wanted::This(arrival));
            let taken = self.lock().receive_letter(wanted, None, (sequel.clone(), Events::FINALIZED));
            // These fail only if another receive has the letter, or the process has left its job.
            let Ok(ticket) = taken else { return };
            let Ok(head) = self.peek_letter(ticket, arrival.head) else { return };
            let reception = handler(Call { from: arrival.from, head, body: arrival.len - arrival.head });
            let body = reception.body.clone().unwrap_or(Data::EMPTY);
            *sequel.0.lock() = Some(reception);
            let _ = self.lock().give_target(ticket, Target { data: body, start: arrival.head });
        });
        Service { runtime: self, watch }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.runtime.unwatch_mail(self.watch);
    }
}
