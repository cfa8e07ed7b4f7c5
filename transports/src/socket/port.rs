//! Where the leaders of two groups of processes find each other: a port, and the call that makes a [`Line`] to it.
//!
//! A port's name holds its addresses and two secrets. A caller says the first, the owner answers with the second,
//! and the caller confirms that it is still there. Nothing else that a stranger sends is read.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use canele_base::{Error, ErrorKind, Result, Settings};
use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::net::{RecvFlags, Shutdown, accept_with, recv, shutdown};

use super::connections::STRANGERS;
use super::endpoint::{Endpoint, FLAGS, Family, Record};
use super::interfaces;
use super::line::{Line, Pause, peer};
use crate::Watch;

const SCHEME: &str = "canele:";
/// What MPI has room for.
const LONGEST_NAME: usize = 255;
const SECRET: usize = size_of::<u128>();

/// Sockets that listen for calls from other jobs.
pub struct Port {
    name: String,
    record: Record,
    listeners: Vec<Arc<OwnedFd>>,
    /// Those that have not said the whole secret, oldest first.
    callers: Mutex<VecDeque<Caller>>,
    timeout: Duration,
}

struct Caller {
    socket: Arc<OwnedFd>,
    heard: Vec<u8>,
}

impl Port {
    /// Opens a port on the `machine` of this process. Other machines can call it unless it `is_local`.
    pub fn open(machine: u64, is_local: bool, settings: &Settings) -> Result<Self> {
        let refusal = |cause| Error::new(ErrorKind::Resource, format!("cannot open a port: {cause}"));
        let Endpoint { mut listeners, mut record, .. } = Endpoint::unix().map_err(refusal)?;
        let name = |record: &Record| format!("{SCHEME}{machine:x},{}", record.encode());
        let rules = settings.tcp_interfaces.as_deref();
        match (!is_local).then(|| Endpoint::internet(rules.unwrap_or(""), false)) {
            Some(Ok(far)) => {
                for (listener, place) in far.listeners.into_iter().zip(far.record.places) {
                    if name(&record).len() + place.len() < LONGEST_NAME {
                        listeners.push(listener);
                        record.places.push(place);
                    }
                }
            }
            Some(Err(cause)) if rules.is_some() => return Err(refusal(cause)),
            // A machine with no network can still be called from within.
            Some(Err(_)) | None => {}
        }
        let listeners = listeners.into_iter().map(Arc::new).collect();
        Ok(Self {
            name: name(&record),
            record,
            listeners,
            callers: Mutex::default(),
            timeout: timeout(settings),
        })
    }

    /// What a caller needs. To know it is to be allowed in.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether `text` has the form of a port's name.
    pub fn is_name(text: &str) -> bool {
        parse(text).is_some()
    }

    /// Waits for a caller who knows the name.
    pub fn accept(&self, pause: Pause<'_>) -> Result<Line> {
        loop {
            if let Some(line) = self.next_knock()?.map(|socket| Line::new(socket, self.timeout)) {
                // A failure means that the caller has given up, or that `pause` is about to fail again.
                if line.transfer(&self.record.answer.to_le_bytes(), &mut [0], pause).is_ok() {
                    return Ok(line);
                }
                continue;
            }
            let callers: Vec<_> = self.callers.lock().iter().map(|caller| caller.socket.clone()).collect();
            let files = self.listeners.iter().cloned().chain(callers);
            pause(&files.map(|file| Watch { file, is_for_room: false }).collect::<Vec<_>>())?;
        }
    }

    /// The next caller that has said the secret. Calls stay in the kernel's queue until it is their turn.
    fn next_knock(&self) -> Result<Option<Arc<OwnedFd>>> {
        let mut callers = self.callers.lock();
        for listener in &self.listeners {
            match accept_with(listener, FLAGS) {
                Ok(socket) => callers.push_back(Caller { socket: Arc::new(socket), heard: Vec::new() }),
                Err(cause @ (Errno::MFILE | Errno::NFILE)) if callers.is_empty() => {
                    let message = format!("cannot accept a connection: {cause}; raise `ulimit -n`");
                    return Err(Error::new(ErrorKind::Resource, message));
                }
                Err(_) => {}
            }
        }
        callers.retain_mut(|caller| caller.listen(self.record.knock));
        let known = callers.iter().position(|caller| caller.heard.len() == SECRET);
        if known.is_none() && callers.len() > STRANGERS {
            callers.pop_front();
        }
        Ok(known.and_then(|place| callers.remove(place)).map(|caller| caller.socket))
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        // A child of the program may hold the descriptors too.
        self.listeners.iter().for_each(|listener| _ = shutdown(listener, Shutdown::Both));
    }
}

