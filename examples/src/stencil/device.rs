//! A block in a GPU's memory, and the kernel that advances it. This is all of the example's CUDA.

use std::mem;
use std::sync::Arc;

use canele::ViewMut;
use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, DevicePtrMut, LaunchConfig, PushKernelArg,
};

use super::twin;
use crate::Result;

pub struct DeviceGrid {
    stream: Arc<CudaStream>,
    kernel: CudaFunction,
    /// The cells along each axis, without the ghosts.
    size: [usize; 3],
    present: CudaSlice<f64>,
    next: CudaSlice<f64>,
    /// The GPU, in words.
    pub device: String,
}

/// Makes a GPU's context current. Ranks take the GPUs in turn.
pub fn choose_gpu(turn: usize) -> Result<Arc<CudaContext>> {
    // SAFETY: a driver's initialisers may be run at any time.
    if !unsafe { cudarc::driver::sys::is_culib_present() } {
        return Err("there is no CUDA driver; to emulate one, use mpiexec --emulate-gpu cuda".into());
    }
    Ok(CudaContext::new(turn % CudaContext::device_count()?.max(1) as usize)?)
}

impl DeviceGrid {
    /// Uploads `cells`, which are those of a block of `size` and its ghosts.
    pub fn new(context: Arc<CudaContext>, size: [usize; 3], cells: &[f64]) -> Result<Self> {
        assert_eq!(cells.len(), size.iter().map(|cells| cells + 2).product());
        let kind = if twin::register()? { "emulated" } else { "real" };
        let stream = context.new_stream()?;
        let grid = Self {
            kernel: context.load_module(include_str!("kernel.ptx").into())?.load_function("stencil")?,
            size,
            present: stream.clone_htod(cells)?,
            next: stream.alloc_zeros(cells.len())?,
            device: format!("{} ({kind})", context.name()?),
            stream,
        };
        // The copy reads `cells` until it ends.
        grid.stream.synchronize()?;
        Ok(grid)
    }

    /// The cells, for Canelé, which knows nothing of streams: so this waits for the kernel.
    pub fn view(&mut self) -> Result<ViewMut<'_, f64>> {
        let len = self.present.len();
        let (address, _) = self.present.device_ptr_mut(&self.stream);
        self.stream.synchronize()?;
        // SAFETY: no work on the slice is queued, and none can be while the view borrows it.
        Ok(unsafe { ViewMut::from_raw_parts(address as *mut f64, len) })
    }

    /// Queues one step of the stencil. The ghosts are then stale.
    pub fn step(&mut self) -> Result<()> {
        let [nz, ny, nx] = self.size;
        let mut launch = self.stream.launch_builder(&self.kernel);
        launch.arg(&self.present).arg(&mut self.next).arg(&nz).arg(&ny).arg(&nx);
        // SAFETY: these are the kernel's parameters, and both grids have the size that it is told.
        unsafe { launch.launch(LaunchConfig::for_num_elems((nz * ny * nx) as u32)) }?;
        mem::swap(&mut self.present, &mut self.next);
        Ok(())
    }

    pub fn download(&self) -> Result<Vec<f64>> {
        let cells = self.stream.clone_dtoh(&self.present)?;
        self.stream.synchronize()?;
        Ok(cells)
    }
}
