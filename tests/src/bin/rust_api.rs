//! A program of the safe Rust API. Its argument names what to do, and any others are settings.

use std::alloc::{self, GlobalAlloc, System};
use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use canele::{Comm, ErrorKind, Layout, Op, Stream, View, ViewMut};
use cudarc::driver::result::memcpy_dtod_async;
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtrMut};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let task = std::env::args().nth(1).unwrap_or_default();
    let words: Vec<_> = std::env::args().skip(2).collect();
    let settings: Vec<_> = words.iter().filter_map(|word| word.split_once('=')).collect();
    let rank = canele::run_with(&settings, |world| {
        match (&*task, world.rank()) {
            ("collectives", _) => collectives(world)?,
            ("repeat", _) => repeat(world)?,
            ("stream", _) => stream(world)?,
            ("fail", 1) => return Result::Err("the input is missing".into()),
            ("panic", 1) => panic!("the input is missing"),
            ("abort", 1) => world.abort(7),
            ("twice", _) => {}
            ("barrier" | "fail" | "panic" | "abort", _) => world.barrier()?,
            _ => panic!("there is no task `{task}`"),
        }
        Ok(world.rank())
    })?;
    if task == "twice" {
        canele::run(|world| world.barrier())?;
    }
    println!("rank {rank} is done");
    Ok(())
}

/// The system's allocator, which counts its calls.
struct Counting(AtomicUsize);

#[global_allocator]
static ALLOCATOR: Counting = Counting(AtomicUsize::new(0));

// SAFETY: each call is passed on as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: alloc::Layout) -> *mut u8 {
        self.0.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: alloc::Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Small collectives, over and over.
fn repeat(world: &Comm) -> Result<()> {
    let (mut one, mut all) = ([1.0], vec![0.0; world.size()]);
    let mut rounds = |count| {
        for _ in 0..count {
            world.broadcast(&mut one, 0)?;
            world.allreduce_in_place(&mut one, Op::MAX)?;
            world.allgather(&one, &mut all)?;
            world.barrier()?;
        }
        Result::Ok(ALLOCATOR.0.load(Ordering::Relaxed))
    };
    let (warm, after) = (rounds(100)?, rounds(1000)?);
    // A queue may still grow, the first time that several messages come early.
    assert!(warm > 0 && after - warm < 20, "4,000 warm collectives made {} allocations", after - warm);
    Ok(())
}

/// Words in host or device memory.
enum Words {
    Host(Vec<u64>),
    Device(CudaSlice<u64>),
}

impl Words {
    fn new(device: Device, values: impl Iterator<Item = usize>) -> Result<Self> {
        let values: Vec<u64> = values.map(|value| value as u64).collect();
        let Some(stream) = device else { return Ok(Self::Host(values)) };
        let words = stream.clone_htod(&values)?;
        stream.synchronize()?;
        Ok(Self::Device(words))
    }

    fn view(&mut self) -> ViewMut<'_, u64> {
        match self {
            Self::Host(words) => words.into(),
            Self::Device(words) => {
                let (stream, len) = (words.stream().clone(), words.len());
                let (address, _) = words.device_ptr_mut(&stream);
                // SAFETY: every copy here is waited for, and the view borrows the slice.
                unsafe { ViewMut::from_raw_parts(address as *mut u64, len) }
            }
        }
    }

    #[track_caller]
    fn holds(&self, values: impl Iterator<Item = usize>) -> Result<()> {
        let words = match self {
            Self::Host(words) => words.clone(),
            Self::Device(words) => {
                let copy = words.stream().clone_dtoh(words)?;
                words.stream().synchronize()?;
                copy
            }
        };
        assert!(words.iter().map(|&word| word as usize).eq(values));
        Ok(())
    }
}

/// Every collective, among ranks whose buffers differ in memory and in layout.
fn collectives(world: &Comm) -> Result<()> {
    let stream = CudaContext::new(0)?.new_stream()?;
    for count in [1, 700, 70_001] {
        for turn in 0..3 {
            let [from, into] =
                [0, 1].map(|side| (!(world.rank() + turn + side).is_multiple_of(3)).then_some(&stream));
            reductions(world, count, 1 + (world.rank() / 2 + turn) % 2, from, into)?;
            parts(world, count, turn % world.size(), from, into)?;
        }
    }
    Ok(())
}

type Device<'a> = Option<&'a Arc<CudaStream>>;

