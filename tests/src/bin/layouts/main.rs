//! `layouts host|all SEED`: rank 0 sends random layouts to the last rank, which receives them in others and
//! compares all of its memory with the naive model's. With `all`, it does so for every pairing of kinds of
//! memory. It prints each pairing with the routes that it took.

mod memory;

use std::collections::{BTreeMap, BTreeSet};

use canele::raw::{Address, Buffer, Envelope, Mode, Runtime, Threads};
use canele_base::{MemoryKind, Settings};
use canele_datatype::Primitive;
use canele_datatype::model::{Description, Sample};
use canele_examples::gpu::Gpu;
use fastrand::Rng;
use memory::Memory;

/// The bytes on each side of a buffer, which nothing may write.
const GUARD: usize = 64;
/// The most memory that a message may be spread over.
const ROOM: usize = 12 << 20;
/// From this size on, the model and the emulated kernels take too long for many messages.
const LONG: usize = 100_000;

/// Each size at which a setting, or a limit of the link, changes what is done; and its neighbours.
fn sizes(settings: &Settings) -> BTreeSet<usize> {
    let set = [settings.large_threshold, settings.eager_limit.unwrap_or(16 << 10), settings.copy_blocksize]
        .map(|size| size as usize);
    let limits = [1, 48, 1 << 10, 8 << 10, 32 << 10, 64 << 10, 128 << 10, 256 << 10, 512 << 10, 1 << 20];
    set.into_iter().chain(limits).flat_map(|size| size.max(1) - 1..=size + 1).collect()
}

/// `len` bytes in blocks of `block` and a little more, which are out of order. The model would list every byte.
fn blocks(len: usize, block: usize, dice: &mut Rng) -> Sample {
    let count = (len / block).max(1);
    let mut places: Vec<_> = (0..count).map(|index| index * (len / count + 10) + dice.usize(..8)).collect();
    dice.shuffle(&mut places);
    let runs: Vec<_> = (0..).zip(places).map(|(index, place)| place..place + (len + index) / count).collect();
    let (lens, places) = runs.iter().map(|run| (run.len() as i64, run.start as i64)).unzip();
    let description = Description::Hindexed(lens, places, Box::new(Description::Primitive(Primitive::Byte)));
    Sample { datatype: description.build().unwrap(), description, count: 1, runs, lowest: 0 }
}

fn bytes(len: usize) -> Sample {
    let byte = Sample::new(Description::Primitive(Primitive::Byte), 1);
    Sample { count: len, runs: Vec::from_iter((len > 0).then_some(0..len)), ..byte }
}

/// Layouts of `len` bytes. The first four are dense, the first two for a fabric too. The fifth is just too sparse,
/// and the others are random.
fn samples(len: usize, random_ones: usize, settings: &Settings, dice: &mut Rng) -> Vec<Sample> {
    let dense = settings.iov_threshold as usize;
    let mut samples = vec![bytes(len)];
    samples.extend(
        [(len / 2).max(dense), settings.large_threshold as usize, dense, dense - 1]
            .map(|block| blocks(len, block, dice)),
    );
    let random = std::iter::repeat_with(|| Sample::of_size(dice.u64(..), len));
    let fitting = random.filter(|sample| sample.memory_len() + 2 * GUARD <= ROOM);
    samples.extend(fitting.take(random_ones));
    samples
}

/// One end of a message.
struct End<'a> {
    memory: &'a Memory<'a>,
    sample: &'a Sample,
    /// What the memory holds at first, guards included.
    contents: &'a [u8],
}

impl End<'_> {
    fn prepare(&self, runtime: &Runtime) -> Buffer<'_> {
        self.memory.write(self.contents);
        // SAFETY: the memory holds every selected byte, and is left alone until the operation has ended.
        let base = unsafe { Address::new(self.sample.base(self.memory.start.wrapping_add(GUARD))) };
        let buffer = Buffer::new(base, self.sample.count, self.sample.datatype.layout());
        assert!(buffer.is_empty() || runtime.lock().memory_kind(buffer) == Ok(self.memory.kind));
        buffer
    }

    fn check(&self, message: &[u8]) {
        let mut expected = self.contents.to_vec();
        self.sample.unpack(message, &mut expected[GUARD..]);
        assert!(
            self.memory.read(expected.len()) == expected,
            "wrong bytes on {}: {:?}",
            self.memory.kind,
            self.sample
        );
    }
}