impl Caller {
    /// Reads what has come of the secret, and tells whether to keep the call.
    fn listen(&mut self, knock: u128) -> bool {
        if self.heard.len() < SECRET {
            let mut bytes = [0; SECRET];
            match recv(&self.socket, &mut bytes[self.heard.len()..], RecvFlags::empty()) {
                Ok((count @ 1.., _)) => self.heard.extend_from_slice(&bytes[self.heard.len()..][..count]),
                Err(Errno::AGAIN | Errno::INTR) => {}
                Ok(_) | Err(_) => return false,
            }
        }
        self.heard.first_chunk().is_none_or(|&said| u128::from_le_bytes(said) == knock)
    }
}

impl Line {
    /// Calls the port `name` from `machine`, and waits until its owner accepts.
    pub fn call(name: &str, machine: u64, settings: &Settings, pause: Pause<'_>) -> Result<Self> {
        let (its_machine, record) = parse(name).ok_or_else(|| {
            Error::new(ErrorKind::Argument, format!("`{name}` is not the name of a port, or not all of one"))
        })?;
        let (near, far) = record.places.split_at(1);
        let called = if its_machine == machine {
            Family::Unix.dial(0, near, timeout(settings))
        } else if far.is_empty() {
            Err(io::Error::other("it is on another machine, and listens on no network"))
        } else {
            interfaces::list().and_then(|ours| Family::Internet(ours).dial(0, far, timeout(settings)))
        };
        let socket = called.map_err(|cause| {
            let cure = if its_machine == machine { "" } else { ", or set CANELE_TCP_INTERFACES" };
            peer(format!("cannot reach the port: {cause}; check that it is still open{cure}"))
        })?;
        let (line, mut answer) = (Self::new(Arc::new(socket), timeout(settings)), [0; SECRET]);
        line.transfer(&record.knock.to_le_bytes(), &mut answer, pause)?;
        if u128::from_le_bytes(answer) != record.answer {
            return Err(peer(
                "what answers at the port's address is not the port; check that it is still open",
            ));
        }
        line.transfer(&[0], &mut [], pause).map(|()| line)
    }
}

/// The machine and the record in a port's name. The record's first place is a Unix socket.
fn parse(name: &str) -> Option<(u64, Record)> {
    let (machine, record) = name.trim().strip_prefix(SCHEME)?.split_once(',')?;
    Some((u64::from_str_radix(machine, 16).ok()?, Record::decode(record).filter(|it| !it.places.is_empty())?))
}

fn timeout(settings: &Settings) -> Duration {
    Duration::from_secs(settings.tcp_timeout.0 as u64)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::io::Write;
    use std::net::TcpStream;
    use std::thread;

    use super::*;

    const HERE: u64 = 1;
    const ELSEWHERE: u64 = 2;

    fn settings() -> Settings {
        Settings::parse([("CANELE_TCP_INTERFACES", "127.0.0.1")]).unwrap().0
    }

    fn nap(_: &[Watch]) -> Result<()> {
        thread::sleep(Duration::from_micros(200));
        Ok(())
    }

    /// Swaps a message that no socket holds at once with whoever calls next.
    fn converse(port: &Port, machine: u64) {
        let long = |byte| vec![byte; 6 << 20];
        thread::scope(|scope| {
            scope.spawn(|| {
                let line = Line::call(port.name(), machine, &settings(), &mut nap).unwrap();
                assert!(line.swap(&long(1), &mut nap).unwrap() == long(2));
            });
            assert!(port.accept(&mut nap).unwrap().swap(&long(2), &mut nap).unwrap() == long(1));
        });
    }

    #[test]
    fn a_port_is_called_from_its_own_machine_and_from_another() {
        let port = Port::open(HERE, false, &settings()).unwrap();
        assert!(port.name().len() <= LONGEST_NAME);
        converse(&port, HERE);
        converse(&port, ELSEWHERE);
    }

    #[test]
    fn callers_that_are_silent_or_wrong_or_gone_do_not_keep_the_right_one_out() {
        let port = Port::open(HERE, false, &settings()).unwrap();
        let call = || TcpStream::connect(&port.record.places[1]).unwrap();
        let (_silent, mut wrong) = (call(), call());
        wrong.write_all(&(port.record.knock ^ 1).to_le_bytes()).unwrap();
        wrong.write_all(&[0; 64]).unwrap();
        let mut impatient = |_: &[Watch]| Err(peer("enough"));
        assert!(Line::call(port.name(), ELSEWHERE, &settings(), &mut impatient).is_err());
        converse(&port, ELSEWHERE);
    }

    #[test]
    fn a_name_that_leads_to_no_open_port_is_refused() {
        let closed = Port::open(HERE, false, &settings()).unwrap().name().to_owned();
        let local = Port::open(HERE, true, &settings()).unwrap();
        for (name, machine, reason) in [
            (&*closed, HERE, "still open"),
            (&closed[..40], HERE, "not the name of a port"),
            ("", HERE, "not the name of a port"),
            (local.name(), ELSEWHERE, "listens on no network"),
        ] {
            let error = Line::call(name, machine, &settings(), &mut nap).err().unwrap().to_string();
            assert!(error.contains(reason), "{error}");
        }
    }
}
