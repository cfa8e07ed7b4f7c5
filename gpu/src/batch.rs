//! Movements that go to a stream together: one kernel does all that have gaps, and one event ends them all.

use std::ops::Range;

use canele_base::Result;

use crate::Direction;
use crate::driver::{Driver, Stream};
use crate::kernels::{Kernels, MOST_PARTS, MOST_SHAPES, Movement, Shape};

/// A longer run is left to the copy engines, which move it at the bus's speed and leave the cores alone.
const SHORT_RUN: u64 = 32 << 10;
/// So many short runs are worth a kernel of their own.
const MANY_RUNS: usize = 4;

/// Its vectors keep their room from one use to the next.
#[derive(Default)]
pub(crate) struct Batch {
    /// What may share a kernel, and the distinct shapes of that.
    shared: Vec<Movement>,
    shapes: Vec<Shape>,
    long_runs: Vec<Movement>,
    /// Each moves only the bytes in a range of addresses.
    partial: Vec<(Movement, Range<u64>)>,
}

impl Batch {
    pub fn has_room_for(&self, movement: &Movement) -> bool {
        let is_new = |shape: &&Shape| !self.shapes.contains(shape);
        let new_shapes = [movement.shape, movement.far_shape].iter().filter(is_new).count();
        self.shared.len() + self.long_runs.len() < MOST_PARTS && self.shapes.len() + new_shapes <= MOST_SHAPES
    }

    /// It must [have room](Self::has_room_for).
    pub fn add(&mut self, movement: Movement) {
        if movement.is_one_run() && movement.len > SHORT_RUN {
            return self.long_runs.push(movement);
        }
        for shape in [movement.shape, movement.far_shape] {
            if !self.shapes.contains(&shape) {
                self.shapes.push(shape);
            }
        }
        self.shared.push(movement);
    }

    pub fn add_part(&mut self, movement: Movement, window: Range<u64>) {
        self.partial.push((movement, window));
    }

    /// Queues it all. The inner error is a kernel's refusal, which spares whole runs: they have gone as copies.
    /// After either, some of the rest may be running.
    ///
    /// # Safety
    /// Both sides of each movement, and their tables, must be valid in the current context until it ends.
    pub unsafe fn queue(
        &self,
        driver: &dyn Driver,
        kernels: &Result<Kernels>,
        direction: Direction,
        stream: Stream,
    ) -> Result<Result<()>> {
        let copy = |run: &Movement| {
            let (to, from) = direction.ends(run.first + run.offset, run.far);
            // SAFETY: a run lies in one allocation, and the caller vouches for both sides.
            unsafe { driver.copy(to, from, run.len, stream) }
        };
        // SAFETY: the caller's promise.
        let launch = |movement, window| unsafe {
            kernels.clone()?.launch(driver, direction, movement, window, stream)
        };
        let launched = match &self.shared[..] {
            runs if runs.len() < MANY_RUNS && runs.iter().all(Movement::is_one_run) => None,
            [only] => Some(launch(only, &(0..u64::MAX))),
            // SAFETY: the caller's promise.
            several => Some(kernels.clone().and_then(|kernels| unsafe {
                kernels.launch_many(driver, direction, several, &self.shapes, stream)
            })),
        };
        if launched != Some(Ok(())) {
            self.shared.iter().filter(|movement| movement.is_one_run()).try_for_each(copy)?;
        }
        self.long_runs.iter().try_for_each(copy)?;
        let launch_parts =
            |()| self.partial.iter().try_for_each(|(movement, window)| launch(movement, window));
        Ok(launched.unwrap_or(Ok(())).and_then(launch_parts))
    }

    pub fn clear(&mut self) {
        self.shared.clear();
        self.shapes.clear();
        self.long_runs.clear();
        self.partial.clear();
    }
}
