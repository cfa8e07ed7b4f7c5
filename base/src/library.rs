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

/// Declares a table of a vendor's functions, and its `find(&VendorLibrary)`, which resolves them all.
///
/// Each line is `field = symbol(arguments) -> result;`. The module after `from` holds bindgen's
/// declarations, and a signature that differs from them does not compile. Nothing is linked.
#[macro_export]
macro_rules! functions {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $table:ident from $sys:ident {
            $($field:ident = $name:ident($($argument:ty),* $(,)?) $(-> $result:ty)?;)*
        }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug)]
        $visibility struct $table {
            $($visibility $field: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        const _: $table = $table { $($field: $sys::$name,)* };

        impl $table {
            #[allow(dead_code)]
            $visibility fn find(library: &$crate::VendorLibrary) -> $crate::Result<Self> {
                // SAFETY: each field has the header's signature, as the constant above proves.
                unsafe { Self::find_renamed(library, str::to_owned) }
            }

            /// # Safety
            /// Each function that `rename` leads to must have the signature of the one that it stands for.
            $visibility unsafe fn find_renamed(
                library: &$crate::VendorLibrary,
                rename: impl Fn(&str) -> String,
            ) -> $crate::Result<Self> {
                let lacks = |name| {
                    $crate::Error::new($crate::ErrorKind::Resource, format!("it has no function {name}"))
                };
                Ok(Self {$(
                    $field: {
                        let name = rename(stringify!($name));
                        // SAFETY: the caller vouches for the signature.
                        unsafe { library.function(&name) }.ok_or_else(|| lacks(name))?
                    },
                )*})
            }
        }
    };
}
