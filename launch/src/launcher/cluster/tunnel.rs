//! The two ends of a stream that crosses a link.
//!
//! The intake sends no more than the outlet has room for. A slow reader therefore holds back the writer,
//! as a pipe would, and never the link's other traffic.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags};
use rustix::io::ioctl_fionbio;
use serde::{Deserialize, Serialize};

/// The most of a stream that is on its way at one time.
const WINDOW: usize = 1 << 18;

/// What one end says to the other.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Flow {
    Data(#[serde(with = "serde_bytes")] Vec<u8>),
    /// So many bytes have left the outlet.
    Room(usize),
    /// This end has closed.
    Closed,
}

#[derive(Debug, Default)]
pub(super) enum Tunnel {
    Intake {
        pipe: Arc<File>,
        room: usize,
    },
    Outlet {
        pipe: Arc<File>,
        queue: VecDeque<u8>,
        is_last: bool,
    },
    #[default]
    Closed,
}

impl Tunnel {
    /// The end that sends, and the pipe that feeds it.
    pub(super) fn intake() -> io::Result<(Self, PipeWriter)> {
        let (pipe, feed) = io::pipe()?;
        ioctl_fionbio(&pipe, true)?;
        Ok((Self::reading(Arc::new(OwnedFd::from(pipe).into())), feed))
    }

    /// The end that receives, and the pipe that it feeds.
    pub(super) fn outlet() -> io::Result<(Self, PipeReader)> {
        let (fed, pipe) = io::pipe()?;
        ioctl_fionbio(&pipe, true)?;
        Ok((Self::writing(Arc::new(OwnedFd::from(pipe).into())), fed))
    }

    /// The end that sends what `pipe`, which never blocks, has to read.
    pub(super) fn reading(pipe: Arc<File>) -> Self {
        Self::Intake { pipe, room: WINDOW }
    }

    /// The end that receives, and writes to `pipe`, which never blocks.
    pub(super) fn writing(pipe: Arc<File>) -> Self {
        Self::Outlet { pipe, queue: VecDeque::new(), is_last: false }
    }

    pub(super) fn is_closed(&self) -> bool {
        matches!(self, Self::Closed)
    }

    /// What it waits for, besides word from the other end.
    pub(super) fn watched(&self) -> Option<PollFd<'_>> {
        match self {
            Self::Intake { pipe, room } if *room > 0 => Some(PollFd::new(pipe, PollFlags::IN)),
            Self::Outlet { pipe, queue, .. } if !queue.is_empty() => Some(PollFd::new(pipe, PollFlags::OUT)),
            _ => None,
        }
    }

    pub(super) fn hear(&mut self, flow: Flow) {
        match (&mut *self, flow) {
            (Self::Intake { room, .. }, Flow::Room(more)) => *room = room.saturating_add(more),
            (Self::Outlet { queue, .. }, Flow::Data(bytes)) => queue.extend(bytes),
            (Self::Outlet { queue, is_last, .. }, Flow::Closed) if !queue.is_empty() => *is_last = true,
            (_, Flow::Closed) => *self = Self::Closed,
            _ => {}
        }
    }

    /// Moves what can move without waiting, and returns what to tell the other end.
    pub(super) fn advance(&mut self, buffer: &mut [u8]) -> Option<Flow> {
        let moved = match self {
            Self::Intake { pipe, room } if *room > 0 => {
                let most = buffer.len().min(*room);
                pipe.read(&mut buffer[..most]).map(|length| {
                    *room -= length;
                    (length > 0).then(|| Flow::Data(buffer[..length].into()))
                })
            }
            Self::Outlet { pipe, queue, is_last } if !queue.is_empty() => {
                pipe.write(queue.as_slices().0).map(|length| {
                    queue.drain(..length);
                    (!*is_last || !queue.is_empty()).then_some(Flow::Room(length))
                })
            }
            _ => return None,
        };
        match moved {
            Ok(Some(flow)) => Some(flow),
            Err(error) if error.kind() == ErrorKind::WouldBlock => None,
            Ok(None) | Err(_) => {
                *self = Self::Closed;
                Some(Flow::Closed)
            }
        }
    }
}
