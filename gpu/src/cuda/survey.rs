//! Lists NVIDIA's GPUs, or says why none can be used.

use std::ffi::{CStr, c_int};

use canele_base::{Result, Settings, Vendor};
use cudarc::driver::sys::{CUdevice_attribute as Attribute, CUresult};

use super::Cuda;
use crate::entries::{Code, call, output};
use crate::survey::{Device, Survey, unusable};
use crate::vendors::no_driver;

/// The oldest driver that reads the kernels' PTX, and the oldest GPUs that they are compiled for.
const KERNELS_NEED_DRIVER: (i32, i32) = (11, 8);
const KERNELS_NEED_CAPABILITY: (i32, i32) = (6, 0);

/// Starts the driver.
pub(crate) fn survey(settings: &Settings) -> Result<Survey> {
    const NO_DEVICE: Code = CUresult::CUDA_ERROR_NO_DEVICE as Code;
    let no_device =
        || unusable("the CUDA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES".into());

    let cuda =
        Cuda::open(&settings.cuda_library).map_err(|cause| unusable(no_driver(Vendor::Cuda, &cause)))?;
    // SAFETY: the call takes no pointer.
    match unsafe { (cuda.0.cuInit)(0) } {
        0 => {}
        NO_DEVICE => return Err(no_device()),
        code => {
            let cause = cuda.0.error("cuInit", code);
            return Err(unusable(format!("{cause}; check with nvidia-smi that the driver works")));
        }
    }
    // SAFETY: the driver writes one `int`.
    let count = output(|count| unsafe { call!(cuda.0, cuDeviceGetCount(count)) })?;
    if count == 0 {
        return Err(no_device());
    }
    let version = cuda.version().map(|version| (version / 1000, version % 1000 / 10))?;
    let devices = (0..count).map(|ordinal| describe(&cuda, ordinal)).collect::<Result<_>>()?;
    let (major, minor) = KERNELS_NEED_DRIVER;
    let lack = (version < KERNELS_NEED_DRIVER).then(|| format!("the kernels need {major}.{minor} or later"));
    Ok(Survey { vendor: Vendor::Cuda, version, devices, lack })
}

fn describe(cuda: &Cuda, ordinal: c_int) -> Result<Device> {
    let device = cuda.device(ordinal)?;
    let attribute = |which: Attribute| {
        // SAFETY: the driver writes one `int`.
        output(|value| unsafe { call!(cuda.0, cuDeviceGetAttribute(value, which as c_int, device)) })
    };
    let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let mut name = [0_u8; 256];
    // SAFETY: the driver writes at most 255 bytes, so the last one stays NUL.
    unsafe { call!(cuda.0, cuDeviceGetName(name.as_mut_ptr().cast(), 255, device)) }?;
    Ok(Device {
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
        // SAFETY: the driver writes one `size_t`.
        memory: output(|bytes| unsafe { call!(cuda.0, cuDeviceTotalMem_v2(bytes, device)) })? as u64,
        architecture: format!("compute capability {major}.{minor}"),
        lack: ((major, minor) < KERNELS_NEED_CAPABILITY).then(|| "too old for the kernels".into()),
    })
}
