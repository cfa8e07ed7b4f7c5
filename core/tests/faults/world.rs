//! A job whose settings, nodes and networks are drawn at random, and whose ranks one thread runs in turn.

use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use canele::raw::{Engine, Guard, Runtime, simulation};
use canele_base::{Counters, Rank, Settings};
use canele_gpu::Gpu;
use canele_gpu::simulated::Fickle;
use canele_transports::Links;
use canele_transports::simulated::{self, Card, Clock, Cluster, Switch};
use fastrand::Rng;
use parking_lot::Mutex;

use crate::device;
use crate::fate::Fate;
use crate::network::{Ledger, Saboteur};

/// The time that passes whenever a driver reads its clock.
const TICK: Duration = Duration::from_micros(1);

/// A rail between nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rail {
    /// The link that serves network libraries, over a mock of one.
    Fabric,
    /// The InfiniBand driver, over cards that lose, repeat and reorder datagrams.
    Verbs,
    /// A link that has only packets.
    Packets,
}

pub struct World {
    pub runtimes: Vec<Runtime>,
    pub fate: Arc<Fate>,
    pub has_devices: bool,
    /// Whether a link watches some peer of each rank. Otherwise only a launcher would notice a death.
    pub notices_deaths: bool,
    pub description: String,
    pub gpus: Arc<Fickle>,
    ledgers: Vec<Arc<Mutex<Ledger>>>,
    switches: Vec<Switch>,
}

impl World {
    pub fn new(size: u32, dice: &mut Rng, fate: &Arc<Fate>) -> Self {
        let (variables, has_devices) = (draw_variables(dice), dice.bool());
        let (mut settings, _) = Settings::parse(variables.iter().copied()).unwrap();
        settings.cuda_library = device::DRIVER.clone();
        // Each rank of a large job would have the pools of a network.
        let per_node = if size > 8 { size } else { dice.choice([1, 1, 1, 2, size, size]).unwrap() };
        let rails = if per_node < size { draw_rails(dice) } else { &[] };
        let has_gpu_direct = has_devices && !rails.contains(&Rail::Verbs) && dice.u8(..3) > 0;
        let credit = dice.choice([Some(20 << 10), Some(100 << 10), None]).unwrap();

        let mut description = format!(
            "{size} ranks, {per_node} to a node; rails {rails:?}; devices {has_devices}; \
             GPU Direct {has_gpu_direct}; credit {credit:?};"
        );
        variables.iter().for_each(|(name, value)| write!(description, " {name}={value}").unwrap());
        let mut world = Self {
            runtimes: Vec::new(),
            fate: fate.clone(),
            has_devices,
            notices_deaths: rails.first().is_some_and(|&rail| rail != Rail::Packets),
            description,
            gpus: gpus(fate.clone()),
            ledgers: (0..size).map(|_| Arc::default()).collect(),
            switches: Vec::new(),
        };
        let links = world.connect(per_node, rails, has_gpu_direct, &settings, dice);
        let off = Settings { gpu_support: Some(false), ..Settings::default() };
        let gpu = |_| if has_devices { world.gpus.gpu(&settings).unwrap() } else { Gpu::new(&off) };
        world.runtimes = simulation::runtimes_over(links, &settings, gpu);
        credit
            .into_iter()
            .for_each(|bytes| world.ranks().for_each(|rank| world.engine(rank).set_credit(bytes)));
        world
    }

    /// The drivers of each rank: something like shared memory within a node, and the `rails` beyond.
    fn connect(
        &mut self,
        per_node: u32,
        rails: &[Rail],
        has_gpu_direct: bool,
        settings: &Settings,
        dice: &mut Rng,
    ) -> Vec<Links> {
        let (size, clock) = (self.ledgers.len() as u32, clock());
        let near = self.sabotage(simulated::network(size, dice.u64(..)), 0, false);
        let mut far: Vec<Vec<Links>> = (0..size).map(|_| Vec::new()).collect();
        for (index, rail) in rails.iter().enumerate() {
            let links = match rail {
                Rail::Fabric => simulated::fabric(size, dice.u64(..)),
                Rail::Packets => simulated::network(size, dice.u64(..)),
                Rail::Verbs => {
                    self.switches.push(Switch::with_clock(dice.u64(..), clock.clone()));
                    let cluster = Cluster::new(self.switches.last().unwrap(), size, settings);
                    cluster.join_all(Card::troubled()).unwrap()
                }
            };
            far.iter_mut()
                .zip(self.sabotage(links, index, has_gpu_direct))
                .for_each(|(all, one)| all.push(one));
        }
        let join = |(rank, (near, mut far)): (Rank, (Links, Vec<Links>))| {
            let first = rank - rank % per_node;
            let far = match far.len() {
                0 => return near,
                1 => far.remove(0),
                _ => Links::over_rails(far, settings, clock.clone()),
            };
            far.with_neighbours((first..size.min(first + per_node)).collect(), near)
        };
        (0..).zip(near.into_iter().zip(far)).map(join).collect()
    }

    fn sabotage(&self, links: Vec<Links>, rail: usize, takes_devices: bool) -> Vec<Links> {
        let wrap = |(links, ledger): (Links, _)| {
            links.wrapped(|link| Box::new(Saboteur::new(link, &self.fate, ledger, rail, takes_devices)))
        };
        links.into_iter().zip(&self.ledgers).map(wrap).collect()
    }

