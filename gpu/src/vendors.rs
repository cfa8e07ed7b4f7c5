//! Settles which vendor a process uses, on a machine where it could be either.
//!
//! Both are asked about each address, the one in use first. The first device buffer decides. Memory of the
//! other vendor's devices is refused from then on, and is never taken for the host's.

use canele_base::{Error, ErrorKind, Result, Settings, Vendor};

use crate::contexts::Contexts;
use crate::cuda::Cuda;
use crate::driver::{Allocation, Driver};
use crate::hip::Hip;

/// A vendor's driver, unstarted. The error says why none of its memory is to be expected.
pub(crate) fn open(vendor: Vendor, settings: &Settings) -> Result<Box<dyn Driver>> {
    Ok(match vendor {
        Vendor::Cuda => Box::new(Cuda::open(&settings.cuda_library)?),
        Vendor::Hip => Box::new(Hip::expect(settings)?),
    })
}

impl Contexts {
    pub fn driver_of(&self, vendor: Vendor) -> Option<&dyn Driver> {
        [&*self.driver].into_iter().chain(self.other.as_deref()).find(|driver| driver.vendor() == vendor)
    }

    /// The allocation at an address of the program's. If that is on a device, it is the driver's.
    #[inline(always)]
    pub fn allocation(&mut self, address: u64) -> Result<Option<Allocation>> {
        self.or_of_other(self.driver.allocation(address)?, address)
    }

    /// What the driver in use has `found` at `address`, or else what the other one does.
    #[inline(always)]
    pub fn or_of_other(&mut self, found: Option<Allocation>, address: u64) -> Result<Option<Allocation>> {
        let (None, Some(other)) = (&found, &self.other) else { return Ok(found) };
        let found = other.allocation(address)?;
        if let Some(allocation) = found.as_ref().filter(|allocation| !allocation.kind.is_host()) {
            self.choose(allocation.vendor)?;
        }
        Ok(found)
    }

    /// Makes `vendor`'s the driver, for good.
    pub fn choose(&mut self, vendor: Vendor) -> Result<()> {
        let refuse = |why: String| Err(Error::new(ErrorKind::Device, why));
        let present = self.driver.vendor();
        if !self.driver_of(vendor).is_some_and(Driver::is_loaded) {
            return refuse(format!("this process has no usable {}; see canele info", vendor.library()));
        }
        if let Some(other) = self.other.as_mut().filter(|_| present != vendor) {
            if self.is_settled {
                return refuse(format!(
                    "this process has communicated with {present}, and cannot with {vendor} as well; \
                     give each vendor's GPUs ranks of their own"
                ));
            }
            std::mem::swap(&mut self.driver, other);
        }
        self.is_settled = true;
        Ok(())
    }
}

/// What to tell the user if the settings ask for a driver in vain.
pub fn warning(settings: &Settings) -> Option<String> {
    if settings.gpu_support == Some(false) {
        return None;
    }
    let lack = |vendor| open(vendor, settings).err().map(|cause| no_driver(vendor, &cause));
    if settings.gpu_support == Some(true)
        && let Some(cuda) = lack(Vendor::Cuda)
        && let Some(hip) = lack(Vendor::Hip)
    {
        let variable = settings.gpu_support_variable();
        return Some(format!("{variable} is on, but only host memory will work: {cuda}. Also, {hip}"));
    }
    let named = [
        (Vendor::Cuda, "CANELE_CUDA_LIBRARY", Some(&settings.cuda_library)),
        (Vendor::Hip, "CANELE_HIP_LIBRARY", settings.hip_library.as_ref()),
    ];
    named.into_iter().filter(|(_, _, name)| name.is_some_and(|name| name.contains('/'))).find_map(
        |(vendor, setting, _)| {
            Some(format!("{setting} names a path, but {vendor} memory will not work: {}", lack(vendor)?))
        },
    )
}

/// That there is no driver, why, and the cure.
pub(crate) fn no_driver(vendor: Vendor, cause: &Error) -> String {
    let (package, face) = match vendor {
        Vendor::Cuda => ("NVIDIA's driver", "cuda"),
        Vendor::Hip => ("ROCm", "hip"),
    };
    let library = vendor.library();
    format!(
        "no usable {library} ({cause}); install {package}, or emulate one with mpiexec --emulate-gpu {face}"
    )
}
