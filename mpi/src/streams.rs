//! MPICH's streams, which tie a communicator to a stream of a GPU.
//! [`enqueued`](crate::point_to_point::enqueued) has what is done with them.

use std::sync::Arc;

pub use canele::Stream as GpuStream;
use canele::raw::Turns;
pub use canele::raw::Vendor;
use parking_lot::Mutex;

use crate::communicators::constructors::comm_dup;
use crate::info::{Info, info_set};
use crate::{
    Array, Class, CommHandle, Error, Handle, HandlerHandle, InfoHandle, Mpi, Process, Result, StreamHandle,
};

/// What `MPIX_Stream_create` makes. Its communicators and operations keep it, even if the program frees it.
pub(crate) struct Stream {
    /// Absent unless it is a GPU's.
    pub turns: Option<Arc<Turns>>,
    /// The first error of an enqueued operation that had no status to go to.
    pub unreported: Mutex<Option<Error>>,
}

/// `MPIX_Info_set_hex`
pub fn info_set_hex(
    process: &Process,
    info: InfoHandle,
    key: &[u8],
    value: impl Array<Item = u8>,
    value_size: i32,
) -> Result<()> {
    let negative = |_| Error::argument(Class::Arg, "value_size", value_size, "0 or more");
    let bytes = value.first(value_size.try_into().map_err(negative)?)?;
    info_set(process, info, key, hex::encode_upper(bytes).as_bytes())
}

/// The vendor and the handle of the GPU stream that `info` names, if it has a type.
fn named_in(info: &Info) -> Result<Option<(Vendor, usize)>> {
    let vendor = match info.get("type") {
        None => return Ok(None),
        Some("cudaStream_t") => Vendor::Cuda,
        Some("hipStream_t") => Vendor::Hip,
        Some(other) => {
            let message = format!("info's \"type\" is \"{other}\", but must be cudaStream_t or hipStream_t");
            return Err(Error::new(Class::InfoValue, message));
        }
    };
    let is_handle = |text: &&str| {
        text.len() == 2 * size_of::<usize>() && text.bytes().all(|digit| digit.is_ascii_hexdigit())
    };
    let digits = info.get("value").filter(is_handle).and_then(|text| usize::from_str_radix(text, 16).ok());
    let cure =
        "info's \"value\" is no stream; call MPIX_Info_set_hex(info, \"value\", &stream, sizeof stream)";
    let digits = digits.ok_or_else(|| Error::new(Class::InfoValue, cure))?;
    // The bytes are spelt in the order that they have in memory.
    Ok(Some((vendor, usize::from_ne_bytes(digits.to_be_bytes()))))
}

/// `MPIX_Stream_create`. The program has vouched for the handle in `info`, which `vouch` makes known.
pub fn stream_create(
    mpi: &Mpi,
    (info, vouch): (InfoHandle, impl FnOnce(Vendor, usize) -> GpuStream),
) -> Result<StreamHandle> {
    let open = |(vendor, handle)| Turns::open(&mpi.forever().runtime, vouch(vendor, handle));
    let turns = named_in(&mpi.info(info)?)?.map(open).transpose()?;
    mpi.objects().streams.insert(Arc::new(Stream { turns, unreported: Mutex::new(None) }))
}

/// `MPIX_Stream_free`. An error that it returns for an enqueued operation has been to its handler already.
pub fn stream_free(mpi: &Mpi, handle: &mut StreamHandle) -> Result<()> {
    let stream = mpi.objects().streams.remove(*handle).ok_or_else(|| handle.invalid("stream"))?;
    *handle = StreamHandle::NULL;
    let unreported = stream.unreported.lock().take();
    unreported.map_or(Ok(()), |error| Err(error.to(HandlerHandle::RETURN, CommHandle::NULL)))
}

/// `MPIX_Stream_comm_create`
pub fn stream_comm_create(mpi: &Mpi, comm: CommHandle, handle: StreamHandle) -> Result<CommHandle> {
    let stream = mpi.objects().streams.get(handle).cloned();
    if stream.is_none() && handle != StreamHandle::NULL {
        return Err(handle.invalid("stream"));
    }
    let newcomm = comm_dup(mpi, comm)?;
    mpi.objects().comms.get_mut(newcomm, "newcomm")?.stream = stream.map(|stream| (handle, stream));
    Ok(newcomm)
}

/// `MPIX_Comm_get_stream`. A communicator has one stream at most, whose index is 0.
pub fn comm_get_stream(mpi: &Mpi, comm: CommHandle, idx: i32) -> Result<StreamHandle> {
    let objects = mpi.objects();
    let stream = objects.comms.get(comm, "comm")?.stream.as_ref().filter(|_| idx == 0);
    Ok(stream.map_or(StreamHandle::NULL, |&(handle, _)| handle))
}
