//! Packing by hand, which a derived type is held against: a kernel for a GPU, and a loop for the host.

use std::slice;

use canele_examples::Result;
use canele_examples::gpu::{Gpu, Kernel, Launch, Source};

use super::memory::Memory;

const WORD: usize = size_of::<u64>();

const SOURCE: Source = Source {
    name: c"restride",
    parameters: 6,
    code: include_str!("restride.cu"),
    ptx: include_str!("restride.ptx"),
    twin,
};

/// Moves runs of whole words between two strides.
pub(super) struct Packer<'a>(Option<(&'a Gpu, Kernel)>);

impl<'a> Packer<'a> {
    pub fn new(gpu: Option<&'a Gpu>) -> Result<Self> {
        Ok(Self(gpu.map(|gpu| gpu.load(&SOURCE).map(|kernel| (gpu, kernel))).transpose()?))
    }

    /// Moves `len` bytes in runs of `run`. Each end is some memory, and the bytes between the starts of its runs.
    pub fn restride(
        &self,
        to: (&mut Memory, usize),
        from: (&Memory, usize),
        run: usize,
        len: usize,
    ) -> Result<()> {
        let [to_start, from_start] = [to.0.first(len / run * to.1), from.0.first(len / run * from.1)];
        let parameters @ [.., count] =
            [to_start as usize, to.1 / WORD, from_start as usize, from.1 / WORD, run / WORD, len / WORD];
        match &self.0 {
            // SAFETY: each end has all its runs, as `first` has checked, and the borrows keep other users away.
            Some((gpu, kernel)) if !to.0.kind.is_host() => unsafe { gpu.run(kernel, count, &parameters) },
            _ => {
                assert!(to.0.kind.is_host() && from.0.kind.is_host());
                // SAFETY: likewise, and memory begins on a word.
                unsafe { on_host(to_start.cast(), from_start.cast(), parameters) };
                Ok(())
            }
        }
    }
}

/// Does what `restride.cu` does.
///
/// # Safety
/// Each end must have a whole stride for each run, and they must lie apart.
unsafe fn on_host(to: *mut u64, from: *const u64, [_, to_stride, _, from_stride, run, count]: [usize; 6]) {
    let runs = count / run;
    // SAFETY: the caller vouches for both.
    let (to, from) = unsafe {
        (slice::from_raw_parts_mut(to, runs * to_stride), slice::from_raw_parts(from, runs * from_stride))
    };
    for (to, from) in to.chunks_exact_mut(to_stride).zip(from.chunks_exact(from_stride)) {
        match run {
            1 => to[0] = from[0],
            _ => to[..run].copy_from_slice(&from[..run]),
        }
    }
}

extern "C" fn twin(launch: &Launch) {
    // SAFETY: the kernel has six.
    let parameters @ [to, to_stride, from, from_stride, run, count] = unsafe { launch.parameters() };
    let reach = |address, stride| launch.translate(address, count / run * stride);
    if let (Some(to), Some(from)) = (reach(to, to_stride), reach(from, from_stride)) {
        // SAFETY: the emulator has checked both ranges, which are of different allocations.
        unsafe { on_host(to, from, parameters) };
    }
}
