//! `canele report`: turns a trace into one web page, or into a timeline for Perfetto.

mod html;
mod matrix;
mod page;
mod perfetto;
mod summary;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use canele_base::Result;
use canele_trace::{Reader, create_new};
use summary::Summary;

use crate::{failure, print, usage};

type Trace = Reader<BufReader<File>>;

pub fn run(arguments: &[OsString]) -> Result<ExitCode> {
    let misuse = || usage("canele report takes one trace: canele report TRACE [--perfetto] [-o FILE]");
    let (mut source, mut wanted, mut is_for_perfetto) = (None, None, false);
    let mut arguments = arguments.iter();
    while let Some(argument) = arguments.next() {
        match argument.as_encoded_bytes() {
            b"--perfetto" => is_for_perfetto = true,
            b"-o" | b"--output" => wanted = Some(PathBuf::from(arguments.next().ok_or_else(misuse)?)),
            [first, ..] if *first != b'-' && source.is_none() => source = Some(Path::new(argument)),
            _ => return Err(misuse()),
        }
    }
    let source = source.ok_or_else(misuse)?;
    let file =
        File::open(source).map_err(|cause| failure(format!("cannot read {}: {cause}", source.display())))?;
    let trace = Reader::new(BufReader::new(file), source.display().to_string())?;

    let wanted =
        wanted.unwrap_or_else(|| source.with_extension(if is_for_perfetto { "json" } else { "html" }));
    let path = write(&wanted, |out| {
        if is_for_perfetto {
            perfetto::write(trace, out)
        } else {
            out.write_all(page::of(&Summary::read(trace).map_err(io::Error::other)?).as_bytes())
        }
    })?;
    print([path.as_os_str().as_encoded_bytes(), b"\n"].concat())
}

/// Makes a new file whole, or not at all, and returns its path. A failure of `fill` may hold a fault of the trace.
fn write(wanted: &Path, fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<PathBuf> {
    let refused = |cause: io::Error| {
        cause.downcast().unwrap_or_else(|cause| {
            failure(format!("cannot write {}: {cause}; name another file with -o", wanted.display()))
        })
    };
    let (file, path) = create_new(wanted).map_err(refused)?;
    let mut out = BufWriter::new(file);
    fill(&mut out).and_then(|()| out.flush()).map_err(refused).inspect_err(|_| _ = fs::remove_file(&path))?;
    Ok(path)
}
