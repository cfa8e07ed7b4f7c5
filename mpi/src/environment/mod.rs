//! Starting and ending MPI, and what a program may ask about its surroundings.

pub mod gpus;
pub(crate) mod hardware;
pub mod settings;

use std::collections::HashMap;
use std::thread;

use canele::raw::simgrid;
use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

use crate::constants::*;
use crate::point_to_point::buffered;
use crate::{Class, CommHandle, Error, InfoHandle, Mpi, Process, Result, attributes};

/// What `MPI_Alloc_mem` has given out, by address.
pub(crate) type Allocations = HashMap<usize, Vec<Line>>;

/// The unit of an allocation, which thus shares no cache line with another.
#[repr(align(64))]
pub(crate) struct Line(#[expect(dead_code, reason = "only the program reads it")] [u8; 64]);

/// `MPI_Init`
pub fn init(process: &'static Process) -> Result<()> {
    process.start(THREAD_SINGLE).map(drop)
}

/// `MPI_Init_thread`. Every level is provided as asked, unless a session has ruled out the highest.
pub fn init_thread(process: &'static Process, required: i32) -> Result<i32> {
    if !(THREAD_SINGLE..=THREAD_MULTIPLE).contains(&required) {
        return Err(Error::argument(Class::Arg, "required", required, "an MPI_THREAD_ constant"));
    }
    process.start(required)
}

/// `MPI_Finalize`
pub fn finalize(mpi: &Mpi) -> Result<()> {
    mpi.process.check_world()?;
    if mpi.process.is_fork() {
        mpi.process.note_end();
        return Ok(());
    }
    attributes::delete_all(mpi, CommHandle::SELF.into())?;
    attributes::delete_all(mpi, CommHandle::WORLD.into())?;
    buffered::detach_all(mpi)?;
    mpi.process.end()
}

/// `MPI_Abort`. It ends the whole job, whatever the communicator.
pub fn abort(process: &Process, _: CommHandle, errorcode: i32) -> Result<()> {
    process.abort(errorcode, &format!("MPI_Abort was called with code {errorcode}"))
}

/// `MPI_Initialized`
pub fn initialized(process: &Process) -> Result<bool> {
    Ok(process.world.get().is_some())
}

/// `MPI_Finalized`
pub fn finalized(process: &Process) -> Result<bool> {
    Ok(process.has_ended())
}

/// `MPI_Query_thread`
pub fn query_thread(mpi: &Mpi) -> Result<i32> {
    Ok(mpi.process.world.get().map_or(mpi.thread_level, |world| world.thread_level))
}

/// `MPI_Is_thread_main`
pub fn is_thread_main(mpi: &Mpi) -> Result<bool> {
    Ok(mpi.process.world.get().map_or(mpi.main_thread, |world| world.main_thread) == thread::current().id())
}

/// `MPI_Wtime`
pub fn wtime(_: &Process) -> f64 {
    simgrid::read_clock()
        .map_or_else(|| seconds(clock_gettime(ClockId::Monotonic)), |time| time.as_secs_f64())
}

/// `MPI_Wtick`: the clock's step, or that of a double as large as its reading.
pub fn wtick(process: &Process) -> f64 {
    let now = wtime(process);
    seconds(clock_getres(ClockId::Monotonic)).max(now.next_up() - now)
}

fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

/// `MPI_Get_version`
pub fn get_version(_: &Process) -> Result<(i32, i32)> {
    Ok((VERSION, SUBVERSION))
}

/// `MPI_Get_library_version`. It is ASCII, since programs decode it in any locale.
pub fn get_library_version(_: &Process) -> Result<&'static str> {
    Ok(concat!("Canele ", env!("CARGO_PKG_VERSION"), ", with the ABI of MPICH"))
}

/// `MPI_Get_processor_name`
pub fn get_processor_name(_: &Process) -> Result<Vec<u8>> {
    Ok(simgrid::host()
        .map_or_else(|| rustix::system::uname().nodename().to_bytes().into(), String::into_bytes))
}

/// `MPI_Alloc_mem`
pub fn alloc_mem(mpi: &Mpi, size: i64, info: InfoHandle) -> Result<usize> {
    let asked = mpi.info(info)?.number::<usize>("mpi_minimum_memory_alignment");
    let alignment = asked.filter(|alignment| alignment.is_power_of_two()).unwrap_or(1);
    let bytes = usize::try_from(size).map_err(|_| Error::argument(Class::Arg, "size", size, "0 or more"))?;
    let mut memory = Vec::<Line>::new();
    let refused = |_| Error::new(Class::NoMem, format!("the system refused {size} bytes"));
    let lines = bytes.div_ceil(size_of::<Line>()).max(1) + (alignment - 1) / size_of::<Line>();
    memory.try_reserve_exact(lines).map_err(refused)?;
    let address = memory.as_mut_ptr().expose_provenance().next_multiple_of(alignment);
    mpi.objects().allocations.insert(address, memory);
    Ok(address)
}

/// `MPI_Free_mem`. Like `free`, it accepts a null pointer.
pub fn free_mem(mpi: &Mpi, base: usize) -> Result<()> {
    if base == 0 || mpi.objects().allocations.remove(&base).is_some() {
        return Ok(());
    }
    Err(Error::new(
        Class::Base,
        format!("base is {base:#x}, which is not from MPI_Alloc_mem, or has been freed"),
    ))
}
