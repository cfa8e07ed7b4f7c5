//! A program of the safe Rust API. Its argument names what to do.

use std::alloc::{self, GlobalAlloc, System};
use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use canele::{Comm, Layout, Op, View, ViewMut};
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtrMut};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let task = std::env::args().nth(1).unwrap_or_default();
    let rank = canele::run(|world| {
        match (&*task, world.rank()) {
            ("collectives", _) => collectives(world)?,
            ("repeat", _) => repeat(world)?,
            ("fail", 1) => return Result::Err("the input is missing".into()),
            ("panic", 1) => panic!("the input is missing"),
            ("abort", 1) => world.abort(7),
            ("twice", _) => {}
            _ => world.barrier()?,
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
    fn new(device: Option<&Arc<CudaStream>>, values: impl Iterator<Item = usize>) -> Result<Self> {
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
