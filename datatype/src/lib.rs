//! Canelé's datatype engine: layouts, cursors and pack loops.
//!
//! A [`Datatype`] is built with MPI's constructors. Its [`Layout`] is the normal form of the bytes that
//! it selects: a small tree of [`Node`]s. A [`Cursor`] packs, unpacks or lists any range of those bytes,
//! and [`Plan`] says which of these suits a message. Nothing here does I/O or touches a GPU.
//!
//! ```
//! use canele_datatype::{Cursor, Datatype, Primitive};
//!
//! let mut matrix = [[1u8, 2, 3], [4, 5, 6]];
//! let column = Datatype::vector(2, 1, 3, &Datatype::primitive(Primitive::U8))?;
//! let columns = Datatype::resized(&column, 0, 1)?;
//!
//! let mut packed = [0; 6];
//! // SAFETY: three columns cover exactly `matrix`, which nothing else uses meanwhile.
//! let mut cursor = unsafe { Cursor::new(columns.layout(), matrix.as_mut_ptr().cast(), 3) };
//! cursor.pack_into(&mut packed);
//! assert_eq!(packed, [1, 4, 2, 5, 3, 6]);
//! # Ok::<(), canele_datatype::TypeError>(())
//! ```

mod array;
mod bounds;
mod copy;
mod cursor;
mod datatype;
mod error;
mod layout;
#[cfg(any(test, feature = "testing"))]
pub mod model;
mod node;
mod normalise;
mod operation;
mod order;
mod plan;
mod primitive;
mod runs;
mod section;
mod signature;
mod stores;
#[cfg(test)]
mod tests;

pub use array::{Distribution, Order};
pub use copy::copy_bytes;
pub use cursor::Cursor;
pub use datatype::Datatype;
pub use error::TypeError;
pub use layout::Layout;
pub use node::{Blocks, Dim, Field, Node, Record, Strided};
pub use operation::{Operation, Scalar};
pub use plan::{Method, Plan, Thresholds};
pub use primitive::Primitive;
pub use section::Section;
pub use stores::{Packer, Stores};
