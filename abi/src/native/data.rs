//! `nm_data.h`, and the descriptors of `nm_mpi_nmad.h`.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ops::Range;

use canele::raw::mail::Data;
use canele_mpi::native::Typed;
use canele_mpi::{Address, Names, Result, TypeHandle};

use super::{List, NATIVE, Out, given, invalid, runtime, status, value};

type Apply = extern "C" fn(Address, usize, *mut c_void);
type Traversal = extern "C" fn(*const Content, Apply, *mut c_void);

/// `struct nm_data_s`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Descriptor {
    /// That of the program's layout. For the library's, `content` is a [`Builtin`].
    traversal: Option<Traversal>,
    mark: u64,
    content: Content,
}

#[derive(Clone, Copy)]
#[repr(C)]
union Content {
    builtin: Builtin,
    room: [MaybeUninit<u64>; 8],
}

#[derive(Clone, Copy)]
enum Builtin {
    Run(Address, usize),
    Runs(*mut Run, i32),
    Typed(Typed),
}

/// `struct iovec`
#[derive(Clone, Copy)]
#[repr(C)]
struct Run(Address, usize);

const _: () = assert!(size_of::<Descriptor>() == 80);

// SAFETY: the module's condition holds on any thread.
unsafe impl Send for Descriptor {}

impl Descriptor {
    /// Tells one that has been built from stray bytes: `NM_DATA_MARK`.
    const MARK: u64 = 0x6e6d_5f64_6174_615f;

    fn of(builtin: Builtin) -> Self {
        Self { traversal: None, mark: Self::MARK, content: Content { builtin } }
    }

    /// The bytes that it describes now.
    pub fn data(&self) -> Result<Data> {
        extern "C" fn add(start: Address, len: usize, runs: *mut c_void) {
            // SAFETY: a traversal passes on its context, which is the vector below.
            unsafe { &mut *runs.cast::<Vec<(Address, usize)>>() }.push((start, len));
        }
        if self.mark != Self::MARK {
            return Err(invalid(
                "the descriptor has not been built; call nm_data_contiguous_build or its like",
            ));
        }
        if let Some(traversal) = self.traversal {
            let mut runs = Vec::<(Address, usize)>::new();
            traversal(&raw const self.content, add, (&raw mut runs).cast());
            return Ok(Data::runs(runs)?);
        }
        // SAFETY: with no traversal, it is from `of`.
        match unsafe { self.content.builtin } {
            Builtin::Run(start, len) => run(start, len),
            Builtin::Runs(first, count) => Ok(Data::runs(
                List(first).first(count, "the iovec")?.iter().map(|&Run(start, len)| (start, len)),
            )?),
            Builtin::Typed(typed) => NATIVE.typed_data(typed),
        }
    }
}

pub fn described(descriptor: Option<&Descriptor>) -> Result<Data> {
    given(descriptor, "the descriptor")?.data()
}

pub fn run(start: Address, len: usize) -> Result<Data> {
    Ok(Data::run(start, len)?)
}

/// Copies as much as both have.
pub fn copy(from: &Data, to: &Data) -> Result<()> {
    Ok(from.copy_to(to, runtime().ok())?)
}

fn range(data: &Data, offset: usize, len: usize) -> Result<Range<usize>> {
    let refusal =
        || invalid(format!("{len} bytes from {offset} on are not within a descriptor of {}", data.len()));
    Ok(offset..offset.checked_add(len).filter(|&end| end <= data.len()).ok_or_else(refusal)?)
}

#[unsafe(no_mangle)]
extern "C" fn nm_data_contiguous_build(data: Out<Descriptor>, start: Address, len: usize) {
    status(|| data.set(|| Ok(Descriptor::of(Builtin::Run(start, len)))));
}

#[unsafe(no_mangle)]
extern "C" fn nm_data_iov_build(data: Out<Descriptor>, runs: List<Run>, count: i32) {
    status(|| data.set(|| Ok(Descriptor::of(Builtin::Runs(runs.0, count)))));
}

#[unsafe(no_mangle)]
extern "C" fn nm_data_size(data: Option<&Descriptor>) -> usize {
    value(0, || Ok(described(data)?.len()))
}

#[unsafe(no_mangle)]
extern "C" fn nm_data_copy_from(data: Option<&Descriptor>, offset: usize, len: usize, to: Address) -> i32 {
    status(|| {
        let data = described(data)?;
        copy(&data.part(range(&data, offset, len)?), &run(to, len)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_data_copy_to(data: Option<&Descriptor>, offset: usize, len: usize, from: Address) -> i32 {
    status(|| {
        let data = described(data)?;
        copy(&run(from, len)?, &data.part(range(&data, offset, len)?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_data_copy(to: Option<&Descriptor>, from: Option<&Descriptor>) -> i32 {
    status(|| {
        let (to, from) = (described(to)?, described(from)?);
        range(&to, 0, from.len()).and_then(|_| copy(&from, &to))
    })
}

#[unsafe(no_mangle)]
extern "C" fn nm_data_traversal_apply(data: Option<&Descriptor>, apply: Option<Apply>, context: *mut c_void) {
    status(|| {
        let (data, apply) = (described(data)?, given(apply, "apply")?);
        data.runs_in(0..data.len()).into_iter().for_each(|(start, len)| apply(start, len, context));
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn nm_mpi_nmad_data_get(
    data: Out<Descriptor>,
    address: Address,
    datatype: TypeHandle,
    count: i64,
) -> i32 {
    const NAMES: &Names = &Names { buffer: "ptr", count: "count", datatype: "datatype" };
    // A failure must not leave an earlier descriptor to be used again.
    Out(data.0).offer(Descriptor { mark: 0, ..Descriptor::of(Builtin::Run(address, 0)) });
    let lend = || NATIVE.lend_type(canele_mpi::Data { address, count, datatype, names: NAMES });
    status(|| data.set(|| Ok(Descriptor::of(Builtin::Typed(lend()?)))))
}

#[unsafe(no_mangle)]
extern "C" fn nm_mpi_nmad_data_release(datatype: TypeHandle) -> i32 {
    status(|| NATIVE.release_type(datatype))
}
