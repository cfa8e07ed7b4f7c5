//! Opens a vendor's shared library at run time, so that one build serves every machine.

use std::error::Error as _;
use std::mem::ManuallyDrop;

use crate::{Error, ErrorKind, Result};

/// A loaded library. It is never unloaded: drivers start threads and register exit handlers.
#[derive(Debug)]
pub struct VendorLibrary(ManuallyDrop<libloading::Library>);

impl VendorLibrary {
    /// Opens `name`, a soname or a path.
    ///
    /// # Safety
    /// The library's initialisers run, so `name` must name a library that is sound to load.
    pub unsafe fn open(name: &str) -> Result<Self> {
        // SAFETY: the caller vouches for the library.
        match unsafe { libloading::Library::new(name) } {
            Ok(library) => Ok(Self(ManuallyDrop::new(library))),
            Err(error) => {
                let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
                Err(Error::new(ErrorKind::Resource, cause))
            }
        }
    }

    /// The function called `name`, if the library has it.
    ///
    /// # Safety
    /// `F` must be a function pointer with that function's true signature.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Option<F> {
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        unsafe { self.0.get::<F>(name) }.ok().map(|symbol| *symbol)
    }
}
