//! A send and a receive in one call.

use canele::raw::collective::Team;
use canele::raw::{self, Buffer, Engine, Mode};

use super::peer::{Destination, Origin};
use super::request::{Extra, Request, State};
use super::watch::{self, Addressee};
use super::{finish_receive, finish_send, packed, start_receive, start_send, try_to_receive, withdraw};
use crate::{CommHandle, Data, Mpi, RequestHandle, Result, Status};

/// The other ends of an exchange, as the program names them.
#[derive(Clone, Copy)]
struct Ends {
    dest: i32,
    sendtag: i32,
    source: i32,
    recvtag: i32,
    comm: CommHandle,
}

/// An exchange that has started.
struct Exchange {
    ends: Ends,
    send: raw::Request,
    receive: Option<raw::Request>,
}

impl Ends {
    #[inline(always)]
    fn check(self, team: &Team) -> Result<(Destination, Origin)> {
        Ok((Destination::new(team, self.dest, self.sendtag)?, Origin::new(team, self.source, self.recvtag)?))
    }

    fn start(self, mpi: &Mpi, outgoing: Data, incoming: Data) -> Result<Exchange> {
        self.start_by(mpi, outgoing, incoming, |engine, _, incoming, from, _| {
            start_receive(engine, incoming, from)
        })
    }

    /// Starts the send, and has `receive` start the receive. That is told whether the send has ended.
    #[inline(always)]
    fn start_by(
        self,
        mpi: &Mpi,
        outgoing: Data,
        incoming: Data,
        receive: impl FnOnce(&mut Engine, bool, Buffer<'_>, Origin, &Team) -> Result<Option<raw::Request>>,
    ) -> Result<Exchange> {
        let (send, receive) = {
            let (mut engine, objects) = (mpi.runtime.lock(), mpi.objects());
            let team = &objects.comms.get(self.comm, "comm")?.team;
            let (to, from) = self.check(team)?;
            let (outgoing, incoming) = (outgoing.buffer(&objects.types)?, incoming.buffer(&objects.types)?);
            let send = start_send(&mut engine, team.mark(outgoing), to, Mode::Overlapped)?;
            (send, receive(&mut engine, send == raw::Request::DONE, team.mark(incoming), from, team))
        };
        Ok(Exchange { ends: self, send, receive: receive.map_err(|error| withdraw(mpi, Some(send), error))? })
    }

    /// [`start`](Self::start) and [`finish`](Exchange::finish). Once the send has ended, the receive is a blocking one.
    #[inline(always)]
    fn run(self, mpi: &Mpi, outgoing: Data, incoming: Data, mut status: Option<&mut Status>) -> Result<()> {
        let exchange =
            self.start_by(
                mpi,
                outgoing,
                incoming,
                |engine, has_sent, incoming, from, team| match has_sent {
                    true => try_to_receive(engine, incoming, from, self.source, team, &mut status),
                    false => start_receive(engine, incoming, from),
                },
            )?;
        match exchange {
            Exchange { send: raw::Request::DONE, receive: None, .. } => finish_send(mpi, raw::Request::DONE),
            _ => exchange.finish(mpi, status),
        }
    }

    /// What is sent is first packed in host memory.
    fn start_replacing(self, mpi: &Mpi, data: Data) -> Result<Exchange> {
        let ((to, from), data) =
            (mpi.read_team(self.comm, |team| self.check(team))?, data.check_on(mpi, self.comm)?);
        let residence = mpi.residence(data.buffer())?;
        let buffer = data.buffer().within(&residence);
        let copy = to.0.map(|_| packed(mpi, buffer)).transpose()?;
        let receive = start_receive(&mut mpi.runtime.lock(), buffer, from)?;
        let send = to.0.zip(copy).map_or(Ok(raw::Request::DONE), |(envelope, copy)| {
            mpi.runtime.lock().start_owned_send(copy, envelope, Mode::Standard)
        });
        Ok(Exchange { ends: self, send: send.map_err(|error| withdraw(mpi, receive, error))?, receive })
    }
}

impl Exchange {
    #[inline(always)]
    fn finish(self, mpi: &Mpi, status: Option<&mut Status>) -> Result<()> {
        let received = finish_receive(mpi, self.receive, self.ends.source, self.ends.comm, status);
        finish_send(mpi, self.send).and(received)
    }

    fn into_request(self, mpi: &Mpi) -> Result<RequestHandle> {
        let mut request = Request::new(self.ends.comm, self.ends.source, State::receiving(self.receive));
        if self.send != raw::Request::DONE {
            request = request.with(Extra::Send(self.send));
        }
        let handle = mpi.objects().requests.insert(request);
        handle.map_err(|error| withdraw(mpi, Some(self.send), withdraw(mpi, self.receive, error)))
    }
}

/// `MPI_Sendrecv`
#[expect(clippy::too_many_arguments, reason = "they are the standard's")]
pub fn sendrecv(
    mpi: &Mpi,
    outgoing: Data,
    dest: i32,
    sendtag: i32,
    incoming: Data,
    source: i32,
    recvtag: i32,
    comm: CommHandle,
    status: Option<&mut Status>,
) -> Result<()> {
    Ends { dest, sendtag, source, recvtag, comm }.run(mpi, outgoing, incoming, status)
}

/// `MPI_Isendrecv`
#[expect(clippy::too_many_arguments, reason = "they are the standard's")]
pub fn isendrecv(
    mpi: &Mpi,
    outgoing: Data,
    dest: i32,
    sendtag: i32,
    incoming: Data,
    source: i32,
    recvtag: i32,
    comm: CommHandle,
) -> Result<RequestHandle> {
    mpi.reserve_request()?;
    watch::around(mpi, outgoing, Addressee { dest, tag: sendtag, comm }, || {
        Ends { dest, sendtag, source, recvtag, comm }.start(mpi, outgoing, incoming)?.into_request(mpi)
    })
}

/// `MPI_Sendrecv_replace`
#[expect(clippy::too_many_arguments, reason = "they are the standard's")]
pub fn sendrecv_replace(
    mpi: &Mpi,
    data: Data,
    dest: i32,
    sendtag: i32,
    source: i32,
    recvtag: i32,
    comm: CommHandle,
    status: Option<&mut Status>,
) -> Result<()> {
    Ends { dest, sendtag, source, recvtag, comm }.start_replacing(mpi, data)?.finish(mpi, status)
}

/// `MPI_Isendrecv_replace`
pub fn isendrecv_replace(
    mpi: &Mpi,
    data: Data,
    dest: i32,
    sendtag: i32,
    source: i32,
    recvtag: i32,
    comm: CommHandle,
) -> Result<RequestHandle> {
    mpi.reserve_request()?;
    Ends { dest, sendtag, source, recvtag, comm }.start_replacing(mpi, data)?.into_request(mpi)
}
