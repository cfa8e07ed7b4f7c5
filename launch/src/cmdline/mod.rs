//! A job of two processes that someone starts by hand, as under two debuggers.
//!
//! They keep a TCP connection, on which each says `put KEY VALUE`, `fence`, `abort CODE` and at last `bye`.
//! No launcher would end one if the other died, so a thread of each listens for that.

mod arguments;
mod meeting;

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;
use std::{env, thread};

use canele_base::{Rank, Result, Settings, report, without_signals};
use rustix::net::sockopt;

use self::arguments::Arguments;
pub use self::arguments::{has_launcher_arguments, own_arguments};
use crate::session::{Place, Session};
use crate::{error, job};

/// How long the other's machine may be silent. Its kernel answers even while a debugger has stopped it.
const SILENCE: Duration = Duration::from_secs(30);

type Values = Vec<(String, String)>;

#[derive(Debug)]
struct Pair {
    rank: Rank,
    other: TcpStream,
    /// What the other rank put before each of its fences.
    fences: Receiver<Values>,
    /// By rank.
    values: [HashMap<String, String>; 2],
}

/// Meets the other process. `-R` goes into `settings`, unless they name a driver.
pub(crate) fn join(settings: &mut Settings) -> Result<(Place, Box<dyn Session>)> {
    let words: Vec<String> = env::args_os().map(|word| word.to_string_lossy().into()).collect();
    let arguments = Arguments::parse(&words);
    if let Some(driver) = &arguments.driver {
        let read = Settings::parse([("NMAD_DRIVER", driver.as_str())]);
        let (read, _) = read.map_err(|cause| error(format!("-R is read as NMAD_DRIVER, and {cause}")))?;
        let driver = read.driver.ok_or_else(|| error("-R needs a driver, such as tcp"))?;
        settings.driver.get_or_insert(driver);
    }
    let (rank, other) = match &arguments.address {
        None => (0, meeting::host(&words)?),
        Some(address) => (1, meeting::call(address)?),
    };
    let pair = Pair::new(rank, other).map_err(|cause| lost(1 - rank, cause))?;
    Ok((Place { rank, size: 2, local_ranks: None, launcher: None }, Box::new(pair)))
}

impl Pair {
    fn new(rank: Rank, other: TcpStream) -> io::Result<Self> {
        other.set_nodelay(true)?;
        sockopt::set_socket_keepalive(&other, true)?;
        sockopt::set_tcp_keepidle(&other, SILENCE / 3)?;
        sockopt::set_tcp_keepintvl(&other, SILENCE / 6)?;
        sockopt::set_tcp_user_timeout(&other, SILENCE.as_millis() as u32)?;
        let ((sender, fences), heard) = (mpsc::channel(), other.try_clone()?);
        let listener = thread::Builder::new().name("canele-cmdline".into());
        without_signals(|| listener.spawn(move || listen(1 - rank, heard, sender)))?;
        Ok(Self { rank, other, fences, values: Default::default() })
    }

    fn say(&mut self, line: &str) -> Result<()> {
        self.other.write_all(format!("{line}\n").as_bytes()).map_err(|cause| lost(1 - self.rank, cause))
    }
}

/// Passes on what rank `peer` says until it takes its leave. If it ends in any other way, so does this process.
fn listen(peer: Rank, connection: TcpStream, fences: Sender<Values>) {
    let mut values = Values::new();
    for line in BufReader::new(connection).lines().map_while(io::Result::ok) {
        match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["put", key, value] => values.push((key.into(), value.into())),
            ["fence"] => _ = fences.send(std::mem::take(&mut values)),
            ["bye"] => return,
            ["abort", code] => {
                report(format_args!("rank {peer} aborted the job with {code}"));
                job::exit(code.parse().unwrap_or(1));
            }
            _ => break,
        }
    }
    report(format_args!("rank {peer} ended without finalizing, or cannot be reached"));
    job::exit(1);
}

fn lost(peer: Rank, cause: impl std::fmt::Display) -> canele_base::Error {
    error(format!("the connection to rank {peer} is lost ({cause})"))
}

impl Session for Pair {
    fn publish(&mut self, key: &str, value: &str) -> Result<()> {
        self.values[self.rank as usize].insert(key.into(), value.into());
        self.say(&format!("put {key} {value}"))
    }

    fn fence(&mut self) -> Result<()> {
        self.say("fence")?;
        let peer = 1 - self.rank;
        self.values[peer as usize].extend(self.fences.recv().map_err(|_| lost(peer, "it has finalized"))?);
        Ok(())
    }

    fn lookup(&mut self, rank: Rank, key: &str) -> Result<String> {
        let value = self.values[rank as usize].get(key).cloned();
        value.ok_or_else(|| error(format!("rank {rank} has not published {key}")))
    }

    fn name(&self) -> String {
        // The port on which the two met. Their addresses may look different from each end.
        let host = if self.rank == 0 { self.other.local_addr() } else { self.other.peer_addr() };
        host.map(|address| address.port().to_string()).unwrap_or_default()
    }

    fn finalize(mut self: Box<Self>) -> Result<()> {
        self.say("bye")?;
        // To exit before the other's leave is read would reset the connection, and ours could be lost.
        self.fences.iter().for_each(drop);
        Ok(())
    }

    fn abort(mut self: Box<Self>, code: i32) {
        // If it cannot be told, the other has ended or soon finds that we have.
        let _ = self.say(&format!("abort {code}"));
    }
}
