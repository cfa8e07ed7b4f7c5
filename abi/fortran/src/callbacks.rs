//! The procedures that Fortran hands to MPI, where they are called otherwise than C's.
//!
//! Error handlers and reduction operators are called alike. Those of attributes are `libmpi`'s concern.

use std::mem::transmute;

use crate::predefined::is_no_conversion;

/// A procedure whose arguments are not yet known.
type Procedure = *mut u8;

/// The procedures of a generalized request, and the variable that they are given.
#[repr(C)]
struct Request {
    query: unsafe extern "C" fn(*mut i64, *mut i32, &mut i32),
    free: unsafe extern "C" fn(*mut i64, &mut i32),
    cancel: unsafe extern "C" fn(*mut i64, &mut i32, &mut i32),
    state: *mut i64,
}

/// The error code that `call` leaves.
fn code_of(call: impl FnOnce(&mut i32)) -> i32 {
    let mut code = crate::SUCCESS;
    call(&mut code);
    code
}

#[expect(clippy::missing_transmute_annotations, reason = "the fields have the types")]
pub unsafe fn grequest_start(
    query: Procedure,
    free: Procedure,
    cancel: Procedure,
    state: *mut i64,
    request: *mut i32,
) -> i32 {
    unsafe extern "C" {
        fn MPI_Grequest_start(
            query: extern "C" fn(&Request, *mut i32) -> i32,
            free: extern "C" fn(*mut Request) -> i32,
            cancel: extern "C" fn(&Request, i32) -> i32,
            state: *mut Request,
            request: *mut i32,
        ) -> i32;
    }
    extern "C" fn on_query(this: &Request, status: *mut i32) -> i32 {
        // SAFETY: the crate's condition.
        code_of(|code| unsafe { (this.query)(this.state, status, code) })
    }
    extern "C" fn on_free(this: *mut Request) -> i32 {
        // SAFETY: MPI frees a request once, after its other callbacks.
        let this = unsafe { Box::from_raw(this) };
        // SAFETY: the crate's condition.
        code_of(|code| unsafe { (this.free)(this.state, code) })
    }
    extern "C" fn on_cancel(this: &Request, mut is_complete: i32) -> i32 {
        // SAFETY: the crate's condition.
        code_of(|code| unsafe { (this.cancel)(this.state, &mut is_complete, code) })
    }
    // SAFETY: the crate's condition. A request that is refused is never called back.
    unsafe {
        let this =
            Request { query: transmute(query), free: transmute(free), cancel: transmute(cancel), state };
        let this = Box::into_raw(Box::new(this));
        let code = MPI_Grequest_start(on_query, on_free, on_cancel, this, request);
        if code != crate::SUCCESS {
            drop(Box::from_raw(this));
        }
        code
    }
}

/// The procedures of a representation of data, whose counts are `Count`s.
struct Representation<Count> {
    /// For reading, and for writing.
    convert: [unsafe extern "C" fn(*mut u8, &mut i32, &mut Count, *mut u8, &mut i64, &mut i64, &mut i32); 2],
    extent: unsafe extern "C" fn(&mut i32, *mut i64, &mut i64, &mut i32),
    state: i64,
}

#[expect(clippy::missing_transmute_annotations, reason = "the fields have the types")]
pub unsafe fn register_datarep<Count>(
    name: *mut u8,
    read: Procedure,
    write: Procedure,
    extent: Procedure,
    state: i64,
) -> i32 {
    unsafe extern "C" {
        fn MPI_Register_datarep(_: *mut u8, _: Procedure, _: Procedure, _: Procedure, _: *mut u8) -> i32;
        fn MPI_Register_datarep_c(_: *mut u8, _: Procedure, _: Procedure, _: Procedure, _: *mut u8) -> i32;
    }
    extern "C" fn on_convert<Count, const WAY: usize>(
        own: *mut u8,
        mut datatype: i32,
        mut count: Count,
        file: *mut u8,
        mut position: i64,
        this: &Representation<Count>,
    ) -> i32 {
        // SAFETY: the crate's condition.
        code_of(|code| unsafe {
            this.convert[WAY](own, &mut datatype, &mut count, file, &mut position, &mut { this.state }, code)
        })
    }
    extern "C" fn on_extent<Count>(mut datatype: i32, extent: *mut i64, this: &Representation<Count>) -> i32 {
        // SAFETY: the crate's condition.
        code_of(|code| unsafe { (this.extent)(&mut datatype, extent, &mut { this.state }, code) })
    }
    let unless_null =
        |given, own: Procedure| if is_no_conversion(given) { Procedure::default() } else { own };
    let on_read = unless_null(read, on_convert::<Count, 0> as Procedure);
    let on_write = unless_null(write, on_convert::<Count, 1> as Procedure);
    let register = if size_of::<Count>() == 4 { MPI_Register_datarep } else { MPI_Register_datarep_c };
    // SAFETY: the crate's condition. A representation lasts as long as the process.
    unsafe {
        let this =
            Representation::<Count> { convert: transmute([read, write]), extent: transmute(extent), state };
        register(
            name,
            on_read,
            on_write,
            on_extent::<Count> as Procedure,
            Box::into_raw(Box::new(this)).cast(),
        )
    }
}
