//! Each rank must get the previous one's number, and the sum of all. Copies in the stream stand for the kernels.
//!
//!     rustc $RUST_FLAGS example.rs
//!     mpiexec --emulate-gpu cuda -n 3 ./example

use canele::{Op, Stream, ViewMut};
use cudarc::driver::result::memcpy_dtod_async;
use cudarc::driver::{CudaContext, DevicePtrMut};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    canele::run(|world| {
        let (next, previous) = ((world.rank() + 1) % 3, (world.rank() + 2) % 3);
        let cuda_stream = CudaContext::new(0)?.new_stream()?;
        let mut words = cuda_stream.clone_htod(&[world.rank() as u64, 9, 9, 9])?;
        let first = words.device_ptr_mut(&cuda_stream).0;
        // SAFETY: each view is of a word of its own, which only the stream's work touches.
        let [ours, theirs, norm] =
            [1, 2, 3].map(|n| unsafe { ViewMut::from_raw_parts((first + 8 * n) as *mut u64, 1) });
        let (fill, consume) = (0, 2);
        let launch = |n: u64| {
            // SAFETY: both words are in the slice, which outlives the stream's work.
            unsafe { memcpy_dtod_async(first + 8 * (n + 1), first + 8 * n, 8, cuda_stream.cu_stream()) }
                .unwrap();
            Ok::<(), canele::Error>(())
        };
        // The manual's lines.
        assert_eq!(cuda_stream.clone_dtoh(&words)?[2..], [previous as u64, 3]);
        Ok(())
    })
}
