//! Starting and ending MPI, and what a program may ask about its surroundings.

pub mod gpus;

use std::collections::HashMap;
use std::{ptr, thread};

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

use crate::constants::*;
use crate::point_to_point::buffered;
use crate::{Class, CommHandle, Error, InfoHandle, Mpi, Process, Result};

/// What `MPI_Alloc_mem` has given out, by address.
pub(crate) type Allocations = HashMap<usize, Vec<Line>>;

/// The unit of an allocation, which thus shares no cache line with another.
#[repr(align(64))]
pub(crate) struct Line(#[expect(dead_code, reason = "only the program reads it")] [u8; 64]);

/// `MPI_Init`
pub fn init(process: &'static Process) -> Result<()> {
    process.start(THREAD_SINGLE)
}

/// `MPI_Init_thread`. Every level is provided as asked.
pub fn init_thread(process: &'static Process, required: i32) -> Result<i32> {
    if !(THREAD_SINGLE..=THREAD_MULTIPLE).contains(&required) {
        return Err(Error::argument(Class::Arg, "required", required, "an MPI_THREAD_ constant"));
    }
    process.start(required).map(|()| required)
}

/// `MPI_Finalize`
pub fn finalize(mpi: &Mpi) -> Result<()> {
    buffered::detach(mpi)?;
    mpi.process.end()
}

/// `MPI_Abort`. It ends the whole job, whatever the communicator.
pub fn abort(process: &Process, _: CommHandle, errorcode: i32) -> Result<()> {
    process.abort(errorcode, &format!("MPI_Abort was called with code {errorcode}"))
}

/// `MPI_Initialized`
pub fn initialized(process: &Process) -> Result<bool> {
    Ok(process.started().is_some())
}

/// `MPI_Finalized`
pub fn finalized(process: &Process) -> Result<bool> {
    Ok(process.has_ended())
}

/// `MPI_Query_thread`
pub fn query_thread(mpi: &Mpi) -> Result<i32> {
    Ok(mpi.thread_level)
}

/// `MPI_Is_thread_main`
pub fn is_thread_main(mpi: &Mpi) -> Result<bool> {
    Ok(mpi.main_thread == thread::current().id())
}

/// `MPI_Wtime`
pub fn wtime(_: &Process) -> f64 {
    seconds(clock_gettime(ClockId::Monotonic))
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
    Ok(rustix::system::uname().nodename().to_bytes().into())
}

/// `MPI_Alloc_mem`
pub fn alloc_mem(mpi: &Mpi, size: i64, info: InfoHandle) -> Result<usize> {
    info.check()?;
    let bytes = usize::try_from(size).map_err(|_| Error::argument(Class::Arg, "size", size, "0 or more"))?;
    let mut memory = Vec::<Line>::new();
    let refused = |_| Error::new(Class::NoMem, format!("the system refused {size} bytes"));
    memory.try_reserve_exact(bytes.div_ceil(size_of::<Line>()).max(1)).map_err(refused)?;
    let address = memory.as_mut_ptr().expose_provenance();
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

/// `MPI_Comm_get_attr`, for the predefined attributes, which every communicator has.
pub fn comm_get_attr(mpi: &Mpi, comm: CommHandle, keyval: i32, value: &mut usize) -> Result<bool> {
    mpi.objects().comms.get(comm, "comm")?;
    let address = |value: &'static i32| ptr::from_ref(value).expose_provenance();
    *value = match keyval {
        TAG_UB => address(&i32::MAX),
        HOST => address(&PROC_NULL),
        IO => address(&ANY_SOURCE),
        WTIME_IS_GLOBAL => address(&0),
        LASTUSEDCODE => mpi.process.last_class.as_ptr().expose_provenance(),
        UNIVERSE_SIZE | APPNUM => return Ok(false),
        _ => return Err(Error::argument(Class::Keyval, "comm_keyval", keyval, "a predefined key")),
    };
    Ok(true)
}
