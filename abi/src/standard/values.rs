//! Translates values between the standard ABI and the library's own, which are MPICH's.

use std::ptr;

use canele_mpi::datatypes::PREDEFINED;
use canele_mpi::files::views::DISPLACEMENT_CURRENT;
use canele_mpi::tools::performance::ALL_HANDLES;
use canele_mpi::topologies::distributed::{UNWEIGHTED, WEIGHTS_EMPTY};
use canele_mpi::{
    Class, CommHandle, FileHandle, GroupHandle, Handle, HandlerHandle, InfoHandle, MessageHandle, OpHandle,
    RequestHandle, SessionHandle, StreamHandle, TypeHandle, WinHandle, constants,
};

const _: () = assert!(constants::UNDEFINED == -32766 && UNWEIGHTED == 10 && WEIGHTS_EMPTY == 11);

/// How the values of one kind of argument differ between the ABIs.
pub trait Translation {
    /// A value as the program has it.
    type Standard: Copy;
    /// A value as the library has it.
    type Own: Copy + PartialEq;

    /// What the library takes where the program passes a null pointer to such values.
    const NOWHERE: *mut Self::Own = ptr::null_mut();

    fn own(standard: Self::Standard) -> Self::Own;

    fn standard(own: Self::Own) -> Self::Standard;

    /// A value that the library never stores.
    fn unwritten() -> Self::Own;

    /// Passes on what the library has stored over [`unwritten`](Self::unwritten), if it has.
    #[inline(always)]
    fn store(own: Self::Own, to: &mut Self::Standard) {
        if own != Self::unwritten() {
            *to = Self::standard(own);
        }
    }
}

macro_rules! translation {
    ($type:ty, $unwritten:expr, |$from:ident: $standard:ty| $to_own:expr, |$back:ident: $own:ty| $to_standard:expr) => {
        impl Translation for $type {
            type Standard = $standard;
            type Own = $own;

            #[inline(always)]
            fn own($from: $standard) -> $own {
                $to_own
            }

            #[inline(always)]
            fn standard($back: $own) -> $standard {
                $to_standard
            }

            #[inline(always)]
            fn unwritten() -> $own {
                $unwritten
            }
        }
    };
}

/// A kind of integer, some of whose values are constants.
macro_rules! integers {
    ($type:ident: $($name:literal = $value:literal,)*) => {
        #[allow(dead_code, reason = "some are only the values of attributes")]
        pub struct $type;

        #[allow(dead_code, reason = "likewise")]
        impl $type {
            const FORTH: &[(i32, i32)] = &[$(($value, integer($name)),)*];
            pub const BACK: &[(i32, i32)] = &[$((integer($name), $value),)*];
        }

        translation!(
            $type,
            i32::MIN,
            |it: i32| translate(Self::FORTH, const { &specials(Self::FORTH) }, it),
            |it: i32| translate(Self::BACK, const { &specials(Self::BACK) }, it)
        );
    };
}

/// A kind of integer that is a sum of flags. Both ABIs use the same bits, in different orders.
macro_rules! bits {
    ($type:ident: $($name:literal = $value:literal,)*) => {
        pub struct $type;

        const _: () = assert!($($value)|* == $(integer($name))|*);
        translation!(
            $type,
            i32::MIN,
            |it: i32| it & !($($value)|*) $(| if it & $value == 0 { 0 } else { const { integer($name) } })*,
            |it: i32| it & !($($value)|*) $(| if it & const { integer($name) } == 0 { 0 } else { $value })*
        );
    };
}

/// A kind of handle. One that is not predefined has the same bits in both ABIs.
macro_rules! handles {
    (TypeHandle: $($name:literal = $value:literal,)*) => {
        handles!(TypeHandle, $(($value, datatype($name)),)*);
    };
    ($type:ident: $($name:literal = $value:literal,)*) => {
        handles!($type, $(($value, named($type::NAMED, $name).expect($name)),)*);
    };
    ($type:ident, $($pair:expr,)*) => {
        const _: () = {
            const PAIRS: &[(usize, $type)] = &[$($pair,)*];
            const FIRST: usize = if let [(first, _), ..] = PAIRS { *first } else { 0 };
            const LENGTH: usize = if let [.., (last, _)] = PAIRS { *last + 1 - FIRST } else { 0 };
            const TABLE: &[$type; LENGTH] = &spread(PAIRS, FIRST, $type::NULL);

            translation!(
                $type,
                $type::from_bits(u32::MAX),
                |it: usize| match TABLE.get(it.wrapping_sub(FIRST)) {
                    Some(&own) => own,
                    None => $type::from_bits(it as u32),
                },
                |it: $type| match PAIRS {
                    [(value, null)] if it == *null => *value,
                    [_, _, ..] if it.bits() < $type::PREFIX => search(PAIRS, it),
                    _ => it.bits() as usize,
                }
            );
        };
    };
}

