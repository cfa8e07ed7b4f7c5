//! Lists the GPUs for `canele info`, or says why none can be used.

use std::ffi::{CStr, c_int};
use std::fmt;

use canele_base::{Error, ErrorKind, Result, Settings};
use cudarc::driver::sys::{CUdevice_attribute as Attribute, CUresult};

use super::table::{Code, call};
use super::{Cuda, output};

/// The oldest driver that reads the kernels' PTX, and the oldest GPUs that they are compiled for.
const KERNELS_NEED_DRIVER: (i32, i32) = (11, 8);
const KERNELS_NEED_CAPABILITY: (i32, i32) = (6, 0);

/// The CUDA driver and its GPUs. Shown, it is one line for the driver and one for each GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Survey {
    /// The CUDA version of the driver: major and minor.
    pub version: (i32, i32),
    /// The GPUs that this process may use, by ordinal. There is at least one.
    pub devices: Vec<Device>,
}

/// One GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    /// The vendor's name for it.
    pub name: String,
    /// Its memory, in bytes.
    pub memory: u64,
    /// Its compute capability: major and minor.
    pub capability: (i32, i32),
}

/// Starts the driver and lists its GPUs. The error says why there is none to use, and the cure.
pub fn survey(settings: &Settings) -> Result<Survey> {
    const NO_DEVICE: Code = CUresult::CUDA_ERROR_NO_DEVICE as Code;
    let unusable = |why: String| Error::new(ErrorKind::Device, why);
    let no_device =
        || unusable("the CUDA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES".into());

    if settings.gpu_support == Some(false) {
        return Err(unusable("NMAD_GPU_SUPPORT is off; unset it to use GPU memory".into()));
    }
    let cuda = Cuda::open(&settings.cuda_library).map_err(|cause| unusable(crate::no_driver(&cause)))?;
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
    let version = cuda.version()?;
    let devices = (0..count).map(|ordinal| describe(&cuda, ordinal)).collect::<Result<_>>()?;
    Ok(Survey { version: (version / 1000, version % 1000 / 10), devices })
}

fn describe(cuda: &Cuda, ordinal: c_int) -> Result<Device> {
    let device = cuda.device(ordinal)?;
    let attribute = |which: Attribute| {
        // SAFETY: the driver writes one `int`.
        output(|value| unsafe { call!(cuda.0, cuDeviceGetAttribute(value, which as c_int, device)) })
    };
    let mut name = [0_u8; 256];
    // SAFETY: the driver writes at most 255 bytes, so the last one stays NUL.
    unsafe { call!(cuda.0, cuDeviceGetName(name.as_mut_ptr().cast(), 255, device)) }?;
    Ok(Device {
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
        // SAFETY: the driver writes one `size_t`.
        memory: output(|bytes| unsafe { call!(cuda.0, cuDeviceTotalMem_v2(bytes, device)) })? as u64,
        capability: (
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        ),
    })
}

impl fmt::Display for Survey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "CUDA driver {}.{}", self.version.0, self.version.1)?;
        if self.version < KERNELS_NEED_DRIVER {
            let (major, minor) = KERNELS_NEED_DRIVER;
            write!(
                out,
                " (contiguous buffers only; for the pack kernels, update to {major}.{minor} or later)"
            )?;
        }
        for (ordinal, Device { name, memory, capability }) in self.devices.iter().enumerate() {
            let (mib, (major, minor)) = (memory >> 20, capability);
            write!(out, "\nGPU {ordinal}: {name}, {mib} MiB, compute capability {major}.{minor}")?;
            if *capability < KERNELS_NEED_CAPABILITY {
                write!(out, " (contiguous buffers only: too old for the pack kernels)")?;
            }
        }
        Ok(())
    }
}
