//! Why a constructor refused its arguments.

/// A datatype that cannot be built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TypeError {
    /// A count or a block length is below zero.
    #[error("{argument} is {value}, but must be 0 or more")]
    Negative {
        /// The argument's name, with its index if it is an array.
        argument: String,
        /// What was passed.
        value: i64,
    },
    /// Any other argument is outside what the constructor allows.
    #[error("{argument} is {value}, but must be {allowed}")]
    Argument {
        /// The argument's name, with its index if it is an array.
        argument: String,
        /// What was passed.
        value: i64,
        /// What would have been accepted.
        allowed: String,
    },
    /// The type is too large to describe.
    #[error("the type's {0} would not fit in 64 bits; check its counts, strides and displacements")]
    Overflow(&'static str),
}

pub(crate) type Result<T> = std::result::Result<T, TypeError>;

impl TypeError {
    #[cold]
    pub(crate) fn argument(argument: impl Into<String>, value: i64, allowed: impl Into<String>) -> Self {
        Self::Argument { argument: argument.into(), value, allowed: allowed.into() }
    }
}

/// Checks a count. `argument` is formatted only on failure.
pub(crate) fn non_negative(argument: impl std::fmt::Display, value: i64) -> Result<usize> {
    usize::try_from(value).map_err(|_| TypeError::Negative { argument: argument.to_string(), value })
}

/// Checks that an array has one entry for each of the array `reference`.
pub(crate) fn same_length(argument: &str, len: usize, reference: &str, wanted: usize) -> Result<()> {
    if len == wanted {
        return Ok(());
    }
    let allowed = format!("{wanted}, as that of {reference}");
    Err(TypeError::argument(format!("the length of {argument}"), len as i64, allowed))
}

/// Narrows an exact intermediate result to a machine word.
pub(crate) fn narrow(what: &'static str, value: i128) -> Result<isize> {
    isize::try_from(value).map_err(|_| TypeError::Overflow(what))
}