fn reductions(world: &Comm, count: usize, stride: usize, from: Device, into: Device) -> Result<()> {
    let (me, size, last) = (world.rank(), world.size(), world.size() - 1);
    let layout = Layout::vector(count, 1, stride)?;
    // Words that rise from `first` by `step`, with gaps of 0.
    let ramp = |first, step| {
        (0..count * stride).map(move |at| if at % stride == 0 { first + at / stride * step } else { 0 })
    };
    let (mut input, mut output) = (Words::new(from, ramp(me, 1))?, Words::new(into, ramp(0, 0))?);

    world.allreduce(input.view().select(&layout)?, output.view().select(&layout)?, Op::SUM)?;
    output.holds(ramp(size * last / 2, size))?;

    world.reduce(
        input.view().select(&layout)?,
        output.view().select(&layout)?,
        Op::new(|first, _| first),
        last,
    )?;
    world.broadcast(output.view().select(&layout)?, last)?;
    output.holds(ramp(0, 1))?;

    world.allreduce_in_place(input.view().select(&layout)?, Op::MAX)?;
    input.holds(ramp(last, 1))
}

fn parts(world: &Comm, count: usize, root: usize, from: Device, into: Device) -> Result<()> {
    let (me, size) = (world.rank(), world.size());
    let part = |rank: usize| rank * count..(rank + 1) * count;
    let blank = |len| Words::new(into, (0..len).map(|_| 0));
    let (mut own, mut all, mut back) = (Words::new(from, part(me))?, blank(size * count)?, blank(count)?);

    world.gather(own.view(), all.view(), root)?;
    world.scatter(all.view(), back.view(), root)?;
    back.holds(part(me))?;

    let mut all = Words::new(from, (0..size * count).map(|_| 0))?;
    world.allgather(own.view(), all.view())?;
    all.holds(0..size * count)?;

    let mut transposed = blank(size * count)?;
    world.alltoall(View::from(all.view()), transposed.view())?;
    transposed.holds((0..size).flat_map(|_| part(me)))
}

/// Rounds in which the device copies what has come to what goes out, with no wait; then each way to fail.
fn stream(world: &Comm) -> Result<()> {
    const ROUNDS: usize = 7;
    let (me, size, count) = (world.rank(), world.size(), 9000);
    let (next, previous) = ((me + 1) % size, (me + size - 1) % size);
    let cuda = CudaContext::new(0)?.new_stream()?;
    let (mut ours, mut theirs) =
        (cuda.alloc_zeros::<u64>(count)?, cuda.clone_htod(&vec![me as u64; count].leak()[..])?);
    let (out, into) = (ours.device_ptr_mut(&cuda).0, theirs.device_ptr_mut(&cuda).0);
    // SAFETY: the stream and both slices outlive every use, and only that stream's work touches them.
    let (stream, view) = unsafe {
        (Stream::cuda(cuda.cu_stream().cast()), |address| ViewMut::from_raw_parts(address as *mut u64, count))
    };
    let (own, mut sum) = ([me + 1], [0]);
    world.on_stream(stream, |queue| {
        for _ in 0..ROUNDS {
            // SAFETY: as above.
            unsafe { memcpy_dtod_async(out, into, 8 * count, cuda.cu_stream()) }.expect("a copy");
            queue.receive(view(into), previous, 0)?;
            queue.send(view(out), next, 0)?;
            queue.wait()?;
        }
        queue.allreduce_in_place(view(out), Op::SUM)?;
        queue.allreduce(&own, &mut sum, Op::SUM)
    })?;
    assert_eq!(sum, [size * (size + 1) / 2]);
    Words::Device(theirs).holds((0..count).map(|_| (me + (size - 1) * ROUNDS) % size))?;
    Words::Device(ours).holds((0..count).map(|_| size * (size - 1) / 2))?;

    let cut = world.on_stream(stream, |queue| {
        queue.send(&[7_usize, 8], next, 1)?;
        queue.receive(&mut sum, previous, 1)?;
        queue.wait()
    });
    assert_eq!((cut.map_err(|error| error.kind()), sum), (Err(ErrorKind::Truncated), [7]));

    // Nobody sends these. The first has started when the body fails, and the second has not.
    let (mut first, mut second) = ([0], [0]);
    let abandoned = world.on_stream(stream, |queue| {
        queue.receive(&mut first, previous, 2)?;
        cuda.synchronize().expect("a wait");
        queue.wait()?;
        queue.receive(&mut second, previous, 2)?;
        std::thread::sleep(std::time::Duration::from_millis(20));
        queue.allreduce_in_place(&mut sum, Op::new(|one, _| one))
    });
    assert!(abandoned.is_err_and(|error| error.to_string().contains("predefined")));
    cuda.synchronize()?;
    world.barrier()?;
    world.send(&[5], next, 2)?;
    world.receive(&mut second, previous, 2)?;
    assert_eq!((first, second), ([0], [5]));
    Ok(())
}