    pub fn size(&self) -> u32 {
        self.runtimes.len() as u32
    }

    pub fn ranks(&self) -> std::ops::Range<Rank> {
        0..self.size()
    }

    pub fn is_alive(&self, rank: Rank) -> bool {
        self.fate.dead() != Some(rank)
    }

    pub fn engine(&self, rank: Rank) -> Guard<'_, Engine> {
        self.runtimes[rank as usize].lock()
    }

    pub fn poll(&self, rank: Rank) {
        self.runtimes[rank as usize].poll(|_| Some(()));
    }

    /// Stops a rank for good. Its cards go on as they would after a crash, unless its node `loses_power`.
    pub fn kill(&self, rank: Rank, loses_power: bool) {
        self.fate.kill(rank);
        self.switches.iter().for_each(|switch| switch.set_plugged(rank as usize, !loses_power));
    }

    pub fn is_pinned(&self, address: usize) -> bool {
        self.switches.iter().any(|switch| switch.is_pinned(address))
    }

    /// In words, all that the engines and their links have in use for messages.
    pub fn holdings(&self) -> Vec<String> {
        let (engines, mut all) = (Vec::from_iter(self.ranks().map(|rank| self.engine(rank))), Vec::new());
        for ((rank, engine), ledger) in engines.iter().enumerate().zip(&self.ledgers) {
            let of_links = Some(("transfers", ledger.lock().transfers.len())).filter(|&(_, count)| count > 0);
            let holdings = engine.holdings().into_iter().chain(of_links);
            all.extend(holdings.map(|(things, count)| format!("rank {rank}: {count} {things}")));
            let lost: isize = engines.iter().map(|sender| engine.credit_lost_by(sender).abs()).sum();
            all.extend((lost > 0).then(|| format!("rank {rank}: {lost} bytes of others' credit")));
        }
        let blocks: isize = self.ledgers.iter().map(|ledger| ledger.lock().blocks).sum();
        all.extend((blocks != 0).then(|| format!("{blocks} blocks of links")));
        all
    }

    /// The sum of all ranks'.
    pub fn counters(&self) -> Counters {
        let mut sum = Counters::default();
        self.runtimes.iter().for_each(|runtime| sum += &simulation::counters(runtime));
        sum
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // One rank's kernel may still be using another's memory.
        device::synchronise();
        self.runtimes.iter().for_each(simulation::leave);
        // Unless a panic drops it, the InfiniBand driver lingers for acknowledgements that no rank is left to send.
        let runtimes = std::mem::take(&mut self.runtimes);
        let _ = catch_unwind(AssertUnwindSafe(|| {
            let _dropped = runtimes;
            resume_unwind(Box::new(()))
        }));
    }
}

fn gpus(fate: Arc<Fate>) -> Arc<Fickle> {
    Fickle::new(move |mishap| {
        fate.step();
        fate.strikes(mishap.into())
    })
}

fn clock() -> Clock {
    let readings = AtomicU64::new(0);
    Arc::new(move || TICK * readings.fetch_add(1, Relaxed) as u32)
}

fn draw_rails(dice: &mut Rng) -> &'static [Rail] {
    use Rail::*;
    let choices: [&[_]; 12] = [
        &[Fabric],
        &[Fabric],
        &[Fabric],
        &[Fabric],
        &[Verbs],
        &[Verbs],
        &[Fabric, Fabric],
        &[Fabric, Fabric],
        &[Fabric, Packets, Fabric],
        &[Packets, Fabric],
        &[Fabric, Verbs],
        &[Verbs, Verbs],
    ];
    dice.choice(choices).unwrap()
}

/// An empty value leaves a setting as it is by default.
fn draw_variables(dice: &mut Rng) -> Vec<(&'static str, &'static str)> {
    let choices: [(_, &[_]); 14] = [
        ("NMAD_STRATEGY", &["", "default", "aggreg", "prio"]),
        ("NMAD_SHM_CMA", &["", "1", "1"]),
        ("CANELE_EAGER_LIMIT", &["", "", "0", "100"]),
        ("NMAD_DATA_LARGE_THRESHOLD", &["", "0", "20000"]),
        ("NMAD_DATA_IOV_THRESHOLD", &["", "0", "64"]),
        ("NMAD_DATA_COPY_BLOCKSIZE", &["", "", "0", "3001"]),
        ("NMAD_DRIVER", &["iblr2", "ibsrq", "ibcopy", "ibrcache", "ibsrqrcache", "ibsendrecv"]),
        ("NMAD_RCACHE_POLICY", &["nocache"]),
        ("CANELE_IBVERBS_CONNECT_AFTER", &["", "2"]),
        ("CANELE_IBVERBS_RING_AFTER", &["", "4"]),
        ("CANELE_GPU_POOL_CHUNKS", &["", "1"]),
        ("CANELE_GPU_IPC_CACHE", &["", "", "0", "2"]),
        ("CANELE_GPU_SCRATCH", &["", "", "0"]),
        ("CANELE_GDRCOPY_LIBRARY", &["absent"]),
    ];
    let drawn = choices.map(|(name, values)| (name, *dice.choice(values).unwrap()));
    drawn.into_iter().filter(|(_, value)| !value.is_empty()).collect()
}
