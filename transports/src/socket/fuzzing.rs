//! What must hold of anything that a connection, the directory or a user gives the drivers of sockets.

use std::io::{self, ErrorKind, Write};
use std::os::unix::net::UnixStream;

use super::endpoint::Record;
use super::frame::{BLOCK, Frame, Greeting};
use super::incoming::{Handler, Incoming};
use super::interfaces::{self, Interface};
use crate::Span;

/// Keeps every frame. It has a place for blocks, and for packets of an odd kind.
#[derive(Default)]
struct Keeper {
    frames: Vec<(Frame, Vec<u8>)>,
    place: Vec<u8>,
}

impl Handler for Keeper {
    fn take(&mut self, frame: Frame, payload: &[u8]) {
        self.frames.push((frame, payload.into()));
    }

    fn place(&mut self, frame: Frame) -> io::Result<Option<Span>> {
        Ok((frame.header.kind == BLOCK || frame.header.kind % 2 == 1).then(|| {
            self.place = vec![0; frame.len];
            Span::new(self.place.as_mut_ptr(), frame.len)
        }))
    }

    fn placed(&mut self, frame: Frame) {
        self.frames.push((frame, std::mem::take(&mut self.place)));
    }
}

/// However a stream is cut into `writes`, the same frames come out of it, up to the first that is malformed.
pub fn stream(writes: &[&[u8]]) {
    let (mut writer, reader) = UnixStream::pair().expect("there are descriptors");
    reader.set_nonblocking(true).expect("it is a socket");
    let (reader, mut incoming, mut keeper, mut sent) =
        (reader.into(), Incoming::default(), Keeper::default(), 0);
    // No piece fills the socket.
    let outcome = writes.iter().flat_map(|write| write.chunks(64 << 10)).try_for_each(|piece| {
        writer.write_all(piece).expect("the socket has room");
        sent += piece.len() as u64;
        while incoming.received < sent {
            incoming.read(&reader, &mut keeper).map_err(|cause| cause.kind())?;
        }
        Ok(())
    });

    let whole = writes.concat();
    let (mut rest, mut frames, mut verdict) = (&whole[..], keeper.frames.iter(), Ok(()));
    while let Some((&prefix, after)) = rest.split_first_chunk() {
        let Some(frame) = Frame::decode(prefix) else {
            verdict = Err(ErrorKind::InvalidData);
            break;
        };
        assert_eq!(frame.encode(), prefix);
        let Some((payload, after)) = after.split_at_checked(frame.len) else { break };
        assert!(frames.next().is_some_and(|(kept, bytes)| (*kept, &bytes[..]) == (frame, payload)));
        rest = after;
    }
    assert_eq!((outcome, frames.len()), (verdict, 0));

    if let Some(greeting) = whole.first_chunk().copied().map(Greeting::decode) {
        assert_eq!(Greeting::decode(greeting.encode()), greeting);
    }
}

/// A record that is understood survives being published again, if it names a place.
pub fn record(text: &str) {
    let Some(record) = Record::decode(text).filter(|record| !record.places.is_empty()) else { return };
    assert_eq!(Record::decode(&record.encode()), Some(record));
}

/// Any rules choose each address of a machine once at most, and none of an interface that is then forbidden.
pub fn interfaces(rules: &str) {
    let machine = [("lo", "127.0.0.1/8"), ("lo", "::1/128"), ("eth0", "10.0.0.5/24"), ("ib0", "fd00::5/64")];
    let machine = machine.map(|(name, subnet)| Interface::imagined(name, subnet, 0));
    for is_one_machine in [false, true] {
        let chosen = interfaces::choose(&machine, rules, is_one_machine);
        assert!(
            machine.iter().all(|one| chosen.iter().filter(|each| each.subnet == one.subnet).count() <= 1)
        );
        let Some(Interface { name, .. }) = chosen.first() else { continue };
        let others = interfaces::choose(&machine, &format!("{rules},^{name}"), is_one_machine);
        assert!(others.iter().all(|other| other.name != *name));
    }
}
