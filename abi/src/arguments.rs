//! Turns the pointers that C passes into references.
//!
//! Each function refuses a null pointer. Beyond that it relies on the caller of MPI, whom the
//! standard binds: that is the safety condition of everything here. A pointer that is not null is
//! aligned, leads to as many values as the call's arguments say, and is used by nothing else until
//! the call returns.

use std::ffi::{CStr, c_char};
use std::ptr::{self, NonNull};
use std::slice;

use canele_mpi::constants::UNDEFINED;
use canele_mpi::languages::IGNORE;
use canele_mpi::point_to_point::enqueued::LateStatuses;
use canele_mpi::streams::{GpuStream, Vendor};
use canele_mpi::topologies::distributed::{UNWEIGHTED, WEIGHTS_EMPTY, Weights};
use canele_mpi::{Array, Class, Error, OutArray, Result, Status};

#[cold]
#[inline(never)]
pub fn null(name: &str) -> Error {
    Error::new(Class::Arg, format!("{name} is a null pointer"))
}

#[inline]
fn non_null<T>(pointer: *mut T, name: &str) -> Result<NonNull<T>> {
    NonNull::new(pointer).ok_or_else(|| null(name))
}

/// Checks an argument that gives the length of an array.
#[inline]
pub fn length(value: impl Into<i64>, name: &str, class: Class) -> Result<usize> {
    let value = value.into();
    usize::try_from(value).map_err(|_| Error::argument(class, name, value, "0 or more"))
}

/// A variable that the call reads and may change.
#[inline]
pub unsafe fn variable<'a, T>(pointer: *mut T, name: &str) -> Result<&'a mut T> {
    // SAFETY: the module's condition.
    Ok(unsafe { non_null(pointer, name)?.as_mut() })
}

/// An array that the call reads. An empty one may be null.
#[inline]
pub unsafe fn array<'a, T>(pointer: *mut T, name: &str, length: usize) -> Result<&'a [T]> {
    let start = if length == 0 { NonNull::dangling() } else { non_null(pointer, name)? };
    // SAFETY: the module's condition.
    Ok(unsafe { slice::from_raw_parts(start.as_ptr(), length) })
}

/// An array that the call writes. An empty one may be null.
#[inline]
pub unsafe fn array_mut<'a, T>(pointer: *mut T, name: &str, length: usize) -> Result<&'a mut [T]> {
    let start = if length == 0 { NonNull::dangling() } else { non_null(pointer, name)? };
    // SAFETY: the module's condition.
    Ok(unsafe { slice::from_raw_parts_mut(start.as_ptr(), length) })
}

/// A status that the call cannot do without.
pub fn given_status(pointer: *mut Status, name: &str) -> Result<NonNull<Status>> {
    if pointer.addr() == IGNORE {
        return Err(Error::new(
            Class::Arg,
            format!("{name} is MPI_STATUS_IGNORE, which holds nothing to read"),
        ));
    }
    non_null(pointer, name)
}

/// A status that the call writes, unless it is to be ignored.
#[inline]
pub unsafe fn wanted_status<'a>(pointer: *mut Status, name: &str) -> Result<Option<&'a mut Status>> {
    // SAFETY: the module's condition.
    (pointer.addr() != IGNORE).then(|| unsafe { variable(pointer, name) }).transpose()
}

/// Statuses that the call writes; none if they are to be ignored.
#[inline]
pub unsafe fn statuses<'a>(pointer: *mut Status, name: &str, length: usize) -> Result<&'a mut [Status]> {
    // SAFETY: the module's condition.
    unsafe { array_mut(pointer, name, if pointer.addr() == IGNORE { 0 } else { length }) }
}

/// Statuses that are written after the call, unless they are to be ignored. They must last until then.
pub unsafe fn late_statuses(pointer: *mut Status, name: &str, length: usize) -> Result<LateStatuses> {
    if pointer.addr() == IGNORE || length == 0 {
        return Ok(None);
    }
    let address = non_null(pointer, name)?.as_ptr().expose_provenance();
    Ok(Some(Box::new(move |found| {
        assert_eq!(found.len(), length);
        // SAFETY: the module's condition, which here lasts until the stream has gone past the operation.
        unsafe { ptr::with_exposed_provenance_mut::<Status>(address).copy_from(found.as_ptr(), length) }
    })))
}

