//! The drivers on the real library. `ci/ofi` names other libraries and providers.

use std::env;
use std::io::Write;

use super::library::Library;
use crate::{Links, testing};

/// The library to test, if it is here.
fn library() -> Option<String> {
    let name = env::var("TEST_OFI_LIBRARY").unwrap_or("libfabric.so.1".into());
    let Err(cause) = Library::open(&name) else { return Some(name) };
    assert!(env::var_os("CI").is_none(), "this test needs libfabric: {cause}");
    // Unlike `eprintln!`, this is shown for a test that passes.
    let _ = writeln!(std::io::stderr(), "a test is skipped: it needs libfabric");
    None
}

/// A job of four on `driver`, or of none if there is no library.
pub fn job(driver: &str) -> Vec<Links> {
    let Some(library) = library() else { return Vec::new() };
    let attributes = env::var("TEST_OFI_ATTRIBUTES").unwrap_or("provider=tcp:domain=lo".into());
    let driver = format!("{driver}:{attributes}");
    testing::job(&[4], &[("NMAD_DRIVER", &driver), ("CANELE_OFI_LIBRARY", &library)]).unwrap()
}
