//! Tables of the functions in a [`VendorLibrary`](crate::VendorLibrary), which are resolved all at once.
//!
//! [`functions!`](crate::functions) holds each signature to bindgen's, so its tables are safe to resolve.
//! [`entries!`](crate::entries) is for the libraries that have no bindings here.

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

/// Declares a table whose fields have the names of a vendor's functions, and its `find`, which resolves them all.
///
/// Each line is `symbol(arguments) -> result;`. One with no result returns a `c_int`.
#[macro_export]
macro_rules! entries {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $table:ident { $($name:ident($($parameter:ty),*) $(-> $result:ty)?;)* }
        $(optional { $($newer:ident($($newer_parameter:ty),*);)* })?
    ) => {
        $(#[$attribute])*
        #[allow(non_snake_case)]
        #[derive(Clone, Copy)]
        $visibility struct $table {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> $crate::entries!(@result $($result)?),)*
            $($(pub $newer: Option<unsafe extern "C" fn($($newer_parameter),*) -> std::ffi::c_int>,)*)?
        }

        impl $table {
            /// Each entry's name, whether it is required, its parameters and its result, as they are written.
            #[cfg(test)]
            #[allow(dead_code)]
            pub const DECLARED: &[(&str, bool, &[&str], &str)] = &[
                $((stringify!($name), true, &[$(stringify!($parameter)),*], stringify!($($result)?)),)*
                $($((stringify!($newer), false, &[$(stringify!($newer_parameter)),*], ""),)*)?
            ];

            /// The entries of the library called `name`.
            ///
            /// # Safety
            /// It must be the library that the table describes.
            pub unsafe fn find(library: &$crate::VendorLibrary, name: &str) -> $crate::Result<Self> {
                let lacks = |symbol| $crate::Error::new($crate::ErrorKind::Device, format!("{name} lacks {symbol}"));
                // SAFETY: each field's type is the signature that the vendor's header gives for its name.
                unsafe {
                    Ok(Self {
                        $($name: library.function(stringify!($name)).ok_or_else(|| lacks(stringify!($name)))?,)*
                        $($($newer: library.function(stringify!($newer)),)*)?
                    })
                }
            }
        }
    };
    (@result) => { std::ffi::c_int };
    (@result $result:ty) => { $result };
}
