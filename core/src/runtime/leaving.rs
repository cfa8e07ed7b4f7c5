//! Leaving the job in good order, with nothing still on its way.

use canele_base::{Rank, Result};

use super::Runtime;
use crate::buffer::Buffer;
use crate::message::{Envelope, Mode};

impl Runtime {
    /// Leaves the job, together with every other rank. Messages that have a receive are delivered first,
    /// even if both ends were forgotten. Operations that remain then fail, as do new ones. Before all that,
    /// every turn in a stream is awaited.
    pub fn finalize(&self) -> Result<()> {
        self.wait_until(|engine| (!engine.gpu().is_awaited()).then_some(()));
        self.end_progress_thread();
        self.lock().end_reports();
        // After the first round every message has been sent, so the second sees every match to its end.
        for _ in 0..2 {
            self.settle()?;
        }
        if self.end_trace()? {
            self.settle()?;
        }
        self.release_all();
        self.end_monitors();
        self.lock().close();
        self.tasks.abandon();
        self.job.as_ref().map_or(Ok(()), |job| job.lock().finalize())
    }

    /// Waits until all that any rank has sent has arrived.
    fn settle(&self) -> Result<()> {
        self.wait_until(|engine| engine.is_settled().then_some(()));
        self.await_arrivals(|peer| peer < self.size)?;
        self.barrier()
    }

    /// Waits until all that this rank has sent to the peers that are `meant` has arrived. An offer that nobody
    /// receives is taken back from each, whose answer comes once it has handled everything before.
    pub(super) fn await_arrivals(&self, meant: impl Fn(Rank) -> bool) -> Result<()> {
        let mut engine = self.lock();
        let mut offers = Vec::new();
        for peer in engine.connected_peers().into_iter().filter(|&peer| meant(peer)) {
            let to = Envelope { space: Envelope::RESERVED_SPACE, peer, tag: u64::MAX };
            let offer = engine.start_send(Buffer::EMPTY, to, Mode::Synchronous)?;
            engine.cancel(offer);
            offers.push(offer);
        }
        drop(engine);
        offers.into_iter().try_for_each(|offer| self.finish_send(offer))
    }

    /// By dissemination.
    fn barrier(&self) -> Result<()> {
        let at = |distance: u64| {
            let peer = ((u64::from(self.rank) + distance) % u64::from(self.size)) as Rank;
            Envelope { space: Envelope::RESERVED_SPACE, peer, tag: 0 }
        };
        let size = u64::from(self.size);
        for distance in (0..).map(|round| 1 << round).take_while(|&distance| distance < size) {
            let receive = self.lock().start_receive(Buffer::EMPTY, at(size - distance).into())?;
            self.send(Buffer::EMPTY, at(distance), Mode::Standard)?;
            self.wait(receive).into_result()?;
        }
        Ok(())
    }
}