/// The stream that the program has named in an info object. It must exist during each call that uses it.
pub unsafe fn gpu_stream(vendor: Vendor, handle: usize) -> GpuStream {
    let handle = ptr::with_exposed_provenance_mut(handle);
    // SAFETY: that condition.
    unsafe { if vendor == Vendor::Cuda { GpuStream::cuda(handle) } else { GpuStream::hip(handle) } }
}

/// The bytes of a string that the call reads, which ends in a zero.
pub unsafe fn given_string<'a>(pointer: *mut u8, name: &str) -> Result<&'a [u8]> {
    // SAFETY: the module's condition.
    Ok(unsafe { CStr::from_ptr(non_null(pointer, name)?.as_ptr().cast()) }.to_bytes())
}

/// The strings of an array of them, which may be null.
pub unsafe fn words<'a>(pointer: *mut usize, name: &str, length: usize) -> Result<Vec<&'a [u8]>> {
    // SAFETY: the module's condition.
    unsafe {
        let words = array(pointer.cast::<*mut u8>(), name, if pointer.is_null() { 0 } else { length })?;
        words.iter().map(|&word| given_string(word, name)).collect()
    }
}

/// An array of weights, or a constant that stands for none.
pub unsafe fn given_weights(pointer: *mut i32, name: &'static str) -> Weights<CArray<i32>> {
    match pointer.addr() {
        UNWEIGHTED => Weights::Unweighted,
        WEIGHTS_EMPTY => Weights::Empty,
        // SAFETY: the module's condition.
        _ => Weights::Listed(unsafe { CArray::new(pointer, name) }),
    }
}

/// The arguments for a program, which end in a null pointer; none for `MPI_ARGV_NULL`.
pub unsafe fn arguments<'a>(pointer: *mut usize) -> Vec<&'a [u8]> {
    // SAFETY: the module's condition. Nothing is read beyond the null pointer.
    let word = |index| unsafe {
        pointer.cast::<*const c_char>().add(index).read().as_ref().map(|at| CStr::from_ptr(at))
    };
    (0..).take_while(|_| !pointer.is_null()).map_while(word).map(CStr::to_bytes).collect()
}

/// The arguments for each of `count` programs; none for `MPI_ARGVS_NULL`.
pub unsafe fn argument_lists<'a>(pointer: *mut usize, count: usize) -> Vec<Vec<&'a [u8]>> {
    // SAFETY: the module's condition.
    let list = |index| unsafe { arguments(pointer.cast::<*mut usize>().add(index).read()) };
    (0..count).map(|index| if pointer.is_null() { Vec::new() } else { list(index) }).collect()
}

/// An array that is as long as the call turns out to need, and may be anything if it needs none.
pub struct CArray<T> {
    pointer: *mut T,
    name: &'static str,
}

impl<T> CArray<T> {
    #[inline]
    pub unsafe fn new(pointer: *mut T, name: &'static str) -> Self {
        Self { pointer, name }
    }
}

impl<T: Copy> Array for CArray<T> {
    type Item = T;

    fn first(&self, length: usize) -> Result<&[T]> {
        // SAFETY: the module's condition, which `new` was given. `length` is the standard's.
        unsafe { array(self.pointer, self.name, length) }
    }
}

impl<T> OutArray for CArray<T> {
    type Item = T;

    fn first(&mut self, length: usize) -> Result<&mut [T]> {
        // SAFETY: the module's condition, which `new` was given. `length` is the standard's.
        unsafe { array_mut(self.pointer, self.name, length) }
    }
}

/// Such an array of handles.
#[inline]
pub unsafe fn handles<H>(pointer: *mut H, name: &'static str) -> CArray<H> {
    CArray { pointer, name }
}

/// Such an array for error codes; none for `MPI_ERRCODES_IGNORE`.
pub unsafe fn error_codes(pointer: *mut i32, name: &'static str) -> Option<CArray<i32>> {
    (!pointer.is_null()).then_some(CArray { pointer, name })
}

