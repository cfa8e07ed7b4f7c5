//! Jobs whose ranks are threads of a test, on machines that are all this one.

use std::collections::HashMap;
use std::process::Command;
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use canele_base::{Devices, Directory, Rank, Result, Settings};
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::Links;

/// A wait that takes this long has failed.
pub const NEVER: Duration = Duration::from_secs(30);

/// What a launcher would keep.
pub type Store = Arc<Mutex<HashMap<(Rank, String), String>>>;

/// The drivers of each rank, given how many ranks each machine has. TCP stays on loopback.
pub fn job(machines: &[u32], variables: &[(&str, &str)]) -> Result<Vec<Links>> {
    job_with(&Store::default(), machines, variables)
}

pub fn job_with(store: &Store, machines: &[u32], variables: &[(&str, &str)]) -> Result<Vec<Links>> {
    let (settings, _) = Settings::parse([("CANELE_TCP_INTERFACES", "lo")].iter().chain(variables).copied())?;
    let (size, mut members) = (machines.iter().sum(), Vec::new());
    let fence = Arc::new(Barrier::new(size as usize));
    for &count in machines {
        let local_ranks: Vec<_> = (members.len() as Rank..).take(count as usize).collect();
        members.extend(local_ranks.iter().map(|&rank| Member {
            rank,
            size,
            local_ranks: local_ranks.clone(),
            store: store.clone(),
            fence: fence.clone(),
        }));
    }
    let join = &|member| Links::open(&(Arc::new(Mutex::new(member)) as _), &settings, Devices::Off, || None);
    thread::scope(|scope| {
        let ranks: Vec<_> =
            members.into_iter().map(|member: Member| scope.spawn(move || join(member))).collect();
        ranks.into_iter().map(|rank| rank.join().unwrap()).collect()
    })
}

struct Member {
    rank: Rank,
    size: u32,
    local_ranks: Vec<Rank>,
    store: Store,
    fence: Arc<Barrier>,
}

impl Directory for Member {
    fn rank(&self) -> Rank {
        self.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn local_ranks(&self) -> &[Rank] {
        &self.local_ranks
    }

    fn publish(&mut self, key: &str, value: &str) -> Result<()> {
        assert!(!value.contains(['=', ' ']), "{value}");
        self.store.lock().insert((self.rank, key.into()), value.into());
        Ok(())
    }

    fn fence(&mut self) -> Result<()> {
        self.fence.wait();
        Ok(())
    }

    fn lookup(&mut self, rank: Rank, key: &str) -> Result<String> {
        Ok(self.store.lock()[&(rank, key.into())].clone())
    }
}

#[track_caller]
pub fn until(mut is_done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_done() {
        assert!(began.elapsed() < NEVER, "the link is stuck");
        thread::yield_now();
    }
}

const IS_ALONE: &str = "TEST_IS_ALONE";

/// Whether this process is one that [`run_alone`] has started.
pub fn is_alone() -> bool {
    env::var_os(IS_ALONE).is_some()
}

/// Runs the test that the closure `within` was written in as a new process, and returns what that printed.
pub fn run_alone<T>(within: &T, variables: &[(&str, &str)]) -> String {
    let (_, name) = std::any::type_name_of_val(within).split_once("::").unwrap();
    let mut command = Command::new("timeout");
    command.arg("60").arg(env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", name.trim_end_matches("::{{closure}}")]);
    let output = command.env(IS_ALONE, "1").envs(variables.iter().copied()).output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(
        output.status.success() && printed.contains("1 passed"),
        "{variables:?}: {}\n{printed}",
        output.status
    );
    printed
}

/// Runs `body`, a closure that is the whole of a test, in a process of its own.
pub fn alone(body: impl FnOnce()) {
    if is_alone() { body() } else { _ = run_alone(&body, &[]) }
}

/// Lets a test that is [`alone`] map only one more MiB.
pub fn limit_memory() {
    let sizes = fs::read_to_string("/proc/self/statm").unwrap();
    let pages: u64 = sizes.split(' ').next().unwrap().parse().unwrap();
    let limit = Some(pages * rustix::param::page_size() as u64 + (1 << 20));
    setrlimit(Resource::As, Rlimit { current: limit, maximum: limit }).unwrap();
}
