//! Lists AMD's GPUs, or says why none can be used.

use std::ffi::{CStr, c_int};

use canele_base::{Result, Settings, Vendor};

use super::compiler::Compiler;
use super::library::Runtime;
use super::table::{hipErrorInvalidDevice, hipErrorNoDevice};
use crate::entries::{call, output};
use crate::survey::{Device, Survey, unusable};

/// Loads and starts the runtime.
pub(crate) fn survey(settings: &Settings) -> Result<Survey> {
    let runtime =
        Runtime::open(settings).map_err(|cause| unusable(crate::vendors::no_driver(Vendor::Hip, &cause)))?;
    let mut count = 0;
    // SAFETY: the runtime writes one `int`.
    let code = unsafe { (runtime.table.hipGetDeviceCount)(&mut count) };
    // The second is the answer of a runtime that cannot reach the kernel's driver.
    if ![0, hipErrorNoDevice, hipErrorInvalidDevice].contains(&code) {
        let cause = runtime.table.error("hipGetDeviceCount", code);
        return Err(unusable(format!("{cause}; check with rocminfo that ROCm works")));
    }
    if code != 0 || count == 0 {
        let cure = "check rocminfo, ROCR_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES";
        return Err(unusable(format!("the HIP runtime {} finds no GPU; {cure}", runtime.path)));
    }
    let version = runtime.version()?;
    Ok(Survey {
        vendor: Vendor::Hip,
        version: (version.major(), version.minor()),
        devices: (0..count).map(|device| describe(&runtime, device)).collect::<Result<_>>()?,
        lack: Compiler::of(&runtime).err().map(|cause| format!("the kernels need hipRTC: {cause}")),
    })
}

fn describe(runtime: &Runtime, device: c_int) -> Result<Device> {
    let mut name = [0_u8; 256];
    // SAFETY: the runtime writes at most 255 bytes, so the last one stays NUL.
    unsafe { call!(runtime.table, hipDeviceGetName(name.as_mut_ptr().cast(), 255, device)) }?;
    Ok(Device {
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
        // SAFETY: the runtime writes one `size_t`.
        memory: output(|bytes| unsafe { call!(runtime.table, hipDeviceTotalMem(bytes, device)) })? as u64,
        architecture: runtime.architecture(device).unwrap_or_else(|| "unknown architecture".into()),
        lack: None,
    })
}
