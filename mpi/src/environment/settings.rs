//! Settings that a program makes by name.

use canele_base::Settings;

use crate::{Class, Error, Process, Result};

/// `MPIX_Setting_set`
pub fn setting_set(process: &Process, name: &[u8], value: &[u8]) -> Result<()> {
    let (name, value) = (String::from_utf8_lossy(name), String::from_utf8_lossy(value));
    let name = Settings::check(&name, &value).map_err(|cause| Error::new(Class::Arg, cause.to_string()))?;
    if process.tools.lock().write(name, value.into()) {
        return Ok(());
    }
    Err(Error::new(Class::Other, format!("{name} has been read already; set it before MPI_Init")))
}
