//! One end of the conversation between the head and a daemon. Nothing here waits.
//!
//! The daemon begins with a line of greeting, before which the head skips whatever a login script has
//! printed. Then each frame is a length and a value. An end with nothing to say sends a beat, so that
//! silence means a cut link or a dead node.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::marker::PhantomData;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::io::ioctl_fionbio;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::tunnel::{Flow, Tunnel};

const GREETING: &str = "canele-daemon-version=";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Far more than a barrier of the largest job carries. Text, read as a length, is longer still.
const LONGEST_FRAME: usize = 1 << 27;

/// How many beats must go missing before the other end gives up.
const BEATS: u32 = 10;

#[derive(Serialize, Deserialize)]
enum Frame<Message> {
    Beat,
    Message(Message),
    /// Word of the standard stream with this number.
    Flow(usize, Flow),
}

/// Why a link is of no more use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::launcher) enum Loss {
    Closed,
    Silent(Duration),
    Garbled,
    /// The daemon has this other version.
    Version(String),
}

/// The end that sends messages of type `Out` and receives those of type `In`.
pub(in crate::launcher) struct Link<Out, In> {
    reader: File,
    writer: File,
    inbox: Vec<u8>,
    outbox: VecDeque<u8>,
    is_greeted: bool,
    heard: Instant,
    spoke: Instant,
    loss: Option<Loss>,
    /// How long the other end may be silent.
    pub(super) patience: Option<Duration>,
    /// Standard input, output and error.
    pub(super) tunnels: [Tunnel; 3],
    messages: PhantomData<(Out, In)>,
}

impl<Out: Serialize, In: DeserializeOwned> Link<Out, In> {
    /// The head's end.
    pub(super) fn new(reader: OwnedFd, writer: OwnedFd, patience: Option<Duration>) -> io::Result<Self> {
        ioctl_fionbio(&reader, true)?;
        ioctl_fionbio(&writer, true)?;
        Ok(Self {
            reader: reader.into(),
            writer: writer.into(),
            inbox: Vec::new(),
            outbox: VecDeque::new(),
            is_greeted: false,
            heard: Instant::now(),
            spoke: Instant::now(),
            loss: None,
            patience,
            tunnels: Default::default(),
            messages: PhantomData,
        })
    }

    /// Makes it the daemon's end.
    pub(super) fn greeting(mut self) -> Self {
        self.outbox.extend(format!("{GREETING}{VERSION}\n").bytes());
        self.is_greeted = true;
        self
    }

    pub(super) fn is_greeted(&self) -> bool {
        self.is_greeted
    }

    pub(in crate::launcher) fn loss(&self) -> Option<&Loss> {
        self.loss.as_ref()
    }

    pub(in crate::launcher) fn send(&mut self, message: &Out) {
        if self.loss.is_none() {
            self.queue(&Frame::Message(message));
        }
    }

    /// What to poll before the next [`exchange`](Self::exchange).
    pub(in crate::launcher) fn watched(&self) -> impl Iterator<Item = PollFd<'_>> {
        let reading = self.loss.is_none().then(|| PollFd::new(&self.reader, PollFlags::IN));
        let writing = self.has_to_write().then(|| PollFd::new(&self.writer, PollFlags::OUT));
        reading.into_iter().chain(writing).chain(self.tunnels.iter().filter_map(Tunnel::watched))
    }

    /// When the next exchange is due, even if nothing is ready.
    pub(in crate::launcher) fn deadline(&self) -> Option<Instant> {
        let silence = self.heard.checked_add(self.patience?);
        silence.into_iter().chain(self.next_beat()).min().filter(|_| self.loss.is_none())
    }

    /// Reads and writes what it can, and returns the messages that have come.
    pub(super) fn exchange(&mut self) -> Vec<In> {
        let (mut messages, mut buffer) = (Vec::new(), [0; 1 << 16]);
        if self.loss.is_none()
            && let Err(loss) = self.receive(&mut buffer, &mut messages)
        {
            self.close(loss);
        }
        for number in 0..self.tunnels.len() {
            if let Some(flow) = self.tunnels[number].advance(&mut buffer) {
                self.queue(&Frame::Flow(number, flow));
            }
        }
        if self.next_beat().is_some_and(|due| due <= Instant::now()) {
            self.queue(&Frame::Beat);
        }
        if self.has_to_write() {
            match self.writer.write(self.outbox.as_slices().0) {
                Ok(length) => drop(self.outbox.drain(..length)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                // The other end has gone, but its last words may still be unread.
                Err(_) => self.outbox.clear(),
            }
        }
        messages
    }

    /// Stops listening and speaking. What has already come for an outlet is still delivered.
    pub(super) fn close(&mut self, loss: Loss) {
        self.loss.get_or_insert(loss);
        self.tunnels.iter_mut().for_each(|tunnel| tunnel.hear(Flow::Closed));
    }

    fn has_to_write(&self) -> bool {
        self.is_greeted && self.loss.is_none() && !self.outbox.is_empty()
    }

    fn next_beat(&self) -> Option<Instant> {
        self.spoke.checked_add(self.patience? / BEATS).filter(|_| self.is_greeted)
    }

    fn queue(&mut self, frame: &Frame<&Out>) {
        let bytes = postcard::to_allocvec(frame).expect("every sequence in a frame knows its length");
        self.outbox.extend((bytes.len() as u32).to_le_bytes());
        self.outbox.extend(bytes);
        self.spoke = Instant::now();
    }

    fn receive(&mut self, buffer: &mut [u8], messages: &mut Vec<In>) -> Result<(), Loss> {
        match self.reader.read(buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Ok(0) | Err(_) => return Err(Loss::Closed),
            Ok(length) => {
                self.inbox.extend(&buffer[..length]);
                if self.is_greeted || self.find_greeting()? {
                    self.heard = Instant::now();
                    self.take_frames(messages)?;
                }
            }
        }
        self.patience
            .filter(|&limit| self.heard.elapsed() >= limit)
            .map_or(Ok(()), |limit| Err(Loss::Silent(limit)))
    }

    fn find_greeting(&mut self) -> Result<bool, Loss> {
        while !self.is_greeted
            && let Some(end) = self.inbox.iter().position(|&byte| byte == b'\n')
        {
            match String::from_utf8_lossy(&self.inbox[..end]).split_once(GREETING) {
                Some((_, VERSION)) => self.is_greeted = true,
                // A terminal on the way has changed the line's end, and would change frames too.
                Some((_, other)) if other.ends_with('\r') => return Err(Loss::Garbled),
                Some((_, other)) => return Err(Loss::Version(other.into())),
                None => {}
            }
            self.inbox.drain(..=end);
        }
        Ok(self.is_greeted)
    }

    fn take_frames(&mut self, messages: &mut Vec<In>) -> Result<(), Loss> {
        let mut rest = &self.inbox[..];
        while let Some((length, after)) = rest.split_first_chunk() {
            let length = u32::from_le_bytes(*length) as usize;
            if length > LONGEST_FRAME {
                return Err(Loss::Garbled);
            }
            let Some((frame, after)) = after.split_at_checked(length) else { break };
            match postcard::from_bytes(frame).map_err(|_| Loss::Garbled)? {
                Frame::Beat => {}
                Frame::Message(message) => messages.push(message),
                Frame::Flow(number, flow) => self.tunnels.get_mut(number).ok_or(Loss::Garbled)?.hear(flow),
            }
            rest = after;
        }
        self.inbox.drain(..self.inbox.len() - rest.len());
        Ok(())
    }
}
