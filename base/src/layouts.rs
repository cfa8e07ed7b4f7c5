//! Holds checked-in declarations to a vendor's header, by a C compiler. For tests.

use std::ffi::CStr;
use std::io::Write;
use std::process::{Command, Stdio};

/// C expressions that are true if a header agrees with us.
#[derive(Debug, Default)]
pub struct Claims(Vec<String>);

impl Claims {
    /// Claims any constant expression.
    pub fn that(&mut self, claim: impl Into<String>) {
        self.0.push(claim.into());
    }

    /// Claims that C's type `name` has the size and alignment of `T`.
    pub fn shape<T>(&mut self, name: &str) {
        self.that(format!("sizeof({name}) == {}", size_of::<T>()));
        self.that(format!("_Alignof({name}) == {}", align_of::<T>()));
    }

    /// Claims a field's offset. The `_` that bindgen adds to a keyword of Rust is dropped.
    pub fn offset(&mut self, name: &str, field: &str, offset: usize) {
        self.that(format!("offsetof({name}, {}) == {offset}", field.trim_end_matches('_')));
    }

    /// Claims a constant's value, sign included.
    pub fn number(&mut self, name: &str, value: i128) {
        self.that(format!("(__int128)({name}) == {value}{}", if value < 0 { "ll" } else { "ull" }));
    }

    /// Claims a string, given with its terminator.
    pub fn string(&mut self, name: &str, value: &[u8]) {
        let value = CStr::from_bytes_with_nul(value).expect("a C string");
        self.that(format!("!__builtin_strcmp({name}, {value:?})"));
    }

    /// The same claims for a library whose names have `to` in place of `from`.
    pub fn replace(self, from: &str, to: &str) -> Self {
        Self(self.0.iter().map(|claim| claim.replace(from, to)).collect())
    }

    /// Panics unless `headers` bear out every claim. `module` is their name for pkg-config, if they have
    /// one. Without them the check is skipped aloud, except in CI; `package` is where Debian has them.
    #[track_caller]
    pub fn check(&self, headers: &[&str], module: Option<&str>, package: &str) {
        let flags = module
            .and_then(|module| Command::new("pkg-config").args(["--cflags", module]).output().ok())
            .map_or_else(String::new, |found| String::from_utf8_lossy(&found.stdout).into());
        let includes: String = headers.iter().map(|header| format!("#include <{header}>\n")).collect();
        if compile(&format!("{flags} -E"), &includes).is_err() {
            let need = format!("{} ({package})", headers.join(", "));
            assert!(std::env::var_os("CI").is_none(), "this test needs {need}");
            // Unlike `eprintln!`, this is shown for a test that passes.
            let _ = writeln!(std::io::stderr(), "a check of layouts is skipped: it needs {need}");
            return;
        }
        let claims: String =
            self.0.iter().map(|claim| format!("_Static_assert({claim}, {claim:?});\n")).collect();
        let source = format!("#include <stddef.h>\n{includes}{claims}");
        if let Err(complaints) = compile(&format!("{flags} -fsyntax-only"), &source) {
            panic!("the declarations differ from the header:\n{complaints}");
        }
    }
}

fn compile(flags: &str, source: &str) -> Result<(), String> {
    let mut compiler = Command::new("cc");
    compiler.args(flags.split_whitespace()).args(["-xc", "-"]);
    compiler.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut compiler = compiler.spawn().map_err(|cause| cause.to_string())?;
    // A compiler that stops reading says why.
    let _ = compiler.stdin.take().expect("it is piped").write_all(source.as_bytes());
    let output = compiler.wait_with_output().map_err(|cause| cause.to_string())?;
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}

/// Makes [`Claims`] about Rust items that have their C names.
///
/// ```
/// # #![allow(non_camel_case_types)]
/// #[repr(C)]
/// struct iovec { iov_base: *mut u8, iov_len: usize }
/// type mode_t = u32;
/// const EOF: i32 = -1;
/// const P_tmpdir: &[u8] = b"/tmp\0";
///
/// canele_base::claims! {
///     typedefs { mode_t }
///     structs { iovec { iov_base, iov_len } }
///     numbers { EOF }
///     strings { P_tmpdir }
/// }
/// .check(&["stdio.h", "sys/types.h", "sys/uio.h"], None, "libc6-dev");
/// ```
///
/// `unions` is like `structs`. A false claim is a panic:
///
/// ```should_panic
/// const EOF: u32 = u32::MAX;
/// canele_base::claims! { numbers { EOF } }.check(&["stdio.h"], None, "libc6-dev");
/// ```
#[macro_export]
macro_rules! claims {
    ($($kind:ident { $($items:tt)* })*) => {{
        let mut claims = $crate::Claims::default();
        $($crate::claims!(@$kind claims $($items)*);)*
        claims
    }};
    (@typedefs $claims:ident $($items:tt)*) => { $crate::claims!(@types $claims "" $($items)*) };
    (@structs $claims:ident $($items:tt)*) => { $crate::claims!(@types $claims "struct " $($items)*) };
    (@unions $claims:ident $($items:tt)*) => { $crate::claims!(@types $claims "union " $($items)*) };
    (@types $claims:ident $tag:literal $($type:ident $({ $($field:ident),* $(,)? })?),* $(,)?) => {$(
        let name = concat!($tag, stringify!($type));
        $claims.shape::<$type>(name);
        $($($claims.offset(name, stringify!($field), ::std::mem::offset_of!($type, $field));)*)?
    )*};
    (@numbers $claims:ident $($name:ident),* $(,)?) => { $($claims.number(stringify!($name), $name as i128);)* };
    (@strings $claims:ident $($name:ident),* $(,)?) => { $($claims.string(stringify!($name), $name);)* };
}
