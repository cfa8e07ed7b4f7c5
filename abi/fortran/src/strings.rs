//! Fortran's strings are padded with blanks, and their lengths are hidden arguments. C's end in a zero.

use std::ptr;

use crate::sentinels::is_no_arguments;

/// A hidden length. Some compilers pass 64 bits and some 32, so only the low half is read.
pub type Length = i32;

/// A string's bytes. An empty one may be anywhere.
fn bytes(first: *mut u8, length: Length) -> *mut [u8] {
    let first = if length > 0 { first } else { ptr::dangling_mut() };
    ptr::slice_from_raw_parts_mut(first, length.max(0) as usize)
}

/// A string for C to read.
pub struct Text(Vec<u8>);

impl Text {
    /// Without its trailing blanks.
    pub unsafe fn whole(first: *mut u8, length: Length) -> Self {
        // SAFETY: the crate's condition.
        let text = unsafe { &*bytes(first, length) };
        let end = text.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
        Self([&text[..end], &[0]].concat())
    }

    /// Without blanks at either end.
    pub unsafe fn trimmed(first: *mut u8, length: Length) -> Self {
        // SAFETY: the crate's condition.
        Self(unsafe { Self::whole(first, length) }.0.into_iter().skip_while(|&byte| byte == b' ').collect())
    }

    pub fn pointer(&mut self) -> *mut u8 {
        self.0.as_mut_ptr()
    }
}

/// Where C may write a string. It has no zero until C does.
pub struct Room([u8; Self::LONGEST]);

impl Room {
    /// `MPI_MAX_LIBRARY_VERSION_STRING`, the largest of the limits.
    const LONGEST: usize = 8192;

    pub fn new() -> Self {
        Self([b' '; Self::LONGEST])
    }

    pub fn pointer(&mut self) -> *mut u8 {
        self.0.as_mut_ptr()
    }

    /// Fills Fortran's string with what C wrote, if it wrote.
    pub unsafe fn store(&self, first: *mut u8, length: Length) {
        if let Some(end) = self.0.iter().position(|&byte| byte == 0) {
            // SAFETY: the crate's condition.
            let string = unsafe { &mut *bytes(first, length) };
            let (text, padding) = string.split_at_mut(end.min(string.len()));
            text.copy_from_slice(&self.0[..text.len()]);
            padding.fill(b' ');
        }
    }
}

/// An array of pointers for C to read, with what they lead to. A null one ends it.
pub struct Pointers<T> {
    _targets: Vec<T>,
    pointers: Vec<*mut u8>,
}

pub type Words = Pointers<Text>;
pub type Lists = Pointers<Words>;

impl<T> Pointers<T> {
    fn to(targets: impl Iterator<Item = T>, pointer: fn(&mut T) -> *mut u8) -> Self {
        let mut targets: Vec<T> = targets.collect();
        let pointers = targets.iter_mut().map(pointer).chain([ptr::null_mut()]).collect();
        Self { _targets: targets, pointers }
    }

    pub fn pointer(&mut self) -> *mut u8 {
        self.pointers.as_mut_ptr().cast()
    }
}

impl Words {
    /// The first `count` strings of an array.
    pub unsafe fn counted(first: *mut u8, length: Length, count: i32) -> Self {
        // SAFETY: the crate's condition.
        let word = |index| unsafe { Text::trimmed(first.offset(index * length as isize), length) };
        Self::to((0..count as isize).map(word), Text::pointer)
    }

    /// Every `step`th string of an array, up to a blank one; none if the step is 0.
    pub unsafe fn arguments(first: *mut u8, length: Length, step: i32) -> Self {
        let places =
            (0..).take_while(|_| step > 0 && !is_no_arguments(first)).map(|index| index * step as isize);
        // SAFETY: the crate's condition. Nothing is read beyond the blank string.
        let words =
            places.map(|index| unsafe { Text::trimmed(first.offset(index * length as isize), length) });
        Self::to(words.take_while(|word| word.0 != [0]), Text::pointer)
    }
}

impl Lists {
    /// The arguments in each of the `count` rows of a matrix.
    pub unsafe fn new(first: *mut u8, length: Length, count: i32) -> Self {
        let step = if is_no_arguments(first) { 0 } else { count };
        // SAFETY: the crate's condition.
        let row =
            |index| unsafe { Words::arguments(first.wrapping_offset(index * length as isize), length, step) };
        Self::to((0..count as isize).map(row), Words::pointer)
    }
}
