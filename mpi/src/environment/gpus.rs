//! The extensions by which programs ask MPICH and Open MPI whether they may pass device memory.

use canele_base::Vendor;
use canele_gpu::Gpu;

use crate::{Class, Error, Process, Result};

const CUDA: i32 = 0;
const ZE: i32 = 1;
const HIP: i32 = 2;

/// The values of `gpu_type`, with their names in C.
pub const KINDS: &[(&str, i32)] =
    &[("MPIX_GPU_SUPPORT_CUDA", CUDA), ("MPIX_GPU_SUPPORT_ZE", ZE), ("MPIX_GPU_SUPPORT_HIP", HIP)];

/// `MPIX_GPU_query_support`
pub fn gpu_query_support(process: &Process, gpu_type: i32) -> Result<bool> {
    match gpu_type {
        CUDA => Ok(query_cuda_support(process)),
        ZE => Ok(query_ze_support(process)),
        HIP => Ok(query_hip_support(process)),
        _ => Err(Error::argument(Class::Arg, "gpu_type", gpu_type, "an MPIX_GPU_SUPPORT_ constant")),
    }
}

/// Before `MPI_Init`, it says what that will find.
fn supports(process: &Process, vendor: Vendor) -> bool {
    match process.started() {
        Some(mpi) => mpi.gpu_vendors.contains(&vendor),
        None => process.next_settings().is_ok_and(|settings| Gpu::new(&settings).supports(vendor)),
    }
}

/// `MPIX_Query_cuda_support`
pub fn query_cuda_support(process: &Process) -> bool {
    supports(process, Vendor::Cuda)
}

/// `MPIX_Query_hip_support`
pub fn query_hip_support(process: &Process) -> bool {
    supports(process, Vendor::Hip)
}

pub use query_hip_support as query_rocm_support;

/// `MPIX_Query_ze_support`. Canelé has no Level Zero driver.
pub fn query_ze_support(_: &Process) -> bool {
    false
}
