//! Where a rank listens, the record by which others find it, and how they call it.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use canele_base::Rank;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::addr::SocketAddrArg;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};

use super::interfaces::{self, Interface};
use super::relay;
use crate::{SharedDirectory, secret};

pub(super) const FLAGS: SocketFlags = SocketFlags::NONBLOCK.union(SocketFlags::CLOEXEC);
/// It keeps a record under 500 characters.
const MOST_ADDRESSES: usize = 8;
/// How long an address has to itself before the next is tried too.
const HEAD_START: Duration = Duration::from_millis(250);

/// What a rank publishes. Only the job can read it, so to know its numbers is to belong to the job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Record {
    /// What a caller must say.
    pub knock: u128,
    /// What the rank says back.
    pub answer: u128,
    /// Socket addresses, or the name of a Unix socket in the abstract namespace.
    pub places: Vec<String>,
}

impl Record {
    pub fn encode(&self) -> String {
        format!("{:x},{:x},{}", self.knock, self.answer, self.places.join(","))
    }

    pub fn decode(text: &str) -> Option<Self> {
        let mut fields = text.split(',');
        let mut secret = || u128::from_str_radix(fields.next()?, 16).ok();
        Some(Self { knock: secret()?, answer: secret()?, places: fields.map(String::from).collect() })
    }
}

/// The kind of sockets that a link uses.
pub(super) enum Family {
    Unix,
    /// Unix sockets that the launcher joins.
    Relayed(SharedDirectory),
    /// With all the addresses of this machine.
    Internet(Vec<Interface>),
}

/// A rank's listening sockets.
pub(super) struct Endpoint {
    pub family: Family,
    pub listeners: Vec<OwnedFd>,
    pub record: Record,
}

impl Endpoint {
    pub fn unix() -> io::Result<Self> {
        let name = format!("canele-{:032x}", secret::draw::<u128>()?);
        let listener = listen(AddressFamily::UNIX, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
        Self::new(Family::Unix, vec![(listener, name)])
    }

    pub fn relayed(directory: &SharedDirectory) -> io::Result<Self> {
        Self::new(Family::Relayed(directory.clone()), vec![(relay::listen(directory)?, "mpiexec".into())])
    }

    /// Listens on the addresses that `rules` allow.
    pub fn internet(rules: &str, is_one_machine: bool) -> io::Result<Self> {
        let all = interfaces::list()?;
        let (mut open, mut refusal) = (Vec::new(), None);
        for Interface { subnet, .. } in interfaces::choose(&all, rules, is_one_machine) {
            let address = SocketAddr::new(subnet.address, 0);
            match listen(family_of(address), &address) {
                Ok(listener) if open.len() < MOST_ADDRESSES => {
                    let place = SocketAddr::try_from(net::getsockname(&listener)?)?.to_string();
                    open.push((listener, place));
                }
                Ok(_) => break,
                Err(cause) => refusal = Some(format!("cannot listen on {}: {cause}", subnet.address)),
            }
        }
        if open.is_empty() {
            let up: Vec<_> =
                all.iter().map(|each| format!("{} {}", each.name, each.subnet.address)).collect();
            return Err(io::Error::other(refusal.unwrap_or_else(|| match &up[..] {
                [] => "no interface is up; bring one up".into(),
                _ => format!("no interface that is up matches {rules}; name one of: {}", up.join(", ")),
            })));
        }
        Self::new(Family::Internet(all), open)
    }

    fn new(family: Family, open: Vec<(OwnedFd, String)>) -> io::Result<Self> {
        let (listeners, places) = open.into_iter().unzip();
        Ok(Self {
            family,
            listeners,
            record: Record { knock: secret::draw()?, answer: secret::draw()?, places },
        })
    }
}

impl Family {
    /// Under which records are published.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Unix => "local",
            Self::Relayed(_) => "control",
            Self::Internet(_) => "tcp",
        }
    }

    pub fn accept(&self, listener: &OwnedFd) -> Result<OwnedFd, Errno> {
        if let Self::Relayed(_) = self { relay::accept(listener) } else { net::accept_with(listener, FLAGS) }
    }

    /// Connects to `peer`, at one of `places`. Its kernel or its launcher answers, so this takes a round trip even
    /// if it is computing.
    pub fn dial(&self, peer: Rank, places: &[String], timeout: Duration) -> io::Result<OwnedFd> {
        match self {
            Self::Relayed(directory) => relay::call(directory, peer),
            Self::Unix => {
                let name = places.first().ok_or(io::ErrorKind::InvalidData)?;
                call(AddressFamily::UNIX, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)
            }
            Self::Internet(ours) => {
                let mut addresses: Vec<_> = places.iter().filter_map(|place| place.parse().ok()).collect();
                interfaces::order(&mut addresses, ours);
                race(&addresses, timeout)
            }
        }
    }
}

/// Calls each address a little after the one before, and keeps the first call that succeeds.
fn race(mut addresses: &[SocketAddr], timeout: Duration) -> io::Result<OwnedFd> {
    let (deadline, mut calls, mut failure) = (Instant::now() + timeout, Vec::new(), None);
    loop {
        if let Some((&address, rest)) = addresses.split_first() {
            addresses = rest;
            match call(family_of(address), &address) {
                Ok(socket) => calls.push(socket),
                Err(cause) => {
                    failure.get_or_insert(cause);
                    continue;
                }
            }
        }
        let left = deadline.saturating_duration_since(Instant::now());
        if calls.is_empty() {
            return Err(failure.unwrap_or_else(|| io::ErrorKind::InvalidData.into()));
        }
        let wait = if addresses.is_empty() { left } else { left.min(HEAD_START) };
        let mut watched: Vec<_> = calls.iter().map(|socket| PollFd::new(socket, PollFlags::OUT)).collect();
        match poll(&mut watched, Timespec::try_from(wait).ok().as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(cause) => return Err(cause.into()),
        }
        if let Some(ended) = watched.iter().position(|each| !each.revents().is_empty()) {
            let socket = calls.remove(ended);
            match sockopt::socket_error(&socket)? {
                Ok(()) => return Ok(socket),
                Err(cause) => _ = failure.get_or_insert(cause.into()),
            }
        } else if left.is_zero() {
            return Err(super::health::silence(timeout));
        }
    }
}

fn listen(family: AddressFamily, address: &impl SocketAddrArg) -> io::Result<OwnedFd> {
    let socket = net::socket_with(family, SocketType::STREAM, FLAGS, None)?;
    net::bind(&socket, address)?;
    net::listen(&socket, i32::MAX)?;
    Ok(socket)
}

fn call(family: AddressFamily, address: &impl SocketAddrArg) -> io::Result<OwnedFd> {
    let socket = net::socket_with(family, SocketType::STREAM, FLAGS, None)?;
    match net::connect(&socket, address) {
        Ok(()) | Err(Errno::INPROGRESS) => Ok(socket),
        Err(cause) => Err(cause.into()),
    }
}

fn family_of(address: SocketAddr) -> AddressFamily {
    if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 }
}
