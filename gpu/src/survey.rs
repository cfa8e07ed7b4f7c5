//! Lists the GPUs for `canele info`, or says why none can be used.

use std::fmt;

use canele_base::{Error, ErrorKind, Result, Settings, Vendor};

/// One vendor's driver and its GPUs. Shown, it is one line for the driver and one for each GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Survey {
    /// Whose they are.
    pub vendor: Vendor,
    /// The version of CUDA or HIP: major and minor.
    pub version: (i32, i32),
    /// The GPUs that this process may use, by ordinal. There is at least one.
    pub devices: Vec<Device>,
    /// Why none of them can run Canelé's kernels, if that is so.
    pub lack: Option<String>,
}

/// One GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    /// The vendor's name for it.
    pub name: String,
    /// Its memory, in bytes.
    pub memory: u64,
    /// Its instruction set, in the vendor's words.
    pub architecture: String,
    /// Why it cannot run Canelé's kernels, if that is so.
    pub lack: Option<String>,
}

/// [`survey_of`] the first vendor that has a GPU here.
pub fn survey(settings: &Settings) -> Result<Survey> {
    survey_of(Vendor::Cuda, settings).or_else(|cuda| {
        survey_of(Vendor::Hip, settings)
            .map_err(|hip| if hip == cuda { hip } else { unusable(format!("{cuda}. Also, {hip}")) })
    })
}

/// Starts a vendor's driver and lists its GPUs. The error says why there is none to use, and the cure.
pub fn survey_of(vendor: Vendor, settings: &Settings) -> Result<Survey> {
    match vendor {
        _ if settings.gpu_support == Some(false) => {
            Err(unusable(format!("{} is off; unset it to use GPU memory", settings.gpu_support_variable())))
        }
        Vendor::Cuda => crate::cuda::survey(settings),
        Vendor::Hip => crate::hip::survey(settings),
    }
}

pub(crate) fn unusable(why: String) -> Error {
    Error::new(ErrorKind::Device, why)
}

impl fmt::Display for Survey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let note = |lack: &Option<String>| {
            lack.as_ref().map_or_else(String::new, |why| format!(" (contiguous buffers only: {why})"))
        };
        let (major, minor) = self.version;
        write!(out, "{} {major}.{minor}{}", self.vendor.library(), note(&self.lack))?;
        for (ordinal, Device { name, memory, architecture, lack }) in self.devices.iter().enumerate() {
            write!(out, "\nGPU {ordinal}: {name}, {} MiB, {architecture}{}", memory >> 20, note(lack))?;
        }
        Ok(())
    }
}
