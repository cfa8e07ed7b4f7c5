//! Several views of one buffer at once.

use std::fmt;
use std::ptr;

use bytemuck::Pod;
use canele_base::Result;
use canele_datatype::Cursor;

use super::{Layout, View, ViewMut, argument};

/// Layouts to send from and layouts to receive into, which are known not to get in each other's way.
///
/// A halo exchange has many messages under way in one array. Rust lends the array only once, and this divides
/// the loan, as `split_at_mut` does. Making one sorts the layouts' blocks, so make it once.
///
/// ```
/// use canele::{Layout, Split};
///
/// canele::run(|world| {
///     // A row with a ghost cell at each end, in a ring of processes.
///     let mut row = [0, 1, 2, 3, 0];
///     let cell = |at| Layout::subarray([5], [1], [at]);
///     let halo = Split::new([&cell(1)?, &cell(3)?], [&cell(4)?, &cell(0)?])?;
///     let (left, right) = ((world.rank() + world.size() - 1) % world.size(), (world.rank() + 1) % world.size());
///
///     let (edges, ghosts) = halo.apply(&mut row)?;
///     world.scope(|scope| {
///         for ((edge, ghost), (to, from)) in edges.into_iter().zip(ghosts).zip([(left, right), (right, left)]) {
///             scope.receive(ghost, from, 0)?;
///             scope.send(edge, to, 0)?;
///         }
///         Ok(())
///     })?;
///     assert_eq!(row, [3, 1, 2, 3, 1]);
///     Ok::<(), canele::Error>(())
/// })?;
/// # Ok::<(), canele::Error>(())
/// ```
#[derive(Clone)]
pub struct Split<T> {
    sources: Vec<Layout<T>>,
    targets: Vec<Layout<T>>,
}

impl<T: Pod> Split<T> {
    /// Sources may share elements with each other.
    ///
    /// # Errors
    /// If a target has an element twice, or shares one with any other layout.
    pub fn new<'a>(
        sources: impl IntoIterator<Item = &'a Layout<T>>,
        targets: impl IntoIterator<Item = &'a Layout<T>>,
    ) -> Result<Self> {
        let split = Self {
            sources: sources.into_iter().cloned().collect(),
            targets: targets.into_iter().cloned().collect(),
        };
        let mut blocks = Vec::new();
        for (layouts, is_target) in [(&split.sources, false), (&split.targets, true)] {
            for layout in layouts {
                // SAFETY: one element of any type fits in memory, and listing touches none.
                let mut cursor = unsafe { Cursor::new(layout.datatype.layout(), ptr::null_mut(), 1) };
                cursor
                    .blocks(usize::MAX, usize::MAX, |start, len| blocks.push((start.addr(), len, is_target)));
            }
        }
        blocks.sort_unstable();
        let (mut used_until, mut written_until) = (0, 0);
        for (start, len, is_target) in blocks {
            if start < if is_target { used_until } else { written_until } {
                let element = start / size_of::<T>();
                return Err(argument(format!(
                    "element {element} is selected twice, and received into; a target must overlap nothing"
                )));
            }
            used_until = used_until.max(start + len);
            if is_target {
                written_until = start + len;
            }
        }
        Ok(split)
    }

    /// A view of `buffer` for each source and for each target, in their order.
    ///
    /// # Errors
    /// As for [`View::select`].
    #[expect(clippy::type_complexity, reason = "a name for the pair would tell less")]
    pub fn apply<'a>(
        &'a self,
        buffer: impl Into<ViewMut<'a, T>>,
    ) -> Result<(Vec<View<'a, T>>, Vec<ViewMut<'a, T>>)> {
        let buffer = buffer.into();
        // SAFETY: each view is narrowed to a layout, of which `new` found the targets apart from all others.
        let select = |layout| unsafe { buffer.alias() }.select(layout);
        let sources =
            self.sources.iter().map(|layout| select(layout).map(View::from)).collect::<Result<_>>()?;
        Ok((sources, self.targets.iter().map(select).collect::<Result<_>>()?))
    }
}

impl<T: Pod> fmt::Debug for Split<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Split").field("sources", &self.sources).field("targets", &self.targets).finish()
    }
}
