//! The launcher's end of PMI-1: requests go in and effects come out. Nothing here does I/O.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{OUR_STORE, field, mapping};

/// Keys with their values.
pub(crate) type Entries = Vec<(String, String)>;

/// The part of a job that one node serves.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Roster {
    /// A number for the job, the same on every node.
    pub(crate) job: u32,
    /// How many ranks the whole job has.
    pub(crate) size: usize,
    /// Which node each of them is on, as [`mapping`] writes it.
    pub(crate) mapping: String,
    /// This node's ranks in order, each with the number of the program that it runs.
    pub(crate) ranks: Vec<(usize, usize)>,
}

/// How far a rank has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Standing {
    /// It has not joined the job, and need not be an MPI program at all.
    Outside,
    Joined,
    /// It has joined, and waits in the barrier.
    Waiting,
    Finalized,
}

/// What the launcher must do about a request.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Nothing,
    /// Send this to the rank that asked.
    Reply(String),
    /// All of this node's ranks are in the barrier, and have put these since the last one.
    Gathered(Entries),
    Abort(i32),
    /// The descriptor that came with the request is the rank's tether.
    Tether,
    /// The descriptor is a call to this rank, or else where the rank that asked takes calls.
    Relay(Option<usize>),
    /// The request is not one that this server has.
    Unknown,
}

/// One node's copy of the job's key-value store, and its part of the barrier.
///
/// It knows a rank by its place in the roster.
#[derive(Debug)]
pub(crate) struct Server {
    roster: Roster,
    values: HashMap<String, String>,
    /// What the other nodes have yet to be told.
    fresh: Entries,
    standings: Vec<Standing>,
    /// How many standings are `Waiting`.
    waiting: usize,
}

impl Server {
    pub(crate) fn new(roster: Roster) -> Self {
        let values = HashMap::from([(mapping::KEY.into(), roster.mapping.clone())]);
        let standings = vec![Standing::Outside; roster.ranks.len()];
        Self { roster, values, fresh: Vec::new(), standings, waiting: 0 }
    }

    pub(crate) fn standing(&self, rank: usize) -> Standing {
        self.standings[rank]
    }

    /// Whether some ranks wait in the barrier for the others.
    pub(crate) fn is_waiting(&self) -> bool {
        self.waiting > 0
    }

    /// Acts on one line from `rank`.
    pub(crate) fn serve(&mut self, rank: usize, request: &str) -> Effect {
        self.try_serve(rank, request).unwrap_or(Effect::Unknown)
    }

    fn try_serve(&mut self, rank: usize, request: &str) -> Option<Effect> {
        let reply = match field(request, "cmd")? {
            "init" => {
                self.set_standing(rank, Standing::Joined);
                let rc = if field(request, "pmi_version")? == "1" { 0 } else { -1 };
                format!("response_to_init pmi_version=1 pmi_subversion=1 rc={rc}")
            }
            "get_maxes" => "maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024".into(),
            "get_appnum" => format!("appnum rc=0 appnum={}", self.roster.ranks[rank].1),
            "get_universe_size" => format!("universe_size rc=0 size={}", self.roster.size),
            "get_my_kvsname" => format!("my_kvsname rc=0 kvsname={OUR_STORE}{}", self.roster.job),
            "put" => {
                let (key, value) = (field(request, "key")?, field(request, "value")?);
                self.values.insert(key.into(), value.into());
                self.fresh.push((key.into(), value.into()));
                "put_result rc=0 msg=success".into()
            }
            "get" => match self.values.get(field(request, "key")?) {
                Some(value) => format!("get_result rc=0 msg=success value={value}"),
                None => "get_result rc=-1 msg=key_not_found".into(),
            },
            "barrier_in" => return Some(self.enter_barrier(rank)),
            "finalize" => {
                self.set_standing(rank, Standing::Finalized);
                "finalize_ack rc=0".into()
            }
            "abort" => {
                let code = field(request, "exitcode").and_then(|code| code.parse().ok());
                return Some(Effect::Abort(code.unwrap_or(1)));
            }
            "tether" => return Some(Effect::Tether),
            "relay" => {
                let Some(peer) = field(request, "peer") else { return Some(Effect::Relay(None)) };
                return Some(Effect::Relay(Some(peer.parse().ok().filter(|&peer| peer < self.roster.size)?)));
            }
            _ => return None,
        };
        Some(Effect::Reply(format!("cmd={reply}\n")))
    }

    fn enter_barrier(&mut self, rank: usize) -> Effect {
        self.set_standing(rank, Standing::Waiting);
        if self.waiting < self.standings.len() {
            return Effect::Nothing;
        }
        Effect::Gathered(std::mem::take(&mut self.fresh))
    }

    /// Opens the barrier, with what other nodes have put. Returns what to send to every rank.
    pub(crate) fn release(&mut self, entries: Entries) -> &'static str {
        self.values.extend(entries);
        self.standings.fill(Standing::Joined);
        self.waiting = 0;
        "cmd=barrier_out rc=0\n"
    }

    fn set_standing(&mut self, rank: usize, standing: Standing) {
        self.waiting -= usize::from(self.standings[rank] == Standing::Waiting);
        self.waiting += usize::from(standing == Standing::Waiting);
        self.standings[rank] = standing;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server(programs: &[usize]) -> Server {
        let ranks = programs.iter().copied().enumerate().collect();
        Server::new(Roster { job: 1, size: programs.len(), mapping: String::new(), ranks })
    }

    fn answer(server: &mut Server, rank: usize, request: &str, name: &str) -> String {
        let Effect::Reply(reply) = server.serve(rank, request) else { panic!("no reply to {request}") };
        field(&reply, name).unwrap().into()
    }

    #[test]
    fn a_rank_gets_what_another_put() {
        let mut server = server(&[0, 1]);
        assert_eq!(answer(&mut server, 1, "cmd=get kvsname=job key=a", "rc"), "-1");
        assert_eq!(answer(&mut server, 0, "cmd=put kvsname=job key=a value=b", "rc"), "0");
        assert_eq!(answer(&mut server, 1, "cmd=get kvsname=job key=a", "value"), "b");
        assert_eq!(answer(&mut server, 1, "cmd=get_appnum", "appnum"), "1");
    }

    #[test]
    fn the_barrier_opens_for_every_rank_and_not_for_one_rank_twice() {
        let mut server = server(&[0, 0]);
        for _ in 0..2 {
            assert_eq!(server.serve(1, "cmd=barrier_in"), Effect::Nothing);
            assert_eq!(server.serve(1, "cmd=barrier_in"), Effect::Nothing);
            assert!(matches!(server.serve(0, "cmd=barrier_in"), Effect::Gathered(_)));
            server.release(Vec::new());
        }
    }

    #[test]
    fn a_malformed_request_is_unknown() {
        for request in ["", "mcmd=spawn", "cmd=put key=a", "cmd=publish_name", "cmd=relay peer=1"] {
            assert_eq!(server(&[0]).serve(0, request), Effect::Unknown, "{request}");
        }
    }
}