/// Stores `null` where a failed call was to put a handle, unless that is nowhere.
#[inline]
pub unsafe fn nullify<T>(pointer: *mut T, null: T) {
    if let Some(pointer) = NonNull::new(pointer) {
        // SAFETY: the module's condition.
        unsafe { pointer.write(null) }
    }
}

/// Where a result goes.
pub struct Output<T>(NonNull<T>);

impl<T> Output<T> {
    #[inline]
    pub unsafe fn new(pointer: *mut T, name: &str) -> Result<Self> {
        non_null(pointer, name).map(Self)
    }

    #[inline]
    pub fn set(self, value: impl ToC<T>) {
        // SAFETY: the module's condition, which `new` was given.
        unsafe { self.0.write(value.to_c()) }
    }
}

/// Stores a result of the tool interface, unless the pointer is null.
pub unsafe fn offer<T>(pointer: *mut T, value: impl ToC<T>) {
    if let Some(pointer) = NonNull::new(pointer) {
        Output(pointer).set(value);
    }
}

/// Stores as much of `text` as `length` has room for, and there the bytes stored. With no room or no `pointer`,
/// it stores only the room needed.
pub unsafe fn offer_string(pointer: *mut u8, length: *mut i32, text: &str) {
    // SAFETY: the module's condition.
    let Some(length) = (unsafe { length.as_mut() }) else { return };
    *length = 1 + match NonNull::new(pointer).filter(|_| *length > 0) {
        // SAFETY: the standard has the caller provide `length` bytes.
        Some(pointer) => unsafe { Output(pointer).set_string(text, *length) },
        None => text.len() as i32,
    };
}

impl Output<u8> {
    /// Stores the value of a variable of the tool interface.
    pub unsafe fn set_bytes(self, value: &[u8]) {
        // SAFETY: the standard has the caller provide room for the type and count that the variable reports.
        unsafe { self.0.as_ptr().copy_from_nonoverlapping(value.as_ptr(), value.len()) }
    }

    /// Stores as much of `text` as fits in `room` bytes with a final zero, and gives its length.
    pub unsafe fn set_string(self, text: impl AsRef<[u8]>, room: i32) -> i32 {
        let text = text.as_ref();
        let length = text.len().min(room as usize - 1);
        // SAFETY: the standard has the caller provide `room` bytes, and `text` is the library's.
        unsafe {
            self.0.as_ptr().copy_from_nonoverlapping(text.as_ptr(), length);
            self.0.add(length).write(0);
        }
        length as i32
    }
}

/// A result that C holds as a `T`.
pub trait ToC<T> {
    fn to_c(self) -> T;
}

impl<T> ToC<T> for T {
    #[inline]
    fn to_c(self) -> T {
        self
    }
}

impl ToC<i32> for bool {
    #[inline]
    fn to_c(self) -> i32 {
        self.into()
    }
}

impl ToC<i32> for i64 {
    /// A count that does not fit is `MPI_UNDEFINED`, as the standard says.
    #[inline]
    fn to_c(self) -> i32 {
        self.try_into().unwrap_or(UNDEFINED)
    }
}

/// Takes the launcher's words out of the command line that `MPI_Init` is given, if it is given one.
pub unsafe fn keep_own_arguments(argc: *mut i32, argv: *mut *mut *mut c_char) {
    // SAFETY: these are the arguments of `main`: `argc` strings, which the program may rearrange.
    unsafe {
        if !canele_mpi::has_launcher_arguments() || argc.is_null() || argv.is_null() || (*argv).is_null() {
            return;
        }
        let words = slice::from_raw_parts_mut(*argv, usize::try_from(*argc).unwrap_or(0));
        let texts: Vec<_> = words.iter().map(|&word| CStr::from_ptr(word).to_string_lossy().into()).collect();
        let own = canele_mpi::own_arguments(&texts);
        own.iter().enumerate().for_each(|(to, &from)| words[to] = words[from]);
        words[own.len()..].fill(ptr::null_mut());
        *argc = own.len() as i32;
    }
}
