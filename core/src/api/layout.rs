//! Which elements of a buffer make a message.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;
use canele_base::Result;
use canele_datatype::{Datatype, Order, Primitive, TypeError};

use super::argument;

/// A selection of a buffer's elements, in the order in which they travel. Apply it with
/// [`View::select`](crate::View::select).
///
/// Positions count elements of `T` from the start of the buffer. A sender and its receiver may use different
/// layouts. Build a layout once and keep it: a GPU is given its description only once. Cloning is cheap.
///
/// ```
/// use canele::Layout;
///
/// // In a row-major matrix of 100 rows and 8 columns:
/// let first_column = Layout::<f64>::vector(100, 1, 8)?;
/// let third_column = Layout::<f64>::subarray([100, 8], [100, 1], [0, 2])?;
/// let transposed = first_column.repeat(8, 1)?;
/// assert_eq!((third_column.len(), transposed.len()), (100, 800));
/// # Ok::<(), canele::Error>(())
/// ```
#[derive(Clone)]
pub struct Layout<T> {
    pub(super) datatype: Datatype,
    element: PhantomData<T>,
}

impl<T: Pod> Layout<T> {
    /// `count` blocks of `block` elements, which begin `stride` elements apart.
    pub fn vector(count: usize, block: usize, stride: usize) -> Result<Self> {
        Self::new(Datatype::vector(signed(count)?, signed(block)?, signed(stride)?, &Self::element()))
    }

    /// The given blocks, in the given order.
    pub fn blocks(blocks: impl IntoIterator<Item = Range<usize>>) -> Result<Self> {
        let checked = |block: Range<usize>| match block.end.checked_sub(block.start) {
            Some(len) => Ok((signed(len)?, signed(block.start)?)),
            None => Err(argument(format!("the block {block:?} ends before it starts"))),
        };
        let (lens, starts): (Vec<_>, Vec<_>) = blocks.into_iter().map(checked).collect::<Result<_>>()?;
        Self::new(Datatype::indexed(&lens, &starts, &Self::element()))
    }

    /// The box of `subsizes` at `starts` in an array of `sizes`, whose last index varies fastest.
    pub fn subarray<const N: usize>(
        sizes: [usize; N],
        subsizes: [usize; N],
        starts: [usize; N],
    ) -> Result<Self> {
        let all = |values: [usize; N]| values.into_iter().map(signed).collect::<Result<Vec<_>>>();
        Self::new(Datatype::subarray(
            &all(sizes)?,
            &all(subsizes)?,
            &all(starts)?,
            Order::C,
            &Self::element(),
        ))
    }

    /// `count` copies of this layout, each `stride` elements further on than the one before.
    pub fn repeat(&self, count: usize, stride: usize) -> Result<Self> {
        let stride = signed(stride.saturating_mul(size_of::<T>()))?;
        Self::new(Datatype::hvector(signed(count)?, 1, stride, &self.datatype))
    }

    /// How many elements it selects.
    pub fn len(&self) -> usize {
        self.datatype.size() / size_of::<T>()
    }

    /// Whether it selects none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The length of the shortest buffer that holds it. No constructor reaches below a buffer's start.
    pub(super) fn reach(&self) -> usize {
        self.datatype.layout().true_upper_bound() as usize / size_of::<T>()
    }

    fn element() -> Datatype {
        const { assert!(size_of::<T>() > 0, "an element cannot be empty") };
        let byte = Datatype::primitive(Primitive::Byte);
        Datatype::contiguous(size_of::<T>() as i64, &byte).expect("a Rust type fits in memory")
    }

    fn new(built: Result<Datatype, TypeError>) -> Result<Self> {
        built
            .map(|datatype| Self { datatype, element: PhantomData })
            .map_err(|cause| argument(cause.to_string()))
    }
}

impl<T: Pod> fmt::Debug for Layout<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let blocks = self.datatype.layout().blocks(1);
        out.debug_struct("Layout").field("len", &self.len()).field("blocks", &blocks).finish()
    }
}

fn signed(value: usize) -> Result<i64> {
    value
        .try_into()
        .map_err(|_| argument(format!("{value} is too large for a layout; did a subtraction wrap?")))
}
