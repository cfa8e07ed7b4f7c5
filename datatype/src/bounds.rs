//! MPI's rules for the size and bounds of a derived type, in checked arithmetic.
//!
//! Invariant: every bound, both extents and the size fit an `isize`, so the distance between any two
//! bytes of a type does too.

use crate::Primitive;
use crate::error::{Result, narrow};

/// A lower and an upper bound. After `resized` the upper may be the smaller.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Interval {
    pub lower: isize,
    pub upper: isize,
}

impl Interval {
    fn new(lower: i128, upper: i128) -> Result<Self> {
        narrow("extent", upper - lower)?;
        Ok(Self { lower: narrow("lower bound", lower)?, upper: narrow("upper bound", upper)? })
    }

    fn moved(self, lower: i128, upper: i128) -> Result<Self> {
        Self::new(self.lower as i128 + lower, self.upper as i128 + upper)
    }

    fn union(self, other: Self) -> Result<Self> {
        Self::new(self.lower.min(other.lower) as i128, self.upper.max(other.upper) as i128)
    }

    pub fn len(self) -> isize {
        self.upper - self.lower
    }
}

/// Where a bound comes from. When types are joined, only the strongest kind counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    #[default]
    Nothing,
    Data,
    Resized,
}

/// The measures of a type. The default is that of the empty type.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bounds {
    pub size: usize,
    /// The bounds that place successive copies.
    pub nominal: Interval,
    /// The bounds of the bytes themselves; zero if there are none.
    pub data: Interval,
    /// Of the lower and the upper nominal bound.
    origins: [Origin; 2],
    alignment: usize,
}

impl Bounds {
    pub const LOWER_MARKER: Self = Self::marker([Origin::Resized, Origin::Nothing]);
    pub const UPPER_MARKER: Self = Self::marker([Origin::Nothing, Origin::Resized]);

    const fn marker(origins: [Origin; 2]) -> Self {
        let nowhere = Interval { lower: 0, upper: 0 };
        Self { size: 0, nominal: nowhere, data: nowhere, origins, alignment: 1 }
    }

    pub fn of(primitive: Primitive) -> Self {
        let size = primitive.size();
        Self {
            alignment: primitive.alignment(),
            ..Self::tight(size, Interval { lower: 0, upper: size as isize })
        }
    }

    /// Those of `size` bytes, whose nominal bounds are their own.
    pub fn tight(size: usize, data: Interval) -> Self {
        Self { size, nominal: data, data, origins: [Origin::Data; 2], alignment: 1 }
    }

    /// `count` copies, `stride` bytes apart.
    pub fn repeated(self, count: usize, stride: isize) -> Result<Self> {
        if count == 0 {
            return Ok(Self::default());
        }
        let reach = (count as i128 - 1) * stride as i128;
        let size = narrow("size", count as i128 * self.size as i128)? as usize;
        Self { size, ..self }.moved(reach.min(0), reach.max(0))
    }

    pub fn shifted(self, by: isize) -> Result<Self> {
        self.moved(by as i128, by as i128)
    }

    fn moved(mut self, lower: i128, upper: i128) -> Result<Self> {
        let [has_lower, has_upper] = self.origins.map(|origin| i128::from(origin != Origin::Nothing));
        self.nominal = self.nominal.moved(has_lower * lower, has_upper * upper)?;
        if self.size > 0 {
            self.data = self.data.moved(lower, upper)?;
        }
        Ok(self)
    }

    pub fn joined(self, other: Self) -> Result<Self> {
        let lower = |bounds: Self| (bounds.origins[0], -(bounds.nominal.lower as i128));
        let upper = |bounds: Self| (bounds.origins[1], bounds.nominal.upper as i128);
        let (lower, upper) = (lower(self).max(lower(other)), upper(self).max(upper(other)));
        Ok(Self {
            size: narrow("size", self.size as i128 + other.size as i128)? as usize,
            nominal: Interval::new(-lower.1, upper.1)?,
            data: match (self.size, other.size) {
                (0, _) => other.data,
                (_, 0) => self.data,
                _ => self.data.union(other.data)?,
            },
            origins: [lower.0, upper.0],
            alignment: self.alignment.max(other.alignment),
        })
    }

    pub fn resized(self, lower: isize, extent: isize) -> Result<Self> {
        let nominal = Interval::new(lower as i128, lower as i128 + extent as i128)?;
        Ok(Self { nominal, origins: [Origin::Resized; 2], ..self })
    }

    /// Rounds the extent up to the strictest alignment, as C pads a struct. Resized bounds stay.
    pub fn padded(mut self) -> Result<Self> {
        if self.origins[1] == Origin::Data {
            let padding = (-self.nominal.len()).rem_euclid(self.alignment as isize);
            self.nominal = self.nominal.moved(0, padding as i128)?;
        }
        Ok(self)
    }
}
