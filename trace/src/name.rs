//! Names that a user chose, which may hold any bytes.

use std::fmt::{self, Display, Write};
use std::sync::Arc;

use crate::field::Field;

/// Any bytes. It displays as text, with `\xff` for each byte that is not UTF-8 or is of a control character other
/// than a line feed.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<[u8]>);

impl Name {
    /// Writes it with escapes for the characters that are `special`.
    fn escape(&self, out: &mut impl Write, is_special: fn(char) -> bool) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for each in chunk.valid().chars() {
                if is_special(each) {
                    write_escapes(out, each.encode_utf8(&mut [0; 4]).as_bytes())?;
                } else {
                    out.write_char(each)?;
                }
            }
            write_escapes(out, chunk.invalid())?;
        }
        Ok(())
    }
}

fn write_escapes(out: &mut impl Write, bytes: &[u8]) -> fmt::Result {
    bytes.iter().try_for_each(|byte| write!(out, "\\x{byte:02x}"))
}

impl<T: AsRef<[u8]> + ?Sized> From<&T> for Name {
    fn from(bytes: &T) -> Self {
        Self(bytes.as_ref().into())
    }
}

impl Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.escape(out, |each| each.is_control() && each != '\n')
    }
}

/// PAJE has no escapes of its own, so a string holds no quote and no line break. Its readers also stumble on an empty
/// one, which is therefore a lone backslash.
impl Field for Name {
    const KIND: &str = "string";

    fn write(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if self.0.is_empty() { "\"\\" } else { "\"" })?;
        self.escape(out, |each| each.is_control() || matches!(each, '"' | '\\'))?;
        out.write_char('"')
    }

    fn parse(word: &str) -> Option<Self> {
        if word == "\\" {
            return Some(Self::default());
        }
        let mut parts = word.split('\\');
        let mut bytes = Vec::from(parts.next()?);
        for part in parts {
            let (digits, rest) = part.strip_prefix('x')?.split_at_checked(2)?;
            bytes.push(u8::from_str_radix(digits, 16).ok()?);
            bytes.extend(rest.as_bytes());
        }
        Some(Self(bytes.into()))
    }
}
