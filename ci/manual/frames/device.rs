//! The view must be of the slice on the device.
//!
//!     rustc $RUST_FLAGS example.rs
//!     mpiexec --emulate-gpu cuda -n 3 ./example

use canele::{Op, ViewMut};
use cudarc::driver::{CudaContext, DevicePtrMut};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    canele::run(|world| {
        let stream = CudaContext::new(0)?.default_stream();
        let mut slice = stream.clone_htod(&[1.0_f64; 4])?;
        // The manual's lines.
        world.allreduce_in_place(view, Op::SUM)?;
        assert_eq!(stream.clone_dtoh(&slice)?, [3.0; 4]);
        Ok(())
    })
}
