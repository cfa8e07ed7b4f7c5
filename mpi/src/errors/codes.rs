//! Error codes. A code holds its class in its low byte, and above that the number of its message.
//! The latest messages are kept; an older code still tells its class. The classes and codes that a
//! program adds are numbered from just above `MPI_ERR_LASTCODE`.

use std::collections::{BTreeMap, VecDeque};

use super::{Class, Error, Result};
use crate::constants::ERR_LASTCODE;

const CLASS_BITS: u32 = 8;
const LAST_NUMBER: i32 = ERR_LASTCODE >> CLASS_BITS;
const KEPT: usize = 256;

/// The messages of recent errors.
pub(crate) struct Codes {
    number: i32,
    recent: VecDeque<(i32, String)>,
    added: BTreeMap<i32, Added>,
}

/// A class or a code of the program's own.
pub(super) struct Added {
    pub class: i32,
    pub text: Option<Vec<u8>>,
}

impl Codes {
    pub const fn new() -> Self {
        Self { number: 0, recent: VecDeque::new(), added: BTreeMap::new() }
    }

    /// A new code, which stands for `message`.
    pub fn issue(&mut self, class: Class, message: String) -> i32 {
        self.number = self.number % LAST_NUMBER + 1;
        let code = self.number << CLASS_BITS | class as i32;
        self.recent.truncate(KEPT - 1);
        self.recent.push_front((code, message));
        code
    }

    pub fn message(&self, code: i32) -> Option<&str> {
        self.recent.iter().find(|(known, _)| *known == code).map(|(_, message)| &**message)
    }

    /// Adds a code to `class`, or else adds a class.
    pub fn add(&mut self, class: Option<i32>) -> i32 {
        let code = self.added.last_key_value().map_or(ERR_LASTCODE, |(&last, _)| last) + 1;
        self.added.insert(code, Added { class: class.unwrap_or(code), text: None });
        code
    }

    pub(super) fn added(&mut self, code: i32) -> Option<&mut Added> {
        self.added.get_mut(&code)
    }

    /// Removes what the program added, unless it has a string.
    pub fn remove(&mut self, code: i32) -> Result<()> {
        if self.added(code).is_some_and(|added| added.text.is_some()) {
            let message = format!("{code} still has a string; call MPI_Remove_error_string first");
            return Err(Error::new(Class::Arg, message));
        }
        self.added.remove(&code);
        Ok(())
    }

    /// A code that the program added to `class`.
    pub fn any_code_of(&self, class: i32) -> Option<i32> {
        self.added.iter().find(|&(&code, added)| added.class == class && code != class).map(|(&code, _)| code)
    }

    /// The highest class that there is.
    pub fn last_class(&self) -> i32 {
        self.added.values().map(|added| added.class).fold(ERR_LASTCODE, i32::max)
    }

    /// The class of a code of the library's own.
    pub fn class(code: i32) -> Option<Class> {
        let class = Class::ALL.iter().find(|class| **class as i32 == code % (1 << CLASS_BITS));
        class.copied().filter(|_| code <= ERR_LASTCODE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_keeps_its_class_after_its_message_is_forgotten_and_numbers_wrap() {
        let mut codes = Codes { number: LAST_NUMBER - 1, ..Codes::new() };
        let old = codes.issue(Class::Rank, "old".into());
        assert_eq!(codes.message(old), Some("old"));
        for _ in 0..KEPT {
            let code = codes.issue(Class::Tag, "new".into());
            assert_eq!((Codes::class(code), codes.message(code)), (Some(Class::Tag), Some("new")));
        }
        assert_eq!((Codes::class(old), codes.message(old)), (Some(Class::Rank), None));
        assert_eq!((Codes::class(-6), Codes::class(i32::MAX - 249)), (None, None));
    }
}
