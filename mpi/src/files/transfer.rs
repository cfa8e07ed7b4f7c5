//! One read or write: its buffer as the file's representation has it, and its place in the view.

use std::sync::Arc;

use canele::raw::Residence;

use super::hints::Way;
use super::sieve::Sieve;
use super::views::Stretch;
use super::{Direction, File, Rules};
use crate::arguments::Checked;
use crate::constants::{ANY_SOURCE, ANY_TAG};
use crate::datatypes::stream::Stream;
use crate::{Class, Data, Error, Mpi, Result, Status};

pub(super) struct Transfer {
    pub mpi: &'static Mpi,
    pub file: Arc<File>,
    pub rules: Rules,
    pub direction: Direction,
    pub stretch: Stretch,
    /// The bytes to write, or the room for those to read.
    pub stream: Stream,
    data: Checked<'static>,
    /// Whether the stream is not the buffer's own bytes.
    is_converted: bool,
}

impl Transfer {
    /// Checks the arguments of an access, which is at the start of the view until it is [placed](Self::place).
    pub fn new(mpi: &Mpi, file: &Arc<File>, direction: Direction, data: Data) -> Result<Self> {
        file.allow(direction)?;
        let (rules, names, data) = (file.rules(), data.names, data.check(mpi)?.on(&file.team).into_owned());
        let converted = match direction {
            Direction::Read => rules.view.representation.room_for(&data)?,
            Direction::Write => rules.view.representation.encode(mpi, &data)?,
        };
        let (len, unit) = (converted.as_ref().map_or(data.buffer().len(), Vec::len), rules.view.unit);
        if !(len as u64).is_multiple_of(unit) {
            let message = format!(
                "{} has {len} bytes in the file, but must be made of etypes, which have {unit}",
                names.buffer
            );
            return Err(Error::new(Class::Type, message));
        }
        // In atomic mode all bytes move under one lock, which nothing may hold while it waits for a device.
        let (is_converted, may_wait) = (converted.is_some(), !rules.is_atomic);
        let stream = match (converted, direction) {
            (Some(bytes), _) => Stream::Staged(bytes, Residence::UNKNOWN),
            (None, Direction::Read) => Stream::sink(&mpi.runtime, &data, may_wait)?,
            (None, Direction::Write) => Stream::source(&mpi.runtime, &data, may_wait)?,
        };
        let stretch = Stretch::new(&rules.view, 0, len)?;
        Ok(Self {
            mpi: mpi.forever(),
            file: file.clone(),
            rules,
            direction,
            stretch,
            stream,
            data,
            is_converted,
        })
    }

    /// Makes it begin at a position, and gives the one where it ends.
    pub fn place(&mut self, position: u64) -> Result<u64> {
        self.stretch = Stretch::new(&self.rules.view, position, self.stretch.len)?;
        if self.direction == Direction::Write {
            self.stretch.check_writable()?;
        }
        Ok(self.stretch.end())
    }

    /// Ends it once the first `moved` bytes have moved.
    pub fn finish(&mut self, moved: usize) -> Result<Status> {
        let bytes = match (self.direction, &mut self.stream) {
            (Direction::Write, _) if moved == 0 => 0,
            (Direction::Write, _) => self.data.buffer().len(),
            (Direction::Read, Stream::Staged(encoded, _)) if self.is_converted => {
                self.rules.view.representation.decode(self.mpi, &mut encoded[..moved], &self.data)?
            }
            (Direction::Read, stream) => {
                stream.finish(&self.mpi.runtime, &self.data, moved).map(|()| moved)?
            }
        };
        Ok(Status::new(ANY_SOURCE, ANY_TAG, bytes as u64))
    }
}

impl Rules {
    pub fn way(&self, direction: Direction) -> &Way {
        if direction == Direction::Read { &self.hints.reading } else { &self.hints.writing }
    }
}

impl File {
    /// The sieve for an access, whose caller may hold a lock on all of it: a firm one, or not.
    pub fn sieve(&self, rules: &Rules, direction: Direction, held: Option<bool>) -> Sieve<'_> {
        let takes_locks = self.takes_locks(rules, direction);
        let is_safe = direction == Direction::Read || self.disk.is_readable && held.unwrap_or(takes_locks);
        let limit = if is_safe { rules.way(direction).sieve_limit() } else { 0 };
        Sieve::new(&self.disk, limit, takes_locks && held.is_none())
    }
}