include!(concat!(env!("OUT_DIR"), "/standard_constants.rs"));

/// The address of a buffer. `MPI_IN_PLACE` and `MPI_BUFFER_AUTOMATIC` are 1 and 2, and in MPICH's ABI -1 and -2.
pub struct Buffer;

#[inline(always)]
fn negated_if(is_special: bool, address: *mut u8) -> *mut u8 {
    if is_special { address.map_addr(usize::wrapping_neg) } else { address }
}

translation!(
    Buffer,
    ptr::without_provenance_mut(1),
    |it: *mut u8| negated_if(matches!(it.addr(), 1 | 2), it),
    |it: *mut u8| negated_if(matches!(it.addr().wrapping_neg(), 1 | 2), it)
);

/// The displacement of a view, which may be `MPI_DISPLACEMENT_CURRENT`.
pub struct Displacement;

translation!(Displacement, i64::MIN, |it: i64| exchange(-1, DISPLACEMENT_CURRENT, it), |it: i64| Self::own(
    it
));

/// The handle of a performance variable, which may be `MPI_T_PVAR_ALL_HANDLES`.
pub struct Pvar;

translation!(Pvar, ALL_HANDLES, |it: usize| exchange(1, ALL_HANDLES, it), |it: usize| Self::own(it));

fn exchange<T: PartialEq>(one: T, other: T, value: T) -> T {
    match value {
        _ if value == one => other,
        _ if value == other => one,
        _ => value,
    }
}

/// An error code for the program. Only the classes differ: a code that has a message is the same in both ABIs.
#[inline(always)]
pub fn returned(code: i32) -> i32 {
    if code == constants::SUCCESS { code } else { ErrorCode::standard(code) }
}

/// What -1, -2, -3 and -4 become.
type Specials = [i32; 4];

/// Where a kind has no other constants, as ranks and tags have none, translating it takes no search.
const fn specials(pairs: &[(i32, i32)]) -> Option<Specials> {
    let mut rest = pairs;
    while let [(-4..0, -4..0), others @ ..] = rest {
        rest = others;
    }
    let specials = [permute(pairs, -1), permute(pairs, -2), permute(pairs, -3), permute(pairs, -4)];
    if rest.is_empty() { Some(specials) } else { None }
}

#[inline(always)]
fn translate(pairs: &[(i32, i32)], specials: &Option<Specials>, value: i32) -> i32 {
    match specials {
        Some(specials) => specials.get(!value as u32 as usize).copied().unwrap_or(value),
        None => permute(pairs, value),
    }
}

/// The second of the pair whose first is `value`. Any other value stays, unless it would pass for a constant: it
/// then takes a place that a constant has left. So no two values become one, and the reversed pairs undo this.
#[cold]
#[inline(never)]
const fn permute(pairs: &[(i32, i32)], mut value: i32) -> i32 {
    let mut rest = pairs;
    while let [(from, to), others @ ..] = rest {
        if *from == value {
            return *to;
        }
        rest = others;
    }
    rest = pairs;
    while let [(from, to), others @ ..] = rest {
        (value, rest) = if *to == value { (*from, pairs) } else { (value, others) };
    }
    value
}

/// The standard's value for a handle that may be predefined.
#[inline(never)]
fn search<H: Handle>(pairs: &[(usize, H)], handle: H) -> usize {
    pairs.iter().find(|pair| pair.1 == handle).map_or(handle.bits() as usize, |pair| pair.0)
}

/// The library's own value for an integer constant or a class of errors.
const fn integer(name: &str) -> i32 {
    let mut at = 0;
    while at < Class::ALL.len() {
        if is_same(Class::ALL[at].name(), name) {
            return Class::ALL[at] as i32;
        }
        at += 1;
    }
    named(constants::ALL, name).expect(name)
}

const fn datatype(name: &str) -> TypeHandle {
    let mut at = 0;
    while at < PREDEFINED.len() {
        if is_same(PREDEFINED[at].name, name) {
            return PREDEFINED[at].handle;
        }
        at += 1;
    }
    named(TypeHandle::NAMED, name).expect(name)
}

const fn named<T: Copy>(list: &[(&str, T)], name: &str) -> Option<T> {
    let mut at = 0;
    while at < list.len() {
        if is_same(list[at].0, name) {
            return Some(list[at].1);
        }
        at += 1;
    }
    None
}

const fn is_same(one: &str, other: &str) -> bool {
    one.as_bytes().eq_ignore_ascii_case(other.as_bytes())
}

/// Each handle at the index that its value has, counted from `first`. A value that the ABI reserves gives `null`.
const fn spread<H: Copy, const N: usize>(mut pairs: &[(usize, H)], first: usize, null: H) -> [H; N] {
    let mut table = [null; N];
    while let [(value, handle), rest @ ..] = pairs {
        (table[*value - first], pairs) = (*handle, rest);
    }
    table
}
