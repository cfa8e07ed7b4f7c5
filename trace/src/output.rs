//! Makes files without ever replacing one.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// Creates `wanted`, or if that is taken, as `job.paje` may be, the first that is not of `job-2.paje` and so on.
pub fn create_new(wanted: &Path) -> io::Result<(File, PathBuf)> {
    let is_special = wanted.metadata().is_ok_and(|present| !present.is_file());
    let Some(stem) = wanted.file_stem().filter(|_| !is_special) else {
        return Err(io::Error::other("it is not a plain file"));
    };
    let (mut path, mut number) = (wanted.to_owned(), 1);
    loop {
        match File::create_new(&path) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => number += 1,
            outcome => return outcome.map(|file| (file, path)),
        }
        let mut name = stem.to_owned();
        name.push(format!("-{number}"));
        name.extend(wanted.extension().into_iter().flat_map(|extension| [".".as_ref(), extension]));
        path.set_file_name(name);
    }
}
