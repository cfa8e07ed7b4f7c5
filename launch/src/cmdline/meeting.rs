//! How the two processes find each other: rank 0 listens, and rank 1 shows the job's secret.

use std::env;
use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::time::Duration;

use canele_base::{Result, Settings, report};
use rustix::io::retry_on_intr;
use rustix::net::{RecvFlags, recv};
use rustix::rand::{GetRandomFlags, getrandom};

use super::arguments::{SCHEME, quoted};
use crate::error;

/// The variable that holds the secret, which a command line would show to every user.
const SECRET: &str = "CANELE_JOB_SECRET";
const SECRET_LEN: usize = 32;
const WELCOME: &[u8] = b"canele\n";

/// How long a stray connection may hold up rank 0.
const STRAY_PATIENCE: Duration = Duration::from_secs(2);
/// How long rank 1 tries each address, and then waits to be admitted.
const CALL_PATIENCE: Duration = Duration::from_secs(20);

/// Says how to start rank 1 from our own command line, `words`, and waits until someone has.
pub(super) fn host(words: &[String]) -> Result<TcpStream> {
    let failed = |cause: io::Error| error(format!("rank 0 cannot listen for rank 1: {cause}"));
    let mut random = [0; SECRET_LEN / 2];
    getrandom(&mut random, GetRandomFlags::empty()).map_err(|cause| failed(cause.into()))?;
    let secret = format!("{:032x}", u128::from_ne_bytes(random));
    let anywhere = [SocketAddr::from((Ipv6Addr::UNSPECIFIED, 0)), (Ipv4Addr::UNSPECIFIED, 0).into()];
    let listener = TcpListener::bind(&anywhere[..]).map_err(failed)?;
    let (system, port) = (rustix::system::uname(), listener.local_addr().map_err(failed)?.port());
    // The two must agree on drivers and limits, so the command repeats our settings.
    let names = Settings::default().entries().into_iter().map(|entry| entry.name);
    let settings = names.filter_map(|name| Some(format!("{name}={}", quoted(&env::var(name).ok()?))));
    let command = settings.chain(words.iter().map(|word| quoted(word))).collect::<Vec<_>>().join(" ");
    report(format_args!(
        "rank 0 waits for rank 1; start it with:\n{SECRET}={secret} {command} {SCHEME}{}:{port}",
        system.nodename().to_string_lossy()
    ));
    loop {
        match listener.accept() {
            Ok((caller, _)) if says(&caller, secret.as_bytes(), STRAY_PATIENCE) => {
                return (&caller).write_all(WELCOME).map(|()| caller).map_err(failed);
            }
            Err(cause) if cause.kind() != io::ErrorKind::ConnectionAborted => return Err(failed(cause)),
            _ => {}
        }
    }
}

/// Calls rank 0 at `address`.
pub(super) fn call(address: &str) -> Result<TcpStream> {
    let Some(secret) = env::var(SECRET).ok().filter(|secret| secret.len() == SECRET_LEN) else {
        return Err(error(format!("{SECRET} must be set to the {SECRET_LEN} digits that rank 0 printed")));
    };
    let connect = || {
        let mut connected = Err(io::ErrorKind::NotFound.into());
        for each in address.to_socket_addrs()? {
            connected = connected.or_else(|_| TcpStream::connect_timeout(&each, CALL_PATIENCE));
        }
        connected.and_then(|mut host| host.write_all(secret.as_bytes()).map(|()| host))
    };
    let host = connect().map_err(|cause| {
        error(format!(
            "rank 0 cannot be reached at {address} ({cause}); start it first, and give its HOST:PORT"
        ))
    })?;
    if !says(&host, WELCOME, CALL_PATIENCE) {
        return Err(error(format!(
            "{address} did not admit this process; set {SECRET} as rank 0 printed it"
        )));
    }
    Ok(host)
}

/// Whether `expected` comes next from `peer`, in time. The time taken does not tell how much of it did.
fn says(peer: &TcpStream, expected: &[u8], patience: Duration) -> bool {
    let mut heard = vec![0; expected.len()];
    peer.set_read_timeout(Some(patience)).is_ok()
        && retry_on_intr(|| recv(peer, &mut heard[..], RecvFlags::WAITALL)).is_ok()
        && heard.iter().zip(expected).fold(0, |difference, (one, other)| difference | (one ^ other)) == 0
        && peer.set_read_timeout(None).is_ok()
}