/// Does this rank's part, and returns the route if that is to receive.
fn transfer(runtime: &Runtime, from: &End, to: &End, is_late: bool) -> Option<String> {
    let (at, last) = (|peer| Envelope { space: 0, peer, tag: 0 }, runtime.size() - 1);
    let source = (runtime.rank() == 0).then(|| from.prepare(runtime));
    let target = (runtime.rank() == last).then(|| to.prepare(runtime));
    let post = |target| runtime.lock().start_receive(target, at(0).into()).unwrap();
    let early = target.filter(|_| !is_late).map(post);
    let send = source.map(|source| runtime.lock().start_send(source, at(last), Mode::Standard).unwrap());
    let route = target.map(|target| {
        let receive = early.unwrap_or_else(|| {
            runtime.wait_until(|engine| engine.probe(at(0).into()));
            post(target)
        });
        let status = runtime.wait(receive).into_result().unwrap();
        assert_eq!(status.len, target.len());
        to.check(&from.sample.pack(&from.contents[GUARD..]));
        format!("{:?}", status.route).split('(').next().unwrap().to_lowercase()
    });
    if let Some(send) = send {
        runtime.wait(send).into_result().unwrap();
        from.check(&[]);
    }
    route
}

fn main() {
    use MemoryKind::*;
    let arguments: Vec<_> = std::env::args().collect();
    let kinds = match &*arguments[1] {
        "all" => &[Host, Pinned, Device, Managed][..],
        "host" => &[Host],
        other => panic!("`{other}` is neither `all` nor `host`"),
    };
    let mut dice = Rng::with_seed(arguments[2].parse().expect("a seed"));
    // PSM2 serves only the device that is chosen before it starts.
    let is_first = kinds.len() > 1 && std::env::var_os("DEVICE_FIRST").is_some();
    let (settings, _) = Settings::from_env().unwrap();
    let choose = |turn| Gpu::choose(turn, &settings).unwrap();
    let first = is_first.then(|| choose(0));
    let runtime = Runtime::start(Threads::any()).unwrap();
    let gpu = first.or_else(|| (kinds.len() > 1).then(|| choose(runtime.rank() as usize)));
    let allocate = |&kind| Memory::new(gpu.as_ref(), kind, ROOM);
    let [sources, targets] = [(); 2].map(|()| kinds.iter().map(allocate).collect::<Vec<_>>());
    let mut noise = vec![0; ROOM + 4096];
    dice.fill(&mut noise);

    let mut routes = BTreeMap::<_, BTreeSet<_>>::new();
    let is_brief = std::env::var_os("TEST_BRIEF").is_some();
    let mut turns = (0..).flat_map(|lap| (0..kinds.len().pow(2)).map(move |pairing| (lap, pairing)));
    for len in sizes(&settings) {
        // Each pairing meets every short size several times, and one of every three long ones.
        let (messages, random_ones) = match (is_brief, len < LONG) {
            (false, true) => (64, 8),
            (false, false) => (6, 1),
            (true, true) => (6, 3),
            (true, false) => (2.max((1 << 20) / len), usize::from(len < 3 * LONG)),
        };
        let samples = samples(len, random_ones, &settings, &mut dice);
        for round in 0..messages {
            let (lap, pairing) = turns.next().expect("there is no end");
            let (source, target) = (&sources[pairing / kinds.len()], &targets[pairing % kinds.len()]);
            let [first, second] = if is_brief && len >= LONG {
                // These are too few to leave their routes to chance, so both ends are dense, or one is sparse.
                let mut ends = if lap % 2 == 0 { [0, 1] } else { [4, dice.usize(..samples.len())] };
                dice.shuffle(&mut ends);
                ends
            } else {
                // Dense layouts meet each other more often than by chance.
                let among = [2, 4, samples.len()][((round + len) % 5).min(2)];
                let first = dice.usize(..among);
                [first, (first + dice.usize(1..among)) % among]
            };
            let [from, to] = [(source, first), (target, second)].map(|(memory, index)| {
                let sample = &samples[index];
                let contents = &noise[dice.usize(..4096)..][..sample.memory_len() + 2 * GUARD];
                End { memory, sample, contents }
            });
            if let Some(route) = transfer(&runtime, &from, &to, dice.bool()) {
                routes.entry(format!("{} to {}", source.kind, target.kind)).or_default().insert(route);
            }
        }
    }
    routes
        .into_iter()
        .for_each(|(pairing, routes)| println!("{pairing}: {}", Vec::from_iter(routes).join(" ")));
    runtime.finalize().unwrap();
}
