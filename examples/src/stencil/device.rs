//! A block in a GPU's memory, and the kernel that advances it.

use std::mem;

use canele::ViewMut;
use canele_base::Settings;

use super::twin;
use crate::Result;
use crate::gpu::{Allocator, Gpu, Kernel, Source};

const STENCIL: Source = Source {
    name: c"stencil",
    parameters: 5,
    code: include_str!("kernel.cu"),
    ptx: include_str!("kernel.ptx"),
    twin: twin::stencil,
};

pub struct DeviceGrid {
    gpu: Gpu,
    kernel: Kernel,
    /// The cells along each axis, without the ghosts.
    size: [usize; 3],
    /// The cells of each grid, with the ghosts.
    len: usize,
    present: *mut f64,
    next: *mut f64,
}

/// Chooses this thread's GPU. Ranks take the GPUs in turn.
pub fn choose_gpu(turn: usize) -> Result<Gpu> {
    Gpu::choose(turn, &Settings::from_env()?.0)
}

impl DeviceGrid {
    /// Uploads `cells`, which are those of a block of `size` and its ghosts.
    pub fn new(gpu: Gpu, size: [usize; 3], cells: &[f64]) -> Result<Self> {
        assert_eq!(cells.len(), size.iter().map(|cells| cells + 2).product());
        let upload = || -> Result<*mut f64> {
            let grid = gpu.allocate(Allocator::Device, size_of_val(cells))?;
            // SAFETY: the grid is new, and as long as `cells`.
            unsafe { gpu.copy(grid, cells.as_ptr().cast(), size_of_val(cells)) }?;
            Ok(grid.cast())
        };
        let (present, next) = (upload()?, upload()?);
        Ok(Self { kernel: gpu.load(&STENCIL)?, gpu, size, len: cells.len(), present, next })
    }

    /// The GPU, in words.
    pub fn device(&self) -> String {
        format!("{} ({})", self.gpu.name, if self.gpu.is_emulated() { "emulated" } else { "real" })
    }

    /// The cells, for Canelé.
    pub fn view(&mut self) -> ViewMut<'_, f64> {
        // SAFETY: all work on the grid has ended, and none can begin while the view borrows it.
        unsafe { ViewMut::from_raw_parts(self.present, self.len) }
    }

    /// Takes one step of the stencil. The ghosts are then stale.
    pub fn step(&mut self) -> Result<()> {
        let [nz, ny, nx] = self.size;
        let parameters = [self.present as usize, self.next as usize, nz, ny, nx];
        // SAFETY: both grids have the size that the kernel is told, and no view borrows them.
        unsafe { self.gpu.run(&self.kernel, nz * ny * nx, &parameters) }?;
        mem::swap(&mut self.present, &mut self.next);
        Ok(())
    }

    pub fn download(&self) -> Result<Vec<f64>> {
        let mut cells = vec![0.0; self.len];
        // SAFETY: the vector is new, and as long as the grid.
        unsafe { self.gpu.copy(cells.as_mut_ptr().cast(), self.present.cast(), size_of_val(&*cells)) }?;
        Ok(cells)
    }
}
